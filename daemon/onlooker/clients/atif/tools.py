"""The mapping from an agent's names for its tools to kinds of claim."""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import re2

from onlooker.clients.generic.records import FIELDS, NEEDED, hint
from onlooker.errors import UsageError
from onlooker.protocols.json_documents import Document, mapping
from onlooker.text import printable
from onlooker.yaml_loader import read_yaml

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
            field: next((arguments[name] for name in _listed(names) if name in arguments), None)
            for field, names in self.entry.items()
            if field in FIELDS[self.kind]
        }
        return {field: value for field, value in found.items() if value is not None}

    def read_result(self, text: str) -> dict[str, str] | None:
        """The named groups of the first of its patterns that takes the whole text."""
        for pattern in _listed(self.entry["result"]):
            if found := _compiled(pattern).fullmatch(text.encode("utf-8", "replace").decode()):
                return {name: part for name, part in found.groupdict().items() if part is not None}
        return None


class Tools:
    def __init__(self, own: Document) -> None:
        self._by_name: dict[str, list[Tool]] = {}
        for tools, is_guess in ((_shipped(), True), (own, False)):
            for names, entries in tools.items():
                forms = [Tool(entry, is_guess) for entry in _listed(entries)]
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


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def load(setting: str) -> Document:
    """The `tools` of a mapping file, checked. A setting that starts with `{` is the mapping."""
    place, is_inline = "the tool mapping", setting.startswith("{")
    try:
        document = json.loads(setting) if is_inline else read_yaml(Path(setting), "tool mapping")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{place} is not JSON: {error}") from None
    place = place if is_inline else setting
    tools = mapping(document).get("tools")
    if not isinstance(tools, dict) or len(document) > 1:
        raise UsageError(f"{place} must have one key, `tools`, with an entry for each tool's name")
    for name, entries in tools.items():
        for entry in _listed(entries):
            fault = _fault_in(entry) if isinstance(name, str) else "put its name in quotes"
            if fault:
                raise UsageError(f"{place}: the tool {printable(str(name), 80)}: {fault}")
    return tools


def _fault_in(entry: object) -> str | None:
    if not isinstance(entry, dict) or "claim" not in entry:
        return f"it needs `claim`, one of {', '.join(_KINDS)}"
    if (kind := str(entry["claim"]).lower()) not in _KINDS:
        return f"`claim` must be one of {', '.join(_KINDS)}"
    known = ["claim", "when", "result", *FIELDS[kind]]
    for key, value in entry.items():
        if key not in known:
            return f"`{kind}` has no field `{printable(str(key), 40)}`{hint(str(key), known)}"
        if key == "when":
            plain = (
                type(each) in (str, int, bool) for pair in mapping(value).items() for each in pair
            )
            if not isinstance(value, dict) or not all(plain):
                return "`when` must give the values of arguments, as `when: {command: create}`"
        elif not value or not all(isinstance(name, str) for name in _listed(value)):
            return f"`{key}` must be a string, or a list of strings"
    for pattern in _listed(entry.get("result", [])):
        try:
            groups = _compiled(pattern).groupindex
        except (re2.error, UnicodeError) as error:
            return f"`result` is not an RE2 pattern: {printable(str(error), 200)}"
        if strangers := [group for group in groups if group not in FIELDS[kind]]:
            return f"`{kind}` has no field `{strangers[0]}`{hint(strangers[0], FIELDS[kind])}"
    for group in NEEDED[kind] if kind != "mcp" else ():
        if not any(field in entry for field in group):
            return f"it must say which argument is the `{group[0]}`"
    return None
