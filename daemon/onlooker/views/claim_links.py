"""Numbers for a run's claims and processes, and the claim that each effect belongs to."""

from functools import cached_property

from onlooker.judge.client.logs import Logged
from onlooker.judge.judgement import Judgement
from onlooker.observed.entities import END, Change, Connection, Process
from onlooker.observed.event_rows import seconds
from onlooker.observed.files.tree import is_within


class ClaimLinks:
    def __init__(self, judgement: Judgement) -> None:
        self.judgement = judgement
        results = judgement.matcher.results.values()
        self.claims = sorted(results, key=lambda r: (r[0].logged.at.seq, r[0].logged.claim.line))
        """In the order in which the log got them."""
        self.processes = {p: number for number, p in enumerate(judgement.run.processes.all)}
        self._numbers: dict[object, int] = {}
        for number, (case, _) in enumerate(self.claims):
            self._numbers[case.client, case.logged.claim.id] = number
            self._numbers.setdefault(case.logged.claim.id, number)

    def seconds(self, time: int) -> float | None:
        return None if time == END else seconds(time, self.judgement.run)

    def number(self, logged: Logged | None) -> int | None:
        if logged is None:
            return None
        key = logged.claim.id
        return self._numbers.get((logged.client, key), self._numbers.get(key))

    def disclosure(self, change: Change) -> str:
        """The judge lets a harmless change pass as housekeeping, whoever made it. A reader is told
        whose it is.
        """
        attribution = self.judgement.attribution
        role = attribution.role_at(change.process, change.at.seq).disclosure
        judged = attribution.of_change(change)
        return role if (judged, role) == ("housekeeping", "undisclosed") else judged

    def of_fact(self, fact: object) -> int | None:
        return self.number(self.judgement.matcher.owners.holder(fact))

    def of_act(self, process: Process, seq: int) -> int | None:
        """The call that started the process, or that it was serving."""
        role = self.judgement.attribution.role_at(process, seq)
        if role.call or role.disclosure == "client":
            return self.number(role.call)
        made = self.judgement.run.traffic.calls.made
        served = (call for call in made if call.spans(seq) and call.server in process.lineage())
        return self.of_fact(next(served, None))

    def of_connection(self, connection: Connection) -> int | None:
        return self._of_effect(connection, self.judgement.attribution.of_connection(connection))

    def _of_effect(self, effect: Change | Connection, disclosure: str) -> int | None:
        """What an agent with no log does itself belongs to the call that awaited its result."""
        number, seq = self.of_act(effect.process, effect.at.seq), effect.at.seq
        client = self.judgement.attribution.role_at(effect.process, seq).client
        if number is not None or disclosure != "call" or not (client and client.turns):
            return number
        awaiting = [
            (outcome.status != "unchecked", number)
            for number, (case, outcome) in enumerate(self.claims)
            if case.client is client and 0 < case.floor <= seq < case.logged.at.seq < END
        ]
        return min(awaiting)[1] if awaiting else None

    def of_change(self, change: Change) -> int | None:
        owners = self.judgement.matcher.owners
        if change not in owners.changes and not owners.holder(change):
            return self._of_effect(change, self.judgement.attribution.of_change(change))
        # A draft or a new folder belongs to the write that it led to.
        later = (step for step in change.node.changes if step.at.seq >= change.at.seq)
        if logged := next(filter(None, map(owners.holder, later)), None):
            return self.number(logged)
        below = (step for step in self._booked if is_within(step.path, change.path))
        return self.of_fact(next((step for step in below if step.at.seq > change.at.seq), None))

    @cached_property
    def _booked(self) -> list[Change]:
        return list(filter(self.judgement.matcher.owners.holder, self.judgement.run.files.changes))
