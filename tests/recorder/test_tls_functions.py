"""The search for TLS functions, and the cache of its answers."""

import json
import os
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

from onlooker.recorder.tls import function_cache
from onlooker.recorder.tls.function_cache import FunctionCache
from onlooker.recorder.tls.uprobes import Function
from tests.support import need_program, need_root

LOGGER = """
    __attribute__((noipa)) int logger(void *session, const char *label) { return *label; }
    __attribute__((noipa)) int other(void *session, const char *label) { return label[1]; }
    const char *unused = "CLIENT_TRAFFIC_SECRET_0";
    int main(int count) { return logger(0, "CLIENT_RANDOM") + SECOND(0, "EXPORTER_SECRET"); }
"""


@pytest.fixture
def libssl(tmp_path, monkeypatch):
    need_root()
    monkeypatch.setenv("ONLOOKER_KEY_DIR", str(tmp_path))
    assert ssl.OPENSSL_VERSION
    mapped = Path("/proc/self/maps").read_text().split()
    return Path(shutil.copy(next(word for word in mapped if "/libssl.so" in word), tmp_path))


def search(*paths, uid=0):
    files = [os.open(path, os.O_RDONLY) for path in paths]
    try:
        return FunctionCache().functions(files, uid)
    finally:
        for file in files:
            os.close(file)


@pytest.mark.parametrize("linking", [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]])
def test_a_function_without_a_symbol_needs_two_labels(libssl, tmp_path, linking):
    need_program("gcc", "nm", "strip")
    for name in ("logger", "other"):
        command = [
            "gcc",
            "-w",
            "-O1",
            *linking,
            f"-DSECOND={name}",
            "-xc",
            "-",
            "-o",
            tmp_path / name,
        ]
        subprocess.run(command, input=LOGGER, text=True, check=True)
    symbols = subprocess.check_output(["nm", tmp_path / "logger"], text=True).split()
    subprocess.run(["strip", tmp_path / "logger"], check=True)
    offset = int(symbols[symbols.index("logger") - 2], 16) % 0x400000
    assert search(tmp_path / "logger", tmp_path / "other") == [{offset: Function.LOG_SECRET}, {}]


def test_a_damaged_file_has_no_functions_and_spoils_no_other(libssl, tmp_path):
    whole = libssl.read_bytes()
    damaged = [b"", b"#!/bin/sh", whole[:100], whole[: len(whole) // 2], whole[:32] + b"\xff" * 999]
    for number, data in enumerate(damaged):
        (tmp_path / str(number)).write_bytes(data)
    *others, found = search(*(tmp_path / str(n) for n in range(len(damaged))), libssl)
    assert others == [{}] * len(damaged)
    assert {*found.values()} >= {Function.READ, Function.WRITE, Function.FREE}


def test_an_answer_is_kept_for_one_user_and_one_state_of_the_file(libssl, tmp_path, monkeypatch):
    (found,) = search(libssl)
    monkeypatch.setattr(function_cache, "_searched", lambda files: {})
    assert found and (search(libssl), search(libssl, uid=1)) == ([found], [None])

    cache = tmp_path / "tls-functions.json"
    for owner, mode, expected in (1, 0o600, None), (0, 0o666, None), (0, 0o600, found):
        os.chown(cache, owner, 0)
        cache.chmod(mode)
        assert search(libssl) == [expected]

    before = libssl.stat()
    with libssl.open("r+b") as file:
        file.write(b"\0")
    os.utime(libssl, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert search(libssl) == [None]

    for text in ("[", "7", json.dumps([["key", [[1, 99]]]])):
        cache.write_text(text)
        assert search(libssl) == [None]
