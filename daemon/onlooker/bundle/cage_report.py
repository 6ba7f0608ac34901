"""What a bundle says of the cage that its run was in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from onlooker.bundle.validation import Finite, typed
from onlooker.errors import BundleError, UsageError

if TYPE_CHECKING:
    from onlooker.bundle.reader import BundleReader

Network = Literal["none", "loopback", "host"]

FEWEST_CPUS, MOST_CPUS = 0.01, 100_000
LEAST_MEMORY = 4 << 20
MOST_PIDS = 4 << 20


@dataclass(frozen=True)
class CageLimits:
    """None stands for no limit. Paths are as `text.lossless` spells them."""

    cpus: float | None = None
    memory: int | None = None
    """In bytes, with no swap beyond it."""
    pids: int | None = None
    """Processes and threads together."""
    network: Network = "host"
    writable: list[str] = field(default_factory=list)
    read_only: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.network not in ("none", "loopback", "host"):
            raise UsageError(f"--network must be none, loopback or host, not {self.network!r}")
        if not _within(self.cpus, (int, float), FEWEST_CPUS, MOST_CPUS):
            raise UsageError(f"--cpus must be a number from {FEWEST_CPUS} to {MOST_CPUS:,}")
        if not _within(self.memory, (int,), LEAST_MEMORY, 1 << 62):
            raise UsageError(f"--memory must be a size from {LEAST_MEMORY >> 20}M up, such as 512M")
        if not _within(self.pids, (int,), 1, MOST_PIDS):
            raise UsageError(f"--pids must be a whole number from 1 to {MOST_PIDS:,}")

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any] | None) -> "CageLimits | None":
        try:
            return None if fields is None else typed(fields, cls)
        except ValueError:
            raise UsageError("the cage has a limit that this release does not know") from None


@dataclass(frozen=True)
class CageUsage:
    """The kernel's counts for the whole run. None stands for one that the host does not keep."""

    cpu_seconds: Finite | None = None
    throttled_seconds: Finite | None = None
    throttled_periods: int | None = None
    peak_memory: int | None = None
    oom_kills: int | None = None
    peak_pids: int | None = None
    refused_forks: int | None = None
    lifted: list[str] = field(default_factory=list)
    """The limits that were no longer as they had been set, when the run ended."""


@dataclass(frozen=True)
class CageReport:
    limits: CageLimits
    usage: CageUsage
    """It has no counts if the record was cut short."""


def cage_of(bundle: "BundleReader") -> CageReport | None:
    counts = bundle.ending.usage if bundle.ending else None
    try:
        limits = CageLimits.from_dict(bundle.manifest.assignment.cage)
        return CageReport(limits, typed(counts or {}, CageUsage)) if limits else None
    except (UsageError, ValueError):
        raise BundleError("the bundle's account of its cage is malformed") from None


def _within(value: Any, kinds: tuple[type, ...], least: float, most: float) -> bool:
    return value is None or (type(value) in kinds and least <= value <= most)
