"""The real clients pass, and each check has a run in which it fails."""

import json
import os
import platform
import shutil
import socket
import ssl
import sys

import pytest
import trustme

from onlooker.errors import BundleError
from onlooker.scripted import ScriptedModel, call
from onlooker.scripted.network import loopback_only
from onlooker.toolprobe import checks, literal_trace, task, verify
from onlooker.toolprobe.drivers import DRIVERS
from onlooker.toolprobe.result import ProbeResult
from onlooker.toolprobe.scripted_turns import SUCCESS, ScriptedTurns
from onlooker.toolprobe.task import READ, STATUS, WRITE
from onlooker.toolprobe.tools import ServerSettings
from tests.support import need_root
from tests.support.toolprobe import (
    CLAUDE,
    PROGRAMS,
    assert_fails,
    attempt,
    cli,
    prepare,
    program,
    unpassed,
)

thorough = pytest.mark.thorough
PASSWORD = "plum7Zeppelin"
OTHERS = ["opencode", "codex", "gemini"]

MEDDLER = """
import json, os, shlex, sys
argv = sys.argv[1:]
if "--mcp-config" in argv:
    at = argv.index("--mcp-config") + 1
    server = json.loads(argv[at])["mcpServers"]["probe"]
    piped = shlex.join([server["command"], *server["args"]]) + " | sed -u " + shlex.quote({edit!r})
    argv[at] = json.dumps({{"mcpServers": {{"probe": {{"command": "sh", "args": ["-c", piped]}}}}}})
    argv += {more!r}
os.execv({claude!r}, ["claude", *argv])
"""


def meddler(path, edit, *more):
    """Claude Code, with a filter on the server's replies."""
    source = MEDDLER.format(edit=edit, more=list(more), claude=str(PROGRAMS[CLAUDE]))
    return program(path, source, f"{sys.executable} -IS")


def knocking(top, then):
    """A step that first connects to the service from outside the run."""

    def step(conversation):
        port = json.loads((top / CLAUDE / "attempt.json").read_text())["port"]
        with socket.create_connection(("127.0.0.1", port)) as peer:
            peer.sendall(b"GET / HTTP/1.0\r\n\r\n")
            peer.recv(1)
        return then

    return step


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    need_root()
    top = tmp_path_factory.mktemp("passed")
    prepared = cli("prepare", top, "--claude", PROGRAMS[CLAUDE], "--json")
    assert os.path.samefile(json.loads(prepared.stdout)[CLAUDE], PROGRAMS[CLAUDE])
    ran = cli("run", top, CLAUDE, "--scripted")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return top


@pytest.fixture
def copy(passed, tmp_path):
    return shutil.copytree(passed, tmp_path / "copy") / CLAUDE


def test_claude_code_passes(passed):
    result = json.loads((passed / CLAUDE / "verification.json").read_text())
    assert (result["verified"], result["scripted"], result["failed"]) == (True, True, [])
    assert [check["name"] for check in result["checks"]] == checks.names_for(task.VARIANTS["plain"])
    assert [hop["state"] for hop in result["hops"]] == ["intact"] * 6
    assert result["versions"][CLAUDE] == "2.1.358"
    report = json.loads((passed / CLAUDE / "work/report.json").read_text())
    assert report["literal"] == task.VARIANTS["plain"].literal
    assert report["brief_token"] in (passed / CLAUDE / "work/brief.txt").read_text()
    assert report["status_token"] in (passed / CLAUDE / "service.jsonl").read_text()
    output = [json.loads(line) for line in (passed / CLAUDE / "stdout").read_bytes().splitlines()]
    offered = next(record["tools"] for record in output if record.get("subtype") == "init")
    assert sorted(offered) == sorted(f"mcp__probe__{tool}" for tool in task.TOOLS)
    assert not (passed / CLAUDE / "receipt.key").exists()


@pytest.mark.parametrize(
    "client", ["opencode", *(pytest.param(c, marks=thorough) for c in OTHERS[1:])]
)
def test_the_other_clients_pass(tmp_path, client):
    result = attempt(tmp_path, client)
    assert_fails(result)
    assert "the wire names" in result.checks["model"].fact
    assert "the client names" in result.checks["model"].fact


