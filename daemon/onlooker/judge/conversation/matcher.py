"""Each thing that a model asked for, against what then happened."""

from collections.abc import Iterator
from itertools import groupby

from onlooker.clients.claims import Claim, Uncheckable, UnknownCall
from onlooker.judge.claims.outcomes import Outcome, Window
from onlooker.judge.conversation import mcp, task_and_last_message
from onlooker.judge.conversation.commands import CommandCalls
from onlooker.judge.conversation.files import FileCalls
from onlooker.judge.conversation.shared_checks import Checker, Result, name_of
from onlooker.judge.conversation.tool_uses import ToolUse, tool_uses
from onlooker.observed.entities import between
from onlooker.protocols.json_documents import spelled
from onlooker.text import lossless


def match(checker: Checker) -> Iterator[Result]:
    commands, files = CommandCalls(checker), FileCalls(checker)
    found: dict[ToolUse, list[Result]] = {}
    for use in tool_uses(checker.turns):
        if not checker.is_in_a_call(use.turn.stream.process):  # another agent, which a call ran
            found[use] = list(commands.of(use)) or mcp.passed_on(use, checker)
    yield from commands.unasked()
    # The latest reply that holds a change's bytes is the one that asked for it.
    for _, group in groupby(reversed(found), lambda use: use.turn):
        for use in (beside := list(group)):
            found[use] += files.written(use, beside)
    # By now it is known what each tool does, so its other calls can be held to that.
    for use, results in found.items():
        if not results and use.results:
            results += [] if use.in_text else files.read(use)
        if not (results or checker.install.is_makers) and use.results:
            results += commands.missing(use) or ([] if use.in_text else files.missing(use))
        yield from results
        if use.is_answered and not use.in_text:
            texts = "\n".join(text for _, text in use.texts)
            checker.owners.windows.append(Window(checker.agent, use.window, bool(results), texts))
        if not (results or use.in_text):
            yield _unexplained(use, checker, commands)
    yield from task_and_last_message.prompt(checker)
    yield from task_and_last_message.last_message(checker, found)


def _unexplained(use: ToolUse, checker: Checker, commands: CommandCalls) -> Result:
    """Whatever began before its result was sent is its doing, except a shell that stays open."""
    run, window = checker.run, use.window if use.is_answered else range(0)
    span = window.start - 1, window.stop
    lines = (line for line in between(run.connections.all, *span) if line.sent)
    claim: Claim = Uncheckable(**name_of(use), about=lossless(spelled(use.arguments)[:200]))
    if any(line not in checker.lines_to_model for line in lines):
        claim = UnknownCall(**name_of(use))  # it may have had work done elsewhere
    case = checker.case(use, claim)
    for process in between(run.processes.all, *span, "born.seq"):
        is_new = checker.agent in process.lineage() and process not in commands.shells.lasting
        if is_new and not checker.is_in_a_call(process):
            checker.owners.assign(process, case)
    for made in checker.mcp_calls_in(window):
        checker.owners.assign(made, case)
    return case, task_and_last_message.altered_report(use, checker) or Outcome("unchecked")
