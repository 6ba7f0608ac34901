"""Keeping an attempt's secrets out of the attempt log and the reports."""

import contextlib
import dataclasses
import os
from pathlib import Path

from onlooker.bundle.reader import BundleReader
from onlooker.errors import OnlookerError
from onlooker.redaction.discovery import secrets_in
from onlooker.redaction.secrets import Secrets
from onlooker.text import raw
from onlooker.trials.analysis import TrialsReport
from onlooker.trials.plan import Slot, bundle_of


def secrets_of(folder: Path, slot: Slot) -> Secrets:
    """Those in its record, and those in its variables, which it had even if it left no record."""
    secrets = Secrets()
    with contextlib.suppress(OnlookerError, OSError):
        secrets = secrets_in(BundleReader(bundle_of(folder, slot)))
    secrets.learn_environment(raw("\0".join(map("=".join, (os.environ | slot.client.env).items()))))
    return secrets


def masked_report(report: TrialsReport, folder: Path) -> TrialsReport:
    """Results are masked as they are entered, but the plan has commands as they were written."""
    plan, tasks, clients = report.plan, report.plan.tasks, []
    for client in plan.clients:
        secrets = secrets_of(folder, next(s for s in plan.slots if s.client is client))
        command, options = secrets.words(client.command), secrets.words(client.options)
        clients.append(dataclasses.replace(client, command=command, options=options))
        tasks = [
            dataclasses.replace(t, check=secrets.within(t.check), options=secrets.words(t.options))
            for t in tasks
        ]
    return dataclasses.replace(report, plan=dataclasses.replace(plan, tasks=tasks, clients=clients))
