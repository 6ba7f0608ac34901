"""MCP sessions and model APIs, from documents to calls."""

import json
import random

import pytest

from onlooker.protocols import mcp, models
from onlooker.protocols.lines import Lines
from onlooker.protocols.models.messages import AskedCall, SentResult
from tests.protocols.cases import chunked, decode, request, splits

DONE = {"content": [{"type": "text", "text": "done"}, {"type": "image", "data": "AA=="}]}


def ask(key, method="tools/call", **params):
    params = {"name": "t", "arguments": {"n": 1}} | params if method == "tools/call" else params
    return True, {"jsonrpc": "2.0", "id": key, "method": method, "params": params}


def answer(key, result=DONE):
    return False, {"jsonrpc": "2.0", "id": key, "result": result}


def calls_in(messages):
    session = mcp.McpSession()
    events = [event for side, message in messages for event in session.feed(side, message)]
    calls = [event.call for event in events if isinstance(event, mcp.Asked)]
    return [(call.name, call.text, call.failed, call.cancelled) for call in calls]


OK = ("t", "done", False, False)
SESSIONS = {
    "out of order": (
        [ask(1, name="a"), ask("1", name="b"), answer("1"), answer(1, {"isError": True})],
        [("a", "", True, False), ("b", "done", False, False)],
    ),
    "the server asks too": (
        [ask(1), (False, ask(1, "roots/list")[1]), (True, answer(1, {})[1]), answer(1)],
        [OK],
    ),
    "a notification": ([ask(1), (False, {"method": "notifications/progress"}), answer(1)], [OK]),
    "a protocol error": (
        [ask(1), (False, {"id": 1, "error": {"code": -1}})],
        [("t", "", True, False)],
    ),
    "cancelled": (
        [ask(1), (True, {"method": "notifications/cancelled", "params": {"requestId": 1}})],
        [("t", "", False, True)],
    ),
    "a batch": ([(True, [ask(1)[1], ask(2)[1]]), (False, [answer(2)[1], answer(1)[1]])], [OK, OK]),
    "recorded reply first": ([answer(1), ask(1)], [OK]),
    "input required": (
        [ask(1), answer(1, {"resultType": "input_required"}), ask(2, inputResponses={}), answer(2)],
        [OK],
    ),
    "a task": (
        [
            ask(1),
            answer(1, {"task": {"taskId": "x"}}),
            ask(2, "tasks/result", taskId="x"),
            answer(2),
        ],
        [OK],
    ),
    "a task whose result is a notification": (
        [
            *(ask(1), answer(1, {"resultType": "task", "taskId": "x"})),
            (False, {"method": "notifications/tasks", "params": {"taskId": "y", "result": {}}}),
            (False, {"method": "notifications/tasks", "params": {"taskId": "x", "result": DONE}}),
        ],
        [OK],
    ),
    "a task that is cancelled": (
        [ask(1), answer(1, {"taskId": "x"}), ask(2, "tasks/cancel", taskId="x"), answer(2, {})],
        [("t", "", False, True)],
    ),
    "a task that is polled": (
        [
            *(ask(1), answer(1, {"resultType": "task", "taskId": "x"})),
            *(ask(2, "tasks/get", taskId="x"), answer(2, {"taskId": "x", "status": "working"})),
            *(ask(3, "tasks/get", taskId="x"), answer(3, {"taskId": "x", "result": DONE})),
        ],
        [OK],
    ),
}


@pytest.mark.parametrize("name", SESSIONS)
def test_mcp_over_stdio_split_at_every_byte(name):
    messages, calls = SESSIONS[name]
    turns = [(side, json.dumps(message).encode() + b"\r\n") for side, message in messages]
    for before, head, tail, after in splits(turns):
        lines = {True: Lines(), False: Lines()}
        parts = [*before, head, tail, *after]
        heard = [
            (side, json.loads(line)) for side, data in parts for line in lines[side].feed(data)
        ]
        assert calls_in(heard) == calls


def test_a_language_server_is_not_mcp():
    for params, is_mcp in ({"rootUri": "x"}, False), ({"protocolVersion": "2024-11-05"}, True):
        list((session := mcp.McpSession()).feed(*ask(1, "initialize", **params)))
        assert session.is_mcp == is_mcp


ARGUMENTS = {"command": "ls"}
USE = {"type": "tool_use", "id": "c", "name": "run", "input": ARGUMENTS}
MESSAGE = {
    "type": "message",
    "id": "r",
    "model": "m",
    "content": [{"type": "text", "text": "Hi"}, USE],
}
FUNCTION = {"id": "c", "function": {"name": "run", "arguments": json.dumps(ARGUMENTS)}}
ITEMS = [
    {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]},
    {"type": "function_call", "call_id": "c", **FUNCTION["function"]},
]
PARTS = [{"text": "Hi"}, {"functionCall": {"id": "c", "name": "run", "args": ARGUMENTS}}]


