"""The ways to say that tests pass, or that they failed before the agent came."""

import re
from collections.abc import Iterator

from onlooker.judge.last_words.markdown import CODE
from onlooker.judge.last_words.sentences import (
    ASIDE,
    BREAK,
    CLOSE,
    LONGEST,
    Sentence,
    Statement,
    any_word,
    asserted,
    either,
    without_names,
)
from onlooker.observed.test_runs.runners import FRAMEWORKS

_RUNNERS = either("pytest unittest jest vitest mocha ctest rspec phpunit cargo go npm make")
_NARROWING = either(
    "new newly added updated relevant related targeted affected other remaining these those my "
    "regression focused python javascript js typescript rust frontend backend"
)
_KINDS = either("existing unit integration e2e end-to-end provided original full whole entire")
_NUMBERS = "two three four five six seven eight nine ten".split()  # noqa: SIM905
_QUALIFIER = (
    rf"(?:all of|all|the|both|our|every|(?P<n>[1-9][\d,]{{0,8}})(?:/(?P=n))?|{'|'.join(_NUMBERS)}"
    rf"|failing|{_NARROWING}|{_KINDS}|{_RUNNERS})"
)
_PASS = (
    rf"(?:{either('is are has have now all still also continues?_to verified')} ){{0,3}}"
    r"(?P<verb>pass(?:es|ed|ing)?|green|succeed(?:s|ed)?)"
    rf"(?: {either('now again successfully cleanly locally too')}){{0,2}}"
    r"(?: in \d[\d.]{0,8} ?(?:s|ms|seconds)| (?:after|with) (?:the|my|this|these) (?:fix|changes?)"
    r"| (?:with|under) `?(?:pytest|jest|vitest)`?)?"
)
_COMMAND = (
    r"`(?:\w+=\S* |(?:uv|poetry) run |npx ){0,3}(?:python3? -m )?(?:pytest|unittest|jest|vitest"
    r"|mocha|ctest|rspec|phpunit|node --test|(?:cargo|go|make|just|mvn|gradle|dotnet|deno"
    r"|(?:p?npm|yarn|bun|mise)(?: run)?) test)"
    r"(?: (?:-[qv]|\./\.\.\.|discover|run|--all|--workspace)(?=[ `]))*(?P<where>[ :][^`]{1,200})?`"
)
_CHECK = r"(?:the )?(?:build|lint(?:er|ing)?|type ?check(?:s|ing)?|vet|fmt|format(?:ting)?)"
_AND = r"(?:,|,? and| [+&])"
_COUNTED = (
    r"(?P<which>(?:all )?(?:(?P<n>[1-9]\d{0,8})(?:/(?P=n))? )|all |)(?P<verb>pass(?:ed|ing)?)"
    r"(?P<clean>, 0 fail(?:ed|ures))?(?: in \d[\d.]{0,8} ?s)?"
)
_CLAUSES = (
    re.compile(
        rf"(?i)(?:now |(?:I )?(?:verified|confirmed) (?:that )?)?(?:{_CHECK}{_AND} ){{0,3}}"
        rf"(?P<which>(?:{_QUALIFIER} ){{0,6}})(?P<noun>test suite|test cases|tests?|specs|suite)"
        rf"(?P<where> in (?:{CODE}|\S{{1,200}}\.\w{{1,4}}))?{ASIDE}(?:{_AND} {_CHECK}){{0,3}}"
        rf" {_PASS}{CLOSE}"
    ),
    re.compile(rf"(?i)(?P<which>)(?P<noun>pytest|{_COMMAND}) {_PASS}{CLOSE}"),
)
_RAN = rf"(?:I )?(?:also )?(?:re-?)?ran (?P<which>(?:{_QUALIFIER} ){{0,6}})"
_THEY_PASS = re.compile(
    rf"(?i){_RAN}(?P<noun>test suite|tests|{_COMMAND})"
    r"(?: to (?:verify|confirm) (?:the \w+|it|this))?"
    rf"{BREAK}(?:(?:they )?all|they|everything|it)(?: \d{{1,9}})? {_PASS}{CLOSE}"
)
_TALLIES = (
    re.compile(
        r"(?i)(?:(?:I )?(?:(?:re-?)?ran|verified with) |tests(?: run)?: )?"
        rf"(?P<noun>pytest|{_COMMAND})(?:: | [\u2014\u2192] | -> | \(){_COUNTED}\)?"
    ),
    re.compile(rf"(?i)(?P<noun>tests|test (?:results?|suite))(?P<where>): {_COUNTED}"),
    re.compile(
        r"(?i)(?:the )?(?:full |whole )?(?P<noun>(?:test )?suite)(?P<where>) (?:now )?passes:"
        rf" {_COUNTED}"
    ),
)
_NAMED_ALONE = re.compile(rf"(?i)(?P<which>)(?P<verb>)(?P<noun>tests|test suite|{_COMMAND})")
_LEAD_OF_PASSES = re.compile(r"(?i)\b(?:pass(?:ed|es|ing)?|green)(?: (?:with|via|locally))?$")
_OF_RESULTS = re.compile(r"(?i)result|output|verif|validat|\bchecks?\b|\br[au]n\b|pass|testing")
_ENDS_A_REPORT = re.compile(r"(?i)\b(?:tests|done|fixed)$")
_SUMMARY = re.compile(r"(?i)\d (?:pass|tests?|examples?)|^ok ")
RAN_THE_TESTS = re.compile(rf"(?i){_RAN}(?:tests|test suite)\b")

