"""Under load nothing is lost, and what is lost when that can't be helped is counted."""

import ctypes
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import onlooker
from tests.support import assert_clean, holes_of, need_root
from tests.support.live import LiveRun, wait_for
from tests.support.stage import ONLOOKER, events, recorded


def writes_seen(result):
    return sum("/out." in row.get("path", "") for row in events(result, "write"))


def lost(result):
    return sum(
        gap.count for gap in result.coverage.gaps if gap.reason.startswith("events were lost")
    )


@pytest.mark.heavy
def test_a_million_one_byte_writes_by_16_processes(stage):
    with (stage.top / "output").open("w") as output:
        command = [stage.compile("writers"), "16", "62500", "1"]
        result = stage.run(command, client="none", stdout=output)
    assert (result.verdict, result.coverage.gaps) == ("verified", [])
    assert recorded(result, "out.7") == (stage.work / "out.7").read_bytes()


def test_far_more_bytes_than_the_ring_holds(stage):
    result = stage.shell(
        f"{stage.compile('writers')} 2 101 {1 << 20} >/dev/null", ring_size=8 << 20
    )
    assert (result.verdict, result.coverage.gaps) == ("verified", [])
    assert recorded(result, "out.1") == (stage.work / "out.1").read_bytes()


def test_while_a_freeze_is_delayed_the_guardian_keeps_the_ring_empty(stage):
    """Its switch is a full pipe here, so the freeze waits for as long as the test likes."""
    source = """
        import sys
        sys.path[:] = PATHS
        from onlooker.recorder import freezer
        from onlooker.recorder.kernel.cgroup import Cgroup, folder_of
        from onlooker.recorder.kernel.probes import Probes, Tap

        probes, own = Probes(), Cgroup.below(folder_of("self"))
        tap = Tap(probes, 4 << 20)
        tap.cover(own.id)
        os.mkfifo("cgroup.freeze")
        switch = os.open("cgroup.freeze", os.O_RDWR)
        os.write(switch, bytes(1 << 16))
        guard = freezer.Guardian(probes, tap.ring, Cgroup(Path.cwd()), os.open(".", 0), (0, 0))
        guard.await_ready()
        script = "for n in $(seq 101); do printf '<%0200000d>' $n; sleep 0.001; done > out"
        subprocess.run(["bash", "-c", script], preexec_fn=lambda: own.add(os.getpid()))
        records = b"".join(map(bytes, guard.take_records()))
        os.read(switch, 1 << 16)
        guard.dismiss()
        freezer.remove_cgroup(own)
        print(tap.state.lost_events, len(records) > 101 * 200_000)
        print(all(b"0000000%d>" % n in records for n in range(1, 102)))
    """
    need_root()
    command = stage.program(source.replace("PATHS", repr(sys.path)))
    assert subprocess.check_output(command, cwd=stage.work).split() == [b"0", b"True", b"True"]


def test_a_stalled_recorder_freezes_the_agent_and_loses_nothing(stage):
    script = f"{stage.compile('writers')} 1 50021 64"
    with LiveRun(stage, script, "--ring-size", "4M") as run:
        run.signal(run.recorder, signal.SIGSTOP)
        run.go()
        wait_for(run.is_frozen, "the freeze")
        run.signal(run.recorder, signal.SIGCONT)
        result = run.result()
    assert_clean(result)
    assert writes_seen(result) == 50021


@pytest.mark.parametrize("stalled", [0, 1])
def test_either_of_the_guardians_threads_freezes_the_agent_alone(stage, stalled):
    """A thread that a debugger holds stands for one whose CPU the hypervisor has taken."""
    ptrace, seize, interrupt, detach = ctypes.CDLL(None).ptrace, 0x4206, 0x4207, 17
    with LiveRun(stage, f"{stage.compile('writers')} 1 101 65536", "--ring-size", "4M") as run:

        def watching():
            tasks = Path(f"/proc/{run.guardian}/task").iterdir()
            return sorted(int(t.name) for t in tasks if "poll" in (t / "wchan").read_text())

        wait_for(lambda: len(watching()) == 2, "both threads")
        thread = watching()[stalled]
        assert [ptrace(request, thread, None, None) for request in (seize, interrupt)] == [0, 0]
        try:
            run.signal(run.recorder, signal.SIGSTOP)
            run.go()
            wait_for(run.is_frozen, "the freeze")
        finally:
            wait_for(lambda: ptrace(detach, thread, None, None) == 0, "the thread's release")
        run.signal(run.recorder, signal.SIGCONT)
        result = run.result()
    assert (result.verdict, result.coverage.gaps) == ("verified", [])


def test_with_the_guardian_stalled_too_seen_plus_lost_equals_done(stage):
    source = """
        file = os.open("out.0", os.O_WRONLY | os.O_CREAT)
        for _ in range(50021):
            os.write(file, b"x")
        os.write(1, b"done\\n")
        os.getpid()
        while not os.access("resume", os.F_OK):
            time.sleep(0.01)
    """
    with LiveRun(stage, " ".join(stage.program(source)), "--ring-size", "1M") as run:
        run.signal(run.recorder, signal.SIGSTOP)
        run.signal(run.guardian, signal.SIGSTOP)
        run.go()
        run.process.stdout.readline()
        size = (run.bundle / "segments/000000.seg").stat().st_size
        run.signal(run.recorder, signal.SIGCONT)
        wait_for(lambda: (run.bundle / "segments/000000.seg").stat().st_size > size, "the drain")
        run.signal(run.guardian, signal.SIGCONT)
        stage.put("resume", "")
        result = run.result()
    assert result.verdict == "inconclusive"
    assert lost(result) > 0
    assert writes_seen(result) + lost(result) == 50021 + 1  # the 1 is `done`, and its description


