"""`onlooker scan`."""

import json
import signal
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from click import IntRange, argument, command, option

from onlooker.cli import options
from onlooker.cli.bundle_options import memory_cap, policy, reveal, trust
from onlooker.errors import UsageError
from onlooker.text import printable

_ON_A_TERMINAL, _IN_A_LOG = 0.2, 10.0


@command()
@argument("archive")
@option(
    "--out",
    "-o",
    default="scan.jsonl",
    metavar="FILE",
    help="The table, as .jsonl or .parquet. [scan.jsonl]",
)
@options.rules
@policy
@options.fail_on
@options.client
@options.receipt_keys
@options.require_receipts
@trust
@reveal
@option(
    "--workers",
    type=IntRange(1, 1024),
    metavar="N",
    help="How many processes judge at once. [one a core]",
)
@option("--scheduler", metavar="ADDRESS", help="Judge on this Dask cluster, as tcp://HOST:8786.")
@option("--fresh", is_flag=True, help="Start again, in place of what --out holds.")
@options.as_json
def scan(
    archive: str,
    out: str,
    workers: int | None,
    scheduler: str | None,
    fresh: bool,
    as_json: bool,
    **judging: Any,
) -> None:
    """Judge every bundle below a folder or a URL, into a table and a summary.

    The same command resumes a scan, and adds the bundles that are new. The exit code is 1 if any
    run is violated, and else 3 if any is inconclusive or could not be judged.
    """
    from onlooker.fleet import scan, summary
    from onlooker.fleet.dask_pool import DaskPool
    from onlooker.fleet.worker import ScanSettings
    from onlooker.fleet.worker_pool import LocalPool, usable_cores

    if workers and scheduler is not None:
        raise UsageError("--workers is for local processes, so it does not go with --scheduler")
    if scheduler == "":
        raise UsageError("--scheduler needs an address, such as tcp://HOST:8786")
    if "://" in out:
        raise UsageError("--out must be a local file, since the scan keeps its state beside it")
    settings, table, report = ScanSettings.of(**judging), Path(out), _ProgressLine(sys.stderr)
    local = partial(LocalPool, size=workers or usable_cores(), memory=memory_cap()[1])
    start_pool = partial(DaskPool, address=scheduler) if scheduler else local
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        result = scan.scan(archive, table, settings, start_pool, fresh, report.show)
    except (KeyboardInterrupt, SystemExit):
        report.say(f"stopped; the same command{', without --fresh,' * fresh} resumes the scan")
        raise
    finally:
        report.clear()
    report.say(f"wrote {table} and {scan.summary_file(table)}")
    print(json.dumps(result, indent=2) if as_json else "\n".join(summary.lines(result)), flush=True)
    sys.exit(summary.exit_code(result))


class _ProgressLine:
    """One line that a terminal redraws, or a line now and then for a log."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._is_live = stream, stream.isatty()
        self._interval = _ON_A_TERMINAL if self._is_live else _IN_A_LOG
        self._due = time.monotonic() + self._interval
        self._start: tuple[float, int] | None = None

    def show(self, task: str, done: int, total: int) -> None:
        now = time.monotonic()
        if total and not self._start:
            self._start = now, done
            self.say(f"{total - done:,} to judge" + f", and {done:,} judged before" * bool(done))
        if now < self._due:
            return
        self._due = now + self._interval
        text = f"{task}: {done:,}"
        if self._start:
            text += f" of {total:,}"
            if rate := (done - self._start[1]) / max(now - self._start[0], 1e-3):
                minutes, seconds = divmod(round((total - done) / rate), 60)
                text += f", {rate:,.1f} a second, {minutes}:{seconds:02} left"
        self.say(text, end="" if self._is_live else "\n")

    def say(self, text: str, end: str = "\n") -> None:
        self.clear()
        print(f"onlooker: {printable(text)}", end=end, file=self._stream, flush=True)

    def clear(self) -> None:
        if self._is_live:
            print("\r\x1b[K", end="", file=self._stream, flush=True)
