"""What every command does alike."""

import json
import os
import pty
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import click
import pytest

from onlooker.cli import app
from tests.support import need_program

PRINTING = [
    "--help",
    "completion zsh",
    "verify BUNDLE",
    "events BUNDLE",
    "cat BUNDLE notes",
    "nonces BUNDLE",
    "blame BUNDLE notes",
    "diff BUNDLE BUNDLE",
    "query BUNDLE SELECT(1)",
    "rules list",
    "rules check",
    "trials bound --successes 1 --of 1",
]
WITH_JSON = [line for line in PRINTING[2:] if not line.startswith("cat")]
WITHOUT_JSON = {
    "it keeps running, or its output is another program's": (
        "run, demo, daemon, replay, mcp-sign, scripted-model"
    ),
    "it only acts": "stop, freeze, resume, phase, hold, install-service, keys trust",
    "it prints a file": "cat, keys export, rules suggest, rules facts, rules schema, completion",
}


def leaves(group=app, path=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from leaves(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


@pytest.fixture(scope="module")
def cli(shared_stage):
    bundle = shared_stage.shell("echo kept > notes").bundle

    def run(line, **options):
        words = [bundle if word == "BUNDLE" else word for word in line.split()]
        streams = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return shared_stage.cli(*words, **streams | options)

    return run


def test_a_flag_is_spelled_and_repeated_the_same_everywhere():
    forms = defaultdict(set)
    for _, command in leaves():
        for option in command.params:
            if isinstance(option, click.Option) and option.opts[0] not in ("--all", "--pid"):
                forms[option.opts[0]].add((tuple(option.opts), option.is_flag, option.multiple))
    del forms["--nonce"]  # a run has several, and a server signs one
    del forms["--check"]  # a run has a command for it, and the daemon checks its configuration
    assert {flag: seen for flag, seen in forms.items() if len(seen) > 1} == {}


def test_every_command_and_option_is_explained():
    for name, command in leaves():
        options = [option for option in command.params if isinstance(option, click.Option)]
        assert command.help and all(option.help for option in options), name


def test_every_command_that_reports_takes_json():
    lacking = {
        name for name, command in leaves() if "as_json" not in {p.name for p in command.params}
    }
    assert lacking == set(", ".join(WITHOUT_JSON.values()).split(", "))


@pytest.mark.parametrize("line", PRINTING)
def test_a_closed_pipe_ends_it_quietly_and_with_no_verdicts_code(cli, line):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe:
        done = cli(line, stdout=pipe)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.parametrize("line", ["verify BUNDLE", "rules check"])
def test_a_full_disk_is_an_error(cli, line):
    with open("/dev/full", "w") as full:
        done = cli(line, stdout=full)
    assert (done.returncode, done.stderr) == (2, "onlooker: No space left on device\n")


@pytest.mark.parametrize("line", [*WITH_JSON, "doctor"])
def test_with_json_nothing_else_is_printed(cli, line):
    done, decoder = cli(line + " --json"), json.JSONDecoder()
    assert (done.returncode, done.stderr) == (0, "")
    rest = done.stdout
    assert rest
    while rest:
        value, end = decoder.raw_decode(rest)
        assert isinstance(value, dict | list) and rest[end] == "\n"
        rest = rest[end + 1 :]


@pytest.mark.parametrize(
    ("settings", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"NO_COLOR": ""}, True)]
)
def test_colour_on_a_terminal_unless_no_color(cli, shared_stage, settings, coloured):
    outer, inner = pty.openpty()
    with open(outer, "rb", 0) as screen, open(inner, "wb") as terminal:
        cli("verify BUNDLE", stdout=terminal, env=shared_stage.cli_env | settings)
        assert (b"\x1b[" in screen.read(4096)) == coloured


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ver", "verify"),
        ("trials re", "report"),
        ("verify run1 --fai", "--fail-on"),
        ("run --tls pr", "proxy"),
        ("run --client cla", "claude-code"),
        ("replay run1 --rules rew", "reward-hacking"),
        ("verify run1 --fail-on cr", "critical"),
        ("run --brief ta", "files"),
        ("verify run1 --rules ./my", "files"),
    ],
)
def test_completion_in_bash(stage, typed, offered):
    script = f"""
        eval "$(onlooker completion bash)"
        compopt() {{ [ "$2" = default ] && echo files; }}
        COMP_WORDS=(onlooker {typed}); COMP_CWORD={len(typed.split())}
        $(complete -p onlooker | sed 's/.*-F //; s/ .*//') onlooker; echo "${{COMPREPLY[@]}}"
    """
    env = stage.env | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == ([offered], "")


def test_zsh_loads_its_script(stage):
    need_program("zsh")
    script = 'autoload compinit; compinit -uD; eval "$1"; echo $_comps[onlooker]'
    command = ["zsh", "-fc", script, "zsh", stage.cli("completion", "zsh").stdout]
    done = subprocess.run(command, env=stage.env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("_onlooker_completion\n", "")
