"""Recording any pinned client through its driver, headless or on a terminal."""

import contextlib
import fcntl
import os
import pty
import struct
import termios
import threading

from bench.accuracy.driver import Site
from bench.accuracy.internet import mock_internet
from onlooker.scripted import ScriptedModel
from onlooker.scripted.network import loopback_only
from tests.support import need_root
from tests.support.live import wait_for


def drive(
    stage, driver, steps, *more, branches=None, server=(), beside=None, alter=None, **options
):
    """`more` is added to its command, and `alter` gives another in place of that.

    `beside` is a context to enter in its network namespace. What it gives is `stage.beside`.
    """
    need_root()
    stage.output = stage.fresh("output")
    with (
        loopback_only(),
        beside or contextlib.nullcontext() as stage.beside,
        ScriptedModel(steps, branches=branches) as stage.model,
        stage.output.open("w") as output,
    ):
        command, env = driver.launch(Site(stage.work, stage.home, stage.model.url, "", server))
        command = (alter or list)([*command, *more])
        defaults = {"brief": stage.brief, "env": env | stage.env, "stdout": output, "timeout": 240}
        return stage.run(command, **defaults | options)


def with_defaults(stage, command, variables, steps, branches=None, **options):
    """Runs a client with a key and no other setting. Each host name leads to a mock."""
    need_root()
    stage.output = stage.fresh("output")
    with (
        mock_internet(steps, stage.fresh("internet"), branches) as (stage.model, trust),
        stage.output.open("w") as output,
    ):
        env = stage.env | trust | variables
        defaults = {"brief": stage.brief, "env": env, "stdout": output, "timeout": 120}
        return stage.run(command, **defaults | options)


def results(stage):
    """What the model was told of each call, in the longest conversation."""
    return max((conversation.results for conversation in stage.model.conversations), key=len)


@contextlib.contextmanager
def terminal(*dialogue):
    """Gives the options for a run on a terminal. For each pair in `dialogue`, someone waits until
    the screen shows the first (or it is true, if it is a function), and types the second.
    """
    outer, inner = pty.openpty()
    fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))
    screen = bytearray()

    def watch():
        with contextlib.suppress(OSError):
            while data := os.read(outer, 65536):
                screen.extend(data)

    def type_():
        for awaited, keys in dialogue:
            shown = awaited if callable(awaited) else lambda text=awaited: text in screen
            wait_for(shown, f"{awaited} on the screen")
            os.write(outer, keys)

    for job in (watch, type_):
        threading.Thread(target=job, daemon=True).start()
    try:
        yield {"stdin": inner, "stdout": inner, "stderr": inner, "brief": None}
    finally:
        os.close(inner)
        os.close(outer)
