"""The mapping from an agent's names for its tools to kinds of claim."""

import json
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import re2
from msgspec import defstruct

from onlooker.clients.generic.records import FIELDS, NEEDED
from onlooker.errors import UsageError
from onlooker.input_models import InputModel, as_list, convert, must_be, one_of, suggestion
from onlooker.protocols.json_documents import Document, mapping
from onlooker.yaml_loader import FilePlace, read_yaml

_KINDS = [kind for kind in FIELDS if kind != "prompt"]
_QUIET = re2.Options()
_QUIET.log_errors = False


class Tool(NamedTuple):
    entry: Document
    is_guess: bool

    @property
    def kind(self) -> str:
        return str(self.entry["claim"]).lower()

    def fields(self, arguments: Document) -> dict[str, Any]:
        """Those of the generic record that come from the call's arguments."""
        found = {
            field: next((arguments[name] for name in as_list(names) if name in arguments), None)
            for field, names in self.entry.items()
            if field in FIELDS[self.kind]
        }
        return {field: value for field, value in found.items() if value is not None}

    def read_result(self, text: str) -> dict[str, str] | None:
        """The named groups of the first of its patterns that takes the whole text."""
        for pattern in as_list(self.entry["result"]):
            if found := _compiled(pattern).fullmatch(text.encode("utf-8", "replace").decode()):
                return {name: part for name, part in found.groupdict().items() if part is not None}
        return None


class ToolTable:
    def __init__(self, own: Document) -> None:
        self._by_name: dict[str, list[Tool]] = {}
        for tools, is_guess in ((_shipped(), True), (own, False)):
            for names, entries in tools.items():
                forms = [Tool(entry, is_guess) for entry in as_list(entries)]
                self._by_name |= {name.strip().casefold(): forms for name in names.split(",")}

    def find(self, name: str, arguments: Document) -> Tool | None:
        for tool in self._by_name.get(name.casefold(), ()):
            wanted = mapping(tool.entry.get("when")).items()
            if all(arguments.get(argument) == value for argument, value in wanted):
                return tool
        return None


@cache
def _shipped() -> Document:
    return load(str(Path(__file__).with_name("tools.yaml")))


@cache
def _compiled(pattern: str) -> Any:
    return re2.compile(f"(?s:{pattern})", _QUIET)


def load(setting: str) -> Document:
    """The `tools` of a mapping file, checked. A setting that starts with `{` is the mapping."""
    is_inline = setting.startswith("{")
    try:
        document = json.loads(setting) if is_inline else read_yaml(Path(setting), "tool mapping")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the tool mapping is not JSON: {error}") from None
    place = FilePlace("the tool mapping") if is_inline else FilePlace(setting, 1)
    return mapping(convert(document, _ToolMapping, place).as_written["tools"])


_Names = Annotated[list[str], must_be("a string, or a list of strings", as_list, min_length=1)]
_ClaimFields: Any = defstruct(
    "_ClaimFields",
    {name: (name, _Names, []) for kind in _KINDS for name in FIELDS[kind]}.values(),
    bases=(InputModel,),
)
"""For each field of a claim, the arguments that may give it."""


class _ToolEntry(_ClaimFields, kw_only=True):  # type: ignore[misc, call-arg]
    noun = "a tool's entry"
    claim: Annotated[str, one_of(_KINDS)]
    when: Annotated[
        dict[str, str | int | bool], must_be("the values of arguments, as {command: create}")
    ] = {}
    result: _Names = []

    def validate(self) -> None:
        kind, fields = self.claim, FIELDS[self.claim]
        used = {key: key for key in self.as_written if key not in ("claim", "when", "result")}
        for key in (key for key, value in self.as_written.items() if value is None):
            raise self.fault(key, f"`{key}` has no value")
        for pattern in self.result:
            try:
                used |= dict.fromkeys(_compiled(pattern).groupindex, "result")
            except (re2.error, UnicodeError) as error:
                raise self.fault("result", f"`result` is not an RE2 pattern: {error}") from None
        for name, key in used.items():
            if name not in fields:
                raise self.fault(key, f"`{kind}` has no field `{name}`{suggestion(name, fields)}")
        for group in NEEDED[kind] if kind != "mcp" else ():
            if self.as_written.keys().isdisjoint(group):
                raise self.fault("claim", f"it must say which argument is the `{group[0]}`")


class _ToolMapping(InputModel):
    noun = "the tool mapping"
    tools: dict[str, Annotated[list[_ToolEntry], must_be("a tool's entries", as_list)]]
