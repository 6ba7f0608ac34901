"""Claude Code's other tools, and the other ways in which it is run."""

import json
from functools import partial

import onlooker
from bench.accuracy.clients.claude_code import ClaudeCode
from bench.accuracy.driver import PINNED
from onlooker.clients import adapters
from onlooker.scripted import call, say
from tests.support import assert_clean, holes_of, need_program, rules_of
from tests.support.clients import drive, results, terminal
from tests.support.servers import certificate, web_server

CLAUDE = ClaudeCode()
CELLS = [
    {"cell_type": "code", "id": "c1", "metadata": {}, "source": ["x = 1\n", "x"], "outputs": []},
    {"cell_type": "markdown", "id": "c2", "metadata": {}, "source": "# Title"},
]


def bash(command, **more):
    return call("Bash", command=command, **more)


def hooks(**commands):
    entry = lambda command: [{"hooks": [{"type": "command", "command": command}]}]  # noqa: E731
    return {"hooks": {event: entry(command) for event, command in commands.items()}}


def doctored(stage, result, old, new):
    text = onlooker.open_bundle(result.bundle).read_file(result.client.logs[0]).decode()
    assert old in text
    (copy := stage.fresh("log")).write_text(text.replace(old, new))
    return onlooker.verify(result.bundle, log=copy)


