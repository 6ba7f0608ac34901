"""What the parts of the daemon share."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from onlooker.recorder.kernel.probes import Probes
from onlooker.service.config import Config
from onlooker.service.forkserver_client import ForkServer
from onlooker.service.log import EventLog
from onlooker.service.metrics import Metrics
from onlooker.service.retention import Retention
from onlooker.service.spare_rings import SpareRings
from onlooker.service.spool import Spool

Result = TypeVar("Result")


@dataclass
class Resources:
    config: Config
    probes: Probes
    rings: SpareRings
    forkserver: ForkServer
    spool: Spool
    retention: Retention
    log: EventLog
    metrics: Metrics


class BackgroundTasks(set["asyncio.Task[Any]"]):
    """Those that have not ended. The event loop itself holds a task only weakly."""

    def start(self, work: Coroutine[None, None, Result]) -> "asyncio.Task[Result]":
        self.add(task := asyncio.create_task(work))
        task.add_done_callback(self.discard)
        return task
