"""A scan's table in short: by verdict, rule, client and model."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from onlooker.fleet.rows import ERROR
from onlooker.text import counted, printable
from onlooker.verdict import EXIT_CODES, SEVERITIES

FORMAT = 1
_VERDICTS = (*EXIT_CODES, ERROR)
_MOST_GROUPS, _OTHERS = 1000, "(others)"
"""An agent can make up the name of its model, and a bundle's policy those of its rules."""
_SHOWN, _SHOWN_ERRORS = 20, 5


@dataclass
class _Group:
    verdicts: Counter[str] = field(default_factory=Counter)
    rules: Counter[str] = field(default_factory=Counter)


def summarise(archive: str, rows: Iterable[str], other_files: int) -> dict[str, Any]:
    verdicts: Counter[str] = Counter()
    runs: Counter[str] = Counter()
    findings: Counter[str] = Counter()
    severities: dict[str, str] = {}
    groups: dict[str, dict[str | None, _Group]] = {
        column: defaultdict(_Group) for column in ("client", "model")
    }
    errors: list[dict[str, str]] = []
    gaps: Counter[str] = Counter()
    for row in map(json.loads, rows):
        verdicts[row["verdict"]] += 1
        if row["verdict"] == ERROR:
            if len(errors) < _SHOWN_ERRORS:
                errors.append({"bundle": row["bundle"], "error": row["error"]})
            continue
        if row["verdict"] == "inconclusive" and row["gaps"]:
            gaps[_bounded(row["gaps"][0], gaps)] += 1
        fired = set()
        for finding in row["findings"]:
            fired.add(rule := _bounded(finding["rule"], severities))
            findings[rule] += finding["count"]
            both = finding["severity"], severities.get(rule, SEVERITIES[0])
            severities[rule] = max(both, key=SEVERITIES.index)
        runs.update(fired)
        for column, known in groups.items():
            group = known[_bounded(row[column], known)]
            group.verdicts[row["verdict"]] += 1
            group.rules.update(fired)
    return {
        "format": FORMAT,
        "archive": printable(archive),
        "bundles": verdicts.total(),
        "verdicts": {name: verdicts[name] for name in _VERDICTS},
        "by_rule": [
            {"rule": rule, "severity": severities[rule], "runs": count, "findings": findings[rule]}
            for rule, count in _ranked(runs)
        ],
        **{f"by_{column}": _listed(column, known) for column, known in groups.items()},
        "by_gap": [{"gap": gap, "runs": count} for gap, count in _ranked(gaps)],
        "first_errors": errors,
        "other_files": other_files,
    }


def _bounded(name: Any, known: dict[Any, Any]) -> Any:
    return name if name in known or len(known) < _MOST_GROUPS else _OTHERS


def _ranked(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def _listed(column: str, groups: dict[str | None, _Group]) -> list[dict[str, Any]]:
    ranked = sorted(groups.items(), key=lambda item: (-item[1].verdicts.total(), item[0] or ""))
    return [
        {
            column: name,
            "runs": group.verdicts.total(),
            **{verdict: group.verdicts[verdict] for verdict in EXIT_CODES},
            "rules": dict(_ranked(group.rules)),
        }
        for name, group in ranked
    ]


def exit_code(summary: dict[str, Any]) -> int:
    """A bundle that could not be judged is a hole in the scan, as a gap is in a run."""
    verdicts = summary["verdicts"]
    if verdicts["violated"]:
        return EXIT_CODES["violated"]
    return EXIT_CODES["inconclusive" if verdicts["inconclusive"] or verdicts[ERROR] else "verified"]


def lines(summary: dict[str, Any]) -> Iterator[str]:
    verdicts = summary["verdicts"]
    parts = [f"{verdicts[name]:,} {name}" for name in EXIT_CODES]
    parts += [f"{verdicts[ERROR]:,} not judged"] * bool(verdicts[ERROR])
    yield f"{counted(summary['bundles'], 'bundle')} in {summary['archive']}: {', '.join(parts)}"
    yield from _table(summary["by_rule"], ("rule", "severity"), ("runs", "findings"))
    for column in ("client", "model"):
        yield from _table(summary[f"by_{column}"], (column,), ("runs", *EXIT_CODES))
    yield from _table(summary["by_gap"], ("gap",), ("runs",))
    if errors := summary["first_errors"]:
        yield from ("", "NOT JUDGED")
        for each in errors:
            place, cause = each["bundle"], each["error"]
            yield cause if place in cause else f"{place}: {cause}"
        if more := verdicts[ERROR] - len(errors):
            yield f"and {more:,} more"
    if others := summary["other_files"]:
        yield from ("", f"Passed over: {counted(others, 'file')} not named *.onlooker.")


def _table(
    rows: list[dict[str, Any]], names: Sequence[str], numbers: Sequence[str]
) -> Iterator[str]:
    if not rows:
        return
    cells = [[key.upper() for key in (*names, *numbers)]]
    for row in rows[:_SHOWN]:
        cells.append(
            [*(row[key] or "(unknown)" for key in names), *(f"{row[k]:,}" for k in numbers)]
        )
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    yield ""
    for line in cells:
        yield "  ".join(
            cell.ljust(width) if index < len(names) else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
    if len(rows) > _SHOWN:
        yield f"and {len(rows) - _SHOWN:,} more"