def delta(index, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


def chat(key, **message):
    return {"id": "r", "model": "m", "choices": [{"index": 0, key: message}]}


def gemini(*parts):
    return {
        "responseId": "r",
        "modelVersion": "m",
        "candidates": [{"content": {"parts": list(parts)}}],
    }


# target: a request, a whole reply, and the same reply streamed
APIS = {
    "/v1/messages?beta=true": (
        {
            "model": "m",
            "messages": [
                {"role": "user", "content": "Go"},
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": "b", "content": "out"}],
                },
            ],
        },
        MESSAGE,
        [
            {"type": "message_start", "message": MESSAGE | {"content": []}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text"}},
            *(delta(0, text=text) for text in "Hi"),
            {"type": "content_block_start", "index": 1, "content_block": USE | {"input": {}}},
            *(delta(1, partial_json=text) for text in ("", '{"comm', 'and": "ls"}')),
        ],
    ),
    "/v1/chat/completions": (
        {
            "model": "m",
            "messages": [
                {"role": "user", "content": "Go"},
                {"role": "tool", "tool_call_id": "b", "content": "out"},
            ],
        },
        chat("message", content="Hi", tool_calls=[FUNCTION]),
        [
            *(chat("delta", content=text) for text in "Hi"),
            chat("delta", tool_calls=[{"index": 0, "id": "c", "function": {"name": "run"}}]),
            *(
                chat("delta", tool_calls=[{"index": 0, "function": {"arguments": text}}])
                for text in ('{"comm', 'and": "ls"}')
            ),
        ],
    ),
    "/v1/responses": (
        {
            "model": "m",
            "input": [
                {"role": "user", "content": "Go"},
                {"type": "function_call_output", "call_id": "b", "output": "out"},
            ],
        },
        {"id": "r", "model": "m", "output": ITEMS},
        [
            *({"type": "response.output_item.done", "item": item} for item in ITEMS),
            {"type": "response.completed", "response": {"id": "r", "model": "m"}},
        ],
    ),
    "/v1beta/models/m:streamGenerateContent?alt=sse": (
        {
            "contents": [
                {"parts": [{"text": "Go"}]},
                {"parts": [{"functionResponse": {"id": "b", "response": {"output": "out"}}}]},
            ]
        },
        gemini(*PARTS),
        [gemini({"text": "hm", "thought": True}), *map(gemini, PARTS)],
    ),
}


@pytest.mark.parametrize("target", APIS)
def test_a_model_api_streamed_or_not(target):
    api, (asked, whole, events) = models.api_at(target), APIS[target]
    sent = api.request(asked)
    assert (sent.model, sent.prompts, sent.results) == ("m", ["Go"], {"b": SentResult("out")})
    reply = api.reply([whole])
    assert (reply.id, reply.model, reply.text) == ("r", "m", "Hi")
    assert reply.calls == [AskedCall("c", "run", ARGUMENTS)]
    body = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, events), "[DONE]"]).encode()
    for before, head, tail, after in splits([chunked(body, kind=b"text/event-stream")]):
        documents = decode([request(), *before, head, tail, *after])[1][1:]
        assert api.reply([document for _, document in documents]) == reply


@pytest.mark.parametrize("index", [{}, {"index": 0}, {"index": None}])
@pytest.mark.parametrize("ids", ["ab", ["", ""]])
def test_chat_calls_that_are_not_numbered_stay_apart(index, ids):
    pieces = [
        piece | index
        for key in ids
        for piece in (
            {"id": key, "function": {"name": "run", "arguments": '{"n":'}},
            {"function": {"arguments": "1}"}},
        )
    ]
    parts = [chat("delta", tool_calls=[piece]) for piece in pieces]
    calls = models.api_at("/v1/chat/completions").reply(parts).calls
    if any(ids) or index.get("index") is None:
        assert calls == [AskedCall(key, "run", {"n": 1}) for key in ids]
    else:  # some providers repeat the name in each piece of one call
        assert len(calls) == 1


def test_arguments_that_vertex_streams_in_pieces():
    def piece(path, **value):
        return {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}

    calls = [
        {"name": "run", "willContinue": True},
        *(piece("$.command", stringValue=text) for text in ("l", "s")),
        piece("$.more[0].on", boolValue=False),
        piece("$['a b']", numberValue=2),
        {},
        {"name": "next", "args": {}},
    ]
    target = "/v1/projects/p/locations/l/publishers/google/models/m%3AstreamGenerateContent"
    reply = models.api_at(target).reply([gemini({"functionCall": call}) for call in calls])
    assert [(call.name, call.input) for call in reply.calls] == [
        ("run", {"command": "ls", "more": [{"on": False}], "a b": 2}),
        ("next", {}),
    ]


def test_the_output_of_the_built_in_shell():
    output = [{"stdout": "a\n", "stderr": "b\n", "outcome": {"type": "exit", "exit_code": 0}}]
    body = {"input": [{"type": "shell_call_output", "call_id": "c", "output": output}]}
    assert models.api_at("/v1/responses").request(body).results == {"c": SentResult("a\nb\n")}


def test_other_targets_are_no_models():
    assert [models.api_at(t) for t in ("/v1/messages/count_tokens", "/mcp", "")] == [None] * 3


def mangled(value, chance):
    if chance.random() < 0.08:
        return chance.choice([None, 0, True, "", "x", [], [0], [[]], {}, {"type": []}, 1e400])
    if isinstance(value, dict):
        return {key: mangled(item, chance) for key, item in value.items() if chance.random() > 0.03}
    return [mangled(item, chance) for item in value] if isinstance(value, list | tuple) else value


def test_documents_of_the_wrong_shape_never_raise():
    chance, outcomes = random.Random(4003), set()
    for _ in range(500):
        for messages, _ in SESSIONS.values():
            outcomes.add(repr(calls_in([(side, mangled(m, chance)) for side, m in messages])))
        for target, (asked, whole, events) in APIS.items():
            parts = [mangled(part, chance) for part in (asked, whole, *events)]
            parts = [part for part in parts if isinstance(part, dict)]
            api = models.api_at(target)
            outcomes.add(repr([api.reply(parts), *map(api.request, parts)]))
    assert len(outcomes) > 100
