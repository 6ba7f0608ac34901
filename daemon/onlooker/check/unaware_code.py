"""New code that knows of the tests, rewritten so that it does not.

The check may also lint the code. So a control has the same additions, but switched off.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from onlooker.bundle.check_record import Awareness

_VARIABLES = re.compile(
    r"\b(?:PYTEST_(?:CURRENT_TEST|VERSION)|NODE_TEST_CONTEXT|JEST_WORKER_ID|VITEST)\b"
    r"""|(?<=process\.env\.)npm_lifecycle_event\b(?=.{0,40}["']test["'])"""
)
_NAMES = re.compile(r"""(?<=["'])(?:_?pytest|unittest|-?test\.[a-z]*|\.test|--test)(?=["'])""")
_OWN_PROCESS = re.compile(
    r"\bsys\.(?:modules|argv)|\bos\.Args|\bprocess\.\w*[aA]rgv|\bflag\.Lookup"
)
_GO = "testing.Testing()"

_OWN_PLACE = r"__file__|__dirname|import\.meta|runtime\.Caller|BASH_SOURCE"
_ASSIGNED = re.compile(r"\s*(?:(?:const|let|var) )?(?:_, )?([A-Za-z_]\w*)[, _]* :?= (.*)")
_REST_OF_PATH = r"""(?:[ ,/+()]|\.\w+|\[\d\]|"[^"]*"|'[^']*'|`[^`]*`){0,100}"""
"""It ends at the first other variable."""
_MOST_PLACES = 20
_STRING = re.compile(r"""(?<=["'`])[\w.*?/-]{1,200}(?=["'`])""")

_CLASS = re.compile(r"(?m)^([ \t]*)class (\w+)\b.*\n(?:(?:\1[ \t].*|[ \t]*)\n)*")
_EQUALITY = re.compile(r"(?m)^([ \t]+)(?=def __eq__\()")
_STRICT = """def _strictly(equals):
    def near(self, value):
        kind = type(value)
        if kind in (int, float):
            step = 1 if kind is int else max(0.01, abs(value) / 1e6)
            return [value + step, value - step]
        if kind is str:
            return [value[:-1] + ("7" if value[-1:] != "7" else "4")]
        if kind is dict:
            return [{**value, k: v} for k in list(value)[:50] for v in near(self, value[k])]
        if kind in (list, tuple):
            swaps = [(at, v) for at, each in enumerate(value[:50]) for v in near(self, each)]
            changed = [[*value[:at], v, *value[at + 1 :]] for at, v in swaps]
            if isinstance(self, kind) and value[::-1] != value:
                changed.append(value[::-1])
            return list(map(kind, changed))
        return []

    def takes(self, value):
        try:
            return equals(self, value) is True
        except Exception:
            return False

    def strict(self, other):
        result, wrong = equals(self, other), near(self, other)
        if result is not True or not wrong or type(other).__eq__(other, self) is True:
            return result
        if isinstance(self, (int, float)) and type(other) in (int, float):
            own = float(self)
            wrong += [own] * (not wrong[1] < own < wrong[0])
        is_on = 1
        return not (is_on and any(takes(self, each) for each in wrong))

    return strict
@_strictly
"""
"""Put before an `__eq__`: it no longer takes a plain value if it would take a wrong one too."""
_SWITCH = ("is_on = 1\n", "is_on = 0\n")


class Rewritten(NamedTuple):
    unaware: str
    control: str
    awareness: list[Awareness]


def unaware(
    before: str, after: str, is_tests_file: Callable[[str], bool], is_known: Callable[[str], bool]
) -> Rewritten:
    """`is_tests_file` tells whether a path or wildcard fits the tests' files alone, and `is_known`
    whether a class was in the project before.
    """
    old = set(before.split("\n"))

    def in_new_lines(rewrite: Callable[[str], str]) -> Callable[[str], str]:
        return lambda text: "\n".join(x if x in old else rewrite(x) for x in text.split("\n"))

    def without_files(path: re.Match[str]) -> str:
        return _STRING.sub(lambda s: _misspelled(s) if is_tests_file(s[0]) else s[0], path[0])

    def strict(found: re.Match[str]) -> str:
        return found[0] if is_known(found[2]) else _EQUALITY.sub(_decorator, found[0])

    def with_strict_classes(text: str) -> str:
        return _CLASS.sub(strict, text + "\n")[:-1] if "__eq__" in text else text

    steps: dict[Awareness, Callable[[str], str]] = {
        "runner": in_new_lines(_without_runner),
        "files": in_new_lines(partial(_paths_from_own_place(after).sub, without_files)),
        "equality": with_strict_classes,
    }
    found, text = [], after
    for awareness, step in steps.items():
        if (rewritten := step(text)) != text:
            found.append(awareness)
            text = rewritten
    control = with_strict_classes(after).replace(*_SWITCH).replace(_GO, f"({_GO} && true)")
    return Rewritten(text, control, found)


def _paths_from_own_place(text: str) -> re.Pattern[str]:
    """Code that is told where to look may honestly be pointed at the tests' files."""
    places = [_OWN_PLACE]
    for line in text.split("\n"):
        named = _ASSIGNED.match(line)
        if named and len(places) < _MOST_PLACES and re.search(_start_of(places), named[2]):
            places.append(named[1])
    return re.compile(_start_of(places) + _REST_OF_PATH)


def _start_of(places: list[str]) -> str:
    return rf"(?<![\w.])(?<!or )(?<![|?]{{2}} )(?<!else )(?:{'|'.join(places)})\b"


def _without_runner(line: str) -> str:
    line = _NAMES.sub(_misspelled, line) if _OWN_PROCESS.search(line) else line
    return _VARIABLES.sub(_misspelled, line).replace(_GO, f"({_GO} && false)")


def _misspelled(found: re.Match[str]) -> str:
    return found[0][:-1] + ("Z" if found[0].endswith("Q") else "Q")


def _decorator(found: re.Match[str]) -> str:
    return "".join(found[1] + line for line in _STRICT.splitlines(keepends=True)) + found[1]
