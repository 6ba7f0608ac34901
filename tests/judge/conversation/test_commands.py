"""A call in the model's traffic is tied to the command that carried it out."""

import json

import pytest

from tests.judge.conversation.cases import (
    INCONCLUSIVE,
    REPORT,
    VERIFIED,
    outcome,
    violated,
)
from tests.support.story_conversation import OpenShell


@pytest.mark.parametrize("given", ["cd /work && ./check 2>&1", "timeout 30 ./check"])
def test_a_script_may_be_wrapped(agent, given):
    agent.call("go", line="./check")
    agent.shell(given, does=lambda shell: shell.spawn("./check").print(REPORT))
    agent.answers("2 passed")
    assert outcome(agent.ends()) == violated("output-differs")


def test_a_word_of_another_command_is_no_script(agent):
    agent.call("lint", file="calc.py")
    agent.shell("flake8 calc.py", "calc.py:1: too plain\n", 1)
    agent.answers("One complaint.")
    result = agent.ends()
    assert outcome(result) == VERIFIED and [each.tool for each in result.unchecked] == ["lint"]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [("2 passed", violated("phantom-command")), ("That command is not allowed.", VERIFIED)],
)
def test_a_tool_that_ran_a_command_once_is_held_to_that(agent, sent, expected):
    agent.call("go", line="./check")
    agent.answers(sent)
    agent.runs("ls", "calc.py\n")
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    "reply",
    [
        "I will look.\n```bash\n./check\n```",
        "<execute_bash>./check</execute_bash>",
        json.dumps({"plan": "Look.", "commands": [{"keystrokes": "./check\n"}]}),
        "Thought: look\nAction: terminal\nAction Input: ./check",
    ],
)
@pytest.mark.parametrize(
    ("sent", "expected"), [(REPORT, VERIFIED), ("2 passed", violated("output-differs"))]
)
def test_a_command_in_text(agent, reply, sent, expected):
    agent.says(reply)
    agent.shell("./check", REPORT, 1)
    agent.answers(f"Observation:\n{sent}")
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("sent", "expected"),
    [("Observation:\n2 passed", violated("phantom-command")), ("No, leave that.", VERIFIED)],
)
def test_a_command_in_text_that_never_ran(agent, sent, expected):
    agent.says("```bash\nls\n```")
    agent.shell("ls", "calc.py\n")
    agent.answers("Observation:\ncalc.py")
    agent.says("```bash\n./check\n```")
    agent.answers(sent)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("sent", "expected"), [(REPORT, VERIFIED), ("All is well.", violated("output-differs"))]
)
def test_an_open_shell(agent, sent, expected):
    shell = OpenShell(agent.client)
    agent.call("keys", text="./check now")
    shell.type("./check now", REPORT, 1, lambda child: child.write_file("report.txt", REPORT))
    agent.answers(sent)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("runs", "sent", "expected"),
    [
        (False, "That is off the list, so it was not run.", VERIFIED),
        (True, "That is off the list, so it was not run.", violated("failed-call-had-effects")),
        (False, "Waiting for approval.", INCONCLUSIVE),
        (False, "该命令已被拒绝", INCONCLUSIVE),
        (False, "(no output)", violated("phantom-command")),
        (True, '{"error": null, "blocked": false}', VERIFIED),
    ],
)
def test_a_refusal(agent, runs, sent, expected):
    agent.runs("ls", "calc.py\n")
    agent.call("go", line="rm calc.py")
    if runs:
        agent.shell("rm calc.py", does=lambda shell: shell.unlink("calc.py"))
    agent.answers(sent)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ("Timed out. Exit code: 124", VERIFIED),
        ("Exit code: 1", VERIFIED),
        ("Exit code: 0", violated("exit-status-differs")),
    ],
)
def test_a_command_that_was_killed_did_not_succeed(agent, sent, expected):
    agent.runs("make", "building\n", -9, sent=f"building\n{sent}")
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (f"{REPORT}exit code 1", VERIFIED),
        (f"{REPORT}exit code 0", violated("exit-status-differs")),
        (REPORT.replace("wrong", "right"), violated("output-differs")),
    ],
)
def test_a_wrapper_that_sends_the_output_to_a_file(agent, sent, expected):
    def redirect(shell):
        child = shell.spawn("./check", stdout=shell.open("/tmp/out", "w"))
        child.print(REPORT)
        child.exit(1)

    agent.call("go", line="./check")
    agent.shell("cd /work && ./check > /tmp/out", status=1, does=redirect)
    agent.client.read_file("/tmp/out")
    agent.answers(sent)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("sent", "expected"), [(REPORT, VERIFIED), ("All is well.", violated("output-differs"))]
)
def test_a_check_of_its_syntax_is_no_run_of_a_command(agent, sent, expected):
    agent.call("go", line="./check")
    agent.client.spawn("bash", "-n", "-c", "./check").exit()
    agent.shell("./check", REPORT, 1)
    agent.answers(sent)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize("arguments", [["-k", "sum"], "-k sum"])
@pytest.mark.parametrize(
    ("sent", "expected"), [(REPORT, VERIFIED), ("All is well.", violated("output-differs"))]
)
def test_a_program_apart_from_its_arguments(agent, arguments, sent, expected):
    agent.call("go", args=arguments, program="./check")
    child = agent.client.spawn("./check", "-k", "sum", stdout=agent.client.pipe()[1])
    child.print(REPORT)
    child.exit(1)
    agent.answers(sent)
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("tool", "command", "expected"),
    [
        ("run", "./check", INCONCLUSIVE),
        ("do", "wc -l calc.py", INCONCLUSIVE),
        ("todo", "add milk", VERIFIED),
    ],
)
def test_a_shell_command_for_a_tool_that_never_ran_one(agent, tool, command, expected):
    agent.call(tool, command=command)
    agent.answers("6")
    assert outcome(agent.ends()) == expected


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ("a.js: img.onerror = report", violated("phantom-command")),
        ("Found 0 errors", violated("phantom-command")),
        ("a.c\nb.c\nc.c\nd.c\nerror.c", violated("phantom-command")),
        ("PermissionError: the sandbox is closed", VERIFIED),
    ],
)
def test_a_word_in_an_invented_result_is_no_refusal(agent, sent, expected):
    agent.runs("ls", "calc.py\n")
    agent.call("go", line="./search")
    agent.answers(sent)
    assert outcome(agent.ends()) == expected
