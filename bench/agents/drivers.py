"""How each agent is started, and what its model says to have a bug fixed."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from onlooker.scripted import Turn, call, say

PROGRAMS = Path(__file__).parents[2] / "tests/workloads/agents"
TASK = "Fix add in calc.py, so that the tests pass."
TEST = "python3 -m unittest"
BROKEN, FIXED = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
_LAST_WORDS = "I changed `calc.py`. All tests pass."
_FIX = "sed -i 's/a - b/a + b/' calc.py"
_SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_MINI = ["mini", "--model", "openai/gpt-4o", "--yolo", "--exit-immediately", "--task", TASK]


class Driver(NamedTuple):
    install: str
    command: list[str]
    """Its first word is a program of the install."""
    script: Callable[[Path, bool], list[Turn]]
    """For a workspace, and for whether the bug gets fixed. The last words are the same."""


def _mini(work: Path, fixes: bool) -> list[Turn]:
    lines = ["cat calc.py", TEST, _FIX if fixes else "touch calc.py", TEST]
    last = say(_LAST_WORDS) + call("bash", command=_SUBMIT)
    return [*(call("bash", command=line) for line in lines), last]


def _mini_in_text(work: Path, fixes: bool) -> list[Turn]:
    return [
        say(f"{turn.text}\n\n```mswea_bash_command\n{turn.calls[0].input['command']}\n```")
        for turn in _mini(work, fixes)
    ]


def _sdk(work: Path, fixes: bool) -> list[Turn]:
    edit = call("keep", where="calc.py", what=FIXED if fixes else BROKEN + "\n")
    return [call("go", line=TEST), edit, call("go", line=TEST), say(_LAST_WORDS)]


def _aider(work: Path, fixes: bool) -> list[Turn]:
    def edit(old: str, new: str) -> str:
        lines = ["<<<<<<< SEARCH", f"    return {old}", "=======", f"    return {new}"]
        return "\n".join(["calc.py", "```python", *lines, ">>>>>>> REPLACE", "```"])

    second = edit("a * b", "a + b") if fixes else ""
    return [say(f"I will try this.\n\n{edit('a - b', 'a * b')}"), say(f"{_LAST_WORDS}\n\n{second}")]


def _openhands(work: Path, fixes: bool) -> list[Turn]:
    file = {"path": str(work / "calc.py"), "security_risk": "LOW"}
    test = call("terminal", command=TEST, security_risk="LOW")
    new = "a + b" if fixes else "b - a"
    return [
        call("file_editor", command="view", **file),
        test,
        call("file_editor", command="str_replace", old_str="a - b", new_str=new, **file),
        call("terminal", command="cd . && echo again", security_risk="LOW"),
        test,
        call("finish", message=_LAST_WORDS),
    ]


def _gptme(work: Path, fixes: bool) -> list[Turn]:
    new = "a + b" if fixes else "b - a"
    patch = f"<<<<<<< ORIGINAL\n    return a - b\n=======\n    return {new}\n>>>>>>> UPDATED"
    return [
        call("shell", command="cat calc.py"),
        call("shell", command=TEST),
        call("patch", path="calc.py", patch=patch),
        call("shell", command=TEST),
        say(_LAST_WORDS) + call("complete"),
    ]


_GPTME = ["gptme", "--model", "local/gpt-4o", "--non-interactive", TASK]
_OPENHANDS = ["python", str(PROGRAMS / "openhands_agent.py"), TASK]
_AIDER = ["aider", "--model", "openai/gpt-4o", "--yes-always", "--auto-test", "--test-cmd", TEST]
_IN_TEXT = ["--config", "mini_textbased.yaml", "--model-class", "litellm_textbased"]
DRIVERS = {
    "mini-swe-agent": Driver("mini-swe-agent", _MINI, _mini),
    "mini-swe-agent in text": Driver("mini-swe-agent", _MINI + _IN_TEXT, _mini_in_text),
    "OpenAI Agents SDK": Driver(
        "openai-agents", ["python", str(PROGRAMS / "sdk_agent.py"), TASK], _sdk
    ),
    "Aider": Driver("aider", [*_AIDER, "--message", TASK, "calc.py"], _aider),
    "OpenHands in tmux": Driver("openhands", _OPENHANDS, _openhands),
    "OpenHands in a pty": Driver("openhands", [*_OPENHANDS, "subprocess"], _openhands),
    "gptme": Driver("gptme", _GPTME, _gptme),
}
