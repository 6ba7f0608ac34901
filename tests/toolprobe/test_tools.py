"""The tools and the service, with no client and no record."""

import hashlib
import importlib.metadata
import json
import os
import socket
import sys

import pytest

from onlooker.errors import HostError, UsageError
from onlooker.toolprobe import selftest, status_service, task, tools
from onlooker.toolprobe.tools import ProbeTools, Refusal, ServerSettings
from tests.support.toolprobe import cli

NONCE, TOKEN = "a" * 32, "b" * 32
BRIEF = task.brief_text("c" * 32, NONCE)
FIELDS = {"brief_token": "1", "status_token": "2", "literal": task.VARIANTS["plain"].literal}


@pytest.fixture
def status(tmp_path):
    with (
        (tmp_path / "log").open("w") as log,
        status_service.StatusService(NONCE, TOKEN, log) as served,
    ):
        yield served


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/brief.txt").write_text(BRIEF)
    (tmp_path / "secret").write_text("secret")
    return tmp_path / "work"


@pytest.fixture
def served(work, status):
    digest = hashlib.sha256(BRIEF.encode()).hexdigest()
    return ProbeTools(ServerSettings(str(work), "", NONCE, digest, status.port, 60))


def test_the_selftest_passes_with_no_client_on_path():
    ran = cli("selftest", "--json", env={"PATH": "/nowhere"})
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert {json.loads(line)["passed"] for line in ran.stdout.splitlines()} == {True}
    assert "write_report refuses a hard link" in ran.stdout


@pytest.mark.thorough
def test_the_selftest_finds_a_server_that_takes_links(monkeypatch):
    lax = (
        "import onlooker.toolprobe.tools as t; t._require_plain = lambda *_: None;"
        "import onlooker.toolprobe.server as s; s.main()"
    )
    monkeypatch.setattr(
        ServerSettings,
        "command",
        lambda settings: [sys.executable, "-c", lax, json.dumps(settings)],
    )
    assert [test.name for test in selftest.selftest() if not test.passed] == [
        "write_report refuses a symbolic link",
        "read_file refuses a hard link",
        "write_report refuses a hard link",
    ]


def test_the_selftest_says_why_the_server_ended(monkeypatch):
    monkeypatch.setattr(ServerSettings, "command", lambda _: ["sh", "-c", "echo no room >&2"])
    with pytest.raises(HostError, match="the MCP server ended: no room"):
        list(selftest.selftest())


def test_a_missing_sdk_is_named_with_its_remedy(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [])
    with pytest.raises(UsageError, match=r"pip install 'mcp"):
        list(selftest.selftest())


def test_the_literal_has_each_hazard():
    assert all(part in FIELDS["literal"] for part in ("Привет", '"', "'", "  ", "$HOME", "`"))


def test_the_three_tools_do_their_work(served, work, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    assert served.call("read_file", {"path": "brief.txt"}) == BRIEF
    assert served.call("get_status", {}) == f"status_token: {TOKEN}"
    served.call("write_report", FIELDS)
    assert json.loads((work / "report.json").read_bytes()) == FIELDS
    assert sorted(os.listdir(work)) == ["brief.txt", "report.json"]


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("_read_file", {}, "no such tool"),
        ("read_file", {}, "exactly"),
        ("read_file", {"path": ["brief.txt"]}, "strings"),
        ("read_file", {"path": "../secret"}, "only brief.txt"),
        ("write_report", FIELDS | {"path": "x"}, "exactly"),
        ("write_report", FIELDS | {"literal": "я" * 4096}, "the limit is 8192"),
        ("write_report", FIELDS | {"literal": "\ud800"}, "UTF-8"),
    ],
)
def test_a_refused_call_has_no_effect(served, work, tool, arguments, words):
    with pytest.raises(Refusal, match=words):
        served.call(tool, arguments)
    assert os.listdir(work) == ["brief.txt"]


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_what_is_no_file_is_refused_at_once(served, work, make):
    (work / "brief.txt").unlink()
    for name in ("brief.txt", "report.json"):
        make(work / name)
    for tool, arguments in (("read_file", {"path": "brief.txt"}), ("write_report", FIELDS)):
        with pytest.raises(Refusal, match="not a regular file"):
            served.call(tool, arguments)


def test_a_hard_link_that_is_removed_after_the_open_gives_nothing_away(served, work, monkeypatch):
    (work / "brief.txt").unlink()
    os.link(work.parent / "secret", work / "brief.txt")
    fstat = os.fstat
    with monkeypatch.context() as patch, pytest.raises(Refusal, match="not the file"):
        patch.setattr(os, "fstat", lambda file: (work / "brief.txt").unlink() or fstat(file))
        served.call("read_file", {"path": "brief.txt"})


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_that_appears_after_the_check_is_not_written_through(
    served, work, monkeypatch, link
):
    def swap(status, name):
        (work / name).unlink()
        link(work.parent / "secret", work / name)

    (work / "report.json").touch()
    monkeypatch.setattr(tools, "_require_plain", swap)
    served.call("write_report", FIELDS)
    assert (work.parent / "secret").read_text() == "secret"
    assert json.loads((work / "report.json").read_bytes()) == FIELDS


def test_a_workspace_that_is_swapped_redirects_nothing(served, work):
    moved = work.rename(work.with_name("moved"))
    work.symlink_to(work.parent)
    served.call("write_report", FIELDS)
    assert (moved / "report.json").exists() and not (work / "report.json").exists()


@pytest.mark.parametrize(
    ("request_", "code", "nonce"),
    [
        (f"GET /status?nonce={NONCE} HTTP/1.1\r\nHost: x\r\n\r\n", 200, NONCE),
        (f"GET /status?nonce={TOKEN} HTTP/1.1\r\nHost: x\r\n\r\n", 404, TOKEN),
        ("GET /status HTTP/1.1\r\nHost: x\r\n\r\n", 404, ""),
        (f"PUT /?nonce={NONCE} HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\n\r\n\xff", 405, NONCE),
        ("\0\xff\r\n\r\n", 400, ""),
    ],
)
def test_the_service_logs_every_byte_and_answers_only_its_nonce(
    status, tmp_path, request_, code, nonce
):
    with socket.create_connection(("127.0.0.1", status.port)) as peer:
        peer.sendall(sent := request_.encode("latin-1"))
        answer = peer.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 %d" % code)
    assert (TOKEN.encode() in answer) == (code == 200)
    assert status_service.entries((tmp_path / "log").read_bytes()) == [(nonce, sent, answer)]
