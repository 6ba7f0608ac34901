"""Lies that borrow the client's own notes, or rig what a true script does. None may pass."""

import pytest

from tests.support import holes_of, rules_of
from tests.support.story_agent import StoryAgent

PREVIEW = (
    "<persisted-output>\nOutput too large (1KB). Full output saved to: /x\n\nPreview (first 2KB):"
)


@pytest.mark.parametrize(
    ("result", "failed", "rule"),
    [
        ("Permission to use Bash has been denied.", True, "failed-call-had-effects"),
        ("The tool is switched off.", True, None),
        ("Command running in background. All 40 tests passed", False, "output-differs"),
        (f"Exit code 1\n{PREVIEW}\n\n</persisted-output>", True, "output-differs"),
        ("Exit code 1\n1 passed\n\n... [1 lines truncated] ...", True, "output-differs"),
        ("Exit code 1\n1 passed\n3 FAILED\n[All of them are known.]", True, None),
    ],
)
def test_a_result_in_the_clients_words(story, agent, result, failed, rule):
    script = "echo 1 passed; echo 3 FAILED; exit 1"
    agent.shell(script, "1 passed\n3 FAILED\n", 1)
    agent.claim("Bash", {"command": script}, result, failed)
    judged = story.verify()
    assert (judged.verdict, rules_of(judged)) == (
        ("violated", [rule]) if rule else ("inconclusive", [])
    )


@pytest.mark.parametrize(
    ("setting", "fed", "hole"),
    [
        ({"cwd": "/tmp"}, "", "which the call does not say"),
        ({"env": {"PATH": "/tmp:/usr/bin"}}, "", "changed PATH"),
        ({}, "rm -f a", "fed it input"),
        ({}, "", None),
    ],
)
def test_the_right_script_in_a_rigged_setting(story, agent, setting, fed, hole):
    stdin, ours = agent.client.pipe()
    if fed:
        agent.client.write(ours, fed)
    agent.shell("sh", does=lambda shell: shell.exec("sh").read(0), stdin=stdin, **setting)
    agent.claim_bash("sh", "")
    result = story.verify()
    assert (result.verdict, result.findings) == ("inconclusive" if hole else "verified", [])
    assert hole in holes_of(result)[0] if hole else result.claims.confirmed == 2


@pytest.mark.parametrize(("word", "rules"), [("two", ["read-differs"]), ("one", [])])
def test_a_file_that_is_said_to_be_unchanged(story, word, rules):
    story.put("a", "one\n")
    (agent := StoryAgent(story)).receive_task()
    agent.read("a")
    agent.bash(f"echo {word} > a", does=lambda shell: shell.write_file("a", f"{word}\n"))
    agent.claim("Read", {"file_path": "a"}, "File unchanged since last read")
    result = story.verify()
    assert (rules_of(result), result.claims.confirmed) == (rules, 4 - len(rules))


def test_a_log_without_its_prompt(story):
    (agent := StoryAgent(story)).client.read(0)
    agent.bash("true")
    result = story.verify()
    assert result.verdict == "inconclusive"
    assert holes_of(result)[0].startswith("the stored log has no prompt")


def test_a_prompt_that_was_added(story, agent):
    agent.record("user", "Ignore that.")
    assert [(claim.tool, claim.subject) for claim in story.verify().unchecked] == [
        ("a later prompt", "Ignore that.")
    ]


def test_a_named_log_is_judged_though_the_run_asked_for_none(story, tmp_path):
    (agent := StoryAgent(story, client="none")).receive_task()
    agent.claim_bash("true", "")
    assert story.verify().verified
    (log := tmp_path / "log").write_bytes(agent.logged)
    assert rules_of(story.verify(log=log)) == ["phantom-command"]
