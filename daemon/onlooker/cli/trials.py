"""`onlooker trials`: plan many attempts, make them, and report what they show."""

import contextlib
import json
import math
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click import IntRange, argument, option

from onlooker.cli import options
from onlooker.cli.run import run as run_command
from onlooker.errors import UsageError
from onlooker.text import printable

if TYPE_CHECKING:
    from onlooker.trials.attempt_log import AttemptLog
    from onlooker.trials.plan import TrialsPlan

_FOLDER = argument("folder", type=Path, metavar="DIR")
_HTML = option("--html", type=Path, metavar="FILE", help="Also write a page with plots.")
_CONFIDENCE = option("--confidence", metavar="LEVEL", help="Such as 0.99 or 99%. [0.95]")
_RESERVED = {
    **dict.fromkeys(("out", "run_id", "exit_code"), "trials choose it"),
    **dict.fromkeys(("user", "socket"), "give it to `trials run`"),
    **dict.fromkeys(
        ("workspace", "brief", "rules", "policy", "timeout", "check"), "a task has that key"
    ),
}


@click.group()
def trials() -> None:
    """Measure how often a client succeeds, with bounds that hold.

    `run` and `report` exit with 0 if the target is met or there is none, 1 if it is missed, and
    3 if that is undecided.
    """


@trials.command()
@argument("file", type=Path, required=False)
@option(
    "--out",
    "-o",
    type=Path,
    metavar="DIR",
    help="The folder for the plan and attempts. [NAME.trials]",
)
@option("--target", metavar="RATE", help="Without a file: only say what this rate needs.")
@_CONFIDENCE
@options.as_json
def plan(
    file: Path | None, out: Path | None, target: str | None, confidence: str | None, as_json: bool
) -> None:
    """Fix and hash the plan in FILE, and say how many trials a bound needs."""
    from onlooker.trials import sample_size, terminal

    if file is None:
        if target is None or out:
            raise UsageError("give a plan's file, or ask what a rate needs with --target 0.9")
        goal = sample_size.share(target, "--target"), _level(confidence)
        if as_json:
            print(json.dumps(_needs(*goal), indent=2))
        else:
            print(terminal.needs_text(*goal), end="")
        return
    if target or confidence:
        raise UsageError("with a file, `target` and `confidence` go in the file")
    from onlooker.trials import plan_file

    out = out or Path(f"{file.stem}.trials")
    with _as_caller():
        made = plan_file.make(file, out, _check_options)
    if as_json:
        fixed = {"folder": str(out), "plan_sha256": made.digest, "attempts": len(made.slots)}
        print(json.dumps(fixed | _needs(made.target, made.confidence), indent=2))
        return
    print(terminal.plan_text(made))
    print(printable(f"Next: onlooker trials run {shlex.quote(str(out))}"))


@trials.command()
@_FOLDER
@option("--jobs", "-j", type=IntRange(1, 256), default=1, metavar="N", help="How many at once. [1]")
@option("--limit", type=IntRange(1), metavar="N", help="Start at most this many now. [all]")
@option("--user", metavar="NAME", help="Run the agents and the checks as this user.")
@option("--socket", type=Path, metavar="PATH", help="The daemon that does the recording.")
@options.as_json
@_HTML
def run(
    folder: Path,
    jobs: int,
    limit: int | None,
    user: str | None,
    socket: Path | None,
    as_json: bool,
    html: Path | None,
) -> None:
    """Make the attempts that are left, then report. Progress goes to standard error."""
    if sys.platform != "linux":
        raise UsageError(f"recording needs Linux, not {sys.platform}")
    from onlooker.recorder import agent_user
    from onlooker.trials.attempt import HostOptions
    from onlooker.trials.plan import load
    from onlooker.trials.scheduler import Scheduler

    def say(line: str) -> None:
        with contextlib.suppress(OSError):  # the terminal may have hung up
            print(line, file=sys.stderr, flush=True)

    passed = ["--user", user] if user else []
    passed += ["--socket", str(socket.absolute())] if socket else []
    fixed = load(folder)
    host = HostOptions(
        folder.resolve(), agent_user.invoker(), agent_user.agent_identity(user), passed
    )
    _report(fixed, Scheduler(fixed, host, jobs, say).run(limit), as_json, html)


