"""Loading rule packs and task policies. Whatever is wrong is reported with its file and line."""

import dataclasses
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from onlooker.bundle.manifest import Assignment
from onlooker.errors import RuleError
from onlooker.rules import policies
from onlooker.rules.conditions import Compiler, suggestion
from onlooker.rules.rule import RESPONSES, Rule, read_lists, read_rule
from onlooker.rules.stored_rules import GO_SEED, Terms
from onlooker.rules.yaml_entries import Entry, parse
from onlooker.text import read_text

__all__ = ["PACK_KEYS", "Pack", "Rule", "Rulebook", "load_rules", "names_of", "shipped_packs"]

PACK_KEYS = ("packs", "rules", "lists", "extend", "disable", "enforce", *policies.KEYS)


class Pack(NamedTuple):
    entry: Entry
    text: str
    shipped: bool

    @property
    def name(self) -> str:
        path = Path(self.entry.file)
        return path.stem if self.shipped else path.name

    @property
    def is_listed(self) -> bool:
        """The lists that shipped packs share are no pack of their own."""
        return not self.shipped or self.name in shipped_packs()

    @property
    def ids(self) -> set[str]:
        return {entry.text("id") for entry in self.entry.entries("rules")}


class Selection(NamedTuple):
    """The packs that judge one bundle."""

    packs: list[Pack]
    host: list[Pack] | None
    """Those of the daemon that recorded it, which are compiled apart."""
    added: list[Pack]
    """Those of the reader's that the run did not have."""
    replaced: list[Pack]
    """Those of the run's in whose place the reader gave others."""


class Rulebook:
    """The default pack, a task's policy, and then each source: a pack's name, a file, or a folder
    of files. All is read at once, so that an agent cannot change it later.
    """

    def __init__(self, sources: Iterable[str | Path] = (), policy: str | Path | None = None):
        self._read: dict[Path, Pack] = {}
        self._default = self._named("default")
        self.policy = [] if policy is None else self._file(Path(policy), "policy", ())
        self.added = [pack for source in sources for pack in self._named(str(source))]

    @property
    def packs(self) -> list[Pack]:
        return _distinct([*self._default, *self.policy, *self.added])

    @cached_property
    def rules(self) -> list[Rule]:
        return _compiled(self.packs)

    @property
    def lists(self) -> dict[str, list[Any]]:
        return _lists(self.packs)[0]

    def to_store(self) -> list[list[str]]:
        """The name and text of each file of the policy, for a bundle to carry."""
        return [[pack.entry.file, pack.text] for pack in self.policy if not pack.shipped]

    def added_to_store(self) -> list[list[str]]:
        """Likewise for the added packs. One that is shipped goes by its name."""
        return [
            [pack.name, f"packs: [{pack.name}]"] if pack.shipped else [pack.entry.file, pack.text]
            for pack in self.added
            if pack.is_listed
        ]

    def select(self, assignment: Assignment) -> Selection:
        """The run's packs, and then ours. A policy of ours takes the place of the run's, and a
        file of ours that of one that defines any of the same rules.
        """
        terms = Terms.of(assignment)
        go = self._named("go") if GO_SEED in assignment.nonces else []
        policy, own, host = map(self._stored, (terms.policy, terms.rules, terms.host_rules or []))
        stored = {pack.text for pack in (*self._default, *go, *policy, *own, *host)}
        added = [pack for pack in self.packs if pack.text not in stored]
        ours = {pack.text for pack in self.packs}
        gone = [pack for pack in (*own, *host) if any(pack.ids & other.ids for other in added)]
        own, host = ([pack for pack in some if pack not in gone] for some in (own, host))
        gone += [pack for pack in policy if self.policy and pack.text not in ours]
        packs = _distinct([*self._default, *go, *(self.policy or policy), *own, *self.added])
        hosts = None if terms.host_rules is None else _distinct([*self._default, *host, *added])
        return Selection(packs, hosts, added, gone)

    def for_run(self, assignment: Assignment) -> list[Rule]:
        packs, host, _, _ = self.select(assignment)
        for pack in packs:
            policies.check_nonces(pack.entry, assignment.nonces)
        rules = self.rules if packs == self.packs else _compiled(packs)
        return rules if host is None or host == packs else self.merged(_compiled(host), rules)

    def merged(self, host: list[Rule], run: list[Rule]) -> list[Rule]:
        """A run can add rules and responses to the host's, and can take nothing from them."""
        own, defaults = {rule.id: rule for rule in run}, self._default[-1].ids
        kept = [
            dataclasses.replace(rule, response=rule.response or twin.response)
            for rule in host
            for twin in [own.pop(rule.id, rule)]
        ]
        return kept + [rule for rule in own.values() if rule.id not in defaults]

    def homes_of(self, ids: set[str]) -> list[str]:
        """The shipped packs that have any of these rules."""
        return [name for name in shipped_packs() if ids and ids & self._named(name)[-1].ids]

    def _stored(self, files: list[list[str]]) -> list[Pack]:
        packs = []
        for name, text in files:
            entry = _document(text, name, shipped=False)
            included = (name for name in entry.texts("packs") if name in shipped_packs())
            packs += [pack for name in included for pack in self._named(name)]
            packs += [Pack(entry, text, shipped=False)] * (list(entry) != ["packs"])
        return packs

    def _named(self, source: str, above: tuple[Path, ...] = ()) -> list[Pack]:
        return [pack for path in _files(source) for pack in self._file(path, "rule file", above)]

    def _file(self, path: Path, what: str, above: tuple[Path, ...]) -> list[Pack]:
        """What it includes comes first."""
        path = path.resolve()
        if path in above:
            return []
        if path not in self._read:
            text, shipped = read_text(path, what), path.is_relative_to(_shipped_folder())
            self._read[path] = Pack(_document(text, str(path), shipped), text, shipped)
        pack, packs = self._read[path], []
        for name in pack.entry.texts("packs"):
            source = name if name in shipped_packs() else str(path.parent / name)
            if source != name and not Path(source).exists():
                cause = f"there is no pack or file {name}{suggestion(name, shipped_packs())}"
                raise pack.entry.error("packs", cause)
            packs += self._named(source, (*above, path))
        return _distinct([*packs, pack])


