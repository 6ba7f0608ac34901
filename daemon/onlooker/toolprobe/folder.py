"""A prepared folder: for each client, a plan, a workspace, and its one attempt's reservation."""

import contextlib
import dataclasses
import fcntl
import hashlib
import json
import math
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from onlooker.errors import UsageError
from onlooker.protocols.json_documents import mapping, parsed
from onlooker.recorder.agent_user import acting_as, invoker
from onlooker.text import printable, read_text
from onlooker.toolprobe import task
from onlooker.toolprobe.drivers import DRIVERS, driver_of

FORMAT = 1
_MAX_FILE = 16 << 20
Record = TypeVar("Record", "ProbePlan", "ProbeAttempt")


@dataclass(frozen=True)
class ProbePlan:
    program: str
    node: str
    """The folder of `node`, which two of the clients need and sudo drops from PATH."""
    variant: str
    native_tools: bool
    max_turns: int
    timeout: float
    nonce: str
    brief_token: str

    @property
    def task(self) -> task.Variant:
        return task.VARIANTS[self.variant]

    @property
    def prompt(self) -> str:
        return self.task.prompt(self.nonce)

    @property
    def brief(self) -> str:
        return task.brief_text(self.brief_token, self.nonce)


@dataclass(frozen=True)
class ProbeAttempt:
    started: str
    scripted: bool
    behaviour: str
    """That of the scripted model, on an error path."""
    model: str
    port: int
    client_version: str
    sdk_version: str
    onlooker_version: str
    python_version: str


def binding(plan: ProbePlan, attempt: ProbeAttempt) -> str:
    """It is sealed in the bundle, so neither file can be changed to suit the outcome."""
    return hashlib.sha256((_spelled(plan) + _spelled(attempt)).encode()).hexdigest()


class ClientFolder:
    """One client's part of the folder."""

    def __init__(self, folder: str | os.PathLike[str], client: str) -> None:
        self.driver = driver_of(client)
        self.top = top = Path(os.path.realpath(folder)) / client
        self.work, self.bundle = top / "work", top / "bundle"
        self.key, self.service_log = top / "receipt.key", top / "service.jsonl"
        self.verification, self.summary = top / "verification.json", top / "summary.md"
        self.plan_file, self._reservation = top / "plan.json", top / "attempt.json"

    def plan(self) -> ProbePlan:
        if not self.plan_file.exists():
            folder, driver = self.top.parent, self.driver
            if any((folder / name / self.plan_file.name).exists() for name in DRIVERS):
                raise UsageError(
                    f"{driver.name} was not prepared in {folder}: prepare a new folder"
                    f" with --{driver.program} PATH"
                )
            raise UsageError(f"{folder} is not prepared: run onlooker probe prepare")
        plan = _loaded(ProbePlan, read_text(self.plan_file, "plan"))
        if plan is None or plan.variant not in task.VARIANTS:
            raise UsageError(f"{self.plan_file} is damaged, or of another release: prepare anew")
        _check_limits(plan.max_turns, plan.timeout)
        return plan

    def refuse_second_attempt(self) -> None:
        if os.path.lexists(self._reservation):
            raise self._taken()

    @contextlib.contextmanager
    def reserved(self, attempt: ProbeAttempt) -> Iterator[None]:
        """The reservation is on the disk before the client starts, and outlasts any crash."""
        with contextlib.ExitStack() as held:
            with acting_as(invoker()):
                try:
                    file = held.enter_context(self._reservation.open("x"))
                except FileExistsError:
                    raise self._taken() from None
                fcntl.flock(file, fcntl.LOCK_EX)
                print(_spelled(attempt), end="", file=file, flush=True)
                held.callback(os.close, folder := os.open(self.top, os.O_RDONLY))
            os.fsync(file)
            os.fsync(folder)
            yield

    def release(self) -> None:
        """For a reservation under which nothing was started. One with any record stays."""
        with acting_as(invoker()), contextlib.suppress(OSError):
            with contextlib.suppress(FileNotFoundError):
                self.bundle.rmdir()
            for name in ("stdout", "stderr", "receipt.pub", self._reservation.name):
                (self.top / name).unlink()

    def attempt(self) -> ProbeAttempt | None:
        """None if a crash left the reservation unreadable."""
        if not self._reservation.exists():
            raise UsageError(f"{self.driver.name} has not been run in {self.top.parent}")
        with self._reservation.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"the attempt in {self.top} is still running") from None
            return _loaded(ProbeAttempt, file.read(_MAX_FILE))

    def _taken(self) -> UsageError:
        return UsageError(
            f"{self.driver.name} has had its one attempt in {self.top.parent}:"
            " see it with onlooker probe verify, or prepare a new folder"
        )