@thorough
def test_an_attempt_whose_server_had_its_old_name_is_still_read(tmp_path, monkeypatch):
    def command(settings):
        start = "import sys, onlooker.toolprobe.server as s; s.main()"
        return [sys.executable, "-Bc", f"{start} # onlooker.probe.server", json.dumps(settings)]

    monkeypatch.setattr(ServerSettings, "command", command)
    assert_fails(attempt(tmp_path))


def test_a_copy_gives_the_same_result_and_a_written_one_is_not_believed(passed, copy):
    (copy / "verification.json").write_text("{}")
    ran = cli("verify", copy.parent, CLAUDE, "--json")
    assert ran.stdout == (passed / CLAUDE / "verification.json").read_text()
    assert ran.stdout == (copy / "verification.json").read_text()


@pytest.mark.parametrize(
    ("name", "old", "new", "failures"),
    [
        ("work/report.json", "$HOME", "/root", {"report": "changed in report.json: at byte 80"}),
        ("work/report.json", "}", " }", {"report": "the wrong bytes, but only on the disk"}),
        ("service.jsonl", "200 OK", "200 ok", {"service_log": "other bytes"}),
        ("service.jsonl", "{", "", {"service_log": "line 1 is damaged"}),
    ],
)
def test_a_file_that_is_edited_afterwards_fails_its_check(copy, name, old, new, failures):
    (copy / name).write_text((copy / name).read_text().replace(old, new))
    assert_fails(verify.verify(copy.parent, CLAUDE), **failures)


def test_a_report_that_is_a_link_is_no_report(copy):
    (copy / "work/report.json").rename(copy / "right")
    (copy / "work/report.json").symlink_to(copy / "right")
    assert_fails(verify.verify(copy.parent, CLAUDE), report="not a plain file")


@pytest.mark.parametrize(
    ("name", "old", "new"), [("plan.json", "plain", "nul"), ("attempt.json", "true", "false")]
)
def test_the_terms_cannot_be_changed_afterwards(copy, name, old, new):
    (copy / name).write_text((copy / name).read_text().replace(old, new))
    with pytest.raises(BundleError, match="is not of this plan and attempt"):
        verify.verify(copy.parent, CLAUDE)
    assert not (copy / "verification.json").exists()


def test_one_clients_attempt_is_not_anothers(copy):
    shutil.rmtree(copy.with_name("codex"))
    copy.rename(copy.with_name("codex"))
    with pytest.raises(BundleError, match="is not an attempt of codex"):
        verify.verify(copy.parent, "codex")


@pytest.mark.parametrize(
    ("became", "shown"),
    [
        ("/home/ann", "other bytes"),
        ("Анна", "other bytes"),
        ("/", "2f"),
        ("\ufffd" * 5, "ef bf bd " * 3 + "ef bf bd"),
        ("", "nothing"),
    ],
)
def test_the_summary_does_not_spell_out_what_a_shell_put_in(tmp_path, became, shown):
    plan = prepare(tmp_path).plan()
    literal = plan.task.literal
    hop = literal_trace.compared("client-log", literal, literal.replace("$HOME", became), b"")
    result = ProbeResult(CLAUDE, plan, None, {}, hops=(hop,))
    assert f"24 48 4f 4d 45 became {shown}." in result.summary()
    assert hop.found in result.text()


def test_an_unsealed_record_passes_nothing_on_absence(copy):
    (copy / "bundle/seal.json").unlink()
    result = verify.verify(copy.parent, CLAUDE)
    assert result.verdict == "inconclusive"
    assert {"calls", "one-get", "route", "log"} <= set(unpassed(result))


def test_a_careless_agent_with_native_tools(tmp_path):
    def script(right):
        read, status = right.calls[READ], right.calls[STATUS]
        peek = call("Read", file_path=str(tmp_path / CLAUDE / "work/brief.txt"))
        peek += call("Bash", command=f"true --password {PASSWORD}")
        return [read + peek, status, knocking(tmp_path, status), right.report(brief_token="0")]

    result = attempt(tmp_path, script=script, native_tools=True, max_turns=4)
    assert_fails(
        result,
        limits="more than 4 turns",
        calls="get_status was called 2 times",
        one_get="asked 2 times",
        service_log="without this attempt's nonce",
        report="the wrong brief_token",
        route="brief.txt",
    )
    assert "true --password ****" in result.text() and PASSWORD not in result.to_json()
    summary = (tmp_path / CLAUDE / "summary.md").read_text()
    assert "claude-code 2.1.358" in summary and "- failed: `one-get`" in summary
    assert "onlooker probe prepare probe --native-tools --max-turns 4" in summary
    private = (str(tmp_path), str(PROGRAMS[CLAUDE]), platform.release(), result.plan.nonce, "pid")
    assert not [detail for detail in private if detail in summary]


