"""Holding what a bundle says to the types that it must have. A valid seal proves only who wrote."""

import dataclasses
import re
import types
import typing
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal

from onlooker.bundle.layout import RECORDS, Fields
from onlooker.errors import BundleError

_MAX_VALUES = 1 << 20
_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?', re.DOTALL)
_FORM = re.compile(r"[bBhHiIqQ]|[1-9]\d{0,3}s")
_MAX_FIELDS = 64
_MAX_NONCE_TEXT = 1 << 18
TOO_MANY_NONCES = f"nonces of more than {_MAX_NONCE_TEXT:,} characters in all"


def nonces_fit(nonces: Mapping[str, str]) -> bool:
    """Each is searched for in many spellings, which takes time and memory to prepare."""
    return sum(map(len, nonces.values())) <= _MAX_NONCE_TEXT


def check_json_size(name: str, text: bytes) -> None:
    """A few megabytes of `[],` would take gigabytes to hold."""

    def values(data: bytes) -> int:
        return data.count(b",") + data.count(b"[") + data.count(b"{")

    if values(text) > _MAX_VALUES and (
        text.count(b'"') + text.count(b"\\") > 16 * _MAX_VALUES
        or values(_STRING.sub(b"", text, _MAX_VALUES)) > _MAX_VALUES
    ):
        raise BundleError(f"{name} has more than {_MAX_VALUES:,} values")


def fits(value: object, shape: Any) -> bool:
    if shape is str:  # most values are
        return isinstance(value, str)
    origin, inner = _parts(shape)
    if origin is None:
        if hints := _hints(shape):
            return isinstance(value, shape) and all(fits(getattr(value, n), s) for n, s in hints)
        if shape in (int, float):
            return isinstance(value, int | shape) and abs(value) < 1 << 64
        return shape is Any or isinstance(value, shape)
    if origin in (types.UnionType, typing.Union):
        return any(fits(value, choice) for choice in inner)
    if origin is Literal:
        return value in inner
    if issubclass(origin, Mapping):
        return isinstance(value, dict) and all(fits(item, inner[1]) for item in value.values())
    return (
        isinstance(value, Sequence)
        and not isinstance(value, str | bytes)
        and all(fits(item, inner[0]) for item in value)
    )


@cache
def _parts(shape: Any) -> tuple[Any, tuple[Any, ...]]:
    return typing.get_origin(shape), typing.get_args(shape)


@cache
def _hints(shape: Any) -> list[tuple[str, Any]]:
    is_record = dataclasses.is_dataclass(shape) or hasattr(shape, "_fields")
    return list(typing.get_type_hints(shape).items()) if is_record else []


def is_layout(records: Mapping[str, Fields]) -> bool:
    """Records may have gained fields after their header, but none may have changed its type."""
    for name, known in RECORDS.items():
        stored, forms = records.get(name, ()), {pair[0]: pair[1] for pair in known}
        if len(stored) > _MAX_FIELDS or list(stored[:2]) != list(known[:2]):
            return False
        for pair in stored:
            if len(pair) != 2 or not _FORM.fullmatch(pair[1]):
                return False
            if forms.get(pair[0], pair[1]) != pair[1]:
                return False
    return True
