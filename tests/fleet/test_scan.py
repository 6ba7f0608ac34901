"""`onlooker scan` on local processes."""

import contextlib
import dataclasses
import json
import os
import pty
import re
import shutil
import signal
import subprocess
from concurrent.futures import Future

import psutil
import pyarrow.parquet
import pytest

import onlooker
from onlooker.api.verify import Judge
from onlooker.bundle.stores import StoreError
from onlooker.fleet import scan, summary, worker
from onlooker.fleet.rows import ScanRow
from onlooker.fleet.worker import ScanSettings, judge_all
from onlooker.scripted import call
from tests.fleet.archives import FIXTURES, archive_of, new_rules, rows_of, start_scan, wait_for_rows
from tests.support.live import wait_for
from tests.support.stage import ONLOOKER


class Inline:
    """A pool that works in this process, and loses its worker on the bundles named `deadly`."""

    size = 1

    def __init__(self, order):
        self.order = order

    def submit(self, places):
        is_deadly = any("deadly" in os.path.basename(place) for place in places)
        (finished := Future()).set_result([] if is_deadly else judge_all(self.order, places))
        return finished

    def result(self, finished):
        return finished.result()

    def close(self):
        pass


def scan_here(stage, top, name="scan.jsonl", fresh=False, **options):
    """Returns the summary, and how many bundles it had to judge."""
    told = []
    order, table = ScanSettings.of(**options), stage.work / name
    result = scan.scan(str(top), table, order, Inline, fresh, lambda *now: told.append(now))
    return result, next(total - done for task, done, total in told if task == scan.JUDGING)


def test_every_bundle_gets_a_row_even_a_corrupt_one_and_no_extra_is_needed(stage):
    top, rules = archive_of(stage, honest=2, lying=1), new_rules(stage)
    for name in ("folder", "no-manifest", ".hidden"):
        shutil.copytree(FIXTURES / "honest", top / "deep" / name)
    (top / "deep/no-manifest/manifest.json").unlink()
    whole = (top / "honest/0000.onlooker").read_bytes()
    (top / "cut.onlooker").write_bytes(whole[:-4000])
    (top / "flipped.onlooker").write_bytes(whole[:-2000] + b"\xa5" * 8 + whole[-1992:])
    (top / os.fsdecode(b"empty\xff\x1b[2J.onlooker")).touch()
    (top / "circle").symlink_to(top)
    (site := top / "site").mkdir()
    for name in ("manifest.json", "index.html"):
        (site / name).write_text("{}")
    (absent := stage.fresh("absent")).mkdir()
    for module in ("fsspec", "pyarrow", "distributed"):
        (absent / f"{module}.py").write_text("raise ImportError")

    done = stage.cli("scan", top, "--rules", rules, site=absent)
    assert done.returncode == 1, done.stderr
    rows = {os.path.relpath(row["bundle"], top): row for row in rows_of(stage)}
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "cut.onlooker": "error",
        "deep/folder": "verified",
        "deep/no-manifest": "error",
        "empty\\xff\\x1b[2J.onlooker": "error",
        "flipped.onlooker": "error",
        "honest/0000.onlooker": "verified",
        "honest/0001.onlooker": "verified",
        "lying/0000.onlooker": "violated",
    }
    assert "was altered" in rows["flipped.onlooker"]["error"]
    alone = onlooker.verify(FIXTURES / "lying", rules=[rules])
    found = [finding["summary"] for finding in rows["lying/0000.onlooker"]["findings"]]
    assert found == [finding.summary for finding in alone.findings]
    assert "3 verified, 1 violated, 0 inconclusive, 4 not judged" in done.stdout
    assert re.search(r"calc-changed +low +4 +4\n", done.stdout)
    assert re.search(r"claude-code +4 +3 +1 +0\n", done.stdout)
    assert "3 files" in done.stdout and "\x1b" not in done.stdout
    written = json.loads((stage.work / "scan.jsonl.summary.json").read_text())
    assert written["by_client"][0]["rules"]["phantom-command"] == 1


