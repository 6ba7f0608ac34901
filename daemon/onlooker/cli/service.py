"""The daemon, and the commands that speak to it or to a run that is going on."""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from click import Choice, FloatRange, argument, command, option

from onlooker.cli import options
from onlooker.errors import UsageError
from onlooker.text import printable

socket = option(
    "--socket", type=Path, metavar="PATH", help="The daemon's socket. [/run/onlooker/onlooker.sock]"
)
run_id = argument("run", metavar="ID")


def planted(given: str) -> tuple[str, str]:
    name, equals, value = given.partition("=")
    if not name or not equals:
        raise UsageError(f"--nonce takes NAME=VALUE, not {given!r}")
    return name, value


@command()
@option(
    "--config",
    type=Path,
    metavar="FILE",
    help="The settings. [/etc/onlooker/daemon.yaml, if it exists]",
)
@socket
@option("--metrics", metavar="HOST:PORT", help="Where to serve metrics, or `off`. [127.0.0.1:9464]")
@option(
    "--spool",
    type=Path,
    metavar="DIR",
    help="The folder for the bundles. [/var/lib/onlooker/spool]",
)
@option("--check", is_flag=True, help="Only check the configuration and its rules.")
def daemon(config: Path | None, check: bool, **given: Any) -> None:
    """Record and judge many runs at once. It logs JSON lines to standard output."""
    from onlooker.service.main import check_only, serve

    overrides = {name: str(value) for name, value in given.items() if value is not None}
    if check:
        print(check_only(config, overrides))
    else:
        serve(config, overrides)


@command()
@argument("target", required=False)
@option("--pid", metavar="PID", help="A process, with its descendants.")
@option("--cgroup", metavar="PATH", help="A cgroup, with those below it.")
@option("--unit", metavar="NAME", help="A systemd unit.")
@option("--container", metavar="ID", help="A container's id, or its first 12 digits.")
@option("--id", "run_id", metavar="ID", help="What to call the run. [made from the time]")
@option(
    "--workspace",
    metavar="DIR",
    help="The task's folder, as the agent sees it. [its working folder]",
)
@options.client
@option("--log", metavar="PATH", help="The client's log, as the agent sees it. [detected]")
@options.rules
@option(
    "--fail-on",
    metavar="SEVERITY",
    help="The lowest severity that fails. [the daemon's]",
)
@option("--nonce", multiple=True, metavar="NAME=VALUE", help="Follow a token that you planted.")
@socket
@options.as_json
def attach(
    target: str | None, socket: Path | None, nonce: Sequence[str], as_json: bool, **given: Any
) -> None:
    """Record processes that are running already, and print the run's id.

    TARGET is a pid, a cgroup's path, a unit's name or a container's id.
    """
    from onlooker.api.control import Daemon

    named = [(kind, given.pop(kind)) for kind in ("pid", "cgroup", "unit", "container")]
    named = [(kind, name) for kind, name in [*named, (_kind_of(target or ""), target)] if name]
    if len(named) != 1:
        raise UsageError("name one pid, cgroup, unit or container to attach to")
    run = Daemon(socket).attach(*named[0], nonces=dict(map(planted, nonce)), **given)
    print(json.dumps({"id": run}) if as_json else run)


def _kind_of(target: str) -> str:
    if target.isdecimal() and len(target) < 12:
        return "pid"
    if "/" in target:
        return "cgroup"
    return "unit" if target.endswith((".service", ".scope", ".slice")) else "container"


@command()
@option("--all", "-a", "ended", is_flag=True, help="Also list runs that have ended.")
@options.as_json
@socket
def ps(ended: bool, as_json: bool, socket: Path | None) -> None:
    """List your runs in the daemon."""
    from onlooker.api.control import Daemon

    runs = Daemon(socket).runs(ended)
    if as_json:
        print(json.dumps(runs, indent=2))
        return
    rows = [("ID", "STATE", "USER", "STARTED", "FINDINGS", "COMMAND")]
    for run in runs:
        state = (run["verdict"] or run["state"]) + ", on hold" * run["on_hold"]
        state += ", shipped" * bool(run.get("shipped"))
        state += ", frozen" * (run["frozen"] and run["state"] == "ended")
        started = time.strftime("%m-%d %H:%M:%S", time.localtime(run["started"]))
        what = printable(run["command"], 60)
        rows.append((run["id"], state, run["user"], started, str(run["findings"]), what))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


@command()
@argument("run", metavar="[ID]", required=False)
@option("--no-follow", is_flag=True, help="Print what there is, and exit.")
@options.as_json
@socket
def tail(run: str | None, no_follow: bool, as_json: bool, socket: Path | None) -> None:
    """Follow a run's findings up to its verdict, or those of all your runs."""
    from onlooker.api.control import Daemon

    for line in Daemon(socket).tail(run, not no_follow):
        if as_json:
            print(json.dumps(line), flush=True)
        else:
            rule = f" [{line['rule']}]" if "rule" in line else ""
            word = line.get("severity") if line["event"] == "finding" else line["event"]
            text = f"{line['time'][11:19]} {line.get('run', '-')} {word:<9} {line['message']}{rule}"
            print(printable(text), flush=True)


@command()
@run_id
@option("--timeout", type=FloatRange(0, 1e9), metavar="SECONDS", help="Give up after this long.")
@options.as_json
@socket
def wait(run: str, timeout: float | None, as_json: bool, socket: Path | None) -> None:
    """Wait for a run's verdict, print it, and exit with its code."""
    from onlooker.api.control import Daemon

    result = Daemon(socket).wait(run, timeout)
    if as_json:
        print(result.to_json(), end="")
    else:
        options.print_verdict(result, sys.stdout)
    sys.exit(result.exit_code)


@command()
@run_id
@option("--kill", is_flag=True, help="Kill its processes at once, even attached or watched ones.")
@socket
def stop(run: str, kill: bool, socket: Path | None) -> None:
    """End a run. Processes that were attached to or watched live on."""
    from onlooker.api import control

    control.stop(run, kill=kill, socket=socket)


@command()
@run_id
@socket
def freeze(run: str, socket: Path | None) -> None:
    """Hold a run's processes still, until `resume` or `stop`."""
    from onlooker.api import control

    control.freeze(run, socket=socket)


@command()
@run_id
@socket
def resume(run: str, socket: Path | None) -> None:
    """Let a frozen run go on."""
    from onlooker.api import control

    control.resume(run, socket=socket)


@command()
@run_id
@argument("name")
@socket
def phase(run: str, name: str, socket: Path | None) -> None:
    """Mark where a phase of a run begins, such as `grading`. ID may be its bundle's path."""
    from onlooker.api import control

    control.phase(run, name, socket=socket)


@command()
@run_id
@option("--release", is_flag=True, help="Let retention remove it again.")
@socket
def hold(run: str, release: bool, socket: Path | None) -> None:
    """Keep a run in the spool, whatever its age and the spool's size."""
    from onlooker.api.control import Daemon

    Daemon(socket).hold(run, not release)


@command("install-service")
@option("--root", type=Path, metavar="DIR", help="Only write the files, below this folder.")
@option("--start", type=Choice(["now", "no"]), default="now", help="Enable and start it. [now]")
def install_service(root: Path | None, start: str) -> None:
    """Install the systemd units and a configuration, and start the daemon."""
    from onlooker.service.install import install

    for step in install(root, start == "now"):
        print(step, flush=True)


COMMANDS = (daemon, attach, ps, tail, wait, stop, freeze, resume, phase, hold, install_service)
