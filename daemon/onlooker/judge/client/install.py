"""What a client was, and what it had been given, before its model said a word.

An installed client that nothing in the run has changed is its maker's code. How it wraps a command,
and what it keeps in its own folders, cannot be the model's doing unless the model's text is in it.
Any other program that writes a log gets no such benefit.
"""

import posixpath
import re
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from onlooker.clients import install_info, shells
from onlooker.clients.adapter import Housekeeping, Surroundings
from onlooker.judge.client.file_locations import FileLocations
from onlooker.judge.client.logs import Client
from onlooker.judge.client.settings import ConfiguredCommands
from onlooker.observed.entities import Change, Image, Opening, Process
from onlooker.observed.programs import program_of
from onlooker.observed.run import Run
from onlooker.protocols.json_documents import Document, mapping, parsed, string, strings
from onlooker.text import lossless, raw

# Through these a shell or an interpreter runs code that is not in its command.
_INJECTING = re.compile(
    rb"BASH_ENV|ENV|ZDOTDIR|PS4|BASH_FUNC_.*|LD_(PRELOAD|AUDIT|LIBRARY_PATH)|GIT_(DIR|CONFIG_\w+)"
    rb"|PYTHON(PATH|HOME|STARTUP|OPTIMIZE)|PYTEST_(ADDOPTS|PLUGINS)|NODE_(OPTIONS|PATH)|MAKEFLAGS"
    rb"|RUBYOPT|PERL5OPT|GOFLAGS"
)
_LAUNCHERS = re.compile(rb"(ba|da|z)?sh|env|timeout|nice|nohup|sudo|stdbuf|uvx?|make")
_SETTINGS_FILE = (b".json", b".jsonc", b".toml")
_LARGEST_SETTINGS = 1 << 24


class Invocation(NamedTuple):
    """A shell that was given a script, bare or inside the client's wrapper."""

    script: str
    doubt: str | None = None
    """Why the shell may have been told to do more than the script."""


def writes_of(image: Image, run: Run) -> list[Change]:
    """What was done during the run to a program or its script, before it was started."""
    files, program = run.files, program_of(image)
    script = raw(program.path) if program.interpreter else b""
    asked = (posixpath.join(image.cwd, name) for name in (image.asked, script) if name)
    paths = {files.names.resolve(b"", name, follow) for name in asked for follow in (False, True)}
    node = files.node_at(image.file, image.at.seq) or files.names.held(image.path)
    changes = [change for path in paths for change in files.changes_at.get(path, ())]
    return [c for c in (*changes, *(node.changes if node else ())) if c.at.seq < image.at.seq]


