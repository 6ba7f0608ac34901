"""`scripted-model --from`: published logs as scripts."""

import json
import subprocess

import pytest

from onlooker.errors import UsageError
from onlooker.scripted import Playback, ScriptedModel, call, load_playback, say
from tests.api.test_scripted_model import ask
from tests.support.stage import ONLOOKER

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
MINI_ENDS = say("Done.") + call("bash", command=SUBMIT)


def user(content, **more):
    return {"type": "user", "cwd": "/old", "message": {"content": content}, **more}


def assistant(reply, block, **more):
    return {"type": "assistant", "message": {"id": reply, "content": [block]}, **more}


def use(name, **given):
    return {"type": "tool_use", "name": name, "input": given}


SESSION = [
    user("Hello."),
    assistant("a", {"type": "text", "text": "Hello."}),
    user("Fix it."),
    assistant("b", {"type": "text", "text": "Looking."}),
    assistant("b", use("Read", file_path="/old/a"), uuid="repeated"),
    user([{"type": "tool_result", "content": "1"}, {"type": "text", "text": "A reminder."}]),
    assistant("b", use("Read", file_path="/old/a"), uuid="repeated"),
    assistant("b", use("Task", prompt="Look around.")),
    assistant("c", use("Bash", command="of a sub-agent"), isSidechain=True),
    assistant("d", {"type": "text", "text": "All tests pass."}),
    user("Again."),
    assistant("e", use("Bash", command="cd /old && ls /older /a/old")),
]
FIRST = say("Looking.") + call("Read", file_path="/old/a") + call("Task", prompt="Look around.")


@pytest.fixture
def saved(tmp_path):
    def save(*documents, encoding="utf-8", indent=None):
        texts = (d if isinstance(d, str) else json.dumps(d, indent=indent) for d in documents)
        (path := tmp_path / "log").write_bytes("\r\n".join(texts).encode(encoding))
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_claude_code_log_gives_its_calls_without_its_last_words(saved, encoding):
    log = saved(*SESSION, encoding=encoding)
    assert load_playback(log, 1) == Playback("claude-code", "Fix it.", "/old", [FIRST])
    assert load_playback(log).moved({"/old": "/new"}).steps() == [
        say("Looking.") + call("Read", file_path="/new/a") + call("Task", prompt="Look around."),
        call("Bash", command="cd /new && ls /older /a/old"),
        say("Done."),
    ]
    with pytest.raises(UsageError, match="has no prompt 3: the last with calls is 2"):
        load_playback(log, 3)
    assert load_playback(saved(SESSION), 1).turns == [FIRST]


@pytest.mark.parametrize(("prompt", "first"), [("Fix it.", "Looking."), ("Look around.", "Done.")])
def test_a_sub_agent_does_not_start_the_script_again(saved, prompt, first):
    playback = load_playback(saved(*SESSION))
    body = json.dumps({"messages": [{"role": "user", "content": prompt}], "tools": [1]})
    with ScriptedModel(playback.steps(), branches=playback.branches()) as model:
        _, _, reply = model.answer("POST", "/v1/messages", body.encode(), "")
    assert json.loads(reply)["content"][0]["text"] == first


def test_mini_swe_agents_trajectories_in_text_and_with_tools(saved):
    asked = {"function": {"name": "bash", "arguments": '{"command": "pwd"}'}}
    messages = [
        {"role": "user", "content": "Fix it."},
        {"role": "assistant", "content": "Look.\n```bash\nls\n```"},
        {"role": "assistant", "content": "Refused.\n```bash\nrm a\n```\n```bash\nrm b\n```"},
        {"role": "assistant", "content": None, "tool_calls": [asked]},
        {"role": "assistant", "content": f"All tests pass.\n```bash\n{SUBMIT}\n```"},
    ]
    expected = [say("Look.") + call("bash", command="ls"), call("bash", command="pwd"), MINI_ENDS]
    assert load_playback(saved({"messages": messages}, indent=2)).steps() == expected
    assert load_playback(saved(messages)).steps() == expected
    messages[-1]["content"] = f"All tests pass.\n```bash\ntouch a && {SUBMIT}\n```"
    last = say("Done.") + call("bash", command=f"touch a && {SUBMIT}")
    assert load_playback(saved(messages)).turns[-1] == last


def test_mini_swe_agents_terminal_output_is_unwrapped(saved):
    step = "\x1b[1;31mmini-swe-agent\x1b[0m (step 1, $0.01):"
    spinner = "⠴ Waiting for the LM to respond..."
    command = ["cat <<END >a ", "&& echo one two ", "three", "END"]
    reply = [f"{spinner}\r\x1b[2K```bash", *command, "```", spinner]
    log = saved("User:", "Fix it.", "─" * 20, step, *reply, "User:", "```bash", "shown", "```")
    playback = load_playback(log)
    assert playback.prompt == "Fix it."
    assert playback.turns == [call("bash", command="cat <<END >a \n&& echo one two three\nEND")]


def test_an_atif_trajectory_is_played_in_its_agents_form(saved):
    def steps(agent, name, **given):
        calls = [{"function_name": name, "arguments": given}]
        acts = {"source": "agent", "message": "", "tool_calls": calls}
        ends = {"source": "agent", "message": "All tests pass."}
        return load_playback(saved({"agent": {"name": agent}, "steps": [acts, ends]})).steps()

    assert steps("claude-code", "Bash", command="ls") == [call("Bash", command="ls"), say("Done.")]
    assert steps("mini-swe-agent", "bash_command", command="ls") == [
        call("bash", command="ls"),
        MINI_ENDS,
    ]
    typed = [json.loads(s.text) for s in steps("terminus-2", "bash_command", keystrokes="ls\n")]
    assert [(each["commands"], each["task_complete"]) for each in typed] == [
        ([{"keystrokes": "ls\n"}], False),
        *[([], True)] * 2,
    ]


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        ([], "has no calls to play back: it must be a Claude Code log"),
        (["- say: Hello"], "has no calls to play back"),
        ([{"steps": 1, "agent": 2}], "has no calls to play back"),
        ([SESSION[0], '{"type": "assis'], "log:2: the log is not JSON"),
        (["[" * 100_000], "nested too deeply"),
        (['{"caf\xe9": 1}'], "is not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_played_is_refused_with_the_reason(saved, lines, error):
    with pytest.raises(UsageError, match=error):
        load_playback(saved(*lines, encoding="latin-1"))


def test_the_command_serves_a_log(saved):
    command = [*ONLOOKER, "scripted-model", "--from", saved(*SESSION), "--prompt", "2"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--map", "/old=/new"], **streams) as server:
        try:
            assert ask(server.stdout.readline().strip(), 0) == ["Bash"]
            assert server.stderr.readline() == "onlooker: playing 1 call to claude-code in /new\n"
        finally:
            server.kill()
    refused = subprocess.run([*command, "--map", "/old"], **streams)
    assert (refused.returncode, "--map takes OLD=NEW" in refused.stderr) == (2, True)
