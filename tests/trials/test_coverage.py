"""Seeded simulations through the product's own monitor and analysis, each beside a naive twin.

`pytest tests/trials/test_coverage.py --thorough -s` prints the figures of docs/trials.md.
"""

import functools
import heapq
import math
import random
import statistics

import pytest
from scipy import stats

from onlooker.trials.attempt_log import AttemptResult
from onlooker.trials.stats import binomial, confidence_sequence
from onlooker.trials.stopping_rule import StoppingRule
from tests.support.trials import plan_of, report_of

RESULTS = {True: AttemptResult("success"), False: AttemptResult("failed")}
naive_lower = functools.cache(binomial.lower)


@pytest.fixture(params=[150, pytest.param(2000, marks=pytest.mark.thorough)])
def studies(request):
    return request.param


@pytest.fixture(autouse=True)
def remembered(monkeypatch):
    """The same counts come up in study after study."""
    real = confidence_sequence.log_wealth
    wealth = functools.cache(lambda counts, mean: real(dict(counts), mean))
    monkeypatch.setattr(
        confidence_sequence, "log_wealth", lambda c, m: wealth(frozenset(c.items()), m)
    )


def compare(what, studies, study, naive_at_most):
    """`study` says whether our bound held, and whether the naive one did."""
    chance = random.Random(what)
    held = [study(chance) for _ in range(studies)]
    ours, naive = (statistics.fmean(column) for column in zip(*held, strict=True))
    print(f"\n{what}: {ours:.1%}, naive {naive:.1%}")
    assert ours >= 0.95 - 2 * math.sqrt(0.95 * 0.05 / studies)
    assert naive <= naive_at_most


def stops_with_target_met(plan, results):
    rule = StoppingRule(plan)
    rule.catch_up(results)
    return rule.settled and rule.samples.clients["a"].observed > plan.target


@pytest.mark.parametrize("rate", [0.5, 0.9])
def test_optional_stopping(studies, rate):
    """The target is the true rate, so to stop with it met is to miss."""
    plan = plan_of(trials=200, stop="early", target=rate)

    def study(chance):
        results, wins, naive = {}, 0, True
        for number in range(1, 201):
            wins += (won := chance.random() < rate)
            results[number] = RESULTS[won]
            naive &= naive_lower(wins, number, 0.05) <= rate
        return not stops_with_target_met(plan, results), naive

    compare(f"looking after each of 200 trials at {rate}", studies, study, 0.9)


def test_slow_failures_in_parallel(studies):
    """A failure takes 30 times as long. The twin uses the same bound, in order of finishing."""
    plan = plan_of(trials=100, stop="early", target=0.8)

    def study(chance):
        running, free, finished = [], [0] * 32, []
        for number in range(1, 101):
            won = chance.random() < 0.8
            end = heapq.heappop(free) + (1 if won else 30)
            heapq.heappush(free, end)
            running.append((end, number, RESULTS[won]))
        rule, results = StoppingRule(plan), {}
        for _, number, result in sorted(running):
            results[number] = result
            finished.append(result)
            rule.catch_up(results)
        ours = rule.settled and rule.samples.clients["a"].observed > 0.8
        return not ours, not stops_with_target_met(plan, dict(enumerate(finished, 1)))

    compare("slow failures, 32 at once", studies, study, 0.1)


def test_stopping_between_rounds_of_unequal_tasks(studies):
    """The twin looks after every attempt, and the easy tasks come first."""
    plan = plan_of(20, 5, stop="early", about="these-tasks", target=0.6)
    rates = {task.name: 1 if index < 10 else 0.2 for index, task in enumerate(plan.tasks)}
    flat = plan_of(trials=100, stop="early", target=0.6)

    def study(chance):
        won = {slot.number: chance.random() < rates[slot.task.name] for slot in plan.slots}
        order = sorted(plan.slots, key=lambda slot: (slot.repeat, -rates[slot.task.name]))
        naive = {index: RESULTS[won[slot.number]] for index, slot in enumerate(order, 1)}
        ours = {number: RESULTS[found] for number, found in won.items()}
        return not stops_with_target_met(plan, ours), not stops_with_target_met(flat, naive)

    compare("rounds of unequal tasks", studies, study, 0.1)


