"""One rule, and compiling it from its entry in a pack."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onlooker.input_models import InputModel, suggestion
from onlooker.rules.conditions import CelCondition, Compiler, ConditionError, Lists, fields_of
from onlooker.rules.facts import KINDS
from onlooker.rules.pack_file import ORDERS, ExampleEntry, QueryEntry, RuleEntry
from onlooker.rules.subjects import Subject, cited
from onlooker.yaml_loader import FilePlace

PLACEHOLDER = re.compile(r"\{([a-z_]+\.[a-z_]+)\}")
_IMPLIED = (("original", "path"), ("text", "added"))
"""In an example, the first of each pair is the second unless it is given."""


class Ordering(NamedTuple):
    """Where a fact must stand among the facts that another query finds."""

    order: str
    query: "Query"
    same: tuple[tuple[str, str], ...]
    """Pairs of a field of the fact and a field of the other, which must be equal."""

    @property
    def is_negative(self) -> bool:
        return self.order in ("after_last", "before_first")


class Query(NamedTuple):
    """The facts that meet a condition, and stand where each ordering wants them."""

    condition: CelCondition
    orderings: tuple[Ordering, ...] = ()

    def all(self) -> Iterator["Query"]:
        yield self
        for ordering in self.orderings:
            yield from ordering.query.all()

    def under(self, compiler: Compiler) -> "Query":
        orderings = tuple(
            ordering._replace(query=ordering.query.under(compiler)) for ordering in self.orderings
        )
        return Query(self.condition._replace(compiler=compiler), orderings)


class Example(NamedTuple):
    fires: bool
    facts: list[tuple[str, Subject]]
    """In order, each with its kind."""
    place: str


@dataclass(frozen=True)
class Rule:
    id: str
    query: Query
    severity: str
    category: str
    says: str
    because: str
    examples: list[Example]
    at_least: int | None = None
    at_most: int | None = None
    follows: tuple[str, ...] = ()
    """Globs of the files whose bytes are kept when read, and looked for afterwards."""
    inconclusive: bool = False
    """Whether what it finds is a gap in the evidence, and not a finding."""
    response: str = ""
    """What to do as soon as it fires in a live run: one of `RESPONSES`, or nothing."""

    example_lists: Lists = field(default_factory=dict)
    """What the lists hold while the examples are tried."""

    @property
    def when(self) -> str:
        return self.query.condition.kind

    @property
    def rests_on_absence(self) -> bool:
        orderings = (ordering for query in self.query.all() for ordering in query.orderings)
        return bool(self.at_least) or any(ordering.is_negative for ordering in orderings)


def compile_rule(entry: RuleEntry, compiler: Compiler, shipped: Lists) -> Rule:
    """`shipped` has the lists that a shipped rule came with. Its examples are about those."""
    query, says = _query(entry, entry.id, compiler), entry.id if entry.says is None else entry.says
    for used in PLACEHOLDER.findall(says):
        require_known(used, fields_of(entry.when), "field", entry.place_of("says"))
        if entry.at_least:
            raise entry.fault("says", f"with `at_least` there may be no fact to give {used}")
    for followed in entry.follow:
        require_known(followed, compiler.lists, "list", entry.place_of("follow"))
    kinds = {each.condition.kind for each in query.all()}
    return Rule(
        id=entry.id,
        query=query,
        severity=entry.severity,
        category=entry.category,
        says=says,
        because=entry.because,
        examples=[
            _example(example, entry.when, kinds, fires)
            for fires, examples in ((True, entry.examples.fires), (False, entry.examples.quiet))
            for example in examples
        ],
        at_least=entry.at_least,
        at_most=entry.at_most,
        follows=tuple(str(path) for name in entry.follow for path in compiler.lists[name]),
        inconclusive=entry.inconclusive,
        example_lists={**shipped, **entry.examples.lists},
    )


def require_known(name: str, known: Collection[str], noun: str, place: FilePlace) -> None:
    if name not in known:
        raise place.fault(f"there is no {noun} {name}{suggestion(name, known)}")


def _query(entry: QueryEntry, rule: str, compiler: Compiler) -> Query:
    try:
        condition = compiler.compile(entry.when, entry.condition)
    except ConditionError as error:
        raise entry.fault("if", f"rule {rule}: {error}") from None
    orderings = []
    for order in ORDERS:
        if other := getattr(entry, order):
            for own, theirs in other.same.items():
                for used, kind in ((own, entry.when), (theirs, other.when)):
                    require_known(used, fields_of(kind), "field", other.place_of("same", own))
            orderings.append(Ordering(order, _query(other, rule, compiler), (*other.same.items(),)))
    return Query(condition, tuple(orderings))


def _example(example: ExampleEntry, own: str, kinds: set[str], fires: bool) -> Example:
    if (has_several := "facts" in example.as_written) and len(example.as_written) > 1:
        raise example.fault("facts", "an example with `facts` has no other key")
    facts = []
    for seq, given in enumerate(example.facts if has_several else [example], 1):
        named = [name for name in given.as_written if name != "process"]
        kind = named[0] if named else "process" if "process" in kinds else own
        if kind not in kinds:
            raise given.fault(kind, f"the rule is about no fact of the kind `{kind}`")
        if named[1:]:
            raise given.fault(named[1], "give several facts as a list, under `facts`")
        process = _fact(given.process, "process")
        fact = process if kind == "process" else _fact(getattr(given, kind), kind)
        facts.append((kind, Subject(fact, process, cited(seq))))
    return Example(fires, facts, str(example.place_of()))


def _fact(model: InputModel | None, kind: str) -> Any:
    given = {k: v for k, v in model.as_written.items() if v is not None} if model else {}
    implied = {a: given[b] for a, b in _IMPLIED if b in given and f"{kind}.{a}" in fields_of(kind)}
    return KINDS[kind](**implied | given)
