"""Print what opening TLS adds to a start, for docs/performance.md. Needs root."""

import argparse
import os
import resource
import tempfile
import threading
import time
from pathlib import Path
from statistics import quantiles

import onlooker
from bench.accuracy.clients import DRIVERS
from bench.accuracy.driver import PINNED, Site
from bench.accuracy.internet import mock_internet
from onlooker.scripted import Conversation, Turn, say

_CASES = {"off": "off", "a new binary": "auto", "seen before": "auto"}


def _cpu() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure(client: str, program: Path, tls: str) -> tuple[float, float]:
    """The time until the model is asked, and the CPU time of the whole run with its verdict."""
    asked = []

    def reply(conversation: Conversation) -> Turn:
        asked.append(time.monotonic())
        return say("Done.")

    with tempfile.TemporaryDirectory() as name, open(os.devnull, "w") as nowhere:
        top = Path(name)
        for folder in ("work", "home"):
            (top / folder).mkdir()
        (top / "task").write_text("Say that it is done.")
        with mock_internet([reply], top / "internet") as (model, trust):
            site = Site(top / "work", top / "home", model.url)
            command, own = DRIVERS[client].launch_as_installed(str(program), site)
            env = {"HOME": str(site.home), "TMPDIR": name, "PATH": "/usr/bin:/bin"} | trust | own
            threads, cpu, began = threading.enumerate(), _cpu(), time.monotonic()
            onlooker.run(
                command,
                out=top / "bundle",
                brief=top / "task",
                cwd=site.work,
                env=env,
                stdout=nowhere,
                stderr=nowhere,
                tls=tls,
            )
            for thread in {*threading.enumerate()} - {*threads}:
                thread.join(2)  # one waits for the recorder, whose CPU time counts only then
            return asked[0] - began, _cpu() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.tls", description=__doc__)
    parser.add_argument("--client", choices=DRIVERS, default="claude-code")
    parser.add_argument("--program", type=Path, default=PINNED / ".bin/claude")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    rounds = []
    with tempfile.TemporaryDirectory() as keys:
        os.environ["ONLOOKER_KEY_DIR"] = keys
        measure(options.client, options.program, "off")  # to load the files
        for number in range(options.rounds):
            Path(keys, "tls-functions.json").unlink(missing_ok=True)
            order = sorted(_CASES, key=lambda case: (case == "off") == number % 2)
            rounds.append({c: measure(options.client, options.program, _CASES[c]) for c in order})
    print("| Beside `--tls off` | Until the model is asked | CPU time of the run |\n|---|---|---|")
    for case in list(_CASES)[1:]:
        added = ([each[case][n] - each["off"][n] for each in rounds] for n in (0, 1))
        spreads = (quantiles(values, method="inclusive") for values in added)
        cells = (f"{middle:+.2f} s ({low:+.2f} to {high:+.2f})" for low, middle, high in spreads)
        print("|", " | ".join([case, *cells]), "|")


main()
