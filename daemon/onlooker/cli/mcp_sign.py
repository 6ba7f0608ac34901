"""`onlooker mcp-sign`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from click import argument, command, option


@command(context_settings={"allow_interspersed_args": False})
@argument("argv", nargs=-1, metavar="-- SERVER...")
@option(
    "--key",
    type=Path,
    metavar="FILE",
    help="The private key, made on first use. [in your state folder]",
)
@option(
    "--nonce",
    metavar="VALUE",
    help="The nonce to sign, for a server outside the run. [the run's own]",
)
def mcp_sign(argv: Sequence[str], key: Path | None, nonce: str | None) -> None:
    """Run a stdio MCP server, and attach a signed receipt to each of its results.

    With no server, make the key and print where its public half is, for --receipt-key.
    """
    from onlooker.receipts import Signer
    from onlooker.receipts.wrapper import serve
    from onlooker.user_folders import state_folder

    key = key or state_folder(None) / "receipt.key"
    signer = Signer.from_file(key)
    if not argv:
        print(key.with_suffix(".pub"))
        return
    sys.exit(serve(argv, signer, nonce))
