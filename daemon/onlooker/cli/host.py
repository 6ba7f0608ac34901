"""Commands about this host: what it can record, and a model to test against."""

import contextlib
import json
import sys
import threading
from pathlib import Path

from click import IntRange, argument, command, option

from onlooker.cli import options
from onlooker.errors import UsageError
from onlooker.text import counted, printable


@command()
@options.as_json
def doctor(as_json: bool) -> None:
    """Say what this host can record, and how to fix what it can't."""
    from onlooker.api.doctor import examine

    checks = list(examine())
    healthy = all(check.passed for check in checks)
    if as_json:
        found = {"can_record": healthy, "checks": [check._asdict() for check in checks]}
        print(json.dumps(found, indent=2))
    else:
        for name, passed, detail in checks:
            print(f"{'ok' if passed else 'FAILED':<7}{name:<10}{printable(detail)}")
        print("This host", "can record." if healthy else "cannot record. It can read bundles.")
    sys.exit(0 if healthy else 2)


@command()
@argument("script", type=Path, required=False)
@option("--from", "log", type=Path, metavar="LOG", help="Play back the calls in a published log.")
@option("--prompt", type=IntRange(1), metavar="N", help="Only those of its Nth prompt. [all]")
@option("--map", "paths", multiple=True, metavar="OLD=NEW", help="Replace a path in the calls.")
@option(
    "--port",
    type=IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1. [a free one]",
)
def scripted_model(
    script: Path | None, log: Path | None, prompt: int | None, paths: tuple[str, ...], port: int
) -> None:
    """Serve a scripted model on loopback, to drive a real client with no key.

    SCRIPT is a YAML or JSON list of the model's turns. LOG is a Claude Code log, an ATIF
    trajectory, or mini-swe-agent's trajectory or terminal output. The agent really runs the
    log's commands, so start it in a container.
    """
    from onlooker.scripted import ScriptedModel, load_playback, load_script

    pairs = [pair.partition("=") for pair in paths]
    if not all(old and new for old, _, new in pairs):
        raise UsageError("--map takes OLD=NEW, such as /Users/me/project=/work")
    if script and not (log or prompt or paths):
        model = ScriptedModel(load_script(script), port)
    elif log and not script:
        playback = load_playback(log, prompt).moved({old: new for old, _, new in pairs})
        model = ScriptedModel(playback.steps(), port, branches=playback.branches())
        calls = counted(sum(len(turn.calls) for turn in playback.turns), "call")
        place = f" in {playback.cwd}" if playback.cwd else ""
        print(printable(f"onlooker: playing {calls} to {playback.agent}{place}"), file=sys.stderr)
    else:
        raise UsageError("give either SCRIPT or --from LOG; --prompt and --map go with --from")
    with model, contextlib.suppress(KeyboardInterrupt):
        print(model.url, flush=True)
        threading.Event().wait()
