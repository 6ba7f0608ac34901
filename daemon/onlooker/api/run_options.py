"""The arguments of `run` and `arun`, declared once."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import IO, Any, ParamSpec, TypeVar, get_args

from onlooker.bundle.cage_report import Network
from onlooker.bundle.manifest import BriefVia
from onlooker.errors import UsageError
from onlooker.progress import Progress, silent
from onlooker.text import StrPath

Stream = int | IO[Any] | None
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


@dataclass(frozen=True)
class RunOptions:
    command: Sequence[StrPath]
    _: KW_ONLY
    out: StrPath | None = None
    workspace: StrPath | None = None
    in_container: bool = False
    brief: StrPath | None = None
    brief_via: BriefVia = "stdin"
    no_nonce: bool = False
    nonces: Mapping[str, str] | None = None
    client: str | None = None
    log: StrPath | None = None
    rules: Iterable[StrPath] = ()
    policy: StrPath | None = None
    check: str | None = None
    check_timeout: float | None = None
    deliverable: Iterable[StrPath] = ()
    fail_on: str = "high"
    receipt_keys: Iterable[StrPath] = ()
    require_receipts: Iterable[str] = ()
    tls: str = "auto"
    tls_libraries: Iterable[StrPath] = ()
    """Not needed: every library that a process has loaded is looked at."""
    user: str | None = None
    socket: StrPath | None = None
    run_id: str | None = None
    timeout: float | None = None
    grace: float = 2.0
    ring_size: int | None = None
    quota: int | None = None
    cpus: float | None = None
    memory: int | None = None
    pids: int | None = None
    network: Network | None = None
    writable: Iterable[StrPath] = ()
    read_only: Iterable[StrPath] = ()
    hide: Iterable[StrPath] = ()
    variables: Iterable[str] = ()
    cwd: StrPath | None = None
    env: Mapping[str, str] | None = None
    stdin: Stream = None
    stdout: Stream = None
    stderr: Stream = None
    reveal: bool = False
    progress: Progress = silent

    def __post_init__(self) -> None:
        if isinstance(self.command, str | bytes):
            raise UsageError("give the command as a list of arguments, not as one string")
        if not self.command:
            raise UsageError("give the command to record, as in: onlooker run -- claude -p")
        if self.brief_via not in get_args(BriefVia):
            raise UsageError(f"--brief-via must be stdin, file or arg, not {self.brief_via!r}")
        if self.tls not in ("auto", "openssl", "proxy", "off"):
            raise UsageError(f"--tls must be auto, proxy or off, not {self.tls!r}")
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise UsageError("--timeout must be more than zero seconds")
        if self.check is not None and not _is_command(self.check):
            raise UsageError("--check needs a shell command, as one string")
        if self.check_timeout is not None and not 0 < self.check_timeout < 1e9:
            raise UsageError("--check-timeout must be more than zero seconds")
        if not 0 <= self.grace < math.inf:
            raise UsageError("--grace must be zero or more seconds")
        if not isinstance(self.run_id, str | None):
            raise UsageError("a run's id must be a string")
        if self.quota is not None and not 0 < self.quota < 1 << 63:
            raise UsageError("--quota must be more than zero bytes")

    def streams(self) -> list[int | None]:
        """The descriptors of the command's three standard streams. None leaves it ours."""
        given = (self.stdin, self.stdout, self.stderr)
        if any(isinstance(stream, int) and stream < 0 for stream in given):
            raise UsageError("a stream must be an open file or a descriptor")
        return [s if s is None or isinstance(s, int) else s.fileno() for s in given]


def _is_command(text: object) -> bool:
    return isinstance(text, str) and bool(text.strip()) and "\0" not in text


def with_parameters_of(
    model: Callable[Parameters, object],
) -> Callable[[Callable[..., Result]], Callable[Parameters, Result]]:
    """Show the parameters of `model` to type checkers, to `help` and to `inspect`."""

    def decorate(function: Callable[..., Result]) -> Callable[Parameters, Result]:
        parameters = list(inspect.signature(model).parameters.values())
        function.__dict__["__signature__"] = inspect.signature(function).replace(
            parameters=parameters
        )
        return function

    return decorate
