"""The commands that hand evidence on, and those for the keys that seal it."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import argument, command, group, option

from onlooker.cli import options
from onlooker.cli.bundle_options import guarded, trust, viewing
from onlooker.errors import UsageError
from onlooker.text import printable

if TYPE_CHECKING:
    from onlooker.views.index.reader import Index

_personal = option("--personal", is_flag=True, help="Use your own key, not the host's.")


@command()
@options.bundle
@option(
    "--out",
    "-o",
    type=Path,
    metavar="FILE",
    help="The file to write. [BUNDLE.onlooker, in the current folder]",
)
@trust
@option("--reveal", is_flag=True, help="Keep the secrets, and the recorder's own seal.")
@options.as_json
def pack(bundle: Path, out: Path | None, trust: Sequence[str], reveal: bool, as_json: bool) -> None:
    """Make a bundle into one file, with its secrets masked. Every reading command accepts it."""
    from onlooker.api.masked_pack import PackOptions, write_redacted
    from onlooker.api.views import Viewing
    from onlooker.bundle.pack import SUFFIX, write_pack

    out = out or Path(bundle.resolve().name.removesuffix(SUFFIX) + SUFFIX)
    with guarded() as progress:
        reader = (viewing := Viewing(trust=trust)).open(bundle, progress)
        if reveal or (reader.seal and reader.seal.redaction):
            write_pack(reader.members, out)
            seal = reader.seal
        else:
            seal = write_redacted(reader, out, viewing, PackOptions(), progress)
    print(json.dumps({"files": [str(out)]}) if as_json else printable(str(out)), flush=True)
    if seal and seal.redaction:
        _note(f"its secrets are masked; to judge it elsewhere: --trust {seal.signer}")
    else:
        _note("it holds the run's API keys and account details")


@command()
@options.bundle
@option("--sqlite", type=Path, metavar="FILE", help="The tables that `query` reads.")
@option("--perfetto", type=Path, metavar="FILE", help="A JSON trace for ui.perfetto.dev.")
@option(
    "--redact", type=Path, metavar="FILE", help="A signed copy of the bundle, with secrets masked."
)
@option("--withhold", multiple=True, metavar="GLOB", help="With --redact: mask these files too.")
@option(
    "--secrets",
    type=Path,
    multiple=True,
    metavar="FILE",
    help="With --redact: mask these values too, one a line.",
)
@options.as_json
@viewing
def export(
    bundle: Path,
    sqlite: Path | None,
    perfetto: Path | None,
    redact: Path | None,
    withhold: Sequence[str],
    secrets: Sequence[Path],
    as_json: bool,
    **given: Any,
) -> None:
    """Write a run as a database, as a trace, or as evidence without its secrets."""
    from onlooker.api.masked_pack import PackOptions, listed_secrets, write_redacted
    from onlooker.api.views import Viewing, open_index
    from onlooker.bundle.pack import check_new
    from onlooker.redaction.masked_judgement import account_of
    from onlooker.views.terminal import redaction_lines

    if not (outs := [out for out in (sqlite, perfetto, redact) if out]):
        raise UsageError("give --sqlite FILE, --perfetto FILE or --redact FILE")
    if (withhold or secrets) and not redact:
        raise UsageError("--withhold and --secrets need --redact FILE")
    if redact and (given["reveal"] or len(outs) > 1):
        raise UsageError("--redact goes alone: export the other forms from the file that it writes")
    for out in outs:
        check_new(out)
    written: dict[str, Any] = {"files": [str(out) for out in outs]}
    viewing, values = Viewing(**given), [each for path in secrets for each in listed_secrets(path)]
    with guarded() as progress:
        if redact:
            chosen = PackOptions(withhold, values, hides_host=True)
            seal = write_redacted(viewing.open(bundle, progress), redact, viewing, chosen, progress)
            assert seal.redaction
            written |= {"signer": seal.signer, "redaction": account_of(seal.redaction)}
        else:
            _convert(open_index(bundle, viewing, progress), sqlite, perfetto)
    if as_json:
        print(json.dumps(written, indent=2), flush=True)
    elif redact:
        print(f"onlooker: wrote {printable(str(redact))}, signed by your key {written['signer']}")
        print("\n".join(redaction_lines(written["redaction"])), flush=True)


def _convert(index: "Index", sqlite: Path | None, trace: Path | None) -> None:
    from onlooker.bundle.pack import new_file
    from onlooker.views import perfetto

    if sqlite:
        with new_file(sqlite) as draft:
            index.copy_to(draft)
    if trace:
        with new_file(trace) as draft, draft.open("w", encoding="utf-8") as file:
            perfetto.write(index, file)


@group()
def keys() -> None:
    """List, export, trust and rotate the keys that seal bundles."""


@keys.command("list")
@options.as_json
def list_keys(as_json: bool) -> None:
    """Show the public keys that this host and you hold."""
    from onlooker.bundle.keyring import listing

    rows = listing()
    lines = [f"{row['id']}  {row['owner']:<8}  {row['state']:<7}  {row['since']}" for row in rows]
    text = "\n".join(lines) or "There are no keys yet. The first run makes the host's."
    print(json.dumps(rows, indent=2) if as_json else text, flush=True)


@keys.command("export")
@argument("key", required=False)
@_personal
def export_key(key: str | None, personal: bool) -> None:
    """Print a public key, for --trust: the current one, or the one whose id begins so."""
    from onlooker.bundle.keyring import public_key

    print(public_key(key, personal), flush=True)


@keys.command("trust")
@argument("file", type=Path)
def trust_key(file: Path) -> None:
    """Trust the bundles that this public key seals, for every user of this host. It needs root."""
    from onlooker.bundle import keyring

    print(keyring.trust(file), flush=True)


@keys.command()
@_personal
@options.as_json
def rotate(personal: bool, as_json: bool) -> None:
    """Seal with a new key from now on. The old private key is destroyed. Its seals still hold."""
    from onlooker.bundle.host_key import key_folder, personal_folder
    from onlooker.bundle.host_key import rotate as replace

    key = replace(personal_folder() if personal else key_folder())
    print(json.dumps({"id": key}) if as_json else key, flush=True)


def _note(text: str) -> None:
    print(f"onlooker: {text}", file=sys.stderr)


COMMANDS = (pack, export, keys)