def test_parquet_holds_the_same_rows(stage):
    top = archive_of(stage, honest=1, lying=1)
    (top / "junk.onlooker").write_text("junk")
    for name in ("scan.jsonl", "scan.parquet"):
        scan_here(stage, top, name)
    table = pyarrow.parquet.read_table(stage.work / "scan.parquet").to_pylist()
    for row in table:
        if row["started"]:
            row["started"] = row["started"].isoformat(timespec="milliseconds")[:-6] + "Z"
    assert table == rows_of(stage)


def test_the_model_is_the_one_on_the_wire(stage):
    bundle = stage.claude([call("Bash", command="true")], "--model", "m-7").bundle
    result, _ = scan_here(stage, bundle)
    assert [(each["model"], each["verified"]) for each in result["by_model"]] == [("m-7", 1)]


def test_a_second_scan_judges_only_what_is_new_changed_or_failed(stage):
    top = archive_of(stage, honest=4)
    assert summary.exit_code(scan_here(stage, top)[0]) == 0
    assert scan_here(stage, top)[1] == 0
    shutil.move(top / "honest/0000.onlooker", top / "moved.onlooker")
    (top / "honest/0001.onlooker").write_text("junk")
    result, judged = scan_here(stage, top)
    assert (judged, result["bundles"], summary.exit_code(result)) == (2, 4, 3)
    assert scan_here(stage, top)[1] == 1


def test_it_does_not_resume_under_other_terms(stage):
    top, rules = archive_of(stage, honest=1), new_rules(stage)
    scan_here(stage, top, rules=[rules])
    before = rows_of(stage)
    assert scan_here(stage, top, rules=[shutil.copy(rules, rules.with_name("same.yaml"))])[1] == 0
    for options in {"fail_on": "low"}, {"client": "none"}, {"trust": ["0" * 64]}:
        with pytest.raises(onlooker.UsageError, match="under other rules"):
            scan_here(stage, top, rules=[rules], **options)
    with pytest.raises(onlooker.UsageError, match=f"belongs to a scan of {top}:"):
        scan_here(stage, top / "honest", rules=[rules])
    rules.with_name("lists.yaml").write_text("lists: {sums: [other.py]}")
    with pytest.raises(onlooker.UsageError, match="under other rules"):
        scan_here(stage, top, rules=[rules])
    with pytest.raises(onlooker.UsageError, match="holds no bundle"):
        scan_here(stage, top / "lying", fresh=True)
    assert rows_of(stage) == before and before[0]["rules"] == ["calc-changed"]
    assert scan_here(stage, top, rules=[rules], fresh=True)[0]["by_rule"] == []


def test_trust_turns_a_strangers_bundle_into_an_error(stage):
    top = archive_of(stage, honest=1)
    assert scan_here(stage, top, trust=["0" * 64])[0]["verdicts"]["error"] == 1
    signer = onlooker.verify(FIXTURES / "honest").custody.signer
    assert scan_here(stage, top, fresh=True, trust=[signer])[0]["verdicts"]["verified"] == 1


def test_a_bundle_that_kills_its_workers_takes_no_other_with_it(stage):
    top = archive_of(stage, honest=15)
    shutil.copy(top / "honest/0000.onlooker", top / "honest/0001-deadly.onlooker")
    result, _ = scan_here(stage, top)
    assert (result["verdicts"]["verified"], result["verdicts"]["error"]) == (15, 1)
    assert "deadly" in result["first_errors"][0]["bundle"]


def test_an_outage_stops_the_scan_and_a_few_lost_bundles_do_not(stage, monkeypatch):
    def down(place):
        raise StoreError("the store is down")

    top = archive_of(stage, honest=30)
    with monkeypatch.context() as patch:
        patch.setattr(worker, "fetched", down)
        patch.setattr(worker, "_PAUSES", (0,))
        with pytest.raises(onlooker.HostError, match=r"resumes it.*the store is down"):
            scan_here(stage, top)
        assert not (stage.work / "scan.jsonl").exists()
        assert scan_here(stage, top)[0]["verdicts"]["error"] == 30
    assert scan_here(stage, top)[0]["verdicts"]["verified"] == 30


