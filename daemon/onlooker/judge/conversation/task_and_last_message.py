"""The task that an agent gave its model, and the model's last message."""

from collections.abc import Iterator, Mapping, Sequence

from onlooker.clients.claims import Difference, LastWords, Prompt
from onlooker.judge.claims.outcomes import Case, Outcome
from onlooker.judge.client.logs import UNWITNESSED, Logged
from onlooker.judge.comparison.client_notices import squeezed
from onlooker.judge.comparison.wrapped_results import alters, unescaped
from onlooker.judge.conversation.shared_checks import Checker, Result
from onlooker.judge.conversation.tool_uses import ToolUse, continues
from onlooker.observed.entities import between
from onlooker.protocols.json_documents import strings
from onlooker.text import raw


def prompt(checker: Checker) -> Iterator[Result]:
    """An agent may also give the task as its instructions, or have the model read it."""
    if brief := checker.run.manifest.assignment.brief:
        sent = ("".join(text.split()) for turn in checker.turns for text in turn.news.prompts)
        is_sent = any("".join(brief.split()) in text for text in sent)
        claim = Prompt(id="prompt", tool="prompt", line=0, text=brief)
        case = Case(Logged(claim, checker.log, checker.turns[0].asked), 0)
        yield case, Outcome("confirmed" if is_sent else "unchecked")


def altered_report(use: ToolUse, checker: Checker) -> Outcome | None:
    """For a call that gave a sub-agent its task, and whose result is that one's last message."""
    turns = (
        list(between(checker.turns, use.since, use.until.seq, "asked.seq")) if use.results else []
    )
    prompts = (text for turn in turns for text in turn.news.prompts)
    if not any(task in text for text in prompts for _, task in use.texts):
        return None
    result, reports = use.results[-1].text, [turn for turn in turns if not turn.reply.calls]
    altered = [turn for turn in reports if alters(result, turn.reply.text)]
    # Sub-agents that work side by side may report in nearly the same words.
    passed_on = (squeezed(turn.reply.text) in squeezed(unescaped(result)) for turn in reports)
    if not altered or any(passed_on):
        return None
    difference = Difference(raw(result), raw(altered[-1].reply.text))
    fact = "the sub-agent's model said something else"
    return Outcome("contradicted", "result-altered", fact, difference, [altered[-1].began])


def last_message(checker: Checker, found: Mapping[ToolUse, Sequence[Result]]) -> Iterator[Result]:
    """It ends the thread that did the work, and may be the argument of a tool such as `finish`."""
    working = [use for use, results in found.items() if results or not use.in_text]
    longest = max(found, key=lambda use: sum(map(len, use.turn.news.prompts)), default=None)
    if (last := working[-1] if working else longest) is None:
        return
    for use in found:
        if use.turn.asked > last.turn.asked and continues(use.turn, last.turn):
            last = use
    idle = [use for use in found if use.turn is last.turn and not (use.in_text or found[use])]
    if any(tool == use.tool for use in idle for tool, _ in checker.habits):
        return  # it was stopped before that call, so this is only a remark from the middle
    said = [last.turn.reply.text, *(text for use in idle for text in strings(use.arguments))]
    claim = LastWords(line=last.number, text="\n\n".join(said).strip())
    yield Case(Logged(claim, checker.log, UNWITNESSED), last.since), Outcome("confirmed")