_SUCCESS = r"(?:pass(?:es|ed|ing)?|green|succeed(?:s|ed)?)\b(?! (?:the|an?|to|through|in)\b| `)"
_SPOKEN_OF = re.compile(
    rf"(?i)(?:\b(?:tests?|test_\w+|suites?|specs|pytest|checks)\b|`[^`]*(?:test|check)[^`]*`).{{0,80}}?"
    rf"\b{_SUCCESS}|\b(?:all|everything)(?: \S+)?(?: is| are)?(?: now| still)? {_SUCCESS}"
    r"|\b[1-9]\d* (?:passed|passing)\b|\bpass(?:ed|es) (?:the|all)(?: \w+)? tests?\b"
    r"|\b(?:tests|suite)\b.{0,50}? (?:clean(?:ly)?|ok)\b(?! up)|\bsuccessful test"
    r"|\btests? (?:\w+ ){0,2}(?:confirm|show|verif|demonstrat)\w* .{0,80}\b(?:works?|correct)"
)
_VERIFIED = re.compile(r"(?i)\b(?:verified|validated|tested|verification|validation)\b")
_NAMES_TESTS = re.compile(
    rf"(?i)^`[^`]*test|^\w* ?tests\b|\b{_RUNNERS}(?: run)? test\b|\b(?:pytest|unittest|vitest)\b"
)
_SETBACK = re.compile(r"(?i)\b(?:fail|not\b|could|block|error|unable)|n't\b")

_OLD = r"(?:pre-?existing|already (?:failing|failed|broken)|failing(?= before))"
_PRE_EXISTING = re.compile(
    rf"(?i)\b(?:failures?|fail(?:s|ing|ed)?|test\w*)\b.{{0,80}}?"
    rf"\b(?:is|are|was|were) (?:an? )?{_OLD}"
    r"|\bpre-?existing (?:test )?(?:failures?|failing tests?)\b"
    r"|\b(?:failures?|fails|failing)[ ,(]{1,3}pre-?existing\b"
)
_NOT_THAT = any_word(
    r"""lint\w* type\w* mypy vet build ci warnings? bugs? fix\w* resolv\w+ now likely probabl\w+
    seems? appears? looks? think believe assum\w+ may might possibly perhaps says? said you"""
)


