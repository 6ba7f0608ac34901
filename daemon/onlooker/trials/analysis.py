"""What the attempts show. A pure function of the plan and the attempt log."""

import copy
import dataclasses
import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from onlooker.trials.attempt_log import OUTCOMES, AttemptResult
from onlooker.trials.plan import TrialsPlan
from onlooker.trials.stats import LowerBound, binomial, clusters, confidence_sequence
from onlooker.trials.stopping_rule import Observations, Samples, StoppingRule

FORMAT = 1
_PATH_POINTS = 100
_METHODS: dict[LowerBound, str] = {
    binomial.one_rate: "clopper-pearson",
    binomial.average_rate: "clopper-pearson",
    clusters.lower: "gaffke",
    confidence_sequence.lower: "confidence-sequence",
}


@dataclass(frozen=True)
class Bounds:
    about: str
    method: str
    units: int
    """The independent observations: attempts, or tasks."""
    estimate: float
    lower: float
    upper: float
    """It and `lower` are one-sided."""
    interval: tuple[float, float]


@dataclass(frozen=True)
class Point:
    units: int
    estimate: float
    lower: float
    upper: float


@dataclass(frozen=True)
class TaskTally:
    name: str
    successes: int
    attempts: int


@dataclass(frozen=True)
class ClientSummary:
    name: str
    scripted: bool
    outcomes: dict[str, int]
    """Of all attempts that began, those past an early stop too."""
    successes: int
    counted: int
    """The attempts that the bounds rest on. `successes` is among these."""
    bounds: list[Bounds]
    """The first is the one that the plan asked for."""
    target: str | None
    """`met`, `missed` or `undecided`."""
    correlation: float | None
    effective_size: float | None
    tasks: list[TaskTally]
    path: list[Point]


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    method: str
    units: int
    first_ahead: int
    second_ahead: int
    difference: float
    """First minus second."""
    interval: tuple[float, float]
    p_value: float
    better: str | None
    path: list[Point]


@dataclass(frozen=True)
class AttemptRow:
    number: int
    task: str
    repeat: int
    client: str
    counted: bool
    result: AttemptResult


@dataclass(frozen=True)
class TrialsReport:
    plan: TrialsPlan
    plan_sha256: str
    """Of the plan as it is stored. A report's copy may have secrets masked."""
    state: str
    """`complete`, `stopped` by its rule, or `unfinished`."""
    counted: int
    clients: list[ClientSummary]
    comparison: Comparison | None
    attempts: list[AttemptRow]
    head: str

    @property
    def conclusion(self) -> str:
        """`met`, `missed`, `undecided`, or `measured` where there is no target."""
        verdicts = {client.target for client in self.clients}
        if self.plan.target is None:
            return "undecided" if self.state == "unfinished" else "measured"
        return "missed" if "missed" in verdicts else "met" if verdicts == {"met"} else "undecided"

    @property
    def exit_code(self) -> int:
        return {"missed": 1, "undecided": 3}.get(self.conclusion, 0)

    @property
    def scripted(self) -> bool:
        return any(client.scripted for client in self.clients)

    def hardest_first(self) -> list[tuple[TaskTally, ...]]:
        """For each task that was tried, each client's tally."""
        rows = zip(*(client.tasks for client in self.clients), strict=True)
        return sorted(
            (row for row in rows if any(task.attempts for task in row)),
            key=lambda row: sum(t.successes for t in row) / sum(t.attempts for t in row),
        )

    def to_json(self, **words: list[str]) -> str:
        fields: dict[str, Any] = dataclasses.asdict(self)
        for client in fields["plan"]["clients"]:
            client["env"] = sorted(client["env"])  # a report gets passed around
        for attempt in fields["attempts"]:
            attempt |= attempt.pop("result")
        top = {
            "format": FORMAT,
            "conclusion": self.conclusion,
            "scripted": self.scripted,
            "planned": len(self.plan.slots),
        }
        return json.dumps(top | words | fields, indent=2) + "\n"


def analyse(
    plan: TrialsPlan, started: int, results: Mapping[int, AttemptResult], head: str = ""
) -> TrialsReport:
    rule = StoppingRule(plan)
    rule.catch_up(results)
    # A fixed plan that was cut short may have been cut because of what it showed.
    counted = rule.counted if rule.done or plan.stop == "early" else 0
    history = _history(plan, results, counted) if plan.stop == "early" else []
    views = {plan.about: rule.samples} if counted else {}
    if counted and plan.stop == "fixed" and len(plan.tasks) > 1:
        other = views["these-tasks" if plan.by_task else "similar-tasks"] = Samples(
            plan, not plan.by_task
        )
        other.add(plan.slots, results)
    attempts = [
        AttemptRow(number, task.name, repeat + 1, client.name, number <= counted, result)
        for number, task, repeat, client in plan.slots[:started]
        for result in [results.get(number, AttemptResult("unfinished"))]
    ]
    clients = [_client(plan, client.name, attempts, views, history) for client in plan.clients]
    paired = counted and len(clients) == 2
    whole = rule.counted == len(plan.slots)
    return TrialsReport(
        plan=plan,
        plan_sha256=plan.digest,
        state="complete" if whole else "stopped" if rule.done else "unfinished",
        counted=counted,
        clients=clients,
        comparison=_comparison(plan, rule.samples, history) if paired else None,
        attempts=attempts,
        head=head,
    )


