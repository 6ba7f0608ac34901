"""Whose each process is: the client's, a call's, the harness's, or nobody's."""

import posixpath
import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from onlooker.bundle.layout import Kind
from onlooker.clients import shells
from onlooker.clients.claims import Keystrokes, Search
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.client.install import writes_of
from onlooker.judge.client.logs import Client, Logged
from onlooker.judge.mcp.servers import McpServers
from onlooker.observed.entities import Change, Image, Opening, Process
from onlooker.observed.programs import SEARCHERS, family, program_of
from onlooker.text import lossless, raw

Disclosure = Literal[
    "call", "housekeeping", "client", "launcher", "startup", "hook", "server", "undisclosed",
    "uncertain", "unjudged",
]  # fmt: skip
"""`uncertain` is what the record cannot assign to anyone."""

_SYSTEM = re.compile(rb"/(usr|lib\w*|s?bin|etc|proc|sys|dev|var|run|nix|opt)/|.*/\.gitconfig\Z")
_STARTUP_FILE = re.compile(rb"(?s).*/(\.(bash_|z)?profile|\.(ba|z)shrc|\.zshenv)|/etc/profile")
_EVENTS = (b'"hook_event_name"', b"Content-Length:")
"""What a hook, and a language server, are sent first."""


@dataclass(frozen=True, slots=True)
class Role:
    disclosure: Disclosure
    client: Client | None = None
    call: Logged | None = None
    first: Process | None = None
    """The process with which this role began."""
    reads_startup_files: bool = False
    """It is a helper's shell, and what it starts may come from the user's start-up files."""

    @property
    def is_helper(self) -> bool:
        """Whether the client started it for a purpose of its own, or of the user's settings."""
        return self.disclosure in ("housekeeping", "startup", "hook")


_UNJUDGED = Role("unjudged")


