"""A run as a tree of spans: tool calls under the run, and effects and findings under the calls."""

from dataclasses import dataclass, field

from onlooker.reports.report import Report, ReportEntry
from onlooker.views.index.reader import Index, Row

Attributes = dict[str, str | int | bool | None]

MAX_CALLS = 2000
MAX_EFFECTS = 1000
"""Of each sort."""
_WIDTH = 500
_EFFECTS = {
    "processes": "born IS NOT NULL",
    "changes": "NOT plumbing",
    "connections": "1",
    "exchanges": "time IS NOT NULL",
}


@dataclass
class Span:
    name: str
    since: float
    """In seconds into the run."""
    until: float
    attributes: Attributes
    error: str | None = None
    children: list["Span"] = field(default_factory=list)


def spans_of(report: Report, index: Index) -> Span:
    return _Tree(report, index).root


class _Tree:
    def __init__(self, report: Report, index: Index) -> None:
        self._report, self._index, self._left_out = report, index, report.left_out
        self._end = max(report.seconds, index.summary()["duration"])
        self.root = self._run()
        claims = self._rows("claims", "1", "outcome != 'contradicted'", MAX_CALLS)
        self._calls = {claim["id"]: self._call(claim) for claim in claims}
        self.root.children += self._calls.values()
        for table, condition in _EFFECTS.items():
            for row in self._rows(table, condition, "disclosure != 'undisclosed'", MAX_EFFECTS):
                self._calls.get(row["claim"], self.root).children.append(self._effect(table, row))
        self._add_findings()
        self.root.attributes["onlooker.spans_left_out"] = self._left_out

    def _rows(self, table: str, condition: str, is_routine: str, most: int) -> list[Row]:
        """Where there are too many, the routine ones give way."""
        source = f"FROM {table} WHERE {condition}"
        rows = self._index.rows(f"SELECT * {source} ORDER BY {is_routine}, id LIMIT {most}")
        self._left_out += self._index.rows(f"SELECT count(*) AS n {source}")[0]["n"] - len(rows)
        return rows

    def _text(self, value: str | None, limit: int = _WIDTH) -> str | None:
        return self._report.text(value, limit) if value else None

    def _time_of(self, seq: int) -> float | None:
        query = "SELECT time FROM events WHERE seq <= ? ORDER BY seq DESC LIMIT 1"
        return next((float(row["time"]) for row in self._index.rows(query, [seq])), None)

    def _process(self, number: int | None) -> Row:
        return next(iter(self._index.rows("SELECT * FROM processes WHERE id = ?", [number])), {})

    def _run(self) -> Span:
        report, result = self._report, self._report.result
        client = self._text(result.client.name, 80) if result.client.name != "none" else None
        attributes: Attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": client,
            "process.command_line": report.command,
            "process.exit.code": result.command.exit_code,
            "onlooker.verdict": report.verdict,
            "onlooker.summary": report.headline,
            "onlooker.evidence": report.head,
            "error.type": None if result.verified else report.verdict,
        }
        error = None if result.verified else f"{report.verdict}: {report.headline}"
        return Span(f"invoke_agent {client or ''}".strip(), 0, self._end, attributes, error)

    def _call(self, claim: Row) -> Span:
        """It lasts as long as what the kernel saw of it. With nothing seen, it is when logged."""
        seen = map(self._time_of, claim["events"][:1] + claim["events"][-1:])
        times = [time for time in seen if time is not None]
        process = self._process(claim["process"])
        if claim["kind"] == "command" and process.get("claim") == claim["id"]:
            times += [process["born"] or 0, process["ended"] or self._end]
        is_timed = bool(times) or claim["time"] is not None
        times = times or [claim["time"] if is_timed else self._end]
        attributes: Attributes = {
            "onlooker.claim.outcome": claim["outcome"],
            "onlooker.claim.log_line": claim["line"],
            "onlooker.claim.timed": is_timed,
        }
        name = "answer" if (claim["kind"], claim["tool"]) == ("other", "answer") else claim["kind"]
        if name not in ("prompt", "answer"):  # a conversation is not for a tracing back end
            attributes["onlooker.claim.subject"] = self._text(claim["subject"])
        if name not in ("prompt", "answer", "statement"):
            tool = self._text(claim["tool"], 80)
            name = f"execute_tool {tool}"
            attributes["gen_ai.operation.name"] = "execute_tool"
            attributes["gen_ai.tool.name"] = tool
            attributes["gen_ai.tool.call.id"] = self._text(claim["call_id"])
        error = "contradicted" if claim["outcome"] == "contradicted" else None
        return Span(name, min(times), max(times), attributes, error)

    def _effect(self, table: str, row: Row) -> Span:
        text = self._text
        since = until = row.get("time") or 0
        attributes: Attributes = {
            "onlooker.event": row["seq"],
            "onlooker.disclosure": row["disclosure"],
            "process.pid": row.get("pid") or self._process(row.get("process")).get("pid"),
        }
        if table == "processes":
            name = f"process {text(row['program'].rpartition('/')[2], 80) or ''}".strip()
            since, until = row["born"], row["ended"] or self._end
            attributes["process.executable.path"] = text(row["program"])
            attributes["process.command_line"] = text(row["command"])
            attributes["process.exit.code"] = row["exit_code"]
        elif table == "changes":
            name = f"file {row['kind']}"
            attributes["file.path"] = text(row["path"])
            attributes["onlooker.file.source"] = text(row["source"])
            attributes["onlooker.bytes"] = row["size"]
        elif table == "connections":
            name = f"socket {row['kind']}"
            attributes["server.address"] = text(row["host"])
            attributes["onlooker.peer"] = text(row["peer"])
            attributes["onlooker.bytes"] = row["sent"]
            attributes["error.type"] = row["error"]
        else:
            name, until = row["protocol"], row["ended"] or since
            attributes["server.address"] = text(row["host"])
            attributes["onlooker.request"] = text(row["title"])
            attributes["onlooker.status"] = text(row["status"])
        return Span(name, since, max(since, until), attributes)

    def _add_findings(self) -> None:
        """They are the verdict's own. The index only says which call each belongs to."""
        rows = self._index.rows("SELECT claim FROM findings ORDER BY id")
        for entry, row in zip(self._report.findings, rows, strict=False):
            parent = self._calls.get(row["claim"], self.root)
            span = self._entry(f"finding {entry.rule}", entry, parent, entry.fails)
            span.attributes |= {"onlooker.rule": entry.rule, "onlooker.severity": entry.severity}
        for entry in self._report.gaps:
            self._entry("gap", entry, self.root, True)

    def _entry(self, name: str, entry: ReportEntry, parent: Span, fails: bool) -> Span:
        time = self._time_of(entry.events[0]) if entry.events else None
        time = parent.until if time is None else time
        attributes: Attributes = {"onlooker.summary": entry.line}
        span = Span(name, time, time, attributes, entry.text if fails else None)
        parent.children.append(span)
        return span
