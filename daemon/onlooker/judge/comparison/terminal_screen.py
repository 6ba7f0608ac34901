"""The text that a terminal keeps of a command's output."""

import re

_STYLE = re.compile(
    r"\x1b\[[\d;:]*m|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\[\?\d+[hl]|\x1b[=>]|[\0\x07]"
)
_MOVING = re.compile(r"[\x01-\x09\x0b-\x1f\x7f-\x9f]")
_TAB = 8


def rendered(output: str) -> str:
    """On a screen so large that nothing wraps or scrolls away."""
    import pyte

    lines = (output := _STYLE.sub("", output)).split("\n")
    screen = pyte.Screen(_TAB * (max(map(len, lines)) + 16), len(lines))
    screen.set_mode(pyte.modes.LNM)
    pyte.Stream(screen).feed(output)
    rows = (screen.buffer[number] for number in range(len(lines)))
    return "\n".join("".join(row[x].data for x in range(max(row, default=-1) + 1)) for row in rows)


def is_plain(output: str) -> bool:
    """Whether the text is the same on a terminal of any size."""
    return not _MOVING.search(_STYLE.sub("", output).replace("\r\n", "\n"))
