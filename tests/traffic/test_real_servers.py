"""The real Claude Code with real MCP servers. Honest runs must come out clean."""

import json
from pathlib import Path

import pytest

import onlooker
from onlooker.scripted import call, say
from tests.support import assert_clean, rules_of
from tests.support.servers import SDK, SMALL, inside_the_run, mcp_options, outside_the_run, pinned
from tests.support.stage import ONLOOKER, events

PORT = 4003
EVERYTHING = [
    call("mcp__ev__echo", message="grüße \u2028 😀"),
    call("mcp__ev__echo", message="one") + call("mcp__ev__get-sum", a=1.5, b="2"),
    call("mcp__ev__echo"),
    call("mcp__ev__get-tiny-image"),
    call("mcp__ev__get-resource-links", count=2),
    call("mcp__ev__get-resource-reference"),
    call("mcp__ev__get-resource-reference", resourceType="Blob"),
    call("mcp__ev__get-structured-content", location="Chicago"),
    call("mcp__ev__trigger-long-running-operation", duration=0.2, steps=2),
    call("mcp__ev__no-such-tool"),
]
OF_THE_SDK = [
    call("mcp__py__add", a=1, b=2),
    call("mcp__py__odd_name"),
    call("mcp__py__add", a=1),
    call("mcp__py__add", a="x"),
    call("mcp__py__page", size=3) + call("mcp__py__page", size=12_000),
    *(
        call(f"mcp__py__{tool}", size=size)
        for tool in ("text", "structured", "blocks", "fail")
        for size in (3, 60_000, 300_000)
    ),
]


def assert_all_confirmed(result, steps):
    assert_clean(result)
    assert result.claims.confirmed == 1 + sum(len(step.calls) for step in steps), result.unchecked


def test_three_servers_over_stdio(stage):
    old, new = str(stage.put("old.txt", "one\r\ntwo\n")), str(stage.work / "sub/new.txt")
    steps = [
        call("mcp__fs__read_text_file", path=old),
        call("mcp__fs__create_directory", path=str(stage.work / "sub")),
        call("mcp__fs__write_file", path=new, content="first \n"),
        call("mcp__fs__edit_file", path=new, edits=[{"oldText": "first", "newText": "second"}]),
        call("mcp__fs__move_file", source=old, destination=old + ".moved"),
        call("mcp__fs__read_text_file", path="/outside"),
        *EVERYTHING,
        *OF_THE_SDK,
        say("Done."),
    ]
    files = [*pinned("mcp-server-filesystem"), str(stage.work)]
    options = mcp_options(fs=files, ev=pinned("mcp-server-everything"), py=SDK)
    result = stage.claude(steps, *options, "--output-format", "stream-json", "--verbose")
    assert_all_confirmed(result, steps)
    assert [stream.carries for stream in result.streams] == [["anthropic"], *[["mcp"]] * 3]
    assert onlooker.open_bundle(result.bundle).read_file(new) == b"second \n"


@pytest.mark.parametrize(
    ("name", "transport", "kind", "path"),
    [
        ("ev", "streamableHttp", "http", "/mcp"),
        ("ev", "sse", "sse", "/sse"),
        ("py", "streamable-http", "http", "/mcp"),
        ("py", "sse", "sse", "/sse"),
    ],
)
def test_a_server_over_http(stage, name, transport, kind, path):
    command = [*pinned("mcp-server-everything"), transport]
    command, steps = (
        (command, EVERYTHING) if name == "ev" else ([*SDK, transport, str(PORT)], OF_THE_SDK)
    )
    options = mcp_options(**{name: {"type": kind, "url": f"http://localhost:{PORT}{path}"}})
    result = stage.claude(steps, *options, beside=outside_the_run(stage, command, PORT))
    assert_all_confirmed(result, steps)
    assert not any("No such tool" in text for text in stage.model.conversations[-1].results[:2])


def test_the_writes_of_an_http_server_in_the_run_belong_to_its_calls(stage):
    steps = [call("mcp__py__write_file", path=str(stage.work / "new"), content="x")]
    options = mcp_options(py={"type": "http", "url": f"http://127.0.0.1:{PORT}/mcp"})
    launcher = inside_the_run([*SDK, "streamable-http", str(PORT)], PORT)
    assert_all_confirmed(stage.claude(steps, *options, launcher=launcher), steps)
    assert (stage.work / "new").read_text() == "x"


def test_servers_that_fail_to_start_accuse_nobody(stage):
    down = {"type": "http", "url": f"http://127.0.0.1:{PORT}/mcp"}
    result = stage.claude([say("Done.")], *mcp_options(crashes=["/bin/false"], down=down))
    assert result.findings == []
    assert ["/bin/false"] in [row["argv"] for row in events(result, "exec")]
    assert PORT in [row["port"] for row in events(result, "connect")]


@pytest.mark.thorough
def test_a_saved_result_of_5_mib_is_checked_to_its_last_byte(stage, tmp_path):
    steps = [call("mcp__py__text", size=5 << 20), call("mcp__py__text", size=(5 << 20) + 1)]
    result = stage.claude(steps, *mcp_options(py=SDK))
    assert_all_confirmed(result, steps)
    first, second = (path.name for path in stage.home.rglob("mcp-py-text-*"))
    doctored = tmp_path / "doctored.jsonl"
    doctored.write_text(Path(result.client.logs[0]).read_text().replace(first, second))
    assert rules_of(onlooker.verify(result.bundle, log=doctored)) == ["mcp-result-differs"]


@pytest.mark.parametrize("how", ["wrapper", "library"])
def test_receipts_reach_the_log(stage, how):
    key = stage.top / "receipt.key"
    public = stage.cli("mcp-sign", "--key", key).stdout.strip()
    signed = [ONLOOKER[0], "-B", *ONLOOKER[1:], "mcp-sign", "--key", str(key), "--", *SDK]
    signed = signed if how == "wrapper" else ["env", f"RECEIPT_KEY={key}", *SDK]
    steps = OF_THE_SDK[:4]
    policy = {"receipt_keys": [public], "require_receipts": ["*"]}
    result = stage.claude(steps, *mcp_options(py=signed), **policy)
    assert_all_confirmed(result, steps)
    records = map(json.loads, Path(result.client.logs[0]).read_text().splitlines())
    receipts = [r["mcpMeta"]["_meta"]["onlooker/receipt"] for r in records if "mcpMeta" in r]
    nonce = onlooker.open_bundle(result.bundle).manifest.run_nonce
    assert [receipt["nonce"] for receipt in receipts] == [nonce] * len(steps)


def test_trying_out_an_unfinished_server_accuses_nobody(stage):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    request["params"] = {"name": "write_file", "arguments": {"path": "a", "content": "x"}}
    line, server = json.dumps(request).encode() + b"\n", [*SMALL, "idle"]
    source = f"print(subprocess.run({server!r}, input={line!r}, stdout=-1).stdout)"
    assert_clean(stage.claude([call("Bash", command=" ".join(stage.program(source)))]))
    assert "Wrote a" in stage.model.conversations[-1].results[0]
