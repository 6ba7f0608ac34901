"""JSON from the wire: parsed within limits, read with no trust in its shape, and compared."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from onlooker.protocols.limits import MAX_DEPTH, MAX_VALUES, Undecodable

Document = Mapping[str, Any]

_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?', re.DOTALL)
_ESCAPED_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_EXACT = 1 << 53


def parse(data: bytes) -> Any:
    """Raises ValueError if it is not JSON, and Undecodable if it is past a limit."""
    if len(data) > 2 * MAX_VALUES and _values(data) > MAX_VALUES < _values(_STRING.sub(b"", data)):
        raise Undecodable(f"a message has more than {MAX_VALUES:,} values")
    too_deep = Undecodable(f"a message nests more than {MAX_DEPTH} deep")
    try:
        value = json.loads(data.decode("utf-8-sig", "replace"))
    except RecursionError:
        raise too_deep from None
    if len(data) > 2 * MAX_DEPTH and is_too_deep(value):
        raise too_deep
    if _ESCAPED_SURROGATE.search(data):  # clients mend half a character, as a sliced emoji leaves
        return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return value


def parsed(text: str | bytes) -> Any:
    """None for what is not JSON, or is past a limit."""
    try:
        return parse(text.encode("utf-8", "backslashreplace") if isinstance(text, str) else text)
    except (ValueError, Undecodable):
        return None


def _values(data: bytes) -> int:
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def is_too_deep(value: object) -> bool:
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        inner = (item.values() if type(item) is dict else item for item in level)
        level = [item for items in inner for item in items if type(item) in (dict, list)]
        if not level:
            return False
    return True


def mapping(value: object) -> Document:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Document]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def strings(value: object) -> Iterator[str]:
    """Each one at any depth, without the keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)


def as_javascript(value: Any) -> Any:
    """With its numbers as a double holds them, since most clients have no others."""
    if isinstance(value, dict):
        return {key: as_javascript(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_javascript(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT:
        return int(value)
    if isinstance(value, int) and _EXACT <= abs(value) < 1 << 1023:
        return float(value)
    return value


def spelled(value: object) -> bytes:
    """One spelling for all values that mean the same, to compare them and to show a difference."""
    if type(value) is int and abs(value) < _EXACT:  # as the id of nearly every message is
        return b"%d" % value
    if is_too_deep(value):
        return b"(nested too deep)"
    text = json.dumps(as_javascript(value), sort_keys=True, ensure_ascii=False)
    return (text if text.isascii() else _SURROGATE.sub("\ufffd", text)).encode()


def compact(value: object) -> str:
    """As JavaScript writes it."""
    return json.dumps(as_javascript(value), separators=(",", ":"), ensure_ascii=False)
