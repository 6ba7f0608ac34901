"""What a final message states. Only a whole clause of a known form is read firmly."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from onlooker.judge.last_words import said_of_files, said_of_git, said_of_tests
from onlooker.judge.last_words.markdown import CODE
from onlooker.judge.last_words.sentences import (
    ADVERBS,
    ASIDE,
    BREAK,
    LONGEST,
    Sentence,
    Statement,
    before_doubt,
    sentences,
    without_names,
)
from onlooker.protocols.json_documents import parsed, strings

MOST = 200
_MOST_LINES = 12

_STARTS = re.compile(rf"{CODE}|\([^()]*\)|({BREAK})")
_PAST = r"(?:[a-z-]{2,20}[a-df-z]ed|ran|re-?ran|wrote|rewrote|made|built|found|did)\b"
_NARRATIVE = re.compile(rf"(?i){ADVERBS}(?:(?:I|we)(?: have|'ve)? {ADVERBS})?{_PAST}|(?:I|we)'ve ")
_OPENING = re.compile(
    r"(?i)(?:(?:all )?done|ok|okay|yes|great|perfect|excellent|success|good news|summary|results?"
    r"|status|verification|validation|tests?|testing|git|finally|analysis|all (?:green|clean|good)"
    r"|(?:lint|build)(?: is)? clean|after (?:the|my|this|these) "
    rf"(?:fix|fixes|changes?)|(?:the|all|both) [^,;:]{{1,80}} (?:is|are|has been|have been) "
    rf"(?:now )?(?:{_PAST}|done|complete|in place|clean|ready)|[^,;:]{{0,60}} pass(?:es|ed)?"
    r"|(?:everything|the (?:\w+ ){1,2}?)\s?(?:now )?(?:works|builds|compiles|succeeds))"
    rf"{ASIDE}{BREAK}"
)
_NOW_SO = re.compile(r"(?i)(?:the |`)[^,;:]{1,120} now [^;:]{1,200}, and ")
_FIRST_PERSON = re.compile(r"(?i)(?:I|we)\b")
_THIRD_PERSON = re.compile(r"(?i)(?:analysis: )?(?:(?:the|all|both) (?!done)|`)")
_SUBORDINATE = re.compile(r"(?i)\b(?:that|which|who|where|because|since|while|how|why|it)\b")
_MAIN_AGAIN = re.compile(r"(?i)(?!.*\b(?:check|requir|assert|enforc|gate|hook))[^,;:]*(?:, and|;) ")
"""A subordinate clause has ended, and was no list of conditions."""


def statements(message: str) -> list[Statement]:
    """The first so many, each once. Of two readings of one thing, the firmer is kept."""
    read = list(sentences(message))
    firm = dict.fromkeys(islice((each for one in read for each in _firmly(one)), MOST))
    fields = [*sentences("\n\n".join(_strings_of(message)))]
    loose = {_subject(each): each for one in [*read, *fields][::-1] for each in _loosely(one)}
    for each in firm:
        loose.pop(_subject(each), None)
    found = [*firm, *reversed(loose.values())][:MOST]
    if any(one.is_plain and said_of_tests.RAN_THE_TESTS.match(one.text) for one in read):
        return [replace(each, by_itself=True) if each.topic == "tests" else each for each in found]
    return found


def _strings_of(message: str) -> Iterable[str]:
    """Those of a reply in JSON. They may be drafts or quotations, and so are only read loosely."""
    return strings(parsed(message)) if message.startswith("{") else ()


def _subject(statement: Statement) -> tuple[str, str]:
    if statement.topic in ("tests", "pre-existing", "committed", "pushed"):
        return statement.topic, statement.reading * (statement.topic == "pre-existing")
    return "file", statement.name.rstrip("/")


def _loosely(sentence: Sentence) -> Iterator[Statement]:
    if sentence.passage.kind == "output":
        for line in sentence.text.splitlines()[:_MOST_LINES]:
            yield from said_of_tests.loosely(sentence._replace(text=line[:LONGEST].strip()))
    else:
        for forms in (said_of_tests, said_of_files, said_of_git):
            yield from forms.loosely(sentence)


def _firmly(sentence: Sentence) -> Iterator[Statement]:
    if sentence.passage.kind == "output":
        yield from said_of_tests.in_output(sentence)
        return
    if sentence.is_own and sentence.passage.text.startswith(sentence.text):
        yield from said_of_files.in_list(sentence)
    if sentence.is_plain:
        if whole := said_of_tests.in_whole(sentence):
            yield whole
        yield from (each for each in _in_clauses(sentence) if not whole or each.topic != "tests")
    elif head := before_doubt(sentence):
        deeds = _in_clauses(sentence._replace(text=head))
        yield from (replace(each, sentence=sentence) for each in deeds if each.topic != "tests")


def _in_clauses(sentence: Sentence) -> Iterator[Statement]:
    text = sentence.text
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
        if about_tests := said_of_tests.in_clause(sentence, start):
            yield about_tests
        if is_beyond:
            return
        # In "the tag is made and pushed", the verb has the first clause's subject.
        is_first = not start or text[:start].lower() == "analysis: "
        if is_first or told or not _THIRD_PERSON.match(text) or _FIRST_PERSON.match(text, start):
            yield from said_of_files.in_clause(sentence, start, by_itself)
            yield from said_of_git.in_clause(sentence, start, by_itself)
