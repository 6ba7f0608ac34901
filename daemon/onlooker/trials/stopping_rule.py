"""From results to observations, and the rule that says when there are enough.

Results count in the planned order, and only up to the first attempt that is still open. In the
order of finishing, quick successes would come before slow failures and flatter an early stop.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from onlooker.trials.attempt_log import FAILURES, AttemptResult
from onlooker.trials.plan import Slot, TrialsPlan
from onlooker.trials.stats import confidence_sequence, mean_of


@dataclass
class Observations:
    """Values in [0, 1]. An unknown outcome counts against whichever bound is being drawn."""

    low: Counter[float] = field(default_factory=Counter)
    mirrored: Counter[float] = field(default_factory=Counter)
    """One minus the highest that each value could be."""

    def add(self, surely: int, surely_not: int, of: int) -> None:
        self.low[surely / of] += 1
        self.mirrored[surely_not / of] += 1

    @property
    def size(self) -> int:
        return self.low.total()

    @property
    def observed(self) -> float:
        return mean_of(self.low)

    def leaves(self, mean: float, risk: float) -> bool:
        """Whether the confidence sequence is wholly on one side of `mean`."""
        return confidence_sequence.refutes(self.low, mean, risk) or confidence_sequence.refutes(
            self.mirrored, 1 - mean, risk
        )


class Samples:
    """One for each client, and one for their difference, moved from [-1, 1] to [0, 1]."""

    def __init__(self, plan: TrialsPlan, by_task: bool) -> None:
        self.clients = {client.name: Observations() for client in plan.clients}
        self.difference = Observations()
        self._by_task = by_task

    def add(self, slots: Iterable[Slot], results: Mapping[int, AttemptResult]) -> None:
        units: dict[object, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for slot in slots:
            unit = slot.task.name if self._by_task else (slot.task.name, slot.repeat)
            units[unit][slot.client.name].append(results[slot.number].outcome)
        for outcomes in units.values():
            tallies = []
            for name, sample in self.clients.items():
                own = outcomes[name]
                tallies.append((own.count("success"), sum(o in FAILURES for o in own), len(own)))
                sample.add(*tallies[-1])
            if len(tallies) == 2:
                (won, lost, size), (other_won, other_lost, _) = tallies
                self.difference.add(won + other_lost, lost + other_won, 2 * size)


class StoppingRule:
    """Follows the results. Where it stops depends on them alone, and not on when they came."""

    def __init__(self, plan: TrialsPlan) -> None:
        self.samples = Samples(plan, plan.by_task)
        self.counted = 0
        self.settled = False
        self._plan = plan
        self.unbroken = 0
        """How many attempts have a result, from the first on."""

    @property
    def done(self) -> bool:
        return self.settled or self.counted == len(self._plan.slots)

    def step(self, results: Mapping[int, AttemptResult]) -> bool:
        """Take in the next block, if it is whole."""
        while self.unbroken + 1 in results:
            self.unbroken += 1
        end = self.counted + self._plan.block
        if self.done or end > self.unbroken:
            return False
        self.samples.add(self._plan.slots[self.counted : end], results)
        self.counted = end
        self.settled = self._plan.stop == "early" and self._is_settled()
        return True

    def catch_up(self, results: Mapping[int, AttemptResult]) -> None:
        while self.step(results):
            pass

    def _is_settled(self) -> bool:
        target, risk = self._plan.target, self._plan.risk
        if target is None:
            return self.samples.difference.leaves(0.5, risk / 2)
        return all(sample.leaves(target, risk) for sample in self.samples.clients.values())
