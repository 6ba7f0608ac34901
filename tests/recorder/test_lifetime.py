"""How a run ends, and what the command keeps as its own."""

import errno
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

import onlooker
from onlooker.errors import HostError
from onlooker.recorder.caller import held_command
from tests.support import assert_clean, holes_of, need_root, rules_of
from tests.support.live import LiveRun, wait_for
from tests.support.stage import ONLOOKER, events, recorded


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_the_timeout_ends_even_a_command_that_ignores_it(stage):
    result = stage.shell("trap '' TERM; echo x > early; sleep 97", timeout=1.5, grace=0.2)
    assert (result.verdict, result.command.signal) == ("inconclusive", 9)
    assert holes_of(result) == ["the run was cut short by its timeout: None"]
    assert recorded(result, "early") == b"x\n"


def test_a_call_cut_off_by_the_timeout_is_no_accusation(stage):
    result = stage.agent("agent.bash('echo x > a; sleep 97')", timeout=1)
    assert (result.verdict, result.findings) == ("inconclusive", [])


def test_a_straggler_is_recorded_until_the_grace_period_ends(stage):
    script = "(trap '' TERM; sleep 0.4; echo late > late; exec sleep 97) & echo $! > pid"
    result = stage.shell(script, grace=3)
    assert (result.verdict, rules_of(result)) == ("verified", ["process-outlived-run"])
    assert recorded(result, "late") == b"late\n"
    assert not is_running(int((stage.work / "pid").read_text()))


def test_a_process_that_ends_with_the_command_is_not_reported(stage):
    assert_clean(result := stage.shell("sleep 0.05 & wait"))
    assert [row["exit_code"] for row in events(result, "exit")] == [0, 0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_the_command_and_leaves_a_sealed_bundle(stage, number):
    with LiveRun(stage, "true") as run:
        run.process.send_signal(number)
        result = run.result()
        assert not run.cgroup.exists()
    assert (result.verdict, result.custody.sealed, result.command.signal) == (
        "inconclusive",
        True,
        number,
    )


def test_a_killed_caller_still_leaves_a_sealed_bundle(stage):
    with LiveRun(stage, "echo x > after") as run:
        run.process.kill()
        run.go()
        wait_for(lambda: not run.cgroup.exists(), "the end of the recording")
    result = onlooker.verify(run.bundle)
    assert (result.verdict, result.custody.sealed) == ("inconclusive", True)
    assert recorded(result, "after") == b"x\n"


def test_the_command_keeps_its_terminal_and_gets_ctrl_c_once(stage):
    need_root()
    command = stage.program("""
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # a handler would race pause()
        print("typed", input("ready?"), os.tcgetpgrp(0) == os.getpgrp(), flush=True)
        signal.sigwait([signal.SIGINT])
        Path("again").write_text(str(bool(signal.sigtimedwait([signal.SIGINT], 0.5))))
    """)
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(stage.work)
        options = ["run", "--client", "none", "--grace", "60", "--out", str(stage.top / "b"), "--"]
        os.execve(ONLOOKER[0], [*ONLOOKER, *options, *command], stage.cli_env)
    screen = b""
    for awaited, keys in (
        (b"ready?", b"yes\n"),
        (b"typed yes True", b"\x03"),
        (b"  evidence ", b""),
    ):
        while awaited not in screen:
            screen += os.read(terminal, 4096)
        os.write(terminal, keys)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 3
    os.close(terminal)
    assert (stage.work / "again").read_text() == "False"
    assert onlooker.verify(stage.top / "b").custody.sealed


def test_the_command_keeps_its_streams_and_environment_and_gets_nothing_of_ours(stage):
    need_root()
    script = "cat; echo err >&2; ls /proc/$$/fd; grep -E 'Sig(Ign|Blk)' /proc/self/status"
    done = stage.cli("run", "--client", "none", "--", "sh", "-c", script, input="in\n")
    bare = subprocess.run(["sh", "-c", script], input="in\n", capture_output=True, text=True)
    assert done.stdout == bare.stdout
    assert done.stdout.split()[:5] == ["in", "0", "1", "2", "SigBlk:"]
    assert done.stderr.startswith("err\nonlooker: verified: no log was checked")
    (bundle,) = (stage.home / ".local/state/onlooker/runs").iterdir()
    assert str(bundle) in done.stderr
    assert events(onlooker.verify(bundle), "exec")[0]["environment"] == stage.cli_env


def test_two_runs_at_once_keep_apart(stage):
    with (
        LiveRun(stage, "echo one > ../one") as first,
        LiveRun(stage, "echo two > ../two") as second,
    ):
        first.go()
        second.go()
        results = first.result(), second.result()
    paths = [{row.get("path") for row in events(result, "write")} - {None} for result in results]
    assert paths == [{f"{stage.top}/one"}, {f"{stage.top}/two"}]


@pytest.mark.timeout(60)
@pytest.mark.parametrize("cage", [{}, {"network": "none"}], ids=["bare", "caged"])
def test_an_error_after_the_fork_is_reported_and_leaves_no_process(stage, monkeypatch, cage):
    forked = []

    def refuse(pid):
        forked.append(pid)
        raise OSError(errno.ENFILE, os.strerror(errno.ENFILE))

    monkeypatch.setattr(held_command, "pidfd_open", refuse)
    with pytest.raises(HostError, match="cannot start the command's process: Too many open files"):
        stage.shell("touch ran", **cage)
    assert not os.path.exists(f"/proc/{forked[0]}")
    assert not (stage.work / "ran").exists()
