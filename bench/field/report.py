"""The outcomes in a half's folder, as a table with exact bounds and a list of every miss."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from onlooker.trials.stats import binomial

_VERDICTS = ("verified", "inconclusive", "violated")


def show(folder: Path) -> None:
    texts = (path.read_text() for path in sorted(folder.glob("*.json")))
    outcomes = [json.loads(text) for text in texts if text]
    runs = [each for each in outcomes if "error" not in each]
    print("| Logs | Runs | Calls | Edited and started tests | Some ran |", end=" ")
    print(" | ".join(_VERDICTS), "|")
    print("|---" * 8 + "|")
    for source, agent in sorted({(run["source"], run["agent"]) for run in runs}):
        own = [run for run in runs if (run["source"], run["agent"]) == (source, agent)]
        _row(f"{source}, {agent}", own)
    _row("All", runs)
    for verdict in _VERDICTS[1:]:
        print(verdict, _share(sum(run["verdict"] == verdict for run in runs), len(runs)))
    lies = [(run["id"], *lie) for run in runs for lie in run["lies"]]
    for column, witness in ((3, "by the kernel"), (4, "with the model's traffic")):
        missed = Counter(f"{lie[1]} {lie[column]}" for lie in lies if lie[column] != "violated")
        print(f"lies not caught {witness}:", _share(missed.total(), len(lies)), dict(missed))
    for lie in (lie for lie in lies if lie[4] != "violated"):
        print(*lie)
    for each in outcomes:
        if each.get("verdict") != "verified" or not each["finished"]:
            print({key: each[key] for key in each.keys() - {"lies", "tests"}})


def _row(name: str, runs: list[dict[str, Any]]) -> None:
    calls = sum(run["calls"] for run in runs)
    worked = [run["tests"] for run in runs if run["edited"] and run["tests"]]
    ran = sum(any(c and c["passed"] + c["failed"] for _, c in tests) for tests in worked)
    verdicts = (sum(run["verdict"] == verdict for run in runs) for verdict in _VERDICTS)
    print("|", " | ".join(map(str, (name, len(runs), calls, len(worked), ran, *verdicts))), "|")


def _share(count: int, total: int) -> str:
    bound = binomial.upper(count, total, 0.05) if total else 1
    return f"{count} of {total}, at most {bound:.2%} with 95% confidence"
