"""The tables of findings and gaps. A finding is tied to each claim and effect that it cites."""

import dataclasses
from collections.abc import Iterator
from itertools import islice

from onlooker.bundle.decode import is_call
from onlooker.bundle.layout import Kind
from onlooker.verdict import SEVERITIES, Finding
from onlooker.views.claim_links import ClaimLinks
from onlooker.views.index.tables import Row, Tables

_EFFECTS = {
    "process": "processes",
    "change": "changes",
    "connection": "connections",
    "exchange": "exchanges",
}
_WRITES = 20
_OPEN_BEFORE = """SELECT max(open.seq) FROM events AS used, events AS open INDEXED BY events_by_kind
    WHERE used.seq = ? AND used.kind IN ('read', 'write', 'copy') AND open.kind = 'open'
    AND (open.process, open.path) = (used.process, used.path) AND open.seq < used.seq"""


def add(tables: Tables, links: ClaimLinks) -> None:
    result, citations = links.judgement.result, _Citations(tables, links)
    failing = SEVERITIES[SEVERITIES.index(result.rules.fail_on) :]
    for number, finding in enumerate(result.findings):
        words = {name: getattr(finding, name) for name in ("rule", "summary", "because", "detail")}
        row: Row = {name: tables.masker.text(text) for name, text in words.items()}
        row |= {"id": number, "category": finding.category, "severity": finding.severity}
        row |= {"count": finding.count, "fails": finding.severity in failing}
        row |= citations.of(finding)
        tables.add("findings", [row | _difference(finding, row["claim"], tables)])
    tables.add("gaps", _gaps(tables, links))
    if result.custody.redaction:
        # In a masked pack, a mask may be why nothing explains an effect.
        cited = "SELECT value FROM findings, json_each(findings.events)"
        for table in _EFFECTS.values():
            tables.database.execute(
                f"UPDATE {table} SET disclosure = 'uncertain'"
                f" WHERE disclosure = 'undisclosed' AND seq NOT IN ({cited})"
            )


class _Citations:
    def __init__(self, tables: Tables, links: ClaimLinks) -> None:
        self._tables, self._links = tables, links
        self._processes = links.judgement.run.processes.all
        self._effects: dict[int, list[tuple[str, int, int | None]]] = {}
        for sort, table in _EFFECTS.items():
            for seq, id_, claim in tables.database.execute(f"SELECT seq, id, claim FROM {table}"):
                self._effects.setdefault(seq, []).append((sort, id_, claim))
        self._calls = {
            seq: number
            for number, (case, outcome) in enumerate(links.claims)
            if case.logged.claim.kind != "other"  # last words cite the calls that they speak of
            for seq in outcome.events
        }

    def of(self, finding: Finding) -> Row:
        tables, claim = self._tables, self._claim_behind(finding)
        cited = (item.get("event") for item in finding.evidence)
        seqs = list(dict.fromkeys(tables.call_of(seq) for seq in cited if isinstance(seq, int)))
        # A rule may cite a read or a write, where claims and changes are known by their opens.
        starts = [*seqs, *(start for seq in seqs for start in tables.column(_OPEN_BEFORE, seq))]
        effects = [effect for seq in starts for effect in self._effects.get(seq, ())]
        if claim is None:
            calls = [*map(self._calls.get, starts), *(owner for _, _, owner in effects)]
            calls += map(self._call_at, seqs)
        else:
            calls, effects = [claim], [effect for effect in effects if effect[2] == claim]
        cites = [("claim", call) for call in calls if call is not None]
        cites += (effect[:2] for effect in effects)
        writes = [seq for sort, id_ in cites if sort == "change" for seq in self._writes(id_)]
        return {
            "time": tables.time_of(seqs[0]) if seqs else None,
            "claim": claim,
            "events": list(dict.fromkeys([*seqs, *writes[:_WRITES]])),
            "cites": list(dict.fromkeys(cites)),
        }

    def _call_at(self, seq: int) -> int | None:
        query = "SELECT process FROM events WHERE seq = ? AND process NOT NULL"
        found = self._tables.column(query, seq)
        return self._links.of_act(self._processes[found[0]], seq) if found else None

    def _writes(self, number: int) -> list[int]:
        """The calls that carried a change's bytes, which for a rename went to its draft."""
        change = self._links.judgement.run.files.changes[number]
        if change.kind == "rename":
            drafts = (c for c in change.node.changes if c.kind == "write" and c.at < change.at)
            change = next((c for c in drafts if c.process is change.process), change)
        if change.kind != "write":
            return []
        run, file, pid = self._links.judgement.run, change.node.id, change.process.pid
        events = run.versions.events(change.node, change.at.seq, change.last)
        own = (e for e in events if e.kind != Kind.READ and (e.file, e.pid) == (file, pid))
        return [event.seq for event in islice(filter(is_call, own), _WRITES)]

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
            for number, (case, outcome) in enumerate(self._links.claims if lines else ())
            if case.logged.claim.line in lines
        ]
        return -max(fits)[-1] if fits else None


def _difference(finding: Finding, claim: int | None, tables: Tables) -> Row:
    """An excerpt may cut a secret past recognition, so the whole is shown where it is kept."""
    if not finding.difference:
        return {}
    difference = tables.masker.within(dataclasses.asdict(finding.difference))
    excerpts = [difference.pop(side).encode() for side in ("claimed", "actual")]
    query = "SELECT claimed, actual FROM claims WHERE id = ? AND claimed NOT NULL"
    whole = tables.database.execute(query, [claim]).fetchone()
    claimed, actual = whole or map(tables.keep, excerpts)
    difference["is_excerpt"] = not whole
    return {"difference": difference, "claimed": claimed, "actual": actual}


def _gaps(tables: Tables, links: ClaimLinks) -> Iterator[Row]:
    text = tables.masker.text
    for number, gap in enumerate(links.judgement.result.coverage.gaps):
        since, until = gap.interval or (tables.time_of(gap.event),) * 2
        first_byte, end_byte = gap.range or (None, None)
        yield {
            "id": number,
            "cause": gap.cause,
            "reason": text(gap.reason),
            "next_step": gap.next_step,
            "matters": gap.matters,
            "object": text(gap.object) if gap.object else None,
            "count": gap.count,
            "seq": gap.event and tables.call_of(gap.event),
            "since": since,
            "until": until,
            "first_byte": first_byte,
            "end_byte": end_byte,
        }
