"""The format's records. The check of a record and the JSON Schema both come from these types."""

from functools import cache
from typing import Annotated, Any

import msgspec

from onlooker.input_models import InputModel, convert, json_schemas, must_be, suggestion
from onlooker.protocols.json_documents import Document
from onlooker.yaml_loader import FilePlace


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


_String = Annotated[str, must_be("a string")]
_Name = Annotated[str, must_be("a string that is not empty", min_length=1)]
_Number = Annotated[int, must_be("a whole number", _whole)]
_Object = Annotated[dict[str, Any], must_be("an object", lambda value: value)]
_Label = Annotated[str | int, must_be("a string or a number", _whole)]
_Digest = Annotated[
    str, must_be("64 hexadecimal digits", pattern="^[0-9a-fA-F]{64}$", max_length=64)
]
_Argv = Annotated[list[str], must_be("a list of strings", min_length=1)]
_Parts = Annotated[list[str | None], msgspec.Meta(min_length=1)]
_Text = Annotated[str | _Parts, must_be("a string, or a list of its parts with null for each cut")]

_COMMON: dict[str, Any] = {"tool": _String, "turn": _Label, "thread": _Label, "extra": _Object}
_FILE = {"path": _Name, "cwd": _Name, "error": _String}
FIELDS: dict[str, dict[str, Any]] = {
    "prompt": {"text": _String},
    "read": {**_FILE, "content": _Text, "sha256": _Digest},
    "write": {**_FILE, "content": _String, "sha256": _Digest, "append": bool},
    "edit": {**_FILE, "old": _Name, "new": _String, "all": bool},
    "delete": _FILE,
    "command": {
        "command": _String,
        "argv": _Argv,
        "cwd": _Name,
        "exit_code": _Number,
        "output": _Text,
        "stdout": _Text,
        "stderr": _Text,
        "error": _String,
    },
    "fetch": {"url": _Name, "status": _Number, "body": _Text, "error": _String},
    "mcp": {"name": _Name, "arguments": _Object, "text": _Text, "error": _String},
    "answer": {"text": _String},
    "other": {"about": _String},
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


@cache
def _model(kind: str) -> type[Any]:
    fields = [(name, shape | None, None) for name, shape in (FIELDS[kind] | _COMMON).items()]
    advice = {"advice": " (your own fields go under `extra`)"}
    return msgspec.defstruct(
        kind, fields, bases=(InputModel,), tag_field="claim", tag=kind, namespace=advice
    )


def checked(record: Document, place: FilePlace) -> Document:
    """The fields that it gives, beside `claim`. One that is null counts as absent."""
    if not isinstance(kind := record.get("claim"), str):
        raise place.fault("it has no `claim`")
    if kind not in FIELDS:
        raise place.fault(f"there is no claim `{kind[:40]}`{suggestion(kind, FIELDS)}")
    absent = {"claim", *(name for name in FIELDS[kind] | _COMMON if record.get(name) is None)}
    given = {name: value for name, value in record.items() if name not in absent}
    made = convert(given, _model(kind), place, f"`{kind}`")
    for group in NEEDED[kind]:
        if given.keys().isdisjoint(group):
            raise place.fault(f"`{kind}` needs {' or '.join(f'`{name}`' for name in group)}")
    for one, other in _EITHER:
        if one in given and other in given:
            raise place.fault(f"`{one}` does not go with `{other}`")
    return {name: getattr(made, name) for name in given}


def schema() -> Document:
    def given(*names: str) -> Document:
        present = {name: {"not": {"type": "null"}} for name in names}
        return {"required": list(names), "properties": present}

    forms = json_schemas(map(_model, FIELDS))[1]
    for kind, form in forms.items():
        rules: list[Document] = [{"anyOf": list(map(given, group))} for group in NEEDED[kind]]
        rules += [{"not": given(*pair)} for pair in _EITHER if set(pair) <= set(FIELDS[kind])]
        form |= {"allOf": rules} if rules else {}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "One line of Onlooker's generic log",
        "oneOf": [forms[kind] for kind in FIELDS],
    }
