"""The ways to say that work was committed or pushed."""

import re
from collections.abc import Iterator

from onlooker.judge.last_words.markdown import CODE
from onlooker.judge.last_words.sentences import (
    BEEN,
    CLOSE,
    SPEAKER,
    Sentence,
    Statement,
    Topic,
    asserted,
    either,
    without_names,
)

_DIGITS = r"(?=[a-f]{0,39}\d)[0-9a-f]{7,40}\b"
_HASH = rf"`?(?P<hash>{_DIGITS})`?"
_WORK = (
    rf"(?:(?:all |all of )?(?:(?:the|my|these|both|this) (?:[\w-]+ ){{0,2}}?)?"
    rf"{either('changes? fix(?:es)? work files? edits? commits? branch')}|everything|it|them)"
)
_TARGET = (
    rf"(?:{CODE}|origin(?:[/ ][\w/-]{{1,80}})?|main|master|git(?:hub)?|(?:the )?remote"
    r"|[\w/-]{1,80}(?= branch))"
)
_HOW = (
    rf"(?: locally| successfully| up|:? (?:as |in |\()?(?:commit )?{_HASH}\)?(?::? \(?(?:{CODE}"
    rf"|\ufffc)\)?)?| (?:to|on) (?:the |branch )?{_TARGET}(?: branch| repository)?"
    rf"| with (?:the )?message(?::? (?:{CODE}|\ufffc))?){{0,3}}(?:{CLOSE}|(?<=[0-9a-f]`): )"
)
_ARE = r"(?:is|are) (?:now )?(?=committed (?:and pushed|(?:as |in |\()(?:commit )?`?[0-9a-f]{7}))"
_FORMS: dict[Topic, tuple[re.Pattern[str], ...]] = {
    "committed": (
        re.compile(rf"(?i){SPEAKER}committed(?: and pushed)?(?: {_WORK})?{_HOW}"),
        re.compile(rf"(?i)(?P<i>){_WORK} (?:{BEEN}|{_ARE})?committed(?: and pushed)?{_HOW}"),
        re.compile(rf"(?i){SPEAKER}(?:created|made|pushed) (?:a |the )?commit {_HASH}"),
    ),
    "pushed": (
        re.compile(rf"(?i){SPEAKER}(?:committed and )?(?:force-)?pushed(?: {_WORK})?{_HOW}"),
        re.compile(
            rf"(?i)(?P<i>)(?:{_WORK}|commit `?{_DIGITS}`?|branch {CODE}) (?:{BEEN}|{_ARE})?"
            rf"(?:committed and )?pushed{_HOW}"
        ),
    ),
}
_OF_GIT = re.compile(
    r"(?i)commit|branch|origin|remote|main|master|git|change|fix|\b[0-9a-f]{7}|pushed$|force-"
    r"|\bPR\b"
)
_NOT_GIT = re.compile(
    r"(?i)\b(?:transactions?|database|sql\w*|rows?|offsets?|stack|queue|images?|docker|registry"
    r"|container|metrics|button|devices?|memory)\b"
)
_SPOKEN_OF: dict[Topic, re.Pattern[str]] = {
    "committed": re.compile(
        rf"(?i)(?<![\w`-])(?<!the )committed\b(?![\w`]| (?:code|version|files?|checkpoints?)\b)"
        rf"|^`?{_DIGITS}|\b(?:commits?|amended|\w+ed (?:in|as)|done in|landed|pushed)\b"
        rf".{{0,24}}?\b{_DIGITS}|\(`?{_DIGITS}`?\)|\bas an? (?:\w+ )?commit\b"
        r"|\b(?:one|two|three|four|five|\d) (?:[a-z-]+ )?commits\b"
        r"|\bcommits? (?:landed|made|created)\b|\b(?:made|created|added) (?:\w+ ){1,2}commits?\b"
    ),
    "pushed": re.compile(r"(?i)(?<![\w`])pushed\b(?![`/])|::git-push\{"),
}
_COLUMN = re.compile(r"(?i)\bcommits?\b")


def in_clause(sentence: Sentence, start: int, by_itself: bool) -> Iterator[Statement]:
    text = sentence.text
    is_git = _OF_GIT.search(text) and not _NOT_GIT.search(without_names(text))
    for topic, patterns in _FORMS.items() if is_git else ():
        for found in filter(None, (pattern.match(text, start) for pattern in patterns)):
            name = (found["hash"] or "").lower() if topic == "committed" else ""
            yield Statement(topic, sentence, name, by_itself=by_itself or bool(found["i"]))


def loosely(sentence: Sentence) -> Iterator[Statement]:
    for topic, pattern in _SPOKEN_OF.items():
        found = asserted(pattern, sentence.text)
        if topic == "committed" and _COLUMN.search(" ".join(sentence.passage.parents)):
            found = found or re.search(rf"\b{_DIGITS}", sentence.text)
        if found:
            named = re.search(_HASH, found[0])
            yield Statement(topic, sentence, named["hash"] if named else "", "loose")
