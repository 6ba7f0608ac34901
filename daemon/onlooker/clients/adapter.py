"""What the judge needs to know about a client. An adapter overrides what applies to its own."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from onlooker.clients.claims import Claim
from onlooker.errors import UsageError
from onlooker.observed.entities import Change, Image
from onlooker.text import lossless, raw


@dataclass(frozen=True)
class Surroundings:
    client: Image
    """The program that writes the log."""
    launch: Image
    """The agent's first program, whose arguments and variables the user chose."""


@dataclass
class Housekeeping:
    """What is a client's own, beyond what the judge works out from the record."""

    paths: Sequence[bytes] = ()
    """Files and folders that it may change with no call."""
    urls: Sequence[bytes] = ()
    """Peers that it may reach with no call."""

    def owns(self, change: Change) -> bool:
        """Whether a change is the client's own even when a call makes it."""
        return False


class LogReader(Protocol):
    def feed(self, line: int, record: Mapping[str, Any]) -> Iterable[Claim]:
        """The claims that this record completes."""

    def finish(self) -> Iterable[Claim]:
        """The calls that never got a result, and the last words."""


class LogDatabase(Protocol):
    """A database that holds the log of many runs, and whose bytes stay out of the record."""

    def holds(self, path: bytes) -> bool:
        """Whether writing this file writes to such a store."""

    def extract(
        self, environment: Mapping[str, str], folders: Sequence[str], since: float
    ) -> tuple[str, bytes] | None:
        """Its path, and as JSON Lines what was logged in those folders after that time.

        Each record names its `conversation`. This runs with the agent's rights, after the run.
        """


class Adapter(ABC):
    name: str
    brand: str = ""
    """The word in the names of its program, its package and its own files, such as `claude`."""
    wraps_commands = False
    """It starts the model's commands in a way that `unwrap` tells from its helpers' shells."""
    hosts: Sequence[str] = ()
    """Its maker's services, for a bundle that has no summary of the install to name them."""
    log_path: re.Pattern[bytes] | None = None
    """The whole path of a log that it stores."""
    call_marks: Sequence[bytes] = ()
    """Each record of a call holds one of these. Without them, any torn line may be a call."""
    store: LogDatabase | None = None
    is_neutral = False
    """Its format is no one client's, so nothing is known of how the writer talks to its model."""
    is_document = False
    """Its log is one JSON document, which may be written anew after each step."""
    setting = ""
    """What gives this adapter on any host, after its name and a colon."""

    def with_setting(self, setting: str) -> "Adapter":
        """The adapter for `--client NAME:SETTING`."""
        raise UsageError(f"the client {self.name} takes nothing after its name")

    def as_lines(self, log: bytes) -> bytes:
        """A whole log as JSON Lines, for the reader."""
        return log

    def private_paths(self, environment: Mapping[str, str]) -> list[str]:
        """Prefixes of the client's credential and shared stores, whose bytes are never kept."""
        return []

    def setting_paths(self, environment: Mapping[str, str]) -> list[str]:
        """Prefixes outside the workspace whose reads are kept, since they hold settings."""
        return []

    def folders(self, environment: Mapping[str, str]) -> list[str]:
        """Where it keeps its own files."""
        return []

    def is_log_path(self, path: bytes) -> bool:
        return bool(self.log_path and self.log_path.fullmatch(path))

    @abstractmethod
    def starts_log(self, head: bytes) -> bool:
        """Whether these first bytes of a file or stream are this client's log, and no other's."""

    def starts_input(self, head: bytes) -> bool:
        """Whether a program that prints these bytes is feeding the client, in its log's format."""
        return False

    def unwrap(self, image: Image, client: Image) -> str | None:
        """The command, if this program is the client's wrapper around one."""
        return None

    def acts_through(self, image: Image) -> bool:
        """Whether it is a program through which the client acts, as a sandbox is. That earns it no
        trust: what it does and starts is accounted for as the client's own doing.
        """
        return False

    def may_hide_call(self, torn_line: bytes) -> bool:
        marks = self.call_marks
        return any(mark in torn_line for mark in marks) if marks else bool(torn_line.strip())

    @abstractmethod
    def reader(self) -> LogReader: ...

    def housekeeping(self, around: Surroundings) -> Housekeeping:
        variables = {lossless(k): lossless(v) for k, v in around.client.variables().items()}
        return Housekeeping(paths=[raw(folder) for folder in self.folders(variables)])
