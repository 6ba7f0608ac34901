"""Adapters that other packages add, through an entry point."""

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from onlooker.clients.adapter import Adapter, LogReader
from onlooker.clients.claims import Claim, UnknownCall
from onlooker.text import printable

GROUP = "onlooker.adapters"


@cache  # the first call comes before the run, so the agent cannot install its own judge
def installed(taken: frozenset[str]) -> dict[str, Adapter | str]:
    """By name: the adapter, or why it cannot be used."""
    found: dict[str, Adapter | str] = {}
    for point in sorted(entry_points(group=GROUP), key=lambda point: (point.name, point.value)):
        name = point.name.lower()
        loaded = "its name is taken" if name in taken or name in found else _load(point)
        if isinstance(loaded, str):
            loaded = printable(f"the adapter {name} ({point.value}) cannot be used: {loaded}", 400)
            _warn(loaded)
        if name not in taken:
            found.setdefault(name, loaded)
    return found


def _load(point: EntryPoint) -> Adapter | str:
    try:
        kind = point.load()
        if not (isinstance(kind, type) and issubclass(kind, Adapter)):
            return "it is not a subclass of onlooker.clients.adapter.Adapter"
        adapter = kind()
        # The commonest slips, such as text for bytes, then show before the run.
        adapter.is_log_path(b"/")
        adapter.reader()
    except Exception as error:
        return _cause(error)
    adapter.name = point.name.lower()
    adapter.reader = partial(_Guarded, adapter.reader)  # type: ignore[method-assign]
    for method in ("is_log_path", "starts_log"):
        setattr(adapter, method, partial(_or_no, adapter.name, getattr(adapter, method)))
    return adapter


def _or_no(name: str, recognises: Callable[[bytes], bool], data: bytes) -> bool:
    """It is shown whatever any program writes."""
    try:
        return recognises(data)
    except Exception as error:
        _warn(f"the adapter {name} failed in {recognises.__name__}: {type(error).__name__}")
        return False


@cache
def _warn(message: str) -> None:
    logging.getLogger("onlooker").warning("onlooker: %s", message)


def _cause(error: Exception) -> str:
    return printable(f"{type(error).__name__}: {error}", 200)


class _Guarded:
    """A reader that fails leaves a hole in the log, and so can neither pass nor accuse a run."""

    def __init__(self, reader: Callable[[], LogReader]) -> None:
        self._reader, self._line = reader(), 0

    def feed(self, line: int, record: Mapping[str, Any]) -> list[Claim]:
        self._line = line
        return self._claims(lambda: self._reader.feed(line, record))

    def finish(self) -> list[Claim]:
        return self._claims(self._reader.finish)

    def _claims(self, read: Callable[[], Iterable[Claim]]) -> list[Claim]:
        try:
            found = list(read() or ())
            if all(isinstance(each, Claim) for each in found):
                return found
            cause = "it gave something other than a claim"
        except Exception as error:
            cause = _cause(error)
        why = f"the adapter failed at line {self._line}: {cause}"
        return [UnknownCall(id=why, tool="a record", line=self._line, why=why, whole_run=True)]
