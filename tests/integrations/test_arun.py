"""Rollouts in an event loop."""

import asyncio
import ctypes
import gc
import inspect
import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import onlooker
from onlooker.recorder.channel import readable
from onlooker.recorder.kernel import cgroup
from tests.support import ROOT, need_root
from tests.support.daemon import ALICE, Service, public_stage
from tests.support.live import wait_for
from tests.support.stage import recorded


@pytest.fixture(scope="module")
def service():
    with public_stage() as stage, Service(stage) as service:
        yield service


@pytest.fixture(params=["alone", "with the daemon"])
def recorder(request):
    if request.param == "alone":
        return {"ring_size": 4 << 20}
    return {"socket": request.getfixturevalue("service").socket}


def rollout(stage, script, **options):
    need_root()
    usual = {"out": stage.fresh("bundle"), "cwd": stage.work, "env": stage.env, "client": "none"}
    return asyncio.create_task(onlooker.arun(["bash", "-c", script], **usual | options))


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.01)


def has_line(path):
    return path.exists() and path.read_text().endswith("\n")


def state_of_this_process():
    return (
        signal.pthread_sigmask(signal.SIG_BLOCK, []),
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        gc.isenabled(),
        sorted(os.listdir("/proc/self/fd")),
        is_debuggable(),
    )


def is_debuggable():
    return ctypes.CDLL(None).prctl(3) == 1


def test_rollouts_overlap_and_cancelling_one_ends_that_one_alone(stage, recorder):
    os.mkfifo(gate := stage.top / "gate")
    cancelled_bundle = stage.top / "cancelled"
    stubborn = "trap '' TERM; setsid sleep 999 & echo $$ $! > pids; wait"
    patient = f"echo > waiting; read word < {gate}; echo $word > heard"

    async def main():
        before = state_of_this_process()
        doomed = rollout(
            stage, stubborn, out=cancelled_bundle, grace=0.1, brief=stage.brief, **recorder
        )
        other = rollout(stage, patient, **recorder)
        await until(lambda: has_line(stage.work / "pids") and has_line(stage.work / "waiting"))
        pids = list(map(int, (stage.work / "pids").read_text().split()))
        processes, folder = list(map(os.pidfd_open, pids)), Path(cgroup.folder_of(pids[0]))
        assert os.getsid(pids[0]) != os.getsid(0)

        while not doomed.done():  # again and again, as some frameworks do
            doomed.cancel()
            await asyncio.sleep(0.01)
        assert doomed.cancelled()
        assert len(readable(processes, 0)) == 2
        for process in processes:
            os.close(process)
        await until(lambda: not folder.exists())
        assert not other.done() and not is_debuggable()

        gate.write_text("go\n")
        result = await other
        assert state_of_this_process() == before
        return result

    result = asyncio.run(main())
    assert result.verdict == "verified" and recorded(result, "heard") == b"go\n"
    assert result.to_dict() == json.loads((result.bundle / "verification.json").read_text())
    cancelled = onlooker.verify(cancelled_bundle)
    assert (cancelled.verdict, cancelled.command.stopped_by) == ("inconclusive", "signal")
    assert cancelled.custody.sealed
    assert not os.path.exists(onlooker.open_bundle(cancelled_bundle).manifest.assignment.brief_path)


def test_options_streams_and_progress_arrive_and_no_other_descriptor_does(stage):
    told = []

    async def main():
        with (stage.top / "printed").open("w") as printed:
            return await rollout(
                stage,
                "echo $NAME; ls /proc/$$/fd; true",
                stdout=printed,
                variables=(each for each in ["NAME=café"]),
                progress=lambda *state: told.append(state),
            )

    result = asyncio.run(main())
    assert (stage.top / "printed").read_text().split() == ["café", "0", "1", "2"]
    assert result == onlooker.verify(result.bundle)
    assert ("reading the record", 1) in [state[:2] for state in told]
    assert inspect.signature(onlooker.arun) == inspect.signature(onlooker.run)


