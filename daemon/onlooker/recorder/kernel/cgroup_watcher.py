"""What the probes look out for among the processes that no run follows: tokens and cgroups."""

import contextlib
import ctypes
import os
import re
import struct
import threading
from collections.abc import Iterator, Sequence
from functools import cache

from onlooker.errors import UsageError
from onlooker.recorder.kernel.probes import CGROUP_PATH_SIZE, Probes, Tap

MAX_PATTERNS = 32
TOKEN = re.compile(r"ONLOOKER_TOKEN=[0-9a-f]{32}")
WATCHED = struct.Struct(f"II{CGROUP_PATH_SIZE}s")
_ID, _SLOT = struct.Struct("Q"), struct.Struct("I")


class WatcherState(ctypes.Structure):
    """`struct watcher` in bpf/late_attach.h."""

    _fields_ = (
        ("tokens", ctypes.c_uint32),
        ("patterns", ctypes.c_uint32),
        ("missed", ctypes.c_uint64),
    )


class CgroupWatcher:
    def __init__(self, probes: Probes) -> None:
        self._maps = probes.maps
        self.state = WatcherState.from_buffer(
            self._maps["watcher"].mapped(ctypes.sizeof(WatcherState))
        )
        self._counting = threading.Lock()

    @contextlib.contextmanager
    def expecting(self, token: str, tap: Tap) -> Iterator[None]:
        """The first program to start with that variable, and its descendants, go to `tap`."""
        key = token.encode() + b"\0"
        with self._counting:
            if not TOKEN.fullmatch(token) or self._maps["tokens"].get(key, _SLOT.size):
                raise UsageError("the token of a container must be a fresh one")
            tap.state.joins = True
            self._maps["tokens"].put(key, tap.key)
            self.state.tokens += 1
        try:
            yield
        finally:
            with self._counting:
                self._maps["tokens"].delete(key)
                self.state.tokens -= 1

    def set_patterns(self, patterns: Sequence[str]) -> None:
        """They are held against cgroups that are made from now on."""
        for index, pattern in enumerate(patterns):
            text = os.fsencode(pattern).ljust(CGROUP_PATH_SIZE, b"\0")
            self._maps["patterns"].put(_SLOT.pack(index), text)
        self.state.patterns = len(patterns)

    def watch(self, cgroup_id: int, name: str, armed: bool) -> None:
        """Only if it is `armed` does its next exec begin a run."""
        value = WATCHED.pack(0, not armed, os.fsencode(name))
        self._maps["watched"].put(_ID.pack(cgroup_id), value)

    def forget(self, cgroup_id: int) -> None:
        self._maps["watched"].delete(_ID.pack(cgroup_id))

    def watched(self) -> dict[int, str]:
        found = {}
        for key in self._maps["watched"].keys(_ID.size):
            if value := self._maps["watched"].get(key, WATCHED.size):
                name = WATCHED.unpack(value)[2].partition(b"\0")[0]
                found[_ID.unpack(key)[0]] = os.fsdecode(name)
        return found

    def is_covered(self, cgroup_id: int) -> bool:
        return self._maps["cgroups"].get(_ID.pack(cgroup_id), _SLOT.size) is not None

    def offer(self, tap: Tap) -> None:
        """For the next watched cgroup in which a program starts. Its ring then wakes a reader."""
        tap.state.joins, tap.state.high_water = True, 0
        self._maps["spares"].push(tap.key)

    def withdraw(self) -> int | None:
        """Take back one of those that were offered, and return its slot."""
        value = self._maps["spares"].pop(_SLOT.size)
        return _SLOT.unpack(value)[0] if value else None


@cache
def of(probes: Probes) -> CgroupWatcher:
    """All runs share one."""
    return CgroupWatcher(probes)
