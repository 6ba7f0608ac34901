"""Filling the database as a run is read, and then from its judgement."""

import contextlib
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from onlooker.bundle.phases_and_freezes import marks_of
from onlooker.judge.judgement import Judgement
from onlooker.observed.run import Run
from onlooker.progress import Progress
from onlooker.redaction.discovery import SecretFinder
from onlooker.redaction.mask_plan import MaskPlan
from onlooker.redaction.view_masker import Masker
from onlooker.rules.rule import Rule
from onlooker.views.claim_links import ClaimLinks
from onlooker.views.index import changes, claims, events, findings, processes_and_connections
from onlooker.views.index.exchanges import HttpMessages
from onlooker.views.index.lazy_rows import calls
from onlooker.views.index.tables import Tables

_HAVE_TABLES = ("findings", "coverage", "unchecked")


def build(
    path: Path,
    run: Run,
    judge: Callable[[], Judgement],
    rules: Sequence[Rule],
    reveal: bool,
    progress: Progress,
) -> None:
    """Nothing of `run` has been read yet. `judge` is called once all of it has."""
    messages, finder = HttpMessages(), None if reveal else SecretFinder.listening_to(run)
    run.traffic.listeners.append(messages.hear)
    with contextlib.ExitStack() as stack:
        listing = events.Listing(run, stack.enter_context(tempfile.TemporaryFile(dir=path.parent)))
        listing.read(progress)
        if masking := finder and MaskPlan(run, finder):
            masking.settle(progress)
        tables = Tables(path, Masker(masking.secrets if masking else None), run.batches)
        stack.callback(tables.database.close)
        activity = listing.add_to(tables)
        if masking:
            _add_masks(tables, masking)
        links = ClaimLinks(judge())
        tables.add("processes", processes_and_connections.processes(tables, links, activity))
        claims.add(tables, links)
        tables.renew_room()
        tables.add("changes", changes.rows(tables, links))
        tables.renew_room()
        tables.add("exchanges", messages.rows(tables, links))
        tables.add("connections", processes_and_connections.connections(tables, links))
        tables.add("sightings", processes_and_connections.sightings(tables, links))
        findings.add(tables, links)
        summary = _summary(tables, links) | {"masked": not reveal}
        summary["applied"] = [[rule.id, rule.severity, rule.because] for rule in rules]
        shown = tables.masker.within(summary)
        tables.add("run", ({"key": k, "value": json.dumps(v)} for k, v in shown.items()))
        tables.database.commit()


def _add_masks(tables: Tables, masking: MaskPlan) -> None:
    """Any call that is in neither table is shown as the bundle has it."""
    changed: set[int] = set()
    masked = calls(masking.altered(changed), changed)
    tables.database.executemany("INSERT INTO payloads VALUES (?, ?)", masked)
    tables.add("withheld", ({"file": file} for file in masking.withheld))


def _summary(tables: Tables, links: ClaimLinks) -> dict[str, Any]:
    report, run = links.judgement.result.to_dict(), links.judgement.run
    given, count = run.manifest.assignment, "SELECT kind, count(*) FROM events GROUP BY kind"
    kinds = dict(tables.database.execute(count))
    for unlisted in filter(None, tables.column("SELECT max(id) - count(*) FROM events")):
        kinds["write"] += unlisted
    argv = tables.masker.row({"argv": given.argv, "environment": {}})["argv"]
    return {key: value for key, value in report.items() if key not in _HAVE_TABLES} | {
        "command": report["command"] | {"argv": argv},
        "checker": next((report[name] for name in links.judgement.result.checkers), None),
        "workspace": given.workspace,
        "brief": given.brief,
        "nonces": given.nonces,
        "started": run.manifest.started_unix / 1e9,
        "duration": max(links.seconds(run.now.time) or 0, 0.001),
        "kernel": run.manifest.host.get("kernel"),
        "head": run.bundle.head.hex(),
        "marks": [
            {"kind": mark.kind, "value": mark.value, "time": links.seconds(mark.time)}
            for mark in marks_of(run.bundle)
        ],
        "kinds": kinds,
    }
