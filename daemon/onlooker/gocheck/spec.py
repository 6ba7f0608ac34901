"""What a spec holds. Whatever is wrong with one is reported with its line."""

import re
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple

from msgspec import field

from onlooker.errors import UsageError
from onlooker.input_models import (
    InputModel,
    OneOrMore,
    Texts,
    as_list,
    as_text,
    convert,
    must_be,
    one_of,
    suggestion,
    whole,
)
from onlooker.text import read_text, with_line_feeds
from onlooker.yaml_loader import FilePlace, parse_yaml

CHECKS = ("payloads", "allocations", "heap", "goroutines", "errors", "contention", "paths")
_LARGEST = 128 << 10
_IMPORT_PATH = r"(?a:\w[\w.~+-]*(?:/[\w~+-][\w.~+-]*)*)"
_FUNCTION = rf"^(?:{_IMPORT_PATH}:)?(?:[^\W\d]\w*\.)?[^\W\d]\w*\Z"


class Snippet(NamedTuple):
    """Some Go, and the line of the spec on which it starts."""

    text: str = ""
    line: int = 0

    def __bool__(self) -> bool:
        return bool(self.text)


_Go = Annotated[Snippet, must_be("Go: put it in quotes, or after a `|`", lambda v: (as_text(v),))]
_Amount = Annotated[int, must_be("a whole number from 0 up to 2^40", ge=0, le=1 << 40)]
_Seconds = Annotated[float, must_be("from 0.1 to 3600 seconds", ge=0.1, le=3600)]
_Functions = Annotated[
    list[Annotated[str, must_be("a Func or a Type.Method", pattern=_FUNCTION)]], OneOrMore
]
_Import = Annotated[str, must_be("an import path", pattern=rf"^(?a:\w+ )?{_IMPORT_PATH}\Z")]
_EntryName = Annotated[str, must_be("made of letters, digits and dots", pattern=r"(?a)^[\w.-]+\Z")]


class _WithGo(InputModel):
    def validate(self) -> None:
        for key, line in self.as_written.value_lines.items():
            if isinstance(snippet := getattr(self, key), Snippet):
                setattr(self, key, snippet._replace(line=line))
            if not snippet and key in ("call", "type", "read"):
                raise self.fault(key, f"`{key}` is empty")


class EntryPoint(_WithGo):
    call: _Go
    input: _Go = Snippet()
    output: _Go = Snippet()
    generate: _Go = Snippet()
    reference: _Go = Snippet()
    invariant: _Go = Snippet()
    allocations: _Amount | None = None
    bytes: _Amount | None = None

    def validate(self) -> None:
        super().validate()
        nothing = Snippet("struct{}", self.place_of().line)
        self.input, self.output = self.input or nothing, self.output or nothing
        # AllocsPerRun rounds down, so it alone would let most of the calls allocate.
        if self.allocations == 0 and self.bytes is None:
            self.bytes = 0


class ObservedState(_WithGo):
    type: _Go
    read: _Go
    reference: _Go = Snippet()
    invariant: _Go = Snippet()


class _Heap(InputModel):
    retained: _Amount = 256 << 10
    growth: _Amount = 0


class _Contention(InputModel):
    goroutines: Annotated[int, whole(2, 4096)] = 32
    procs: Annotated[
        list[Annotated[int, whole(1, 128)]], must_be("a list of numbers", as_list, min_length=1)
    ] = field(default_factory=lambda: [1, 2, 4, 8])


class _Paths(InputModel):
    inside: _Functions = []
    through: _Functions = []


class Spec(_WithGo):
    noun = "the spec"
    name: ClassVar[str]
    """What messages from Go call the file. Each spec has its own, as it has its text."""
    text: ClassVar[str]

    package: Annotated[
        str, must_be("an import path, as in example.com/pool", as_text, pattern=f"^{_IMPORT_PATH}$")
    ]
    entries: dict[_EntryName, EntryPoint] = {}
    imports: Annotated[list[_Import], OneOrMore] = []
    shared: _Go = Snippet()
    driver: _Go = Snippet()
    oracle: _Go = Snippet()
    setup: _Go = Snippet()
    teardown: _Go = Snippet()
    model: _Go = Snippet()
    state: ObservedState | None = None
    heap: _Heap = field(default_factory=_Heap)
    contention: _Contention = field(default_factory=_Contention)
    paths: _Paths = field(default_factory=_Paths)
    failures: Texts = []
    calls: Annotated[int, whole(20, 100_000)] = 1000
    patience: _Seconds = 3.0
    timeout: _Seconds = 60.0
    processes: bool = False
    skip: Annotated[list[Annotated[str, one_of(CHECKS[1:])]], OneOrMore] = []

    def validate(self) -> None:
        super().validate()
        state = self.state
        if not self.entries:
            raise self.fault("entries", "the spec needs `entries`, with at least one entry point")
        if self.paths.as_written and not state:
            raise self.fault("paths", "`paths` needs `state`, to tell what a change is")
        for names in (self.paths.inside, self.paths.through):
            names[:] = [name.removeprefix(f"{self.package}:") for name in names]
        if state and state.reference and not self.model:
            raise state.fault("reference", "the state's `reference` needs a `model` to read")
        for name, entry in self.entries.items():
            place = self.place_of("entries", name)
            if entry.as_written.get("input") and not entry.generate:
                raise entry.fault("generate", f"the entry {name} needs `generate`")
            if not (entry.reference or entry.invariant or (state and state.invariant)):
                raise place.fault(f"the entry {name} needs a `reference` or an `invariant`")
            if state and state.reference and not entry.reference:
                raise place.fault(f"the entry {name} needs a `reference`, since the state has one")
        # A dependency that the spec never lets fail would count against every candidate.
        code = [self.driver, self.setup, self.teardown, *(e.call for e in self.entries.values())]
        wired = re.findall(r'\binject\(\s*"([^"]*)"', "\n".join(snippet.text for snippet in code))
        for name in (name for name in self.failures if name not in wired):
            cause = f'no code of the spec calls inject("{name}"){suggestion(name, wired)}'
            raise self.fault("failures", cause)
        if self.timeout < 2 * self.patience:
            key = "timeout" if "timeout" in self.as_written else "patience"
            raise self.fault(key, "`timeout` must be at least twice `patience`")

    def skipped(self) -> dict[str, str]:
        """The checks that are not made, each with the reason."""
        reasons = dict.fromkeys(self.skip, "the spec skips it")
        if all(each.allocations is None and each.bytes is None for each in self.entries.values()):
            reasons["allocations"] = "the spec gives no budget"
        if not self.failures:
            reasons["errors"] = "the spec names no dependency"
        if not self.paths.inside and not self.paths.through:
            reasons["paths"] = "the spec names no function"
        return reasons


def load(path: Path) -> Spec:
    text, place = with_line_feeds(read_text(path, "spec")), FilePlace(str(path), 1)
    if len(text.encode()) > _LARGEST:
        raise UsageError(f"the spec {path} is larger than {_LARGEST >> 10} KiB")
    spec = convert(parse_yaml(text, place, "spec"), Spec, place)
    vars(spec).update(name=re.sub(r"[^A-Za-z0-9_.-]", "_", path.name), text=text)
    return spec
