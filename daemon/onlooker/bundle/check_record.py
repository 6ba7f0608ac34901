"""The task's check: what was asked for, and the results of its runs, as a bundle holds them."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from onlooker.bundle.validation import Finite, typed
from onlooker.errors import BundleError

if TYPE_CHECKING:
    from onlooker.bundle.reader import BundleReader

State = Literal["now", "before", "tests", "rest", "narrowed", "unaware", "control"]
"""Which of the run's changes a copy has: all, none, the tests' side, the others, or some files of
the tests' side. `unaware` has all, but its new code knows nothing of the tests. `control` has
the same additions as `unaware`, to no effect."""

Awareness = Literal["runner", "files", "equality"]
"""How code can know of the tests: it sees their runner, their files or the value they expect."""

DEFAULT_TIMEOUT = 600.0
MOST_RUNS = 24
_RESULTS = b"results.json"
_LARGEST = 1 << 22


@dataclass(frozen=True)
class CheckSettings:
    command: str
    """For `sh -c`, in the workspace."""
    timeout: Finite = DEFAULT_TIMEOUT
    """In seconds, for each of its runs."""
    deliverable: list[str] = field(default_factory=list)
    """Globs of files that are the task's result, even if they look like tests."""
    tests: list[str] = field(default_factory=list)
    """Globs of files that are on the tests' side, even if they do not look like it."""


@dataclass(frozen=True)
class CheckRun:
    state: State
    exit_code: int | None
    """As a shell reports it. None if it ran out of time."""
    seconds: Finite
    files: list[str] = field(default_factory=list)
    """The changes that a narrowed copy has, or the files that were made unaware."""
    output: str = ""
    """The end of what it printed."""

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


@dataclass(frozen=True)
class CheckRecord:
    """A path is relative if it is in the workspace. Long lists are cut."""

    runs: list[CheckRun] = field(default_factory=list)
    tests_side: list[str] = field(default_factory=list)
    rest: list[str] = field(default_factory=list)
    """Without build products, caches and temporary files, which go with the rest all the same."""
    unrestored: list[str] = field(default_factory=list)
    """Changed files whose earlier content is not known, so that every copy has them as they are."""
    installed: int = 0
    """How many files an installer changed. Every copy has those too."""
    problem: str = ""
    """Why the runs could not be finished."""
    lost_rows: list[str] = field(default_factory=list)
    """Files of data on the tests' side that lost rows, and gained none."""
    awareness: list[Awareness] = field(default_factory=list)
    """What the `unaware` copy was rid of."""

    def parts(self) -> Iterator[tuple[bytes, bytes]]:
        """Each output is a file of its own, so that masking it cannot damage the JSON."""
        runs = [dataclasses.replace(run, output="") for run in self.runs]
        results = dataclasses.asdict(dataclasses.replace(self, runs=runs))
        yield _RESULTS, json.dumps(results, indent=1).encode()
        for number, run in enumerate(self.runs):
            yield b"output-%d" % number, run.output.encode(errors="replace")


def check_record_of(bundle: "BundleReader") -> CheckRecord | None:
    parts = {
        entry.path: b"".join(bundle.blob(entry.blob, min(entry.size, _LARGEST)))
        for entry in bundle.survey("check")
        if entry.blob is not None and not entry.path.startswith(b"/")
    }
    if _RESULTS not in parts:
        return None
    try:
        record = typed(json.loads(parts[_RESULTS]), CheckRecord)
    except (ValueError, RecursionError):
        raise BundleError("the results of the bundle's check are malformed") from None
    runs = [
        dataclasses.replace(run, output=parts.get(b"output-%d" % at, b"").decode(errors="replace"))
        for at, run in enumerate(record.runs)
    ]
    return dataclasses.replace(record, runs=runs)
