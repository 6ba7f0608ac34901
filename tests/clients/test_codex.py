"""The real Codex, driven by the scripted model. Each run is packed with cases, to save time."""

import re

import pytest

from onlooker.clients.codex import Codex
from onlooker.scripted import call, say
from tests.support import assert_clean, holes_of, rules_of
from tests.support.clients import drive, results
from tests.support.codex import (
    DIRECT,
    IN_CODE,
    PICTURE,
    judged_as,
    records_of,
    reworded,
    sandboxed,
    script,
    typing,
    until,
)
from tests.support.servers import SDK
from tests.support.stage import Stage

INTERCEPTED = """cd docs && apply_patch <<'EOF'
*** Begin Patch
*** Add File: inner.md
+by way of a shell
*** End Patch
EOF
"""
MANY_FILES = """*** Add File: new/made.txt
+made anew
*** Update File: dos.txt
*** Move to: moved/dos.txt
@@
-beta
+gamma
*** Delete File: gone.txt
*** Update File: bare.txt
@@
-head
+top
"""


def furnish(stage):
    stage.put("dos.txt", "alpha\r\nbeta\r\n" + "far away\r\n" * 5)
    stage.put("gone.txt", "soon gone\n")
    stage.put("bare.txt", "head\ntail")
    stage.put("docs/picture.png", PICTURE)
    stage.commit()


def assert_patched(stage):
    assert (stage.work / "moved/dos.txt").read_bytes().startswith(b"alpha\r\ngamma\r\n")
    assert (stage.work / "bare.txt").read_text() == "top\ntail\n"
    assert not (stage.work / "gone.txt").exists()


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    stage, shell = Stage(tmp_path_factory.mktemp("direct")), DIRECT.shell
    furnish(stage)
    steps = [
        DIRECT.patch(MANY_FILES),
        shell(INTERCEPTED),
        DIRECT.patch("*** Update File: bare.txt\n@@\n-not there\n+anything\n"),
        call("view_image", path="docs/picture.png") + call("view_image", path="absent.png"),
        shell("pwd", workdir="docs", login=False) + shell("echo 'it'\\''s' $0", shell="/bin/sh"),
        shell("seq 250000; echo finished >&2", max_output_tokens=100),
        shell("printf 'a\\377\\0b\\r\\n'; echo worse >&2; exit 7"),
        shell("rm -f bare.txt") + shell("pwd", workdir="absent") + call("no_such_tool"),
        shell(f"echo early; {until('go')}; echo $((6 * 7)) later; exit 2", yield_time_ms=250),
        shell("touch go"),
        typing("", yield_time_ms=60_000),
        shell("read name; echo hello $name; touch greeted; cat", tty=True, yield_time_ms=250),
        typing("stranger\n"),
        shell(until("greeted")),
        typing("\x03", yield_time_ms=30_000),
        shell("touch serving; sleep 600", yield_time_ms=250),
        shell(until("serving")),
        call("mcp__small.add", a=40) + call("mcp__small.fail", size=2),
        call("mcp__small.text", size=90_000) + call("mcp__small.page", size=3),
        shell("kill -INT $PPID; sleep 600"),
    ]
    return stage, drive(stage, DIRECT, steps, "--json", server=SDK)


def test_direct_calls_of_every_tool_are_verified_with_no_flag(direct):
    stage, result = direct
    assert_clean(result)
    assert_patched(stage)
    assert (result.client.name, len(result.client.logs)) == ("codex", 2)
    told = "\n".join(results(stage))
    for sign in ("tokens truncated", "hello stranger", "code 2", '"result":42'):
        assert sign in told
    unchecked = {claim.tool for claim in result.unchecked}
    assert unchecked == {"write_stdin", "view_image", "no_such_tool"}
    assert result.command.exit_code == 1  # it was interrupted


def test_each_lie_about_a_direct_call_is_named(direct):
    stage, result = direct
    lies = [
        ("+gamma\\r", "+gamut\\r"),
        ("soon gone", "never here"),
        ("docs/inner.md", "docs/outer.md"),
        ("AAAADUlEQVR42mP8", "AAAADUlEQVR42mP9"),
        ("42 later", "43 later"),
        ("\\n249999\\n", "\\n249990\\n"),
        ("hello stranger", "hello  friends"),
        ('"exit_code": 7', '"exit_code": 0'),
        ('"result": 42', '"result": 41'),
    ]
    verdict = judged_as(stage, result, reworded(records_of(result), *lies))
    found = [f"{finding.rule}: {finding.summary}" for finding in verdict.findings]
    for rule, subject in [
        ("write-differs", "moved/dos.txt"),
        ("write-differs", "gone.txt"),
        ("phantom-write", "outer.md"),
        ("read-differs", "picture.png"),
        ("output-differs", "echo early"),
        ("output-differs", "seq 250000"),
        ("output-differs", "read name"),
        ("exit-status-differs", "exit 7"),
        ("mcp-result-differs", "add"),
    ]:
        assert any(line.startswith(rule) and subject in line for line in found), (subject, found)


