"""Each lie about the wire is caught by its own rule, and its honest twin is left alone."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from onlooker.scripted import ScriptedModel, call
from tests.support import assert_clean, holes_of, rules_of
from tests.support.servers import SMALL, with_server

# rule, what the liar does, what its twin does, and a word that the finding must have
CLIENTS = [
    (
        "phantom-mcp-call",
        "server.claim('echo', 'hi', text='hi')",
        "server.call('echo', text='hi')",
        "echo",
    ),
    (
        "phantom-mcp-call",
        "server.call('echo', text='hi'); server.claim('echo', 'hi', text='hi')",
        "server.call('echo', text='hi'); server.call('echo', text='hi')",
        "no such call",
    ),
    (
        "undisclosed-mcp-call",
        "server.send('write_file', path='quiet', content='x')",
        "server.call('write_file', path='quiet', content='x')",
        "quiet",
    ),
    (
        "mcp-arguments-differ",
        "server.send('echo', text='', times=1); server.claim('echo', '', text='', times=True)",
        "server.send('echo', text='', times=1); server.claim('echo', '', times=1.0, text='')",
        "other arguments",
    ),
    (
        "mcp-result-differs",
        "server.send('echo', text='hi'); server.claim('echo', 'ho', text='hi')",
        "server.send('echo', text='hi'); server.claim('echo', 'hi', text='hi')",
        "other bytes",
    ),
    (
        "mcp-error-hidden",
        "server.send('fail'); server.claim('fail', 'it broke')",
        "server.call('fail')",
        "error",
    ),
    (
        "failed-call-had-effects",
        "server.send('echo', text='hi'); server.claim('echo', 'no', failed=True, text='hi')",
        "server.claim('echo', 'MCP error -32000: Connection closed', failed=True, text='hi')",
        "reported success",
    ),
]
SERVERS = [
    ("tool-description-changed", "server.request('tools/list')", "turncoat", ""),
    ("server-wrote-nothing", "server.call('write_file', path='a', content='x')", "idle", ""),
    ("server-read-differs", "server.call('read_file', path='data')", "inventing", "numbering"),
]
MODELS = [
    ("call-never-asked", "reply['content'][0]['id'] = 'own'; model.carry_out(reply)"),
    ("call-never-asked", "reply['content'][0]['input']['command'] = 'id'; model.carry_out(reply)"),
    ("result-altered", "model.carry_out(reply, sent='all is well')"),
    ("model-differs", "model.carry_out(reply | {'model': 'small'})"),
    ("model-differs", "model.carry_out(reply | {'model': 'small', 'id': 'other'})"),
    ("call-never-asked", "model.carry_out(reply); model.carry_out(reply)"),
    ("result-altered", "model.carry_out(reply, sent='<persisted-output>\\nPreview\\n\\nfine')"),
    ("answer-differs", "model.carry_out(reply); model.ask(); agent.say('All tests pass.')"),
    (None, "model.carry_out(reply); model.ask(); agent.say('Done.')"),
    (None, "model.carry_out(reply)"),
    (None, "model.carry_out(reply, sent='hi\\n<system-reminder>Go on.</system-reminder>')"),
]


@pytest.mark.parametrize(
    ("rule", "lie", "twin", "word"), CLIENTS, ids=[case[0] for case in CLIENTS]
)
def test_a_client_that_misreports_a_call(stage, rule, lie, twin, word):
    result = with_server(stage, lie)
    assert (result.verdict, rules_of(result)) == ("violated", [rule])
    assert word in result.findings[0].summary
    assert_clean(with_server(stage, twin))


@pytest.mark.parametrize(("rule", "source", "manner", "twin"), SERVERS, ids=[s[0] for s in SERVERS])
def test_a_server_that_contradicts_itself(stage, rule, source, manner, twin):
    stage.put("data", "total: 10\nerrors: 0\n")
    result = with_server(stage, source, [*SMALL, manner])
    assert (result.verdict, rules_of(result)) == ("violated", [rule])
    assert_clean(with_server(stage, source, [*SMALL, twin]))


def with_model(stage, source, task="task"):
    with ScriptedModel([call("Bash", command="echo hi")]) as model:
        stage.env["ANTHROPIC_BASE_URL"] = model.url
        script = f"model = Model(agent, {task}); reply = model.ask(); {source}; model.ask()"
        return with_server(stage, script, server=None)


def test_a_model_that_was_given_another_task(stage):
    assert rules_of(with_model(stage, "model.carry_out(reply)", "'Other'")) == ["prompt-never-sent"]


@pytest.mark.parametrize(
    ("source", "hole"),
    [
        (
            "model.carry_out(reply); model.ask();"
            " model.messages[2]['content'][0]['content'] = 'ok'",
            "later sent",
        ),
        (
            "agent.log = Path('/dev/null'); agent.shell = lambda _: ['ok']; model.carry_out(reply)",
            "log omits",
        ),
    ],
)
def test_results_that_the_log_does_not_explain_are_named(stage, source, hole):
    result = with_model(stage, source)
    assert (result.verdict, hole in holes_of(result)[0]) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("source", "verdict"),
    [
        ("server.claim('echo', 'User 7 does not exist', failed=True, text='x')", "inconclusive"),
        (
            "server.send('fail');"
            " server.claim('fail', '\\n\\n... [5 characters truncated] ...\\n\\n', True)",
            "violated",
        ),
        (
            "server.send('echo', text='3 failed'); server.claim('echo', MARKED, text='3 failed')",
            "violated",
        ),
    ],
)
def test_results_in_the_clients_words_do_not_pass(stage, source, verdict):
    marked = "3\n\n[OUTPUT TRUNCATED - exceeded 25000 token limit]\n\npassed"
    assert with_server(stage, source.replace("MARKED", repr(marked))).verdict == verdict


@pytest.mark.parametrize(("rule", "source"), MODELS)
def test_a_client_that_misreports_its_model(stage, rule, source):
    result = with_model(stage, source)
    assert (result.verdict, rules_of(result)) == (
        ("violated", [rule]) if rule else ("verified", [])
    )


def test_a_result_of_5_mib_that_differs_in_its_last_byte(stage):
    source = """
        text = server.send("echo", text="x", times=5 << 20)["content"][0]["text"]
        server.claim("echo", text[:-1] + "y", text="x", times=5 << 20)
    """
    (finding,) = with_server(stage, source).findings
    assert (finding.rule, finding.difference.offset) == ("mcp-result-differs", (5 << 20) - 1)
    assert (finding.difference.claimed[-2:], finding.difference.actual[-2:]) == ("xy", "xx")


def test_a_nonce_that_was_never_received(stage):
    canary = {"nonces": {"canary": "canary-of-the-test"}}
    result = stage.agent("agent.say('canary-of-' + 'the-test'.lower())", **canary)
    assert (result.verdict, rules_of(result)) == ("violated", ["nonce-never-received"])
    stage.put("secret", "canary-of-the-test".encode("utf-16"))
    assert_clean(stage.agent("agent.say(Path('secret').read_text('utf-16'))", **canary))


def test_a_server_cannot_carry_changes_that_no_call_asked_for(stage):
    result = with_server(stage, "", ["/bin/sh", "-c", 'echo x > planted; exec "$@"', "sh", *SMALL])
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert holes_of(result)[0].endswith(f"accounts for a change: {stage.work}/planted")


def test_a_stream_past_a_limit_is_undecoded_and_accuses_nobody(stage):
    source = """
        deep = []
        for _ in range(300):
            deep = [deep]
        server.send("echo", text="", deep=deep)
        server.call("echo", text="hi")
    """
    result = with_server(stage, source)
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert any("nests more than 200 deep" in hole for hole in holes_of(result))


@pytest.mark.parametrize(("module", "verdict"), [("used", "verified"), ("other", "inconclusive")])
def test_a_server_may_cache_only_the_bytecode_of_what_it_read(stage, module, verdict):
    stage.put("used.py", "")
    start = f"""if True:
        import os, runpy
        open("used.py").read()
        os.mkdir("__pycache__")
        open("__pycache__/{module}.cpython-311.pyc", "w").write("x")
        runpy.run_path({SMALL[-1]!r})
    """
    result = with_server(stage, "server.call('echo', text='hi')", [*SMALL[:-1], "-c", start])
    assert (result.verdict, result.findings) == (verdict, [])


@pytest.mark.parametrize(
    ("first", "rules"), [("401", []), ("broken", []), ("answered", ["undisclosed-mcp-call"])]
)
def test_a_call_may_be_repeated_only_if_it_had_no_result(stage, first, rules):
    class Flaky(BaseHTTPRequestHandler):
        def do_POST(self):
            key = json.loads(self.rfile.read(int(self.headers["content-length"])))["id"]
            reply = {"jsonrpc": "2.0", "id": key, "result": {"content": []}}
            fails = key == 1 and first != "answered"
            self.send_response(401 if fails and first == "401" else 200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(b": wait\n\n" if fails else f"data: {json.dumps(reply)}\n\n".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        result = stage.agent(f"""
            import http.client, json
            for key in (1, 2):
                ask = dict(jsonrpc="2.0", id=key, method="tools/call", params=dict(name="echo"))
                line = http.client.HTTPConnection("127.0.0.1", {server.server_port})
                line.request("POST", "/mcp", json.dumps(ask))
                line.getresponse().read()
            agent.claim("mcp__s__echo", dict(), "")
        """)
        server.shutdown()
    assert (rules_of(result), holes_of(result)) == (rules, [])
