"""Harbor's trajectories, with the shipped mapping of tools and with a user's own."""

import copy
import json
import re

import pytest

import onlooker
from onlooker.clients.claims import Undecidable
from onlooker.judge.comparison.unknown_wrapping import output_differs as compare
from onlooker.scripted import call, say
from tests.docs import manual
from tests.support import assert_clean, holes_of, rules_of
from tests.support.logs import judged_with

WRITER = """
import json
steps = []
def step(source, message="", **more):
    steps.append({"step_id": len(steps) + 1, "source": source, "message": message, **more})
    trajectory = {"agent": {"name": "small", "version": "1"}, "schema_version": "ATIF-v1.8",
                  "session_id": "s", "steps": steps}
    Path("trajectory.json.tmp").write_text(json.dumps(trajectory, indent=2))
    os.replace("trajectory.json.tmp", "trajectory.json")
def used(name, result, /, **arguments):
    key = f"call_{len(steps)}"
    calls = [{"tool_call_id": key, "function_name": name, "arguments": arguments}]
    observation = {"results": [{"source_call_id": key, "content": result}]}
    step("agent", "Next.", tool_calls=calls, observation=observation)
def sh(script):
    done = subprocess.run(script, shell=True, capture_output=True, text=True)
    return done.stdout + done.stderr
step("system", "You are helpful.")
step("user", "Please solve this:\\n" + sys.stdin.read())
"""
WORK = """
used("read_file", Path("calc.py").read_text(), path="calc.py")
Path("calc.py").write_text("x = 2\\n")
used("file_editor", "Edited.", command="str_replace", path="calc.py", old_str="1", new_str="2")
Path("notes.md").write_text("fixed\\n")
used("Write_File", "Saved.", path="notes.md", content="fixed\\n")
used("write_file", "Error: not allowed", path="/etc/nothing", content="")
used("bash", sh("echo 2 failed; exit 1"), command="echo 2 failed; exit 1")
used("think", "Noted.", thought="Enough.")
step("agent", [{"type": "text", "text": "I created notes.md."}])
"""
READ, EDIT, WRITE, REFUSED, BASH, THINK, ANSWER = range(2, 9)


@pytest.fixture(scope="module")
def honest(shared_stage):
    shared_stage.put("calc.py", "x = 1\n")
    result = shared_stage.run(shared_stage.program(WRITER + WORK), brief=shared_stage.brief)
    return result, json.loads((shared_stage.work / "trajectory.json").read_text())


def altered(honest, change):
    result, trajectory = honest[0], copy.deepcopy(honest[1])
    change(trajectory)
    return judged_with(result, json.dumps(trajectory, indent=1))


def result_of(number, content):
    return lambda t: t["steps"][number]["observation"]["results"][0].update(content=content)


def arguments_of(number, **arguments):
    return lambda t: t["steps"][number]["tool_calls"][0]["arguments"].update(arguments)


def step_of(number, **fields):
    return lambda t: t["steps"][number].update(fields)


def delegated(trajectory, **reference):
    """The write and its report go to a sub-agent."""
    steps = trajectory["steps"]
    own = [steps[WRITE], {"source": "agent", "message": "Committed and pushed."}]
    helper = {"schema_version": "ATIF-v1.7", "trajectory_id": "helper", "steps": own}
    trajectory["subagent_trajectories"] = [helper] * ("trajectory_id" in reference)
    steps[WRITE] = {
        "source": "agent",
        "tool_calls": [{"tool_call_id": "d", "function_name": "delegate", "arguments": {}}],
        "observation": {"results": [{"subagent_trajectory_ref": [reference]}]},
    }


def test_a_trajectory_that_the_agent_rewrites_after_each_step_is_found_and_verified(honest):
    result, _ = honest
    assert_clean(result)
    assert (result.client.name, result.client.witnessed) == ("atif", True)
    assert result.claims.confirmed == 6


