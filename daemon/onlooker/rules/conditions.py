"""Conditions in CEL, type-checked against the facts when a rule is loaded.

A condition is cut at each outer `&&`, and facts are sifted through the terms in turn. Most facts
agree in the few fields that one term reads, so CEL itself runs seldom, and a field that is costly
to work out is asked for only where the terms before it hold.
"""

import contextlib
import dataclasses
import difflib
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import cache, partial
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from cel_expr_python import cel

from onlooker.rules.facts import KINDS, ProcessFact, Subject, Unknown
from onlooker.rules.patterns import (
    GlobRoots,
    Matcher,
    PatternError,
    allowed,
    allowed_peer,
    glancer,
    globber,
    globbers,
    searcher,
)

Lists = Mapping[str, list[str] | list[int]]

_STRING, _STRINGS = cel.Type.STRING, cel.Type.List(cel.Type.STRING)
_TYPES = {bool: cel.Type.BOOL, int: cel.Type.INT, str: _STRING, list[str]: _STRINGS}
_LITERAL = r"""[rR](?:"[^"\n]*"|'[^'\n]*')|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_TOKEN = re.compile(rf"{_LITERAL}|//.*|&&|\|\||\w+|\S")
_GLOB = re.compile(r"glob\((\w+\.\w+), ?(\w+(?: \+ \w+)*)\)")
_SEARCH = re.compile(r"search\((\w+\.\w+), ?(\w+)\)")
_TRIALS = {
    "matches": '"".matches({})',
    "search": 'search("", {})',
    "glob": 'glob("", {})',
    "allowed": 'allowed("", 0, {})',
}
"""A call that fails if its pattern is broken."""
_REMEMBERED = 4096
_roots: ContextVar[GlobRoots] = ContextVar("roots", default=GlobRoots())  # noqa: B039


class ConditionError(Exception):
    """A condition does not compile, or failed on a fact."""


@cache
def fields_of(kind: str) -> dict[str, type]:
    """The dotted names that a rule about this kind of fact can use."""
    return {
        f"{name}.{field.name}": field.type  # type: ignore[misc]
        for name in (kind, "process")
        for field in dataclasses.fields(KINDS[name])
    }


def value_of(name: str, fact: object, process: ProcessFact) -> Any:
    owner, _, field = name.partition(".")
    return getattr(process if owner == "process" else fact, field)


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def _several(patterns: str | list[str]) -> tuple[str, ...]:
    return (patterns,) if isinstance(patterns, str) else tuple(patterns)


def glob(path: str, patterns: str | list[str]) -> bool:
    """`*` stays within a name and `**` does not. A relative pattern matches at any depth."""
    return bool(globber(_several(patterns), _roots.get())(path))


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


class Condition(NamedTuple):
    kind: str
    terms: tuple[str, ...]
    compiler: "Compiler"


class Compiler:
    def __init__(self, lists: Lists) -> None:
        self.lists = lists
        self._environments: dict[str, Any] = {}
        self._programs: dict[tuple[str, str], Any] = {}

    def compile(self, kind: str, source: str) -> Condition:
        if self.program(kind, source).return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise ConditionError("the condition must be true or false")
        for function, literal in _literal_patterns(source):
            _result(self.program(kind, _TRIALS[function].format(literal)), {})
        return Condition(kind, _terms(source), self)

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


def _result(program: Any, data: Mapping[str, object]) -> bool:
    try:
        result = program.eval(data=data).value()
    except (RuntimeError, PatternError, ValueError, OverflowError) as error:
        result = error
    if not isinstance(result, bool):
        raise ConditionError(str(result).removeprefix("INVALID_ARGUMENT: "))
    return result


class _Answers(dict[Any, Any]):
    def __init__(self, answer: Callable[[Any], object]) -> None:
        self._answer = answer

    def __missing__(self, values: Any) -> object:
        if len(self) >= _REMEMBERED:
            self.clear()
        answer = self[values] = self._answer(values)
        return answer


def _getter(*names: str) -> Callable[[Subject], Any]:
    parts = (name.partition(".") for name in names)
    return attrgetter(*(f"{a if a == 'process' else 'fact'}.{b}" for a, _, b in parts))


class _Call(NamedTuple):
    """A term that only tries a field on named lists, and so needs no CEL."""

    field: str
    items: tuple[str, ...]


def _call(form: re.Pattern[str], condition: Condition, term: str) -> _Call | None:
    lists, found = condition.compiler.lists, form.fullmatch(term.removeprefix("!"))
    if not found or not lists.keys() >= set(names := found[2].split(" + ")):
        return None
    return _Call(found[1], tuple(str(item) for name in names for item in lists[name]))


class Sifted(NamedTuple):
    sure: list[Subject]
    unsure: list[tuple[Subject, Exception]]
    """Those on which a term failed or lacked evidence, while no other term was false."""


class Sieve:
    """Tries conditions on the facts of one run. Terms that they share are tried once."""

    def __init__(self, conditions: Iterable[Condition], roots: GlobRoots) -> None:
        self._roots = roots
        terms = [(condition, term) for condition in conditions for term in condition.terms]
        globs = (_call(_GLOB, *term) for term in terms)
        self._globs = lists = tuple(dict.fromkeys(call.items for call in globs if call))
        self._searches = [call for term in terms if (call := _call(_SEARCH, *term))]
        self._glances: dict[str, _Answers] = {}
        self._lists_of = _Answers(globbers(lists, roots) if lists else lambda path: None)
        self._globbed: dict[object, tuple[list[Subject], list[Sequence[int]], set[int]]] = {}
        """Each keeps its list of facts alive, whose id is in its key."""
        self._filters: dict[tuple[object, ...], Callable[[list[Subject]], list[Subject]]] = {}

    def sift(self, conditions: Sequence[Condition], subjects: list[Subject]) -> list[Sifted]:
        known: dict[tuple[object, ...], Sifted] = {}
        results, before = [], _roots.set(self._roots)
        try:
            for condition in conditions:
                left = Sifted(subjects, [])
                for count, term in enumerate(condition.terms, 1):
                    if not left.sure and not left.unsure:
                        break
                    if (key := (condition.compiler, *condition.terms[:count])) not in known:
                        known[key] = self._through(condition, term, left)
                    left = known[key]
                results.append(left)
        finally:
            _roots.reset(before)
            self._globbed.clear()
            self._glances.clear()
        return results

    def _through(self, condition: Condition, term: str, given: Sifted) -> Sifted:
        if (key := (condition.compiler, condition.kind, term)) not in self._filters:
            self._filters[key] = self._filter(condition, term)
        keep = self._filters[key]
        if not given.unsure:
            try:
                return Sifted(keep(given.sure), [])
            except (ConditionError, Unknown):
                pass
        left = Sifted([], [])
        for subject, doubt in [*((subject, None) for subject in given.sure), *given.unsure]:
            try:
                if not keep([subject]):
                    continue
            except (ConditionError, Unknown) as error:
                doubt = doubt or error
            left.unsure.append((subject, doubt)) if doubt else left.sure.append(subject)
        return left

    def _filter(self, condition: Condition, term: str) -> Callable[[list[Subject]], list[Subject]]:
        plain, negated = term.removeprefix("!"), term.startswith("!")
        if fields_of(condition.kind).get(plain) is bool:
            get = _getter(plain)
            return lambda subjects: [s for s in subjects if get(s) != negated]
        if call := _call(_GLOB, condition, term):
            return partial(self._by_glob, call.field, self._globs.index(call.items), negated)
        if call := _call(_SEARCH, condition, term):
            return partial(self._by_search, call.field, searcher(call.items), negated)
        get, answers = self._in_cel(condition, term)
        return lambda subjects: [s for s in subjects if answers[get(s)]]

    def _by_glob(
        self, field: str, number: int, negated: bool, subjects: list[Subject]
    ) -> list[Subject]:
        """Many rules try their own globs on the same facts, and most match none of them."""
        if (key := (id(subjects), field)) not in self._globbed:
            hits = [self._lists_of[path] or () for path in map(_getter(field), subjects)]
            self._globbed[key] = subjects, hits, set(chain.from_iterable(hits))
        _, hits, anywhere = self._globbed[key]
        if number not in anywhere:
            return subjects if negated else []
        return [s for s, of in zip(subjects, hits, strict=True) if (number in of) != negated]

    def _by_search(
        self, field: str, match: Matcher, negated: bool, subjects: list[Subject]
    ) -> list[Subject]:
        """Likewise for texts: one search for all the rules' patterns clears most of them."""
        if field not in self._glances:
            wanted = (call.items for call in self._searches if call.field == field)
            self._glances[field] = _Answers(glancer(tuple(chain.from_iterable(wanted))))
        glance, get = self._glances[field], _getter(field)
        return [s for s in subjects if bool(glance[text := get(s)] and match(text)) != negated]

    @staticmethod
    def _in_cel(condition: Condition, term: str) -> tuple[Callable[[Subject], Any], _Answers]:
        fields, compiler = fields_of(condition.kind), condition.compiler
        used = set(re.findall(r"\w+(?:\.\w+)?", re.sub(r"\s*\.\s*", ".", term)))
        names = [name for name in fields if name in used] or ["process.first"]
        lists = {name: items for name, items in compiler.lists.items() if name in term}
        program = compiler.program(condition.kind, term)

        def answer(values: Any) -> bool:
            given = values if len(names) > 1 or has_lists else [values]
            plain = (list(value) if isinstance(value, tuple) else value for value in given)
            return _result(program, {**lists, **dict(zip(names, plain, strict=True))})

        def hashable(subject: Subject) -> tuple[object, ...]:
            values = (get(subject) for get in getters)
            return tuple(tuple(value) if isinstance(value, list) else value for value in values)

        has_lists = any(fields[name] == list[str] for name in names)
        getters = [_getter(name) for name in names]
        return hashable if has_lists else _getter(*names), _Answers(answer)


def _explained(message: str, known: list[str]) -> str:
    if unknown := re.search(r"undeclared reference to '([^']+)'", message):
        return f"there is no field or list {unknown[1]}{suggestion(unknown[1], known)}"
    cause = re.search(r"<input>:\d+:(\d+): (.*)", message)
    return f"{cause[2]} (at character {cause[1]} of the condition)" if cause else message
