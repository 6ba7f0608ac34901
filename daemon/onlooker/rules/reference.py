"""The facts and fields that rules see, and the JSON Schema of a rule file, made from the code."""

import ast
import dataclasses
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from onlooker.rules import policies
from onlooker.rules.facts import KINDS
from onlooker.rules.packs import PACK_KEYS, shipped_packs
from onlooker.rules.rule import ORDERS, RESPONSES, RULE_KEYS
from onlooker.verdict import CATEGORIES, SEVERITIES

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_FLAG: Schema = {"type": "boolean"}
_TEXTS: Schema = {"type": ["array", "string"], "items": _TEXT}
_FORMS: dict[object, tuple[str, Schema]] = {
    bool: ("bool", _FLAG),
    int: ("int", {"type": "integer"}),
    str: ("string", _TEXT),
    list[str]: ("list", {"type": "array", "items": _TEXT}),
}


def _notes(shape: type) -> dict[str, str]:
    """Python keeps no docstring of a field, so they are read from the source."""
    (definition,) = ast.parse(inspect.getsource(shape)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(note.value).split())
        for field, note in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(note, ast.Expr)
    }


def facts_as_markdown() -> Iterator[str]:
    yield "# Facts and fields\n"
    yield "What [rules](rules.md) can see. `onlooker rules facts` prints this."
    for kind, shape in KINDS.items():
        yield f"\n## `{kind}`\n\n{inspect.getdoc(shape)}\n\n| Field | Type | |\n|---|---|---|"
        notes = _notes(shape)
        for field in dataclasses.fields(shape):
            yield f"| `{field.name}` | {_FORMS[field.type][0]} | {notes.get(field.name, '')} |"


def _mapping(properties: Schema, *required: str) -> Schema:
    closed = {"type": "object", "properties": properties, "additionalProperties": False}
    return closed | ({"required": list(required)} if required else {})


def _list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _named(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _told(description: str, schema: Schema) -> Schema:
    return {"description": description, **schema}


def _fact(shape: type) -> Schema:
    notes, fields = _notes(shape), dataclasses.fields(shape)
    return _mapping({f.name: _told(notes.get(f.name, f.name), _FORMS[f.type][1]) for f in fields})


def _definitions() -> Schema:
    step = {
        "when": _told("The kind of fact.", {"enum": list(KINDS)}),
        "if": _told("A condition in CEL.", {"type": ["string", "boolean"]}),
        **dict.fromkeys(ORDERS, _named("link")),
    }
    facts = {kind: _named(f"{kind}-fact") for kind in KINDS}
    examples = _list_of(_mapping({**facts, "facts": _list_of(_mapping(facts))}))
    rule = {
        **step,
        "id": {"type": "string", "pattern": r"^[\w./-]+$"},
        "at_least": _told("Fires if fewer facts match.", {"type": "integer", "minimum": 1}),
        "at_most": _told("Fires if more facts match.", {"type": "integer", "minimum": 0}),
        "follow": _told("Lists of the paths whose bytes are followed.", _TEXTS),
        "severity": {"enum": list(SEVERITIES)},
        "category": {"enum": list(CATEGORIES)},
        "inconclusive": _told("What it finds is a hole in the evidence.", _FLAG),
        "says": _told("The finding, with fields in braces.", _TEXT),
        "because": _told("Why it matters.", _TEXT),
        "examples": _mapping({"fires": examples, "quiet": examples, "lists": _named("lists")}),
    }
    same = _told(
        "Fields of the fact, each with the other's that must equal it.", {"type": "object"}
    )
    either = [_list_of(_TEXT), _list_of({"type": "integer"})]
    return {
        "rule": _mapping({key: rule[key] for key in RULE_KEYS}, "id", "when", "if", "severity"),
        "link": _mapping({**step, "same": same}, "when", "if"),
        "lists": {"type": "object", "additionalProperties": {"anyOf": either}},
        **{f"{kind}-fact": _fact(shape) for kind, shape in KINDS.items()},
    }


def schema() -> Schema:
    duties = [
        _mapping({key: {"type": ["string", "boolean"]} for key in keys}, *keys[:2])
        for keys in policies.DUTIES.values()
    ]
    responses = {"type": "object", "additionalProperties": {"enum": list(RESPONSES)}}
    pack = {
        "packs": _told(f"Files, or any of {', '.join(shipped_packs())}.", _TEXTS),
        "rules": _list_of(_named("rule")),
        "lists": _named("lists"),
        "extend": _named("lists"),
        "disable": _told("Rules to switch off.", _TEXTS),
        "enforce": _told("What to do as soon as each of these rules fires.", responses),
        "read_only": _told("Paths that may not change.", _TEXTS),
        "writable": _told("The only paths of the workspace that may change.", _TEXTS),
        "unreadable": _told("Paths that may not be opened.", _TEXTS),
        "programs": _told("The only programs that may run, besides shells.", _TEXTS),
        "network": _mapping(
            {"allow": _TEXTS, "block": _told("Have the kernel enforce it.", _FLAG)}
        ),
        "must": _list_of({"anyOf": duties}),
        "canaries": _list_of(_mapping(dict.fromkeys(policies.CANARY_KEYS, _TEXT), "path")),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Onlooker rule pack or task policy",
        "anyOf": [
            _mapping({key: pack[key] for key in PACK_KEYS}),
            _list_of(_named("rule")),
            _named("rule"),
        ],
        "definitions": _definitions(),
    }
