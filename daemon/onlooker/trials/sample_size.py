"""How many trials a bound needs, before any is spent."""

import math
from typing import NamedTuple

from onlooker.errors import UsageError
from onlooker.trials.stats import binomial, confidence_sequence

_FAILURES = (0, 1, 2, 5, 10)
_EDGE = 1e-6


class SampleSize(NamedTuple):
    failures: int
    fixed: int
    chance: float
    """That a client which fails half as often as the target allows gets through `fixed`."""
    early: int


def share(given: object, what: str) -> float:
    """0.95 or 95%. A bare 95 is refused, since a bare 1 could then mean two things."""
    text = str(given).strip() if isinstance(given, str | float) else ""
    try:
        value = round(float(text.removesuffix("%")) / (100 if text.endswith("%") else 1), 12)
    except ValueError:
        value = math.nan
    if not _EDGE <= value <= 1 - _EDGE:
        raise UsageError(f"{what} must be from 0.000001 to 0.999999, written as 0.95 or as 95%")
    return value


def halfway(target: float) -> float:
    return (1 + target) / 2


def sample_sizes(target: float, confidence: float) -> list[SampleSize]:
    rows = []
    for failures in _FAILURES:
        fixed = binomial.needed(target, 1 - confidence, failures)
        chance = binomial.at_least(fixed - failures, fixed, halfway(target))
        rows.append(
            SampleSize(
                failures,
                fixed,
                chance,
                confidence_sequence.needed(target, 1 - confidence, failures),
            )
        )
    return rows
