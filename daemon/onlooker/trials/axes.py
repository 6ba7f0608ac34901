"""The axes of the page's plots."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from onlooker.trials.analysis import Point


class Axis(NamedTuple):
    low: float
    high: float
    label: Callable[[float], str]
    mark: float | None = None
    """Where a line is drawn across: the target, or no difference."""
    mark_name: str = ""

    def share(self, value: float) -> float:
        """How far along the value lies, in percent."""
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def ticks(self) -> list[float]:
        step = _step((self.high - self.low) / 5)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [round(index * step, 10) for index in range(first, last + 1)]


def _step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * size for size in (1, 2, 5, 10) if power * size >= least * (1 - 1e-9))


def rate_axis(values: Iterable[float], target: float | None) -> Axis:
    """It always ends at 100%, and starts a little below the lowest value."""
    room = max(1 - min([*values, target or 1]), 1e-6) * 1.1
    step = _step(room / 5)
    low = max(0.0, 1 - math.ceil(room / step) * step)
    return Axis(low, 1, lambda value: f"{value * 100:.8g}%", target, "target")


def difference_axis(values: Sequence[float]) -> Axis:
    reach = max(*map(abs, values), 0.001) * 1.1
    reach = min(1.0, math.ceil(reach / (step := _step(reach / 2.5))) * step)
    return Axis(-reach, reach, lambda v: f"{v * 100:+.6g}" if v else "0", 0, "equal")


def course_axis(path: Sequence[Point], target: float | None) -> Axis:
    """The first bounds are left out, since they reach so low that they would flatten the rest."""
    later = [point.lower for point in path[len(path) // 5 :]]
    return rate_axis(later + [point.estimate for point in path], target)


def count_axis(count: int) -> Axis:
    return Axis(0, count, lambda value: "" if value % 1 else f"{value:,.0f}")
