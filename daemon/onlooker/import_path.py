"""Keeping an agent's files out of the judge's imports.

Python looks for modules in the current folder and on `PYTHONPATH`, where an agent may have left a
`yaml.py` of its own.
"""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, PathFinder

_HOME = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
_is_judging = ContextVar("is_judging", default=False)


def import_paths() -> list[str]:
    """Ours, but for those. If we were found on `PYTHONPATH`, so may our libraries be."""
    here, named = "", set()
    with contextlib.suppress(OSError):  # the current folder is gone
        here = os.getcwd()
        named = set(map(os.path.realpath, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    foreign = ({here} if _HOME in named else {here, *named}) - {_HOME}
    return [
        path
        for path in sys.path
        if os.path.isabs(path) and (os.path.realpath(path) not in foreign or _is_pythons(path))
    ]


def helper_command(module: str, flags: Sequence[str] = ("-S", "-B")) -> list[str]:
    """How to call a module's `main` in a new Python with those `flags`. Arguments may follow."""
    script = os.path.join(_HOME, "onlooker", "helper_start.py")
    return [sys.executable, "-I", *flags, script, module, *import_paths(), "--"]


def own_command() -> list[str]:
    """How to start `onlooker` in a workspace. `python -m onlooker` would import from there."""
    return helper_command("onlooker.cli", ())


def _is_pythons(path: str) -> bool:
    return path.startswith(tuple(os.path.join(top, "lib") for top in (sys.prefix, sys.base_prefix)))


class _Finder:
    """It stands before Python's own search, so that other threads keep their `sys.path`."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if path is not None or not _is_judging.get():
            return None
        if (found := PathFinder.find_spec(name, import_paths())) or not PathFinder.find_spec(name):
            return found
        raise ModuleNotFoundError(f"No module named {name!r} is installed", name=name)


@contextlib.contextmanager
def own_imports() -> Iterator[None]:
    """For work in a process that is the user's."""
    finders: list[object] = sys.meta_path  # type: ignore[assignment]
    if _Finder not in finders:
        finders.insert(finders.index(PathFinder), _Finder)
    token = _is_judging.set(True)
    try:
        yield
    finally:
        _is_judging.reset(token)
