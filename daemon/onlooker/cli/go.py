"""The command that verifies Go code."""

import sys
from pathlib import Path
from typing import Any

from click import argument, command, option

from onlooker.cli import options
from onlooker.errors import UsageError


@command("check-go")
@argument("folder", type=Path, default=".", metavar="[DIR]")
@option("--spec", type=Path, metavar="FILE", help="What the code must do, and may cost.")
@option("--init", is_flag=True, help="Draft a spec for DIR: into --spec, or to standard output.")
@option("--out", "-o", type=Path, metavar="DIR", help="A new bundle. [in your state folder]")
@option("--seed", metavar="HEX", help="Make the inputs of an earlier check again. [a fresh one]")
@option("--go", metavar="PROGRAM", help="The toolchain. [go]")
@option("--cpus", type=float, metavar="N", help="The cage's CPU quota. [none]")
@option("--memory", metavar="SIZE", help="The cage's memory ceiling. [2G]")
@option("--hide", multiple=True, metavar="PATH", help="Hide this too, such as a model solution.")
@options.rules
@option("--user", metavar="NAME", help="Build and run the code as this user.")
@option("--socket", type=Path, metavar="PATH", help="The daemon that does the recording.")
@options.as_json
def check_go(
    folder: Path, spec: Path | None, init: bool, memory: str | None, as_json: bool, **as_given: Any
) -> None:
    """Build the Go module in DIR, run it in the cage, and judge how it behaves."""
    from onlooker import gocheck
    from onlooker.views.progress_meter import meter

    if init:
        _keep(gocheck.draft_spec(folder, as_given["go"]), spec)
        return
    if spec is None:
        raise UsageError("give the task's spec with --spec FILE, or draft one with --init")
    with meter(sys.stderr) as progress:
        ceiling = options.size_of(memory, "--memory")
        result = gocheck.check_go(folder, spec, memory=ceiling, progress=progress, **as_given)
    if as_json:
        print(result.to_json(), end="")
    else:
        options.print_verdict(result, sys.stdout)
    sys.exit(result.exit_code)


def _keep(draft: str, path: Path | None) -> None:
    from onlooker.bundle.pack import new_file
    from onlooker.recorder import agent_user

    if path is None:
        print(draft, end="")
        return
    with agent_user.acting_as(agent_user.invoker()), new_file(path) as file:
        file.write_text(draft, encoding="utf-8")
    print(f"onlooker: drafted {path}; now fill in each TODO", file=sys.stderr)
