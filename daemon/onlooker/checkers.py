"""The checkers that stand on the core, which knows them only by their entry points.

A checker plants the nonce `check-NAME:seed` in each of its runs, and has an entry point of that
name in the group `onlooker.checks`. NAME is also its shipped pack, and its key in a verdict's JSON.
"""

from collections.abc import Collection
from functools import cache
from importlib.metadata import EntryPoint, distributions


@cache
def installed_checkers() -> dict[str, EntryPoint]:
    return {
        point.name.removeprefix("check-").removesuffix(":seed"): point
        for package in distributions(name="onlooker")
        for point in package.entry_points.select(group="onlooker.checks")
    }


def checkers_of(nonces: Collection[str]) -> dict[str, EntryPoint]:
    """Those that made a run with these nonces."""
    return {name: point for name, point in installed_checkers().items() if point.name in nonces}
