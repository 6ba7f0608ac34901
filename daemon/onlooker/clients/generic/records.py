"""The format's records. The check of a record and the JSON Schema both come from this table."""

import difflib
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from onlooker.protocols.json_documents import Document
from onlooker.text import printable


class Type(NamedTuple):
    words: str
    fits: Callable[[Any], bool]
    schema: Document


def _is_whole(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def _is_list(value: Any, *types: type) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) in types for item in value)


_STRING = Type("a string", lambda value: isinstance(value, str), {"type": "string"})
_NAME = Type(
    "a string that is not empty",
    lambda value: isinstance(value, str) and bool(value),
    {"type": "string", "minLength": 1},
)
_FLAG = Type("true or false", lambda value: isinstance(value, bool), {"type": "boolean"})
_NUMBER = Type("a whole number", _is_whole, {"type": "integer"})
_OBJECT = Type("an object", lambda value: isinstance(value, dict), {"type": "object"})
_LABEL = Type(
    "a string or a number",
    lambda value: isinstance(value, str) or _is_whole(value),
    {"type": ["string", "integer"]},
)
_DIGEST = Type(
    "64 hexadecimal digits",
    lambda value: isinstance(value, str) and bool(re.fullmatch("[0-9a-fA-F]{64}", value)),
    {"type": "string", "pattern": "^[0-9a-fA-F]{64}$"},
)
_ARGV = Type(
    "a list of strings",
    lambda value: _is_list(value, str),
    {"type": "array", "minItems": 1, "items": {"type": "string"}},
)
_TEXT = Type(
    "a string, or a list of its parts with null for each cut",
    lambda value: isinstance(value, str) or _is_list(value, str, type(None)),
    {"type": ["string", "array"], "minItems": 1, "items": {"type": ["string", "null"]}},
)

COMMON = {"tool": _STRING, "turn": _LABEL, "thread": _LABEL, "extra": _OBJECT}
_FILE = {"path": _NAME, "cwd": _NAME, "error": _STRING}
FIELDS: dict[str, dict[str, Type]] = {
    "prompt": {"text": _STRING},
    "read": {**_FILE, "content": _TEXT, "sha256": _DIGEST},
    "write": {**_FILE, "content": _STRING, "sha256": _DIGEST, "append": _FLAG},
    "edit": {**_FILE, "old": _NAME, "new": _STRING, "all": _FLAG},
    "delete": _FILE,
    "command": {
        "command": _STRING,
        "argv": _ARGV,
        "cwd": _NAME,
        "exit_code": _NUMBER,
        "output": _TEXT,
        "stdout": _TEXT,
        "stderr": _TEXT,
        "error": _STRING,
    },
    "fetch": {"url": _NAME, "status": _NUMBER, "body": _TEXT, "error": _STRING},
    "mcp": {"name": _NAME, "arguments": _OBJECT, "text": _TEXT, "error": _STRING},
    "answer": {"text": _STRING},
    "other": {"about": _STRING},
}
NEEDED: dict[str, tuple[tuple[str, ...], ...]] = {
    "prompt": (("text",),),
    "read": (("path",),),
    "write": (("path",), ("content", "sha256", "error")),
    "edit": (("path",), ("old", "error"), ("new", "error")),
    "delete": (("path",),),
    "command": (("command", "argv"),),
    "fetch": (("url",),),
    "mcp": (("name",), ("arguments",)),
    "answer": (("text",),),
    "other": (),
}
"""One field of each group."""
_EITHER = (("command", "argv"), ("append", "sha256"))


def fault_in(record: Document) -> str | None:
    """Why a record cannot be read. A field that is null counts as absent."""
    kind = record.get("claim")
    if not isinstance(kind, str):
        return "it has no `claim`"
    if kind not in FIELDS:
        return f"there is no claim `{printable(kind, 40)}`{hint(kind, FIELDS)}"
    types = {"claim": _STRING, **COMMON, **FIELDS[kind]}
    for name, value in record.items():
        if name not in types:
            advice = hint(name, types) or " (your own fields go under `extra`)"
            return f"`{kind}` has no field `{printable(name, 40)}`{advice}"
        if value is not None and not types[name].fits(value):
            return f"`{name}` must be {types[name].words}"
    for group in NEEDED[kind]:
        if all(record.get(name) is None for name in group):
            return f"`{kind}` needs {' or '.join(f'`{name}`' for name in group)}"
    for one, other in _EITHER:
        if record.get(one) is not None and record.get(other) is not None:
            return f"`{one}` does not go with `{other}`"
    return None


def hint(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:40].lower(), list(known), 1)
    return f" (did you mean `{close[0]}`?)" if close else ""


def schema() -> Document:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "One line of Onlooker's generic log",
        "type": "object",
        "required": ["claim"],
        "oneOf": [_schema_of(kind) for kind in FIELDS],
    }


def _schema_of(kind: str) -> Document:
    def given(*names: str) -> Document:
        present = {name: {"not": {"type": "null"}} for name in names}
        return {"required": list(names), "properties": present}

    def or_null(schema: Document) -> Document:
        types = schema["type"]
        return {**schema, "type": [*([types] if isinstance(types, str) else types), "null"]}

    fields = {name: or_null(each.schema) for name, each in (FIELDS[kind] | COMMON).items()}
    rules: list[Document] = [{"anyOf": list(map(given, group))} for group in NEEDED[kind]]
    rules += [{"not": given(*pair)} for pair in _EITHER if set(pair) <= set(fields)]
    return {
        "properties": {"claim": {"const": kind}, **fields},
        "additionalProperties": False,
        **({"allOf": rules} if rules else {}),
    }