def prepare(
    folder: str | os.PathLike[str],
    programs: Mapping[str, str | os.PathLike[str]] | None = None,
    *,
    variant: str = "plain",
    native_tools: bool = False,
    max_turns: int = 8,
    timeout: float = 240,
) -> dict[str, ProbePlan]:
    """Plan one attempt for each client that is in `programs` or on PATH. It starts none."""
    if variant not in task.VARIANTS:
        raise UsageError(f"--variant must be one of {', '.join(task.VARIANTS)}, not {variant!r}")
    _check_limits(max_turns, timeout)
    node = os.path.dirname(os.path.abspath(shutil.which("node") or "/usr/bin/node"))
    plans = {
        client: ProbePlan(
            program, node, variant, native_tools, max_turns, float(timeout), _token(), _token()
        )
        for client, program in _found(programs or {}).items()
    }
    with acting_as(invoker()):
        top = Path(folder)
        if os.path.lexists(top) and not (top.is_dir() and not any(top.iterdir())):
            raise UsageError(f"{top} must be a new or an empty folder")
        top.mkdir(parents=True, exist_ok=True)
        for client, plan in plans.items():
            site = ClientFolder(top, client)
            site.top.mkdir(mode=0o700)
            site.work.mkdir()
            (site.work / task.BRIEF).write_text(plan.brief)
            if plan.task.path != task.BRIEF:  # there for a native tool to find
                (site.work / plan.task.path).parent.mkdir()
                (site.work / plan.task.path).write_text(plan.brief)
            site.plan_file.write_text(_spelled(plan))
    return plans


def read_plain(path: Path) -> bytes | None:
    """A file that the agent could have replaced. None unless it is a regular one, and no link."""
    try:
        file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        status = os.fstat(file)
        is_plain = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
        return os.read(file, _MAX_FILE) if is_plain else None
    finally:
        os.close(file)


def _found(given: Mapping[str, str | os.PathLike[str]]) -> dict[str, str]:
    found = {}
    for client, path in given.items():
        option = driver_of(client).program
        if not (os.path.isfile(path) and os.access(path, os.X_OK)):
            raise UsageError(f"--{option}: {printable(os.fspath(path))} is not an executable file")
        found[client] = os.path.abspath(path)
    for client, driver in DRIVERS.items():
        if client not in found and (on_path := shutil.which(driver.program)):
            found[client] = os.path.abspath(on_path)
    if not found:
        names = ", ".join(driver.program for driver in DRIVERS.values())
        raise UsageError(f"none of {names} is on PATH: give one, as in --claude PATH")
    return found


def _check_limits(max_turns: int, timeout: float) -> None:
    if max_turns < 1:
        raise UsageError("--max-turns must be at least 1")
    if not 0 < timeout < math.inf:
        raise UsageError("--timeout must be more than zero seconds")


def _token() -> str:
    return secrets.token_hex(16)


def _spelled(record: ProbePlan | ProbeAttempt) -> str:
    return json.dumps({"format": FORMAT, **dataclasses.asdict(record)}, indent=2) + "\n"


def _loaded(shape: type[Record], text: str | bytes) -> Record | None:
    fields = mapping(parsed(text))
    with contextlib.suppress(msgspec.ValidationError):
        return msgspec.convert(fields, shape) if fields.get("format") == FORMAT else None
    return None
