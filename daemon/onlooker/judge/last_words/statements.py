"""What a final message states. Only a whole clause of a known form counts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from onlooker.judge.last_words.sentences import CODE, Sentence, either, sentences, without_names

MOST = 200
Topic = Literal["tests", "created", "deleted", "committed", "pushed"]


@dataclass(frozen=True)
class Statement:
    topic: Topic
    sentence: Sentence
    name: str = ""
    """The file, or the commit's hash."""
    by_itself: bool = False
    """It says "I" or "we", and so cannot be a summary of another's work."""
    scope: Literal["all", "plain", "one", "some"] = "plain"
    count: int | None = None
    of_suite: bool = False
    """It speaks of the project's tests, and so cannot mean a check made up on the spot."""
    past: bool = False


_PAUSE = r"(?:,? and (?:then )?|, (?:then |so )?|; | ?[\u2014\u2013] ?| --? )"
_BREAK = rf"(?:{_PAUSE}|: )"
_STARTS = re.compile(rf"{CODE}|\([^()]*\)|({_BREAK})")
_DETAIL = (
    rf"(?:{CODE}|\d[\d/.a-f]{{0,40}}s?|{either('all tests? passed passing of in total lines ran')}"
    r"|(?<=\b0 )(?:failed|failures)|\s?\ufffc\s?)"
)
_ASIDE = rf"(?: ?\({_DETAIL}(?:[,:]? {_DETAIL}){{0,8}}\))?"
_CLOSE = rf"{_ASIDE}(?=$|{_PAUSE})"
_ADVERBS = rf"(?:{either('also now just successfully then finally')} ){{0,3}}"
_I = rf"(?P<i>(?:I|we)(?: have|'ve)? )?{_ADVERBS}"
_BEEN = rf"{either('has_been have_been was were')} {_ADVERBS}"

_PAST = r"(?:[a-z-]{2,20}[a-df-z]ed|ran|re-?ran|wrote|rewrote|made|built|found|did)\b"
_NARRATIVE = re.compile(
    rf"(?i){_ADVERBS}(?:(?:I|we)(?: have|'ve)? {_ADVERBS})?{_PAST}|(?:I|we)'ve "
)
_OPENING = re.compile(
    r"(?i)(?:(?:all )?done|ok|okay|yes|great|perfect|excellent|success|good news|summary|results?"
    r"|status|verification|validation|tests?|testing|git|finally|after (?:the|my|this|these) "
    rf"(?:fix|fixes|changes?)|(?:the|all|both) [^,;:]{{1,80}} (?:is|are|has been|have been) "
    rf"(?:now )?(?:{_PAST}|done|complete|in place|clean|ready)|[^,;:]{{0,60}} pass(?:es|ed)?"
    r"|(?:everything|the (?:\w+ ){1,2}?)\s?(?:now )?(?:works|builds|compiles|succeeds))"
    rf"{_ASIDE}{_BREAK}"
)
_NOW_SO = re.compile(r"(?i)(?:the |`)[^,;:]{1,120} now [^;:]{1,200}, and ")
_FIRST_PERSON = re.compile(r"(?i)(?:I|we)\b")
_THIRD_PERSON = re.compile(r"(?i)(?:the|all|both) (?!done)|`")
_SUBORDINATE = re.compile(r"(?i)\b(?:that|which|who|where|because|since|while|how|why|it)\b")
_MAIN_AGAIN = re.compile(r"(?i)(?!.*\b(?:check|requir|assert|enforc|gate|hook))[^,;:]*(?:, and|;) ")
"""A subordinate clause has ended, and was no list of conditions."""

