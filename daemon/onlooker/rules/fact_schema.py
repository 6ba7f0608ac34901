"""The facts and fields that rules see, and the JSON Schema of a rule file, made from the code."""

import ast
import inspect
from collections import ChainMap
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import msgspec

from onlooker.input_models import json_schemas
from onlooker.rules import pack_file
from onlooker.rules.facts import KINDS
from onlooker.rules.pack_file import FACT_MODELS, PackFile, RuleEntry

_TYPE_NAMES: dict[object, str] = {bool: " (bool)", int: " (int)", str: "", list[str]: " (list)"}


def field_notes(shape: type) -> dict[str, str]:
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
    yield "A [rule](rules.md) tests the fields of one of these kinds of fact."
    yield "A field is a string unless another type stands beside it."
    for kind, shape in KINDS.items():
        yield f"\n## `{kind}`\n\n{inspect.getdoc(shape)}\n"
        notes = field_notes(shape)
        for field in msgspec.structs.fields(shape):
            note = f": {notes[field.name]}" if field.name in notes else ""
            yield f"- `{field.name}`{_TYPE_NAMES[field.type]}{note}"


def schema() -> dict[str, Any]:
    forms, definitions = json_schemas([PackFile, list[RuleEntry], RuleEntry])
    notes: dict[Any, dict[str, str]] = {
        model: field_notes(KINDS[kind]) for kind, model in FACT_MODELS.items()
    }
    for model in vars(pack_file).values():
        if inspect.isclass(model) and model.__module__ == pack_file.__name__:
            notes[model] = {} if model is pack_file.ExampleFact else field_notes(model)
    for model in (model for model in notes if model.__name__ in definitions):
        told = ChainMap(*(notes.get(base, {}) for base in model.__mro__))
        properties = definitions[model.__name__]["properties"]
        for field in msgspec.structs.fields(model):
            if field.name in told:
                properties[field.encode_name]["description"] = told[field.name]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Onlooker rule pack or task policy",
        "anyOf": forms,
        "$defs": definitions,
    }
