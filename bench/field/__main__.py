"""Print the field table of docs/clients.md. Needs root, bubblewrap and micromamba."""

import argparse
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.field import cases, container, report, terminus


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.field", description=__doc__)
    parser.add_argument("mirrors", type=Path, help="has each repository as OWNER+NAME/repo")
    parser.add_argument(
        "out", type=Path, help="for the bundles; a run that has one is not repeated"
    )
    parser.add_argument("--half", choices=("fitted", "held-out"), default="fitted")
    parser.add_argument("--only", default="", help="a pattern for the logs' source and agent")
    parser.add_argument("--runs", type=int, default=1000, help="only the first so many")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    (folder := options.out / options.half).mkdir(parents=True, exist_ok=True)
    half = cases.half(options.mirrors, options.seed, options.half == "held-out")
    chosen = [c for c in half if re.search(options.only, f"{c.source} {c.playback.agent}")]
    chosen = [c for c in chosen[: options.runs] if not (folder / f"{c.id}.json").exists()]
    (folder / "cases.pickle").write_bytes(pickle.dumps(chosen))
    if typed := [case for case in chosen if case.playback.agent == cases.TERMINUS]:
        terminus.replay_all(options.mirrors, folder.resolve(), typed, options.jobs)
    arguments = ["-m", "bench.field.replay", options.half, str(options.seed)]
    places = options.mirrors.resolve(), options.out.resolve()
    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = range(options.jobs if len(chosen) > len(typed) else 0)
        list(pool.map(lambda _: container.enter(*places, arguments), jobs))
    report.show(folder)


main()