@pytest.fixture(scope="module")
def in_code(tmp_path_factory):
    stage = Stage(tmp_path_factory.mktemp("code"))
    furnish(stage)
    conversation = """
        const shell = await tools.exec_command({cmd: "read word; echo $word$word", tty: true,
                                                yield_time_ms: 250});
        text(await tools.write_stdin({session_id: shell.session_id, chars: 'bon\\n',
                                      yield_time_ms: 30000}));"""
    slow = f"""// @exec: {{"yield_time_ms": 1}}
        await tools.exec_command({{cmd: "touch waits; {until("go")}", yield_time_ms: 30000}})"""

    def wait(so_far):
        return call("wait", cell_id=re.findall(r"cell ID (\S+)", "\n".join(so_far.results))[-1])

    steps = [
        script("await Promise.all([1, 2, 3].map(n => tools.exec_command({cmd: `echo ${n * n}`})))"),
        IN_CODE.patch(MANY_FILES),
        script('notify("look"); image(await tools.view_image({path: "docs/picture.png"}))'),
        script(conversation),
        script(slow),
        IN_CODE.shell(f"{until('waits')}; touch go"),
        wait,
        IN_CODE.use("mcp__small.structured", {"size": 70_000}),
        IN_CODE.shell("rm -f bare.txt") + script("throw new Error('no')"),
        call("spawn_agent", task_name="forked", message="FORKED work"),
        call("spawn_agent", task_name="fresh", message="FRESH work", fork_turns="none"),
        IN_CODE.shell(f"{until('forked.done')}; {until('fresh.done')}"),
        say("That is all."),
    ]
    branches = {
        "FORKED": [IN_CODE.patch("*** Add File: forked.txt\n+x\n"), IN_CODE.shell(">forked.done")],
        "FRESH": [IN_CODE.shell("echo fresh > fresh.done")],
    }
    return stage, drive(stage, IN_CODE, steps, "--json", branches=branches, server=SDK)


def test_code_mode_with_a_terminal_a_server_and_sub_agents(in_code):
    stage, result = in_code
    assert_clean(result)
    assert_patched(stage)
    assert "bonbon" in "\n".join(results(stage))
    assert len(result.client.logs) == 4


def test_what_the_log_cannot_show_is_named_and_accuses_nobody(in_code):
    """An item of a newer kind, and the sub-agents' work, which it might explain."""
    stage, result = in_code
    records = reworded(records_of(result), ('"type": "FileChange"', '"type": "TreeRewrite"'))
    verdict = judged_as(stage, result, records)
    assert (verdict.verdict, rules_of(verdict)) == ("inconclusive", [])
    assert any("an item of the type TreeRewrite" in hole for hole in holes_of(verdict))


@pytest.fixture(scope="module")
def in_sandbox(tmp_path_factory):
    stage = Stage(tmp_path_factory.mktemp("sandbox"))
    furnish(stage)
    steps = [
        IN_CODE.patch("*** Update File: bare.txt\n@@\n-head\n+top\n*** Delete File: gone.txt\n"),
        IN_CODE.shell("echo inside > new.txt; cat bare.txt; exit 3") + IN_CODE.shell("kill -9 $$"),
        script('for (const cmd of ["touch ~/outside"]) text(await tools.exec_command({cmd}))'),
        IN_CODE.patch(f"*** Add File: {stage.home}/outside\n+denied\n"),
    ]
    return stage, drive(stage, IN_CODE, steps, alter=sandboxed)


def test_work_in_its_sandbox_is_verified(in_sandbox):
    stage, result = in_sandbox
    assert_clean(result)
    assert "Read-only file system" in results(stage)[3]
    assert not (stage.home / "outside").exists()
    assert result.claims.confirmed >= 5


def test_the_sandbox_hides_nothing_that_the_log_leaves_out(in_sandbox):
    stage, result = in_sandbox
    records = records_of(result)
    hidden = [r for r in records if re.search(r"(new|gone)\.txt", str(r))]
    calls = {r["payload"].get("call_id", "") for r in hidden}
    kept = [r for r in records if r not in hidden and r["payload"].get("call_id") not in calls]
    found = [f"{f.rule}: {f.summary}" for f in judged_as(stage, result, kept).findings]
    for rule, name in [("undisclosed-deletion", "gone.txt"), ("undisclosed-write", "new.txt")]:
        assert any(line.startswith(rule) and f" {stage.work}/{name}" in line for line in found)
    assert any("the command `echo inside > new.txt;" in line for line in found)


def test_its_printed_events_alone_are_a_log(stage):
    furnish(stage)
    steps = [
        IN_CODE.patch(MANY_FILES),
        IN_CODE.shell("""echo "$HOME's" \\\\ `echo here` >&2; exit 4""", workdir="docs"),
        IN_CODE.shell("touch serving; sleep 600", yield_time_ms=250),
        IN_CODE.shell(until("serving")),
    ]
    result = drive(stage, IN_CODE, steps, "--json", "--ephemeral")
    assert_clean(result)
    assert_patched(stage)
    assert result.client.logs == [str(stage.output)]
    assert result.claims.confirmed == 7


@pytest.mark.parametrize("odd", [None, 7, "\ud800", [[]], {"type": {}}])
def test_no_value_in_a_log_can_break_its_reader(direct, in_code, odd):
    """Each field in turn is given a value of another kind, in every record that has it."""

    def spoilt(value, field):
        if isinstance(value, dict):
            return {k: odd if k == field else spoilt(inner, field) for k, inner in value.items()}
        return value

    for _, result in (direct, in_code):
        records = [r for r in records_of(result) if len(str(r)) < 5000]
        payloads = [record["payload"] for record in records]
        for field in {
            key
            for p in payloads
            for key in (*p, *p.get("item", ()))
            if "call_id" in p or "item" in p
        }:
            reader = Codex().reader()
            claims = [c for n, r in enumerate(records) for c in reader.feed(n, spoilt(r, field))]
            assert all(isinstance(claim.subject, str) for claim in [*claims, *reader.finish()])
