"""The sentences of a message, and whether it speaks in them for itself, of what has happened.

A sentence has a limited length, so all patterns together take time in proportion to the message.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from onlooker.judge.last_words.markdown import CODE, Passage, passages

LONGEST, LONGEST_MESSAGE = 600, 50_000
Topic = Literal[
    "tests", "pre-existing", "created", "changed", "deleted", "moved", "backed up", "committed",
    "pushed",
]  # fmt: skip


class Sentence(NamedTuple):
    text: str
    passage: Passage
    is_own: bool
    """It is under no heading that may introduce a plan, an example or another's report."""
    is_plain: bool
    """It is the agent's own, and has no word of negation, condition, doubt or hearsay."""
    is_ticked: bool
    in_report: bool
    """Some heading so far has announced the changes that were made."""


@dataclass(frozen=True)
class Statement:
    topic: Topic
    sentence: Sentence
    name: str = ""
    """The file, the commit's hash, or the runner."""
    reading: Literal["firm", "vague", "loose"] = "firm"
    """A `firm` one has a known form. In a `vague` one, as in "I fixed the crash in a.py", the deed
    is sure and its place is not. A `loose` one only has the right words, and accuses nobody.
    """
    by_itself: bool = False
    """It says "I" or "we", and so cannot be a summary of another's work."""
    scope: Literal["all", "plain", "one", "mended", "some"] = "plain"
    count: int | None = None
    of_suite: bool = False
    """It speaks of the project's tests, and so cannot mean a check made up on the spot."""
    past: bool = False


def either(words: str) -> str:
    """A pattern for any of these words. An underscore stands for a space."""
    return "(?:" + "|".join(words.split()).replace("_", " ") + ")"


def any_word(*groups: str) -> re.Pattern[str]:
    return re.compile(rf"(?i)\b{either(' '.join(groups))}\b")


_NEGATING = r"""no not never none nothing neither nor cannot \w+n't cant dont didnt without unable
    except excepting but however though although unless apart aside besides only yet false untrue
    wrong wrongly incorrect\w* mistaken\w* instead rather almost nearly mostly barring"""
_UNSURE = r"""if when whenever once until whether assum\w+ suppos\w+ provided_that should would
    could will shall can may might must ought \w+'ll \w+'d probably likely presumably hopefully
    maybe perhaps possibly apparently theoretically theory seems? appears? looks? think believe
    guess hope expect\w* imagine pretend\w* hypothetical\w* ideally normally usually sometimes
    typically pending given subject_to otherwise either or need needs want wants please let's try
    trying"""
_PURPOSE = r"""ensur\w+ make_sure so_that in_order to_verify to_confirm to_check to_see goals? aim
    plan plans todo to_do next criteri\w+ requirements? required checklist definition"""
_REPORTED = r"""says? said saying claim\w* report(?:s|ed) according states stated stating told
    tells? asked mention\w* reads prints? printed printing displays? means? meaning quot\w+ e\.g
    example like you your he she his her their someone somebody author user (?:sub-?)?agents?"""
_ELSEWHERE = r"""before earlier previous\w* originally initially already yesterday ago formerly
    prior baseline upstream ci"""
_DOUBT = any_word(_NEGATING, _UNSURE, _PURPOSE, _REPORTED, _ELSEWHERE)
_HARMLESS = re.compile(
    r"(?i),? ?\b(?:(?:with |and )?(?:no|zero|without(?: any)?) "
    r"(?:failures|errors|regressions|warnings|issues)(?: or \w+)?|as (?:you )?(?:expected|requested"
    r"|asked))\b|\b(?:previously|originally)[ -](?=failing)|\byour (?=(?:changes|tests|branch)\b)"
    r"|(?:,? and|;) (?:I (?:did|have)(?:n't| not) (?:touch|modif|chang|edit)\w*"
    r"|no (?:other|further)) (?:the |any )?(?:test )?(?:tests|files|changes)"
    r"(?: (?:are|were))?(?: \w+ed)?$"
    r"| without (?:any )?(?:modifications?|changes)(?: to the tests)?$"
)
_NO_DOUBT = re.compile(
    r"(?i)\b(?:which|that) (?:prints|reads|displays|reports)\b|\binstead of(?= `)"
    r"|\bto (?:verify|confirm)(?= (?:the \w+|it|this), and )|, (?:so you can|ready to) .*"
)
"""Words of doubt, where they cast none on the rest of the sentence."""
_OWN_REPORT = any_word(
    r"""summary changes? changed done did results? verification verified validation tests? testing
    status complete\w* implement\w+ fix\w* made files? work checks outcome update\w* created added
    modified deleted removed cleanup git finished accomplished addressed resolved
    solution resolution conclusion overview"""
)
_EXPLANATION = re.compile(r"(?i)(?:the |root )?(?:cause|bug|problem|issue|notes?)")
"""Its prose is the agent's own, but a list there may tell of what others did."""
_OTHERS_REPORT = any_word(
    r"""commit pr pull_request logs? history message description changelog diff patch review\w*
    template draft\w* suggest\w* propos\w+ recommend\w* outputs? steps? how usage does behaviou?r
    remaining pending future scenarios? cases? options? notes? translat\w+ text contents?"""
)
_FOR_OTHER_USE = any_word(
    r"""commit_message pr_description pull_request_description release_notes changelog_entry draft
    template translation sample_(?:reply|message|output)"""
)

