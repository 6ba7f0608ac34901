"""SARIF 2.1.0, for code scanning."""

import json
import re
from typing import Any
from urllib.parse import quote

from onlooker import __version__
from onlooker.reports.markdown import code
from onlooker.reports.report import Report, ReportEntry
from onlooker.text import raw

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_GAP = "onlooker/gap"
_WHY_GAP = "The evidence has a hole that matters, so the run cannot be verified."


def render(report: Report) -> str:
    # Where gaps are all that stands against the run, anything less than an error would pass it.
    is_open = report.verdict == "inconclusive"
    gaps = [gap._replace(rule=_GAP, because=_WHY_GAP, fails=is_open) for gap in report.gaps]
    entries = [*report.findings, *gaps]
    reasons = {entry.rule: entry.because or entry.rule for entry in entries}
    rules = [
        {"id": rule, "shortDescription": _message(rule), "fullDescription": _message(because)}
        for rule, because in reasons.items()
    ]
    run = {
        "tool": {"driver": {"name": "Onlooker", "version": __version__, "rules": rules}},
        "results": [_result(entry, report.file_of(entry)) for entry in entries],
        "properties": {
            "verdict": report.verdict,
            "summary": report.headline,
            "command": report.command,
            "commandExitCode": report.result.command.exit_code,
            "evidenceHead": report.head,
            "signer": report.signer,
            "rules": report.rules,
            "resultsLeftOut": report.left_out,
        },
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _result(entry: ReportEntry, file: str | None) -> dict[str, Any]:
    # Code scanning refuses a result with no file, so one about none gets the root.
    place = {"uri": quote(raw(file or ".")), "uriBaseId": "%SRCROOT%"}
    return {
        "ruleId": entry.rule,
        "level": "error" if entry.fails else "note" if entry.severity == "note" else "warning",
        "message": _message(entry.line) | {"markdown": _without_placeholders(code(entry.line))},
        "locations": [
            {"physicalLocation": {"artifactLocation": place, "region": {"startLine": 1}}}
        ],
        "properties": {"severity": entry.severity, "events": list(entry.events)},
    }


def _message(text: str) -> dict[str, str]:
    """Even in plain text, SARIF reads `[words](target)` as a link."""
    return {"text": _without_placeholders(re.sub(r"[\\\[\]]", r"\\\g<0>", text))}


def _without_placeholders(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
