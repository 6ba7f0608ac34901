"""One file goes to someone who checks it against a key that they chose."""

import shutil
import subprocess
import sys
import tarfile

import pytest

import onlooker
from tests.bundle import checker
from tests.support.forging import HONEST, LYING
from tests.support.reading import assert_refused, command


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    path = tmp_path_factory.mktemp("sent") / "lying.onlooker"
    done = command("pack", LYING, "-o", path, "--reveal")
    assert (done.code, path.stat().st_mode & 0o777) == (0, 0o600)
    assert "API keys" in done.err
    return path


@pytest.mark.parametrize(
    "arguments",
    [
        ["verify", "--json"],
        ["events", "--json"],
        ["cat", "calc.py"],
        ["nonces"],
        ["blame", "calc.py"],
        ["query", "SELECT * FROM findings"],
        ["diff", HONEST],
    ],
)
def test_a_pack_reads_as_its_folder_does(pack, arguments):
    packed, loose = (command(arguments[0], bundle, *arguments[1:]) for bundle in (pack, LYING))
    assert packed == loose
    assert packed.out
    assert not packed.err


def test_a_pack_is_a_tar_file_and_always_the_same(pack, tmp_path):
    with tarfile.open(pack) as archive:
        assert archive.getnames() == ["manifest.json", "seal.json", "segments/000000.seg"]
    told = command("pack", pack, "-o", tmp_path / "again", "--json", "--reveal").json
    assert told == {"files": [str(tmp_path / "again")]}
    assert (tmp_path / "again").read_bytes() == pack.read_bytes()
    assert_refused(command("pack", HONEST, "-o", tmp_path / "again"), "exists already")


def test_a_change_to_a_pack_is_refused(pack, tmp_path):
    whole, changed = pack.read_bytes(), tmp_path / "changed"
    with tarfile.open(pack) as archive:
        places = [p for m in archive for p in (m.offset, m.offset_data, m.offset_data + m.size - 1)]
    for place in places:
        changed.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert command("verify", changed).code == 2
    for size in range(0, len(whole) - 1024, 997):
        changed.write_bytes(whole[:size])
        assert command("verify", changed).code == 2


def test_a_checker_written_from_the_specification_agrees(pack):
    for bundle in (pack, LYING):
        seal, manifest, frames = checker.check(bundle)
        assert seal["signer"] == onlooker.verify(bundle).custody.signer
        pieces = checker.transfers(manifest, frames)
        (lie,) = (p for p in pieces if p["kind"] == 7 and p["data"].endswith(b"return 5\n"))
        (listed,) = command("events", bundle, "--json", "--seq", lie["seq"]).rows
        assert (listed["kind"], listed["path"].rpartition("/")[2]) == ("write", "calc.py")
        assert listed["time"] == round((lie["time"] - manifest["started"]) / 1e9, 6)


def test_a_reader_who_names_keys_refuses_all_others(pack, tmp_path):
    seal = checker.check(pack)[0]
    (right := tmp_path / "keys/theirs.pub").parent.mkdir()
    right.write_text(seal["public_key"] + "\r\n")
    (wrong := tmp_path / "mine.pub").write_text(command("keys", "export", "--personal").out)

    assert not command("verify", pack, "--json").json["custody"]["signer_checked"]
    for key in (right, right.parent, seal["signer"]):
        done = command("verify", pack, "--trust", wrong, "--trust", key)
        assert (done.code, "which you trust" in done.out) == (1, True)
    assert onlooker.verify(pack, trust=[right]).custody.signer_checked
    for name, *more in (["verify"], ["replay"], ["query", "SELECT 1"], ["blame", "calc.py"]):
        assert_refused(command(name, pack, *more, "--trust", wrong), "not by one you trust")
    assert_refused(command("verify", pack, "--trust", seal["signer"][:16]), "64-digit id")
    assert_refused(command("verify", pack, "--trust", pack), "not UTF-8")

    unsealed = shutil.copytree(LYING, tmp_path / "unsealed")
    (unsealed / "seal.json").unlink()
    assert_refused(command("verify", unsealed, "--trust", right), "not sealed")


def test_rotation_changes_the_signer_and_keeps_old_seals_known(stage, monkeypatch):
    monkeypatch.setenv("ONLOOKER_KEY_DIR", str(stage.top / "keys"))
    assert_refused(command("keys", "export"), "no current key")
    first = stage.shell("true")
    (old := stage.top / "old.pub").write_text(command("keys", "export").out)
    new = command("keys", "rotate", "--json").json["id"]
    second = stage.shell("true")

    assert second.custody.signer == new != first.custody.signer
    rows = [row for row in command("keys", "list", "--json").json if row["owner"] == "host"]
    states = {row["id"]: row["state"] for row in rows}
    assert states == {first.custody.signer: "known", new: "current"}
    assert command("keys", "export", first.custody.signer[:8]).out == old.read_text()
    assert command("verify", first.bundle, "--trust", old).code == 0
    assert_refused(command("verify", second.bundle, "--trust", old), new)
    assert onlooker.verify(first.bundle).custody.trusted


def test_new_rules_leave_the_stored_verdict_in_place(tmp_path):
    bundle = shutil.copytree(HONEST, tmp_path / "bundle")
    onlooker.verify(bundle).save()
    before = checker.files_of(bundle)
    (rules := tmp_path / "new.yaml").write_text(
        "- {id: hands-off, when: file, if: 'glob(file.path, \"calc.py\")', severity: high,"
        " says: touched, because: It is frozen.}"
    )
    assert command("verify", bundle, "--rules", rules).code == 1
    assert (
        "hands-off" in command("query", bundle, "SELECT rule FROM findings", "--rules", rules).out
    )
    rules.write_text(rules.read_text().replace("hands-off", "keep-out"))
    assert "keep-out" in command("query", bundle, "SELECT rule FROM findings", "--rules", rules).out
    for name, count in (("calc.py", "1"), ("other.py", "0")):
        (policy := tmp_path / "policy.yaml").write_text(f"read_only: [{name}]")
        done = command("query", bundle, "SELECT count(*) FROM findings", "--policy", policy)
        assert done.out.split()[-1] == count
    assert checker.files_of(bundle) == before
    assert b'"verified": true' in before["verification.json"]


ELSEWHERE = """
import os, sys
for name in ("fcntl", "resource", "pwd", "grp", "termios", "onlooker.recorder", "pyroute2"):
    sys.modules[name] = None
for name in ("pread", "pwrite", "fchmod", "pidfd_open", "O_DIRECTORY"):
    delattr(os, name)
from onlooker.cli import app
sys.platform = "elsewhere"
pack, out = sys.argv[1:]
for line in (
    f"verify {pack}", f"events {pack}", f"blame {pack} calc.py", f"checkout {pack} {out}/files",
    f"replay {pack} --html {out}/page.html", f"export {pack} --redact {out}/redacted",
    f"export {pack} --sqlite {out}/run.db --perfetto {out}/trace", f"diff {pack} {pack}",
    f"cat {pack} calc.py", f"nonces {pack}", f"query {pack} SELECT(1)", "keys list",
    f"verify {pack} --rules secrets --rules network --rules workspace --rules reward-hacking",
):
    try:
        app.main(line.split(), standalone_mode=False)
    except SystemExit as leaving:
        assert leaving.code in (0, 1), line
"""


def test_reading_needs_nothing_that_only_linux_has(pack, tmp_path):
    done = subprocess.run([sys.executable, "-c", ELSEWHERE, pack, tmp_path], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    made = sorted(path.name for path in tmp_path.iterdir())
    assert made == ["files", "page.html", "redacted", "run.db", "trace"]