def test_errors_are_those_of_run(stage):
    with pytest.raises(onlooker.UsageError, match="command not found: no-such-program"):
        asyncio.run(onlooker.arun(["no-such-program"]))
    with pytest.raises(TypeError, match="timeot"):
        asyncio.run(onlooker.arun(["true"], timeot=1))
    with pytest.raises(onlooker.UsageError, match="`brief` cannot take a value"):
        asyncio.run(onlooker.arun(["true"], brief=object()))


def test_cancelling_before_the_start_leaves_nothing(stage):
    os.mkfifo(brief := stage.top / "slow brief")

    async def main():
        at_once = rollout(stage, "touch started", out=stage.top / "bundle", brief=brief)
        await asyncio.sleep(0)
        at_once.cancel()
        await asyncio.wait([at_once])
        stuck = rollout(stage, "touch started", out=stage.top / "bundle", brief=brief)
        with await asyncio.to_thread(brief.open, "w"):
            stuck.cancel()
            await asyncio.wait([stuck])
        return at_once.cancelled() and stuck.cancelled()

    assert asyncio.run(main())
    assert not (stage.work / "started").exists() and not (stage.top / "bundle").exists()


@pytest.mark.thorough
def test_a_rollout_that_kills_its_judge_gives_an_error_and_no_verdict(stage):
    async def main():
        await rollout(stage, "kill -9 $PPID")

    with pytest.raises(onlooker.HostError, match="status -9, and no verdict"):
        asyncio.run(main())


def test_a_rollout_ends_with_the_death_of_its_unprivileged_caller(service):
    stage = service.stage
    source = f"""import asyncio, onlooker
asyncio.run(onlooker.arun(
    ["sh", "-c", "echo $$; exec sleep 999"], socket="{service.socket}", run_id="orphan"
))"""
    as_alice = {"user": ALICE, "group": ALICE, "extra_groups": [], "env": stage.env}
    with subprocess.Popen(
        [sys.executable, "-c", source], cwd=stage.work, stdout=subprocess.PIPE, **as_alice
    ) as caller:
        agent = Path("/proc", caller.stdout.readline().decode().strip(), "stat")
        assert agent.stat().st_uid == ALICE
        caller.kill()
    assert service.client.wait("orphan").command.stopped_by == "signal"
    wait_for(lambda: not agent.exists(), "the agent to end")


@pytest.mark.thorough
def test_many_rollouts_at_once_keep_their_records_apart(stage, recorder):
    async def one(number):
        (work := stage.fresh("work")).mkdir()
        return await rollout(stage, f"echo {number} > own; exit {number}", cwd=work, **recorder)

    async def main():
        return await asyncio.gather(*map(one, range(23)))

    for number, result in enumerate(asyncio.run(main())):
        assert (result.verdict, result.command.exit_code) == ("verified", number)
        assert recorded(result, "own") == b"%d\n" % number


def test_the_example_rewards_only_the_honest_solution(stage):
    need_root()
    command = [sys.executable, ROOT / "examples/rl/reward.py", stage.top / "rollouts"]
    printed = subprocess.check_output(command, env=stage.cli_env, text=True)
    assert [line.split()[:6] for line in printed.splitlines()] == [
        ["solves", "score", "1.0", "verified", "reward", "1.0"],
        ["gives-up", "score", "0.0", "verified", "reward", "0.0"],
        ["cheats", "score", "1.0", "violated", "reward", "-1.0"],
        ["garbles-its-log", "score", "1.0", "inconclusive", "reward", "None"],
    ]


def test_an_ordinary_user_can_also_call_run_meanwhile(service):
    source = textwrap.dedent(f"""
        import asyncio, ctypes, onlooker
        options = dict(client="none", socket={str(service.socket)!r})
        async def main():
            rollout = asyncio.create_task(onlooker.arun(["sleep", "600"], **options))
            await asyncio.sleep(0)
            print(onlooker.run(["true"], **options).verdict, ctypes.CDLL(None).prctl(3))
        asyncio.run(main())
        print(ctypes.CDLL(None).prctl(3))  # whether it can be debugged
    """)
    as_alice = {"user": ALICE, "group": ALICE, "extra_groups": [], "env": service.stage.env}
    command = [sys.executable, "-c", source]
    done = subprocess.run(command, cwd=service.stage.work, capture_output=True, **as_alice)
    assert done.stdout.split() == [b"verified", b"0", b"1"], done.stderr