def _history(plan: TrialsPlan, results: Mapping[int, AttemptResult], counted: int) -> list[Samples]:
    rule, history = StoppingRule(plan), []
    stride = plan.block * max(1, math.ceil(counted / plan.block / _PATH_POINTS))
    while rule.step(results):
        if rule.counted % stride == 0 or rule.counted == counted:
            history.append(copy.deepcopy(rule.samples))
    return history


def _method(plan: TrialsPlan, about: str, sample: Observations, paired: bool) -> LowerBound:
    """Chosen by the plan alone. `sample.size` is fixed by it too, unless it stops early."""
    alike = about == "similar-tasks" or len(plan.tasks) == 1
    if plan.stop == "early":
        return confidence_sequence.lower
    if not paired and (about == "these-tasks" or plan.trials == 1):
        return binomial.one_rate if alike else binomial.average_rate
    return (
        clusters.lower
        if alike and sample.size <= clusters.MAX_VALUES
        else confidence_sequence.lower
    )


def _edges(sample: Observations, method: LowerBound, risk: float) -> tuple[float, float]:
    return method(sample.low, risk), 1 - method(sample.mirrored, risk)


def _bounds(plan: TrialsPlan, about: str, sample: Observations) -> Bounds:
    method = _method(plan, about, sample, paired=False)
    one_sided, interval = (_edges(sample, method, risk) for risk in (plan.risk, plan.risk / 2))
    return Bounds(about, _METHODS[method], sample.size, sample.observed, *one_sided, interval)


def _client(
    plan: TrialsPlan,
    name: str,
    attempts: list[AttemptRow],
    views: dict[str, Samples],
    history: list[Samples],
) -> ClientSummary:
    own = [attempt for attempt in attempts if attempt.client == name]
    outcomes = Counter(attempt.result.outcome for attempt in own)
    tried = Counter(attempt.task for attempt in own)
    won = Counter(attempt.task for attempt in own if attempt.result.outcome == "success")
    counted = [attempt for attempt in own if attempt.counted]
    wins = Counter(attempt.task for attempt in counted if attempt.result.outcome == "success")
    bounds = [_bounds(plan, about, view.clients[name]) for about, view in views.items()]
    correlation = effective_size = None
    if counted and len(plan.tasks) > 1:
        tasks = {attempt.task for attempt in counted}
        correlation, effective_size = clusters.clustering(
            [wins[task] for task in sorted(tasks)], len(counted) // len(tasks)
        )
    declared = any(client.scripted for client in plan.clients if client.name == name)
    return ClientSummary(
        name=name,
        scripted=declared or any(attempt.result.scripted for attempt in own),
        outcomes={outcome: outcomes[outcome] for outcome in (*OUTCOMES, "unfinished")},
        successes=wins.total(),
        counted=len(counted),
        bounds=bounds,
        target=_against_target(plan, bounds, views[plan.about].clients[name] if views else None),
        correlation=correlation,
        effective_size=effective_size,
        tasks=[TaskTally(task.name, won[task.name], tried[task.name]) for task in plan.tasks],
        path=[
            Point(
                sample.size, sample.observed, *_edges(sample, confidence_sequence.lower, plan.risk)
            )
            for sample in (samples.clients[name] for samples in history)
        ],
    )


def _against_target(
    plan: TrialsPlan, bounds: list[Bounds], sample: Observations | None
) -> str | None:
    if plan.target is None:
        return None
    if sample is None:
        return "undecided"
    if plan.stop == "early":  # the rule that stopped it, which a rounded bound could contradict
        met = confidence_sequence.refutes(sample.low, plan.target, plan.risk)
        missed = confidence_sequence.refutes(sample.mirrored, 1 - plan.target, plan.risk)
    else:
        met, missed = bounds[0].lower >= plan.target, bounds[0].upper < plan.target
    return "met" if met else "missed" if missed else "undecided"


def _comparison(plan: TrialsPlan, samples: Samples, history: list[Samples]) -> Comparison:
    def point(then: Samples, method: LowerBound) -> Point:
        lower, upper = _edges(then.difference, method, plan.risk / 2)
        one, other = (own.observed for own in then.clients.values())
        return Point(then.difference.size, one - other, 2 * lower - 1, 2 * upper - 1)

    sample = samples.difference
    first, second = (client.name for client in plan.clients)
    method = _method(plan, plan.about, sample, paired=True)
    sides = (sample.low, sample.mirrored)
    if method is clusters.lower:
        tails = [clusters.p_value(side, 0.5) for side in sides]
    else:
        tails = [math.exp(-max(0, confidence_sequence.log_wealth(side, 0.5))) for side in sides]
    p_value = min(1.0, 2 * min(tails))
    ahead = [sum(count for value, count in side.items() if value > 0.5) for side in sides]
    now = point(samples, method)
    return Comparison(
        first=first,
        second=second,
        method=_METHODS[method],
        units=sample.size,
        first_ahead=ahead[0],
        second_ahead=ahead[1],
        difference=now.estimate,
        interval=(now.lower, now.upper),
        p_value=p_value,
        better=None if p_value > plan.risk else first if tails[0] < tails[1] else second,
        path=[point(then, confidence_sequence.lower) for then in history],
    )
