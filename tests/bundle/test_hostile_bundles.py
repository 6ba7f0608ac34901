"""A bundle from a stranger gets a clear refusal, whatever its seal says."""

import io
import json
import mmap
import os
import shutil
import tarfile

import pytest
import zstandard

from onlooker.bundle.layout import RECORDS, Kind
from onlooker.bundle.memory_cap import capped
from onlooker.errors import UsageError
from onlooker.observed.entities import END
from tests.support.forging import HONEST, Packed, forge, manifest, new_file, record
from tests.support.reading import assert_refused, command

FILES = ["manifest.json", "seal.json", "segments/000000.seg"]
FORK = record("task_record", kind=Kind.FORK)
ENDING = ("ending", {"time": 1, "surveyed": True})


def member(name, data=b"", **fields):
    header = tarfile.TarInfo(name)
    for field, value in ({"size": len(data)} | fields).items():
        setattr(header, field, value)
    return header.tobuf(tarfile.GNU_FORMAT) + data + bytes(-len(data) % 512)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (member("../escaped", b"x"), "has no place in a bundle"),
        (member("/tmp/escaped", b"x"), "has no place in a bundle"),
        (member("segments/../../escaped", b"x"), "has no place in a bundle"),
        (member("\x1b[2Jverification.json"), "\\x1b[2Jverification.json has no place"),
        (member("segments", type=tarfile.SYMTYPE, linkname="/etc"), "not a plain file"),
        (member("seal.json", type=tarfile.LNKTYPE, linkname="/etc/passwd"), "not a plain file"),
        (member("x", type=tarfile.XHDTYPE, size=1 << 40), "not a plain file"),
        (member("x" * 5000), "not a plain file"),
        (member("manifest.json", b"{}"), "holds manifest.json twice"),
        (member("segments/000001.seg", size=1 << 60), "would end after it"),
        (member("segments/000001.seg", size=-512), "would end after it"),
        (member("segments/000009.seg", b"x"), "not the ones that were sealed"),
        (bytes(1024) + member("manifest.json", b"{}"), "more after its end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pack_holds_the_bundles_own_files_and_no_others(tmp_path, extra, cause):
    sound = b"".join(member(name, (HONEST / name).read_bytes()) for name in FILES)
    (pack := tmp_path / "pack").write_bytes(sound + bytes(1024))
    assert command("events", pack, "--seq", 1).code == 0
    pack.write_bytes(sound + extra + bytes(1024))
    assert_refused(command("verify", pack), cause)
    assert os.listdir(tmp_path) == ["pack"]


def test_a_compressed_archive_is_not_opened(tmp_path):
    with tarfile.open(tmp_path / "pack", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("manifest.json"), io.BytesIO())
    assert_refused(command("verify", tmp_path / "pack"), "is not a folder or a pack")


@pytest.mark.parametrize("name", [*FILES, "segments"])
def test_a_folder_with_a_link_or_a_pipe_is_refused(tmp_path, name):
    bundle = shutil.copytree(HONEST, tmp_path / "bundle")
    (bundle / name).rename(tmp_path / "elsewhere")
    (bundle / name).symlink_to(tmp_path / "elsewhere")
    assert_refused(command("verify", bundle), "is a link")
    (bundle / name).unlink()
    os.mkfifo(bundle / name)
    assert command("verify", bundle).code == 2


def survey(*entries):
    return "survey", {"phase": "before", "entries": entries}


def stream(bodies, stated=None, window_log=22):
    parameters = zstandard.ZstdCompressionParameters(window_log=window_log)
    zstd = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    parts = []
    for body in bodies:
        packed = zstd.compress(body) + zstd.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        parts.append(("events", Packed((stated or len(body)).to_bytes(4, "little") + packed)))
    return parts


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (lambda: [("blob", bytes(16 << 20))] * 400, "decompression bomb"),
        (lambda: [("blob", bytes(17 << 20))], "oversized frame"),
        (lambda: [("events", record("task_record", kind=Kind.FORK) * 20_000)], "20,000 records in"),
        (lambda: [survey(*[[]] * 4_000_000)], "decompression bomb"),
        (lambda: [survey([b"/work/a", 0o100644, -1, 1, 1])], "malformed survey"),
        (lambda: [survey(["text", None, 1, 1, 1])], "malformed survey"),
        (lambda: [("survey", b"\xc1")], "malformed survey"),
        (lambda: [("ending", {"time": "late"})], "malformed ending"),
        (lambda: [("loss", [1, 2])], "malformed loss"),
        (lambda: [("events", record("task_record", kind=99))], "record 1 of the evidence"),
        (lambda: stream([FORK] * 257), "oversized stream"),
        (lambda: stream([bytes(2 << 20)] * 9), "oversized stream"),
        (lambda: stream([bytes(3 << 20)]), "oversized stream"),
        (lambda: stream([bytes(64 << 20)], stated=8), "longer than it states"),
        (lambda: stream([FORK], stated=800), "shorter than it states"),
        (lambda: stream([FORK] * 2)[1:], "cannot read a frame"),
        (lambda: stream([FORK], window_log=27), "cannot read a frame"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sealed_frames_that_no_recorder_wrote(tmp_path, frames, cause):
    assert_refused(command("verify", forge(tmp_path, frames())), cause)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"started": "yesterday"}, "not the manifest"),
        ({"started": 10**400}, "not the manifest"),
        ({"recorder_pids": []}, "not the manifest"),
        ({"records": {}}, "not the manifest"),
        ({"records": RECORDS | {"io_record": [["kind", "999999999999s"]]}}, "not the manifest"),
        ({"host": [[]] * 600_000}, "more than 1,048,576 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sealed_manifests_that_no_recorder_wrote(tmp_path, changes, cause):
    assert_refused(command("verify", forge(tmp_path, [ENDING], manifest(**changes))), cause)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (lambda: {"nonces": {str(n): f"{n:032}" for n in range(9000)}}, "262,144 characters"),
        pytest.param(
            lambda: {"terms": {"policy": [["p", f"writable: [{'abcdefg,' * 100_000}]"]]}},
            "too large",
            marks=pytest.mark.thorough,
        ),
    ],
    ids=["nonces", "policy"],
)
def test_an_assignment_of_absurd_size(tmp_path, changes, cause):
    fields = json.loads(manifest())
    fields["assignment"] |= changes()
    frames = [("events", new_file(1, b"/work/a", b"x")), ENDING]
    assert_refused(command("verify", forge(tmp_path, frames, json.dumps(fields).encode())), cause)