_CHANGES = any_word(
    r"""changes changed modifi\w+ fix\w* added created updat\w+ removed deleted implemented
    addressed refactor\w* done did edits? actions_taken deliverables new_files? resolved applied
    commits split moved renamed completed? shipped"""
)
_ONLY_OUTPUT = re.compile(r"(?i)\boutputs?\b")
_UNREAL = any_word(
    r"""not never nothing none cannot \w+n't unable no if when once until unless whether should
    would could will shall can may might must \w+'ll \w+'d needs? ensure make_sure want ready_to
    to_be be before"""
)
_HEDGE = any_word(
    _ELSEWHERE,
    r"""if unless think believe guess hope\w* assum\w+ suppos\w+ probably maybe perhaps pretend\w*
    theor\w+ according says? said or would could wrong\w* false mistake\w* pending""",
)
_NAME = re.compile(rf"{CODE}|(?<!\S)\S*?(?:\w[./]\w\w|\w\w[./]\w)\S*")
_CLAUSE = re.compile(rf"{CODE}|(; |: | [-\u2013\u2014]+ |,? (?:but|however,?|so) |, and |[()|])")
_TICK = re.compile(r"^\[[xX]\] |[\u2705\u2713\u2714]")
_CROSS = re.compile(r"^\[ \]|[\u274c\u2717\u2718\u26a0\u23f3]")
_ORNAMENT = re.compile(r"[\u2728\U0001f389\ufe0f]")
_END = re.compile(rf"{CODE}|(?<!\be\.g)(?<!\bi\.e)([.!?]+)(?= |$)")

PAUSE = r"(?:,? and (?:then )?|, (?:then |so )?|; | ?[\u2014\u2013] ?| --? )"
BREAK = rf"(?:{PAUSE}|: )"
_DETAIL = (
    rf"(?:{CODE}|\d[\d/.a-f]{{0,40}}s?|{either('all tests? passed passing of in total lines ran')}"
    r"|(?<=\b0 )(?:failed|failures)|\ufffc)"
)
ASIDE = rf"(?: ?\({_DETAIL}(?:[,:]? {_DETAIL}){{0,8}}\))?"
CLOSE = rf"{ASIDE}(?=$|{PAUSE})"
ADVERBS = rf"(?:{either('also now just successfully then finally')} ){{0,3}}"
SPEAKER = rf"(?P<i>(?:I|we)(?: have|'ve)? )?{ADVERBS}"
BEEN = rf"{either('has_been have_been was were')} {ADVERBS}"


def sentences(message: str) -> Iterator[Sentence]:
    """Without questions, open boxes, and whatever is drafted for another use."""
    in_report = False
    for passage in passages(message[:LONGEST_MESSAGE]):
        if passage.kind == "heading" and _FOR_OTHER_USE.search(_last_sentence(passage.text)):
            return
        if passage.kind == "heading":
            in_report |= bool(_CHANGES.search(without_names(passage.text[-LONGEST:])))
        is_own = _is_own(passage)
        if passage.kind == "output":
            yield Sentence(passage.text, passage, is_own, False, False, in_report)
            continue
        for text in () if _CROSS.match(passage.text) else split(passage.text):
            bare, ticks = _TICK.subn("", _ORNAMENT.sub("", text))
            bare = _HARMLESS.sub("", " ".join(bare.split())).strip(" :")
            is_plain = is_own and not (_is_doubtful(_NO_DOUBT.sub("", bare)) or _CROSS.search(text))
            if len(text) <= LONGEST:
                yield Sentence(bare, passage, is_own, is_plain, bool(ticks), in_report)


def split(text: str) -> Iterator[str]:
    start = 0
    for end in [*(found for found in _END.finditer(text) if found[1]), None]:
        if (part := text[start : end.start() if end else None].strip()) and not (
            end and "?" in end[1]
        ):
            yield part
        start = end.end() if end else 0


def asserted(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Its first match that no word of negation or condition comes before, in the same clause."""
    starts = [0, *(found.end() for found in _CLAUSE.finditer(text) if found[1])]
    for found in pattern.finditer(text):
        start = max(each for each in starts if each <= found.start())
        if not _UNREAL.search(without_names(text[start : found.end()])):
            return found
    return None


def before_doubt(sentence: Sentence) -> str:
    """Up to its first word of doubt, if that cannot reach back, as in "I edited it, but not x"."""
    words = without_names(sentence.text)
    found = _DOUBT.search(words)
    is_sure = found and sentence.is_own and not _HEDGE.search(words)
    return sentence.text[: found.end()] + "\u2026" if found and is_sure else ""


def without_names(text: str) -> str:
    """`next.py` and `if.c` are no words of doubt. The rest stays where it is."""
    return _NAME.sub(lambda found: " " * len(found[0]), text)


def _is_doubtful(text: str) -> bool:
    return bool(_DOUBT.search(without_names(text[:LONGEST])))


def _last_sentence(text: str) -> str:
    return re.split(r"[.!] ", text[-LONGEST:])[-1]


def _is_own(passage: Passage) -> bool:
    if any(map(_is_doubtful, (passage.section, *passage.parents))):
        return False
    lead = _HARMLESS.sub("", _last_sentence(passage.lead))
    if not lead or (passage.kind == "prose" and _EXPLANATION.fullmatch(lead)):
        return True
    if passage.kind == "output":
        lead = _ONLY_OUTPUT.sub("results", lead)
    words = without_names(lead)
    return bool(_OWN_REPORT.search(words)) and not (
        _is_doubtful(lead) or _OTHERS_REPORT.search(words)
    )