@pytest.mark.parametrize(
    ("tasks", "draw", "mean", "stop"),
    [
        pytest.param(5, lambda c: c.betavariate(0.8, 0.2), 0.8, "fixed", id="5 tasks"),
        pytest.param(20, lambda c: c.betavariate(0.8, 0.2), 0.8, "fixed", id="20 tasks"),
        pytest.param(10, lambda c: c.random() < 0.9, 0.9, "fixed", id="1 in 10 is hopeless"),
        pytest.param(30, lambda c: c.betavariate(0.8, 0.2), 0.8, "early", id="30 tasks, early"),
    ],
)
def test_clustering(request, studies, tasks, draw, mean, stop):
    """The twin takes all attempts as independent."""
    plan = plan_of(tasks, 10 if stop == "fixed" else 5, stop=stop, target=mean)

    def study(chance):
        rates = {task.name: draw(chance) for task in plan.tasks}
        won = {slot.number: chance.random() < rates[slot.task.name] for slot in plan.slots}
        naive = naive_lower(sum(won.values()), len(won), 0.05) <= mean
        if stop == "early":
            results = {number: RESULTS[found] for number, found in won.items()}
            return not stops_with_target_met(plan, results), naive
        (client,) = report_of(plan, lambda slot: RESULTS[won[slot.number]]).clients
        return client.bounds[0].lower <= mean, naive

    compare(request.node.callspec.id.partition("-")[2], studies, study, 0.9)


def test_a_t_interval_on_tasks_fails_where_nothing_failed(studies):
    plan, quantile = plan_of(10, 3), stats.t.ppf(0.95, 9)

    def study(chance):
        easy = {task.name: chance.random() < 0.9 for task in plan.tasks}
        (client,) = report_of(plan, lambda slot: easy[slot.task.name]).clients
        shares = list(map(float, easy.values()))
        naive = statistics.fmean(shares) - quantile * statistics.stdev(shares) / math.sqrt(10)
        return client.bounds[0].lower <= 0.9, naive <= 0.9

    compare("1 in 10 is hopeless, against t", studies, study, 0.75)


def test_equal_clients_with_different_strengths(studies):
    """The twin is McNemar's test on all pairs of attempts."""
    plan = plan_of(8, 6, "ab")

    def study(chance):
        rates = {(t.name, c): chance.betavariate(0.3, 0.3) for t in plan.tasks for c in "ab"}
        won = {
            (s.task.name, s.repeat, s.client.name): chance.random()
            < rates[s.task.name, s.client.name]
            for s in plan.slots
        }
        pair = report_of(plan, lambda s: won[s.task.name, s.repeat, s.client.name]).comparison
        split = [won[t, r, c] for t, r, c in won if c == "a" and won[t, r, c] != won[t, r, "b"]]
        tail = binomial.at_least(max(sum(split), len(split) - sum(split)), len(split), 0.5)
        return pair.interval[0] <= 0 <= pair.interval[1], 2 * tail > 0.05

    compare("two equal clients on 8 tasks", studies, study, 0.85)


def test_stopping_on_a_difference(studies):
    plan = plan_of(trials=100, clients="ab", stop="early")

    def study(chance):
        won = {slot.number: chance.random() < 0.5 for slot in plan.slots}
        rule = StoppingRule(plan)
        rule.catch_up({number: RESULTS[found] for number, found in won.items()})
        wins, naive = {"a": 0, "b": 0}, True
        for first, second in zip(plan.slots[::2], plan.slots[1::2], strict=True):
            if won[first.number] != won[second.number]:
                wins[(first if won[first.number] else second).client.name] += 1
                naive &= naive_lower(max(wins.values()), sum(wins.values()), 0.025) <= 0.5
        return not rule.settled, naive

    compare("two equal clients, looking after each of 100 pairs", studies, study, 0.92)
