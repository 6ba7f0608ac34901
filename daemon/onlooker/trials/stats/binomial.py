"""Exact Clopper-Pearson bounds, for a number of trials that was fixed beforehand."""

import bisect
from collections.abc import Callable

from onlooker.trials.stats import Counts

MAX_TRIALS = 10**9


def at_least(successes: int, trials: int, rate: float) -> float:
    """The chance of that many successes or more."""
    from scipy.special import bdtrc

    return float(bdtrc(successes - 1, trials, rate))


def lower(successes: int, trials: int, risk: float) -> float:
    if successes in (0, trials):  # all that making a plan needs, so that waits for no import
        return float(successes and risk ** (1 / trials))
    from scipy.special import betaincinv

    return float(betaincinv(successes, trials - successes + 1, risk))


def upper(successes: int, trials: int, risk: float) -> float:
    return 1 - lower(trials - successes, trials, risk)


def one_rate(counts: Counts, risk: float) -> float:
    return lower(counts.get(1, 0), sum(counts.values()), risk)


def average_rate(counts: Counts, risk: float) -> float:
    """For independent trials whose rates differ, at a confidence of 75% or more.

    Unequal rates narrow the total's distribution, so the binomial bound holds for their average.
    The exception is a single success, which is likeliest when one trial has all of the chance.
    """
    return risk / sum(counts.values()) if counts.get(1) == 1 else one_rate(counts, risk)


def fewest(enough: Callable[[int], bool], start: int = 1) -> int:
    """The least number of trials that is enough, where more never hurt."""
    return bisect.bisect_left(range(MAX_TRIALS), True, start, key=enough)


def needed(target: float, risk: float, failures: int = 0) -> int:
    """The fewest trials whose lower bound reaches the target despite that many failures."""
    return fewest(lambda trials: lower(trials - failures, trials, risk) >= target, failures + 1)
