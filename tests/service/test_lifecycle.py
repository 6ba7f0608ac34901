"""Reloads, retention, a stop, and a crash."""

import asyncio
import json
import os
import signal
import time
from pathlib import Path
from unittest import mock

import pytest

import onlooker
from onlooker.recorder import peer_credentials
from onlooker.recorder.kernel import cgroup
from onlooker.service.config import Config, RetentionLimits
from onlooker.service.retention import Retention
from onlooker.service.spool import Spool, SpoolEntry
from tests.support import holes_of, rules_of
from tests.support.daemon import ALICE, BOB, FORBIDDEN, Service, go, own_cgroup, start_in
from tests.support.live import wait_for
from tests.support.stage import recorded


def is_frozen(folder):
    return "frozen 1" in (folder / "cgroup.events").read_text()


@pytest.fixture(scope="module")
def daemon(stage):
    with Service(stage, patience=0.1) as service:
        yield service


def test_a_reload_reaches_open_runs_and_a_broken_one_changes_nothing(daemon):
    run = daemon.begin("open", "echo > forbidden; echo > newly; read more; echo > later")
    go(run)
    daemon.line("finding", run="open")
    newer = FORBIDDEN | {"id": "newer", "if": 'file.path.matches("/(newly|later)$")'}
    daemon.configure([FORBIDDEN, newer], patience=0.1, spool="elsewhere")
    assert daemon.reload()["message"].endswith("a change of spool needs a restart")
    daemon.line("finding", run="open", rule="newer", live=True)

    daemon.configure([FORBIDDEN | {"if": "file.pth == ''"}])
    assert "rules.yaml:3: rule forbidden-file" in daemon.reload()["message"]
    assert daemon.metric("config_last_reload_successful") == 0
    run.communicate("\n")
    assert rules_of(daemon.client.wait("open")) == ["forbidden-file", "newer"]
    assert daemon.metric("violations_total", rule="forbidden-file", severity="high") == 1
    assert daemon.metric("violations_total", rule="newer", severity="high") == 2


def test_a_judge_that_dies_is_replaced(daemon):
    def judges():
        pids = map(int, filter(str.isdecimal, os.listdir("/proc")))
        ours = (
            p
            for p in pids
            if peer_credentials.parent_of(peer_credentials.parent_of(p) or 0) == daemon.process.pid
        )
        return [pid for pid in ours if peer_credentials.numbers(pid, "Uid")[:1] not in ([0], [])]

    wait_for(lambda: not judges(), "earlier judges to leave")
    run = daemon.begin("bereft", "echo > forbidden; read more")
    wait_for(judges, "a judge that is not root")
    (judge,) = judges()
    assert "CapEff:\t0000000000000000" in peer_credentials.proc(f"{judge}/status")
    os.kill(judge, signal.SIGKILL)
    go(run)
    daemon.line("finding", run="bereft", live=True)
    run.communicate("\n")
    assert (run.returncode, daemon.metric("judge_failures_total")) == (1, 1)


@pytest.mark.parametrize("limit", [{"max_age": "0.1s"}, {"max_size": "1"}])
def test_retention_spares_what_is_open_or_on_hold(daemon, stage, limit):
    def retain(retention):
        daemon.configure(patience=0.1, retention=retention)
        assert daemon.reload()["event"] == "reloaded"

    retain({})
    old, held, open_ = (f"{name}-{next(iter(limit))}" for name in ("old", "held", "open"))
    run = daemon.begin(open_, "true")
    daemon.begin(old, "true", user=ALICE).communicate("\n")
    (daemon.spool / old / "link").symlink_to(stage.work)
    stage.put("precious", "")
    stage.shell("true", socket=daemon.socket, out=None, run_id=held)
    daemon.client.hold(held)
    retain(limit)
    daemon.line("removed", run=old)
    wait_for(lambda: len(daemon.client.runs()) == 2, "the earlier runs to go")
    assert {path.name for path in daemon.spool.iterdir()} == {".runs", held, open_}
    assert (stage.work / "precious").exists()
    daemon.client.hold(held, False)
    daemon.line("removed", run=held)
    run.communicate("\n")
    assert run.returncode == 0