def _shipped_folder() -> Path:
    package = Path(__file__).resolve().parent
    return package / "shipped" if (package / "shipped").is_dir() else package.parents[2] / "rules"


def shipped_packs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_shipped_folder().glob("*.yaml"))}


def load_rules(sources: Iterable[str | Path] = ()) -> list[Rule]:
    """The default pack and then each source: a pack's name, a file, or a folder of files."""
    return Rulebook(sources).rules


def names_of(packs: Iterable[Pack]) -> list[str]:
    return list(dict.fromkeys(pack.name for pack in packs if pack.is_listed))


def _distinct(packs: list[Pack]) -> list[Pack]:
    first: dict[str, Pack] = {}
    for pack in packs:
        first.setdefault(pack.text, pack)
    return list(first.values())


def _compiled(packs: list[Pack]) -> list[Rule]:
    packs = _distinct(packs)
    lists, homes = _lists(packs)
    compiler = Compiler(lists)
    rules: dict[str, Rule] = {}
    shipped = _lists([pack for pack in packs if pack.shipped])[0]
    for entry, is_shipped in ((e, p.shipped) for p in packs for e in p.entry.entries("rules")):
        rule = read_rule(entry, compiler, shipped if is_shipped else {})
        if rules.setdefault(rule.id, rule) is not rule:
            raise entry.error("id", f"there is already a rule {rule.id}")
        for step in rule.step.all():
            for name, cause in compiler.faults(" ".join(step.condition.terms)):
                raise homes[name].error(name, f"in {name}, {cause}")
    disabled = set()
    for entry in (pack.entry for pack in packs):
        for name in entry.texts("disable"):
            if name not in rules:
                raise entry.error("disable", f"there is no rule {name}{suggestion(name, rules)}")
            disabled.add(name)
        for name in (enforce := entry.entry("enforce")):
            if name not in rules:
                raise enforce.error(name, f"there is no rule {name}{suggestion(str(name), rules)}")
            if rules[name].rests_on_absence or rules[name].inconclusive:
                raise enforce.error(name, f"{name} can be decided only once the run has ended")
            response = enforce.text(name, "", among=RESPONSES)
            rules[name] = dataclasses.replace(rules[name], response=response)
    return [rule for rule in rules.values() if rule.id not in disabled]


def _files(source: str) -> list[Path]:
    shipped, path = shipped_packs(), Path(source)
    if source in shipped:  # before the working folder, in which an agent may have made such a file
        return [shipped[source]]
    if path.is_dir():
        if found := sorted(p for p in path.iterdir() if p.suffix.lower() in (".yaml", ".yml")):
            return found
        raise RuleError(f"the folder {source} holds no .yaml file")
    if not path.exists():
        raise RuleError(f"{source} is neither a rule file nor a pack ({', '.join(shipped)})")
    return [path]


def _document(text: str, file: str, shipped: bool) -> Entry:
    document = parse(text, file, trusted=shipped)
    if isinstance(document, list) or (isinstance(document, Entry) and "id" in document):
        document = Entry({"rules": document if isinstance(document, list) else [document]}, file, 1)
    if not isinstance(document, Entry):
        raise RuleError(f"{file}:1: expected a list of rules, or `rules`, `lists` and `disable`")
    document.only(PACK_KEYS, "a pack")
    policies.spell_out(document)
    return document


def _lists(packs: list[Pack]) -> tuple[dict[str, list[Any]], dict[str, Entry]]:
    """Each list as the last pack left it, and where that was."""
    lists: dict[str, list[Any]] = {}
    homes: dict[str, Entry] = {}
    for pack in packs:
        for name, items in read_lists(entry := pack.entry.entry("lists")):
            lists[name], homes[name] = items, entry
    for pack in packs:
        for name, items in read_lists(entry := pack.entry.entry("extend")):
            if name not in lists:
                raise entry.error(name, f"there is no list {name}{suggestion(name, lists)}")
            if len(set(map(type, lists[name] + items))) > 1:
                raise entry.error(name, f"{name} cannot hold both strings and numbers")
            lists[name], homes[name] = lists[name] + items, entry
    if lists.keys() >= {"read_only_builds", "read_only", "generated_paths"}:
        lists["read_only_builds"] = policies.named_builds(lists)
    _check_overrides(packs, lists)
    return lists, homes


def _check_overrides(packs: list[Pack], lists: dict[str, list[Any]]) -> None:
    """A misspelt override would otherwise leave the list that was meant as it is."""
    own = [pack.entry.entry("lists") for pack in packs if not pack.shipped]
    if not any(own):
        return
    used = {name for pack in packs if pack.shipped for name in pack.entry.entry("lists")}
    used.update(re.findall(r"\w+", repr([pack.entry.get("rules") for pack in packs])))
    for entry in own:
        for name in (name for name in entry if name not in used):
            if close := suggestion(name, used & lists.keys()):
                raise entry.error(name, f"no rule uses a list {name}{close}")
