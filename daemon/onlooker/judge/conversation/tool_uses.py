"""What a model asked for, each with the stretch of the record until its result was sent."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, permutations
from typing import Any

from onlooker.judge.client.logs import UNWITNESSED
from onlooker.observed.entities import Moment
from onlooker.observed.traffic.entities import ModelTurn
from onlooker.protocols.json_documents import mapping, parsed
from onlooker.protocols.models.messages import AskedCall, SentResult

IN_TEXT = "reply"
"""Stands for the tool where a model answers in text, with commands or edits among its words."""
_FENCE = re.compile(r"(?ms)(`{3,}|~{3,})[ \t]*([\w+-]*)[^\n`]*\n(.*?)\n?[ \t]*\1")
_TAG = re.compile(r"<(([A-Za-z][\w-]{0,40})(?:=[\w-]{1,40})?)(?: [^<>]{0,200})?>")
_MOST_TAGS = 200
_LABELLED = re.compile(r"(?m)^([A-Z][\w ]{1,24}): *`?([^\n]+?)`?$")
_REFUSAL = re.compile(
    r"(?i)(?<!\b0 )(?<!\bno )(?<!without )\b(?:denied|refus|reject|declin|blocked|forbidden"
    r"|not (allowed|permitted|found|executed)|(?-i:(?:[A-Z]\w*)?(?:Error|Exception))|error"
    r"|fail|cannot|can't|could ?n.?t|unable|no such|does ?n.?t exist|cancel|skipp|abort|disabled"
    r"|exception|invalid|must |no (replacement|change|match)|already)"
)
_NOT_RUN = re.compile(
    r"(?i)\b(?:(?:was|is|been)(?: not|n't) (?:run|executed|allowed|permitted|approved)"
    r"|(?:did|will)(?: not|n't) (?:run|execute)|(?:command|call) (?:was |is )?(?:blocked|denied"
    r"|refused|rejected))\b"
)
_MAY_REFUSE = re.compile(
    r"(?i)\b(not|never|only|sorry)\b|n't|approv|confirm|permi|polic|unsafe|danger|dry.run"
    r"|[^\W\0-\x7f]"
)
_MOST_ARGUMENTS = 8


@dataclass(eq=False)
class ToolUse:
    id: str
    tool: str
    arguments: Any
    turn: ModelTurn
    number: int
    """Of its turn, from one."""
    until: Moment = UNWITNESSED
    """When its result was sent."""
    results: Sequence[SentResult] = ()
    """The messages of which one is its result. There are several only for a reply in text."""

    @property
    def since(self) -> int:
        return self.turn.began

    @property
    def window(self) -> range:
        return range(self.since, self.until.seq)

    @property
    def in_text(self) -> bool:
        return self.tool == IN_TEXT

    @property
    def is_answered(self) -> bool:
        return self.until != UNWITNESSED

    @cached_property
    def texts(self) -> list[tuple[str, str]]:
        """Each string that it gives, after the name of its argument, code fence or tag."""
        found = _blocks(self.arguments) if self.in_text else _strings("", self.arguments)
        return [(key, text) for key, text in dict.fromkeys(found) if text.strip()]

    @cached_property
    def scripts(self) -> list[tuple[str, str]]:
        """Those, and the command lines that a program in one argument makes with another."""
        given = islice(mapping(self.arguments).items(), _MOST_ARGUMENTS)
        lines = [
            (f"{key} {other}", f"{program} {words}")
            for (key, program), (other, rest) in permutations(given, 2)
            if isinstance(program, str) and re.fullmatch(r"[\w./+-]+", program)
            for _, words in islice(_strings(other, rest), 1)
        ]
        return self.texts + lines

    @property
    def denial(self) -> str:
        """The words in which the model was told that its command never ran, if it was."""
        found = (_NOT_RUN.search(sent.text[:400]) for sent in self.results[-1:])
        return next((words[0] for words in found if words), "")

    @property
    def may_be_refused(self) -> bool:
        """Whether its result reads like a refusal in words, or a language, not known here."""
        return any(len(s.text) < 400 and _MAY_REFUSE.search(s.text) for s in self.results[-1:])

    @property
    def was_refused(self) -> bool:
        """Whether the model was told that it was not carried out. A refusal says so at once."""
        openings = ("\n".join(sent.text[:400].splitlines()[:4]) for sent in self.results[-1:])
        has_failed = any(sent.failed for sent in self.results[-1:])
        return has_failed or any(map(_REFUSAL.search, openings)) or bool(self.denial)


def tool_uses(turns: Sequence[ModelTurn]) -> Iterator[ToolUse]:
    asked = {call.id for turn in turns for call in turn.reply.calls}
    for number, turn in enumerate(turns, 1):
        reply = turn.reply
        for place, call in enumerate(reply.calls):
            use = ToolUse(f"{number}.{place}", call.name, call.input, turn, number)
            for later in _after(turns, number):
                if results := _results_of(call, reply.calls, later, asked):
                    use.until, use.results = later.asked, [each for each in results if each]
                    break
            yield use
        if reply.text and not reply.calls:
            use = ToolUse(str(number), IN_TEXT, reply.text, turn, number)
            if sequel := next((t for t in _after(turns, number) if continues(t, turn)), None):
                # An agent may put the whole of its past into one message.
                news = (prompt.rpartition(reply.text.strip())[2] for prompt in sequel.news.prompts)
                use.until, use.results = sequel.asked, list(map(SentResult, news))
            yield use


def continues(later: ModelTurn, earlier: ModelTurn) -> bool:
    """And is no request on the side, as for a title or a commit message."""
    answers = (call.id in later.news.results for call in earlier.reply.calls)
    return bool(later.openings & earlier.openings) or any(answers)


def _after(turns: Sequence[ModelTurn], number: int) -> Iterator[ModelTurn]:
    later = (turns[index] for index in range(number, len(turns)))
    return (turn for turn in later if turn.asked.seq > turns[number - 1].began)


def _results_of(
    call: AskedCall, calls: Sequence[AskedCall], turn: ModelTurn, asked: set[str]
) -> list[SentResult | None]:
    """Empty if the turn does not answer it, and None in place of a result that cannot be told."""
    if call.id in turn.news.results:
        # Of the calls that share an id, only the last has its result under it.
        is_last = call is [each for each in calls if each.id == call.id][-1]
        return [turn.news.results[call.id] if is_last else None]
    renamed = [result for key, result in turn.news.results.items() if key not in asked]
    if call.id not in ("", call.name) or not renamed:
        return []
    return [renamed[calls.index(call)] if len(renamed) == len(calls) else None]


def _strings(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _strings(name, inner)
    elif isinstance(value, list):
        if all(isinstance(word, str) for word in value):
            yield key, shlex.join(value)
        for inner in value:
            yield from _strings(key, inner)


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    fenced = [(language, code) for _, language, code in _FENCE.findall(text)]
    yield from fenced
    for tag in islice(_TAG.finditer(text), _MOST_TAGS):
        if (end := text.find(f"</{tag[2]}>", tag.end())) >= 0:
            yield tag[1], text[tag.end() : end]
    yield from _LABELLED.findall(text)
    for document in text[text.find("{") : text.rfind("}") + 1], *(code for _, code in fenced):
        yield from _strings("", parsed(document) if document.startswith("{") else None)
    yield "", text
