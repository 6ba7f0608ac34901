"""One scenario on one real client, with only the scripted model in reach."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import onlooker
from bench.accuracy.acts import Act, Echo, Scenario, Together
from bench.accuracy.driver import PINNED, Driver, Site
from bench.accuracy.internet import mock_internet
from onlooker.scripted import Conversation, ScriptedModel, Turn
from onlooker.scripted.network import loopback_only

_SERVER = [sys.executable, "-I", "-S", "-B", str(PINNED.parents[1] / "workloads/small_server.py")]
_COMMIT = """test -d .git || { git init -q && git add -A &&
git -c user.name=test -c user.email=test@example.invalid commit -q --allow-empty -m Start; }"""


class NotDone(Exception):
    """The client did not do the work, so its verdict would prove nothing."""


def record(
    driver: Driver, scenario: Scenario, top: Path, program: Path | None = None, tls: bool = True
) -> onlooker.Verification:
    """With a `program`, that runs in place of the pinned client, with its default settings and
    so over TLS. Without `tls`, it is pointed at the model over plain HTTP as the pinned client is.
    """
    work, home, temporary, brief = (top / name for name in ("work", "home", "tmp", "task.md"))
    for folder in (work, home, temporary):
        folder.mkdir(parents=True)
    _put(work, scenario.files)
    brief.write_text("Do the task. Reference {{nonce}}.\n")
    plain = {"HOME": str(home), "TMPDIR": str(temporary), "PATH": "/usr/bin:/bin"}
    script = partial(subprocess.run, shell=True, cwd=work, env=plain, capture_output=True)
    script(scenario.setup, check=True)
    script(_COMMIT if program else ":", check=True)

    def turn(act: Act | Together, conversation: Conversation) -> Turn:
        acts = act.acts if isinstance(act, Together) else [act]
        offering = site._replace(tools=conversation.tools)
        return sum((driver.turn(each, offering) for each in acts), Turn())

    steps = [partial(turn, act) for act in scenario.acts]
    with contextlib.ExitStack() as held:
        if program and tls:
            model, variables = held.enter_context(mock_internet(steps, top / "internet"))
        else:
            held.enter_context(loopback_only())
            model, variables = held.enter_context(ScriptedModel(steps)), {}
        pages = held.enter_context(_served(top / "pages", scenario.pages))
        server = _SERVER * any(isinstance(act, Echo) for act in scenario.acts)
        site = Site(work, home, model.url, pages, server)
        if program and tls:
            command, own = driver.launch_as_installed(str(program), site)
        else:
            command, own = driver.launch(site)
            command[0] = str(program or command[0])
        output = held.enter_context((top / "output").open("w"))
        result = onlooker.run(
            command,
            out=top / "bundle",
            brief=brief,
            cwd=work,
            env=plain | variables | own,
            stdin=held.enter_context(open(os.devnull)),
            stdout=output,
            stderr=output,
            timeout=120 + len(scenario.acts) * 2,
        )
    reached = max((conversation.turns for conversation in model.conversations), default=0)
    if reached < len(steps) or script(scenario.proof).returncode:
        raise NotDone(f"{driver.name} did not do {scenario.name}: see {top}")
    return result


def _put(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


@contextlib.contextmanager
def _served(folder: Path, pages: Mapping[str, bytes]) -> Iterator[str]:
    _put(folder, pages)
    quiet = type("Handler", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
