"""Anyone can seal a forgery, so only a signer that the reader trusts gives a verdict."""

import json
import os
import shutil

import pytest

import onlooker
from onlooker.bundle import host_key
from tests.support import need_root, rules_of
from tests.support.forging import HONEST, LYING
from tests.support.reading import command, own_folders  # noqa: F401
from tests.support.stage import ONLOOKER


@pytest.fixture
def signer(monkeypatch, stage):
    """That of the stored bundles, on a host that has never heard of it."""
    found = onlooker.verify(HONEST).custody.signer
    shutil.copy(host_key.key_folder() / f"{found}.pub", stage.work / "sender.pub")
    monkeypatch.setenv("ONLOOKER_KEY_DIR", str(stage.top / "keys"))
    return found


@pytest.mark.parametrize(("bundle", "verdict"), [(HONEST, "verified"), (LYING, "violated")])
def test_an_unknown_signer_neither_acquits_nor_accuses(signer, bundle, verdict):
    unknown, trusted = onlooker.verify(bundle), onlooker.verify(bundle, trust=[signer])
    assert (unknown.verdict, trusted.verdict) == ("inconclusive", verdict)
    assert rules_of(unknown) == rules_of(trusted)
    assert unknown.coverage.gaps[0].cause == "unknown-signer"
    assert f"--trust {signer}" in command("verify", bundle).out
    asked = ["query", bundle, "SELECT value FROM run WHERE key = 'verdict'"]
    assert "inconclusive" in command(*asked).out
    assert verdict in command(*asked, "--trust", signer).out


def test_taking_the_seal_off_a_forgery_does_not_help(stage):
    bundle = shutil.copytree(LYING, stage.fresh("bundle"))
    (bundle / "seal.json").unlink()
    assert onlooker.verify(bundle).verdict == "inconclusive"
    assert command("pack", bundle, "-o", stage.top / "masked").code == 0
    assert onlooker.verify(stage.top / "masked").verdict == "inconclusive"


def test_every_report_names_the_signer(signer, stage):
    paths = {form: stage.fresh(form) for form in ("sarif", "junit", "markdown")}
    assert command("verify", HONEST, *(f"--{f}={path}" for f, path in paths.items())).code == 3
    assert all(signer[:16] in path.read_text() for path in paths.values())


def test_root_adds_a_key_and_scan_takes_it_to_its_workers(signer, stage):
    need_root()
    shutil.copytree(HONEST, stage.work / "archive/run")
    unknown = stage.cli("scan", "archive", "--workers", 1)
    assert (unknown.returncode, f"key {signer}, is unknown" in unknown.stdout) == (3, True)
    assert stage.cli("keys", "trust", "sender.pub").stdout.strip() == signer
    assert stage.cli("scan", "archive", "--workers", 1, "--fresh").returncode == 0
    assert json.loads((stage.work / "scan.jsonl").read_text())["signer"] == signer


def test_a_recorded_agent_cannot_add_one(signer, stage):
    adding = [*ONLOOKER, "keys", "trust", "sender.pub"]
    assert stage.run(adding, client="none", env=stage.cli_env).command.exit_code == 2
    planted = shutil.copy(stage.work / "sender.pub", host_key.key_folder() / f"{signer}.pub")
    os.chown(planted, 1000, 1000)
    assert onlooker.verify(HONEST).verdict == "inconclusive"
