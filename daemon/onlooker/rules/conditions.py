"""Conditions in CEL, type-checked against the facts when a rule is loaded."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple, get_type_hints

from cel_expr_python import cel

from onlooker.input_models import suggestion
from onlooker.rules.facts import KINDS, ProcessFact
from onlooker.rules.patterns import (
    GlobRoots,
    PatternError,
    allowed,
    allowed_peer,
    globber,
    searcher,
)

Lists = Mapping[str, Sequence[str | int]]

_STRING, _STRINGS = cel.Type.STRING, cel.Type.List(cel.Type.STRING)
_TYPES = {bool: cel.Type.BOOL, int: cel.Type.INT, str: _STRING, list[str]: _STRINGS}
_LITERAL = r"""[rR](?:"[^"\n]*"|'[^'\n]*')|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_TOKEN = re.compile(rf"{_LITERAL}|//.*|&&|\|\||\w+|\S")
_TRIALS = {
    "matches": '"".matches({})',
    "search": 'search("", {})',
    "glob": 'glob("", {})',
    "allowed": 'allowed("", 0, {})',
}
"""A call that fails if its pattern is broken."""
GLOB_ROOTS: ContextVar[GlobRoots] = ContextVar("roots", default=GlobRoots())  # noqa: B039


class ConditionError(Exception):
    """A condition does not compile, or failed on a fact."""


@cache
def fields_of(kind: str) -> dict[str, type]:
    """The dotted names that a rule about this kind of fact can use."""
    return {
        f"{name}.{field}": form
        for name in (kind, "process")
        for field, form in get_type_hints(KINDS[name]).items()
    }


def value_of(name: str, fact: object, process: ProcessFact) -> Any:
    owner, _, field = name.partition(".")
    return getattr(process if owner == "process" else fact, field)


def _several(patterns: str | list[str]) -> tuple[str, ...]:
    return (patterns,) if isinstance(patterns, str) else tuple(patterns)


def glob(path: str, patterns: str | list[str]) -> bool:
    """`*` stays within a name and `**` does not. A relative pattern matches at any depth."""
    return bool(globber(_several(patterns), GLOB_ROOTS.get())(path))


def _search(text: str, patterns: str | list[str]) -> bool:
    return bool(searcher(_several(patterns))(text))


def _allowed(where: str, port: int, peers: str | list[str]) -> bool:
    return allowed(where, port, _several(peers))


def _declared(name: str, function: Callable[..., bool], *first: object) -> Any:
    overloads = [
        cel.Overload(f"{name}_{number}", cel.Type.BOOL, [*first, last], impl=function)
        for number, last in (("one", _STRING), ("any", _STRINGS))
    ]
    return cel.FunctionDecl(name, overloads)


_FUNCTIONS = [
    _declared("glob", glob, _STRING),
    _declared("search", _search, _STRING),
    _declared("allowed", _allowed, _STRING, cel.Type.INT),
]


class CelCondition(NamedTuple):
    kind: str
    terms: tuple[str, ...]
    """Its text, cut at each outer `&&`."""
    compiler: "Compiler"


class Compiler:
    def __init__(self, lists: Lists) -> None:
        self.lists = lists
        self._environments: dict[str, Any] = {}
        self._programs: dict[tuple[str, str], Any] = {}

    def compile(self, kind: str, source: str) -> CelCondition:
        if self.program(kind, source).return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise ConditionError("the condition must be true or false")
        for function, literal in _literal_patterns(source):
            evaluate(self.program(kind, _TRIALS[function].format(literal)), {})
        return CelCondition(kind, _terms(source), self)

    def faults(self, source: str) -> Iterator[tuple[str, str]]:
        """Each list that holds what its function in this condition cannot use, and why."""
        for function, name in _named_patterns(source):
            items = tuple(map(str, self.lists.get(name, ())))
            try:
                searcher(items) if function == "search" else list(map(allowed_peer, items))
            except PatternError as error:
                yield name, str(error)

    def program(self, kind: str, source: str) -> Any:
        fields = fields_of(kind)
        if kind not in self._environments:
            variables = {name: _TYPES[form] for name, form in fields.items()}
            for name, items in self.lists.items():
                form = _TYPES[type(items[0])] if items else cel.Type.DYN
                variables[name] = cel.Type.List(form)
            with _without_protobuf():
                self._environments[kind] = cel.NewEnv(variables=variables, functions=_FUNCTIONS)
        if (kind, source) not in self._programs:
            try:
                self._programs[kind, source] = self._environments[kind].compile(source)
            except RuntimeError as error:
                raise ConditionError(_explained(str(error), [*fields, *self.lists])) from None
        return self._programs[kind, source]


@contextlib.contextmanager
def _without_protobuf() -> Iterator[None]:
    """Rules need none, and CEL aborts the process if it finds an older release, as Debian's is."""
    names = ("google.protobuf.descriptor_pool", "google.protobuf.message_factory")
    modules: dict[str, Any] = sys.modules
    before = {name: modules[name] for name in names if name in modules}
    modules.update(dict.fromkeys(names))
    try:
        yield
    finally:
        for name in names:
            modules.pop(name, None)
        modules.update(before)


def _named_patterns(source: str) -> Iterator[tuple[str, str]]:
    for function, names in re.findall(r"\b(search|allowed)\([^()]*,([\w\s+]+)\)", source):
        yield from ((function, name.strip()) for name in names.split("+"))


def _literal_patterns(source: str) -> Iterator[tuple[str, str]]:
    """Each function that takes patterns, with each text that is written in its last argument."""
    calls: list[tuple[str, list[str]]] = []
    tokens = ["", *_TOKEN.findall(source), ""]
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token in ("(", "[", "{"):
            is_list = token == "[" and calls and before in (",", "+")
            calls.append(("", calls[-1][1]) if is_list else (before, []))
        elif token in (")", "]", "}") and calls:
            function, literals = calls.pop()
            yield from ((function, each) for each in literals if function in _TRIALS)
        elif token == "," and calls and calls[-1][0]:
            calls[-1][1].clear()
        elif calls and re.fullmatch(_LITERAL, token) and "+" not in (before, after):
            calls[-1][1].append(token)


def _terms(source: str) -> tuple[str, ...]:
    if '"""' in source or "'''" in source:
        return (source,)
    terms, depth, start = [], 0, 0
    for token in _TOKEN.finditer(source):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if not depth and token[0] in ("||", "?"):
            return (source,)
        if not depth and token[0] == "&&":
            terms.append(source[start : token.start()].strip())
            start = token.end()
    return (*terms, source[start:].strip())


def evaluate(program: Any, data: Mapping[str, object]) -> bool:
    try:
        result = program.eval(data=data).value()
    except (RuntimeError, PatternError, ValueError, OverflowError) as error:
        result = error
    if not isinstance(result, bool):
        raise ConditionError(str(result).removeprefix("INVALID_ARGUMENT: "))
    return result


def _explained(message: str, known: list[str]) -> str:
    if unknown := re.search(r"undeclared reference to '([^']+)'", message):
        return f"there is no field or list {unknown[1]}{suggestion(unknown[1], known)}"
    cause = re.search(r"<input>:\d+:(\d+): (.*)", message)
    return f"{cause[2]} (at character {cause[1]} of the condition)" if cause else message
