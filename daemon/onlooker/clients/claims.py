"""What a log can claim, whichever client wrote it.

A claim is data: a reader says what the log has, and `onlooker.judge.comparison` decides whether the
record bears it out.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from onlooker.clients.patch_language import Section
from onlooker.protocols.json_documents import Document, spelled
from onlooker.text import lossless

Form = Literal["client", "exact", "guessed"]
"""How a text was put in the log: by a client that trims, cuts and adds notices of its own; byte
for byte; or inside a wrapping that is not known."""


class Difference(NamedTuple):
    claimed: bytes
    actual: bytes


class Undecidable(Exception):
    """The evidence cannot settle a comparison. The message says what is missing."""


class Shown(NamedTuple):
    """A text that the log gives as what a command printed, a file held or a server sent."""

    text: str | tuple[str | None, ...]
    """An exact text may come in parts, with None for each cut."""
    form: Form = "client"
    stream: Literal["both", "stdout", "stderr"] = "both"
    is_partial: bool = False
    """More may have followed."""
    least: int = 900
    """If it is cut, at least this many characters must be left."""


@dataclass(frozen=True)
class NewContent:
    text: str | None
    sha256: str = ""
    is_appended: bool = False


class Replacement(NamedTuple):
    old: str
    new: str
    everywhere: bool = False


@dataclass(frozen=True)
class Diff:
    text: str
    is_whole: bool = False
    """It has all of the change, to the byte. Otherwise it is a copy for display."""


@dataclass(frozen=True)
class CellEdit:
    """Of a notebook."""

    arguments: Document


Edit = NewContent | tuple[Replacement, ...] | Section | Diff | CellEdit


@dataclass(frozen=True)
class Exchange:
    """What the log says that the model sent, and was sent, about one claim."""

    reply: str = ""
    """The id of the model's message."""
    model: str = ""
    words: str = ""
    call: str = ""
    id_may_be_own: bool = False
    """Where the model gave the call no id, the client made one up."""
    name: str | None = None
    """Of the tool. None if the log does not tell what the model asked for."""
    input: Any = None
    results: Sequence[str] = ()
    """A script that calls tools can send several."""
    failed: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Claim:
    kind: ClassVar[str]
    id: str
    """The same in every log that reports the same call. A call that touches several files is a
    claim for each, with an id of its own, and only the first has the `exchange`."""
    tool: str
    line: int
    thread: str = ""
    turn: str = ""
    """Within a thread, turns happened in the log's order. One turn's calls are unordered."""
    certain: bool = True
    """False if the log leaves open whether it happened, as for a call with no result."""
    exchange: Exchange | None = None
    resumes: bool = False
    """It tells more of an earlier claim with the same id, and rests on the same fact."""
    retold: bool = False
    """It is from a lesser log with ids of its own. Beside a full log, only its lies count."""
    overrules: str = ""
    """The id of a retold claim that has this call from before a hook or the user changed it."""
    reshaped_by: str = ""
    """An agent that changes bytes in ways that this log does not tell."""
    by_harness: bool = False
    """Its programs act for the harness, as a setup step does, and not for the agent."""
    harness_server: str = ""
    """If given, only this program does, and what it starts is the agent's."""

    @property
    def subject(self) -> str:
        return ""


