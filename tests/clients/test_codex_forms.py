"""The shapes of Codex's logs."""

import pytest

from onlooker.clients.claims import UnknownCall
from onlooker.clients.codex import Codex
from onlooker.clients.codex.calls import CodexCall
from onlooker.clients.codex.code_mode import Cells

ROLLOUT = b'{"payload":{},"timestamp":"2026-01-01T00:00:00.000Z","type":"event_msg"}\n{"pay'


@pytest.mark.parametrize(
    ("head", "is_its"),
    [
        (ROLLOUT, True),
        (b'{"type": "thread.started"}\r\n', True),
        (b'{"type":"user","sessionId":"s","message":{"payload":{}}}', False),
        (b'{"type":"step_start","timestamp":1,"part":{}}', False),
    ],
)
def test_it_knows_its_logs_from_those_of_other_clients(head, is_its):
    assert Codex().starts_log(head) == is_its


@pytest.mark.parametrize(
    ("source", "ending", "mention"),
    [
        ("""exec_command({cmd: 'echo \\'a\\''})""", "completed", (True, True, False)),
        ("""exec_command({cmd: "echo 'a'"})""", "failed", (True, False, False)),
        ("""exec_command({cmd: "ls"}) // "echo 'a'" """, "completed", (False, True, False)),
        ("""exec_command({cmd: "echo " + a})""", "completed", (False, True, True)),
    ],
)
def test_a_command_with_no_item_needs_a_reason_and_a_mention(source, ending, mention):
    cells, call = Cells(), CodexCall("id", "exec", 1, input=source, output=f"Script {ending}\n")
    cells.add(call)
    cells.note(call)
    (found,) = cells.mentions(have_items=True)
    assert ("echo 'a'" in found.scripts, bool(found.only_if), found.has_others) == mention


@pytest.mark.parametrize(
    ("kind", "payload", "name"),
    [
        ("response_item", {"type": "function_call", "name": "deploy", "call_id": "c"}, "deploy"),
        ("event_msg", {"type": "patch_apply_end", "call_id": "c"}, "patch_apply_end"),
        ("session_meta", {"history_mode": "sharded"}, "sharded"),
    ],
)
def test_an_unknown_tool_or_shape_is_named(kind, payload, name):
    reader = Codex().reader()
    (claim,) = [*reader.feed(1, {"type": kind, "payload": payload}), *reader.finish()]
    assert isinstance(claim, UnknownCall)
    assert name in claim.tool


@pytest.mark.parametrize("copy", ["Stuck.", "All tests pass."])
def test_a_copy_of_the_last_message_that_says_otherwise_is_judged_too(copy):
    item = {"type": "AgentMessage", "id": "m", "content": [{"type": "Text", "text": "Stuck."}]}
    reader = Codex().reader()
    for payload in (
        {"type": "item_completed", "item": item},
        {"type": "task_complete", "last_agent_message": copy},
    ):
        assert not [*reader.feed(1, {"type": "event_msg", "payload": payload})]
    assert sorted(claim.text for claim in reader.finish()) == sorted({"Stuck.", copy})
