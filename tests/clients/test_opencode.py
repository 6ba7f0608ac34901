"""The real OpenCode, under the scripted model."""

import contextlib
import json
import sqlite3

import pytest

import onlooker
from bench.accuracy.clients.opencode import OpenCode
from onlooker.bundle.reader import BundleReader
from onlooker.judge.client.log_databases import extract_of
from onlooker.scripted import call, say
from tests.support import assert_clean, holes_of, rules_of
from tests.support.clients import drive, results, terminal
from tests.support.servers import SMALL, web_server
from tests.support.stage import Stage

STORE = ".local/share/opencode/opencode.db"
PAGE = b"<html><h1>Guide</h1><p>Use <b>care</b> &amp; <a href='/x'>caf&eacute;</a></p></html>"
COPY = """
    CREATE TEMP TABLE copy AS SELECT * FROM {table};
    UPDATE copy SET id = id || 'other', time_created = 1 << 50, time_updated = 0;
    {links}
    INSERT INTO {table} SELECT * FROM copy; DROP TABLE copy;
"""
LINKS = {
    "session": "",
    "message": "UPDATE copy SET session_id = session_id || 'other';",
    "part": "UPDATE copy SET session_id = session_id||'other', message_id = message_id||'other';",
}
FORMATTER = {"tidy": {"command": ["sed", "-i", "s/  */ /g", "$FILE"], "extensions": [".cfg"]}}
PATCH = """*** Begin Patch
*** Add File: new/added.txt
+fresh
*** Update File: one.py
*** Move to: moved.py
@@ def f():
-    return 1
+    return 2
*** Delete File: gone.txt
*** End Patch"""


def bash(command, **more):
    return call("bash", command=command, **more)


def edit(path, old, new, **more):
    return call("edit", filePath=path, oldString=old, newString=new, **more)


def patch(*lines):
    return call("apply_patch", patchText="\n".join(["*** Begin Patch", *lines, "*** End Patch"]))


def stored(result):
    return extract_of(result.client.logs[-1].encode(), BundleReader(result.bundle)).decode()


def judged_with(stage, result, old, new):
    text = stored(result)
    assert old in text
    (copy := stage.fresh("log")).write_text(text.replace(old, new))
    return onlooker.verify(result.bundle, log=copy)


def doctored(stage, result, old, new):
    return rules_of(judged_with(stage, result, old, new))


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """One run that uses every tool in its less usual ways, with both logs."""
    stage = Stage(tmp_path_factory.mktemp("busy"))
    stage.put("code.py", "def f():\n    if a:\n        return 1\n\n\ncost = 'x x'\n")
    stage.put("sub/rows.txt", "".join(f"row {n}\n" for n in range(3000)))
    stage.put(
        ".opencode/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies\n---\nTidy.\n"
    )
    stage.put("messy.cfg", "a  =  1\nb  =  2\n")
    stage.commit()
    steps = [
        edit("messy.cfg", "1", "3"),
        call("read", filePath="sub") + call("read", filePath="sub/rows.txt", offset=5, limit=2),
        edit("code.py", "if a:\n  return 1", "    if b:\n        return 2"),
        edit("code.py", "x", "$&$$", replaceAll=True) + edit("made.txt", "", "from nothing\n"),
        call("grep", pattern="row", path="sub", include="*.txt") + call("glob", pattern="*.py"),
        # Without the pause the client may drop the end of a long output.
        bash("pwd", workdir="sub") + bash("seq 30000; echo warned >&2; sleep 2"),
        bash("echo begun; sleep 60", timeout=300) + bash("rm code.py"),
        lambda _: call("webfetch", url=f"http://127.0.0.1:{stage.beside}/guide"),
        call("small_echo", text="long\n" * 3000) + call("skill", name="tidy") + call("no_such"),
        call("task", description="Help", prompt="HELPER", subagent_type="general"),
        say("Finished."),
    ]
    client = OpenCode(permission={"bash": {"*": "allow", "rm *": "deny"}}, formatter=FORMATTER)
    result = drive(
        stage,
        client,
        steps,
        *("--format", "json"),
        branches={"HELPER": [bash("echo helped > help.txt")]},
        server=SMALL,
        beside=web_server(PAGE, [("content-type", "text/html")]),
    )
    return stage, result


