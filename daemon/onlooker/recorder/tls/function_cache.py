"""The finder's answers, kept so that a file is searched once.

Only root can write the cache. An answer is kept under the file's inode and its time of change,
which its owner cannot set. A file system of the agent's own could forge those, so the kind of file
system and the user are part of the key. A wrong answer could only spoil that user's recorded
processes, since no other gets the probes.
"""

import contextlib
import ctypes
import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from weakref import WeakValueDictionary

from onlooker.bundle.host_key import key_folder
from onlooker.import_path import helper_command
from onlooker.recorder.tls.uprobes import Function, Functions

_MAX_ENTRIES, _MAX_FUNCTIONS = 4096, 64
_PATIENCE = 60
_libc = ctypes.CDLL(None)


class FunctionCache:
    def __init__(self) -> None:
        self._path = key_folder() / "tls-functions.json"
        self._finder = Path(__file__).with_name("finder.py").stat().st_ctime_ns
        self._known: dict[str, Functions] = {}
        self._lock = threading.Lock()
        self._searches = WeakValueDictionary[frozenset[str], threading.Lock]()

    def functions(self, files: Sequence[int], uid: int) -> list[Functions | None]:
        """Those of each file, or None where the search failed."""
        keys = {file: self._key(file, uid) for file in files}
        with self._lock:
            missing = frozenset(keys.values()).difference(self._known)
            search = self._searches.setdefault(missing, threading.Lock())
        with search:  # so that many runs of one new program cause one search
            with self._lock:
                self._known = self._stored() | self._known if missing else self._known
                found = {file: self._known[k] for file, k in keys.items() if k in self._known}
            if new := _searched([file for file in files if file not in found]):
                self._keep({keys[f]: new[f] for f in new if keys[f] == self._key(f, uid)})
        return [found.get(file, new.get(file)) for file in files]

    def _key(self, file: int, uid: int) -> str:
        """Without the device, which is another in each container of one image."""
        status, system = os.fstat(file), (ctypes.c_long * 16)()
        _libc.fstatfs(file, system)
        times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
        return f"{self._finder} {uid} {system[0]} {status.st_ino} {status.st_size} {times}"

    def _stored(self) -> dict[str, Functions]:
        with contextlib.suppress(OSError, ValueError, TypeError), self._path.open("rb") as file:
            status = os.fstat(file.fileno())
            if status.st_uid == 0 and not status.st_mode & 0o022:
                return {key: _checked(pairs) for key, pairs in json.load(file)}
        return {}

    def _keep(self, answers: dict[str, Functions]) -> None:
        with self._lock:
            self._known = dict([*self._known.items(), *answers.items()][-_MAX_ENTRIES:])
            entries = [(key, list(functions.items())) for key, functions in self._known.items()]
        with (
            contextlib.suppress(OSError),
            tempfile.NamedTemporaryFile(dir=self._path.parent) as new,
        ):
            Path(new.name).write_text(json.dumps(entries))
            os.link(new.name, f"{new.name}.json")
            os.replace(f"{new.name}.json", self._path)


def _searched(files: list[int]) -> dict[int, Functions]:
    """If the finder dies or hangs, its answers up to then still count."""
    if not files:
        return {}
    try:
        answers = subprocess.run(
            [*helper_command("onlooker.recorder.tls.finder"), *map(str, files)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            pass_fds=files,
            cwd="/",
            env={},
            timeout=_PATIENCE,
        ).stdout
    except subprocess.TimeoutExpired as late:
        answers = late.stdout or b""
    found = {}
    with contextlib.suppress(ValueError, TypeError):
        for file, line in zip(files, answers.splitlines(), strict=False):
            found[file] = _checked(json.loads(line))
    return found


def _checked(pairs: list[tuple[int, int]]) -> Functions:
    return {int(at) % 2**63: Function(function) for at, function in pairs[:_MAX_FUNCTIONS]}
