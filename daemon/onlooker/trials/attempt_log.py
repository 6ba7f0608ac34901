"""The log of attempts. Each is entered before it starts, and again when it ends.

Lines are only appended, and each holds the hash of the one before, back to the plan's. Each
also holds its own, since none follows the last.
"""

import contextlib
import dataclasses
import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from onlooker.errors import UsageError
from onlooker.trials.plan import TrialsPlan, attempt_folder

FILE_NAME = "attempts.jsonl"
FAILURES = ("failed", "violated", "timeout", "crashed")
UNKNOWNS = ("inconclusive", "error", "interrupted")
"""These say nothing of the client, so each bound counts them the way that weakens it."""
OUTCOMES = ("success", *FAILURES, *UNKNOWNS)


@dataclass(frozen=True)
class AttemptResult:
    outcome: str
    why: str = ""
    verdict: str | None = None
    exit_code: int | None = None
    scripted: bool = False
    seconds: float | None = None
    check: str = ""
    output: str = ""
    """The command and the last lines of a check that did not pass. All texts are masked."""


class AttemptLog:
    def __init__(self, folder: Path, plan: TrialsPlan) -> None:
        self.path = folder / FILE_NAME
        self.head = plan.digest
        self.started: list[float] = []
        """When each attempt began. They begin in the order of their numbers."""
        self.results: dict[int, AttemptResult] = {}
        self._size = len(plan.slots)
        self._read_to = self._lines = 0
        # A folder is made after its line is written, so one that was there first must have a line.
        folders = sorted(attempt_folder(folder, 0).parent.glob("[0-9]" * 5 + "*"))
        self.refresh()
        entered = {attempt_folder(folder, n + 1) for n in range(len(self.started))}
        if unknown := [path for path in folders if path not in entered]:
            raise UsageError(f"{self.path} was cut: it has no line for {unknown[0]}")

    @property
    def unfinished(self) -> list[int]:
        return [n for n in range(1, len(self.started) + 1) if n not in self.results]

    def refresh(self) -> None:
        if self.path.exists():
            with self._locked("rb", fcntl.LOCK_SH):
                pass

    def start(self, number: int) -> None:
        self._append({"start": number, "time": round(time.time(), 3)})

    def finish(self, number: int, result: AttemptResult) -> None:
        self._append({"finish": number, "result": dataclasses.asdict(result)})

    def _append(self, entry: dict[str, Any]) -> None:
        with self._locked("a+b", fcntl.LOCK_EX) as file:
            entry = {"after": self.head, **entry}
            line = json.dumps(entry | {"sum": _sum(entry)}).encode() + b"\n"
            self._take(line)
            file.truncate(self._read_to - len(line))  # drops half a line that a crash left
            file.write(line)
            file.flush()
            os.fsync(file.fileno())

    @contextlib.contextmanager
    def _locked(self, mode: Any, lock: int) -> Iterator[BinaryIO]:
        with open(self.path, mode) as file:
            fcntl.flock(file, lock)
            if os.fstat(file.fileno()).st_size < self._read_to:
                raise UsageError(f"{self.path} was cut while it was in use")
            file.seek(self._read_to)
            for line in file:
                if line.endswith(b"\n"):
                    self._take(line)
            yield file

    def _take(self, line: bytes) -> None:
        self._lines += 1
        try:
            fits = self._enter(json.loads(line))
        except (ValueError, TypeError, KeyError, RecursionError):
            fits = False
        if not fits:
            raise UsageError(
                f"{self.path}:{self._lines}: this does not follow from the plan and the lines"
                " before it: one of them was changed"
            )
        self.head = hashlib.sha256(line).hexdigest()
        self._read_to += len(line)

    def _enter(self, entry: dict[str, Any]) -> bool:
        if entry["after"] != self.head or entry.pop("sum") != _sum(entry):
            return False
        if "start" in entry:
            self.started.append(float(entry["time"]))
            return bool(entry["start"] == len(self.started) <= self._size)
        number, result = entry["finish"], msgspec.convert(entry["result"], AttemptResult)
        if not 0 < number <= len(self.started) or number in self.results:
            return False
        self.results[number] = result
        return result.outcome in OUTCOMES


def _sum(entry: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(entry).encode()).hexdigest()
