"""Whom a hosted run's socket lets in, with root's daemon and an ordinary user's harness."""

import contextlib
import json
import signal
import subprocess
import sys

import pytest

from onlooker.api.harness_worker import OpenRun, RunOpened
from onlooker.import_path import helper_command
from onlooker.recorder.channel import Channel
from onlooker.recorder.messages import HarnessDone
from onlooker.recorder.targets import harness_gate
from tests.support.daemon import ALICE, BOB, Service, own_cgroup, public_stage

HARNESS = """
import json, subprocess, sys
from onlooker.api.harness_worker import OpenRun, RunOpened
from onlooker.api.daemon_messages import VerdictReply
from onlooker.import_path import helper_command
from onlooker.recorder.channel import Channel
from onlooker.recorder.messages import HarnessDone

socket, gate = sys.argv[1:]
ours, worker = Channel.to_child(helper_command("onlooker.api.harness_worker"))
ours.send(OpenRun(["/bin/sh", "-c", ":"], {"client": "none", "socket": socket}))
print(address := ours.expect(RunOpened).address, flush=True)
input()
knock = [sys.executable, "-I", "-S", "-B", gate, address, "must"]
commands = {
    "child": [*knock, "true"],
    "grandchild": ["sh", "-c", '"$@"; exit', "sh", *knock, "true"],
    "recorded": [*knock, *knock, "true"],
}
statuses = {name: subprocess.call(command) for name, command in commands.items()}
ours.send(HarnessDone())
print(json.dumps([statuses, json.loads(ours.expect(VerdictReply).text)]))
ours.close()
worker.wait()
"""


def as_user(uid):
    return {"user": uid, "group": uid, "extra_groups": []}


@pytest.fixture(scope="module")
def daemon():
    with public_stage() as stage, Service(stage) as daemon:
        yield daemon


def hosted(daemon, moved_to=None):
    """Each knock's status, and the verification."""
    command = [sys.executable, "-B", "-c", HARNESS, daemon.socket, harness_gate.__file__]
    options = {"cwd": daemon.stage.work, "env": daemon.stage.cli_env, "text": True}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **options, **pipes, **as_user(ALICE)) as harness:
        knock = [
            sys.executable,
            "-I",
            harness_gate.__file__,
            harness.stdout.readline().strip(),
            "must",
        ]
        others = {
            name: subprocess.call([*knock, "true"], **options, **as_user(uid))
            for name, uid in (("root", 0), ("another user", BOB), ("the same user", ALICE))
        }
        if moved_to:
            (moved_to / "cgroup.procs").write_text(str(harness.pid))
        statuses, result = json.loads(harness.communicate("\n")[0])
    return statuses | others, result


@pytest.fixture(scope="module")
def knocked(daemon):
    return hosted(daemon)


def test_only_the_harnesss_own_child_gets_in(knocked):
    statuses, _ = knocked
    assert statuses["child"] == 0
    assert {status for name, status in statuses.items() if name != "child"} == {harness_gate.FAILED}


def test_an_agent_that_knocks_makes_no_hole_in_the_record(knocked):
    statuses, result = knocked
    assert statuses["recorded"] == harness_gate.FAILED
    assert (result["verdict"], result["coverage"]["gaps"]) == ("verified", [])


def test_commands_that_were_turned_away_make_one_hole(daemon):
    with own_cgroup() as (folder, _):
        statuses, result = hosted(daemon, moved_to=folder)
    assert (statuses["child"], result["verdict"]) == (harness_gate.FAILED, "inconclusive")
    (gap,) = [gap for gap in result["coverage"]["gaps"] if "the run's cgroup" in gap["reason"]]
    assert gap["count"] == 2


@pytest.mark.parametrize(
    ("ending", "stopped_by", "survives"),
    [("finish", None, True), ("freeze, then finish", "request", False), ("leave", "signal", False)],
)
def test_a_program_outlives_its_run_only_if_the_harness_finishes_and_it_is_not_frozen(
    daemon, ending, stopped_by, survives
):
    name = f"ending-{stopped_by}"
    worker, process = Channel.to_child(helper_command("onlooker.api.harness_worker"))
    options = {"client": "none", "socket": str(daemon.socket), "run_id": name}
    worker.send(OpenRun(["/bin/sh", "-c", ":"], options | {"cwd": str(daemon.stage.work)}))
    gate = [sys.executable, "-I", "-S", harness_gate.__file__, worker.expect(RunOpened).address]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with process, subprocess.Popen([*gate, "must", "cat"], **pipes) as program:
        with contextlib.closing(worker):
            program.stdin.write(b"recorded\n")
            assert program.stdout.readline() == b"recorded\n"
            if "freeze" in ending:
                daemon.client.order(name, "freeze")
            if "finish" in ending:
                worker.send(HarnessDone())
            else:
                worker.close()
            assert daemon.client.wait(name).command.stopped_by == stopped_by
            with contextlib.suppress(BrokenPipeError):
                program.stdin.write(b"later\n")
            assert program.stdout.readline() == b"later\n" * survives
        assert program.wait() == -signal.SIGKILL  # at the latest once its harness has gone