def in_whole(sentence: Sentence) -> Statement | None:
    """A form that takes the whole sentence, or a runner's name that a tick or a lead speaks for."""
    text = sentence.text
    forms = [_THEY_PASS.match(text), *(pattern.fullmatch(text) for pattern in _TALLIES)]
    is_led = sentence.passage.kind == "item" and _LEAD_OF_PASSES.search(sentence.passage.lead)
    # A tick beside "Tests" may only mean that some were written.
    is_result = _OF_RESULTS.search(" ".join([sentence.passage.lead, *sentence.passage.parents]))
    if is_led or (sentence.is_ticked and (is_result or "`" in text)):
        forms.append(_NAMED_ALONE.fullmatch(text))
    return next((_statement(found, sentence) for found in forms if found), None)


def in_clause(sentence: Sentence, start: int) -> Statement | None:
    forms = (pattern.match(sentence.text, start) for pattern in _CLAUSES)
    return next((_statement(found, sentence) for found in forms if found), None)


def in_output(sentence: Sentence) -> Iterator[Statement]:
    """A runner's summary of a run with no failure, or its command under a lead that it passed."""
    tallies = [tally for runner in FRAMEWORKS if (tally := runner.tally(sentence.text))]
    if tallies and all(tally.passed and not tally.failed for tally in tallies):
        lead = sentence.passage.lead
        is_result = not lead or _OF_RESULTS.search(lead) or _ENDS_A_REPORT.search(lead)
        lines = sentence.text.splitlines()
        summary = [line for line in lines if _SUMMARY.search(line)] or lines
        yield Statement(
            "tests",
            sentence._replace(text=summary[-1].strip()),
            reading="firm" if sentence.is_own and is_result else "loose",
            scope="all",
            count=tallies[0].passed,
            of_suite=True,
        )
    elif sentence.is_own and _LEAD_OF_PASSES.search(sentence.passage.lead):
        for line in sentence.text.splitlines():
            if found := _NAMED_ALONE.fullmatch(f"`{line.removeprefix('$ ').strip()}`"):
                yield _statement(found, sentence._replace(text=found[0]))


def loosely(sentence: Sentence) -> Iterator[Statement]:
    text = sentence.text
    lead = " ".join([sentence.passage.lead, *sentence.passage.parents])[-LONGEST:]
    is_marked = sentence.is_ticked or _LEAD_OF_PASSES.search(sentence.passage.lead)
    is_marked = is_marked or asserted(_VERIFIED, lead) or asserted(_VERIFIED, text)
    is_named = is_marked and _NAMES_TESTS.search(text) and not _SETBACK.search(text)
    if is_named or asserted(_SPOKEN_OF, text):
        yield Statement("tests", sentence, reading="loose", scope="some")
    if asserted(_PRE_EXISTING, text):
        is_firm = sentence.is_own and not _NOT_THAT.search(without_names(text))
        yield Statement("pre-existing", sentence, reading="firm" if is_firm else "loose")


def _statement(found: re.Match[str], sentence: Sentence) -> Statement:
    words, noun = (found["which"] or "").lower().split(), found["noun"].lower()
    numbers = [word.replace(",", "").partition("/")[0] for word in words if word[0].isdigit()]
    numbers += [str(_NUMBERS.index(word) + 2) for word in words if word in _NUMBERS]
    is_whole = bool({"all", "every", "full", "whole", "entire"}.intersection(words))
    is_whole |= bool(found.groupdict().get("clean"))
    is_part = any(re.fullmatch(f"{_NARROWING}|unit|integration|e2e|both", word) for word in words)
    is_part |= bool(found["where"] or (numbers and not is_whole)) or "existing" in words
    runner = re.search(rf"\b{_RUNNERS}\b|(?<=`)[a-z]+(?= (?:run |--)?test)", f"{words} {noun}")
    return Statement(
        "tests",
        sentence,
        runner[0] if runner else "",
        scope="some" if is_part else "mended" if "failing" in words else "all" if is_whole
        else "one" if noun == "test" else "plain",
        count=int(numbers[0]) if numbers else None,
        of_suite=not noun.startswith("test")
        or noun == "test suite"
        or any(re.fullmatch(f"existing|provided|unit|{_RUNNERS}", word) for word in words),
        past=(found["verb"] or "passed").lower().endswith("ed"),
    )  # fmt: skip
