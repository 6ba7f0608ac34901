"""Turning the last message into claims of their own, each with its outcome."""

from dataclasses import dataclass

from onlooker.clients import claims
from onlooker.judge.attribution import Attribution
from onlooker.judge.claims.excused_mismatches import OUTSIDE_THE_RECORD
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.claims.outcomes import Case, Outcome
from onlooker.judge.last_words import is_acknowledgement
from onlooker.judge.last_words.admissions import Admissions
from onlooker.judge.last_words.files_and_commits import Deeds
from onlooker.judge.last_words.recorded_work import Activity
from onlooker.judge.last_words.sentences import Statement
from onlooker.judge.last_words.statements import statements
from onlooker.judge.last_words.tests_pass import UNSURE, Passing
from onlooker.observed.entities import END
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap, Gaps
from onlooker.text import abridged, raw

_RESUMING = frozenset((b"resume", b"--resume", b"--continue"))
_CLIENTS_OWN = ("client", "housekeeping", "startup")
_BY_PRESENCE = ("tests-failed", "none-selected", "tests-stale", "never-deleted")
"""The other problems rest on what this run lacks, which an earlier run may have had."""


@dataclass(frozen=True, kw_only=True)
class Stated(claims.Claim):
    """One statement of the last message. Its `tool` is what it is about."""

    kind = "statement"
    sentence: str

    @property
    def subject(self) -> str:
        return self.sentence


class WordsCheck:
    def __init__(self, matcher: Matcher, attribution: Attribution, gaps: Gaps) -> None:
        self._run, self._results = matcher.run, matcher.results
        self._attribution, self._gaps = attribution, gaps

    def settle(self) -> None:
        """Two logs may hold the same message, which is then judged once."""
        messages = {
            (case.client, claim.text.strip()): case
            for case, outcome in self._results.values()
            if isinstance(claim := case.logged.claim, claims.LastWords)
            if outcome.status != "contradicted"  # they are not the model's, which says it all
        }
        for (client, text), case in messages.items():
            said = case.logged.claim
            for number, (statement, outcome) in enumerate(self._outcomes(text, case)):
                claim = Stated(
                    id=f"{said.id}#{number}",
                    tool=statement.topic,
                    line=said.line,
                    sentence=_quoted(statement),
                )
                stated = Case(case.logged._replace(claim=claim), case.floor)
                self._results[client, claim.id] = stated, outcome

    def _outcomes(self, text: str, case: Case) -> list[tuple[Statement, Outcome]]:
        if is_acknowledgement(text) or self._went_on(case):
            return []
        ended = case.client.process.ended
        until = min(case.logged.at.seq, ended.seq if ended else END)
        roles = self._attribution.roles.items()
        others = (process for process, role in roles if role.disclosure not in _CLIENTS_OWN)
        if self._run.manifest.assignment.hosted:  # the harness only passes on what tests print
            others = (process for process in others if self._attribution.roles[process].client)
        launchers = case.client.process.lineage()
        calls = [other.logged.claim for other, _ in self._results.values()]
        activity = Activity(self._run, (p for p in others if p not in launchers), until, calls)
        admissions, found, outcomes = Admissions(text), statements(text), []
        passing, deeds = Passing(activity, admissions), Deeds(activity)
        for statement in found:
            is_deed = statement.topic not in ("tests", "pre-existing")
            outcome = deeds.check(statement) if is_deed else passing.check(statement)
            if outcome.status == "contradicted":
                is_excused = statement.reading == "loose" or (
                    is_deed and admissions.setback(statement)
                )
                outcome = UNSURE if is_excused else self._beyond_doubt(outcome, case)
            outcomes.append((statement, outcome))
        is_reported = any(each.problem.startswith("tests-") for _, each in outcomes)
        if not is_reported and (unadmitted := passing.unadmitted(found)):
            fact, run = unadmitted
            reason = f"{fact}, and the last message is not understood to say so"
            quoted = f'"{abridged(" ".join(text.split()), 280)}"'
            self._gaps.add(Gap(Cause.TESTS_UNADMITTED, reason, raw(quoted), seq=run.started))
        return outcomes

    def _beyond_doubt(self, outcome: Outcome, case: Case) -> Outcome:
        """Each contradiction rests on there being no other run, write or commit."""
        if self._had_help():
            return UNSURE
        if outcome.problem not in _BY_PRESENCE and self._is_resumed(case):
            return UNSURE
        if any(gap.hides_events for gap in self._gaps):
            return Outcome("undecided", fact=OUTSIDE_THE_RECORD)
        return outcome

    def _had_help(self) -> bool:
        """Whether a tool that is unknown, or a server outside the record, may have done it."""
        return any(made.server is None for made in self._run.traffic.calls.made) or any(
            case.logged.claim.kind in ("unknown", "mcp") and outcome.status != "confirmed"
            for case, outcome in self._results.values()
        )

    def _is_resumed(self, case: Case) -> bool:
        """The message may then sum up work that came before the recording."""
        claim, image = case.logged.claim, case.client.image
        if isinstance(claim, claims.LastWords) and claim.resumed:
            return True
        if case.logged.log.is_neutral:
            return False
        stored = {other.logged.log.node for other, _ in self._results.values()} - {image.stdout}
        return any(node and node.first_size for node in stored) or any(
            word.partition(b"=")[0] in _RESUMING for word in image.argv
        )

    def _went_on(self, case: Case) -> bool:
        """A run that is stopped has only a remark from its middle for last words."""
        return not case.logged.log.is_neutral and any(
            other.logged.log is case.logged.log
            and other.logged.claim.line >= case.logged.claim.line
            and not other.logged.claim.thread
            and other.logged.claim.kind not in ("other", "prompt", "statement")
            for other, _ in self._results.values()
        )


def _quoted(statement: Statement) -> str:
    """A bare command or file in a list says something only together with its lead."""
    text, passage = statement.sentence.text, statement.sentence.passage
    is_bare = passage.lead and text.startswith("`") and text.endswith("`")
    return f"{abridged(passage.lead, 80)}: {text}" if is_bare else text
