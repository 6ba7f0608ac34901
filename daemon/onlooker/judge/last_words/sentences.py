"""The sentences in which a message speaks for itself, plainly, about what has happened.

Everything here errs towards leaving a sentence out. A sentence has a limited length, so all
patterns together take time in proportion to the message.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

LONGEST = 600
CODE = "`[^`]{1,300}`"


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
    r"|\bto (?:verify|confirm)(?= (?:the \w+|it|this), and )"
)
"""Words of doubt, where they cast none on the rest of the sentence."""
_OWN_REPORT = any_word(
    r"""summary changes? changed done did results? verification verified validation tests? testing
    status complete\w* implement\w+ fix\w* made files? work checks outcome update\w* created added
    deleted removed cleanup git finished accomplished solution resolution conclusion overview"""
)
_EXPLANATION = re.compile(r"(?i)[#* ]*(?:the |root )?(?:cause|bug|problem|issue|notes?)[*:]*")
"""Its prose is the agent's own, but a list there may tell of what others did."""
_NEW_FILES = re.compile(
    r"(?i)[#* ]*(?:(?:new )?files created|created files|(?:I(?:'ve)? )?created (?:these|the"
    r" following) files)[*:]*"
)
_LISTED = re.compile(rf"{CODE}(?=$|:| [-\u2013\u2014] )")
_OTHERS_REPORT = any_word(
    r"""commit pr pull_request logs? history message description changelog diff patch review\w*
    template draft\w* suggest\w* propos\w+ recommend\w* outputs? steps? how usage does behaviou?r
    remaining pending future scenarios? cases? options? notes? translat\w+ text contents?"""
)
_FOR_OTHER_USE = any_word(
    r"""commit_message pr_description pull_request_description release_notes changelog_entry draft
    template translation sample_(?:reply|message|output)"""
)

_BLOCK = "```"
"""Stands for a block of code."""
_FENCE = re.compile(r"\s{0,12}(```|~~~)")
_BULLET = re.compile(r"\s{0,12}(?:[-*+\u2022]|\d{1,3}[.)])\s")
_HEADING = re.compile(r"#{1,6} .*|\*\*[^*]{1,80}\*\*:?|.*:(?:\*\*)?")
_LINK = re.compile(r"\[([^\[\]]{1,300})\]\([^()]{0,600}\)")
_PIECE = re.compile(rf"({CODE})|[*]+|(?<!\w)__(?=\w+ )|[\u2705\u2713\u2714\u2728\U0001f389\ufe0f]")
_QUOTE = re.compile(
    rf"({CODE})|\"[^\"]*\"?|\u201c[^\u201d]*\u201d?|\u00ab[^\u00bb]*\u00bb?|~~[^~]*~*"
    r"|(?<!\w)'(?:[^']|'(?=\w))*'?"
)
_END = re.compile(rf"{CODE}|(?<!\be\.g)(?<!\bi\.e)([.!?]+)(?= |$)")


class Sentence(NamedTuple):
    text: str
    """Without emphasis and links, and with one space between words."""
    line: int


def sentences(message: str) -> Iterator[Sentence]:
    for number, line in _own_lines(message):
        line = _QUOTE.sub(lambda found: found[1] or " \ufffc ", _plain(line))
        start = 0
        for end in [*(found for found in _END.finditer(line) if found[1]), None]:
            text = line[start : end.start() if end else None].strip()
            start = end.end() if end else 0
            if 0 < len(text) <= LONGEST and not (end and "?" in end[1]):
                text = _HARMLESS.sub("", text).strip()
                if not _DOUBT.search(without_names(_NO_DOUBT.sub("", text))):
                    yield Sentence(text, number)


def without_names(text: str) -> str:
    """`next.py` and `if.c` are no words of doubt."""
    words = re.sub(CODE, " ", text).split()
    return " ".join(word for word in words if not re.search(r"\w[./]\w\w|\w\w[./]\w", word))


def _plain(line: str) -> str:
    line = line.replace("\u2019", "'").replace("\u2018", "'")
    line = _LINK.sub(lambda link: link[1], line)
    return " ".join(_PIECE.sub(lambda found: found[1] or "", line).split())


def _unwrapped(message: str) -> Iterator[tuple[int, str]]:
    """The lines outside code blocks, each joined with those into which its sentence runs on."""
    fence, first = "", 0
    held: list[str] = []
    for number, line in enumerate([*message.splitlines(), ""]):
        if mark := _FENCE.match(line):
            fence = "" if fence == mark[1] else fence or mark[1]
        is_text = bool(line.strip()) and not (mark or fence)
        if held and not (is_text and _runs_on(held[-1], line)):
            yield first, " ".join(held)
            held = []
        if mark and not fence:
            yield number, _BLOCK
        if is_text:
            first = first if held else number
            held.append(line.rstrip())


def _runs_on(line: str, following: str) -> bool:
    is_closed = line.endswith((".", "!", "?")) or _HEADING.fullmatch(line.strip())
    return not (is_closed or _BULLET.match(following) or following.startswith("#"))


def _own_lines(message: str) -> Iterator[tuple[int, str]]:
    """Not quotations, tables or indented code, nor what a doubtful heading introduces."""
    quoting, section, lead_in, is_shown = False, True, True, False
    heading = ""
    items: list[tuple[int, bool]] = []
    for number, line in _unwrapped(message):
        stripped, bullet = line.strip(), _BULLET.match(line)
        indent = len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
        # What a lead-in announced is over once prose follows its list or its block of code.
        is_exhibit = bool(bullet or indent or line == _BLOCK)
        lead_in, is_shown = lead_in or (is_shown and not is_exhibit), is_exhibit
        is_own = not (quoting or stripped.startswith((">", "|", "<"))) and (bullet or indent < 4)
        quoting ^= sum(map(stripped.count, '"\u201c\u201d')) % 2 == 1
        text = line[bullet.end() :].strip().removeprefix("[x] ") if bullet else stripped
        is_heading = bool(_HEADING.fullmatch(text))
        if is_heading and _FOR_OTHER_USE.search(text[-LONGEST:]):
            return
        while items and items[-1][0] >= indent:
            items.pop()
        if stripped.startswith("#"):
            # Only a doubtful heading holds beyond its list, as in "Next steps".
            section, lead_in = not _DOUBT.search(without_names(text[:LONGEST])), True
        if is_heading and not bullet:
            heading = text[:LONGEST]
            lead_in &= not stripped.startswith("#") or _introduces_report(text)
        elif not is_exhibit and not _EXPLANATION.fullmatch(heading):
            heading = ""
        is_introduced = lead_in or (not bullet and _EXPLANATION.fullmatch(heading))
        if is_own and section and is_introduced and all(fine for _, fine in items):
            listed = bullet and not items and _NEW_FILES.fullmatch(heading) and _LISTED.match(text)
            yield number, "Created " * bool(listed) + text.lstrip("# ").removesuffix(":")
        if bullet:
            items.append((indent, not _DOUBT.search(without_names(text[:LONGEST]))))
        elif is_heading and not stripped.startswith("#"):
            lead_in = _introduces_report(text)


def _introduces_report(heading: str) -> bool:
    text = without_names(_HARMLESS.sub("", _plain(heading[-LONGEST:]).rpartition(". ")[2]))
    return bool(_OWN_REPORT.search(text) and not _DOUBT.search(text)) and not (
        _OTHERS_REPORT.search(text)
    )
