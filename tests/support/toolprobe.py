"""Probe attempts with the pinned clients, or with a program of the test's own in their place."""

import json
import os
import subprocess
import sys
from unittest import mock

from bench.accuracy.driver import PINNED
from onlooker.toolprobe import folder, run, task
from onlooker.toolprobe.drivers import DRIVERS
from onlooker.toolprobe.scripted_turns import ScriptedTurns
from tests.support import need, need_root

PROGRAMS = {
    "claude-code": PINNED / ".bin/claude",
    "opencode": PINNED / "opencode-linux-x64/bin/opencode",
    "codex": PINNED / ".bin/codex",
    "gemini": PINNED / ".bin/gemini",
}
CLAUDE = "claude-code"
ONLY_PINNED = str(PINNED / ".bin")
"""As a PATH, so that no client of the host's is found."""


def prepare(top, client=CLAUDE, program=None, **options):
    need(PROGRAMS[client].exists(), "the pinned clients (make test installs them)")
    with mock.patch.dict(os.environ, PATH=ONLY_PINNED):
        folder.prepare(top, {client: program or PROGRAMS[client]}, **options)
    return folder.ClientFolder(top, client)


def attempt(top, client=CLAUDE, *, script=None, behaviour=None, **options):
    """`script` is given the right script, and returns the steps to take in its place."""
    need_root()
    plan = prepare(top, client, **options).plan()
    steps = script and script(ScriptedTurns(DRIVERS[client], task.VARIANTS[plan.variant]))
    return run.run(top, client, scripted=True, behaviour=behaviour, script=steps)


def command(*arguments, env=None):
    """The arguments and environment of `onlooker probe`."""
    plain = {"PATH": ONLY_PINNED, "ONLOOKER_KEY_DIR": os.environ["ONLOOKER_KEY_DIR"]}
    argv = [sys.executable, "-m", "onlooker", "probe", *map(str, arguments)]
    return {"args": argv, "env": plain | (env or {}), "text": True}


def cli(*arguments, env=None):
    return subprocess.run(**command(*arguments, env=env), capture_output=True)


def program(path, source, interpreter="/bin/sh"):
    path.write_text(f"#!{interpreter}\n{source}\n")
    path.chmod(0o755)
    return path


def unpassed(result):
    return {
        c["name"]: c["status"]
        for c in json.loads(result.to_json())["checks"]
        if c["status"] != "passed"
    }


def assert_fails(result, **words):
    """Exactly these checks fail, with these words in their details, and the others pass."""
    words = {name.replace("_", "-"): text for name, text in words.items()}
    assert unpassed(result) == dict.fromkeys(words, "failed"), result.text()
    for name, text in words.items():
        assert text in result.checks[name].fact, result.text()
    assert result.verdict == ("violated" if words else "verified")
