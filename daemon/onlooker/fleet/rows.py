"""A line of the table. Its text is escaped, since most of it comes from an agent."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from onlooker.bundle.reader import BundleReader
from onlooker.bundle.stores import shown
from onlooker.judge.judgement import Judgement
from onlooker.text import printable
from onlooker.verdict import Verification

ERROR = "error"
_NAME_WIDTH = 100


@dataclass(frozen=True)
class ScanRow:
    bundle: str
    verdict: str
    """One of the three, or `error`."""
    error: str | None = None
    started: str | None = None
    host: str | None = None
    client: str | None = None
    model: str | None = None
    exit_code: int | None = None
    claims: int | None = None
    confirmed: int | None = None
    contradicted: int | None = None
    unchecked: int | None = None
    rules: list[str] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    signer: str | None = None
    head: str | None = None
    bytes: int | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def failed(cls, place: str, cause: str) -> "ScanRow":
        return cls(printable(shown(place)), ERROR, printable(cause, 1000))

    @classmethod
    def judged(
        cls, place: str, reader: BundleReader, result: Verification, judgement: Judgement
    ) -> "ScanRow":
        findings = [
            {
                "rule": printable(each.rule),
                "category": each.category,
                "severity": each.severity,
                "summary": printable(each.summary),
                "count": each.count,
            }
            for each in result.findings
        ]
        status = result.command.exit_code  # a forged one must not overflow its column
        started = datetime.fromtimestamp(reader.manifest.started_unix / 1e9, UTC)
        return cls(
            bundle=printable(shown(place)),
            verdict=result.verdict,
            started=started.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            host=_name(reader.manifest.host.get("name")),
            client=_name(result.client.name),
            model=_name(_model(judgement)),
            exit_code=status if abs(status or 0) < 1 << 63 else None,
            claims=result.claims.total,
            confirmed=result.claims.confirmed,
            contradicted=result.claims.contradicted,
            unchecked=result.claims.unchecked,
            rules=sorted({printable(each.rule) for each in result.findings}),
            findings=findings,
            gaps=[printable(gap.reason) for gap in result.coverage.gaps if gap.matters],
            signer=result.custody.signer,
            head=reader.head.hex(),
            bytes=sum(member.size for member in reader.members),
        )


def _name(text: str | None) -> str | None:
    return printable(text, _NAME_WIDTH) if text else None


def _model(judgement: Judgement) -> str | None:
    """The one that did most of the work, by the wire or else by the log. Clients ask a lesser one
    for titles and the like, so a reply counts for more with each tool that it calls.
    """
    counts: Counter[str] = Counter()
    for conversation in judgement.run.traffic.conversations.values():
        for reply, _ in conversation.replies:
            counts[reply.model] += 1 + len(reply.calls)
    del counts[""]
    if not counts:
        said = (case.logged.claim.exchange for case, _ in judgement.matcher.results.values())
        counts.update(exchange.model for exchange in said if exchange and exchange.model)
    return max(counts, key=counts.__getitem__, default=None)