class Roles:
    def __init__(self, matcher: Matcher, silences: Sequence[range]) -> None:
        run, clients, traffic = matcher.run, matcher.logs.clients, matcher.run.traffic
        self._run, self._versions, self._matcher = run, run.versions, matcher
        self._clients, self._silences = clients, silences
        self._writes_of = cache(lambda image: writes_of(image, run))
        self._launchers = {p for client in clients for p in client.lineage()[1:]}
        self._fronts = {
            above: client
            for client in clients.values()
            for above in client.process.lineage()[1:]
            if _is_part_of(client, above)
        }
        self.mcp = McpServers(traffic, {*clients, *self._launchers}, {*clients, *self._fronts})
        self.of: dict[Process, Role] = {}
        self._programs: dict[Process, list[Image]] = {}
        self._begun: set[Process] = set()
        """Where each call of a conversation began, which may be in a shell's own fork."""
        for process in run.processes.all:
            self.of[process] = self._role(process) if matcher.results else _UNJUDGED

    def at(self, process: Process, seq: int) -> Role:
        """Until it runs a program of its own, a process is still a part of its parent."""
        while process.parent and process not in self._clients and process not in self._begun:
            if (programs := self.programs(process)) and programs[0].at.seq <= seq:
                break
            process, seq = process.parent, process.born.seq
        client = self._clients.get(process)
        if client and seq < client.image.at.seq:
            return Role("launcher")
        return self.of[process]

    def programs(self, process: Process) -> list[Image]:
        """What it ran, without the programs through which the client acts."""
        return self._programs.get(process, process.images)

    def unexplained(self, seq: int) -> Disclosure:
        return "uncertain" if any(seq in span for span in self._silences) else "undisclosed"

    @cached_property
    def openings(self) -> dict[Process, list[Opening]]:
        """The regular files that each process opened."""
        found: dict[Process, list[Opening]] = {}
        for openings in self._run.files.openings.values():
            for opening in openings:
                if opening.node and opening.node.is_regular:
                    found.setdefault(opening.process, []).append(opening)
        return found

    def _role(self, process: Process) -> Role:
        if client := self._clients.get(process):
            if not process.images or process.images[-1] is client.image:
                return Role("client", client)
            return Role("client", client, first=process)  # it went on to run another program
        owners = self._matcher.owners
        call = owners.holder(process)
        if process in owners.terminals:
            return Role("call", next(iter(self._clients.values())), first=process)
        is_free_form = call and (call.log.client.turns or isinstance(call.claim, Keystrokes))
        if call and is_free_form and process not in self.mcp.started:
            self._begun.add(process)
            return Role("call", call.log.client, call, process)
        if process.parent in owners.terminals:  # it was there before the agent's first keys
            return Role("server", first=process)
        if process in self._fronts:
            return Role("client", self._fronts[process])
        if process in self._launchers or process in owners.harnesses:
            return Role("launcher")
        if process.parent is None:
            # What a harness's container was running before the run began is a service to it.
            is_hosted = self._run.manifest.assignment.hosted
            return Role("server" if is_hosted else "uncertain", first=process)
        above = self.at(process.parent, process.born.seq)
        if above.client is None or above.disclosure not in ("client", "housekeeping"):
            return above
        if above.disclosure == "client":
            programs = above.client.programs(process)
            passed = process.images[: len(process.images) - len(programs)]
            self._programs[process] = process.images if self._are_agents(passed) else programs
        if not self.programs(process):
            return above
        if above.disclosure == "client":
            return self._started_by(above.client, process)
        if above.reads_startup_files:
            return Role("startup", above.client, first=process)
        if self.is_planted(process):
            return Role(self.unexplained(process.born.seq), above.client, first=process)
        return above

    def _started_by(self, client: Client, process: Process) -> Role:
        image, install = self.programs(process)[0], self._matcher.install(client)
        if call := self._matcher.owners.holder(process):
            return Role("call", client, call, process)
        if process in self.mcp.started:
            return Role("server", client, first=process)
        if not image.whole:
            return Role("uncertain", client, first=process)
        if install.wrapped(image) is None and install.commands.include(image):
            return Role("uncertain" if install.steering(image) else "hook", client, first=process)
        if client.turns and not client.adapter.brand:
            # Nothing tells such an agent's helpers from its commands, so their effects decide.
            found = self.unexplained(process.born.seq) if self.is_planted(process) else None
            return Role(found or "housekeeping", client, first=process)
        if self._is_a_call(client, process, image):
            return Role(self.unexplained(process.born.seq), client, first=process)
        if install.is_makers and self._is_new_search(client, image):
            # A client's own listings have patterns too, but seldom just one.
            is_listing = b"--files" in image.argv
            whose = "uncertain" if is_listing else self.unexplained(process.born.seq)
            return Role(whose, client, first=process)
        opened = (opening.path for opening in self.openings.get(process, ()))
        starts_up = shells.is_shell(image) and any(map(_STARTUP_FILE.fullmatch, opened))
        return Role("housekeeping", client, first=process, reads_startup_files=starts_up)

    def _is_a_call(self, client: Client, process: Process, image: Image) -> bool:
        """Whether it must be in the log. Any other program is judged by what it does."""
        install = self._matcher.install(client)
        if self._was_asked_for(client, image):
            return True
        if (script := install.wrapped(image)) is not None:
            # A client tries its sandbox on a script that names it, and that looks at nothing.
            is_trial = install.is_makers and f"-- {client.adapter.brand}" in script
            return not is_trial or self._opens_users_files(client, process)
        if self.is_planted(process) and not self.may_be_hook(client, process):
            return True
        if shells.is_shell(image) and not (install.is_makers and client.adapter.wraps_commands):
            return shells.script_of(image) is not None or not program_of(image).path
        if install.is_makers or (program_of(image).name == "git" and not self._runs_bare_programs):
            return False
        return self._opens_users_files(client, process)

    def _opens_users_files(self, client: Client, process: Process) -> bool:
        places = self._matcher.install(client).places
        opened = (o.path for member in family(process) for o in self.openings.get(member, ()))
        return any(
            places.in_workspace(path) or not (_SYSTEM.match(path) or places.is_own(path))
            for path in opened
        )

    def is_planted(self, process: Process) -> bool:
        """Whether it runs code that an agent wrote, and not a part of the client's install."""
        return self._are_agents(process.images)

    def is_under_planted(self, process: Process, seq: int) -> bool:
        """Whether it, or a process above it, had become such a program by then."""
        for each in process.lineage():
            if self._are_agents([image for image in each.images if image.at.seq <= seq]):
                return True
            seq = each.born.seq
        return False

    def _are_agents(self, images: Sequence[Image]) -> bool:
        changes = (change for image in images for change in self._writes_of(image))
        return any(map(self.is_agents, changes))

    def is_agents(self, change: Change) -> bool:
        """Whether the model may have chosen it."""
        if change.process not in self.of or change in self._matcher.owners.changes:
            return True
        role = self.at(change.process, change.at.seq)
        if role.client and role.disclosure in ("client", "housekeeping"):
            return not self._matcher.install(role.client).is_makers
        return role.disclosure not in ("launcher", "startup", "hook")

    def may_be_hook(self, client: Client, process: Process) -> bool:
        """Whether it looks like a hook or a language server, from settings that are not known."""
        image = self.programs(process)[0]
        added = image.variables().keys() - client.image.variables().keys()
        if any(name.endswith(b"_PROJECT_DIR") for name in added):
            return True
        if not image.stdin or image.stdin.inherited or stat.S_ISCHR(image.stdin.mode):
            return False
        fed = (self._versions.stream(image.stdin, kind) for kind in (Kind.READ, Kind.WRITE))
        return any(mark in stream.read(0, 4096) for stream in fed for mark in _EVENTS)

    def _was_asked_for(self, client: Client, image: Image) -> bool:
        line = shells.script_of(image) or lossless(b" ".join(image.argv))
        return shells.unquoted(line) in self._matcher.unlogged_requests(client)

    def _is_new_search(self, client: Client, image: Image) -> bool:
        """A client lists files unasked, and tries a search again. It does not choose a pattern."""
        if posixpath.basename(image.argv[0]) not in SEARCHERS:
            return False
        words, places = image.argv[1:], self._matcher.install(client).places
        folders = [word for word in words if word.startswith(b"/")][-1:] or [image.cwd]
        if not places.in_workspace(folders[0]) or places.is_in_project_folder(folders[0]):
            return False
        claims = (case.logged.claim for case, _ in self._matcher.results.values())
        known = {raw(claim.script) for claim in claims if isinstance(claim, Search)}
        chosen = {word.removeprefix(b"--glob=") for word in words} - {b".", folders[0]}
        patterns = {word for word in chosen if not re.match(rb"[-!]|\d+\Z|.*\.md\Z", word)}
        is_chosen = len(patterns) == 1 if b"--files" in words else bool(patterns)
        return is_chosen and not patterns & known

    @cached_property
    def _runs_bare_programs(self) -> bool:
        """Whether some call in the log ran with no shell."""
        booked = filter(self._matcher.owners.holder, self._run.processes.all)
        return any(each.images and not shells.is_shell(each.images[0]) for each in booked)


def _is_part_of(client: Client, launcher: Process) -> bool:
    """A client may start itself anew as a child, or come behind a launcher of its own."""
    image = launcher.image_at()
    if image is None:
        return False
    above, own = program_of(image), program_of(client.image)
    if client.adapter.brand and above.name.partition(".")[0] == client.adapter.brand:
        return not above.is_shell or b"/node_modules/" in raw(above.path)
    is_inline = own.interpreter and own.name == own.interpreter and image is not client.image
    return image.file == client.image.file and above[::2] == own[::2] and not is_inline
