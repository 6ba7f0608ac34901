"""The modules that a Python project expects to have installed."""

import contextlib
import re
import tomllib
from collections.abc import Mapping

FILES = ("requirements.txt", "pyproject.toml")
_NAME = re.compile(r"(?m)^[A-Za-z][\w.-]*")
_IMPORTED = re.compile(r"(?m)^[ \t]*(?:import|from) (\w+)")


def modules_of(files: Mapping[str, str], code: str) -> set[str]:
    """`yaml` is PyYAML's, but `game` is not pygame's if the code imports `pygame`."""
    lines = [files.get("requirements.txt", "")]
    with contextlib.suppress(ValueError, LookupError, TypeError):
        lines += map(str, tomllib.loads(files["pyproject.toml"])["project"]["dependencies"])
    names = {re.sub(r"[.-]", "_", name.lower()) for name in _NAME.findall("\n".join(lines))}
    imported = set(_IMPORTED.findall(code))
    short = {re.sub(r"^py(thon_)?", "", name) for name in names - imported}
    return (names | short) & imported