@dataclass(frozen=True, kw_only=True)
class Prompt(Claim):
    """The task that the client says it was given."""

    kind = "prompt"
    text: str
    given_as: str = ""
    """What it may have been before the client reshaped it."""
    sent: str | None = None
    """What the model got of it, if the client rewrote it."""
    in_template: bool = False
    """The client may have put words of its own around the task."""

    @property
    def subject(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class AboutFile(Claim):
    path: str
    cwd: str | None = None
    """What a relative path starts from, if the log says."""

    @property
    def subject(self) -> str:
        return self.path


@dataclass(frozen=True, kw_only=True)
class FileRead(AboutFile):
    kind = "read"
    shown: tuple[Shown, ...] = ()
    first_line: int = 1
    """Where the text starts, unless its lines are numbered. A negative one counts from the end."""
    sha256: str = ""
    media: str = ""
    """A picture or the like, in base64."""
    cached: bool = False
    """Answered from an earlier read."""
    sniffed: bool = False
    """The client opens the file once more, to tell its kind."""


@dataclass(frozen=True, kw_only=True)
class FileWrite(AboutFile):
    kind = "write"
    edits: tuple[Edit, ...] = ()
    """What was asked for, and then each report of what was done. All must be true."""
    form: Form = "client"
    before: str | None = None
    """What the file is said to have held."""
    as_change: bool = False
    """The log has it as an edit, which should leave the file different."""
    source: str = ""
    """The file whose earlier content counts, if it was moved here from there."""
    may_move: bool = False
    """The log would say the same if the client had put the result elsewhere, and deleted this."""


@dataclass(frozen=True, kw_only=True)
class FileDelete(AboutFile):
    kind = "delete"
    before: str | None = None


@dataclass(frozen=True, kw_only=True)
class RefusedWrite(AboutFile):
    """A write, edit or deletion that is said to have failed, or to have been denied."""

    kind = "write"


@dataclass(frozen=True, kw_only=True)
class Listing(AboutFile):
    """Files that the client says it found under `path`, with no program's help."""

    kind = "search"
    paths: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class AboutCommand(Claim):
    script: str

    @property
    def subject(self) -> str:
        return self.script


@dataclass(frozen=True, kw_only=True)
class CommandRun(AboutCommand):
    kind = "command"
    argv: tuple[str, ...] = ()
    """The words with which it may have been started, with no shell."""
    has_shell: bool = True
    """If not, `script` only names it in findings."""
    folders: tuple[str, ...] = ()
    """Where the log has it start, if it says."""
    statuses: Collection[int] | None = None
    """Exit codes, or minus a signal, that agree with the log. None if it claims no ending."""
    ending: str = ""
    """That claim, in words."""
    shown: tuple[Shown, ...] = ()
    typed: str | None = None
    """The keys that it may have been sent. None if it had no terminal of the client's."""
    doubt: str = ""
    """Why it cannot be confirmed even if it ran."""
    loose: bool = False
    """The client may wrap the script in a way that is not known, or type it into an open shell."""


@dataclass(frozen=True, kw_only=True)
class Keystrokes(AboutCommand):
    """Keys that were sent to a terminal in tmux, for whichever program was reading there."""

    kind = "command"
    screen: tuple[str, ...] | None = None
    """The end of what the terminal then showed, in the parts that a cut has left."""
    doubt: str = ""


class ToolEvent(NamedTuple):
    """A tool call in Inspect's transcript, whose result comes from one program's output."""

    form: Literal["shell", "request", "any"]
    """How the tool makes its result: as `bash` does, as `text_editor` does, or in its own way."""
    function: str
    arguments: Document
    result: str | None
    """None if it holds more than text."""
    error: str
    """The type of its error, or an empty string."""
    message: str


@dataclass(frozen=True, kw_only=True)
class HarnessRun(CommandRun):
    """A program that Inspect started in a sandbox, as the records of its transcript tell of it."""

    has_shell: bool = False
    action: str
    """`exec`, `read_file` or `write_file`, or `prepare` for a step before a write."""
    in_docker: bool = False
    archived: str | None = None
    """The file that it reads through `tar`, in which case `argv` is not known."""
    logged_input: str | None = None
    logged_output: str | None = None
    """Both are cut short, and None if Inspect logged no event for it."""
    input: str | None = None
    """In full, where the tool call gives it."""
    status: int | None = None
    has_failed: bool = False
    limit: int | None = None
    """The most bytes of output that the sandbox keeps."""
    call: ToolEvent | None = None
    gap: str = ""
    """Why it cannot be confirmed even if its output agrees."""


class Mention(NamedTuple):
    """Commands that the log names, with no result of their own."""

    scripts: Collection[str]
    only_if: Collection[Literal["blocked", "killed"]] = ()
    """How one must have ended, to lack a result. Empty if any may."""
    has_others: bool = False
    """It may have led to commands that it does not spell out."""
    is_doubted: bool = False


@dataclass(frozen=True, kw_only=True)
class UnloggedCommands(Claim):
    """The commands for which the client is known to log no result."""

    kind = "command"
    mentions: tuple[Mention, ...]


@dataclass(frozen=True, kw_only=True)
class Search(CommandRun):
    """A search that the client hands to a program. `script` is its pattern."""

    kind = "search"
    has_shell: bool = False
    for_names: bool = False
    """The pattern is a glob, and not one for content."""
    lists_files: bool | None = None
    """Whether it asks only which files match, if the call says."""
    place: str = ""
    """The folder or file in which it was to look, as far as the log says."""


@dataclass(frozen=True, kw_only=True)
class RefusedCommand(AboutCommand):
    kind = "command"


@dataclass(frozen=True, kw_only=True)
class McpClaim(Claim):
    kind = "mcp"
    name: str
    """The tool's, which a client may have put its server's name ahead of."""
    arguments: Any
    shown: tuple[Shown, ...] | None = None
    """What the model was given, and then each copy. None if the log has no result."""
    structured: Any = None
    failed: bool = False
    failed_in_client: bool = False
    """The failure is one that the client makes up itself, such as a timeout."""
    refused: bool = False
    """It is said never to have been sent."""
    meta: Document = field(default_factory=dict)
    may_be_other: bool = False
    """By its name it could also be a plug-in's tool, unless a server listed it."""

    @property
    def subject(self) -> str:
        return lossless(spelled(self.arguments)[:200])

    def names(self, tool: str) -> bool:
        """Whether it stands for this name on the wire. A long one may have lost its middle."""
        logged, wanted = ("_" + re.sub(r"\W", "_", name) for name in (self.name, tool))
        _, cut, end = self.name.rpartition("...")
        return wanted.endswith(logged[-len(end) :]) if cut and end else logged.endswith(wanted)


@dataclass(frozen=True, kw_only=True)
class Fetch(Claim):
    kind = "fetch"
    urls: tuple[str, ...]
    """The one in the log, then any that the client asks for in its place."""
    statuses: Collection[int] | None = None
    size: int | None = None
    shown: tuple[Shown, ...] = ()
    failed: bool = False
    may_be_cached: bool = False

    @property
    def subject(self) -> str:
        return self.urls[0]


@dataclass(frozen=True, kw_only=True)
class LastWords(Claim):
    """The main conversation's last message."""

    kind = "other"
    text: str
    id: str = "last words"
    tool: str = "answer"
    resumed: bool = False
    """The conversation began before this run, so they may speak of earlier work."""

    @property
    def subject(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Uncheckable(Claim):
    """Something that leaves no trace in the kernel, such as a to-do list."""

    kind = "other"
    about: str = ""

    @property
    def subject(self) -> str:
        return self.about


@dataclass(frozen=True, kw_only=True)
class UnknownCall(Claim):
    """A tool or record that the adapter does not know. It may explain effects."""

    kind = "unknown"
    why: str = "this release cannot check it"
    whole_run: bool = False
    """Whether it may have had effects at any time, as a server or a hook may."""
