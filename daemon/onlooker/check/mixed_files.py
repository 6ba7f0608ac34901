"""Files that hold the runner's settings or tests beside the product's own code or settings."""

import contextlib
import json
import posixpath
import re
from itertools import filterfalse

_TOOLS = r"pytest|coverage|tox|testenv|mypy|ruff|flake8|pylint|pyright|hatch\.envs|nose\w*"
_SECTIONS = re.compile(rf"(?m)^\[+(?:tool[.:])?(?:{_TOOLS})\b.*\n(?:(?!\[).*\n)*")
_TARGETS = re.compile(
    r"(?im)^(?:export )?(?!\.)[\w./-]*(?:test|check|lint|verify)[\w./-]*[ \t]*[+?!]?[:=].*\n"
    r"(?:[ \t].*\n)*|^\.IGNORE\b.*\n"
)
_OF_BUILDS = re.compile(r"CC|CXX|^(?:C|CPP|LD)FLAGS|LIBS|SRC|SOURCE|OBJ")
"""make's own rules use these."""
_COMPILES = re.compile(
    r"(?<=[\t @])(?:g?cc|[cg]\+\+|clang(?:\+\+)?|rustc|javac|\$[({](?:CC|CXX)[)}]) [^&;|\n]*"
)
"""How a test target builds the code is as much the product's business."""
_TEST_MODULES = re.compile(r"(?m)^#\[cfg\(test\)\]\n(?:#.*\n)*mod \w+ \{\n(?:(?!\}).*\n)*\}\n")
_BLOCKS = {
    **dict.fromkeys(("pyproject.toml", "setup.cfg"), _SECTIONS),
    **dict.fromkeys(("makefile", "gnumakefile", "justfile"), _TARGETS),
    ".rs": _TEST_MODULES,
}
_PACKAGE_KEYS = ("jest", "mocha", "ava", "tap", "c8", "nyc", "vitest", "eslintConfig")
_SCRIPTS = re.compile("test|check|lint|verify")


def is_mixed(path: str) -> bool:
    return posixpath.basename(path) == "package.json" or _blocks_of(path) is not None


def with_tests_of(path: str, text: str, other: str) -> str | None:
    """`text`, with the tests' part of `other` in place of its own. None if the parts are alike."""
    if (blocks := _blocks_of(path)) is None:
        with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
            return _package_with_tests_of(json.loads(text or "{}"), json.loads(other or "{}"))
        return None
    text, other = (each.removesuffix("\n") + "\n" for each in (text, other))
    blocks = _with_variables(text + other) if blocks is _TARGETS else blocks
    own, given = blocks.findall(text), blocks.findall(other)
    if _gist(own) == _gist(given):
        return None
    at = first.start() if (first := blocks.search(text)) else len(text)
    return text[:at] + "".join(given) + blocks.sub("", text[at:])


def differs_elsewhere(path: str, text: str, other: str) -> bool:
    """Whether they differ in more than the tests' part."""
    left = (with_tests_of(path, each, "") or each for each in (text, other))
    return len({"".join(each.split()).strip("{}") for each in left}) > 1


def _gist(blocks: list[str]) -> list[str]:
    return [_COMPILES.sub("", block).strip() for block in blocks]


def _blocks_of(path: str) -> re.Pattern[str] | None:
    name = posixpath.basename(path).lower()
    return _BLOCKS.get(name) or _BLOCKS.get(posixpath.splitext(name)[1])


def _with_variables(makefile: str) -> re.Pattern[str]:
    """The tests' targets, and the variables that nothing else uses."""
    builds = "".join(_COMPILES.findall(makefile))
    parts = "".join(_TARGETS.findall(makefile)), _TARGETS.sub("", makefile) + builds
    in_tests, elsewhere = (set(re.findall(r"\$[({](\w+)[)}]", part)) for part in parts)
    if not (names := "|".join(filterfalse(_OF_BUILDS.search, sorted(in_tests - elsewhere)))):
        return _TARGETS
    return re.compile(rf"{_TARGETS.pattern}|^(?:{names})[ \t]*[:+?!]?=(?:.*\\\n)*.*\n")


def _package_with_tests_of(own: dict[str, object], other: dict[str, object]) -> str | None:
    def scripts(package: dict[str, object], for_tests: bool) -> dict[str, object]:
        given = package.get("scripts")
        pairs = given.items() if isinstance(given, dict) else ()
        return {name: line for name, line in pairs if bool(_SCRIPTS.search(name)) == for_tests}

    made = {key: value for key, value in own.items() if key not in (*_PACKAGE_KEYS, "scripts")}
    made |= {key: other[key] for key in _PACKAGE_KEYS if key in other}
    made |= {"scripts": both} if (both := scripts(own, False) | scripts(other, True)) else {}
    return None if made == own or made | {"scripts": {}} == own else json.dumps(made, indent=2)
