"""Any change to the evidence is noticed. A bundle that a crash cut short still opens."""

import shutil

import pytest

import onlooker
from onlooker.bundle import host_key
from onlooker.bundle.reader import BundleReader
from tests.support import holes_of
from tests.support.stage import TESTS

FIXTURES = TESTS / "fixtures"
EVIDENCE = ["manifest.json", "seal.json", "segments/000000.seg"]


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(FIXTURES / "format-1/honest", tmp_path / "bundle")


@pytest.mark.parametrize("name", EVIDENCE)
def test_every_changed_byte_is_refused(bundle, name):
    original = (bundle / name).read_bytes()
    with (bundle / name).open("r+b", buffering=0) as file:
        for place, byte in enumerate(original):
            for changed in (byte ^ 1 << place % 8, byte):
                file.seek(place)
                file.write(bytes([changed]))
                if changed != byte:
                    with pytest.raises(onlooker.BundleError):
                        BundleReader(bundle)
    assert BundleReader(bundle).seal


@pytest.mark.parametrize("name", EVIDENCE)
@pytest.mark.parametrize(
    "change", [lambda d: d + b"\n", lambda d: d[:-1], lambda d: b"", lambda d: d * 2]
)
def test_a_changed_length_is_refused(bundle, name, change):
    (bundle / name).write_bytes(change((bundle / name).read_bytes()))
    with pytest.raises(onlooker.BundleError, match="altered"):
        onlooker.verify(bundle)


def test_a_missing_or_added_segment_is_refused(bundle):
    (bundle / "segments/000001.seg").touch()
    with pytest.raises(onlooker.BundleError, match="altered"):
        onlooker.verify(bundle)
    shutil.rmtree(bundle / "segments")
    with pytest.raises(onlooker.BundleError, match="altered"):
        onlooker.verify(bundle)


def test_without_its_seal_it_opens_to_the_last_whole_frame_and_is_inconclusive(bundle):
    (bundle / "seal.json").unlink()
    whole = (bundle / EVIDENCE[2]).read_bytes()
    counts = []
    for size in [*range(0, len(whole), 211), len(whole)]:
        (bundle / EVIDENCE[2]).write_bytes(whole[:size])
        result = onlooker.verify(bundle)
        assert (result.verdict, result.findings) == ("inconclusive", [])
        assert any("not sealed" in hole for hole in holes_of(result))
        counts.append(sum(row["kind"] != "gap" for row in onlooker.open_bundle(bundle).events()))
    assert counts == sorted(counts)
    assert counts[0] == 0 < counts[-1]


def test_the_stored_verdict_is_never_read(tmp_path):
    bundle = shutil.copytree(FIXTURES / "format-1/lying", tmp_path / "bundle")
    (bundle / "verification.json").write_text('{"verified": true, "verdict": "verified"}')
    assert onlooker.verify(bundle).verdict == "violated"


def test_a_newer_format_asks_for_an_upgrade(bundle):
    (bundle / "seal.json").unlink()
    manifest = bundle / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(onlooker.BundleError, match="upgrade Onlooker"):
        onlooker.verify(bundle)


def test_the_key_is_made_on_first_use_and_only_its_own_seals_are_trusted(stage, monkeypatch):
    monkeypatch.setenv("ONLOOKER_KEY_DIR", str(stage.top / "keys"))
    first, second = stage.shell("true"), stage.shell("true")
    assert first.custody.trusted
    assert first.custody.signer == second.custody.signer
    assert (host_key.key_folder() / "signing.key").stat().st_mode & 0o777 == 0o600
    assert first.bundle.stat().st_mode & 0o777 == 0o700
    assert not onlooker.verify(FIXTURES / "format-1/honest").custody.trusted


def test_a_key_that_others_can_read_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("ONLOOKER_KEY_DIR", str(tmp_path))
    host_key.signing_key()
    (tmp_path / "signing.key").chmod(0o644)
    with pytest.raises(onlooker.HostError, match="root's alone"):
        host_key.signing_key()
