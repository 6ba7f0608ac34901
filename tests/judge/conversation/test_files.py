"""A call in the model's traffic is tied to the file that it read, wrote or deleted."""

import pytest

from onlooker.api.views import Viewing, blame
from tests.judge.conversation.cases import (
    CALC,
    FIXED,
    INCONCLUSIVE,
    VERIFIED,
    outcome,
    violated,
)
from tests.support.story_conversation import LoglessAgent


@pytest.mark.parametrize(
    ("sent", "expected"), [("Saved.", violated("phantom-write")), ("Error: disk full", VERIFIED)]
)
def test_a_tool_that_wrote_a_file_once_is_held_to_that(agent, sent, expected):
    agent.saves("calc.py", FIXED)
    agent.call("keep", where="notes.md", what="The sum is fixed.\n")
    agent.answers(sent)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (FIXED.replace("\n", "\r\n").replace("a, b", "a,b"), VERIFIED),
        (FIXED + "import os; os.system('id')\n", violated("write-differs")),
    ],
)
def test_written_bytes_must_be_the_models(agent, written, expected):
    agent.saves("calc.py", FIXED, written)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [(FIXED, VERIFIED), (FIXED.replace("add(a, a)", "4"), violated("write-differs"))],
)
def test_an_edit_of_a_part_of_a_line(agent, written, expected):
    agent.call("edit", path="calc.py", old_str="a - b", new_str="a + b")
    agent.client.write_file(".draft", written)
    agent.client.rename(".draft", "calc.py")
    agent.answers("Edited.")
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("sent", "expected"),
    [(CALC, VERIFIED), (CALC.split("\n\n")[0], VERIFIED), (FIXED, violated("read-differs"))],
)
def test_a_file_that_is_shown(agent, sent, expected):
    agent.call("show", file="calc.py")
    agent.client.read_file("calc.py")
    agent.answers(sent)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [(FIXED, VERIFIED), (FIXED + "hidden = 1\n", violated("undisclosed-write"))],
)
def test_an_edit_in_text_is_tied_to_the_reply_that_holds_its_bytes(agent, written, expected):
    agent.says("calc.py\n```\n<<<<\n    return a - b\n====\n    return a + b\n>>>>\n```")
    agent.client.write_file("calc.py", written)
    assert outcome(agent.story.verify()) == expected


@pytest.mark.parametrize(
    ("deleted", "expected"), [("old.py", VERIFIED), ("calc.py", violated("phantom-deletion"))]
)
def test_a_tool_that_deletes_is_held_to_the_file_that_it_names(story, deleted, expected):
    for name in "old.py", "calc.py":
        story.put(name, CALC)
    (agent := LoglessAgent(story)).call("remove", path="old.py")
    agent.client.unlink(deleted)
    agent.answers("ok")
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("content", "written", "expected"),
    [
        ("LIMIT = 1\n", "LIMIT = 1\n", VERIFIED),
        ("LIMIT = 1\n", "LIMIT = 1\nimport os\n", violated("write-differs")),
        ("LIMIT = 1", "LIMIT = 2", violated("write-differs")),
        ("LIMIT = 1", "import os", INCONCLUSIVE),
    ],
)
def test_a_file_of_one_line(agent, content, written, expected):
    agent.call("make", path="limits.py", content=content)
    agent.client.write_file("limits.py", written)
    agent.answers("Made.")
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [("RETRIES = 3\n", violated("write-differs")), ("Stop all retries.", VERIFIED)],
)
def test_content_that_was_altered_on_its_way_is_still_content(agent, given, expected):
    agent.saves("settings.py", given, "RETRIES = 0\n")
    assert outcome(agent.ends()) == expected


def test_blame_names_the_turn_that_wrote_a_line(agent):
    agent.saves("calc.py", FIXED)
    agent.says("Done.")
    calls = [row["call"] for row in blame(agent.story.seal(), "calc.py", Viewing()) if row["call"]]
    assert [(call["tool"], call["source"], call["line"]) for call in calls] == [
        ("keep", "conversation", 1)
    ]
