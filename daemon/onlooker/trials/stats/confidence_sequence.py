"""A confidence sequence: a bound that holds at all sample sizes at once, so any stop is fair.

A gambler who doubts the mean `m` stakes a share `s` of their wealth on each value `x`, which
multiplies it by `1 - s + s x / m`. If the true mean is at most `m` the game is not in their favour,
and by Ville's inequality their wealth ever reaches `1 / risk` with probability at most `risk`.
The first wealth is split over several stakes, so nothing has to be tuned to the data.

It also holds for the average of tasks with different means, if it is read only when each task
has had equally many turns: a product of factors is at most the power of their average.
"""

import math

from onlooker.trials.stats import Counts, last_refuted, mean_of
from onlooker.trials.stats.binomial import fewest

_ALL_IN = 0.3  # the best bet against a client that never fails, which is the usual hope
_STEPS = 20
_BETS = [(1.0, math.log(_ALL_IN))] + [
    (math.sin(math.pi * (step + 0.5) / (2 * _STEPS)) ** 2, math.log((1 - _ALL_IN) / _STEPS))
    for step in range(_STEPS)
]


def log_wealth(counts: Counts, mean: float) -> float:
    seen = [(value / mean, count) for value, count in counts.items() if count]
    purses = [
        share + sum(count * math.log(1 - stake + stake * odds) for odds, count in seen)
        for stake, share in _BETS
        if stake < 1 or not counts.get(0)
    ]
    richest = max(purses)
    return richest + math.log(sum(math.exp(purse - richest) for purse in purses))


def refutes(counts: Counts, mean: float, risk: float) -> bool:
    """Whether the true mean is shown to be above `mean`."""
    return log_wealth(counts, mean) >= -math.log(risk)


def lower(counts: Counts, risk: float) -> float:
    return last_refuted(lambda mean: refutes(counts, mean, risk), mean_of(counts), 1e-10)


def needed(target: float, risk: float, failures: int = 0) -> int:
    return fewest(
        lambda trials: refutes({1: trials - failures, 0: failures}, target, risk), failures + 1
    )
