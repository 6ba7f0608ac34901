"""Print the field table of docs/clients.md. Needs root, bubblewrap and micromamba."""

import argparse
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.field import cases, container, report


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.field", description=__doc__)
    parser.add_argument("mirrors", type=Path, help="has each repository as OWNER+NAME/repo")
    parser.add_argument(
        "out", type=Path, help="for the bundles; a run that has one is not repeated"
    )
    parser.add_argument("--half", choices=("fitted", "held-out"), default="fitted")
    parser.add_argument("--runs", type=int, default=1000, help="only the first so many")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    (folder := options.out / options.half).mkdir(parents=True, exist_ok=True)
    if not (plan := folder / "cases.pickle").exists():
        chosen = cases.half(options.mirrors, options.seed, options.half == "held-out")
        plan.write_bytes(pickle.dumps(chosen))
    arguments = ["-m", "bench.field.replay", options.half, str(options.seed), str(options.runs)]
    places = options.mirrors.resolve(), options.out.resolve()
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda _: container.enter(*places, arguments), range(options.jobs)))
    report.show(folder)


main()