def test_no_run_starts_with_more_nonces_than_a_reader_takes(stage):
    stage.brief.write_text("".join(f"{{{{nonce:n{number}}}}}" for number in range(9000)))
    with pytest.raises(UsageError, match="262,144 characters"):
        stage.shell("true", brief=stage.brief)


def test_a_brief_full_of_commas_is_no_bomb(tmp_path):
    fields = json.loads(manifest())
    fields["assignment"]["brief"] = "," * 2_000_000
    bundle = forge(tmp_path, [ENDING], json.dumps(fields).encode())
    assert command("verify", bundle).code == 0


def test_a_header_file_of_absurd_size_is_not_read(tmp_path):
    bundle = shutil.copytree(HONEST, tmp_path / "bundle")
    os.truncate(bundle / "manifest.json", 1 << 36)
    assert_refused(command("verify", bundle), "larger than 128 MiB")


def test_the_cap_does_not_count_what_the_process_had_before():
    with mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE), capped(256 << 20):
        assert len(bytes(128 << 20)) == 128 << 20
        with pytest.raises(MemoryError):
            bytes(512 << 20)


def test_what_needs_more_memory_than_the_cap_is_refused(stage):
    names = (b"/work/%d" % number + b"/a" * 2000 for number in range(500))
    bundle = forge(stage.top / "deep", [survey([name, 0o100644, 0, 1, 1]) for name in names])
    env = stage.cli_env | {"ONLOOKER_MEMORY": "160M"}
    done = stage.cli("verify", bundle, env=env)
    assert (done.returncode, done.stdout) == (2, "")
    assert "needs more than 160M of memory" in done.stderr
    assert stage.cli("verify", HONEST, env=env).returncode == 0


def test_checkout_writes_nothing_outside_its_folder(tmp_path):
    link = record("name_record", b"/work\0out\0\0%b\0" % bytes(tmp_path), kind=Kind.SYMLINK)
    names = [b"../escaped", b"a/../../escaped", b".git/config", b".GIT./config", b"fine"]
    events = b"".join(new_file(n, b"/work/" + name, b"x") for n, name in enumerate(names, 1))
    huge = new_file(9, b"/work/huge", b"x", position=1 << 40)
    bundle = forge(tmp_path / "bundle", [("events", link + events + huge), ENDING])
    for options in ([], ["--all"]):
        done = command("checkout", bundle, tmp_path / "deep/out", "--json", *options)
        made = [p for p in tmp_path.rglob("*") if not p.is_dir() and bundle not in p.parents]
        assert [path.name for path in made] == ["fine"]
        assert [len(done.json[key]) for key in ("missing", "in_git", "links")] == [3, 2, 1]
        assert done.code == 3
        shutil.rmtree(tmp_path / "deep")


def test_places_and_times_that_no_kernel_gives(tmp_path):
    events = new_file(1, b"/work/a", b"x", position=-(1 << 63))
    bundle = forge(tmp_path / "place", [("events", events), ENDING])
    assert "internal error" not in command("cat", bundle, "a").err
    bundle = forge(tmp_path / "time", [("events", new_file(1, b"/work/a", b"x", time=END)), ENDING])
    assert command("export", bundle, "--perfetto", tmp_path / "trace").code == 0
