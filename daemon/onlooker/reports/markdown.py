"""A summary in Markdown, for a CI job's page or a pull request."""

import re

from onlooker.reports.report import Report, ReportEntry

_SIGNS = {"verified": "✅", "violated": "❌", "inconclusive": "⚠️"}
_LISTED = 50


def render(report: Report) -> str:
    lines = [f"## {_SIGNS[report.verdict]} Onlooker: {report.verdict}", ""]
    lines += [f"{report.headline[0].upper()}{report.headline[1:]}.", ""]
    if report.verdict == "inconclusive":
        lines += ["**This is not a pass.** The evidence has a hole that matters.", ""]
    lines += [f"Command: {code(report.command)}", ""]
    left_out = report.left_out
    for title, entries in ("Findings", report.findings), ("Gaps", report.gaps):
        if entries:
            lines += [f"### {title}", "", *map(_item, entries[:_LISTED]), ""]
            left_out += len(entries[_LISTED:])
    if left_out:
        lines += [f"And {left_out:,} more, which `onlooker verify --json` lists.", ""]
    masked = " It is a masked pack." * bool(report.result.custody.redaction)
    lines += [f"Rules: {code(report.rules)}", ""]
    lines += [f"Evidence: `{report.head[:16]}`, {report.custody}.{masked}", ""]
    return "\n".join(lines)


def code(line: str) -> str:
    """Escapes would not stop a site from making links, mentions and emoji. A code span does."""
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}"


def _item(entry: ReportEntry) -> str:
    label = "" if entry.severity == "gap" else f"**{entry.severity}** {code(entry.rule)}: "
    return f"- {label}{code(entry.text)}" + f" ({entry.where})" * bool(entry.where)