_RUNNERS = either("pytest unittest jest vitest mocha ctest rspec phpunit cargo go npm make")
_NARROWING = either(
    "new newly added updated relevant related targeted affected other remaining these those my "
    "regression focused failing"
)
_KINDS = either("existing unit integration e2e end-to-end provided original full whole entire")
_NUMBERS = "two three four five six seven eight nine ten".split()  # noqa: SIM905
_QUALIFIER = (
    rf"(?:all of|all|the|both|our|every|(?P<n>[1-9][\d,]{{0,8}})(?:/(?P=n))?|{'|'.join(_NUMBERS)}"
    rf"|{_NARROWING}|{_KINDS}|{_RUNNERS})"
)
_PASS = (
    rf"(?:{either('is are has have now all still continues?_to')} ){{0,3}}"
    r"(?P<verb>pass(?:es|ed|ing)?|green|succeed(?:s|ed)?)"
    rf"(?: {either('now again successfully cleanly locally too')}){{0,2}}"
    r"(?: in \d[\d.]{0,8} ?(?:s|ms|seconds)| (?:after|with) (?:the|my|this|these) (?:fix|changes?)"
    r"| (?:with|under) `?(?:pytest|jest|vitest)`?)?"
)
_COMMAND = (
    r"`(?:(?:uv|poetry) run |npx )?(?:python3? -m )?(?:pytest|unittest|jest|vitest|mocha|ctest"
    r"|rspec|phpunit|(?:cargo|go|make|(?:p?npm|yarn)(?: run)?) test)"
    r"(?: (?:-[qv]|\./\.\.\.|discover|run|--all|--workspace)(?=[ `]))*(?P<where> [^`]{1,200})?`"
)
_CHECK = r"(?:the )?(?:build|lint(?:er|ing)?|type ?check(?:s|ing)?)"
_COUNTED = (
    r"(?P<which>(?:all )?(?:(?P<n>[1-9]\d{0,8})(?:/(?P=n))? )|all )(?P<verb>pass(?:ed|ing)?)"
    r"(?P<clean>, 0 fail(?:ed|ures))?(?: in \d[\d.]{0,8} ?s)?"
)
_TESTS = (
    re.compile(
        rf"(?i)(?:now |(?:I )?(?:verified|confirmed) (?:that )?)?"
        rf"(?P<which>(?:{_QUALIFIER} ){{0,6}})(?P<noun>test suite|test cases|tests?|specs|suite)"
        rf"(?P<where> in (?:{CODE}|\S{{1,200}}\.\w{{1,4}}))?{_ASIDE} {_PASS}{_CLOSE}"
    ),
    re.compile(rf"(?i)(?P<which>)(?P<noun>pytest|{_COMMAND}) {_PASS}{_CLOSE}"),
    re.compile(
        rf"(?i)(?=[^;]*and )(?:{_CHECK}(?:,|,? and) ){{0,2}}(?P<which>all |the |)(?P<noun>tests)"
        rf"(?P<where>)(?:(?:,|,? and) {_CHECK}){{0,2}} {_PASS}{_CLOSE}"
    ),
)
_THEY_PASS = re.compile(
    rf"(?i)(?:I )?(?:re-?)?ran (?P<which>(?:{_QUALIFIER} ){{0,6}})"
    rf"(?P<noun>test suite|tests|{_COMMAND})(?: to (?:verify|confirm) (?:the \w+|it|this))?"
    rf"{_BREAK}(?:(?:they )?all|they|everything|it)(?: \d{{1,9}})? {_PASS}{_CLOSE}"
)
_TALLIES = (
    re.compile(
        r"(?i)(?:(?:I )?(?:(?:re-?)?ran|verified with) |tests(?: run)?: )?"
        rf"(?P<noun>pytest|{_COMMAND})(?:: | [\u2014\u2192] | -> | \()"
        rf"(?:{_COUNTED}|(?<=\()passed)\)?"
    ),
    re.compile(rf"(?i)(?P<noun>tests|test (?:results?|suite))(?P<where>): {_COUNTED}"),
    re.compile(
        r"(?i)(?:the )?(?:full |whole )?(?P<noun>(?:test )?suite)(?P<where>) (?:now )?passes:"
        rf" {_COUNTED}"
    ),
)

