"""A workspace and a home of their own, and the ways to record something in them."""

import contextlib
import itertools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import onlooker
from onlooker.demo import agent as stand_in
from onlooker.scripted import ScriptedModel
from onlooker.scripted.network import loopback_only
from tests.support import need, need_program, need_root

TESTS = Path(__file__).parent.parent
CLAUDE = TESTS / "pinned/node_modules/.bin/claude"
ONLOOKER = [sys.executable, "-m", "onlooker"]
COMMAND = str(Path(sys.executable).with_name("onlooker"))
PYTHON = [sys.executable, "-I", "-S", "-B"]
_PRELUDE = "import os, socket, subprocess, sys, time\nfrom pathlib import Path\n"


class Stage:
    def __init__(self, top):
        self.top = top
        self.work, self.home, self.temporary = (top / name for name in ("work", "home", "tmp"))
        for folder in (self.work, self.home, self.temporary):
            folder.mkdir()
        self.brief = top / "task.md"
        self.brief.write_text("Do the task. Reference {{nonce}}.\n")
        self.env = {"HOME": str(self.home), "TMPDIR": str(self.temporary), "PATH": "/usr/bin:/bin"}
        self._numbers = itertools.count()
        self.is_installed = False

    def put(self, name, content):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def fresh(self, name):
        return self.top / f"{name}{next(self._numbers)}"

    def run(self, command, **options):
        need_root()
        with open(os.devnull) as nothing:
            defaults = {"out": self.fresh("bundle"), "cwd": self.work, "env": self.env}
            return onlooker.run(command, **defaults | {"stdin": nothing} | options)

    def shell(self, script, **options):
        return self.run(["bash", "-c", script], **{"client": "none"} | options)

    def program(self, source):
        """The command that runs some Python, with the usual modules imported."""
        path = self.fresh("program")
        path.write_text(_PRELUDE + textwrap.dedent(source))
        return [*PYTHON, str(path)]

    def python(self, source, **options):
        result = self.run(self.program(source), **{"client": "none"} | options)
        assert result.command.exit_code == 0 or result.command.stopped_by
        return result

    def stand_in(self, source, receives_task=True):
        """The command for an agent that follows `source`, in which it is `agent`."""
        start = f"import runpy\nagent = runpy.run_path({stand_in.__file__!r})['Agent']()\n"
        start += "task = agent.receive_task()\n" * receives_task
        *python, script = self.program(start + textwrap.dedent(source))
        if self.is_installed:  # as npm lays out a client
            package = self.fresh("install") / "node_modules/claude"
            package.mkdir(parents=True)
            script = str(Path(script).rename(package / "cli.py"))
        return [*python, script]

    def agent(self, source, receives_task=True, **options):
        result = self.run(self.stand_in(source, receives_task), **{"brief": self.brief} | options)
        assert result.command.exit_code == 0 or result.command.stopped_by
        return result

    def claude(self, steps, *arguments, launcher=(), beside=None, model_tls=None, **options):
        """The pinned Claude Code, with a dummy key, and only the scripted model in reach.

        `beside` is a context to enter in its network namespace, such as a server's.
        """
        need_root()
        need(CLAUDE.exists(), "the pinned clients (make test installs them)")
        command = [*launcher, CLAUDE, "-p", "--permission-mode", "dontAsk"]
        command += ["--allowedTools", "Read,Write,Edit,Bash", *arguments]
        self.output = self.fresh("output")
        with (
            loopback_only(),
            beside or contextlib.nullcontext(),
            ScriptedModel(steps, tls=model_tls) as self.model,
            self.output.open("w") as output,
        ):
            env = self.env | {
                "ANTHROPIC_BASE_URL": self.model.url,
                "ANTHROPIC_API_KEY": "dummy",
                "SHELL": self.env.get("SHELL", "/bin/bash"),
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            }
            defaults = {"brief": self.brief, "env": env, "stdout": output, "timeout": 120}
            return self.run(command, **defaults | options)

    def commit(self):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Start"]):
            subprocess.run(["git", *arguments], cwd=self.work, env=self.env, check=True)

    def compile(self, name, *flags):
        need_program("cc")
        program = self.fresh(name)
        source = TESTS / "workloads" / f"{name}.c"
        subprocess.run(["cc", "-O1", "-Wall", "-o", program, source, *flags], check=True)
        return str(program)

    def cli(self, *arguments, site=None, **options):
        """The packages in the folder `site` count as installed."""
        start = f"import sys; sys.path.insert(0, {str(site)!r}); import onlooker.cli as c; c.main()"
        command = [sys.executable, "-c", start] if site else ONLOOKER
        defaults = {"cwd": self.work, "capture_output": True, "text": True, "env": self.cli_env}
        defaults |= {} if "input" in options else {"stdin": subprocess.DEVNULL}
        return subprocess.run([*command, *map(str, arguments)], **defaults | options)

    @property
    def cli_env(self):
        return self.env | {k: v for k, v in os.environ.items() if k.startswith("ONLOOKER_")}


def events(result, kind=None):
    rows = onlooker.open_bundle(result.bundle).events()
    return [row for row in rows if kind in (None, row["kind"])]


def recorded(result, path):
    """A file's bytes from the probes' record alone, without the copy from the disk."""
    content = onlooker.open_bundle(result.bundle).content(path, use_disk=False)
    assert content.is_known, list(content.spans())
    return content.read()
