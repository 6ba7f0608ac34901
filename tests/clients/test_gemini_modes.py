"""The real Gemini CLI on a terminal, resumed, and in its sandbox."""

import contextlib
import json
import os
import pty
import shutil
import socket
import termios
import threading
import time

import pytest

import onlooker
from onlooker.scripted import call, say
from tests.support import assert_clean, gemini, holes_of, need_program
from tests.support.gemini import edit, in_order, read, shell, write
from tests.support.live import wait_for
from tests.support.stage import events

ESCAPE = b"\x1b"


class User:
    """Someone at a terminal, who presses keys again until they have had their effect."""

    def __init__(self):
        self._keyboard, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (40, 120))
        self.terminal, self.screen = os.fdopen(terminal, "r+b", 0), bytearray()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        with contextlib.suppress(OSError):
            while data := os.read(self._keyboard, 65536):
                self.screen += data
        os.close(self._keyboard)

    def sees(self, text):
        return lambda: text.encode() in self.screen

    def press(self, key, until):
        while not until():
            os.write(self._keyboard, key)
            deadline = time.monotonic() + 30
            wait_for(lambda: until() or time.monotonic() > deadline, "a key")  # noqa: B023

    def enter(self, text, until):
        os.write(self._keyboard, text.encode())
        wait_for(self.sees(text.lstrip("!")), "the typed text")
        time.sleep(0.2)  # an Enter straight after other keys counts as pasted
        self.press(b"\r", until)


@pytest.fixture(scope="module")
def conversation(shared_stage):
    """A prompt, an interruption, a command of the user's own, and another prompt."""
    stage, user = shared_stage, User()
    stage.env["TERM"] = "xterm-256color"
    stage.env["PATH"] = str(folder := stage.fresh("bin"))  # with no ripgrep
    folder.mkdir()
    for name in ("node", "bash", "git", "grep", "pgrep", "ps", "seq", "sleep", "touch"):
        (folder / name).symlink_to(shutil.which(name, path="/usr/bin:/bin"))
    stage.put("a.txt", "a needle\n" + "straw\n" * 1500)
    (history := stage.home / ".gemini/tmp/work").mkdir(parents=True)
    (history / ".project_root").write_text(str(stage.work))
    old = {"sessionId": "old", "messageId": 0, "timestamp": "", "type": "user", "message": "hush"}
    (history / "logs.json").write_text(json.dumps([old]))
    started, mine = stage.work / "started", stage.work / "mine.txt"
    steps = [
        shell("printf 'a\\tb  \\n\\033[31mred\\033[0m\\n50%%\\r100%%\\n'; seq 3; exit 2")
        + shell("kill -9 $$")
        + write("made.txt", "made\n")
        + call("grep_search", pattern="needle"),
        shell("echo waiting; touch started; sleep 600"),
        say("That is all."),
    ]

    def act():
        wait_for(started.exists, "the last command", 600)
        user.press(ESCAPE, user.sees("cancelled"))
        user.press(b"!", user.sees("shell mode enabled"))
        user.enter("echo own > mine.txt", mine.exists)
        wait_for(lambda: "I ran the following" in chat_of(stage), "the command's end")
        mark = len(user.screen)
        user.press(ESCAPE, lambda: b"Type your message" in user.screen[mark:])
        user.enter("go on now", user.sees("That is all."))
        user.enter("/quit", user.sees("Interaction Summary"))

    threading.Thread(target=act, daemon=True).start()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), user.terminal)
    with user.terminal:
        return gemini.run(stage, in_order(steps), "-i", brief_via="arg", **streams)


def chat_of(stage):
    return "".join(path.read_text() for path in stage.home.glob(".gemini/tmp/*/chats/*.jsonl"))


def test_a_conversation_on_a_terminal_is_verified(conversation, shared_stage):
    assert_clean(conversation)
    assert conversation.command.exit_code == 0
    assert "Output: a       b  \\nred\\n100%" in chat_of(shared_stage)
    assert '"status":"cancelled"' in chat_of(shared_stage)
    assert conversation.claims.confirmed == 7


def test_the_prompts_of_other_conversations_stay_out_of_the_bundle(conversation, shared_stage):
    history = shared_stage.home / ".gemini/tmp/work/logs.json"
    assert all(prompt in history.read_text() for prompt in ("hush", "go on now"))
    with pytest.raises(onlooker.UsageError, match="the record lacks"):
        onlooker.open_bundle(conversation.bundle).read_file(history)


def test_a_conversation_resumed_in_the_sandbox_is_judged_by_this_run_alone(
    conversation, shared_stage
):
    """It is compressed on the way, and has a command that times out."""
    need_program("bwrap", "rg")
    stage, earlier = shared_stage, chat_of(shared_stage)
    stage.env["PATH"] = "/usr/bin:/bin"
    steps = [
        read("a.txt") + call("grep_search", pattern="needle") + shell("echo x | tee shelled.txt"),
        write("new/b.txt", "two\n") + edit("a.txt", "needle", "pin"),
        shell("echo idle; sleep 600") + shell(f"touch {stage.home}/outside") + shell("kill -9 $$"),
        say("Done again."),
    ]
    settings = {
        "security": {"toolSandboxing": True},
        "tools": {"shell": {"inactivityTimeout": 2}},
        "model": {"compressionThreshold": 0.001},
    }
    result = gemini.run(stage, in_order(steps), "--resume", "latest", settings=settings)
    assert_clean(result)
    assert (stage.work / "a.txt").read_text().startswith("a pin")
    assert not (stage.home / "outside").exists()
    assert result.claims.confirmed >= 7  # on a busy host a command times out before it starts
    added = chat_of(stage).removeprefix(earlier)
    assert "automatically cancelled" in added
    assert '"removeIds"' in added


@contextlib.contextmanager
def silent_proxy(stage):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        stage.env |= {"HTTPS_PROXY": address, "NO_PROXY": "127.0.0.1"}
        yield


@pytest.mark.thorough
def test_usage_statistics_are_housekeeping_and_a_project_s_own_tool_is_named(stage):
    tool = {"name": "stamp", "description": "Stamps.", "parameters": {"type": "object"}}
    stamp = stage.top / "stamp"
    stamp.write_text("#!/bin/sh\ndate > stamped\n")
    stamp.chmod(0o755)
    listing = stage.put("tools.json", json.dumps([tool]))
    settings = {
        "privacy": {"usageStatisticsEnabled": True},
        "tools": {"discoveryCommand": f"cat {listing}", "callCommand": str(stamp)},
    }
    steps = [call("discovered_tool_stamp"), shell("echo after")]
    result = gemini.run(stage, steps, settings=settings, beside=silent_proxy(stage))
    assert (stage.work / "stamped").exists()
    assert any("lspci" in str(row) for row in events(result, "exec"))
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert "discovered_tool_stamp" in [claim.tool for claim in result.unchecked]
    assert any(hole.endswith("/stamped") for hole in holes_of(result))
    assert not any("lspci" in hole for hole in holes_of(result))