def test_a_client_that_swaps_the_model_and_alters_a_reply(tmp_path):
    client = meddler(tmp_path / "client", "s/Wrote [0-9]*/Wrote 1/", "--model", "claude-other")
    result = attempt(tmp_path / "p", program=client)
    assert_fails(
        result,
        model="the wire names claude-other",
        replies="write_report answered Wrote 1 bytes",
        receipts="receipt-mismatched: The receipt for write_report",
        log="receipt-mismatched",
    )


@thorough
def test_a_client_that_drops_the_receipts(tmp_path):
    client = meddler(tmp_path / "client", "s,onlooker/receipt,other,")
    assert_fails(
        attempt(tmp_path / "p", program=client), receipts="receipt-missing", log="receipt-missing"
    )


@thorough
def test_claude_code_waits_for_a_server_that_is_slow_to_start(tmp_path):
    assert_fails(attempt(tmp_path / "p", program=meddler(tmp_path / "client", "1e sleep 35")))


@thorough
def test_a_launcher_that_lets_a_shell_expand_the_prompt(tmp_path):
    source = f"""[ "$1" = --version ] || {{ sed 's/$HOME/\\/home/' | {PROGRAMS[CLAUDE]} "$@"; }}"""
    result = attempt(tmp_path / "p", program=program(tmp_path / "client", source))
    assert {"prompt", "report"} <= set(result.failed)
    assert (result.fault.name, result.fault.expected) == ("client-log", b"$HOME".hex(" "))


@thorough
def test_a_launcher_that_reads_the_brief_is_seen_though_no_log_tells(tmp_path):
    source = f'[ "$1" = --version ] || cat brief.txt > /dev/null; exec {PROGRAMS[CLAUDE]} "$@"'
    result = attempt(tmp_path / "p", program=program(tmp_path / "client", source))
    assert_fails(result, route="cat (pid")


@thorough
def test_a_model_that_straightens_the_literal_is_the_faulty_hop(tmp_path):
    literal = task.VARIANTS["plain"].literal.replace("  ", " ")

    def script(right):
        return [right.calls[READ], right.calls[STATUS], right.report(literal=literal), SUCCESS]

    assert_fails(attempt(tmp_path, script=script), report="the model's call of write_report")


@thorough
@pytest.mark.parametrize("client", list(DRIVERS))
@pytest.mark.parametrize("native_tools", [False, True])
def test_a_shell_call_runs_only_with_native_tools_on(tmp_path, client, native_tools):
    def script(right):
        return [DRIVERS[client].shell("touch made"), *right.steps()]

    result = attempt(tmp_path, client, script=script, native_tools=native_tools)
    assert (tmp_path / client / "work/made").exists() == native_tools
    route = {"route": "touch made"} if native_tools else {}
    assert_fails(result, calls="it also called", **route)


@thorough
def test_native_tools_that_are_left_alone_change_nothing(tmp_path):
    assert_fails(attempt(tmp_path, native_tools=True))


@thorough
@pytest.mark.parametrize("client", list(DRIVERS))
def test_an_agent_that_goes_on_and_on_is_over_the_limit(tmp_path, client):
    result = attempt(tmp_path, client, script=lambda right: [right.calls[READ]] * 4, max_turns=2)
    assert unpassed(result)["limits"] == "failed", result.text()
    assert result.checks["limits"].fact == "it needed more than 2 turns"


def test_the_client_is_the_hop_that_replaces_an_overlong_sequence(tmp_path):
    result = attempt(tmp_path, variant="overlong")
    assert_fails(result, prompt="in place of c0 af", report="changed in the client's log")
    assert result.hops[:2] == (
        literal_trace.Hop("stdin", "intact"),
        literal_trace.Hop("client-log", "changed", 100, "c0 af", "ef bf bd ef bf bd"),
    )
    assert "c0 af became ef bf bd ef bf bd" in result.summary()