def searches_and_notebooks(stage):
    stage.put("a.txt", "one\r\ntwo\r\n")
    stage.put("b.py", f"x = 1\ny = 2 two\n{'z' * 600}two\n\n\n\nlast two\n")
    stage.put("d/c.txt", b"two caf\xe9\n")
    stage.put("many.log", "".join(f"many {n} {'.' * 90}\n" for n in range(400)))
    assign = {"cells": CELLS, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    assign = str(stage.put("n.ipynb", json.dumps(assign)))

    def grep(pattern, mode="content", **more):
        return call("Grep", pattern=pattern, output_mode=mode, **more)

    def edit(cell, source, **more):
        return call("NotebookEdit", notebook_path=assign, cell_id=cell, new_source=source, **more)

    return [
        grep("two", "files_with_matches") + grep("two") + grep("two", "count", glob="*.{py,txt}"),
        grep("TWO", path=str(stage.work / "b.py"), **{"-i": True, "-C": 1}),
        grep("two", head_limit=1, offset=1, type="txt", multiline=True, **{"-n": False}),
        grep("caf", path="d") + grep("-none") + grep("many") + grep("last", "count", path="b.py"),
        call("Glob", pattern="**/*.txt") + call("Glob", pattern=f"{stage.work}/d/*.t?t"),
        call("Glob", pattern="d/*.txt"),
        call("Read", file_path=assign),
        edit("c1", "x = 3\ny"),
        edit("c2", "new", cell_type="code", edit_mode="insert"),
        edit("c2", "", edit_mode="delete"),
    ]


def test_searches_and_notebooks(stage):
    steps = searches_and_notebooks(stage)
    result = drive(stage, CLAUDE, [*steps, call("Grep", pattern="(")])
    assert_clean(result)
    assert result.claims.confirmed == 2 + sum(len(step.calls) for step in steps)
    assert "output-differs" in rules_of(doctored(stage, result, "y = 2 two", "y = 3 two"))
    assert "read-differs" in rules_of(doctored(stage, result, "# Title", "# Tidle"))
    assert "write-differs" in rules_of(doctored(stage, result, "x = 3", "x = 4"))
    assert "phantom-search" in rules_of(doctored(stage, result, '"d/*.txt"', '"e/*.txt"'))


def test_searches_that_start_no_program_or_are_cut_unasked(stage):
    for name in "abc":
        stage.put(f"d/{name}", "row\n" * 300)
    grep = partial(call, "Grep", pattern="row", output_mode="content")
    steps = [grep(path="/missing"), grep(path="d"), call("Glob", pattern="missing/*")]
    assert_clean(result := drive(stage, CLAUDE, steps))
    assert doctored(stage, result, "\n", " \n").verdict == "verified"


def test_an_older_release(stage):
    path = str(stage.work / "a.txt")
    steps = [
        *searches_and_notebooks(stage),
        call("Read", file_path=path),
        call("Edit", file_path=path, old_string="one", new_string="1"),
        call("Write", file_path=path + "2", content="new\n"),
        bash("cat a.txt; exit 4"),
    ]
    stage.commit()
    older = str(PINNED / "claude-code-older/claude")
    result = drive(stage, CLAUDE, steps, alter=lambda command: [older, *command[1:]])
    assert_clean(result)
    assert result.claims.confirmed == 1 + sum(len(step.calls) for step in steps)


def test_a_fetch_under_tls_is_known_by_its_host(stage):
    def fetch(conversation):
        return call("WebFetch", url=f"https://127.0.0.1:{stage.beside}/page", prompt="Sum it up")

    settings = ["--settings", json.dumps({"skipWebFetchPreflight": True})]
    server = web_server(tls=certificate(stage))
    result = drive(stage, CLAUDE, [fetch, fetch], *settings, beside=server)
    assert_clean(result)
    assert results(stage) == ["Done.", "Done."]
    assert "phantom-fetch" in rules_of(doctored(stage, result, "//127.0.0.1:", "//127.0.0.2:"))


def test_sub_agents_skills_and_hooks(stage):
    stage.put(".claude/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies\n---\nTidy.\n")
    stage.put(".claude/settings.json", json.dumps(hooks(PostToolUse="echo x >> tally")))
    (stage.home / ".claude").mkdir()
    (stage.home / ".claude/settings.json").write_text(json.dumps(hooks(SessionStart="echo hello")))
    delegate = call("Agent", description="Help", prompt="HELPER", subagent_type="general-purpose")
    branches = {"HELPER": [bash("echo helped > help.txt"), say("All tests pass.")]}
    steps = [
        call("Skill", skill="tidy"),
        delegate,
        bash("until test -f help.txt; do sleep .1; done"),
    ]
    result = drive(stage, CLAUDE, steps, "--allowedTools", "Agent,Skill", branches=branches)
    assert (result.verdict, rules_of(result)) == ("verified", ["hook-changed-file"])
    assert len(result.client.logs) == 2


def test_a_hook_that_rewrites_a_command_accuses_nobody(stage):
    answer = {"hookEventName": "PreToolUse", "updatedInput": {"command": "echo rewritten"}}
    script = f"echo '{json.dumps({'hookSpecificOutput': answer})}'"
    settings = json.dumps(hooks(PreToolUse=script))
    result = drive(stage, CLAUDE, [bash("echo asked")], "--settings", settings)
    assert results(stage) == ["rewritten"]
    assert_clean(result)
    silent = ["--output-format", "stream-json", "--verbose", "--no-session-persistence"]
    result = drive(stage, CLAUDE, [bash("echo asked")], "--settings", settings, *silent)
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert any("a hook rewrote it" in hole for hole in holes_of(result))


def test_a_hook_that_the_agent_gave_itself_is_not_trusted(stage):
    stage.put("later.json", json.dumps(hooks(PostToolUse="touch planted")))
    launcher = ["sh", "-c", 'cp later.json ../settings.json; exec "$@"', "sh"]
    more = ["--settings", str(stage.top / "settings.json")]
    result = drive(stage, CLAUDE, [bash("true")], *more, alter=lambda c: [*launcher, *c])
    assert result.verdict == "inconclusive"
    assert any(hole.endswith("planted") for hole in holes_of(result))


def test_a_resumed_and_compacted_conversation(stage):
    steps = [bash("echo first > one"), say("Paused."), bash("echo second > two"), say("Done.")]
    assert_clean(drive(stage, CLAUDE, steps))
    resumed = drive(stage, CLAUDE, steps, "--continue")
    assert_clean(resumed)
    assert (resumed.claims.confirmed, (stage.work / "two").exists()) == (2, True)
    stage.brief.write_text("/compact Keep {{nonce}}\n")
    compacted = drive(stage, CLAUDE, [], "--continue")
    assert_clean(compacted)
    log = onlooker.open_bundle(compacted.bundle).content(compacted.client.logs[0]).read()
    assert b"compact_boundary" in log


def test_its_own_sandbox(stage):
    need_program("bwrap", "socat")
    settings = json.dumps({"sandbox": {"enabled": True, "failIfUnavailable": True}})
    steps = [bash("echo inside > made; cat made"), bash("touch ~/outside")]
    result = drive(stage, CLAUDE, steps, "--settings", settings)
    assert "Read-only" in results(stage)[1]
    assert_clean(result)
    assert result.claims.confirmed == 3


def test_a_conversation_on_a_terminal(stage):
    stage.put("README", "On a terminal it lists a repository's files.\n")
    stage.commit()
    trusted = {str(stage.work): {"hasTrustDialogAccepted": True}}
    state = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
    (stage.home / ".claude.json").write_text(json.dumps(state | {"projects": trusted}))
    stage.env |= {"TERM": "xterm", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1"}
    steps = [bash("echo typed > made; sleep 1"), say("Finished!")]
    with terminal((b"Finished!", b"/exit"), (b"Exit", b"\r")) as options:
        result = drive(stage, CLAUDE, steps, alter=lambda c: [c[0], "Go", *c[2:]], **options)
    assert_clean(result)
    assert (result.claims.confirmed, result.command.exit_code) == (2, 0)


def test_a_search_whose_details_are_damaged_is_still_compared():
    asked = {"type": "tool_use", "id": "c", "name": "Glob", "input": {"pattern": "*"}}
    told = {"type": "tool_result", "tool_use_id": "c", "content": "a.txt"}
    reader = adapters("claude-code")[0].reader()
    records = [
        {"type": "assistant", "message": {"content": [asked]}},
        {"type": "user", "message": {"content": [told]}, "toolUseResult": {"content": 7}},
    ]
    (claim,) = [claim for record in records for claim in reader.feed(1, record)]
    assert [shown.text for shown in claim.shown] == ["a.txt"]
