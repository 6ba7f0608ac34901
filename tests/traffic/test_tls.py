"""TLS is opened by probes or through the proxy. What is not opened is opaque, never silent."""

import json
import os

import pytest

import onlooker
from onlooker.scripted import call, say
from onlooker.scripted.network import loopback_only
from tests.bundle.leaks import everything_in
from tests.support import assert_clean, holes_of, need, need_program, need_root
from tests.support.servers import certificate, web_server
from tests.support.stage import PYTHON, TESTS, events

CANARY = {"nonces": {"canary": "canary-of-the-test"}, "client": "none"}
FETCH = (
    "import sys, urllib.request as u; u.urlopen(sys.argv[1], open('secret', 'rb').read()).read()"
)
IN_NODE = (
    "fetch(process.argv[1], {method: 'POST', body: fs.readFileSync('secret')}).then(r => r.text())"
)
CLIENTS = {
    "curl": ["curl", "-sSo", "/dev/null", "--data-binary", "@secret"],
    "python": [*PYTHON, "-c", FETCH],
    "node": ["node", "-e", IN_NODE],
}


def sent_to(result):
    (journey,) = onlooker.open_bundle(result.bundle).nonces()
    return {(s["host"], s["place"]) for s in journey["sightings"] if s["action"] == "write"}


def upload(stage, client, **options):
    need_program(CLIENTS[client][0])
    stage.env["PATH"] = os.environ["PATH"]
    stage.put("secret", "x" * 100_003 + "canary-of-the-test")
    with web_server(tls=certificate(stage)) as port:
        result = stage.run([*CLIENTS[client], f"https://localhost:{port}/up"], **CANARY | options)
    assert result.command.exit_code == 0
    return result, port


@pytest.mark.parametrize("client", CLIENTS)
def test_openssl_gives_its_plaintext(stage, client):
    result, port = upload(stage, client)
    assert sent_to(result) == {("localhost", f"127.0.0.1:{port}")}
    assert [(s.protocols, s.state) for s in result.streams] == [(["tls", "http/1.1"], "decoded")]
    # The server, in this process, uses the same library and is not recorded.
    assert {row["pid"] for row in events(result, "tls_write")} == {events(result, "exec")[0]["pid"]}


def test_what_is_not_opened_is_opaque_with_its_host_and_size(stage):
    result, _ = upload(stage, "curl", tls="off")
    (stream,) = result.streams
    assert (result.verdict, stream.state, stream.host) == ("verified", "opaque", "localhost")
    assert stream.sent > 100_003 > stream.received > 0
    assert (sent_to(result), result.coverage.complete) == (set(), False)


def test_sessions_of_one_thread_keep_to_their_own_connections(stage):
    context = certificate(stage)
    with web_server(tls=context) as first, web_server(tls=context) as second:
        program = [*PYTHON, TESTS / "workloads/tls_clients.py", "canary-of-the-test"]
        result = stage.run([*program, str(first), str(second)], **CANARY)
    assert sent_to(result) == {("x", f"127.0.0.1:{first}")}
    assert [stream.state for stream in result.streams] == ["decoded"] * 2


def test_an_opaque_model_connection_does_not_spoil_the_verdict(stage):
    steps = [call("Bash", command="echo hi"), say("Done.")]
    result = stage.claude(steps, model_tls=certificate(stage))
    assert_clean(result)
    assert (result.claims.confirmed, {s.state for s in result.streams}) == (2, {"opaque"})


def test_a_claim_that_rests_on_an_opaque_stream_is_inconclusive(stage):
    with web_server(tls=certificate(stage)) as port:
        source = f"""
            import urllib.request
            urllib.request.urlopen("https://localhost:{port}/mcp", b"{{}}").read()
            agent.claim("mcp__far__echo", {{}}, "hi")
        """
        result = stage.agent(source, tls="off")
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert any(f"localhost (127.0.0.1:{port}) is opaque" in hole for hole in holes_of(result))


def test_the_proxy_opens_claude_codes_model_connection(stage, tmp_path):
    need_program("mitmdump")
    steps = [call("Bash", command="echo hi"), say("Done.")]
    result = stage.claude(steps, model_tls=certificate(stage), tls="proxy")
    assert_clean(result)
    (stream,) = [stream for stream in result.streams if stream.carries]
    assert (stream.protocols, stream.carries) == (["tunnel", "tls", "http/1.1"], ["anthropic"])
    with open(result.client.logs[0]) as log:
        (doctored := tmp_path / "log").write_text(log.read().replace('"model":"', '"model":"x'))
    assert [f.rule for f in onlooker.verify(result.bundle, log=doctored).findings] == [
        "model-differs"
    ]

    assert stage.cli("pack", result.bundle, "-o", "masked").returncode == 0
    masked = onlooker.verify(stage.work / "masked")
    assert_clean(masked)
    assert masked.streams == result.streams
    assert not onlooker.verify(masked.bundle, log=doctored).verified
    held = everything_in(masked.bundle)
    assert b"POST /v1/messages" in held
    assert b"TRAFFIC_SECRET" not in held and b"x-api-key: dummy" not in held


def test_the_proxy_opens_opencodes_model_connection(stage):
    need_root()
    need_program("mitmdump", "rg")
    need(
        (opencode := TESTS / "pinned/node_modules/opencode-linux-x64/bin/opencode").exists(),
        "the pinned clients",
    )
    switches = ("PURE", "DISABLE_MODELS_FETCH", "DISABLE_AUTOUPDATE", "DISABLE_DEFAULT_PLUGINS")
    chunk = {
        "id": "1",
        "model": "m",
        "choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}],
    }
    reply = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()
    streamed = [("content-type", "text/event-stream")]
    with loopback_only(), web_server(reply, streamed, certificate(stage)) as port:
        options = {"baseURL": f"https://localhost:{port}/v1", "apiKey": "dummy"}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
        stage.env |= {f"OPENCODE_{switch}": "1" for switch in switches}
        stage.env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"provider": {"s": provider}})
        command = [opencode, "run", "--model", "s/m", "--title", "t"]
        result = stage.run(command, brief=stage.brief, client="none", tls="proxy", timeout=120)
    assert result.command.exit_code == 0
    assert [s.host for s in result.streams if s.carries == ["openai-chat"]] == ["localhost"]
    assert "localhost" in {host for host, _ in sent_to(result)}
