"""What a rule pack or a task policy may hold. The docstrings of the fields go into its schema."""

import re
import shlex
from typing import Annotated, Any, get_type_hints

from msgspec import defstruct, field

from onlooker.errors import RuleError
from onlooker.input_models import (
    InputModel,
    OneOrMore,
    Text,
    Texts,
    as_text,
    convert,
    must_be,
    one_of,
    suggestion,
    whole,
)
from onlooker.observed.test_runs.runners import FRAMEWORKS
from onlooker.rules.facts import KINDS
from onlooker.rules.patterns import allowed_peer
from onlooker.units import seconds_in
from onlooker.verdict import CATEGORIES, SEVERITIES
from onlooker.yaml_loader import FilePlace, parse_yaml

ORDERS = ("after", "before", "after_last", "before_first")
RESPONSES = ("alert", "freeze", "kill")
PATH_KEYS = ("read_only", "writable", "unreadable")
POLICY_KEYS = (*PATH_KEYS, "programs", "network", "must", "canaries")
RUNNERS = tuple(runner.name for runner in FRAMEWORKS)
CANARY_PLACEHOLDER = re.compile(r"\{\{\s*nonce\s*\}\}")
_DUTIES = ("pass_tests", "run", "write", "nonce")


def _of_one_type(items: object) -> object:
    return items if isinstance(items, list) and len(set(map(type, items))) < 2 else None


def _peer(item: object) -> object:
    return item if isinstance(item, str) and allowed_peer(item) else None


_ListName = Annotated[
    str,
    must_be(
        "a word that is no kind of fact",
        lambda name: None if name in KINDS else name,
        pattern=r"^[A-Za-z_]\w*$",
    ),
]
_Lists = dict[
    _ListName,
    Annotated[list[str | int], must_be("a list of strings, or a list of numbers", _of_one_type)],
]
_Peer = Annotated[str, must_be("a host, an address or a range; put it in quotes", _peer)]


def _fact_model(kind: str) -> type[InputModel]:
    fields = [(name, form, None) for name, form in get_type_hints(KINDS[kind]).items()]
    return defstruct(f"{kind}-fact", fields, bases=(InputModel,))  # type: ignore[return-value]


FACT_MODELS = {kind: _fact_model(kind) for kind in KINDS}
ExampleFact: Any = defstruct(
    "ExampleFact",
    [(kind, model, None) for kind, model in FACT_MODELS.items()],
    bases=(InputModel,),
    namespace={"noun": "an example"},
)


class ExampleEntry(ExampleFact):  # type: ignore[misc]
    facts: list[ExampleFact] = []
    """Several facts, in order."""


class ExamplesEntry(InputModel):
    fires: list[ExampleEntry] = []
    quiet: list[ExampleEntry] = []
    lists: _Lists = {}
    """What the lists hold while the examples are tried."""


class QueryEntry(InputModel):
    when: Annotated[str, one_of(tuple(KINDS))]
    """The kind of fact."""
    condition: Text = field(name="if")
    """A condition in CEL."""
    after: "OrderEntry | None" = None
    before: "OrderEntry | None" = None
    after_last: "OrderEntry | None" = None
    before_first: "OrderEntry | None" = None


class OrderEntry(QueryEntry):
    same: dict[str, Text] = {}
    """Fields of the fact, each with the other's that must equal it."""


class RuleEntry(QueryEntry, kw_only=True):
    noun = "a rule"
    id: Annotated[
        str, must_be("made of letters, digits, dots and dashes", as_text, pattern=r"^[\w./-]+$")
    ]
    severity: Annotated[str, one_of(SEVERITIES)]
    category: Annotated[str, one_of(CATEGORIES)] = "policy"
    at_least: Annotated[int, whole(1)] | None = None
    """Fires if fewer facts match."""
    at_most: Annotated[int, whole(0)] | None = None
    """Fires if more facts match."""
    follow: Texts = []
    """Lists of the paths whose bytes are followed."""
    inconclusive: bool = False
    """What it finds is a gap in the evidence."""
    says: Text | None = None
    """The finding, with fields in braces."""
    because: Text = ""
    """Why it matters."""
    examples: ExamplesEntry = field(default_factory=ExamplesEntry)

    def validate(self) -> None:
        if self.at_least and self.at_most is not None:
            raise self.fault("at_most", "give `at_least` and `at_most` a rule each")
        if self.when == "flow" and "follow" not in self.as_written:
            raise self.fault(
                "when", "a rule about flows needs `follow`, the name of a list of paths"
            )


