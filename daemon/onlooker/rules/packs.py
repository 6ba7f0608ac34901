"""Loading rule packs and task policies. Whatever is wrong is reported with its file and line."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from onlooker.bundle.manifest import Assignment
from onlooker.checkers import checkers_of
from onlooker.errors import RuleError
from onlooker.input_models import suggestion
from onlooker.rules import policies
from onlooker.rules.conditions import Compiler
from onlooker.rules.pack_file import PackFile, parse_pack
from onlooker.rules.rule import Rule, compile_rule, require_known
from onlooker.rules.stored_rules import StoredRules
from onlooker.text import read_text
from onlooker.yaml_loader import FilePlace

__all__ = ["Pack", "Rule", "RuleSet", "load_rules", "names_of", "shipped_packs"]

_KEPT = 32
"""Runs of one task carry the same rules, which take longer to read and compile than to apply."""


@dataclass(frozen=True)
class Pack:
    file: str
    text: str
    shipped: bool
    content: PackFile = field(compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process gets the text, and reads it itself."""
        return _pack, (self.file, self.text, self.shipped)

    @property
    def name(self) -> str:
        return Path(self.file).stem if self.shipped else Path(self.file).name

    @property
    def is_listed(self) -> bool:
        """The lists that shipped packs share are no pack of their own."""
        return not self.shipped or self.name in shipped_packs()

    @property
    def ids(self) -> set[str]:
        return {rule.id for rule in self.content.rules}


class Selection(NamedTuple):
    """The packs that judge one bundle."""

    packs: list[Pack]
    host: list[Pack] | None
    """Those of the daemon that recorded it, which are compiled apart."""
    added: list[Pack]
    """Those of the reader's that the run did not have."""
    replaced: list[Pack]
    """Those of the run's in whose place the reader gave others."""


class RuleSet:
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
        return [*_compiled(*self.packs)]

    @property
    def lists(self) -> dict[str, list[Any]]:
        return _lists(self.packs)[0]

    def to_store(self) -> list[list[str]]:
        """The name and text of each file of the policy, for a bundle to carry."""
        return [[pack.file, pack.text] for pack in self.policy if not pack.shipped]

    def added_to_store(self) -> list[list[str]]:
        """Likewise for the added packs. One that is shipped goes by its name."""
        return [
            [pack.name, f"packs: [{pack.name}]"] if pack.shipped else [pack.file, pack.text]
            for pack in self.added
            if pack.is_listed
        ]

    def select(self, assignment: Assignment) -> Selection:
        """The run's packs, and then ours. A policy of ours takes the place of the run's, and a
        file of ours that of one that defines any of the same rules.
        """
        terms = StoredRules.of(assignment)
        checker = [pack for name in checkers_of(assignment.nonces) for pack in self._named(name)]
        policy, own, host = map(self._stored, (terms.policy, terms.rules, terms.host_rules or []))
        stored = {pack.text for pack in (*self._default, *checker, *policy, *own, *host)}
        added = [pack for pack in self.packs if pack.text not in stored]
        ours = {pack.text for pack in self.packs}
        gone = [pack for pack in (*own, *host) if any(pack.ids & other.ids for other in added)]
        own, host = ([pack for pack in some if pack not in gone] for some in (own, host))
        gone += [pack for pack in policy if self.policy and pack.text not in ours]
        packs = _distinct([*self._default, *checker, *(self.policy or policy), *own, *self.added])
        hosts = None if terms.host_rules is None else _distinct([*self._default, *host, *added])
        return Selection(packs, hosts, added, gone)

    def for_run(self, assignment: Assignment) -> list[Rule]:
        packs, host, _, _ = self.select(assignment)
        # A misspelt nonce would otherwise be held against the agent.
        for duty in (duty for pack in packs for duty in pack.content.must if duty.nonce):
            if duty.nonce not in assignment.nonces:
                hint = suggestion(duty.nonce, assignment.nonces)
                raise duty.fault("nonce", f"the run has no nonce {duty.nonce}{hint}")
        rules = [*_compiled(*packs)]
        return rules if host is None else self.merged([*_compiled(*host)], rules)

    def merged(self, host: list[Rule], run: list[Rule]) -> list[Rule]:
        """A run can add rules and responses to the host's, and can take nothing from them."""
        own, defaults = {rule.id: rule for rule in run}, self._default[-1].ids
        kept = [
            dataclasses.replace(rule, response=rule.response or twin.response)
            for rule in host
            for twin in [own.pop(rule.id, rule)]
        ]
        return kept + [rule for rule in own.values() if rule.id not in defaults]

    def packs_with(self, ids: set[str]) -> list[str]:
        """The shipped packs that have any of these rules."""
        return [name for name in shipped_packs() if ids and ids & self._named(name)[-1].ids]

    def _stored(self, files: list[list[str]]) -> list[Pack]:
        packs = []
        for name, text in files:
            content = (pack := _pack(name, text, False)).content
            included = (name for name in content.packs if name in shipped_packs())
            packs += [pack for name in included for pack in self._named(name)]
            packs += [pack] * (list(content.as_written) != ["packs"])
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
            self._read[path] = _pack(str(path), text, shipped)
        pack, packs = self._read[path], []
        for name in pack.content.packs:
            source = name if name in shipped_packs() else str(path.parent / name)
            if source != name and not Path(source).exists():
                cause = f"there is no pack or file {name}{suggestion(name, shipped_packs())}"
                raise pack.content.fault("packs", cause)
            packs += self._named(source, (*above, path))
        return _distinct([*packs, pack])