def test_room_is_made_at_the_cost_of_whoever_takes_the_most(stage):
    spool, log = Spool(stage.fresh("spool")), mock.Mock()
    runs = [("oldest", ALICE), *((f"flood{number}", BOB) for number in range(5))]

    async def left():
        for number, (name, uid) in enumerate(runs):
            ended = time.time() - 100 + number
            await spool.save(SpoolEntry(name, "", (uid, uid), "run", ended=ended, size=10))
        await Retention(spool, log).enforce(Config(retention=RetentionLimits(max_size=30)), (), 0)
        return [entry.id for entry in await spool.entries()]

    assert asyncio.run(left()) == ["oldest", "flood3", "flood4"]


def test_after_a_crash_bundles_are_recovered_and_only_an_ordered_freeze_remains(stage):
    with own_cgroup() as (top, name):
        service = Service(stage, watch=[{"cgroup": f"{name}/*", "client": "none"}], spare_rings=1)
        with service as daemon:
            watched = start_in(top / "job", "echo x > early; read go; echo y > resumed", stage)
            first = daemon.line("started", origin="watch")["run"]
            script = f"{stage.compile('writers')} 1 50021 64; echo done > last"
            flood = daemon.begin("flood", script, "--ring-size", "1M")
            users = daemon.begin("users", "mkdir -p u/forbidden; read more", user=ALICE)
            held = daemon.begin("held", "echo > thawed")
            homes = [cgroup.folder_of(run.agent) for run in (flood, users, held)]
            go(users)
            daemon.line("finding", run="users")
            daemon.client.order("held", "freeze")
            wait_for(lambda: is_frozen(homes[2]), "the ordered freeze")
            go(held)
            # As systemd would: the guardian goes too, and cannot thaw what it froze.
            manifest = json.loads(Path(daemon.spool, "flood/manifest.json").read_text())
            daemon.process.send_signal(signal.SIGSTOP)
            go(flood)
            wait_for(lambda: is_frozen(homes[0]), "the ring to run high")
            os.kill(manifest["recorder_pids"][1], signal.SIGKILL)
            daemon.process.kill()
        assert is_frozen(homes[0])

        with service as daemon:
            results = {run: daemon.client.wait(run) for run in (first, "flood", "users", "held")}
            flood.communicate()
            users.communicate("\n")
            assert (flood.returncode, users.returncode) == (3, 1)
            assert (stage.work / "last").read_text() == "done\n"
            assert holes_of(results["flood"])[0] == "events were lost: the daemon died: None"
            assert results["flood"] == onlooker.verify(daemon.spool / "flood")
            assert results["flood"].custody.sealed
            assert recorded(results[first], "early") == b"x\n"
            assert (results["users"].verdict, results["users"].custody.sealed) == (
                "violated",
                False,
            )
            assert not daemon.lines("finding")  # nobody is paged twice

            assert is_frozen(homes[2])
            daemon.client.order("held", "stop")
            assert held.wait() == 3
            assert not (stage.work / "thawed").exists()
            wait_for(lambda: not any(home.exists() for home in homes), "the cgroups' removal")

            again = daemon.line("started", origin="watch")["run"]
            daemon.process.terminate()
            assert daemon.process.wait() == 0
        result = onlooker.verify(daemon.spool / again)
        assert (result.coverage.attached, result.custody.sealed) == (True, True)
        assert holes_of(result)[0] == "events were lost: the daemon was stopped: None"
        watched.communicate(b"\n")
        assert (stage.work / "resumed").exists()


def test_an_entry_that_an_earlier_release_wrote_keeps_its_rules(stage):
    spool = Spool(stage.fresh("spool"))
    entry = {"id": "old", "bundle": "/b", "owner": [1, 2], "origin": "run", "parcel_size": 7}
    entry["hearing"] = {"rules": [["own", "rules: []"]], "fail_on": "low"}
    (spool.path / ".runs/old.json").write_text(json.dumps(entry))
    (found,) = asyncio.run(spool.entries())
    assert (found.rules.rules, found.rules.fail_on) == ([["own", "rules: []"]], "low")
    assert (found.owner, found.outgoing_size) == ((1, 2), 7)