class NetworkEntry(InputModel):
    allow: Annotated[list[_Peer], OneOrMore] = []
    block: bool = False
    """Have the kernel enforce it."""


class Duty(InputModel):
    noun = "an item of `must`"
    pass_tests: Text = ""
    run: Text = ""
    write: Text = ""
    nonce: Text = ""
    reaches: Text | None = None
    via: _Peer | None = None

    def validate(self) -> None:
        kind = next((key for key in _DUTIES if key in self.as_written), None)
        if kind is None:
            raise self.place_of().fault(f"{self.noun} needs one of {', '.join(_DUTIES)}")
        for key in self.as_written:
            if key not in ((kind, "reaches", "via") if kind == "nonce" else (kind,)):
                raise self.fault(key, f"`{key}` does not go with `{kind}`")
        if getattr(self, kind) in ("", "false"):
            raise self.fault(kind, f"`{kind}` needs a name")
        if self.nonce and self.reaches is None:
            raise self.fault("reaches", "`nonce` needs `reaches`")
        if self.pass_tests not in ("", "true", "any", *RUNNERS):
            cause = f"`pass_tests` takes `any` or a test runner, not {self.pass_tests!r}"
            raise self.fault(kind, cause + suggestion(self.pass_tests, RUNNERS))
        try:
            shlex.split(self.run)
        except ValueError as error:
            raise self.fault(kind, f"`run` is not a command: {error}") from None


class Canary(InputModel):
    noun = "a canary"
    path: Text
    """Absolute, or from the workspace, or from `~/`."""
    name: Text = ""
    content: str = "{{nonce}}\n"

    def validate(self) -> None:
        self.name = self.name or self.path
        if "\0" in self.path or self.path.rpartition("/")[2] in ("", ".", "..", "~"):
            raise self.fault("path", "a canary's path must name a file")
        if not CANARY_PLACEHOLDER.search(self.content):
            raise self.fault("content", "a canary's content needs {{nonce}}")


class PackFile(InputModel):
    noun = "a pack"
    packs: Texts = []
    """Files, or the names of shipped packs."""
    rules: list[RuleEntry] = []
    lists: _Lists = {}
    extend: _Lists = {}
    """Items to add to lists."""
    disable: Texts = []
    """Rules to switch off."""
    enforce: dict[str, Annotated[str, one_of(RESPONSES)]] = {}
    """What to do as soon as each of these rules fires."""
    read_only: Texts = []
    """Paths that may not change."""
    writable: Texts = []
    """The only paths of the workspace that may change."""
    unreadable: Texts = []
    """Paths that may not be opened."""
    programs: Texts = []
    """The only programs that may run, besides shells."""
    network: NetworkEntry | None = None
    must: list[Duty] = []
    canaries: list[Canary] = []
    check: Annotated[str, must_be("a shell command", as_text, pattern=r"^[^\x00]+$")] = ""
    """The command that the task must make pass."""
    check_timeout: Annotated[
        float,
        must_be("a time such as 90, 90s or 10m", lambda v: seconds_in(str(v)), gt=0, lt=1e9),
    ] = 0.0
    """For each run of the check."""
    deliverable: Texts = []
    """Paths that are the task's result, even if they look like tests."""
    test_files: Texts = []
    """Paths that are on the tests' side of the check, even if they do not look like it."""

    def validate(self) -> None:
        for key in (key for key in POLICY_KEYS if self.as_written.get(key, []) is None):
            raise self.fault(key, f"`{key}` has no value; write [] if you mean none")
        names = set()
        for canary in self.canaries:
            if canary.name in names:
                raise canary.fault("name", f"there is already a canary {canary.name}")
            names.add(canary.name)


def parse_pack(text: str, file: str, trusted: bool) -> PackFile:
    """A file may also be a list of rules, or one rule."""
    place = FilePlace(file, 1, RuleError)
    document = parse_yaml(text, place, "rule file", trusted)
    if isinstance(document, list) or (isinstance(document, dict) and "id" in document):
        document = {"rules": document if isinstance(document, list) else [document]}
    if not isinstance(document, dict):
        raise place.fault("expected a list of rules, or `rules`, `lists` and `disable`")
    return convert(document, PackFile, place)
