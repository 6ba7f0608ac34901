"""What a process runs, seen through its interpreter, and what it printed."""

import re
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import NO_BYTES, Kind
from onlooker.observed.entities import END, Image, Process
from onlooker.observed.files.versions import FileVersions
from onlooker.text import lossless

SEARCHERS = frozenset({b"rg", b"grep", b"ugrep", b"bfs"})
"""Programs that clients hand their searches to, and often carry within themselves."""
_GIT_VALUED = ("-c", "-C", "--git-dir", "--work-tree", "--namespace")
_KEPT_OUTPUT = 1 << 20
_BROKEN_PIPE = -32
_COLOURS = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_VERSION = re.compile(r"(?<=[a-z])-?\d[\d.]{0,8}t?$")
_SUFFIX = re.compile(r"(-cli)?\.([cm]?js|phar)$")


class _Options(NamedTuple):
    inline: str
    """Those that are followed by the code itself."""
    valued: str = ""


_SHELL = _Options("-c", "-o -O --rcfile")
_PYTHON = _Options("-c", "-W -X")
_NODE = _Options("-e -p --eval --print", "-r --require --import --loader --env-file")
_INTERPRETERS = {
    **dict.fromkeys(("sh", "bash", "dash", "zsh", "ksh"), _SHELL),
    **dict.fromkeys(("python", "pypy"), _PYTHON),
    **dict.fromkeys(("node", "nodejs", "tsx", "ts-node"), _NODE),
    "ruby": _Options("-e", "-I -r"),
    "perl": _Options("-e -E", "-I"),
    "php": _Options("-r", "-d -c"),
    "lua": _Options("-e", "-l"),
    "Rscript": _Options("-e"),
}


class Program(NamedTuple):
    """`python3 -B -m pytest -q` and `/venv/bin/pytest -q` are both `pytest`, with `-q`."""

    name: str
    arguments: tuple[str, ...]
    path: str = ""
    """The script or executable. Empty for a module, and for code given inline."""
    interpreter: str = ""

    @property
    def words(self) -> list[str]:
        """The arguments that are not options."""
        return [word for word in self.arguments if not word.startswith(("-", "+"))]

    @property
    def is_shell(self) -> bool:
        return _INTERPRETERS.get(self.interpreter) is _SHELL


def program_of(image: Image) -> Program:
    return _program(tuple(image.argv or (image.path,)))


@lru_cache(8192)
def _program(argv: tuple[bytes, ...]) -> Program:
    path, *arguments = map(lossless, argv)
    program = Program(_name(path), tuple(arguments), path)
    interpreter = _VERSION.sub("", program.name).removeprefix("-")
    if interpreter in _INTERPRETERS:
        program = _interpreted(interpreter, arguments)
    if program.name == "coverage" and program.arguments[:1] == ("run",):
        program = _interpreted("python", list(program.arguments[1:]))
    return program


def _interpreted(interpreter: str, arguments: list[str]) -> Program:
    options = _INTERPRETERS[interpreter]
    inline, valued = options.inline.split(), options.valued.split()
    remaining = iter(arguments)
    for word in remaining:
        is_cluster = options in (_SHELL, _PYTHON) and re.fullmatch(r"-[A-Za-z]{1,8}", word)
        if options is _PYTHON and (module := re.match(r"-[BEIOPSbqsuv]{0,8}m(.*)", word)):
            return Program(module[1] or next(remaining, ""), tuple(remaining), "", interpreter)
        if word in (*inline, "-") or (is_cluster and "c" in word):
            break
        if options is _NODE and word == "--test":
            break
        if word in valued:
            next(remaining, None)
        elif not word.startswith("-"):
            return Program(_name(word), tuple(remaining), word, interpreter)
    return Program(interpreter, tuple(arguments), "", interpreter)


def _name(path: str) -> str:
    *folders, name = path.split("/")
    if "node_modules" in folders[-6:] and folders[-1] != ".bin":
        # A package's entry point is often called cli.js, so the package's name says more.
        inside = folders[len(folders) - folders[::-1].index("node_modules") :]
        if inside and _SUFFIX.sub("", name) in ("cli", "index", "bin", "main"):
            return inside[0].removeprefix("@")
    is_installed = "node_modules" in folders or folders[-1:] == ["bin"] or name.endswith(".phar")
    return _SUFFIX.sub("", name) if is_installed else name


def git_verb(program: Program) -> str:
    """git's subcommand. Any other program has none."""
    words = iter(program.arguments if program.name == "git" else ())
    for word in words:
        if word in _GIT_VALUED:
            next(words, None)
        elif not word.startswith("-"):
            return word
    return ""


def family(process: Process) -> Iterator[Process]:
    """It and all its descendants."""
    pending = [process]
    while pending:
        yield (process := pending.pop())
        pending += process.children


class Output(NamedTuple):
    text: str
    """The last megabyte, without colours."""
    whole: bool
    pipe_broke: bool
    """Its reader went away, as `head` does, so it may have stopped for that reason alone."""


def output_of(process: Process, image: Image, versions: FileVersions) -> Output:
    """What it and its descendants wrote to its two streams, wherever those led."""
    pids = {member.pid for member in family(process)}
    until = process.ended.seq if process.ended else END
    texts, whole, pipe_broke = [], True, False
    for node in filter(None, dict.fromkeys((image.stdout, image.stderr))):
        pieces: deque[bytes] = deque()
        size = 0
        for event in versions.events(node, image.at.seq, until):
            if event.pid not in pids or event.kind == Kind.READ:
                continue
            pipe_broke |= event.result == _BROKEN_PIPE
            if not isinstance(event, Transfer) or (event.flags & NO_BYTES and event.length):
                whole = False
                continue
            pieces.append(event.data)
            size += len(event.data)
            while size - len(pieces[0]) > _KEPT_OUTPUT:
                size, whole = size - len(pieces.popleft()), False
        texts.append(b"".join(pieces).decode("utf-8", "replace"))
    return Output(_COLOURS.sub("", "\n".join(texts)).replace("\r", ""), whole, pipe_broke)
