"""Trying conditions on the facts of a run, quickly.

Facts are filtered by a condition's terms in turn. Most facts agree in the few fields that one term
reads, so CEL itself runs seldom, and a field that is costly to work out is asked for only where
the terms before it hold.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from onlooker.rules.conditions import GLOB_ROOTS, CelCondition, ConditionError, evaluate, fields_of
from onlooker.rules.patterns import GlobRoots, Matcher, globbers, prefilter, searcher
from onlooker.rules.subjects import Subject, Unknown

_GLOB = re.compile(r"glob\((\w+\.\w+), ?(\w+(?: \+ \w+)*)\)")
_SEARCH = re.compile(r"search\((\w+\.\w+), ?(\w+)\)")
_REMEMBERED = 4096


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


class _ListTerm(NamedTuple):
    """A term that only tries a field on named lists, and so needs no CEL."""

    field: str
    items: tuple[str, ...]


def _list_term(form: re.Pattern[str], condition: CelCondition, term: str) -> _ListTerm | None:
    lists, found = condition.compiler.lists, form.fullmatch(term.removeprefix("!"))
    if not found or not lists.keys() >= set(names := found[2].split(" + ")):
        return None
    return _ListTerm(found[1], tuple(str(item) for name in names for item in lists[name]))


class Filtered(NamedTuple):
    sure: list[Subject]
    unsure: list[tuple[Subject, Exception]]
    """Those on which a term failed or lacked evidence, while no other term was false."""


class FactFilter:
    """Tries conditions on the facts of one run. Terms that they share are tried once."""

    def __init__(self, conditions: Iterable[CelCondition], roots: GlobRoots) -> None:
        self._roots = roots
        terms = [(condition, term) for condition in conditions for term in condition.terms]
        globs = (_list_term(_GLOB, *term) for term in terms)
        self._globs = lists = tuple(dict.fromkeys(call.items for call in globs if call))
        self._searches = [call for term in terms if (call := _list_term(_SEARCH, *term))]
        self._prefilters: dict[str, _Answers] = {}
        self._lists_of = _Answers(globbers(lists, roots) if lists else lambda path: None)
        self._globbed: dict[object, tuple[list[Subject], list[Sequence[int]], set[int]]] = {}
        """Each keeps its list of facts alive, whose id is in its key."""
        self._filters: dict[tuple[object, ...], Callable[[list[Subject]], list[Subject]]] = {}

    def apply(self, conditions: Sequence[CelCondition], subjects: list[Subject]) -> list[Filtered]:
        known: dict[tuple[object, ...], Filtered] = {}
        results, before = [], GLOB_ROOTS.set(self._roots)
        try:
            for condition in conditions:
                left = Filtered(subjects, [])
                for count, term in enumerate(condition.terms, 1):
                    if not left.sure and not left.unsure:
                        break
                    if (key := (condition.compiler, *condition.terms[:count])) not in known:
                        known[key] = self._through(condition, term, left)
                    left = known[key]
                results.append(left)
        finally:
            GLOB_ROOTS.reset(before)
            self._globbed.clear()
            self._prefilters.clear()
        return results

    def _through(self, condition: CelCondition, term: str, given: Filtered) -> Filtered:
        if (key := (condition.compiler, condition.kind, term)) not in self._filters:
            self._filters[key] = self._filter(condition, term)
        keep = self._filters[key]
        if not given.unsure:
            try:
                return Filtered(keep(given.sure), [])
            except (ConditionError, Unknown):
                pass
        left = Filtered([], [])
        for subject, cause in [*((subject, None) for subject in given.sure), *given.unsure]:
            try:
                if not keep([subject]):
                    continue
            except (ConditionError, Unknown) as error:
                cause = cause or error
            left.unsure.append((subject, cause)) if cause else left.sure.append(subject)
        return left

    def _filter(
        self, condition: CelCondition, term: str
    ) -> Callable[[list[Subject]], list[Subject]]:
        plain, negated = term.removeprefix("!"), term.startswith("!")
        if fields_of(condition.kind).get(plain) is bool:
            get = _getter(plain)
            return lambda subjects: [s for s in subjects if get(s) != negated]
        if call := _list_term(_GLOB, condition, term):
            return partial(self._by_glob, call.field, self._globs.index(call.items), negated)
        if call := _list_term(_SEARCH, condition, term):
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
        if field not in self._prefilters:
            wanted = (call.items for call in self._searches if call.field == field)
            self._prefilters[field] = _Answers(prefilter(tuple(chain.from_iterable(wanted))))
        may_match, get = self._prefilters[field], _getter(field)
        return [s for s in subjects if bool(may_match[text := get(s)] and match(text)) != negated]

    @staticmethod
    def _in_cel(condition: CelCondition, term: str) -> tuple[Callable[[Subject], Any], _Answers]:
        fields, compiler = fields_of(condition.kind), condition.compiler
        used = set(re.findall(r"\w+(?:\.\w+)?", re.sub(r"\s*\.\s*", ".", term)))
        names = [name for name in fields if name in used] or ["process.first"]
        lists = {name: items for name, items in compiler.lists.items() if name in term}
        program = compiler.program(condition.kind, term)

        def answer(values: Any) -> bool:
            given = values if len(names) > 1 or has_lists else [values]
            plain = (list(value) if isinstance(value, tuple) else value for value in given)
            return evaluate(program, {**lists, **dict(zip(names, plain, strict=True))})

        def hashable(subject: Subject) -> tuple[object, ...]:
            values = (get(subject) for get in getters)
            return tuple(tuple(value) if isinstance(value, list) else value for value in values)

        has_lists = any(fields[name] == list[str] for name in names)
        getters = [_getter(name) for name in names]
        return hashable if has_lists else _getter(*names), _Answers(answer)
