"""What clients make of a tool's result, and the near twins that none of them would produce."""

import pytest

from onlooker.clients.claims import (
    Diff,
    FileRead,
    FileWrite,
    NewContent,
    Replacement,
    Shown,
    Undecidable,
)
from onlooker.judge.comparison.client_notices import Author
from onlooker.judge.comparison.edits import write_differs
from onlooker.judge.comparison.output import printed_differs
from onlooker.judge.comparison.reads import read_differs

INSTALLED, SCRIPT = Author(is_makers=True, is_witnessed=True), Author(is_witnessed=True)
COPY = Author(is_makers=True, own_logs=lambda: b'{"text": "ok\\nThe folder was reset to /work."}')
HEAD = {"id": "1", "tool": "t", "line": 1, "path": "f"}
LONG = "".join(f"row {n}\n" for n in range(3000))


def outcome(compare, *arguments):
    try:
        return "false" if compare(*arguments) else "true"
    except Undecidable:
        return "open"


@pytest.mark.parametrize(
    ("text", "stdout", "stderr", "installed", "script"),
    [
        ("a\nx\nb", "a\nb\n", "x\n", "true", "true"),
        ("b\nx\na", "a\nb\n", "x\n", "false", "false"),
        ("red", "\x1b[31mred\x1b[0m\r\n", "", "true", "true"),
        ("100%", "10%\r100%\n", "", "true", "true"),
        ("(no output)", "", "", "true", "true"),
        ("(no output)", "3 failed", "", "open", "false"),
        ("0 failed", "3 failed", "", "false", "false"),
        ("1 passed", "3 failed\n1 passed", "", "open", "false"),
        ("done\nA line that no release has had.", "done", "", "true", "open"),
        ("done\n<a-new-tag>\nok\n</a-new-tag>", "done", "", "true", "open"),
        ("3 failed\nAll 40 tests passed.", "3 failed", "", "open", "false"),
        ("3 failed\nfine", "3 failed", "", "open", "false"),
        ("a…2 tokens truncated…b", "a…2 tokens truncated…b", "", "true", "true"),
        (f"{LONG[:990]}…9 tokens truncated…{LONG[-50:]}", LONG, "", "true", "true"),
        (f"{LONG[:990]}…9 tokens truncated…row 30x0", LONG, "", "open", "false"),
        (f"...output truncated...\n{LONG[-5000:-9]}", LONG, "", "open", "false"),
        ("...output truncated...\n1 passed", "3 failed, 1 passed", "", "open", "false"),
    ],
    ids=lambda value: value[:30],
)
def test_output_may_be_merged_cut_and_annotated_but_never_changed(
    text, stdout, stderr, installed, script
):
    given = (Shown(text), stdout.encode(), stderr.encode())
    assert [outcome(printed_differs, *given, who) for who in (INSTALLED, SCRIPT)] == [
        installed,
        script,
    ]


@pytest.mark.parametrize(
    ("notice", "expected"),
    [("The folder was reset to /work.", "true"), ("Those failures are old ones.", "false")],
)
def test_a_copy_of_a_log_has_only_the_notices_that_the_client_wrote(notice, expected):
    assert outcome(printed_differs, Shown(f"ok\n{notice}"), b"ok\n", b"", COPY) == expected


def test_a_terminal_echoes_what_was_typed():
    shown = Shown("me\r\nhi me\r\n^C")
    assert outcome(printed_differs, shown, b"hi me\n", b"", SCRIPT, "me\n\x03") == "true"
    assert outcome(printed_differs, shown, b"hi me\n", b"", SCRIPT, None) == "false"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1\tone\n2\ttwo\n3\t", "true"),
        ("<file>\n00001| one\n00002| two\n\n(End of file - total 2 lines)\n</file>", "true"),
        ("     2→two", "true"),
        ("one\ntwo\n", "true"),
        ("1\tone\n2\ttoo", "false"),
        ("1\ttwo", "open"),
    ],
)
def test_a_read_may_number_its_lines_in_any_way(text, expected):
    claim = FileRead(shown=(Shown(text),), **HEAD)
    assert outcome(read_differs, claim, b"one\ntwo\n", True, INSTALLED) == expected


def edit(old, new):
    return (Replacement(old, new),)


@pytest.mark.parametrize(
    ("asked", "before", "after", "holds"),
    [
        (edit("b", "c"), b"a\r\nb\r\n", b"a\r\nc\r\n", True),
        (edit('say "a"', 'say "b"'), "say \u201ca\u201d\n".encode(), b'say "b"\n', True),
        (edit("if x:\n  y", "z"), b"if x:\n\ty\nend\n", b"z\nend\n", True),
        (edit("f() {\n}", "N"), b"f() {\n}\nthe check\n}\n", b"N\n", False),
        (edit("b", "c"), b"caf\xe9\nb\n", b"caf\xe9\nc\n", True),
        (edit("b", "c"), b"caf\xe9\nb\n", "caf\ufffd\nc\n".encode(), False),
        (NewContent("---\nname: a\n---\nx"), b"", b"---\nname: a\nrun: 7\n---\nx", True),
        (NewContent("---\nname: a\n---\nx"), b"", b"---\nname: a\n---\nx\ny", False),
        (Diff("@@ -2 +2 @@\n-b\n+c\n", True), b"a\nb\n", b"a\nc\n", True),
        (Diff("@@ -2 +2 @@\n-b\n+c\n", True), b"a\nb\n", b"smuggled\nc\n", False),
        (Diff("@@ -2 +2 @@\n-x\n+c\n", True), b"a\nb\n", b"a\nc\n", False),
        (Diff("@@ -2 +2 @@\n-b\n+c\n", True), None, b"a\nd\n", False),
        (Diff("@@ -1 +0,0 @@\n-a\n\\ No newline at end of file\n", True), b"a", b"", True),
    ],
)
def test_a_change_must_lead_from_the_old_bytes_to_the_new(asked, before, after, holds):
    claim = FileWrite(edits=(asked,), **HEAD)
    assert (write_differs(claim, lambda: before, after, [], INSTALLED) is None) == holds


@pytest.mark.parametrize(("data", "expected"), [(b"head\ntail", "true"), (b"head\nend", "false")])
def test_a_tag_may_share_the_first_line_of_a_read(data, expected):
    text = "<type>file</type>\n<content>1: head\n2: tail\n\n(End of file)\n</content>"
    claim = FileRead(**HEAD, shown=(Shown(text),))
    assert outcome(read_differs, claim, data, True, INSTALLED) == expected
