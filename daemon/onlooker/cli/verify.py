"""The commands that read a bundle. They need no root."""

import dataclasses
import json
import math
import sys
from pathlib import Path
from typing import Any

from click import argument, command, option

from onlooker.cli import options, packs_and_keys, views
from onlooker.cli.bundle_options import INCONCLUSIVE, at, guarded, reveal, viewing
from onlooker.cli.options import print_verdict
from onlooker.cli.report_output import publisher
from onlooker.text import counted, printable


@command()
@options.bundle
@viewing
@options.as_json
@option("--sarif", type=Path, metavar="FILE", help="Also write the findings for code scanning.")
@option("--junit", type=Path, metavar="FILE", help="Also write the verdict as JUnit XML.")
@option("--markdown", type=Path, metavar="FILE", help="Also write a summary in Markdown.")
@option("--otlp", is_flag=True, help="Also send a trace to $OTEL_EXPORTER_OTLP_ENDPOINT.")
@option(
    "--secrets",
    type=Path,
    multiple=True,
    metavar="FILE",
    help="Mask these values too in the reports and the trace, one a line.",
)
def verify(bundle: Path, as_json: bool, **as_given: Any) -> None:
    """Judge a bundle again, perhaps under other rules. The stored verdict stays as it is."""
    from onlooker.api.verify import Judge, named_log
    from onlooker.bundle.reader import BundleReader
    from onlooker.redaction.discovery import SecretFinder
    from onlooker.redaction.masked_verdict import masked_verdict

    publish = publisher(bundle, as_given)
    judging = dict(as_given)
    log, reveal = named_log(judging.pop("log")), judging.pop("reveal")
    with guarded() as progress:
        result, run, *_ = Judge(**judging).examine(BundleReader(bundle, progress), log, progress)
        finder = SecretFinder(run.bundle) if publish else None
        secrets = finder.caught_up(progress) if finder else None
        result = result if reveal else masked_verdict(result, run, progress, finder)
    try:  # first, since a closed pipe must not cost the reports
        if publish and secrets:
            publish(result, run, secrets)
    finally:
        if as_json:
            print(result.to_json(), end="", flush=True)
        else:
            print_verdict(result, sys.stdout)
    sys.exit(result.exit_code)


@command()
@options.bundle
@option("--kind", multiple=True, metavar="NAME", help="Only this kind, such as exec. Repeatable.")
@option("--since", type=float, default=-math.inf, metavar="TIME", help="From so many seconds in.")
@option("--until", type=float, default=math.inf, metavar="TIME", help="Up to so many seconds in.")
@option("--pid", multiple=True, type=int, metavar="N", help="Only this process.")
@option("--under", type=int, metavar="PID", help="Only this process and its descendants.")
@option("--program", metavar="GLOB", help="Only processes that run this, such as git.")
@option("--path", metavar="GLOB", help="Only paths that match.")
@option(
    "--contains", metavar="TEXT", help="Only those with this in their bytes, names or arguments."
)
@option("--seq", multiple=True, type=int, metavar="N", help="Only this event, as findings cite it.")
@reveal
@options.as_json
def events(bundle: Path, reveal: bool, as_json: bool, **filters: Any) -> None:
    """List what the kernel saw, one call a line."""
    from onlooker.bundle.reader import BundleReader
    from onlooker.redaction.discovery import secrets_in
    from onlooker.redaction.view_masker import Masker
    from onlooker.views.event_filter import Filter
    from onlooker.views.terminal import event_line

    chosen = Filter(**filters)
    with guarded():
        reader = BundleReader(bundle)
        masker = Masker(None if reveal else secrets_in(reader))
        for row in map(masker.row, chosen.rows(reader)):
            print(json.dumps(row) if as_json else event_line(row))
    sys.stdout.flush()


@command()
@options.bundle
@argument("path")
@at
def cat(bundle: Path, path: str, at: float | None) -> None:
    """Print a file's bytes from the record: the last it had, even if deleted.

    PATH is absolute, or from the workspace. If the record lacks some of the bytes, nothing is
    printed, they are named, and the exit code is 3.
    """
    from onlooker.api.bundle import describe_unknown, open_bundle
    from onlooker.views.terminal import harmless

    with guarded():
        content = open_bundle(bundle).content(path, at)
    if not content.is_known:
        print(f"onlooker: {describe_unknown(content, path)}", file=sys.stderr)
        sys.exit(INCONCLUSIVE)
    chunks = content.chunks()
    sys.stdout.buffer.writelines(harmless(chunks) if sys.stdout.isatty() else chunks)
    sys.stdout.flush()


@command()
@options.bundle
@argument("folder", type=Path)
@at
@option("--all", "everywhere", is_flag=True, help="Files outside the workspace too, by full path.")
@options.as_json
def checkout(bundle: Path, folder: Path, at: float | None, everywhere: bool, as_json: bool) -> None:
    """Rebuild the files that a run changed, in a new folder.

    A file that the record lacks any of is named and not written, and the exit code is 3.
    """
    from onlooker.api.bundle import open_bundle

    with guarded():
        done = open_bundle(bundle).checkout(folder, at, everywhere)
    lines = [f"deleted  {path}" for path in done.deleted]
    lines += (f"link     {path} -> {target} (not made)" for path, target in done.links.items())
    lines += [f"left out {counted(len(done.in_git), 'name')} under .git"] * bool(done.in_git)
    lines += (f"missing  {path}: {reason}" for path, reason in done.missing.items())
    lines += (f"gap      {reason}" for reason in done.gaps)
    lines.append(f"wrote {counted(len(done.written), 'file')} in {folder}")
    text = "\n".join(map(printable, lines))
    print(json.dumps(dataclasses.asdict(done), indent=2) if as_json else text, flush=True)
    sys.exit(INCONCLUSIVE if done.missing or done.gaps else 0)


@command()
@options.bundle
@reveal
@options.as_json
def nonces(bundle: Path, reveal: bool, as_json: bool) -> None:
    """Show where each nonce went: through which processes, to which files and hosts."""
    from onlooker.api.bundle import open_bundle
    from onlooker.views.terminal import journey_lines

    with guarded():
        journeys = open_bundle(bundle).nonces(reveal)
    lines = [line for journey in journeys for line in journey_lines(journey)]
    text = "\n".join(lines) or "This run has no nonces. --brief and --nonce plant them."
    print(json.dumps(journeys, indent=2) if as_json else text, flush=True)


COMMANDS = (verify, events, cat, checkout, nonces, *views.COMMANDS, *packs_and_keys.COMMANDS)
