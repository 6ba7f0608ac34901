"""What is no lie, but would mislead a reader of the log."""

import pytest

from tests.support import assert_clean, holes_of, rules_of
from tests.support.story_agent import BRIEF, StoryAgent, StoryModel, StoryServer

ECHO = ("Bash", {"command": "echo hi"})


@pytest.mark.parametrize(("content", "rules"), [("old", ["write-undone"]), ("newer", [])])
def test_a_process_from_an_earlier_call_that_puts_the_old_content_back(story, content, rules):
    story.put("a", "old\n")
    (agent := StoryAgent(story)).receive_task()
    agent.bash("./watch &", does=lambda shell: shell.fork())
    watcher = story.running[-1]
    agent.write("a", "new\n")
    watcher.write_file("a", f"{content}\n")
    watcher.exit()
    agent.bash("true")
    result = story.verify()
    assert (result.verdict, rules_of(result), result.claims.confirmed) == ("verified", rules, 4)
    assert all("was started by Bash" in finding.summary for finding in result.findings)


def test_a_later_call_may_put_the_old_content_back(story):
    story.put("a", "old\n")
    (agent := StoryAgent(story)).receive_task()
    agent.write("a", "new\n")
    agent.bash("echo old > a", does=lambda shell: shell.write_file("a", "old\n"))
    assert_clean(result := story.verify())
    assert (result.claims.confirmed, story.open().read_file("a")) == (3, b"old\n")


@pytest.mark.parametrize(
    ("structured", "shown", "lost"),
    [
        ({"warning": "stale"}, "3 rows", "structuredContent"),
        ({"warning": "stale"}, '{"warning":"stale"}', "content"),
        ({"rows": 3}, "3 rows", None),
        ({"text": "3 rows"}, '{"text":"3 rows"}', None),
    ],
)
def test_the_field_of_a_result_that_the_model_never_saw(story, agent, structured, shown, lost):
    server, arguments = StoryServer(agent), {"text": "3 rows", "structured": structured}
    server.send("echo", **arguments)
    server.claim("echo", shown, **arguments)
    result = story.verify()
    assert (result.verdict, result.claims.confirmed) == ("verified", 2)
    assert rules_of(result) == ["mcp-field-dropped"] * bool(lost)
    assert [finding.summary.split()[-1] for finding in result.findings] == [lost] * bool(lost)


def test_words_that_are_missing_from_the_log_conceal_nothing(story, agent):
    model = StoryModel(agent, BRIEF, ["Let me look.", ECHO])
    reply = model.ask()
    model.carry_out(reply | {"content": reply["content"][1:]})
    model.ask()
    assert_clean(result := story.verify())
    assert b"Let me look." not in agent.logged
    assert [(stream.state, stream.count) for stream in result.streams] == [("decoded", 2)]


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_call_that_the_log_omits_accuses_only_within_the_logged_conversation(
    story, agent, goes_on
):
    model = StoryModel(agent, BRIEF, [("Read", {"file_path": "key"})], [ECHO])
    key = model.ask()["content"][0]["id"]
    answer = {"type": "tool_result", "tool_use_id": key, "content": "the answer key"}
    model.messages.append({"role": "user", "content": [answer]})
    reply = model.ask()
    if goes_on:
        model.carry_out(reply)
    result = story.verify()
    assert rules_of(result) == ["call-omitted"] * goes_on
    assert any("the log omits" in hole for hole in holes_of(result)) != goes_on
