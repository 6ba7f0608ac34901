"""The daemon ships each run to a store, and lets go of it only when the store has it."""

import hashlib
import json
import shutil
import signal
from pathlib import Path

import pyrage
import pytest

import onlooker
from onlooker.scripted.network import loopback_only
from tests.bundle.leaks import everything_in, traces
from tests.support import need_root
from tests.support.daemon import ALICE, Service, go
from tests.support.live import wait_for
from tests.support.seaweed import BUCKET, seaweed

BRISK = {"patience": "0.1s"}


def record(daemon, name, script="true", *options, user=0):
    options = ["--id", name, "--client", "none", *options]
    done = daemon.cli("run", *options, "--", "sh", "-c", script, user=user)
    assert done.returncode in (0, 1), done.stderr


def broken_store(stage):
    """A file where its folder should be."""
    (store := stage.fresh("store")).touch()
    return store


@pytest.mark.thorough
def test_an_outage_of_s3_and_a_restart_in_it_lose_nothing(stage):
    need_root()
    with loopback_only(), seaweed(stage) as store:
        ship = {"to": f"{BUCKET}/runs"}
        daemon = Service(stage, ship=ship, **BRISK)
        daemon.env = store.env | {"AWS_MAX_ATTEMPTS": "1"}  # so that the retries are ours
        with daemon:
            record(daemon, "before")
            first = daemon.line("shipped", run="before")["url"]

            store.stop()
            daemon.configure(ship=ship, retention={"max_age": "0.1s", "max_size": 1}, **BRISK)
            assert daemon.reload()["event"] == "reloaded"
            record(daemon, "during", "echo evidence > forbidden")
            wait_for(lambda: len(daemon.lines("ship-failed", run="during")) > 1, "a retry")
            assert daemon.metric("runs_unshipped") == 1
            assert daemon.metric("ship_lag_seconds") > 0
            assert daemon.metric("ship_failures_total") >= 2
            assert daemon.metric("shipped_total") == 1
            daemon.process.send_signal(signal.SIGKILL)
        head = json.loads((daemon.spool / "during/seal.json").read_text())

        daemon.configure(ship=ship, **BRISK)
        with daemon:
            assert daemon.metric("runs_unshipped") == 1
            store.start()
            url = daemon.line("shipped", run="during")["url"]
            assert (daemon.metric("runs_unshipped"), daemon.metric("ship_lag_seconds")) == (0, 0)
            assert not list(daemon.spool.glob(".runs/*.parcel"))

        read = stage.cli("cat", url, "forbidden", env=store.env)
        assert read.stdout == "evidence\n", read.stderr
        scan = stage.cli("scan", ship["to"], "--workers", 1, env=stage.cli_env | store.env)
        assert scan.returncode == 1, scan.stderr
        rows = map(json.loads, (stage.work / "scan.jsonl").read_text().splitlines())
        rows = {row["bundle"]: (row["verdict"], row["signer"]) for row in rows}
        signer = head["signatures"][0]["keyid"]
        assert rows == {first: ("verified", signer), url: ("violated", signer)}


def test_a_masked_pack_is_shipped_and_the_only_whole_copy_stays(stage):
    key = "Vq3xT8mZr1LcW7pKd5Hn2Ys9"
    with Service(stage, ship={"to": str(stage.fresh("store")), "keep_local": 0}, **BRISK) as daemon:
        for name in ("first", "second"):
            record(daemon, name, "printenv", "--env", f"SERVICE_KEY={key}", user=ALICE)
            shipped = Path(daemon.line("shipped", run=name)["url"])
        assert not daemon.lines("removed")
        assert traces(key, everything_in(daemon.spool / "first"))
    result = onlooker.verify(shipped)
    assert (result.verdict, result.custody.redaction["withheld"]) == (
        "verified",
        {"credentials": 1},
    )
    assert not traces(key, everything_in(shipped))


def test_what_is_encrypted_is_what_was_sealed_and_a_held_run_stays(stage):
    store, out, identity = (
        broken_store(stage),
        stage.fresh("own"),
        pyrage.x25519.Identity.generate(),
    )
    ship = {"to": str(store), "keep_local": 0, "encrypt_to": [str(identity.to_public())]}
    with Service(stage, ship=ship, **BRISK) as daemon:
        held = daemon.begin("held", "true")
        daemon.client.hold("held", True)
        held.communicate("\n")
        record(daemon, "erased", "echo x > erased", user=ALICE)
        record(daemon, "elsewhere", "true", "--out", out)
        shutil.rmtree(daemon.spool / "erased/segments")
        daemon.line("ship-failed")
        assert not daemon.lines("shipped") and not daemon.lines("removed")

        store.unlink()
        urls = {run: daemon.line("shipped", run=run)["url"] for run in ("held", "elsewhere")}
        erased = Path(daemon.line("removed", run="erased")["url"])
        whole = pyrage.decrypt(erased.read_bytes(), [identity])
        result = onlooker.verify(stage.put("whole", whole))
        assert (result.verdict, result.custody.redaction) == ("verified", None)
        assert erased.name == f"erased-{hashlib.sha256(whole).hexdigest()[:16]}.onlooker.age"
        assert str(daemon.client.wait("erased").bundle) == str(erased)
        assert onlooker.open_bundle(daemon.spool / "held").sealed
        assert onlooker.open_bundle(out).sealed
        assert daemon.cli("ps", "--all").stdout.count(", shipped") == 3

        daemon.client.hold("held", False)
        assert daemon.line("removed", run="held")["url"] == urls["held"]
        assert not (daemon.spool / "held").exists() and out.exists()


def test_earlier_runs_are_shipped_too_and_a_loss_is_said(stage):
    store = stage.fresh("store")
    with Service(stage, **BRISK) as daemon:
        for name in ("kept", "linked"):
            record(daemon, name, user=ALICE)
        (segment := daemon.spool / "linked/segments/000000.seg").unlink()
        segment.symlink_to(daemon.folder / "daemon.yaml")
        daemon.configure(ship=str(store), **BRISK)
        daemon.reload()
        assert onlooker.verify(daemon.line("shipped", run="kept")["url"]).verdict == "verified"
        assert "is not a file" in daemon.line("unshippable", run="linked")["message"]
        assert (daemon.metric("unshippable_total"), daemon.metric("runs_unshipped")) == (1, 0)
        assert (daemon.spool / "kept").exists()

        daemon.configure(ship=str(store), retention={"max_age": "0.1s"}, **BRISK)
        daemon.reload()
        assert "never shipped" in daemon.line("removed", run="linked")["message"]
        assert "never shipped" not in daemon.line("removed", run="kept")["message"]


@pytest.mark.thorough
def test_a_run_that_a_crash_cut_short_is_shipped_as_it_is(stage):
    daemon = Service(stage, ship=str(stage.fresh("store")))
    with daemon:
        run = daemon.begin("cut", "true")
        daemon.line("started", run="cut")
        daemon.process.send_signal(signal.SIGKILL)
    go(run)
    run.communicate()
    with daemon:
        url = daemon.line("shipped", run="cut")["url"]
    assert onlooker.verify(url).verdict == "inconclusive"
