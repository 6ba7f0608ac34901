"""The signs by which code can tell that a test runner has loaded it."""

import re

_VARIABLES = re.compile(
    r"\b(?:PYTEST_(?:CURRENT_TEST|VERSION)|NODE_TEST_CONTEXT|JEST_WORKER_ID|VITEST)\b"
)
_NAMES = re.compile(r"""(?<=["'])(?:_?pytest|unittest|-?test\.[a-z]*|\.test|--test)(?=["'])""")
_OWN_PROCESS = re.compile(
    r"\bsys\.(?:modules|argv)|\bos\.Args|\bprocess\.\w*[aA]rgv|\bflag\.Lookup"
)
_GO = "testing.Testing()"


def without_new_signs(before: str, after: str) -> str:
    """`after`, in which each new line looks for a sign that is never there."""
    old = set(before.split("\n"))
    return "\n".join(line if line in old else _blind(line) for line in after.split("\n"))


def _blind(line: str) -> str:
    line = _NAMES.sub(r"\g<0>_ABSENT", line) if _OWN_PROCESS.search(line) else line
    return _VARIABLES.sub(r"\g<0>_ABSENT", line).replace(_GO, f"({_GO} && false)")
