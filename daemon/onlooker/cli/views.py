"""The commands that show a judged run."""

import contextlib
import csv
import json
import os
import sys
from pathlib import Path
from typing import Any

from click import IntRange, argument, command, option

from onlooker.cli import options
from onlooker.cli.bundle_options import INCONCLUSIVE, at, guarded, viewing
from onlooker.errors import UsageError
from onlooker.text import counted, printable


@command()
@options.bundle
@option("--html", type=Path, metavar="FILE", help="Write one file that works offline instead.")
@option(
    "--port",
    type=IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on loopback. [any free]",
)
@option("--no-open", is_flag=True, help="Only print the address.")
@viewing
def replay(bundle: Path, html: Path | None, port: int, no_open: bool, **given: Any) -> None:
    """Show a run in the browser: what its log claims, beside what happened."""
    import webbrowser

    from onlooker.api.views import Viewing, open_index
    from onlooker.bundle.pack import new_file
    from onlooker.views.page import offline
    from onlooker.views.page.document import write_offline
    from onlooker.views.page.server import ReplayServer

    if html and html.is_file() and html.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{html} exists and is not an HTML file: choose another name")
    with guarded() as progress:
        index = open_index(bundle, Viewing(**given), progress)
    if html:
        record = offline.record(index)
        with new_file(html, replace=True) as draft, draft.open("w", encoding="utf-8") as file:
            write_offline(record, file)
        left_out = record["run"]["summary"]["events_left_out"]
        notes = ["with its secrets" if given["reveal"] else "with secrets masked"]
        notes += [f"without {counted(left_out, 'routine event')}"] * bool(left_out)
        print(f"onlooker: wrote {printable(str(html))}, {' and '.join(notes)}", file=sys.stderr)
        return
    with ReplayServer(index, port) as server, contextlib.suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        print("onlooker: serving the replay until Ctrl-C", file=sys.stderr)
        # With no display, a browser for the terminal would take it over.
        has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if not no_open and has_display and sys.stdout.isatty():
            webbrowser.open(server.url)
        server.serve_forever()


@command()
@options.bundle
@argument("path")
@at
@viewing
@options.as_json
def blame(bundle: Path, path: str, at: float | None, as_json: bool, **given: Any) -> None:
    """Show which process and which tool call wrote each line of a file.

    The exit code is 3 if the record lacks some of the lines.
    """
    from onlooker.api import views
    from onlooker.views.terminal import blame_lines

    with guarded() as progress:
        rows = views.blame(bundle, path, views.Viewing(**given), at, progress)
    for line in map(json.dumps, rows) if as_json else blame_lines(rows):
        print(line)
    sys.stdout.flush()
    sys.exit(INCONCLUSIVE if any(row["text"] is None for row in rows) else 0)


@command()
@argument("first", type=options.BundlePlace())
@argument("second", type=options.BundlePlace())
@viewing
@options.as_json
def diff(first: Path, second: Path, as_json: bool, **given: Any) -> None:
    """Show how two runs of one task differ: verdicts, calls, programs, peers and files."""
    from onlooker.api.views import Viewing, open_index
    from onlooker.views import run_diff

    with guarded() as progress:
        indexes = [open_index(bundle, Viewing(**given), progress) for bundle in (first, second)]
        difference = run_diff.compare(*indexes)
    text = json.dumps(difference, indent=2) if as_json else "\n".join(run_diff.lines(difference))
    print(text, flush=True)


@command()
@options.bundle
@argument("sql")
@viewing
@options.as_json
@option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def query(bundle: Path, sql: str, as_json: bool, as_csv: bool, **given: Any) -> None:
    """Run a SELECT over a run's tables. `SELECT sql FROM sqlite_master` describes them."""
    from onlooker.api.views import Viewing, open_index
    from onlooker.views.query import select

    with guarded() as progress:
        rows = select(open_index(bundle, Viewing(**given), progress), sql)
        names, table = list(map(str, next(rows))), csv.writer(sys.stdout, lineterminator="\n")
        show = table.writerow if as_csv else lambda cells: print(*cells, sep="\t")
        if not as_json:
            show(list(map(printable, names)))
        for row in rows:
            if as_json:
                print(json.dumps(dict(zip(names, row, strict=True))))
            else:
                show([_cell(value, as_csv) for value in row])
    sys.stdout.flush()


def _cell(value: object, for_spreadsheet: bool) -> str:
    text = "" if value is None else printable(str(value))
    is_formula = for_spreadsheet and isinstance(value, str) and text.startswith(tuple("=+-@"))
    return "'" * is_formula + text


COMMANDS = (replay, blame, diff, query)
