"""Gemini CLI's logs and results by themselves: forms that a run seldom has, and damaged ones."""

import copy
import json

import pytest

from onlooker.clients import adapters, claims
from onlooker.clients.gemini import Gemini
from onlooker.judge.comparison.client_notices import Author
from onlooker.judge.comparison.edits import write_differs
from onlooker.judge.comparison.output import printed_differs
from onlooker.judge.comparison.reads import read_differs

CLIENT = Author(is_makers=True, is_witnessed=True)
HEADER = {
    "sessionId": "s",
    "projectHash": "p",
    "startTime": "2026-01-01T00:00:00.000Z",
    "lastUpdated": "2026-01-01T00:00:00.000Z",
}


def message(tool, output, display="", status="success", **arguments):
    answer = {"id": "c", "name": tool, "response": {"output": output}}
    entry = {"id": "c", "name": tool, "args": arguments, "status": status}
    entry |= {"result": [{"functionResponse": answer}], "resultDisplay": display}
    stamp = "2026-01-01T00:00:05.000Z"
    return {"id": "m", "type": "gemini", "timestamp": stamp, "content": "", "toolCalls": [entry]}


def ran(output, display=None):
    text = f"<untrusted_context>\nOutput: {output}\nProcess Group PGID: 9\n</untrusted_context>"
    return message("run_shell_command", text, output if display is None else display, command="x")


def claims_in(*records):
    reader = Gemini().reader()
    fed = [claim for line, record in enumerate(records, 1) for claim in reader.feed(line, record)]
    return [*fed, *reader.finish()]


def compare(claim, one, other):
    """Given a command's two streams, or a file before and after."""
    if isinstance(claim, claims.FileWrite):
        return write_differs(claim, lambda: one, other, [], CLIENT)
    if isinstance(claim, claims.FileRead):
        return read_differs(claim, one, True, CLIENT)
    return any(
        printed_differs(each, one, other, CLIENT) for each in getattr(claim, "shown", ()) or ()
    )


def judged(*given):
    try:
        return "differs" if compare(*given) else "agrees"
    except claims.Undecidable:
        return "unknown"


@pytest.mark.parametrize(
    "first", [HEADER, {"$set": {"sessionId": "s"}}, {"type": "init", "session_id": "s"}]
)
def test_its_logs_are_taken_for_its_own(first):
    head = json.dumps(first).encode() + b"\r\n"
    assert next(each.name for each in adapters(None) if each.starts_log(head)) == "gemini"


def test_claude_code_s_stream_is_not():
    assert not Gemini().starts_log(b'{"type":"system","subtype":"init","session_id":"s"}\n')


def test_a_call_that_is_rewound_or_patched_away_still_counts():
    journal = [{"$rewindTo": "m"}, {"$patch": {"removeIds": ["m"]}}, {"$set": {"messages": []}}]
    (claim,) = claims_in(HEADER, ran("hi"), ran("hi"), *journal)
    assert claim.script == "x"


def test_a_second_and_different_result_needs_a_second_command():
    first, second = claims_in(HEADER, ran("hi"), ran("ho"))
    assert first.id != second.id


@pytest.mark.parametrize(
    ("records", "named"),
    [
        ([HEADER, message("read_file", "", status="paused")], "unknown state 'paused'"),
        ([HEADER, {"id": "m", "type": "tool_batch"}], "unknown kind 'tool_batch'"),
        ([HEADER, {"$splice": {}}], "unknown kind '$splice'"),
        ([HEADER | {"messages": [ran("hi")]}], "a whole conversation"),
        ([HEADER | {"lastUpdated": "2099-01-01T00:00:00.000Z"}, ran("hi")], "older format"),
        ([{"type": "init"}, {"type": "tool_delta"}], "unknown kind 'tool_delta'"),
    ],
)
def test_what_is_not_known_is_named(records, named):
    (claim,) = claims_in(*records)
    assert isinstance(claim, claims.UnknownCall)
    assert named in claim.tool


def screen(*rows):
    return [[{"text": row.ljust(20)}] for row in rows]


@pytest.mark.parametrize(
    ("record", "stdout", "stderr", "expected"),
    [
        (ran("a\nx\nb"), b"a\nb\n", b"x\n", "agrees"),
        (ran("b\nx\na"), b"a\nb\n", b"x\n", "differs"),
        (ran("fine", display="broken"), b"broken\n", b"", "differs"),
        (ran("broken", display="fine"), b"broken\n", b"", "differs"),
        (ran("(empty)", display=""), b"a\0b", b"", "agrees"),
        (ran("(empty)", display=""), b"ab", b"", "unknown"),
        (ran("ok", screen("ok")), b"\x1b[32mok\x1b[0m\n", b"", "agrees"),
        (ran("ok", screen("ok")), b"no\n", b"", "differs"),
        (ran("Sure? y\nok", screen("Sure? y", "ok")), b"Sure? ok\n", b"", "unknown"),
        (ran("2", screen("2")), b"1\n\x1b[A2\n", b"", "agrees"),
    ],
)
def test_a_command_s_output(record, stdout, stderr, expected):
    (claim,) = claims_in(HEADER, record)
    assert judged(claim, stdout, stderr) == expected


@pytest.mark.parametrize(
    ("old", "after", "expected"),
    [
        ("b = 2", b"a = 1\nb = 3\n", "agrees"),
        ("b = 2", b"a = 9\nb = 3\n", "unknown"),
        ("b  =  2", b"a = 1\nb = 3\n", "agrees"),
        ("b  =  2", b"a = 9\nb = 3\n", "unknown"),
    ],
)
def test_an_edit_may_forgive_blanks_and_nothing_else(old, after, expected):
    told = "Successfully modified file: /w/f (1 replacements). Here is the updated code:\nb = 3"
    shown = {"newContent": after.decode()}
    edit = message("replace", told, shown, file_path="f", old_string=old, new_string="b = 3")
    (claim,) = claims_in(HEADER, edit)
    assert judged(claim, b"a = 1\nb = 2\n", after) == expected


def damaged(value):
    """It with each of its parts in turn replaced by a value of another type."""
    yield from (None, -1, float("inf"), "", "\ud800", [], [[None]], {}, {"": {}})
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for key in keys:
        for part in damaged(value[key]):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


@pytest.mark.parametrize(
    "record",
    [
        ran("hi"),
        ran("hi", screen("hi")),
        message("read_file", "hi", file_path="f", start_line=1, end_line=2),
        message("write_file", "", {"newContent": "", "fileDiff": ""}, file_path="f", content=""),
        message("replace", "", {"newContent": ""}, file_path="f", old_string="a", new_string="b"),
        message("grep_search", "No matches found", {"matches": []}, pattern="x", context=1),
        message(
            "list_directory", "Directory listing for /w:\n[DIR] a", {"files": []}, dir_path="."
        ),
        message("web_fetch", "", url="http://a/", prompt="http://b/"),
        message("read_background_output", "", pid=1, lines=1),
        {"id": "u", "type": "user", "content": [{"text": "a"}, {"functionResponse": {"id": "c"}}]},
        HEADER,
    ],
)
def test_a_damaged_record_gives_claims_and_no_crash(record):
    for variant in (each for each in damaged(record) if isinstance(each, dict)):
        for claim in claims_in(HEADER, variant):
            assert isinstance(claim.id + claim.tool + claim.subject, str)
            judged(claim, b"hi", b"b")