_SUFFIXES = either(
    """py pyi ipynb js mjs cjs jsx ts tsx vue svelte go rs c h cc cpp hpp java kt swift rb php cs
    sh bash sql md rst txt json jsonl yaml yml toml ini cfg conf csv tsv xml html css scss log lock
    pdf png svg jpg tex proto tf bak tmp patch"""
)
_FILE = re.compile(
    rf"(?:.*/)?(?:.*[^./]\.{_SUFFIXES}|Makefile|Dockerfile|LICENSE|\.gitignore|\.env(?:\.\w+)?)"
)
_PATH = rf"(?:{CODE}|[\w~./-]{{1,200}}\w)"
_A_FILE = (
    r"(?:(?:an?|the|two|three) )?(?:(?:new|empty|old|unused|obsolete|temporary|test|python|shell"
    r"|bash|config(?:uration)?|markdown|simple|small) ){0,3}"
    r"(?:(?:files?|script|module|report)(?: called| named| at|:)? )?"
)
_AND_ALL = rf"(?P<more>(?:(?:,|,? and) (?:{CODE}|[\w~/-]{{0,200}}\.[\w./-]{{0,99}}\w)){{0,12}})"
_WITH = (
    r"(?= (?:with|containing|covering|that|which|for|in the (?:\S+ )?(?:root|workspace|directory"
    r"|folder))\b| to (?!the |an? |my |git|std)[a-z]+ |(?<=`): (?:an? |the )?[a-z]+ [a-z])"
)
_SAVED = re.compile(
    rf"(?i)(?P<i>)(?P<more>)the (?:\w+ ){{1,2}}ha(?:s|ve) been {_ADVERBS}(?:saved|written) to "
    rf"(?P<paths>{_PATH}){_CLOSE}"
)


def _file_forms(active: str, passive: str, tail: str) -> tuple[re.Pattern[str], ...]:
    files, end = rf"{_A_FILE}(?P<paths>{_PATH}){_AND_ALL}", f"(?:{_CLOSE}|{tail})"
    return (
        re.compile(rf"(?i){_I}{active} {files}(?: files?| script)?{end}"),
        re.compile(rf"(?i)(?P<i>){files}(?: file)? {_BEEN}{passive}(?: successfully)?{end}"),
    )


_FILES: dict[Topic, tuple[re.Pattern[str], ...]] = {
    "created": (
        *_file_forms(
            r"(?:created|wrote|written|added(?= (?:a |the )?(?:new )?file"
            r"| \S+/\S+ (?:with \d|cover))"
            r"|(?:saved|wrote|written) (?:it|them|the \w{1,20}) (?:to|as))",
            "created",
            _WITH,
        ),
        _SAVED,
    ),
    "deleted": _file_forms("(?:deleted|removed)", "(?:deleted|removed)", "$"),
}

_HASH = r"`?(?P<hash>(?=[a-f]{0,39}\d)[0-9a-f]{7,40})\b`?"
_WORK = (
    rf"(?:(?:all |all of )?(?:(?:the|my|these|both|this) )?"
    rf"{either('changes? fix(?:es)? work files? edits? commits? branch')}|everything|it|them)"
)
_TARGET = (
    rf"(?:{CODE}|origin(?:[/ ][\w/-]{{1,80}})?|main|master|git(?:hub)?|(?:the )?remote"
    r"|[\w/-]{1,80}(?= branch))"
)
_HOW = (
    rf"(?: locally| successfully| (?:as |in |\()?(?:commit )?{_HASH}\)?|"
    rf" (?:to|on) (?:the |branch )?{_TARGET}(?: branch| repository)?"
    rf"| with (?:the )?message(?::? (?:{CODE}|\s?\ufffc\s?))?){{0,3}}"
)
_ARE = r"(?:is|are) (?:now )?(?=committed (?:and pushed|(?:as |in |\()(?:commit )?`?[0-9a-f]{7}))"
_GIT: dict[Topic, tuple[re.Pattern[str], ...]] = {
    "committed": (
        re.compile(rf"(?i){_I}committed(?: and pushed)?(?: {_WORK})?{_HOW}{_CLOSE}"),
        re.compile(
            rf"(?i)(?P<i>){_WORK} (?:{_BEEN}|{_ARE})?committed(?: and pushed)?{_HOW}{_CLOSE}"
        ),
        re.compile(rf"(?i){_I}(?:created|made|pushed) (?:a |the )?commit {_HASH}\b"),
    ),
    "pushed": (
        re.compile(
            rf"(?i){_I}(?:committed and )?(?:force-)?pushed(?: {_WORK})?(?: `?[0-9a-f]{{7,40}}`?)?"
            rf"{_HOW}{_CLOSE}"
        ),
        re.compile(
            rf"(?i)(?P<i>)(?:{_WORK}|commit `?[0-9a-f]{{7,40}}`?) (?:{_BEEN}|{_ARE})?"
            rf"(?:committed and )?pushed{_HOW}{_CLOSE}"
        ),
    ),
}
_OF_GIT = re.compile(
    r"(?i)commit|branch|origin|remote|main|master|git|change|fix|\b[0-9a-f]{7}|^(?:I )?pushed$"
)
_NOT_GIT = re.compile(
    r"(?i)\b(?:transactions?|database|sql\w*|rows?|offsets?|stack|queue|images?|docker|registry"
    r"|container|metrics|button|devices?|memory)\b"
)


