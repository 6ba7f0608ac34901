"""Holding what a bundle says to the types that it must have. A valid seal proves only who wrote."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec

from onlooker.bundle.layout import RECORDS, Fields
from onlooker.errors import BundleError

T = TypeVar("T")
Int64 = Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
"""JSON's own integers have no bound."""
Unsigned = Annotated[int, msgspec.Meta(ge=0)]
Finite = Annotated[float, msgspec.Meta(ge=-1e19, le=1e19)]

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


def typed(value: object, shape: type[T]) -> T:
    """Raises ValueError unless decoded JSON or MessagePack has this shape, and no other field."""
    try:
        made = msgspec.convert(value, shape, builtin_types=(bytes,))
    except msgspec.ValidationError as error:
        raise ValueError(error) from None
    _refuse_unknown_fields(value, made)
    return made


def _refuse_unknown_fields(given: Any, made: object) -> None:
    """msgspec skips them in a dataclass, and one that we do not know may bear on the verdict."""
    if fields := getattr(made, "__dataclass_fields__", None):
        for name, value in given.items():
            if name not in fields:
                raise ValueError(f"there is no field {name}")
            _refuse_unknown_fields(value, getattr(made, name))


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
