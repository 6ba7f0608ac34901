"""What the parts of the daemon share."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from onlooker.recorder.kernel.cgroup_watcher import Vigil
from onlooker.recorder.kernel.probes import Probes
from onlooker.service.config import Config
from onlooker.service.forkserver_client import Staff
from onlooker.service.log import Journal
from onlooker.service.metrics import Metrics
from onlooker.service.retention import Retention
from onlooker.service.ship_queue import Shipping
from onlooker.service.spare_rings import Taps
from onlooker.service.spool import Spool

if TYPE_CHECKING:
    from onlooker.service.runs import ActiveRun


@dataclass
class Host:
    config: Config
    probes: Probes
    vigil: Vigil
    taps: Taps
    staff: Staff
    spool: Spool
    retention: Retention
    journal: Journal
    metrics: Metrics
    shipping: Shipping = field(default_factory=Shipping)
    runs: dict[str, "ActiveRun"] = field(default_factory=dict)
    """Those that have not ended."""
    is_leaving: bool = False
    has_garbage: bool = False
    """A run that has ended holds its buffers in cycles, which an idle Python never collects."""

    @property
    def open_size(self) -> int:
        return sum(run.size for run in self.runs.values())

    def refresh_metrics(self) -> None:
        metrics, runs = self.metrics, self.runs.values()
        for run in runs:
            run.account()
        metrics.open.set(len(runs))
        metrics.frozen.set(sum(run.entry.frozen for run in runs))
        metrics.ring_fill.set(max((run.ring_fill for run in runs), default=0))
        metrics.lag.set(max((run.lag for run in runs), default=0))
        metrics.spool_size.set(self.retention.size + self.open_size)
        metrics.spool_limit.set(self.config.max_size)
        metrics.dropped.set(self.journal.dropped)
        owed, now = self.shipping.owed.values() if self.config.ship else (), time.time()
        metrics.unshipped.set(len(owed))
        metrics.ship_lag.set(max(now - min(owed, default=now), 0))
        disk = self.spool.disk()
        metrics.spool_free.set(disk.f_bavail * disk.f_frsize)
        metrics.spool_disk.set(disk.f_blocks * disk.f_frsize)
