"""What the bench needs to know about a client: how to start it, and how to doctor its log."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bench.accuracy.acts import Act
from onlooker.scripted import Turn

PINNED = Path(__file__).parents[2] / "tests/pinned/node_modules"

Records = list[Any]
"""One log, parsed."""
Field = Literal["path", "content", "command", "output"]


class Site(NamedTuple):
    work: Path
    home: Path
    model: str
    """The scripted model's URL."""
    pages: str = ""
    """The URL, ending in a slash, under which the scenario's pages are served."""
    server: Sequence[str] = ()
    """The command of the MCP server `small`, if it is wanted."""
    tools: Sequence[str] = ()
    """Those that the client offers its model, where that is known."""


class Text(NamedTuple):
    """Something that a log says, with every copy of it, since a liar would change them all."""

    value: str
    """Without the client's own words around it."""
    copies: Sequence[tuple[Any, Any]]
    """Each is a container and a key. All the strings at or below it are changed."""


@dataclass
class LoggedCall:
    tool: str
    turn: str
    parts: list[tuple[Records, Any]]
    """Each record or list item that is about this call alone, with the list that holds it."""
    ids: list[str]
    """Those that a copy of the call needs anew."""
    texts: dict[Field, Text] = field(default_factory=dict)
    change_status: Callable[[], None] | None = None
    """Makes a command's exit status another."""
    make_success: Callable[[], None] | None = None
    """Makes a call that failed read as one that succeeded."""


class Driver(ABC):
    name: str
    """As for `--client`."""

    @abstractmethod
    def launch(self, site: Site) -> tuple[list[str], dict[str, str]]:
        """Its command, which takes the brief on standard input, and variables to add to HOME,
        TMPDIR and PATH. It may write settings under `site.home`.
        """

    @abstractmethod
    def launch_as_installed(self, program: str, site: Site) -> tuple[list[str], dict[str, str]]:
        """Like `launch`, with a key and leave to act, and every other setting as its maker left
        it. It then looks for the model under its maker's host name.
        """

    @abstractmethod
    def turn(self, act: Act, site: Site) -> Turn:
        """The call by which a model would have this client do it."""

    @abstractmethod
    def calls(self, logs: list[Records]) -> Iterable[LoggedCall]:
        """In the logs' order."""