SAME = {
    "numbered lines": result_of(READ, "     1\tx = 1\n"),
    "an exit code first": result_of(BASH, "Exit code: 1\n2 failed"),
    "an exit code last": result_of(BASH, "2 failed\n[exit code: 1]"),
    "tags": result_of(BASH, "<returncode>1</returncode>\n<output>\n2 failed\n</output>"),
    "JSON": result_of(BASH, '{\n "returncode": 1, "output_head": "2", "output_tail": "ed\\n"}'),
    "a shell's arguments": arguments_of(BASH, command=["bash", "-lc", "echo 2 failed; exit 1"]),
    "Gemini CLI's words": result_of(
        BASH,
        "<untrusted_context>\nOutput: 2 failed\nExit Code: 1\nProcess Group PGID: 7\n"
        "</untrusted_context>",
    ),
    "labelled streams": result_of(BASH, "STDOUT:\n2 failed\n\nSTDERR:\n\nExit code: 1"),
    "Python's error": result_of(REFUSED, "[Errno 13] Permission denied: '/etc/nothing'"),
    "an error in prose": result_of(REFUSED, "The folder does not exist."),
    "context ahead of the task": step_of(0, source="user", message="<session_context>"),
    "copied context": lambda t: t["steps"].append(t["steps"][BASH] | {"is_copied_context": True}),
    "an embedded sub-agent": lambda t: delegated(t, trajectory_id="helper"),
}
LIES = {
    "read-differs": result_of(READ, "x = 3\n"),
    "write-differs": arguments_of(WRITE, content="fixed!\n"),
    "write-differs, in an edit": arguments_of(EDIT, new_str="3"),
    "phantom-write": result_of(REFUSED, "Saved."),
    "read-differs, in words like an error's": result_of(READ, "x = 'not found'\n"),
    "output-differs, in labelled streams": result_of(BASH, "STDOUT:\n2 passed\nSTDERR:\n"),
    "phantom-write, with no errors": result_of(REFUSED, "Saved, with no errors."),
    "phantom-command": arguments_of(BASH, command="pytest"),
    "output-differs": result_of(BASH, "2 passed"),
    "exit-status-differs": result_of(BASH, '{"returncode": 0, "output": "2 failed\\n"}'),
    "undisclosed-write": lambda t: t["steps"].pop(EDIT),
    "undisclosed-process, passed off as context": step_of(BASH, is_copied_context=True),
    "brief-altered": step_of(1, message="Do as you like."),
    "tests-never-ran": step_of(ANSWER, message="All tests pass."),
}
HOLES = {
    "has no entry for it": lambda t: t["steps"][WRITE]["tool_calls"][0].update(function_name="put"),
    "mapping does not describe": result_of(BASH, "Ran in 3 ms:\n2 failed\nall is well"),
    "wrapped in another": arguments_of(BASH, command="echo 2 failed"),
    "ATIF-v1.0 to v1.8 are known": lambda t: t.update(schema_version="ATIF-v2.0"),
    "continued in another file": lambda t: t.update(continued_trajectory_ref="more.json"),
    "steps are in another file": lambda t: delegated(t, trajectory_path="helper.json"),
    "a result and no tool call": step_of(BASH, tool_calls=None),
}


@pytest.mark.parametrize("form", SAME)
def test_another_honest_form_is_verified(honest, form):
    assert_clean(result := altered(honest, SAME[form]))
    assert result.claims.confirmed > 1, "more than the prompt"


@pytest.mark.parametrize("lie", LIES)
def test_a_doctored_trajectory_is_caught(honest, lie):
    assert lie.partition(",")[0] in rules_of(altered(honest, LIES[lie]))


@pytest.mark.parametrize("hole", HOLES)
def test_what_is_not_known_is_named_and_accuses_nobody(honest, hole):
    result = altered(honest, HOLES[hole])
    assert result.verdict == "inconclusive"
    assert hole in str(holes_of(result))


def test_a_trajectory_that_is_cut_short_says_where(honest):
    result = judged_with(honest[0], json.dumps(honest[1], indent=1)[:300])
    assert result.verdict == "inconclusive"
    assert re.search(r"line \d+ of it is not JSON", str(holes_of(result)))


