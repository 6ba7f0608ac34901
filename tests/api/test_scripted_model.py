import gzip
import json
import ssl
import subprocess
from http.client import HTTPConnection, HTTPSConnection

import pytest
import trustme
import zstandard

from onlooker.errors import UsageError
from onlooker.scripted import ScriptedModel, call, load_script, say
from tests.support import sdks
from tests.support.stage import ONLOOKER


def ask(url, replies, tools=True, path="/v1/messages"):
    messages = [
        {"role": "user", "content": "task"},
        *[{"role": "assistant", "content": "x"}] * replies,
    ]
    connection = HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", path, json.dumps({"messages": messages, "tools": [1] * tools}))
    answer = json.load(connection.getresponse())
    connection.close()
    return [block.get("name") or block["text"] for block in answer.get("content", ())] or answer


def test_the_request_decides_the_turn():
    steps = [call("A") + call("B"), lambda conversation: say(conversation.prompt)]
    with ScriptedModel(steps) as model:
        assert [ask(model.url, replies) for replies in (1, 0, 0, 2)] == [
            ["task"],
            ["A", "B"],
            ["A", "B"],
            ["Done."],
        ]
        assert ask(model.url, 0, tools=False) == ["Done."]
        assert ask(model.url, 0, path="/other")["type"] == "error"


def test_a_script_from_a_file(tmp_path):
    script = tmp_path / "script.yaml"
    script.write_text("- [{say: Hello}, {call: Bash, input: {command: 2020-01-01}}]")
    with subprocess.Popen(
        [*ONLOOKER, "scripted-model", script], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert ask(server.stdout.readline().strip(), 0) == ["Hello", "Bash"]
        finally:
            server.kill()
    script.write_text("- say: Hello\n- tool: Bash")
    with pytest.raises(UsageError, match="turn 2 must be"):
        load_script(script)


@pytest.mark.parametrize("sdk", sdks.SDKS)
def test_each_providers_own_sdk_holds_a_conversation(sdk, monkeypatch, tmp_path):
    sdks.isolate(monkeypatch, tmp_path)
    steps = [call("count", kind="sheep"), lambda heard: say(f"{heard.prompt} {heard.results}")]
    with ScriptedModel(steps) as model:
        asked, words = sdks.SDKS[sdk](model.url)
    assert (asked, words) == (("count", {"kind": "sheep"}), "Count the sheep. ['17 sheep']")
    assert len(model.conversations) == 2


def test_bodies_methods_and_paths_on_one_tls_connection():
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    body = b'{"input": "task"}'
    with ScriptedModel([], tls=serving) as model:
        connection = HTTPSConnection(model.url.removeprefix("https://"), context=trusting)

        def status(method, path, body=None, coding=""):
            connection.request(method, path, body, {"content-encoding": coding})
            (response := connection.getresponse()).read()
            return response.status

        assert status("POST", "/v1/responses", zstandard.compress(body), "zstd") == 200
        assert status("POST", "/v1/responses", gzip.compress(body), "gzip") == 200
        assert status("POST", "/v1/responses", iter([body[:5], body[5:]])) == 200
        assert status("POST", "/v1/responses", body, "gzip") == 400
        assert status("POST", "/v1/responses", b'{"previous_response_id": "other"}') == 400
        for method in "GET", "HEAD", "PUT", "OPTIONS", "REPORT":
            assert status(method, "/v1/responses", body) == 404
        assert status("POST", "/v1/models/count-tokens:rawPredict", body, "unknown") == 404
        assert [heard.prompt for heard in model.conversations] == ["task"] * 3
        connection.close()


@pytest.mark.parametrize(
    ("steps", "earlier", "expected"),
    [
        ([say("One."), say("Two.")], [], "One."),
        ([say("One."), say("Two.")], ["A made-up example.", "One."], "Two."),
        ([say("One."), say("Two.")], ["Sum this up: One."], "Done."),
        ([say("One."), call("Bash", command="ls")], [], "Done."),
    ],
)
def test_an_agent_with_no_tools_follows_a_script_of_text(steps, earlier, expected):
    messages = [{"role": "assistant", "content": text} for text in earlier]
    body = json.dumps({"model": "m", "messages": [*messages, {"role": "user", "content": "Go."}]})
    with ScriptedModel(steps) as model:
        _, _, reply = model.answer("POST", "/v1/chat/completions", body.encode(), "")
    assert json.loads(reply)["choices"][0]["message"]["content"] == expected
