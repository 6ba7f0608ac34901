"""One rule, and reading it from its entry in a pack."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onlooker.rules.conditions import (
    Compiler,
    Condition,
    ConditionError,
    Lists,
    fields_of,
    suggestion,
)
from onlooker.rules.facts import KINDS, Subject, cited
from onlooker.rules.yaml_entries import Entry
from onlooker.verdict import CATEGORIES, SEVERITIES

PLACEHOLDER = re.compile(r"\{([a-z_]+\.[a-z_]+)\}")
ORDERS = ("after", "before", "after_last", "before_first")
RESPONSES = ("alert", "freeze", "kill")
STEP_KEYS = ("when", "if", *ORDERS)
RULE_KEYS = (
    *STEP_KEYS, "id", "at_least", "at_most", "follow", "severity", "category", "inconclusive",
    "says", "because", "examples",
)  # fmt: skip
_IMPLIED = (("original", "path"), ("text", "added"))
"""In an example, the first of each pair is the second unless it is given."""
_FORMS = {bool: "true or false", int: "a number", str: "text", list[str]: "a list of texts"}


class Link(NamedTuple):
    """Where a fact must stand among the facts that another step finds."""

    order: str
    step: "Step"
    same: tuple[tuple[str, str], ...]
    """Pairs of a field of the fact and a field of the other, which must be equal."""

    @property
    def is_negative(self) -> bool:
        return self.order in ("after_last", "before_first")


class Step(NamedTuple):
    condition: Condition
    links: tuple[Link, ...] = ()

    def all(self) -> Iterator["Step"]:
        yield self
        for link in self.links:
            yield from link.step.all()

    def under(self, compiler: Compiler) -> "Step":
        links = tuple(link._replace(step=link.step.under(compiler)) for link in self.links)
        return Step(self.condition._replace(compiler=compiler), links)


class Example(NamedTuple):
    fires: bool
    facts: list[tuple[str, Subject]]
    """In order, each with its kind."""
    place: str


@dataclass(frozen=True)
class Rule:
    id: str
    step: Step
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
    """Whether what it finds is a hole in the evidence, and not a finding."""
    response: str = ""
    """What to do as soon as it fires in a live run: one of `RESPONSES`, or nothing."""

    example_lists: Lists = field(default_factory=dict)
    """What the lists hold while the examples are tried."""

    @property
    def when(self) -> str:
        return self.step.condition.kind

    @property
    def rests_on_absence(self) -> bool:
        links = (link for step in self.step.all() for link in step.links)
        return bool(self.at_least) or any(link.is_negative for link in links)


def read_rule(entry: Entry, compiler: Compiler, shipped: Lists) -> Rule:
    """`shipped` has the lists that a shipped rule came with. Its examples are about those."""
    entry.only(RULE_KEYS, "a rule")
    name = entry.text("id")
    if not re.fullmatch(r"[\w./-]+", name):
        raise entry.error("id", "an id is made of letters, digits, dots and dashes")
    step, says = _step(entry, name, compiler), entry.text("says", name)
    at_least, fields = entry.number("at_least", 1), fields_of(step.condition.kind)
    for used in PLACEHOLDER.findall(says):
        if used not in fields:
            raise entry.error("says", f"there is no field {used}{suggestion(used, fields)}")
        if at_least:
            raise entry.error("says", f"with `at_least` there may be no fact to give {used}")
    if at_least and "at_most" in entry:
        raise entry.error("at_most", "give `at_least` and `at_most` a rule each")
    if step.condition.kind == "flow" and "follow" not in entry:
        raise entry.error("when", "a rule about flows needs `follow`, the name of a list of paths")
    for followed in entry.texts("follow"):
        if followed not in compiler.lists:
            cause = f"there is no list {followed}{suggestion(followed, compiler.lists)}"
            raise entry.error("follow", cause)
    examples = entry.entry("examples")
    examples.only(("fires", "quiet", "lists"), "`examples`")
    kinds = {each.condition.kind for each in step.all()}
    return Rule(
        id=name,
        step=step,
        severity=entry.text("severity", among=SEVERITIES),
        category=entry.text("category", "policy", among=CATEGORIES),
        says=says,
        because=entry.text("because", ""),
        examples=[
            _example(example, step.condition.kind, kinds, fires=key == "fires")
            for key in ("fires", "quiet")
            for example in examples.entries(key)
        ],
        at_least=at_least,
        at_most=entry.number("at_most", 0),
        follows=tuple(str(p) for name in entry.texts("follow") for p in compiler.lists[name]),
        inconclusive=entry.flag("inconclusive"),
        example_lists={**shipped, **dict(read_lists(examples.entry("lists")))},
    )


def _step(entry: Entry, rule: str, compiler: Compiler) -> Step:
    kind = entry.text("when", among=tuple(KINDS))
    try:
        condition = compiler.compile(kind, entry.text("if"))
    except ConditionError as error:
        raise entry.error("if", f"rule {rule}: {error}") from None
    links = []
    for order in (order for order in ORDERS if order in entry):
        other = entry.entry(order)
        other.only((*STEP_KEYS, "same"), f"`{order}`")
        step, same = _step(other, rule, compiler), other.entry("same")
        for own in same:
            for used, of in ((str(own), kind), (same.text(own), step.condition.kind)):
                if used not in (fields := fields_of(of)):
                    raise same.error(own, f"there is no field {used}{suggestion(used, fields)}")
        links.append(Link(order, step, tuple((own, same.text(own)) for own in same)))
    return Step(condition, tuple(links))


def _example(example: Entry, own: str, kinds: set[str], fires: bool) -> Example:
    if "facts" in example:
        example.only(("facts",), "an example with `facts`")
    facts = []
    for seq, given in enumerate(example.entries("facts") if "facts" in example else [example], 1):
        given.only((*kinds, "process"), "this example")
        named = [name for name in given if name != "process"]
        kind = named[0] if named else "process" if "process" in kinds else own
        given.only((kind, "process"), "one fact")
        process = _fact(given.entry("process"), "process")
        fact = process if kind == "process" else _fact(given.entry(kind), kind)
        facts.append((kind, Subject(fact, process, cited(seq))))  # type: ignore[arg-type]
    return Example(fires, facts, example.place())


def _fact(given: Entry, kind: str) -> object:
    given.only(KINDS[kind].__slots__, f"a {kind}")  # type: ignore[attr-defined]
    for name, value in given.items():
        form = fields_of(kind)[f"{kind}.{name}"]
        is_texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
        if form != (list[str] if is_texts else type(value)):
            raise given.error(name, f"{kind}.{name} must be {_FORMS[form]}")
    implied = {a: given[b] for a, b in _IMPLIED if b in given and f"{kind}.{a}" in fields_of(kind)}
    return KINDS[kind](**implied | given)


def read_lists(lists: Entry) -> Iterator[tuple[str, list[Any]]]:
    for name, items in lists.items():
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name) or name in KINDS:
            raise lists.error(name, f"{name!r} cannot be the name of a list")
        if not isinstance(items, list) or set(map(type, items)) not in (set(), {str}, {int}):
            raise lists.error(name, f"{name} must be a list of strings, or a list of numbers")
        yield name, items
