"""The limits alone, with no probes, so that a guest with cgroup v2 runs this in seconds."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from onlooker import HostError
from onlooker.bundle.cage_report import CageLimits
from onlooker.recorder.cage import cleanup
from onlooker.recorder.cage.limits import Limiter
from onlooker.recorder.cage.mounts import View
from onlooker.recorder.cage.namespaces import Cage
from onlooker.recorder.caller.held_command import Command, HeldProcess
from onlooker.recorder.kernel import cgroup
from tests.support import need_root
from tests.support.live import wait_for

LIMITS = CageLimits(cpus=0.5, memory=16 << 20, pids=6)
GREEDY = """
    dd if=/dev/zero of=/dev/null bs=40M count=1
    for each in 1 2 3 4 5 6 7 8; do sleep 600 & done
"""
MODEST = "dd if=/dev/zero of=/dev/null bs=4M count=1; sleep 0 & wait"


@pytest.fixture
def scope():
    """A cgroup that has a process of its own, as a login session does."""
    need_root()
    with (
        Limiter(CageLimits(pids=1000), os.getpid()) as outer,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as neighbour,
    ):
        cgroup.Cgroup(outer.folder).add(neighbour.pid)
        yield outer.folder
        assert cgroup.folder_of(neighbour.pid) == outer.folder
        assert [path for path in outer.folder.iterdir() if path.is_dir()] == []


@contextlib.contextmanager
def limited(script, scope, limits=LIMITS):
    cage = Cage(View({"/tmp": "private"}), "none")
    process = HeldProcess(Command(["sh", "-c", script], {}, "/", None, cage=cage))
    with contextlib.ExitStack() as after, contextlib.closing(process):
        cgroup.Cgroup(scope).add(process.pid)
        limiter = after.enter_context(Limiter(limits, process.pid))
        limiter.admit()
        cgroup.Cgroup.below(limiter.folder).add(process.pid)
        assert limiter.folder.parent == scope
        assert process.release() is None
        try:
            yield process, limiter
        finally:
            process.send_signal(9)
    assert not [m for m in cgroup.mounts() if any(m.place.rglob(limiter.folder.name))]


def usage_of(script, scope):
    with limited(script, scope) as (process, limiter):
        wait_for(lambda: process.status() is not None, "the command")
        return limiter.usage()


def test_each_limit_holds_and_is_counted(scope):
    greedy, modest = usage_of(GREEDY, scope), usage_of(MODEST, scope)
    assert (greedy.oom_kills, greedy.refused_forks, greedy.lifted) == (1, 1, [])
    assert (modest.oom_kills, modest.refused_forks, modest.lifted) == (0, 0, [])
    assert 4 << 20 < modest.peak_memory < greedy.peak_memory < 17 << 20
    assert modest.peak_pids == 2 < 6 <= greedy.peak_pids


def test_the_cpu_quota_throttles_and_a_change_to_it_is_noticed(scope):
    with limited("while :; do :; done", scope, CageLimits(cpus=0.05)) as (process, limiter):
        wait_for(lambda: limiter.usage().throttled_periods >= 3, "throttling")
        usage = limiter.usage()
        assert usage.throttled_seconds > 0 < usage.cpu_seconds
        if old := cgroup.legacy_folder_of(process.pid, "cpu"):
            file, quota, none = old.parent / "cpu.cfs_quota_us", "5000\n", "-1"
        else:
            file, quota, none = limiter.folder / "cpu.max", "5000 100000\n", "max"
        assert (file.read_text(), usage.lifted) == (quota, [])
        file.write_text(none)
        assert limiter.usage().lifted == ["--cpus"]


def test_a_missing_controller_is_an_error(scope, monkeypatch):
    monkeypatch.setattr(cgroup, "legacy_folder_of", lambda pid, controller: None)
    (bare := Path(scope, "bare")).mkdir()
    with (
        pytest.raises(HostError, match=r"cannot apply --memory: .* no memory controller"),
        limited("true", bare, CageLimits(memory=1 << 30)),
    ):
        pass
    assert not any(bare.glob(cleanup.CAGE + "*"))
    bare.rmdir()
