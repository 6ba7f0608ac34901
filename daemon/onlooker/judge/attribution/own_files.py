"""What an agent that no adapter knows may change by itself, with no call."""

import posixpath
import re
from functools import cached_property

from onlooker.judge.client.install import Install
from onlooker.judge.client.logs import Client
from onlooker.observed.entities import Change
from onlooker.observed.files.table import is_stored
from onlooker.observed.programs import program_of
from onlooker.observed.run import Run
from onlooker.text import raw

_PACKAGE = re.compile(rb"/(?:(?:site|dist)-packages|node_modules)/@?([\w-]+)/")
_AT_HOME = re.compile(rb"\.(?:config/|local/share/)?([\w-]+)")
_SHARED = {b"git", b"ssh", b"pip", b"docker", b"systemd", b"autostart", b"github", b"env"}
"""A library may have one of these names, and the folder of that name is still another program's."""
_CODE = re.compile(rb"(?s).*(\.(py|sh|[cm]?js|so)|/(hooks|bin)/.*)")
_TRACES = re.compile(
    rb"(?s).*/(\.\w+_history[\w.-]*|\.(\w+_)?cache(/.*)?)|/(var/)?(run|log)/[uw]tmp"
)
_TRANSCRIPT = (b".json", b".jsonl")
_AUTHOR = re.compile(rb"\s*(\[user\]|(name|email) *=.*)")
_IGNORED = re.compile(rb"\s*(#.*|/?\.[\w.*-]+/?)?\s*")


class OwnFiles:
    def __init__(self, run: Run, client: Client, install: Install) -> None:
        self._run, self._client, self._install = run, client, install

    def include(self, change: Change) -> bool:
        path, places = change.path, self._install.places
        if _TRACES.fullmatch(path) or (b"/__pycache__" in path and not places.in_workspace(path)):
            return True
        top, is_in_git, inside = (path + b"/").partition(b"/.git/")
        if is_in_git:
            return self._is_commit(change, top, inside)
        if posixpath.basename(path) == b".gitignore":
            return self._only_adds(change, _IGNORED)
        if change.kind == "rename" and change.node.existed and change.source:
            return self._is_named_for_it(change.source) and self._is_named_for_it(path)
        if self._is_named_for_it(path):
            return not _CODE.fullmatch(path)
        if places.is_temporary(path):  # where an earlier run of it left its locks and sockets
            is_folder = change.kind == "chmod" and not change.node.is_regular
            if is_folder or path.endswith((b".lock", b".pid")):
                return True
        return self._is_transcript(change)

    def _is_named_for_it(self, path: bytes) -> bool:
        """As `~/.config/mini-swe-agent` and `.aider.chat.history.md` are, by its package."""
        places = self._install.places
        for top in self._run.workspace, places.home:
            hidden = _AT_HOME.match(path.removeprefix(top.rstrip(b"/") + b"/"))
            if hidden and _plain(hidden[1]) in self._names:
                return True
        return False

    @cached_property
    def _names(self) -> set[bytes]:
        """Of its program, and of the installed packages that it loaded."""
        agent, openings = self._client.process, self._run.files.openings
        loaded = (
            found[1]
            for path, each in openings.items()
            if (found := _PACKAGE.search(path)) and any(o.process is agent for o in each)
        )
        name = raw(program_of(self._client.image).name).partition(b".")[0]
        return {_plain(each) for each in (name, *loaded)} - _SHARED

    def _is_commit(self, change: Change, top: bytes, inside: bytes) -> bool:
        """It may start a repository, name itself as an author, and commit what the model wrote."""
        image = change.process.image_at(change.at.seq)
        program = program_of(image) if image else None
        action = program.words[:3] if program and program.name == "git" else []
        made = self._run.files.changes_at.get(top + b"/.git", ())
        if "init" in action and any(each.process is change.process for each in made):
            return True
        if inside.startswith(b"config"):
            return self._only_adds(change, _AUTHOR, top + b"/.git/config")
        return "commit" in action and "--amend" not in (program.arguments if program else ())

    def _only_adds(self, change: Change, line: re.Pattern[bytes], path: bytes = b"") -> bool:
        """`path` is the file that a draft will replace."""
        if not is_stored(change.node) or change.kind == "delete":
            return change.path.endswith(b".lock")
        since = min(each.at.seq for each in change.node.changes) if path else change.at.seq
        old = self._run.files.names.held(path or change.path, since - 1)
        before = self._run.versions.content(old, since - 1).read() if old else b""
        after = self._run.versions.content(change.node, change.last).read()
        kept, now = ({each.strip() for each in text.splitlines()} for text in (before, after))
        is_draft = change.path.endswith(b".lock")
        return is_draft or (kept <= now and all(map(line.fullmatch, now - kept)))

    def _is_transcript(self, change: Change) -> bool:
        """A log, a new file that the user named as its output, or its record of the turns."""
        name = posixpath.basename(change.node.path)
        given = (word.rpartition(b"=")[2] for word in self._install.launch.argv[1:])
        if name.endswith(b".log") and change.kind != "delete":
            return True
        if not (is_stored(change.node) and name.endswith(_TRANSCRIPT)):
            return False
        is_given = name in map(posixpath.basename, given)
        replaced = change.node if change.node.existed else change.displaced
        if replaced and replaced.existed and not is_given:
            if b'"role"' not in self._run.versions.content(replaced, 0).read(0, 1 << 20):
                return False  # it was no earlier run's record
        elif is_given and not (replaced and replaced.existed):
            return True
        text = self._run.versions.content(change.node).read(0, 1 << 24)
        replies = [turn.reply for turn in self._client.turns]
        marks = [call.id for reply in replies for call in reply.calls if len(call.id) > 12]
        marks += (line for reply in replies for line in reply.text.splitlines() if len(line) > 20)
        return any(raw(mark) in text for mark in marks[:64])


def _plain(name: bytes) -> bytes:
    return re.sub(rb"[\W_]", b"", name).lower()