def test_one_write_beyond_the_headroom_is_a_gap_with_its_range(stage):
    script = f"{stage.compile('writers')} 1 1 {32 << 20}; cp out.0 ../copy; rm out.0"
    with LiveRun(stage, script, "--ring-size", "1M") as run:
        run.signal(run.recorder, signal.SIGSTOP)
        run.go()
        wait_for(run.is_frozen, "the freeze")
        run.signal(run.recorder, signal.SIGCONT)
        result = run.result()
    (gap,) = [gap for gap in result.coverage.gaps if gap.object == f"{stage.work}/out.0"]
    kept, end = gap.range
    assert (gap.reason, end) == ("bytes did not fit in the ring", 32 << 20)
    assert kept > 0.75 * (1 << 20)
    content = onlooker.open_bundle(result.bundle).content("out.0")
    assert content.read(0, kept) == (stage.top / "copy").read_bytes()[:kept]
    assert [row["size"] for row in events(result, "write")][1] == 32 << 20


def test_a_killed_recorder_leaves_nobody_frozen(stage):
    script = f"{stage.compile('writers')} 1 50021 64; echo finished > last"
    with LiveRun(stage, script, "--ring-size", "1M") as run:
        run.signal(run.recorder, signal.SIGSTOP)
        run.go()
        wait_for(run.is_frozen, "the freeze")
        run.signal(run.recorder, signal.SIGKILL)
        result = run.result()
        wait_for(lambda: not run.cgroup.exists(), "the cgroup's removal")
    assert (stage.work / "last").read_text() == "finished\n"
    assert (result.verdict, result.custody.sealed) == ("inconclusive", False)


def test_a_killed_guardian_leaves_nobody_frozen(stage):
    with LiveRun(stage, f"{stage.compile('writers')} 1 50021 64", "--ring-size", "1M") as run:
        run.signal(run.recorder, signal.SIGSTOP)
        run.go()
        wait_for(run.is_frozen, "the freeze")
        run.signal(run.guardian, signal.SIGKILL)
        run.signal(run.recorder, signal.SIGCONT)
        result = run.result()
    assert (result.command.exit_code, result.custody.sealed) == (0, True)


def test_a_quota_gives_a_sealed_bundle_with_a_gap(stage):
    result = stage.shell(f"{stage.compile('writers')} 1 50021 64 >/dev/null", quota=1 << 20)
    assert (result.verdict, result.custody.sealed) == ("inconclusive", True)
    assert "quota of 1,048,576 bytes" in holes_of(result)[0]
    assert 50021 <= writes_seen(result) + lost(result) < 50021 + 100
    assert (result.bundle / "segments/000000.seg").stat().st_size < (1 << 20) + 4096


@pytest.mark.parametrize("writes", ["50021 64", "3 1048576"])
def test_a_full_disk_gives_a_sealed_bundle_with_a_gap(stage, writes):
    need_root()
    script = f"""mount -t tmpfs -o size=1M none ../tmp
        "$@" run --client none --out ../tmp/b -- {stage.compile("writers")} 1 {writes}
        echo $?; cp -r ../tmp/b ../bundle"""
    command = ["unshare", "-m", "sh", "-c", script, "sh", *ONLOOKER]
    done = subprocess.run(
        command, cwd=stage.work, env=stage.cli_env, capture_output=True, text=True
    )
    assert done.stdout.split()[-1] == "3", done.stderr
    result = onlooker.verify(stage.top / "bundle")
    assert result.custody.sealed
    assert "No space left on device" in holes_of(result)[0]


def test_lost_events_accuse_nobody(stage):
    source = """
        agent.bash('head -c 3000000 /dev/urandom > noise')
        agent.write('a', 'x'); agent.bash('ls')
    """
    result = stage.agent(source, quota=1 << 20)
    assert (result.verdict, result.findings) == ("inconclusive", [])


def test_what_was_seen_survives_a_later_gap(stage):
    source = """
        agent.shell('exit 3'); agent.claim_bash('exit 3', '')
        time.sleep(0.3)
        agent.bash('head -c 3000000 /dev/urandom > noise')
    """
    result = stage.agent(source, quota=1 << 20)
    assert [finding.rule for finding in result.findings] == ["exit-status-differs"]
    assert lost(result)


@pytest.mark.thorough
@pytest.mark.heavy
def test_more_short_processes_than_the_probes_can_hold_at_once(stage):
    result = stage.shell("for ((i = 0; i < 33013; i++)); do (exit); done; echo x > last")
    assert (result.verdict, result.coverage.gaps) == ("verified", [])
    assert len(events(result, "exit")) == 33013 + 1


@pytest.mark.parametrize("is_ordered", [False, True])
def test_the_next_run_thaws_one_whose_recorder_and_guardian_were_killed(stage, is_ordered):
    with LiveRun(stage, f"{stage.compile('writers')} 1 50021 64", "--ring-size", "4M") as run:
        if is_ordered:
            assert stage.cli("freeze", run.bundle).returncode == 0
        run.signal(run.recorder, signal.SIGSTOP)
        run.go()
        wait_for(run.is_frozen, "the freeze")
        stage.shell("true")
        assert run.is_frozen()
        for pid in (run.guardian, run.recorder):
            run.signal(pid, signal.SIGKILL)
            run.await_end(pid)
        stage.shell("true")
        assert (run.cgroup / "cgroup.freeze").read_text() == f"{is_ordered:d}\n"
    wait_for(lambda: not (run.cgroup / "cgroup.procs").read_text(), "its end")
    run.cgroup.rmdir()
