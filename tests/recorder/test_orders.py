"""Orders to a run that has a recorder of its own."""

import shlex

import pytest

from onlooker import UsageError
from onlooker.api import control
from onlooker.bundle.phases_and_freezes import marks_of
from onlooker.bundle.reader import BundleReader
from tests.support import assert_clean, holes_of
from tests.support.live import LiveRun, wait_for
from tests.support.stage import ONLOOKER, recorded


def marks(result):
    return [mark[:2] for mark in marks_of(BundleReader(result.bundle))]


def test_the_harness_marks_a_phase_and_the_agent_cannot(stage):
    forging = shlex.join([*ONLOOKER, "phase", str(stage.top / "bundle0"), "forged"])
    with LiveRun(stage, f"{forging} 2> refusal") as run:
        control.phase(run.bundle, "grading")
        with pytest.raises(UsageError, match="at most 100 letters"):
            control.phase(run.bundle, "two\nlines")
        control.freeze(run.bundle)
        wait_for(run.is_frozen, "the freeze")
        control.resume(run.bundle)
        run.go()
        result = run.result()
    assert_clean(result)
    assert marks(result) == [("phase", "grading"), ("freeze", ""), ("resume", "")]
    assert b"a recorded process may not speak" in recorded(result, "refusal")


def test_a_frozen_run_that_is_stopped_never_acts_again(stage):
    with LiveRun(stage, "echo x > late") as run:
        control.freeze(run.bundle)
        wait_for(run.is_frozen, "the freeze")
        run.go()
        control.stop(run.bundle)
        result = run.result()
        assert not run.cgroup.exists()
    assert not (stage.work / "late").exists()
    assert holes_of(result) == ["the run was cut short by a request: None"]