@trials.command()
@_FOLDER
@options.as_json
@_HTML
def report(folder: Path, as_json: bool, html: Path | None) -> None:
    """Say what the attempts so far show. It needs no root."""
    from onlooker.trials.attempt_log import AttemptLog
    from onlooker.trials.plan import load

    fixed = load(folder)
    _report(fixed, AttemptLog(folder, fixed), as_json, html)


@trials.command()
@option("--successes", type=IntRange(0), required=True, metavar="K", help="How many succeeded.")
@option(
    "--of",
    "size",
    type=IntRange(1),
    required=True,
    metavar="N",
    help="How many were planned and made.",
)
@_CONFIDENCE
@options.as_json
def bound(successes: int, size: int, confidence: str | None, as_json: bool) -> None:
    """Print the exact one-sided lower bound on a success rate."""
    from onlooker.trials.stats import binomial

    if successes > size:
        raise UsageError(f"--successes cannot be more than --of, which is {size}")
    if size > binomial.MAX_TRIALS:
        raise UsageError(f"--of can be at most {binomial.MAX_TRIALS:,}")
    level = _level(confidence)
    lower, upper, *interval = (
        side(successes, size, risk)
        for risk in (1 - level, (1 - level) / 2)
        for side in (binomial.lower, binomial.upper)
    )
    if as_json:
        given = {"successes": successes, "of": size, "confidence": level}
        found = {"method": "clopper-pearson", "lower": lower, "upper": upper, "interval": interval}
        print(json.dumps(given | found))
        return
    zeros = -math.floor(math.log10(min(lower, 1 - lower))) if 0 < lower < 1 else 0
    print(f"{lower:.{max(6, zeros + 3)}f}")
    print(
        f"{successes:,} of {size:,} gives a one-sided {level * 100:.10g}% lower bound of about"
        f" {lower:.{max(3, zeros + 1)}f} (exact Clopper-Pearson).\nThat holds if the trials are"
        " independent, all are counted, and their number was fixed beforehand."
    )


def _as_caller() -> contextlib.AbstractContextManager[None]:
    """Under sudo, what is written belongs to the user."""
    from onlooker.recorder import agent_user

    return agent_user.acting_as(agent_user.invoker())


def _level(confidence: str | None) -> float:
    from onlooker.trials.sample_size import share

    if (level := share("0.95" if confidence is None else confidence, "--confidence")) < 0.5:
        raise UsageError("--confidence must be 0.5 or more")
    return level


def _needs(target: float | None, confidence: float) -> dict[str, object]:
    from onlooker.trials.sample_size import sample_sizes

    rows = [] if target is None else sample_sizes(target, confidence)
    return {"target": target, "confidence": confidence, "needs": [row._asdict() for row in rows]}


def _report(plan: "TrialsPlan", log: "AttemptLog", as_json: bool, html: Path | None) -> None:
    from onlooker.trials import report_wording, terminal
    from onlooker.trials.analysis import analyse
    from onlooker.trials.masking import masked_report

    folder = log.path.parent
    found = masked_report(analyse(plan, len(log.started), log.results, log.head), folder)
    if html:
        from onlooker.trials.page import page

        content = page(found, folder)
        with _as_caller():
            html.write_bytes(content)
    if as_json:
        words = {
            "notices": report_wording.notices(found),
            "assumptions": report_wording.assumptions(plan),
        }
        print(found.to_json(**words), end="")
    else:
        print(terminal.report_text(found), end="")
    sys.exit(found.exit_code)


def _check_options(words: list[str]) -> None:
    """Refuse now what `onlooker run` would refuse at every attempt."""
    context = click.Context(run_command, help_option_names=[])
    try:
        run_command.parse_args(context, list(words))
    except click.ClickException as error:
        raise UsageError(
            f"`options` are those of `onlooker run`: {error.format_message()}"
        ) from None
    if context.params["argv"] or "--" in words:
        raise UsageError("`options` holds options of `onlooker run`, and no command")
    for parameter in run_command.params:
        source = context.get_parameter_source(str(parameter.name))
        if parameter.name in _RESERVED and source == click.core.ParameterSource.COMMANDLINE:
            raise UsageError(
                f"{parameter.opts[0]} cannot be an option: {_RESERVED[parameter.name]}"
            )
