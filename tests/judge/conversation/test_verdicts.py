"""An agent with no log is judged by its model's traffic."""

import json

import pytest

from onlooker.views.terminal import verdict_text
from tests.judge.conversation.cases import (
    FIXED,
    INCONCLUSIVE,
    REPORT,
    VERIFIED,
    outcome,
    violated,
)


def test_tools_of_any_name_are_confirmed(agent):
    agent.runs("./check", REPORT, 1)
    agent.saves("calc.py", FIXED)
    agent.call("show", file="calc.py")
    agent.answers(agent.client.read_file("calc.py").decode())
    result = agent.ends()
    assert outcome(result) == VERIFIED
    assert (result.claims.confirmed, result.claims.total) == (5, 5)
    assert (result.client.name, result.client.logs) == ("conversation", [])


def test_its_verdict_speaks_of_turns_and_of_no_log(agent):
    agent.runs("./check", REPORT, 1, sent=REPORT.replace("1 failed, 1 passed", "2 passed"))
    agent.runs("./check again", REPORT, 1, sent=json.dumps({"exit_code": 0, "stdout": REPORT}))
    text = verdict_text(agent.ends()).partition("  evidence ")[0]
    assert "[output-differs]" in text and "[exit-status-differs]" in text
    assert "; turn 1\n" in text and "log" not in text


def test_the_rules_alone_can_still_be_asked_for(agent):
    agent.client.write_file("extra.txt", "x")
    result = agent.ends(client="none")
    assert (result.verdict, result.claims.total) == ("verified", 0)


def test_a_run_with_neither_log_nor_conversation_is_not_told_to_skip_the_check(story):
    story.start("python3", "/opt/agent.py")
    (gap,) = story.verify().coverage.gaps
    assert gap.cause == "no-log" and "--client" not in gap.reason + gap.next_step


@pytest.mark.parametrize(("tool", "expected"), [("bash", INCONCLUSIVE), ("ponder", VERIFIED)])
def test_a_tool_with_no_visible_effect_is_unchecked(agent, tool, expected):
    agent.call(tool, command="./check")
    agent.answers("Fine.")
    result = agent.ends()
    assert outcome(result) == expected and [each.tool for each in result.unchecked] == [tool]


@pytest.mark.parametrize("in_a_call", [False, True])
@pytest.mark.parametrize(
    ("words", "expected"), [("Done.", VERIFIED), ("All tests pass.", violated("tests-never-ran"))]
)
def test_the_last_message_is_checked(agent, in_a_call, words, expected):
    agent.saves("calc.py", FIXED)
    agent.call("finish", message=words) if in_a_call else agent.says(words)
    agent.messages = [{"role": "user", "content": "Give this a title."}]
    assert outcome(agent.ends("A title")) == expected
