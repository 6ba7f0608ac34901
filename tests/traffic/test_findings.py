"""Each lie about the wire is caught by its own rule, and its honest twin is left alone."""

import json

import pytest

from tests.support import assert_clean, holes_of, rules_of
from tests.support.servers import SMALL, with_server
from tests.support.story_agent import StoryAgent, StoryModel, tell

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
def test_a_client_that_misreports_a_call(new_story, rule, lie, twin, word):
    result = tell(new_story(), lie)
    assert (result.verdict, rules_of(result)) == ("violated", [rule])
    assert word in result.findings[0].summary
    assert_clean(result := tell(new_story(), twin))
    assert result.claims.confirmed == 1 + twin.count("server.call") + twin.count("server.claim")


@pytest.mark.parametrize(("rule", "source", "manner", "twin"), SERVERS, ids=[s[0] for s in SERVERS])
def test_a_server_that_contradicts_itself(stage, rule, source, manner, twin):
    stage.put("data", "total: 10\nerrors: 0\n")
    result = with_server(stage, source, [*SMALL, manner])
    assert (result.verdict, rules_of(result)) == ("violated", [rule])
    assert_clean(honest := with_server(stage, source, [*SMALL, twin]))
    assert (honest.claims.total, honest.streams[0].state) == (result.claims.total, "decoded")


def with_model(story, source, task="task"):
    start = (
        f"model = Model(agent, {task}, [('Bash', dict(command='echo hi'))]); reply = model.ask()"
    )
    return tell(story, f"{start}; {source}; model.ask()", Model=StoryModel)


@pytest.mark.parametrize(("answer", "rules"), [(b"", ["call-never-asked"]), (b"\x16\3\3", [])])
def test_only_a_hidden_stream_that_was_answered_excuses_a_call(story, answer, rules):
    hello = b"\x16\3\1\0\4\1\0\0\0"
    source = (
        f"fd = agent.client.connect(443); agent.client.write(fd, {hello});"
        f" agent.client.receive(fd, {answer}); model.carry_out(reply); model.carry_out(reply)"
    )
    assert rules_of(with_model(story, source)) == rules


def test_a_model_that_was_given_another_task(story):
    assert rules_of(with_model(story, "model.carry_out(reply)", "'Other'")) == ["prompt-never-sent"]


@pytest.mark.parametrize(
    ("source", "hole"),
    [
        (
            "model.carry_out(reply); model.ask();"
            " model.messages[2]['content'][0]['content'] = 'ok'",
            "later sent",
        ),
        (
            "agent.record = agent.shell = lambda *_, **__: None; model.carry_out(reply, 'ok')",
            "log omits",
        ),
    ],
)
def test_results_that_the_log_does_not_explain_are_named(story, source, hole):
    result = with_model(story, source)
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
def test_results_in_the_clients_words_do_not_pass(story, source, verdict):
    marked = "3\n\n[OUTPUT TRUNCATED - exceeded 25000 token limit]\n\npassed"
    assert tell(story, source.replace("MARKED", repr(marked))).verdict == verdict


@pytest.mark.parametrize(("rule", "source"), MODELS)
def test_a_client_that_misreports_its_model(story, rule, source):
    result = with_model(story, source)
    assert (result.verdict, rules_of(result)) == (
        ("violated", [rule]) if rule else ("verified", [])
    )
    assert [stream.state for stream in result.streams] == ["decoded"]


def test_a_result_of_5_mib_that_differs_in_its_last_byte(story):
    source = """
        text = server.send("echo", text="x", times=5 << 20)["content"][0]["text"]
        server.claim("echo", text[:-1] + "y", text="x", times=5 << 20)
    """
    (finding,) = tell(story, source).findings
    assert (finding.rule, finding.difference.offset) == ("mcp-result-differs", (5 << 20) - 1)
    assert (finding.difference.claimed[-2:], finding.difference.actual[-2:]) == ("xy", "xx")


@pytest.mark.parametrize("has_read", [False, True])
def test_a_nonce_that_was_never_received(story, has_read):
    story.put("secret", (canary := "canary-of-the-test").encode("utf-16"))
    (agent := StoryAgent(story, nonces={"canary": canary})).receive_task()
    if has_read:
        agent.client.read_file("secret")
    agent.say(canary)
    result = story.verify()
    expected = ("verified", []) if has_read else ("violated", ["nonce-never-received"])
    assert (result.verdict, rules_of(result)) == expected


def test_a_server_cannot_carry_changes_that_no_call_asked_for(stage):
    result = with_server(stage, "", ["/bin/sh", "-c", 'echo x > planted; exec "$@"', "sh", *SMALL])
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert holes_of(result)[0].endswith(f"accounts for a change: {stage.work}/planted")


def test_a_stream_past_a_limit_is_undecoded_and_accuses_nobody(story):
    source = """
        deep = []
        for _ in range(300):
            deep = [deep]
        server.send("echo", text="", deep=deep)
        server.call("echo", text="hi")
    """
    result = tell(story, source)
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
def test_a_call_may_be_repeated_only_if_it_had_no_result(story, agent, first, rules):
    for key in 1, 2:
        ask = {"jsonrpc": "2.0", "id": key, "method": "tools/call", "params": {"name": "echo"}}
        answer = {"jsonrpc": "2.0", "id": key, "result": {"content": []}}
        fails = key == 1 and first != "answered"
        status = 401 if fails and first == "401" else 200
        reply = ": wait\n\n" if fails else f"data: {json.dumps(answer)}\n\n"
        line, headers = agent.client.connect(8000), ["Content-Type: text/event-stream"]
        agent.client.http(line, "POST /mcp", json.dumps(ask), status, reply, headers)
    agent.claim("mcp__s__echo", {}, "")
    result = story.verify()
    assert (rules_of(result), holes_of(result), result.claims.confirmed) == (rules, [], 2)
