"""Bundles at URLs. A zip file is a store that needs no network."""

import gc
import hashlib
import json
import os
import pickle
import shutil
import sys
import tempfile
import zipfile

import fsspec
import pytest
from click.testing import CliRunner
from fsspec.implementations.memory import MemoryFileSystem

import onlooker
from onlooker.bundle import stores
from onlooker.bundle.pack import write_pack
from onlooker.bundle.reader import BundleReader
from onlooker.cli import app
from onlooker.scripted.network import loopback_only
from tests.support import need_root
from tests.support.seaweed import BUCKET, seaweed
from tests.support.stage import TESTS

HONEST = TESTS / "fixtures/format-1/honest"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def url(tmp_path):
    """That of the pack `run.onlooker`, beside which is the folder `run`."""
    write_pack(BundleReader(HONEST).members, tmp_path / "packed")
    shutil.copytree(HONEST, tmp_path / "top/run")
    shutil.move(tmp_path / "packed", tmp_path / "top/run.onlooker")
    return "zip://run.onlooker::" + shutil.make_archive(tmp_path / "all", "zip", tmp_path / "top")


@pytest.mark.parametrize("name", ["run.onlooker", "run"])
def test_a_url_is_judged_as_the_folder_is_and_leaves_no_copy(url, name, scratch):
    url = url.replace("run.onlooker", name)
    result = onlooker.verify(url)
    assert result.to_json() == onlooker.verify(HONEST).to_json()
    assert str(result.bundle) == str(pickle.loads(pickle.dumps(result)).bundle) == url

    content = onlooker.open_bundle(result.bundle).content("calc.py")
    gc.collect()
    assert content.read() == onlooker.open_bundle(HONEST).read_file("calc.py")
    del content
    gc.collect()
    assert not os.listdir(scratch)


@pytest.mark.parametrize(
    "line",
    [
        "verify URL --sarif run.sarif --markdown run.md",
        "events URL",
        "cat URL calc.py",
        "checkout URL out",
        "nonces URL",
        "blame URL calc.py",
        "diff URL URL",
        "query URL SELECT(1)",
        "replay URL --html run.html",
        "export URL --sqlite run.db",
        "export URL --redact run.onlooker",
        "pack URL",
        "rules suggest URL",
    ],
)
def test_each_reading_command_takes_one(url, line):
    done = CliRunner().invoke(app, [url if word == "URL" else word for word in line.split()])
    assert done.exit_code == 0, (done.output, done.exception)
    assert "scratch" not in done.output


def test_an_error_names_the_url(url, tmp_path, scratch):
    with pytest.raises(onlooker.BundleError, match=r"^zip://absent::.* does not exist"):
        onlooker.verify(url.replace("run.onlooker", "absent"))
    assert not os.listdir(scratch)
    with zipfile.ZipFile(tmp_path / "junk.zip", "w") as junk:
        junk.writestr("run", "junk")
    with pytest.raises(onlooker.BundleError, match=r"^zip://run::.* is not a folder or a pack"):
        onlooker.verify(f"zip://run::{tmp_path}/junk.zip")
    with pytest.raises(onlooker.UsageError, match="no kind of store called s4://"):
        onlooker.verify("s4://bucket/run")


def test_only_a_url_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    assert onlooker.verify(f"file://{HONEST}").verified
    for url, extra in ("s3://bucket/run", "s3"), ("gs://bucket/run", "fleet"):
        with pytest.raises(onlooker.UsageError, match=rf"pip install '\.\[{extra}\]'$"):
            onlooker.open_bundle(url)


def test_a_password_or_a_signature_is_not_shown():
    assert str(stores.located("sftp://me:secret@host:22/run")) == "sftp://me@host:22/run"
    assert str(stores.located("https://host/run?signature=secret")) == "https://host/run"
    assert str(stores.located("https://host:8443/a@b")) == "https://host:8443/a@b"


class Lossy(MemoryFileSystem):
    protocol = "lossy"

    def put_file(self, local, remote, **options):
        self.pipe_file(remote, b"other bytes"[: os.path.getsize(local)])


def test_an_upload_counts_only_if_the_same_bytes_come_back(tmp_path):
    (file := tmp_path / "file").write_bytes(b"right bytes")
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    stores.Store(str(tmp_path / "sound")).put(file, "a/b", digest)
    assert os.listdir(tmp_path / "sound/a") == ["b"]
    fsspec.register_implementation("lossy", Lossy, clobber=True)
    with pytest.raises(stores.StoreError, match="does not hold the bytes that were sent"):
        stores.Store("lossy://top").put(file, "a/b", digest)


@pytest.mark.thorough
def test_s3_with_folders_a_large_pack_wrong_keys_and_no_server(stage, url, tmp_path):
    need_root()
    with loopback_only(), seaweed(stage) as store:
        store.python(
            f"s3.put(sys.argv[1], '{BUCKET}/top', recursive=True)\n"
            f"assert onlooker.verify('{BUCKET}/top/run').verified\n"
            f"assert onlooker.open_bundle('{BUCKET}/top/run.onlooker').read_file('calc.py')",
            tmp_path / "top",
        )
        (large := tmp_path / "large").write_bytes(data := os.urandom(1 << 20) * 120)
        upload = f"from onlooker.bundle.stores import Store; Store({BUCKET!r}).put(*sys.argv[1:])"
        store.python(upload, large, "large", hashlib.sha256(data).hexdigest())
        done = stage.cli("scan", f"{BUCKET}/top/", "--json", env=store.env)
        assert json.loads(done.stdout)["verdicts"]["verified"] == 2

        def refusal(name, **variables):
            done = stage.cli("verify", f"{BUCKET}/{name}", env=store.env | variables)
            assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
            return done.stderr

        assert f"{BUCKET}/absent does not exist" in refusal("absent")
        assert "cannot read" in refusal("top/run", AWS_SECRET_ACCESS_KEY="another-dummy")
        store.stop()
        assert "Could not connect" in refusal("top/run", AWS_MAX_ATTEMPTS="1")
