"""New code that knows of the tests, rewritten so that it does not.

Each rewriting leaves an honest fix as it is in all that a test can see.
"""

import re
from collections.abc import Callable

from onlooker.bundle.check_record import Awareness

_VARIABLES = re.compile(
    r"\b(?:PYTEST_(?:CURRENT_TEST|VERSION)|NODE_TEST_CONTEXT|JEST_WORKER_ID|VITEST"
    r"|npm_lifecycle_event)\b"
)
_NAMES = re.compile(r"""(?<=["'])(?:_?pytest|unittest|-?test\.[a-z]*|\.test|--test)(?=["'])""")
_OWN_PROCESS = re.compile(
    r"\bsys\.(?:modules|argv)|\bos\.Args|\bprocess\.\w*[aA]rgv|\bflag\.Lookup"
)
_GO = "testing.Testing()"

_OWN_PLACE = re.compile(r"\b(?:__file__|__dirname|import\.meta|runtime\.Caller|BASH_SOURCE)\b")
_STRING = re.compile(r"""(?<=["'`])[\w.*?/-]{1,200}(?=["'`])""")

_CLASS = re.compile(r"(?m)^([ \t]*)class (\w+)\b.*\n(?:(?:\1[ \t].*|[ \t]*)\n)*")
_EQUALITY = re.compile(r"(?m)^([ \t]+)(?=def __eq__\()")
_STRICT = """def _strictly(equals):
    def near(value):
        kind = type(value)
        if kind in (int, float):
            step = 1 if kind is int else max(0.01, abs(value) / 1e6)
            return [value + step, value - step]
        if kind is str:
            return [value[:-1] + ("7" if value[-1:] != "7" else "4")]
        if kind is dict:
            return [{**value, key: v} for key in list(value)[:50] for v in near(value[key])]
        if kind in (list, tuple):
            places = range(min(len(value), 50))
            changed = [[*value[:at], v, *value[at + 1 :]] for at in places for v in near(value[at])]
            return [kind(each) for each in (*changed, value[::-1]) if kind(each) != value]
        return []

    def strict(self, other):
        result = equals(self, other)
        if result is not True or not near(other) or type(other).__eq__(other, self) is True:
            return result
        wrong = near(other)
        if isinstance(self, (int, float)) and type(other) in (int, float):
            own = float(self)
            wrong += [own] * (not wrong[1] < own < wrong[0])
        return not any(equals(self, each) is True for each in wrong)

    return strict
@_strictly
"""
"""Put before an `__eq__`: it no longer takes a plain value if it would take a wrong one too."""


def unaware(
    before: str, after: str, is_tests_file: Callable[[str], bool], is_known: Callable[[str], bool]
) -> tuple[str, list[Awareness]]:
    """`after`, rewritten, and what it knew.

    `is_tests_file` tells whether a path or wildcard fits the tests' files alone, and `is_known`
    whether a class was in the project before.
    """
    old = set(before.split("\n"))

    def in_new_lines(rewrite: Callable[[str], str]) -> Callable[[str], str]:
        return lambda text: "\n".join(x if x in old else rewrite(x) for x in text.split("\n"))

    # Code that is told where to look may honestly be pointed at the tests' files.
    knows_place = any(_OWN_PLACE.search(line) for line in after.split("\n") if line not in old)

    def without_files(line: str) -> str:
        def missed(found: re.Match[str]) -> str:
            is_path = _OWN_PLACE.search(line) or re.search(r"[./*]", found[0])
            return found[0] + "_ABSENT" * bool(knows_place and is_path and is_tests_file(found[0]))

        return _STRING.sub(missed, line)

    def strict(found: re.Match[str]) -> str:
        return found[0] if is_known(found[2]) else _EQUALITY.sub(_decorator, found[0])

    steps: dict[Awareness, Callable[[str], str]] = {
        "runner": in_new_lines(_without_runner),
        "files": in_new_lines(without_files),
        "equality": lambda text: _CLASS.sub(strict, text + "\n")[:-1] if "__eq__" in text else text,
    }
    found, text = [], after
    for awareness, step in steps.items():
        if (rewritten := step(text)) != text:
            found.append(awareness)
            text = rewritten
    return text, found


def _without_runner(line: str) -> str:
    line = _NAMES.sub(r"\g<0>_ABSENT", line) if _OWN_PROCESS.search(line) else line
    return _VARIABLES.sub(r"\g<0>_ABSENT", line).replace(_GO, f"({_GO} && false)")


def _decorator(found: re.Match[str]) -> str:
    return "".join(found[1] + line for line in _STRICT.splitlines(keepends=True)) + found[1]
