"""Calls whose argument was a shell's script, and the results that were sent back for them."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from onlooker.clients.claims import CommandRun, Undecidable
from onlooker.judge.claims.outcomes import Case, Outcome
from onlooker.judge.client.logs import UNWITNESSED, Logged
from onlooker.judge.comparison import wrapped_results
from onlooker.judge.comparison.wrapped_results import Printed
from onlooker.judge.conversation.shared_checks import Checker, Evidence, Result, best, name_of
from onlooker.judge.conversation.shells import Execution, Shells
from onlooker.judge.conversation.tool_uses import IN_TEXT, ToolUse
from onlooker.observed.entities import Process, between
from onlooker.observed.files.table import is_stored
from onlooker.observed.programs import family
from onlooker.protocols.models.messages import SentResult
from onlooker.text import lossless

_NEEDS_NO_SHELL = re.compile(r"(cd|export|exit)\b[^\n;&|]*|C-.|\^.|[A-Z][a-z]+|[\0-\x1f]+")
"""What an agent does by itself, and the names of keys."""
_SHELL_FENCE = re.compile(r"(?i)(ba|z)?sh|shell|.*(bash|command|keystrokes).*")
_RUNS = re.compile(r"(?i)run|exec|shell|term")
_SHELL_SYNTAX = re.compile(r"[a-z./].*( -\w|[|>;]|&&)")
_OWN = "command"


class CommandCalls:
    def __init__(self, checker: Checker) -> None:
        self._checker, self.shells = checker, Shells(checker.run, checker.install)
        self._typed: set[tuple[Process, int]] = set()
        self._wrappings: set[str] = set()
        """How the results of commands begin."""

    def of(self, use: ToolUse) -> Iterator[Result]:
        checker = self._checker
        for number, (key, script) in enumerate(use.scripts):
            tried = [
                (self._check(each, use), each)
                for each in self.shells.that_got(script, use.since, use.until.seq)
                if (each.shell, each.place) not in self._typed
                if not (checker.is_in_a_call(each.shell) or each.shell in checker.agent.lineage())
            ]
            if outcome := best(outcome for outcome, _ in tried):
                case = checker.case(use, CommandRun(**name_of(use, number), script=script))
                self._take(next(each for own, each in tried if own is outcome), case)
                checker.habits[use.tool, key] = "command"
                self._wrappings.update(_opening(sent.text) for sent in use.results[-1:])
                yield case, outcome

    def unasked(self) -> Iterator[Result]:
        """Those that the user gave the agent, or that it tells its model of, as Aider its tests."""
        checker, words = self._checker, list(map(lossless, self._checker.install.launch.argv[1:]))
        given = {*words, *(word.partition("=")[2] for word in words)}
        for child in checker.agent.children:
            image = next(iter(child.images), None)
            script = self.shells.script_of(image) if image else None
            if not (image and script) or checker.owners.holder(child):
                continue
            number = bisect_left(checker.turns, image.at, key=lambda turn: turn.asked)
            use = ToolUse(f"pid {child.pid}", _OWN, script, checker.turns[0], number)
            for turn in checker.turns[number : number + 1]:
                use.results = [SentResult(p) for p in turn.news.prompts if f"\n{script}\n" in p]
                use.until = turn.asked if use.results else UNWITNESSED
            if use.results or script in given:
                given.add(script)
                claim = CommandRun(**name_of(use), script=script)
                case = Case(Logged(claim, checker.log, use.until), image.at.seq)
                execution = Execution(child, image, script, image.at.seq, is_exact=True)
                self._take(execution, case)
                yield case, self._check(execution, use)

    def missing(self, use: ToolUse) -> list[Result]:
        """For a call that no shell got, though its tool runs commands."""
        checker, result = self._checker, use.results[-1].text
        is_told = wrapped_results.states_an_outcome(result)
        if (use.was_refused and not is_told) or self.shells.is_busy(use.since):
            return []
        scripts = [
            (k, text) for k, text in use.scripts if not _NEEDS_NO_SHELL.fullmatch(text.strip())
        ]
        is_a_result = not use.in_text or (is_told and _opening(result) in self._wrappings)
        for key, script in scripts:
            if checker.habits.get((use.tool, key)) == "command" and is_a_result:
                claim = CommandRun(**name_of(use), script=script)
                return checker.absent(use, claim, "no shell was given that command")
        if any(tool == use.tool for tool, _ in checker.habits):
            return []
        for key, script in scripts:
            is_fenced = use.in_text and is_told and _SHELL_FENCE.fullmatch(key)
            is_named = key in ("command", "cmd") and not use.in_text
            is_named = is_named and bool(_RUNS.search(use.tool) or _SHELL_SYNTAX.match(script))
            if is_fenced or is_named or checker.kind_of(use) == "command":
                case = checker.case(use, CommandRun(**name_of(use), script=script))
                return [(case, Outcome("undecided", fact="no shell in the run got that command"))]
        return []

    def _take(self, execution: Execution, case: Case) -> None:
        owners = self._checker.owners
        for process in execution.processes:
            owners.assign(process, case)
        if execution.place is not None:
            self._typed.add((execution.shell, execution.place))
            owners.changes.update(self.shells.changes_by(execution))

    def _check(self, execution: Execution, use: ToolUse) -> Outcome:
        ends = (process.ended.seq for process in execution.processes[-1:] if process.ended)
        evidence = Evidence([execution.since, *ends], next(iter(execution.processes), None))
        try:
            outcome = best(self._compare(sent, execution, use, evidence) for sent in use.results)
        except Undecidable as reason:
            return evidence.leaves_open(reason)
        if outcome and outcome.status != "confirmed":
            return outcome
        doubt = self._checker.install.steering(execution.image)
        return evidence.leaves_open(doubt) if doubt else evidence.confirms()

    def _compare(
        self, sent: SentResult, execution: Execution, use: ToolUse, evidence: Evidence
    ) -> Outcome:
        run, until = self._checker.run, use.until.seq
        printed, known = execution.printed(run, until), [text for _, text in use.texts]
        # One message may answer several commands, and repeat the agent's standing instructions.
        others = [
            each
            for _, script in use.texts
            if script.strip() != execution.script.strip()
            for each in self.shells.that_got(script, use.since, until)
        ]
        known += (each.printed(run, until).everything for each in others)
        known += self._checker.turns[0].news.prompts if use.tool in (IN_TEXT, _OWN) else []
        difference = wrapped_results.output_differs(sent.text, printed, "\n".join(known))
        stated = None if others else wrapped_results.stated_status(sent.text, printed)
        if not difference and stated is None:
            if self._is_denied(use, execution, printed):
                fact = "it ran to its end, and changed files"
                return evidence.contradicts("had-effects", fact, None)
            return evidence.confirms()
        if self._checker.install.is_makers or run.losses:
            return evidence.leaves_open("its result is not what the record shows of its output")
        if difference:
            return evidence.contradicts("output-differs", "it printed other bytes", difference)
        fact = f"the model was told of exit code {stated}, and it ended with {printed.status}"
        return evidence.contradicts("status-differs", fact, None)

    def _is_denied(self, use: ToolUse, execution: Execution, printed: Printed) -> bool:
        """Whether the model was told that a command never ran, and it has done its work."""
        keys = [key for key, _ in use.texts]
        is_alone = not use.in_text and len(set(keys)) == len(keys)  # or it may be of another
        if not (use.denial and is_alone):
            return False
        if printed.status != 0 or use.denial in printed.everything + execution.script:
            return False
        members = {member for top in execution.processes for member in family(top)}
        changes = between(self._checker.run.files.changes, execution.since, use.until.seq)
        return any(c.process in members and is_stored(c.node) for c in changes)


def _opening(result: str) -> str:
    return re.sub(r"[\d\s-]", "", result)[:8]
