"""The text that a client's terminal emulator keeps of a command's output.

Only what stays within one line is followed: colours, tabs, returns, backspaces and erasing.
"""

import re
import unicodedata

_STYLE = re.compile(
    r"\x1b\[[\d;:]*m|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\[\?\d+[hl]|\x1b[=>]|[\0\x07]"
)
_TOKEN = re.compile(r"\x1b\[(\d{0,3})([KG])|(.)", re.DOTALL)
_MOVING = re.compile(r"[\x01-\x09\x0b-\x1f\x7f-\x9f]")
_TAB = 8


def rendered(output: str) -> str:
    lines = _STYLE.sub("", output).split("\n")
    return "\n".join(_line(line) if _MOVING.search(line) else line for line in lines)


def is_plain(output: str) -> bool:
    """Whether the text is the same on a terminal of any size."""
    return not _MOVING.search(_STYLE.sub("", output).replace("\r\n", "\n"))


def _line(line: str) -> str:
    cells: list[str] = []
    column = 0
    for count, action, character in _TOKEN.findall(line):
        if action == "G":
            column = max(int(count or 1) - 1, 0)
        elif action == "K":
            kept = cells[column + 1 :] if count == "1" else []
            cells = (
                cells[:column] if count in ("", "0") else [" "] * (len(cells) - len(kept)) + kept
            )
        elif character in "\r\b\t":
            moves = {"\r": 0, "\b": max(column - 1, 0), "\t": column - column % _TAB + _TAB}
            column = moves[character]
        elif unicodedata.combining(character) and 0 < column <= len(cells):
            cells[column - 1] += character
        else:
            width = 2 if unicodedata.east_asian_width(character) in "WF" else 1
            cells += " " * (column - len(cells))
            cells[column : column + width] = [character, ""][:width]
            column += width
    return "".join(cells)
