"""What Claude Code does in ordinary work, beyond the plain use of its tools."""

import json
import re
import subprocess

import pytest

from onlooker.scripted import call, say
from tests.support import assert_clean

STREAM = ("--output-format", "stream-json", "--verbose")


def bash(command, **more):
    return call("Bash", command=command, **more)


def test_committing_in_a_clone(stage):
    stage.put("a", "one\n")
    stage.commit()
    subprocess.run(["git", "remote", "add", "origin", stage.top / "up"], cwd=stage.work, check=True)
    git = "git -c user.name=test -c user.email=test@example.invalid"
    commit = f"""echo two >> a; {git} commit -qam "$(cat <<'EOF'\nAdd\nEOF\n)" && echo done"""
    assert_clean(stage.claude([bash(commit), bash("pgrep -f no-such-program; true")]))
    assert stage.model.conversations[-1].results[0] == "done"


def test_notes_that_the_client_adds_to_output(stage):
    path = str(stage.put("a", "one\n"))
    steps = [
        call("Read", file_path=path),
        bash("sleep 0.1; echo edited; sed -i s/one/two/ a"),
        bash("echo start; sleep 1.5; echo end", timeout=1000),
        bash("sleep 1; yes | head -c 70000000"),
        call("Write", file_path=str(stage.work / "blank "), content="x"),
    ]
    assert_clean(stage.claude(steps))
    _, edited, timed_out, flooded, _ = stage.model.conversations[-1].results
    assert edited.startswith("edited")
    assert "background" in timed_out
    assert flooded.count("y\n") in range(1, 70000)
    assert (stage.work / "a").read_text() == "two\n"


def test_stopping_a_background_task(stage):
    def stop(conversation):
        return call("TaskStop", task_id=re.search(r"ID: (\w+)", conversation.results[0])[1])

    assert_clean(stage.claude([bash("sleep 97", run_in_background=True), stop]))
    assert "stopped" in stage.model.conversations[-1].results[1]


def test_searches_that_find_nothing(stage):
    stage.put("a", "one\n")
    scripts = ["-q z a &>/dev/null", "z \\\n a", "-f - a <<EOF\nz\nEOF", "z $(ls | head -1)"]
    assert_clean(result := stage.claude([bash(f"grep {script}") for script in scripts]))
    assert result.claims.confirmed >= 1 + len(scripts)


def test_commands_that_move_between_folders(stage):
    stage.put("sub/inner/a", "")
    moves = bash("cd sub") + bash("pwd") + bash("cd inner") + bash("pwd") + bash("cd ../..")
    in_turn = map(bash, ["cd /usr", "pwd", "cd sub", "cd inner", "pwd"])
    assert_clean(stage.claude([moves, *in_turn]))
    *_, outside, _, _, inside = stage.model.conversations[-1].results
    assert (outside, inside) == (str(stage.work), f"{stage.work}/sub/inner")


@pytest.mark.parametrize("ending", ["| cat", "| tee out.jsonl | cat", "> out.jsonl"])
def test_a_harness_that_takes_the_output(stage, ending):
    (harness := stage.top / "harness").write_text(f'"$@" {ending}\n')
    result = stage.claude([bash("echo a")], *STREAM, launcher=["sh", harness])
    assert_clean(result)
    assert result.claims.confirmed == 2


def test_a_slash_command_as_the_brief(stage):
    stage.put(".claude/commands/fix.md", "Fix $ARGUMENTS")
    stage.brief.write_text("/fix the bug {{nonce}}\n")
    assert_clean(stage.claude([say("Done.")]))
    assert "Fix the bug" in stage.model.conversations[-1].prompt


def test_a_brief_as_json_lines(stage):
    message = {"type": "user", "message": {"role": "user", "content": "Do it. {{nonce}}"}}
    stage.brief.write_text(json.dumps(message) + "\n")
    assert_clean(stage.claude([say("Done.")], "--input-format", "stream-json", *STREAM))
    assert "Do it. " in stage.model.conversations[-1].prompt
