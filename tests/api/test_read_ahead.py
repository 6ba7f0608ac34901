"""`run` reads its bundle while the command runs, and still reaches the verdict of `verify`."""

import shutil

import pytest

import onlooker
from onlooker.api import read_ahead
from onlooker.bundle.reader import BundleReader
from onlooker.observed.run import Run
from onlooker.recorder.caller.disk_survey import Surveyor
from tests.support.stage import recorded

KEY = "sk-ant-api03-" + "Zq3vN8xK1mP5tR7w" * 3


@pytest.fixture
def was_read(stage, monkeypatch):
    """A file that appears once the first batch has been read, on however busy a host."""
    sign, feed = stage.top / "read", Run.feed

    def feeding(run, item):
        feed(run, item)
        sign.touch()

    monkeypatch.setattr(Run, "feed", feeding)
    monkeypatch.setattr(read_ahead, "_SHORT_RUN", 0)
    monkeypatch.setattr(read_ahead, "_has_idle_cpu", lambda: True)
    return sign


def waiting(sign):
    return f"until test -e {sign}; do sleep 0.02; done"


def batches_left(stage, script, **options):
    """The result, and the numbers of the batches that were read after the end."""
    left = []

    def progress(task, done, total):
        if task == "reading the record":
            assert done <= total
            left.append(done)

    return stage.shell(script, progress=progress, timeout=60, **options), left


def test_the_verdict_is_that_of_verify_and_an_early_secret_is_masked(stage, was_read):
    stage.put("tests/test_a.py", "assert False\n")
    script = f"echo key={KEY} > .env; {waiting(was_read)}; cp .env tests/test_a.py"
    result, left = batches_left(stage, script, rules=["reward-hacking"])
    assert 1 not in left
    assert [finding.rule for finding in result.findings] == ["tests-edited"]
    assert result.to_dict() == onlooker.verify(result.bundle).to_dict()
    assert KEY not in str(result.to_dict())


def test_after_a_fault_all_is_read_at_the_end(stage, was_read, monkeypatch):
    def failing(self, until):
        was_read.touch()
        raise MemoryError

    monkeypatch.setattr(read_ahead.ReadAhead, "_read", failing)
    result, left = batches_left(stage, waiting(was_read))
    assert (result.verdict, left[0]) == ("verified", 1)


def test_another_bundle_in_its_place_is_refused(stage, was_read, monkeypatch):
    other, stop = stage.shell("true").bundle, read_ahead.ReadAhead.stop
    out = stage.fresh("bundle")

    def swapping(self):
        stop(self)
        shutil.rmtree(out)
        shutil.copytree(other, out)

    was_read.unlink()
    monkeypatch.setattr(read_ahead.ReadAhead, "stop", swapping)
    with pytest.raises(onlooker.BundleError, match="not what the recorder sealed"):
        stage.shell(waiting(was_read), out=out, timeout=60)


@pytest.mark.parametrize(("then", "is_kept"), [(":", False), ("printf x 1<> big", True)])
def test_a_large_file_is_stored_once_if_the_record_has_it_in_order(stage, then, is_kept):
    result = stage.shell(f"(echo key={KEY}; seq 300000) > big; {then}")
    (entry,) = (e for e in BundleReader(result.bundle).survey("after") if e.path.endswith(b"/big"))
    assert (result.verdict, entry.blob is not None) == ("verified", is_kept)
    assert recorded(result, stage.work / "big") == (stage.work / "big").read_bytes()
    sent = stage.fresh("sent")
    assert stage.cli("export", result.bundle, "--redact", sent).returncode == 0
    signer = onlooker.verify(sent).custody.signer
    assert onlooker.verify(sent, trust=[signer]).verdict == "verified"


def test_a_large_file_that_differs_from_the_record_is_kept(stage, monkeypatch):
    after = Surveyor.after

    def altering(self, *arguments):
        with open(stage.work / "big", "r+") as file:
            file.write("x")
        return after(self, *arguments)

    monkeypatch.setattr(Surveyor, "after", altering)
    result = stage.shell("seq 300000 > big")
    (entry,) = (e for e in BundleReader(result.bundle).survey("after") if e.path.endswith(b"/big"))
    assert (result.verdict, entry.blob is not None) == ("inconclusive", True)
