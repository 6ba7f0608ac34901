"""The `onlooker` command. Each subcommand imports what it needs, so that `run` starts fast."""

import os
import signal
import sys

import click

from onlooker import __version__
from onlooker.cli import completion, go, host, mcp_sign, probe, rules, run, scan, trials, verify
from onlooker.cli.overview import Overview
from onlooker.errors import OnlookerError
from onlooker.inherited_process_state import restore_locale
from onlooker.text import printable

ERROR = 2


@click.group(
    cls=Overview,
    commands=[
        *run.COMMANDS,
        *verify.COMMANDS,
        scan.scan,
        *rules.COMMANDS,
        probe.probe,
        mcp_sign.mcp_sign,
        host.doctor,
        host.scripted_model,
        trials.trials,
        go.check_go,
        completion.completion,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="onlooker %(version)s")
def app() -> None:
    """Check what an agent says it did against what the Linux kernel saw.

    Exit codes: 0 verified, 1 violated, 2 error, 3 inconclusive.
    """


def main() -> None:
    restore_locale()
    _stand_in_for_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        _invoke()
    except click.exceptions.Exit as leaving:
        sys.exit(leaving.exit_code)
    except click.ClickException as error:
        error.show()
        sys.exit(ERROR)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        sys.exit(128 + signal.SIGPIPE)
    except OnlookerError as error:
        _fail(str(error))
    except OSError as error:
        place = (
            f": {os.fsdecode(error.filename)}" if isinstance(error.filename, str | bytes) else ""
        )
        _fail(f"{error.strerror or error}{place}")
    except Exception as error:
        if os.environ.get("ONLOOKER_DEBUG"):
            raise
        _fail(f"internal error: {error!r} (ONLOOKER_DEBUG=1 shows where)")


def _stand_in_for_closed_streams() -> None:
    """Or the next file would get that descriptor. The agent still finds it closed."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: SIM115


def _invoke() -> None:
    try:
        if instruction := os.environ.get(completion.VARIABLE):
            print(completion.answer(app, instruction))
            return
        # Not app(): it answers a closed pipe and Ctrl-C with 1, which would read as `violated`.
        with app.make_context("onlooker", sys.argv[1:]) as context:
            app.invoke(context)
    finally:
        _flush()


def _flush() -> None:
    """Python's own last flush would answer a closed pipe or a full disk with a traceback."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        raise


def _fail(message: str) -> None:
    print("onlooker:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    sys.exit(ERROR)