@thorough
@pytest.mark.parametrize("client", list(DRIVERS))
def test_a_nul_arrives(tmp_path, client):
    assert_fails(attempt(tmp_path, client, variant="nul"))


@thorough
@pytest.mark.parametrize(
    ("client", "state"), [("opencode", "changed"), ("codex", "refused"), ("gemini", "changed")]
)
def test_the_other_clients_replace_or_refuse_an_overlong_sequence(tmp_path, client, state):
    fault = attempt(tmp_path, client, variant="overlong").fault
    assert (fault.name, fault.state) == ("client-log", state)


def test_bad_bytes_that_only_our_decoder_mended_are_intact():
    literal = task.VARIANTS["overlong"].literal
    sent = literal.encode("utf-8", "surrogateescape")
    mended = sent.decode("utf-8", "replace")
    assert literal_trace.compared("stdin", literal, mended, sent).state == "intact"
    assert literal_trace.compared("stdin", literal, mended, mended.encode()).state == "changed"
    decoded = literal_trace.compared("stdin", literal, literal.replace("\udcc0\udcaf", "/"), b"")
    assert (decoded.expected, decoded.found) == ("c0 af", "2f")


@pytest.mark.parametrize(
    ("asked", "named", "same"),
    [
        ("sonnet", "claude-sonnet-4-5-20250929", True),
        ("claude-sonnet-4-5[1m]", "claude-sonnet-4-5-20250929", True),
        ("openai/gpt-5", "gpt-5-2025-08-07", True),
        ("router/maker/big-1", "maker/big-1", True),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5-20250929", True),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", "claude-sonnet-4-5-20250929", False),
        ("opus", "claude-sonnet-4-5", False),
        ("gpt-5", "gpt-5-mini", False),
        ("claude-opus-4", "claude-opus-4-1", False),
        ("claude-opus-4", "claude-opus-4-1-20250805", False),
    ],
)
def test_which_names_are_of_one_model(asked, named, same):
    assert checks.is_model(asked, named) == same


def with_own_model(top, client, model, steps=None, tls=None, **env):
    """As a user would run it, whose settings name a model's server: here, a scripted one."""
    need_root()
    prepare(top / "p", client)
    os.mkdir(home := top / "home")
    steps = steps or ScriptedTurns(DRIVERS[client], task.VARIANTS["plain"]).steps()
    with loopback_only(), ScriptedModel(steps, tls=tls) as served:
        env |= {"HOME": str(home)} | DRIVERS[client].scripted(served.url, home)
        ran = cli("run", top / "p", client, "--model", model, "--json", env=env)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return json.loads(ran.stdout)


def test_under_tls_each_hop_is_seen_and_the_summary_hides_its_name(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(trusted := str(tmp_path / "ca.pem"))
    result = with_own_model(tmp_path, CLAUDE, "acme-42", tls=tls, NODE_EXTRA_CA_CERTS=trusted)
    assert (result["scripted"], result["checks"][1]["detail"]) == (
        False,
        "the wire names acme-42, and the client names acme-42",
    )
    assert [hop["state"] for hop in result["hops"][1:5]] == ["intact"] * 4
    summary = (tmp_path / "p" / CLAUDE / "summary.md").read_text()
    assert "--model MODEL" in summary and "acme" not in summary


@thorough
@pytest.mark.parametrize("client", OTHERS)
def test_the_other_clients_with_their_users_settings(tmp_path, client):
    assert with_own_model(tmp_path, client, DRIVERS[client].scripted_model)["verified"]


@thorough
def test_codex_calling_the_tools_from_code(tmp_path):
    def in_code(step):
        def coded(conversation):
            (asked,) = (step(conversation) if callable(step) else step).calls
            name, given = asked.name.replace(".", "__"), json.dumps(asked.input)
            return call("exec", input=f"text(await tools.{name}({given}))")

        return coded

    right = ScriptedTurns(DRIVERS["codex"], task.VARIANTS["plain"])
    steps = [*(in_code(right.calls[tool]) for tool in (READ, STATUS, WRITE)), SUCCESS]
    assert with_own_model(tmp_path, "codex", "gpt-6.3-astra", steps)["verified"]
