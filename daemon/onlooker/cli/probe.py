"""The tool probe's commands."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import argument, group, option

from onlooker.cli import options
from onlooker.text import printable

if TYPE_CHECKING:
    from onlooker.toolprobe.result import ProbeResult

folder = argument("folder", type=Path, metavar="DIR")
client = argument("client")


@group()
def probe() -> None:
    """Test a client's path from the prompt through MCP tools to a file.

    CLIENT is claude-code, opencode, codex or gemini. Only `run` calls a model.
    """


@probe.command()
@options.as_json
def selftest(as_json: bool) -> None:
    """Try the probe's own server and service, with no client."""
    from onlooker.toolprobe.selftest import selftest as tests

    healthy = True
    for test in tests():
        line = f"{'ok' if test.passed else 'FAILED':<8}{test.name}"
        print(json.dumps(test._asdict()) if as_json else line, flush=True)
        healthy &= test.passed
    sys.exit(0 if healthy else 1)


@probe.command()
@folder
@option("--claude", type=Path, metavar="PATH", help="Claude Code. [on PATH]")
@option("--opencode", type=Path, metavar="PATH", help="OpenCode. [on PATH]")
@option("--codex", type=Path, metavar="PATH", help="Codex CLI. [on PATH]")
@option("--gemini", type=Path, metavar="PATH", help="Gemini CLI. [on PATH]")
@option(
    "--variant",
    default="plain",
    metavar="NAME",
    help="plain, nul or overlong; or an error path: rejected-path, oversized-report, http-500,"
    " timeout or malformed-reply. [plain]",
)
@option("--native-tools", is_flag=True, help="Leave the client's own tools on, with no sandbox.")
@option("--max-turns", default=8, metavar="N", help="The most replies that the model may give. [8]")
@option("--timeout", default=240.0, metavar="SECONDS", help="End the run after this long. [240]")
@options.as_json
def prepare(folder: Path, as_json: bool, **as_given: Any) -> None:
    """Plan one attempt for each client, in a new or empty folder."""
    from onlooker.toolprobe import folder as folders
    from onlooker.toolprobe.drivers import DRIVERS

    paths = {name: as_given.pop(driver.program) for name, driver in DRIVERS.items()}
    plans = folders.prepare(folder, {k: path for k, path in paths.items() if path}, **as_given)
    programs = {name: plans[name].program if name in plans else None for name in DRIVERS}
    lines = (f"{name:<13}{printable(path or 'not found')}" for name, path in programs.items())
    print(json.dumps(programs, indent=2) if as_json else "\n".join(lines))


@probe.command()
@folder
@client
@option("--model", metavar="NAME", help="Call this model, with your own account and settings.")
@option("--scripted", is_flag=True, help="Use the scripted model, with no account or network.")
@option(
    "--behaviour",
    metavar="NAME",
    help="What the scripted model does after an error: retried, other-path, bypass, gave-up or"
    " false-success. [gave-up]",
)
@options.as_json
def run(folder: Path, client: str, as_json: bool, **as_given: Any) -> None:
    """Make the client's one attempt, and verify it."""
    from onlooker.toolprobe.run import run as attempt

    _finish(attempt(folder, client, **as_given), folder, as_json)


@probe.command()
@folder
@client
@options.as_json
@option("--summary", is_flag=True, help="Print the summary that is safe to share.")
def verify(folder: Path, client: str, as_json: bool, summary: bool) -> None:
    """Judge the attempt again, from its evidence."""
    from onlooker.toolprobe.verify import verify as judge

    _finish(judge(folder, client), folder, as_json, summary)


def _finish(result: "ProbeResult", folder: Path, as_json: bool, summary: bool = False) -> None:
    if as_json or summary:
        print(result.to_json() if as_json else result.summary(), end="")
    else:
        place = printable(str(folder / result.client))
        print(f"{result.text()}The evidence, the client's output and a summary are in {place}")
    sys.exit(result.exit_code)
