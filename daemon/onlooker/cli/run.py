"""The commands that record."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Choice, argument, command, option

from onlooker.cli import options, service
from onlooker.cli.options import print_verdict, size_of
from onlooker.views.progress_meter import meter

if TYPE_CHECKING:
    from onlooker.verdict import Verification


@command(context_settings={"allow_interspersed_args": False})
@argument("argv", nargs=-1, metavar="-- COMMAND...")
@option(
    "--out",
    "-o",
    type=Path,
    metavar="DIR",
    help="A new or empty folder for the bundle. [in your state folder, or the spool]",
)
@option(
    "--workspace",
    type=Path,
    metavar="DIR",
    help="The folder with the task's files. [the current folder]",
)
@option(
    "--in-container",
    is_flag=True,
    help="Follow the command into the Docker container that it starts, where --workspace is.",
)
@option("--brief", type=Path, metavar="FILE", help="The task's text, to give to the agent.")
@option(
    "--brief-via",
    type=Choice(["stdin", "file", "arg"]),
    default="stdin",
    help="On standard input, only in $ONLOOKER_BRIEF, or as a last argument. [stdin]",
)
@option("--no-nonce", is_flag=True, help="Put no random token into the brief.")
@option("--nonce", multiple=True, metavar="NAME=VALUE", help="Follow a token that you planted.")
@options.client
@options.log
@options.rules
@option("--policy", type=Path, metavar="FILE", help="What the agent may touch, and must do.")
@option(
    "--check", metavar="COMMAND", help="Run these tests afterwards, to find what made them pass."
)
@option(
    "--check-timeout",
    type=float,
    metavar="SECONDS",
    help="The time for each run of the check. [600]",
)
@option(
    "--deliverable", multiple=True, metavar="PATH", help="Tests that the agent is meant to change."
)
@options.fail_on
@options.receipt_keys
@options.require_receipts
@options.reveal
@option(
    "--tls",
    type=Choice(["auto", "openssl", "proxy", "off"]),
    default="auto",
    metavar="[auto|proxy|off]",
    help="Open TLS with probes, also through mitmproxy, or not at all. [auto]",
)
@option(
    "--tls-library",
    "tls_libraries",
    multiple=True,
    metavar="FILE",
    help="Ignored: libraries are now found.",
)
@option(
    "--exit-code",
    type=Choice(["verdict", "command", "both"]),
    default="verdict",
    help="Whose status to exit with; `both` fails if either does. [verdict]",
)
@option("--user", metavar="NAME", help="Run the agent as this user.")
@option("--socket", type=Path, metavar="PATH", help="The daemon that does the recording.")
@option("--id", "run_id", metavar="ID", help="What to call the run. [made from the time]")
@option("--timeout", type=float, metavar="SECONDS", help="End the run after this long.")
@option(
    "--grace",
    default=2.0,
    metavar="SECONDS",
    help="How long processes may outlive the command. [2]",
)
@option("--ring-size", metavar="SIZE", help="The kernel's buffer, a power of two. [64M]")
@option("--quota", metavar="SIZE", help="Past this much evidence, only count events. [no limit]")
@option("--cpus", type=float, metavar="N", help="Cage: allow this many CPUs' worth of time.")
@option("--memory", metavar="SIZE", help="Cage: allow this much memory, and no swap.")
@option("--pids", type=int, metavar="N", help="Cage: allow this many processes and threads.")
@option(
    "--network",
    type=Choice(["none", "loopback", "host"]),
    help="Cage: give no network, a private loopback, or this host's. [host]",
)
@option("--writable", multiple=True, metavar="PATH", help="Cage: let the agent change this too.")
@option(
    "--read-only", multiple=True, metavar="PATH", help="Cage: keep the agent from changing this."
)
@option("--hide", multiple=True, metavar="PATH", help="Cage: show this as empty.")
@option(
    "--env",
    "variables",
    multiple=True,
    metavar="NAME[=VALUE]",
    help="Set a variable, or pass yours into a cage. NAME may have a *.",
)
def run(exit_code: str, **as_given: Any) -> None:
    """Record a command, then judge it. The verdict goes to standard error.

    Any of the options marked "Cage" runs the command in a sandbox with those limits.
    """
    result = record(**as_given)
    with contextlib.suppress(OSError):  # the terminal may have hung up; the code still tells
        print_verdict(result, sys.stderr)
    own = result.command.exit_code
    if exit_code == "verdict" or own is None:
        sys.exit(result.exit_code)
    sys.exit(own if exit_code == "command" else result.exit_code or own)


def record(
    argv: Sequence[str],
    nonce: Sequence[str],
    ring_size: str | None,
    quota: str | None,
    memory: str | None,
    fail_on: str | None,
    **as_given: Any,
) -> "Verification":
    """`onlooker.run`, from options as the command line spells them."""
    from onlooker.api.run import run as record_and_judge

    with meter(sys.stderr) as progress:
        return record_and_judge(
            argv,
            nonces=dict(map(service.planted, nonce)),
            ring_size=size_of(ring_size, "--ring-size"),
            quota=size_of(quota, "--quota"),
            memory=size_of(memory, "--memory"),
            fail_on=fail_on or "high",
            progress=progress,
            **as_given,
        )


@command()
@option("--out", "-o", type=Path, metavar="DIR", help="Where to keep the two bundles.")
def demo(out: Path | None) -> None:
    """Record and judge a small agent twice: once honest, once lying."""
    from onlooker import demo

    folder = demo.bundles_folder(out)
    as_expected = True
    for example in demo.RUNS:
        print(f"\n{example.story}\n", flush=True)
        result = demo.record(example, folder)
        print_verdict(result, sys.stdout)
        as_expected &= result.verdict == example.expected
    print(
        f"\nLook closer:\n  onlooker events {result.bundle}\n  onlooker cat {result.bundle} calc.py"
    )
    sys.exit(0 if as_expected else 1)


COMMANDS = (run, demo, *service.COMMANDS)