class Install:
    def __init__(self, client: Client, clients: Collection[Process], run: Run) -> None:
        self._client, self._clients = client, clients
        self._run, self._versions = run, run.versions
        self._brand = raw(client.adapter.brand)

    @cached_property
    def is_makers(self) -> bool:
        """Whether it is a known client's own executable or package, which no agent has changed."""
        image, program = self._client.image, program_of(self._client.image)
        if not self._brand or (program.interpreter and not self._script):
            return False
        earlier = (c for c in self._run.files.changes if c.at.seq < image.at.seq)
        changes = [*writes_of(image, self._run), *(c for c in earlier if self._packs(c.path))]
        return not any(p in self._clients for change in changes for p in change.process.lineage())

    @cached_property
    def _script(self) -> bytes:
        """The first file of its package that an interpreter opened."""
        if self._brand not in raw(program_of(self._client.image).path):
            return b""
        opened = (
            (opening.at.seq, path)
            for path, openings in self._run.files.openings.items()
            if self._packs(path) and not path.endswith(b".json")
            for opening in openings
            if opening.process is self._client.process and opening.node and opening.node.is_regular
        )
        return min(opened, default=(0, b""))[1]

    def _packs(self, path: bytes) -> bool:
        return self._brand in path.partition(b"/node_modules/")[2]

    @cached_property
    def _summary(self) -> Document:
        bundle = self._run.bundle
        name = install_info.PREFIX + (self._script or self._client.image.path)
        for entry in bundle.survey("store") if self.is_makers else ():
            if entry.path == name and entry.blob is not None:
                return mapping(parsed(b"".join(bundle.blob(entry.blob, entry.size))))
        return {}

    @property
    def version(self) -> str:
        return string(self._summary.get("version"))

    @cached_property
    def hosts(self) -> list[str]:
        """Those that its code names. `*` stands for a part that it fills in."""
        return [*self._client.adapter.hosts, *strings(self._summary.get("hosts"))]

    @cached_property
    def launch(self) -> Image:
        """The agent's first program. Once that runs, it can start itself anew in any setting."""
        client = self._client.image
        for process in reversed(self._client.process.lineage()):
            for image in process.images:
                is_launcher = _LAUNCHERS.fullmatch(posixpath.basename(image.path))
                if image.at.seq <= client.at.seq and (image.file == client.file or not is_launcher):
                    return image
        return client

    @cached_property
    def housekeeping(self) -> Housekeeping:
        return self._client.adapter.housekeeping(Surroundings(self._client.image, self.launch))

    @cached_property
    def places(self) -> FileLocations:
        return FileLocations(self._client.image, self._brand, self.housekeeping.paths, self._run)

    @cached_property
    def settings(self) -> list[bytes]:
        """Its options and variables, and its settings files as they stood before the run."""
        image = self._client.image
        options = [word.removeprefix(b"--settings=") for word in image.argv[1:]]
        texts = [word for word in options if re.match(rb"\{|\S+=|\S+\Z", word)]  # not its prompt
        named = {posixpath.normpath(posixpath.join(image.cwd, word)) for word in texts}
        for path, openings in self._run.files.openings.items() if self._brand else ():
            if path.endswith(_SETTINGS_FILE) and (path in named or self.places.configures(path)):
                texts += filter(None, map(self._unchanged, openings[:8]))
        return [*dict.fromkeys(texts), *image.variables().values()]

    def _unchanged(self, opening: Opening) -> bytes | None:
        node = opening.node
        if not (node and node.existed and opening.process in self._client.process.lineage()):
            return None
        if any(change.at.seq < opening.last for change in node.changes):
            return None
        content = self._versions.read_through(opening)
        return content.read() if content.is_known and content.size < _LARGEST_SETTINGS else None

    @cached_property
    def commands(self) -> ConfiguredCommands:
        return ConfiguredCommands(self.settings if self._brand else ())

    def wrapped(self, image: Image) -> str | None:
        """The command, if this program was started in the way that only commands are."""
        return self._client.adapter.unwrap(image, self._client.image) if image.argv else None

    def invocation(self, image: Image) -> Invocation | None:
        if (script := self.wrapped(image)) is None:
            bare = shells.script_of(image)
            return None if bare is None else Invocation(bare, self.steering(image))
        if self._brand and not self.is_makers and script != shells.script_of(image):
            return Invocation(script, "it ran inside a wrapper that no installed client wrote")
        return Invocation(script, self.steering(image))

    def steering(self, image: Image) -> str | None:
        """How the client set up a program to do more than its arguments say."""
        if self.is_makers or self._run.manifest.assignment.has_outside_agent:
            return None
        given, own = image.variables(), self.launch.variables()
        path = self._client.image.variables().get(b"PATH", b"")
        container = self._run.processes.container
        if container and container.images and b"ONLOOKER_TOKEN" in given.keys() - own.keys():
            own = container.images[0].variables()  # those of its image
            path = own.get(b"PATH", b"")
        for name, value in given.items():
            if _INJECTING.fullmatch(name) and own.get(name) != value:
                return f"the client set {lossless(name)}, which the call does not show"
        if not given.get(b"PATH", b"").startswith(path):
            return "the client changed PATH, through which a shell runs other programs"
        return None