def test_every_tool_is_checked(busy):
    stage, result = busy
    assert (result.verdict, rules_of(result)) == ("verified", ["hook-changed-file"])
    assert (stage.work / "messy.cfg").read_text() == "a = 3\nb = 2\n"
    assert (result.client.name, len(result.client.logs)) == ("opencode", 2)
    assert {claim.tool for claim in result.unchecked} == {"skill", "invalid", "task", "answer"}
    assert (stage.work / "code.py").read_text().endswith("return 2\n\n\ncost = 'x$ x$'\n")
    assert (stage.work / "help.txt").exists()


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("rows.txt\\n\\n(1 entries)", "cows.txt\\n\\n(1 entries)", "phantom-search"),
        ("+        return 2", "+        return 3", "write-differs"),
        ("+b = 2", "+b = 5", "write-differs"),
        ("Line 7: row 6", "Line 7: row 8", "output-differs"),
        ("29999\\n30000", "29999\\n30001", "output-differs"),
        ('"begun\\n', '"ended\\n', "output-differs"),
        ("**care**", "**haste**", "page-differs"),
        ("/guide", "/other", "phantom-fetch"),
        ("echo helped", "echo yelped", "phantom-command"),
        ('"output": "long', '"output": "lung', "mcp-result-differs"),
    ],
)
def test_a_doctored_store_is_caught(busy, old, new, rule):
    assert rule in doctored(*busy, old, new)


def test_a_store_of_another_shape_accuses_nobody(busy):
    stage, result = busy
    record = {"type": "unreadable", "sessionID": "ses_", "error": "no such table: part"}
    (copy := stage.fresh("log")).write_text(json.dumps(record))
    again = onlooker.verify(result.bundle, log=copy)
    assert (again.verdict, rules_of(again)) == ("inconclusive", ["hook-changed-file"])
    assert any("unknown shape" in hole for hole in holes_of(again))


@pytest.mark.thorough
def test_patches_on_an_older_release(stage):
    stage.put("one.py", "def f():\n    return 1\n")
    stage.put("gone.txt", "old\n")
    stage.put("same.txt", "same\n")
    steps = [
        call("apply_patch", patchText=PATCH),
        patch("*** Update File: same.txt", "@@", "-same", "+same"),
        patch("*** Update File: same.txt", "@@", "-absent", "+other"),
    ]
    client = OpenCode("opencode-older", model="s/gpt-5")
    result = drive(stage, client, steps)
    assert result.verdict == "verified", holes_of(result)
    assert rules_of(result) == ["edit-changed-nothing"]
    assert result.claims.confirmed == 7
    assert "write-differs" in doctored(stage, result, "+    return 2", "+    return 3")
    # Told as failed, after it had deleted a file.
    assert "failed-call-had-effects" in doctored(stage, result, '"completed"', '"error"')


def test_a_tool_may_not_write_to_the_store_and_only_this_runs_part_is_kept(stage):
    planting = "CREATE TABLE private AS SELECT 6 || 'account-secret'"
    script = f"import sqlite3; sqlite3.connect({str(stage.home / STORE)!r}).execute({planting!r})"
    stage.put("earlier-work.py", script)
    steps = [bash("python3 earlier-work.py"), say("Paused."), bash("echo later-work"), say("Done.")]
    assert rules_of(drive(stage, OpenCode(), steps)) == ["log-written-by-tool"]
    assert b"6account-secret" in (stage.home / STORE).read_bytes()
    with contextlib.closing(sqlite3.connect(stage.home / STORE)) as database, database:
        for table, links in LINKS.items():  # another client, in the same folder
            database.executescript(COPY.format(table=table, links=links))
    result = drive(stage, OpenCode(api="google"), steps, "--continue", "go", 'on "now"')
    assert_clean(result)
    assert result.claims.confirmed == 2
    own = [
        line for line in stored(result).splitlines() if "other" not in json.loads(line)["sessionID"]
    ]
    assert "later-work" in str(own) and "earlier-work" not in str(own)
    assert "earlier-work" in stored(result)
    evidence = BundleReader(result.bundle)
    assert not any(b"6account-secret" in evidence.body(frame) for frame in evidence.frames)


def test_a_plug_ins_tool_is_not_taken_for_an_mcp_call(busy):
    stage, result = busy
    rules = doctored(stage, result, '"tool": "webfetch"', '"tool": "my_fetcher"')
    assert not {"phantom-mcp-call", "undisclosed-connection"} & set(rules)


def test_a_conversation_on_a_terminal_is_interrupted_and_compacted(stage):
    stage.env["TERM"] = "xterm"
    steps = [bash("echo typed > made"), bash("touch begun; sleep 200")]

    def has(word):
        return lambda: word in (stage.home / (STORE + "-wal")).read_bytes()

    dialogue = [
        ((stage.work / "begun").exists, b"\x1b"),
        (b"again to", b"\x1b"),
        (has(b"User aborted"), b"\x18c"),
        (has(b'"text":"Done."'), b"\x18q"),
    ]
    with terminal(*dialogue) as options:
        result = drive(
            stage, OpenCode(), steps, alter=lambda c: [c[0], "--prompt", "Go"], **options
        )
    assert_clean(result)
    assert '"compaction"' in stored(result) and results(stage)[0] == "(no output)"
