"""Filling the database from a judged run."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from onlooker.bundle.batches import Batches
from onlooker.bundle.marks import marks_of
from onlooker.bundle.reader import BundleReader
from onlooker.judge.judgement import Judgement
from onlooker.observed.errnos import error_name
from onlooker.observed.traffic.stream_reader import HttpListener
from onlooker.progress import Progress
from onlooker.redaction.mask_plan import MaskPlan
from onlooker.redaction.secrets import Secrets
from onlooker.redaction.view_masker import Masker
from onlooker.text import command_line
from onlooker.verdict import Finding, Verification
from onlooker.views.claim_links import Owners
from onlooker.views.index import changes, claims, events
from onlooker.views.index.exchanges import Wiretap
from onlooker.views.index.tables import Tables

Row = dict[str, Any]
Examine = Callable[[HttpListener], Judgement]


def build(
    path: Path,
    bundle: BundleReader,
    examine: Examine,
    log: bytes | None,
    reveal: bool,
    progress: Progress,
) -> None:
    """`log` is the one that the user named, which the record may not hold."""
    masking = MaskPlan(bundle, Secrets()) if reveal else MaskPlan.planned(bundle, None, progress)
    tables, wiretap = Tables(path, Masker(None if reveal else masking.secrets)), Wiretap()
    with contextlib.closing(tables.database):
        result = (judgement := examine(wiretap)).result
        owners, now = Owners(judgement), judgement.run.now
        duration = max(owners.seconds(now.time) or 0, 0.001)
        marks = events.add_events(tables, bundle, owners.processes, duration, now.seq, progress)
        later = events.add_payloads(tables, masking.batches(Batches(bundle)))
        story = _Story(tables, judgement, owners, lambda seq: later.get(seq, seq))
        tables.add("processes", story.processes(marks))
        claims.add(tables, judgement, owners, log, story.call_of)
        tables.renew_room()
        tables.add("changes", changes.rows(tables, judgement, owners))
        tables.renew_room()
        tables.add("exchanges", wiretap.rows(tables, judgement, owners))
        tables.add("connections", story.connections())
        tables.add("sightings", story.sightings())
        tables.add("findings", (story.finding(*item) for item in enumerate(result.findings)))
        tables.add("gaps", story.gaps(result))
        story.date_claims()
        if result.custody.redaction:
            story.doubt_uncited()
        summary = story.summary(result, bundle) | {"duration": duration, "masked": not reveal}
        tables.add("run", ({"key": k, "value": json.dumps(v)} for k, v in summary.items()))
        tables.database.commit()


@dataclasses.dataclass
class _Story:
    tables: Tables
    judgement: Judgement
    owners: Owners
    call_of: Callable[[int], int]
    """The event that lists the call to which a record belongs."""

    def _time_of(self, seq: int | None) -> float | None:
        query = "SELECT time FROM events WHERE seq <= ? ORDER BY seq DESC LIMIT 1"
        found = self.tables.database.execute(query, [seq]).fetchone()
        return float(found[0]) if found else None

    def processes(self, marks: events.Marks) -> Iterator[Row]:
        owners, attribution, text = self.owners, self.judgement.attribution, self.tables.masker.text
        for process, number in owners.processes.items():
            role = attribution.roles[process]
            # As findings do: a client as what it became, any other as what it was started to be.
            began = role.first is process and role.disclosure != "client" and process.images
            image = process.images[0] if began else process.image_at()
            yield {
                "id": number,
                "pid": process.pid,
                "parent": owners.processes[process.parent] if process.parent else None,
                "seq": image.at.seq if image and process.images else process.born.seq,
                "born": owners.seconds(process.born.time),
                "ended": owners.seconds(process.ended.time) if process.ended else None,
                "exit_code": process.exit_code,
                "program": text(image.path if image else b""),
                "command": text(command_line(image.argv) if image else "", 4000),
                "cwd": text(image.cwd if image else b""),
                "disclosure": attribution.of_process(process),
                "claim": owners.number(role.call),
                "first": role.first is process,
                "marks": marks.get(number, {}),
            }

    def connections(self) -> Iterator[Row]:
        owners, traffic, text = self.owners, self.judgement.run.traffic, self.tables.masker.text
        for number, connection in enumerate(self.judgement.run.connections.all):
            stream = traffic.stream_of(connection)
            yield {
                "id": number,
                "seq": connection.at.seq,
                "time": owners.seconds(connection.at.time),
                "process": owners.processes[connection.process],
                "kind": connection.kind,
                "peer": text(connection.peer),
                "host": text(traffic.host_of(connection), 300),
                "error": error_name(connection.error),
                "sent": connection.sent,
                "state": stream.state if stream else None,
                "disclosure": self.judgement.attribution.of_connection(connection),
                "claim": owners.of_act(connection.process, connection.at.seq),
            }

    def sightings(self) -> Iterator[Row]:
        text, host_of = self.tables.masker.text, self.judgement.run.traffic.host_of
        ordered = sorted(self.judgement.run.sightings, key=lambda seen: seen.at.seq)
        for number, seen in enumerate(ordered):
            yield {
                "id": number,
                "nonce": text(seen.nonce),
                "seq": self.call_of(seen.at.seq),
                "time": self.owners.seconds(seen.at.time),
                "process": self.owners.processes[seen.process],
                "action": seen.how,
                "place": text(seen.place),
                "host": text(host_of(seen.connection), 300) if seen.connection else "",
                "encoding": seen.encoding,
            }

    def finding(self, number: int, finding: Finding) -> Row:
        masker = self.tables.masker
        cited = (item.get("event") for item in finding.evidence)
        seqs = list(dict.fromkeys(self.call_of(seq) for seq in cited if isinstance(seq, int)))
        claim = self._claim_behind(finding)
        query = "SELECT 1 FROM claims WHERE id = ? AND claimed IS NOT NULL"
        # An excerpt may cut a secret past recognition, so the whole is shown where it is kept.
        is_whole = self.tables.database.execute(query, [claim]).fetchone()
        difference = dataclasses.asdict(finding.difference) if finding.difference else None
        if difference and is_whole:
            del difference["claimed"], difference["actual"]
        return {
            "id": number,
            "rule": masker.text(finding.rule),
            "category": finding.category,
            "severity": finding.severity,
            "summary": masker.text(finding.summary),
            "because": masker.text(finding.because),
            "detail": masker.text(finding.detail),
            "count": finding.count,
            "time": self._time_of(seqs[0]) if seqs else None,
            "claim": claim,
            "events": seqs,
            "difference": masker.within(difference),
        }

    def _claim_behind(self, finding: Finding) -> int | None:
        """One line of a log may hold several claims, which their events tell apart."""
        lines = {item["line"] for item in finding.evidence if "line" in item}
        seqs = {item.get("event") for item in finding.evidence}
        fits = [
            (
                seqs >= {*outcome.events},
                case.logged.at.seq in seqs,
                outcome.status == "contradicted",
                case.logged.claim.subject[:80] in finding.summary,
                -number,
            )
            for number, (case, outcome) in enumerate(self.owners.claims if lines else ())
            if case.logged.claim.line in lines
        ]
        return -max(fits)[-1] if fits else None

    def gaps(self, result: Verification) -> Iterator[Row]:
        text = self.tables.masker.text
        for number, gap in enumerate(result.coverage.gaps):
            since, until = gap.interval or (self._time_of(gap.event),) * 2
            first_byte, end_byte = gap.range or (None, None)
            yield {
                "id": number,
                "reason": text(gap.reason),
                "matters": gap.matters,
                "object": text(gap.object) if gap.object else None,
                "count": gap.count,
                "seq": gap.event and self.call_of(gap.event),
                "since": since,
                "until": until,
                "first_byte": first_byte,
                "end_byte": end_byte,
            }

    def date_claims(self) -> None:
        for number, (case, outcome) in enumerate(self.owners.claims):
            logged = self.owners.seconds(case.logged.at.time)
            began = self._time_of(min(outcome.events)) if outcome.events else logged
            self.tables.database.execute("UPDATE claims SET began=? WHERE id=?", [began, number])

    def doubt_uncited(self) -> None:
        """In a redacted export, a mask may be why nothing explains an effect."""
        cited = "SELECT value FROM findings, json_each(findings.events)"
        for table in ("processes", "changes", "connections", "exchanges"):
            self.tables.database.execute(
                f"UPDATE {table} SET disclosure = 'uncertain'"
                f" WHERE disclosure = 'undisclosed' AND seq NOT IN ({cited})"
            )

    def summary(self, result: Verification, bundle: BundleReader) -> Row:
        report, manifest, masker = result.to_dict(), bundle.manifest, self.tables.masker
        given, count = manifest.assignment, "SELECT kind, count(*) FROM events GROUP BY kind"
        kept = (
            "verdict",
            "claims",
            "client",
            "streams",
            "custody",
            "rules",
            "cage",
            "left_behind",
            "check",
            *result.checkers,
        )
        argv = masker.row({"argv": given.argv, "environment": {}})["argv"]
        summary = {key: report[key] for key in kept} | {
            "command": report["command"] | {"argv": argv},
            "workspace": given.workspace,
            "brief": given.brief,
            "nonces": given.nonces,
            "started": manifest.started_unix / 1e9,
            "kernel": manifest.host.get("kernel"),
            "head": bundle.head.hex(),
            "marks": [
                {"kind": mark.kind, "value": mark.value, "time": self.owners.seconds(mark.time)}
                for mark in marks_of(bundle)
            ],
            "kinds": dict(self.tables.database.execute(count)),
        }
        return dict(masker.within(summary))
