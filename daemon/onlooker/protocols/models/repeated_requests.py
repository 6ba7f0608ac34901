"""Each request to a model repeats the conversation. What was read before is not parsed again."""

import contextlib
from collections import deque
from typing import Any, NamedTuple

import msgspec

from onlooker.protocols.json_documents import mapping, parsed
from onlooker.protocols.models import MESSAGE_LISTS, Api, is_to_model

OPENING_PROMPTS = 8
_THREADS = 8
_UNSETTLED = 4
"""Clients move their marks for the provider's cache along with the last few messages."""
_WORTHWHILE = 4096


class Past(NamedTuple):
    """How a request began, up to and including a message of the model's."""

    start: bytes = b""
    repeated: slice = slice(0, 0)
    """The messages before that one."""
    key: str = ""
    """The field that lists them."""
    prompts: tuple[str, ...] = ()
    """The first few among those messages, as far as `read`."""
    read: int = 0


class Shortening:
    """Of one request. `known` has the beginnings of the same process's answered requests."""

    def __init__(self, api: Api, known: deque[Past]) -> None:
        self._api, self._known = api, known
        self._past, self._data = Past(), b""
        self.prompts: tuple[str, ...] = ()
        """The first few of those that were left out."""

    def shorten(self, data: bytes) -> bytes:
        self._data = data
        past = self._past = next((p for p in self._known if data.startswith(p.start)), Past())
        unread = parsed(b"[%s{}]" % data[past.read : past.repeated.stop])
        prompts = *past.prompts, *self._api.request({past.key: unread}).prompts
        self.prompts = prompts[:OPENING_PROMPTS]
        return data[: past.repeated.start] + data[past.repeated.stop :]

    def remember(self) -> None:
        """Once the model has answered, the next request need not repeat this one."""
        data, past, self._data = self._data, self._past, b""
        if len(data) < _WORTHWHILE:
            return
        short = data[: past.repeated.start] + data[past.repeated.stop :]
        key, places = _messages(short)
        settled = reversed(places[1:-_UNSETTLED])
        last = next((at for at in settled if not is_to_model(mapping(parsed(short[at])))), None)
        if last is None or (past.start and places[0].start != past.repeated.start):
            return
        first, skipped = places[0].start, len(data) - len(short)
        with contextlib.suppress(ValueError):
            self._known.remove(past)
        start, repeated = data[: last.stop + skipped], slice(first, last.start + skipped)
        self._known.appendleft(Past(start, repeated, key, self.prompts, first + skipped))
        while len(self._known) > _THREADS:
            self._known.pop()


def _messages(data: bytes) -> tuple[str, list[slice]]:
    """The field that lists a request's messages, and where each of them stands."""
    with contextlib.suppress(ValueError, RecursionError, StopIteration):
        fields = _fields(data)
        fields = _fields(fields["request"]) if "request" in fields else fields
        key = next(key for key in MESSAGE_LISTS if key in fields)
        if (at := data.find(fields[key])) != data.rfind(fields[key]):
            return key, []
        places = []
        for message in msgspec.json.decode(fields[key], type=list[msgspec.Raw]):
            start = data.index(message, at + 1)
            places.append(slice(start, at := start + len(message)))
        return key, places
    return "", []


def _fields(data: Any) -> dict[str, Any]:
    return msgspec.json.decode(data, type=dict[str, msgspec.Raw])
