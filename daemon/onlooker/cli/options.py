"""Options and output that several commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click
from click import Context, Parameter, argument, option

from onlooker.errors import UsageError
from onlooker.units import size_in

if TYPE_CHECKING:
    from onlooker.verdict import Verification


class BundlePlace(click.Path):
    """A folder, a pack, or the URL of either, which is fetched. `Path` would collapse its `//`."""

    def __init__(self) -> None:
        super().__init__(readable=False)

    def convert(self, value: Any, param: Parameter | None, ctx: Context | None) -> Path:
        if not isinstance(value, str) or "://" not in value or (ctx and ctx.resilient_parsing):
            return Path(value)
        from onlooker.bundle.stores import fetched

        return fetched(value)


bundle = argument("bundle", type=BundlePlace())
client = option(
    "--client",
    metavar="NAME",
    help="The agent's client, or `none` to apply only the rules. [detected]",
)
log = option("--log", type=Path, metavar="PATH", help="The client's log. [detected]")
rules = option(
    "--rules", multiple=True, metavar="PACK_OR_PATH", help="Add these rules. Repeatable."
)
fail_on = option(
    "--fail-on",
    metavar="SEVERITY",
    help="The lowest severity that fails: note, low, high or critical. [the run's, or high]",
)
receipt_keys = option(
    "--receipt-key",
    "receipt_keys",
    multiple=True,
    metavar="FILE",
    help="Trust MCP receipts that this public key signed.",
)
require_receipts = option(
    "--require-receipts",
    multiple=True,
    metavar="GLOB",
    help="MCP tools whose results must be signed.",
)
reveal = option("--reveal", is_flag=True, help="Show secrets, which are otherwise masked.")
as_json = option("--json", "as_json", is_flag=True, help="Print JSON.")


def size_of(text: str | None, flag: str) -> int | None:
    if text is None:
        return None
    if (size := size_in(text)) is None:
        raise UsageError(f"{flag} must be a size such as 64M or 2G, not {text!r}")
    return size


def print_verdict(result: "Verification", stream: TextIO) -> None:
    from onlooker.views.terminal import verdict_text

    colour = stream.isatty() and not os.environ.get("NO_COLOR")
    print(verdict_text(result, colour), end="", file=stream, flush=True)