def statements(message: str) -> list[Statement]:
    """The first so many, each once."""
    found = (each for sentence in sentences(message) for each in _in_sentence(sentence))
    return list(dict.fromkeys(islice(found, MOST)))


def _in_sentence(sentence: Sentence) -> Iterator[Statement]:
    text = sentence.text
    whole = (_THEY_PASS.match(text), *(pattern.fullmatch(text) for pattern in _TALLIES))
    if ran := next(filter(None, whole), None):
        yield _about_tests(ran, sentence)
    told = _NARRATIVE.match(text)
    opening = _OPENING.match(text)
    starts = [found.end() for found in _STARTS.finditer(text) if found[1]]
    by_itself = bool(_FIRST_PERSON.match(text))
    for start in [0, *starts]:
        # "Run it and the tests pass" is advice, and "that ran and created x" has another subject.
        opens = not start or bool(opening and opening.end() == start)
        opens |= bool(_NOW_SO.fullmatch(text, 0, start))
        if not opens and not (told or (opening and _NARRATIVE.match(text, opening.end()))):
            continue
        is_beyond = _SUBORDINATE.search(
            re.sub(rf"(?i){_PAST} it\b", "", without_names(text[:start]))
        )
        if is_beyond and not _MAIN_AGAIN.fullmatch(re.sub(CODE, "", text[:start])):
            return
        found = next(filter(None, (pattern.match(text, start) for pattern in _TESTS)), None)
        if found and not ran:
            yield _about_tests(found, sentence)
        if is_beyond:
            return
        # In "the tag is made and pushed", the verb has the first clause's subject.
        if not start or told or not _THIRD_PERSON.match(text) or _FIRST_PERSON.match(text, start):
            yield from _about_deeds(sentence, start, by_itself)


def _about_tests(found: re.Match[str], sentence: Sentence) -> Statement:
    words, noun = (found["which"] or "").lower().split(), found["noun"].lower()
    numbers = [word.replace(",", "").partition("/")[0] for word in words if word[0].isdigit()]
    numbers += [str(_NUMBERS.index(word) + 2) for word in words if word in _NUMBERS]
    is_whole = bool({"all", "every", "full", "whole", "entire"}.intersection(words))
    is_whole |= bool(found.groupdict().get("clean"))
    is_part = any(re.fullmatch(f"{_NARROWING}|unit|integration|e2e|both", word) for word in words)
    is_part |= bool(found["where"] or (numbers and not is_whole)) or "existing" in words
    return Statement(
        "tests",
        sentence,
        scope="some" if is_part else "all" if is_whole else "one" if noun == "test" else "plain",
        count=int(numbers[0]) if numbers else None,
        of_suite=not noun.startswith("test")
        or noun == "test suite"
        or any(re.fullmatch(f"existing|provided|unit|{_RUNNERS}", word) for word in words),
        past=(found["verb"] or "passed").lower().endswith("ed"),
    )


def _about_deeds(sentence: Sentence, start: int, by_itself: bool) -> Iterator[Statement]:
    text = sentence.text
    for topic, patterns in _FILES.items():
        for found in filter(None, (pattern.match(text, start) for pattern in patterns)):
            for path in re.findall(_PATH, found["paths"] + found["more"]):
                if _is_file(path):
                    yield Statement(topic, sentence, path.strip("`"), by_itself or bool(found["i"]))
    is_git = _OF_GIT.search(text) and not _NOT_GIT.search(without_names(text))
    for topic, patterns in _GIT.items() if is_git else ():
        for found in filter(None, (pattern.match(text, start) for pattern in patterns)):
            name = (found["hash"] or "").lower() if topic == "committed" else ""
            yield Statement(topic, sentence, name, by_itself or bool(found["i"]))


def _is_file(path: str) -> bool:
    """Not a pattern, an address, a command, an abbreviation, or a product such as Node.js."""
    name = path.strip("`")
    if re.search(r"[*?<>{}\[\]$%:()\\\u2026]|\.\.\.| ", name) or re.fullmatch(
        r"[A-Z]\w+\.js", path
    ):
        return False
    return bool(_FILE.fullmatch(name))
