"""Reading a spec. Whatever is wrong with it is reported with its line."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from onlooker.errors import RuleError, UsageError
from onlooker.rules.conditions import suggestion
from onlooker.rules.yaml_entries import Entry, parse
from onlooker.text import read_text, with_line_feeds

CHECKS = ("payloads", "allocations", "heap", "goroutines", "errors", "contention", "paths")
_KEYS = (
    "package", "imports", "shared", "driver", "oracle", "setup", "teardown", "model", "entries",
    "state", "heap", "contention", "failures", "paths", "calls", "patience", "timeout",
    "processes", "skip",
)  # fmt: skip
_ENTRY_KEYS = (
    "input", "output", "generate", "call", "reference", "invariant", "allocations", "bytes",
)  # fmt: skip
_LARGEST = 128 << 10
_IMPORT_PATH = r"[A-Za-z0-9_][\w.~+-]*(?:/[\w~+-][\w.~+-]*)*"
_FUNCTION = re.compile(rf"(?:{_IMPORT_PATH}:)?(?:[^\W\d]\w*\.)?[^\W\d]\w*")


class Snippet(NamedTuple):
    """Some Go, and the line of the spec on which it starts."""

    text: str
    line: int

    def __bool__(self) -> bool:
        return bool(self.text)


@dataclass(frozen=True)
class EntryPoint:
    name: str
    input: Snippet
    output: Snippet
    generate: Snippet
    call: Snippet
    reference: Snippet
    invariant: Snippet
    allocations: int | None
    bytes: int | None


@dataclass(frozen=True)
class State:
    type: Snippet
    read: Snippet
    reference: Snippet
    invariant: Snippet


@dataclass(frozen=True)
class Spec:
    name: str
    """What messages from Go call the file."""
    text: str
    package: str
    imports: list[str]
    shared: Snippet
    driver: Snippet
    oracle: Snippet
    setup: Snippet
    teardown: Snippet
    model: Snippet
    entries: list[EntryPoint]
    state: State | None
    retained: int
    growth: int
    goroutines: int
    procs: list[int]
    failures: list[str]
    inside: list[str]
    through: list[str]
    calls: int
    patience: float
    timeout: float
    processes: bool
    skip: list[str]

    def skipped(self) -> dict[str, str]:
        """The checks that are not made, each with the reason."""
        reasons = dict.fromkeys(self.skip, "the spec skips it")
        if all(entry.allocations is None and entry.bytes is None for entry in self.entries):
            reasons["allocations"] = "the spec gives no budget"
        if not self.failures:
            reasons["errors"] = "the spec names no dependency"
        if not self.inside and not self.through:
            reasons["paths"] = "the spec names no function"
        return reasons


def load(path: Path) -> Spec:
    text = with_line_feeds(read_text(path, "spec"))
    if len(text.encode()) > _LARGEST:
        raise UsageError(f"the spec {path} is larger than {_LARGEST >> 10} KiB")
    try:
        top = parse(text, str(path))
        if not isinstance(top, Entry):
            raise UsageError(f"{path}:1: a spec is a mapping with `package` and `entries`")
        return _Reader(text).spec(top, re.sub(r"[^A-Za-z0-9_.-]", "_", path.name))
    except RuleError as error:
        raise UsageError(str(error)) from None


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._lines = text, text.split("\n")

    def spec(self, top: Entry, name: str) -> Spec:
        top.only(_KEYS, "a spec")
        package = top.text("package", of="the spec")
        if not re.fullmatch(_IMPORT_PATH, package, re.ASCII):
            raise top.error("package", "`package` must be an import path, as in example.com/pool")
        heap = _section(top, "heap", ("retained", "growth"))
        contention = _section(top, "contention", ("goroutines", "procs"))
        paths = _section(top, "paths", ("inside", "through"))
        entries = top.entry("entries")
        if not entries:
            raise top.error("entries", "the spec needs `entries`, with at least one entry point")
        state = self._state(top) if top.get("state") is not None else None
        if paths and not state:
            raise top.error("paths", "`paths` needs `state`, to tell what a change is")
        importable = re.compile(rf"(?:\w+ )?{_IMPORT_PATH}", re.ASCII).fullmatch
        spec = Spec(
            name=name,
            text=self._text,
            package=package,
            imports=_each(top, "imports", importable, "an import path"),
            shared=self._snippet(top, "shared"),
            driver=self._snippet(top, "driver"),
            oracle=self._snippet(top, "oracle"),
            setup=self._snippet(top, "setup"),
            teardown=self._snippet(top, "teardown"),
            model=self._snippet(top, "model"),
            entries=[self._entry(entries, key, state) for key in entries],
            state=state,
            retained=_bounded(heap, "retained", 256 << 10, 0, 1 << 40),
            growth=_bounded(heap, "growth", 0, 0, 1 << 40),
            goroutines=_bounded(contention, "goroutines", 32, 2, 4096),
            procs=_procs(contention),
            failures=top.texts("failures"),
            inside=_functions(paths, "inside", package),
            through=_functions(paths, "through", package),
            calls=_bounded(top, "calls", 1000, 20, 100_000),
            patience=_seconds(top, "patience", 3),
            timeout=_seconds(top, "timeout", 60),
            processes=top.flag("processes"),
            skip=_each(top, "skip", CHECKS[1:].__contains__, f"one of {', '.join(CHECKS[1:])}"),
        )
        _check_failures(spec, top)
        if spec.timeout < 2 * spec.patience:
            key = "timeout" if "timeout" in top else "patience"
            raise top.error(key, "`timeout` must be at least twice `patience`")
        return spec

    def _snippet(self, entry: Entry, key: str, needed_by: str = "") -> Snippet:
        if isinstance(entry.get(key), list | dict):
            raise entry.error(key, f"`{key}` must be Go: put it in quotes, or after a `|`")
        text, line = entry.text(key, ""), entry.lines.get(key, entry.line)
        if needed_by and not text:
            raise entry.error(key, f"{needed_by} needs `{key}`")
        first = self._lines[line - 1] if line <= len(self._lines) else ""
        return Snippet(text, line + bool(re.search(r":\s+[|>][\d+-]*\s*(#.*)?$", first)))

    def _entry(self, entries: Entry, name: object, state: State | None) -> EntryPoint:
        if not isinstance(name, str):
            raise entries.error(name, f"YAML reads an entry's name as {name}: put it in quotes")
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise entries.error(name, "an entry's name is made of letters, digits and dots")
        entry, what = _section(entries, name, _ENTRY_KEYS), f"the entry {name}"
        allocations = _bounded(entry, "allocations", -1, 0, 1 << 40)
        # AllocsPerRun rounds down, so it alone would let most of the calls allocate.
        size = _bounded(entry, "bytes", 0 if allocations == 0 else -1, 0, 1 << 40)
        point = EntryPoint(
            name=name,
            input=self._snippet(entry, "input") or Snippet("struct{}", entry.line),
            output=self._snippet(entry, "output") or Snippet("struct{}", entry.line),
            generate=self._snippet(entry, "generate", what if entry.get("input") else ""),
            call=self._snippet(entry, "call", what),
            reference=self._snippet(entry, "reference"),
            invariant=self._snippet(entry, "invariant"),
            allocations=allocations if allocations >= 0 else None,
            bytes=size if size >= 0 else None,
        )
        if not (point.reference or point.invariant or (state and state.invariant)):
            raise entries.error(name, f"{what} needs a `reference` or an `invariant`")
        if state and state.reference and not point.reference:
            raise entries.error(name, f"{what} needs a `reference`, since the state has one")
        return point

    def _state(self, top: Entry) -> State:
        state = _section(top, "state", ("type", "read", "reference", "invariant"))
        if state.get("reference") and not top.get("model"):
            raise state.error("reference", "the state's `reference` needs a `model` to read")
        return State(
            self._snippet(state, "type", "the state"),
            self._snippet(state, "read", "the state"),
            self._snippet(state, "reference"),
            self._snippet(state, "invariant"),
        )


def _section(parent: Entry, key: str, allowed: Iterable[str]) -> Entry:
    section = parent.entry(key)
    section.only(allowed, f"`{key}`")
    return section


def _each(entry: Entry, key: str, fits: Callable[[str], object], what: str) -> list[str]:
    for item in entry.texts(key):
        if not fits(item):
            raise entry.error(key, f"in `{key}`, {item!r} is not {what}")
    return entry.texts(key)


def _functions(paths: Entry, key: str, package: str) -> list[str]:
    names = _each(paths, key, _FUNCTION.fullmatch, "a Func or a Type.Method")
    return [name.removeprefix(f"{package}:") for name in names]


def _bounded(entry: Entry, key: str, default: int, least: int, most: int) -> int:
    value = entry.number(key, least)
    if value is not None and value > most:
        raise entry.error(key, f"`{key}` must be at most {most:,}")
    return default if value is None else value


def _seconds(entry: Entry, key: str, default: float) -> float:
    value = entry.get(key, default)
    if type(value) not in (int, float) or not 0.1 <= value <= 3600:
        raise entry.error(key, f"`{key}` must be from 0.1 to 3600 seconds")
    return float(value)


def _procs(contention: Entry) -> list[int]:
    procs = contention.get("procs", [1, 2, 4, 8])
    procs = procs if isinstance(procs, list) else [procs]
    if not procs or not all(type(each) is int and 1 <= each <= 128 for each in procs):
        raise contention.error("procs", "`procs` must be a list of numbers from 1 to 128")
    return procs


def _check_failures(spec: Spec, top: Entry) -> None:
    """A dependency that the spec never lets fail would count against every candidate."""
    code = [spec.driver, spec.setup, spec.teardown, *(entry.call for entry in spec.entries)]
    wired = re.findall(r'\binject\(\s*"([^"]*)"', "\n".join(snippet.text for snippet in code))
    for name in spec.failures:
        if name not in wired:
            cause = f'no code of the spec calls inject("{name}"){suggestion(name, wired)}'
            raise top.error("failures", cause)