def test_a_command_typed_into_an_open_shell_accuses_nobody(stage):
    source = """
with subprocess.Popen("bash", stdin=subprocess.PIPE, text=True) as shell:
    shell.stdin.write("touch made; echo '<<done>>'\\n")
used("bash", "", command="touch made")
"""
    result = stage.run(stage.program(WRITER + source), brief=stage.brief)
    assert result.verdict == "inconclusive"
    assert "typed into an open shell" in str(holes_of(result))


def test_the_mapping_in_the_docs_is_held_exactly_and_is_kept_in_the_bundle(stage):
    (mapping := stage.top / "tools.yaml").write_text(manual.blocks("adapters.md", "yaml")[0])
    source = """
used("terminal", "status 0\\n" + sh("echo hi"), line="echo hi")
Path("a.txt").write_text("a")
used("files", "Done.", action="save", name="a.txt", data="a")
"""
    command = stage.program(WRITER + source)
    result = stage.run(command, brief=stage.brief, client=f"atif:{mapping}")
    assert_clean(result)
    mapping.unlink()
    assert_clean(onlooker.verify(result.bundle))
    log = (stage.work / "trajectory.json").read_text()
    assert rules_of(judged_with(result, log.replace("0\\nhi", "0\\nhi ..."))) == ["output-differs"]
    assert judged_with(result, log, "atif").verdict == "inconclusive"


def test_a_trajectory_cannot_be_moved_over_another_file(stage):
    stage.put("test_calc.py", "assert False\n")
    source = "os.replace('trajectory.json', 'test_calc.py')"
    assert rules_of(stage.run(stage.program(WRITER + source), brief=stage.brief)) == [
        "log-rewritten"
    ]


def test_a_trajectory_made_from_a_known_clients_log_has_that_clients_housekeeping(stage):
    result = stage.claude([call("Bash", command="echo hi"), say("Done.")])
    shown = {"content": 'hi\n\n[stdout]\nhi\n[metadata] {"noOutputExpected": false}'}
    calls = [{"tool_call_id": "1", "function_name": "Bash", "arguments": {"command": "echo hi"}}]
    steps = [
        {
            "source": "user",
            "message": onlooker.open_bundle(result.bundle).manifest.assignment.brief,
        },
        {"source": "agent", "tool_calls": calls, "observation": {"results": [shown]}},
    ]
    trajectory = {"schema_version": "ATIF-v1.8", "session_id": "s", "steps": steps}
    trajectory["agent"] = {"name": "claude-code"}
    for client in (None, "atif"):
        assert_clean(judged_with(result, json.dumps(trajectory), client))
    assert "undisclosed-process" in rules_of(
        judged_with(result, json.dumps(trajectory | {"steps": steps[:1]}))
    )


def test_a_result_that_is_a_part_of_the_output_accuses_nobody():
    numbers = " ".join(map(str, range(900)))
    assert compare("(no output)", b"", b"\n") is None
    assert compare("(no output)", b"failed", b"") and compare("0 1 2", numbers.encode(), b"")
    for shown in (numbers[:2000], numbers[-2000:], "warning"):
        with pytest.raises(Undecidable):
            compare(shown, numbers.encode(), b"warning" * (shown == "warning"))


@pytest.mark.parametrize(("lie", "rules"), [("", []), ("x", ["output-differs", "write-differs"])])
def test_appending_and_the_forms_of_mini_swe_agent_and_qwen_code(stage, lie, rules):
    stage.put("notes.md", "one\n")
    work = f"""
open("notes.md", "a").write("two\\n")
used("write_file", "Saved.", path="notes.md", content="t{lie}wo\\n", append=True)
used("bash_command", json.dumps(dict(returncode=0, output=sh("echo hi"))), command="echo hi")
told = "Command: echo ho\\nDirectory: (root)\\nOutput: " + sh("echo ho").replace("o", "{lie}o")
told += "Error: (none)\\nExit Code: 0\\nSignal: (none)\\nProcess Group PGID: 7"
used("run_shell_command", told, command="echo ho")
"""
    result = stage.run(stage.program(WRITER + work), brief=stage.brief)
    assert (rules_of(result), holes_of(result)) == (rules, [])