def _shipped_folder() -> Path:
    package = Path(__file__).resolve().parent
    return package / "shipped" if (package / "shipped").is_dir() else package.parents[2] / "rules"


@cache
def shipped_packs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_shipped_folder().glob("*.yaml"))}


def load_rules(sources: Iterable[str | Path] = ()) -> list[Rule]:
    """The default pack and then each source: a pack's name, a file, or a folder of files."""
    return RuleSet(sources).rules


def names_of(packs: Iterable[Pack]) -> list[str]:
    return list(dict.fromkeys(pack.name for pack in packs if pack.is_listed))


def _distinct(packs: list[Pack]) -> list[Pack]:
    first: dict[str, Pack] = {}
    for pack in packs:
        first.setdefault(pack.text, pack)
    return list(first.values())


@lru_cache(maxsize=2 * _KEPT)
def _pack(file: str, text: str, shipped: bool) -> Pack:
    policies.spell_out(content := parse_pack(text, file, trusted=shipped))
    return Pack(file, text, shipped, content)


@lru_cache(maxsize=_KEPT)
def _compiled(*packs: Pack) -> tuple[Rule, ...]:
    lists, places = _lists(packs)
    compiler = Compiler(lists)
    rules: dict[str, Rule] = {}
    shipped = _lists([pack for pack in packs if pack.shipped])[0]
    for entry, is_shipped in ((e, pack.shipped) for pack in packs for e in pack.content.rules):
        rule = compile_rule(entry, compiler, shipped if is_shipped else {})
        if rules.setdefault(rule.id, rule) is not rule:
            raise entry.fault("id", f"there is already a rule {rule.id}")
        for query in rule.query.all():
            for name, cause in compiler.faults(" ".join(query.condition.terms)):
                raise places[name].fault(f"in {name}, {cause}")
    for content in (pack.content for pack in packs):
        for name in content.disable:
            require_known(name, rules, "rule", content.place_of("disable"))
        for name, response in content.enforce.items():
            require_known(name, rules, "rule", place := content.place_of("enforce", name))
            if rules[name].rests_on_absence or rules[name].inconclusive:
                raise place.fault(f"{name} can be decided only once the run has ended")
            rules[name] = dataclasses.replace(rules[name], response=response)
    disabled = {name for pack in packs for name in pack.content.disable}
    return tuple(rule for rule in rules.values() if rule.id not in disabled)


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


def _lists(packs: Sequence[Pack]) -> tuple[dict[str, list[Any]], dict[str, FilePlace]]:
    """Each list as the last pack left it, and where that was."""
    lists: dict[str, list[Any]] = {}
    places: dict[str, FilePlace] = {}
    for content in (pack.content for pack in packs):
        lists |= content.lists
        places |= {name: content.place_of("lists", name) for name in content.lists}
    for content in (pack.content for pack in packs):
        for name, items in content.extend.items():
            require_known(name, lists, "list", place := content.place_of("extend", name))
            if len(set(map(type, lists[name] + items))) > 1:
                raise place.fault(f"{name} cannot hold both strings and numbers")
            lists[name], places[name] = lists[name] + items, place
    if lists.keys() >= {"read_only_builds", "read_only", "generated_paths"}:
        lists["read_only_builds"] = policies.named_builds(lists)
    _check_overrides(packs, lists)
    return lists, places


def _check_overrides(packs: Sequence[Pack], lists: dict[str, list[Any]]) -> None:
    """A misspelt override would otherwise leave the list that was meant as it is."""
    if not (own := [pack.content for pack in packs if not pack.shipped and pack.content.lists]):
        return
    used = {name for pack in packs if pack.shipped for name in pack.content.lists}
    rules = [rule.as_written for pack in packs for rule in pack.content.rules]
    used.update(re.findall(r"\w+", repr(rules)))
    for content in own:
        for name in (name for name in content.lists if name not in used):
            if close := suggestion(name, used & lists.keys()):
                raise content.place_of("lists", name).fault(f"no rule uses a list {name}{close}")
