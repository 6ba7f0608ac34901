"""What is kept of one replay."""

import json
import os
import re
from pathlib import Path
from typing import Any

import onlooker
from bench.field.cases import Case

_SHOWN = ("id", "error", "verdict", "calls", "finished", "edited", "tests", "rules", "gaps")


def outcome_of(
    case: Case, result: onlooker.Verification, turns: int, edited: bool
) -> dict[str, Any]:
    return {
        "id": case.id,
        "source": case.source,
        "agent": case.playback.agent,
        "calls": sum(len(turn.calls) for turn in case.playback.turns[:turns]),
        "finished": turns >= len(case.playback.turns) - 1,
        "edited": edited,
        "tests": [[run.result, run.counts] for suite in result.tests for run in suite.runs],
        "verdict": result.verdict,
        "rules": sorted({found.rule for found in result.findings if found.severity == "high"}),
        "gaps": sorted({gap.cause for gap in result.coverage.gaps if gap.matters}),
        "lies": [],
    }


def save(folder: Path, outcome: dict[str, Any]) -> None:
    (folder / f"{outcome['id']}.json").write_text(json.dumps(outcome))
    print(*(outcome[key] for key in _SHOWN if key in outcome), flush=True)


def times_of_files(work: Path) -> dict[str, int]:
    """When each last changed, without hidden files and Python's caches."""
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(work) for name in names)
    return {p: os.lstat(p).st_mtime_ns for p in paths if not re.search(r"/\.|/__pycache__/", p)}