def test_it_outlives_a_worker_and_resumes_after_its_own_death(stage):
    top = archive_of(stage, honest=130, lying=20)

    def workers():
        children = psutil.Process(scan.pid).children()
        return [child for child in children if "worker_pool" in " ".join(child.cmdline())]

    scan = start_scan(stage, top, "--workers", 1)
    scan.send_signal(signal.SIGSTOP)
    rival = stage.cli("scan", top)
    scan.send_signal(signal.SIGCONT)
    assert (rival.returncode, "another scan is using" in rival.stderr) == (2, True)
    wait_for_rows(stage)
    scan.kill()
    scan.communicate()  # which also waits for its worker to leave

    scan = start_scan(stage, top, "--workers", 1, "--json")
    assert "judged before" in scan.first_line
    wait_for(workers, "a worker, which is started for a job")
    workers()[0].kill()
    verdicts = json.loads(scan.communicate()[0])["verdicts"]
    assert verdicts == {"verified": 130, "violated": 20, "inconclusive": 0, "error": 0}
    assert len({row["bundle"] for row in rows_of(stage)}) == 150


def test_a_terminal_shows_progress_and_ctrl_c_says_how_to_go_on(stage):
    ours, theirs = pty.openpty()
    command = [*ONLOOKER, "scan", archive_of(stage, honest=500)]
    options = {"cwd": stage.work, "env": stage.cli_env, "start_new_session": True}
    with subprocess.Popen(command, stderr=theirs, **options) as scan:
        os.close(theirs)
        shown = b""
        while not re.search(rb"judging: \d+ of 500, [\d.]+ a second", shown):
            shown += os.read(ours, 4096)
        os.killpg(scan.pid, signal.SIGINT)
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert scan.returncode == 130
    assert b"the same command resumes" in shown and b"Traceback" not in shown
    assert not os.listdir(stage.temporary)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "No such file"),
        (["."], "holds no bundle"),
        ([FIXTURES, "--out", "scan.csv"], "must end in .jsonl or .parquet"),
        ([FIXTURES, "--out", "mine.jsonl"], "exists already"),
        ([FIXTURES, "--out", "absent/scan.jsonl"], "cannot write"),
        ([FIXTURES, "--out", "s3://bucket/scan.jsonl"], "must be a local file"),
        ([FIXTURES, "--rules", "mine.jsonl"], "mine.jsonl:1"),
        ([FIXTURES, "--workers", 2, "--scheduler", "tcp://127.0.0.1:1"], "does not go with"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(stage, arguments, message):
    stage.put("mine.jsonl", "mine")
    done = stage.cli("scan", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert message in done.stderr
    assert {path.name: path.read_text() for path in stage.work.iterdir()} == {"mine.jsonl": "mine"}


def test_a_worker_of_another_release_is_refused():
    with pytest.raises(onlooker.HostError, match=r"this scan is by 0\.0"):
        judge_all(dataclasses.replace(ScanSettings.of(), version="0.0"), [])


def test_a_policy_that_many_runs_carry_is_compiled_once():
    judge = Judge((), "high", None, (), ())
    plain = onlooker.open_bundle(FIXTURES / "honest").manifest.assignment

    def rules_under(text):
        return judge.rules_for(dataclasses.replace(plain, terms={"policy": [["task.yaml", text]]}))

    assert rules_under("packs: [secrets]")[-1] is rules_under("packs: [secrets]")[-1]
    assert len(rules_under("packs: [secrets]")) > len(rules_under("packs: []"))


def test_made_up_model_names_cannot_swell_the_summary():
    rows = (ScanRow("run", "verified", model=f"model-{n}").to_json() for n in range(3000))
    models = summary.summarise("archive", rows, 0)["by_model"]
    assert (len(models), models[0]["model"], models[0]["runs"]) == (1001, "(others)", 2000)
