"""A verdict, back from the JSON that the daemon's judge wrote."""

import dataclasses
import json
import types
import typing
from pathlib import Path
from typing import Any

from onlooker.verdict import Verification


def verification_from(text: str, bundle: Path) -> Verification:
    result: Verification = _built(Verification, json.loads(text) | {"bundle": bundle})
    return result


def _built(shape: Any, value: Any) -> Any:
    origin, inner = typing.get_origin(shape), typing.get_args(shape)
    if value is None:
        return None
    if origin in (types.UnionType, typing.Union):
        return _built(inner[0], value)
    if origin in (list, tuple):
        return origin(_built(inner[0], item) for item in value)
    if isinstance(shape, type) and dataclasses.is_dataclass(shape):
        hints = typing.get_type_hints(shape)
        names = [field.name for field in dataclasses.fields(shape) if field.name in value]
        return shape(**{name: _built(hints[name], value[name]) for name in names})
    return value
