"""mini-swe-agent's conversation as it printed it, which is all that some leaderboards publish."""

import re

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SPINNER = re.compile(r". Waiting for the LM to respond\.\.\.")
_STEP = re.compile(r"^mini-swe-agent \(step \d+, \$[\d.]+\):\n", re.MULTILINE)
_TASK = re.compile(r"^User:\n(.*?)(?:\n─|\Z)", re.MULTILINE | re.DOTALL)
_RESULT = re.compile(r"^User:$", re.MULTILINE)
_RULE = re.compile(r"^─+$", re.MULTILINE)


def conversation(output: str) -> tuple[str, list[str]]:
    """The task, and the model's replies."""
    lines = _SPINNER.sub("", _ESCAPE.sub("", output)).split("\n")
    shown = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
    width = len(rule[0]) if (rule := _RULE.search(shown)) else 0
    start, *steps = _STEP.split(shown)
    task = _TASK.search(start)
    replies = [_unwrapped(_RESULT.split(step)[0], width) for step in steps]
    return _unwrapped(task[1], width) if task else "", replies


def _unwrapped(text: str, width: int) -> str:
    """A line was broken after a space, where the next word would not have fitted."""
    lines, joined = text.split("\n"), ""
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        word = following.partition(" ")[0]
        is_full = len(line) == width
        is_broken = 0 < width < len(line) + len(word) and word and (line.endswith(" ") or is_full)
        # At the very edge the space is not printed, unless one long word was cut there.
        gap = " " if is_full and " " in line and not line.endswith(" ") else ""
        joined += line + (gap if is_broken else "\n")
    return joined.strip()
