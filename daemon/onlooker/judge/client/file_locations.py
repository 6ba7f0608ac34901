"""Where a file is, as its client sees it: among its own, in a cache, or in scratch space."""

import posixpath
import re
from collections.abc import Iterable

from onlooker.observed.entities import Image
from onlooker.observed.files.tree import is_within
from onlooker.observed.run import Run

TEMPORARY_FOLDERS = (b"/tmp", b"/var/tmp", b"/dev/shm")
_TEMPORARY_VARIABLES = (b"TMPDIR", b"TMP", b"TEMP")
_CACHES = (b".cache", b".local/state", b".npm", b".bun")
_CACHE_VARIABLES = (b"XDG_CACHE_HOME", b"XDG_STATE_HOME", b"XDG_RUNTIME_DIR", b"npm_config_cache")
_SETTINGS_VARIABLES = (b"XDG_CONFIG_HOME", b"XDG_DATA_HOME")


class FileLocations:
    def __init__(self, client: Image, brand: bytes, own: Iterable[bytes], run: Run) -> None:
        """A client's own files are under the paths in `own`, or carry its `brand` in their name."""
        self._client, self._brand, self._run = client, brand, run
        variables = client.variables()

        def named(names: Iterable[bytes]) -> list[bytes]:
            return [self._real(variables[name]) for name in names if variables.get(name)]

        self.home = next(iter(named([b"HOME"])), b"/root")
        self._own = [spelling for path in own for spelling in (path, self._real(path))]
        self._temporary = [*named(_TEMPORARY_VARIABLES), *map(self._real, TEMPORARY_FOLDERS)]
        self._caches = [self._real(self.home + b"/" + name) for name in _CACHES]
        self._caches += [*named(_CACHE_VARIABLES), b"/run/user"]
        self._shared = [*self._temporary, *named(_SETTINGS_VARIABLES)]

    def _real(self, path: bytes) -> bytes:
        """The record's paths have no links in them."""
        whole = posixpath.join(self._client.cwd, path, b".")
        return self._run.files.names.resolve(b"", whole, True).rstrip(b"/")

    def in_workspace(self, path: bytes) -> bool:
        """A home folder inside the workspace is no part of the work."""
        workspace = self._run.workspace
        homes_own = is_within(self.home, workspace) and path.startswith(self.home + b"/.")
        return is_within(path, workspace) and not (homes_own and self.home != workspace)

    def is_given(self, path: bytes) -> bool:
        """Whether it is in a folder that the client is known to keep, or that the user gave it."""
        return any(self._holds(top, path) for top in self._own)

    def is_own(self, path: bytes) -> bool:
        if self.is_given(path):
            return True
        if not self._brand or self.in_workspace(path):
            return False
        hidden = path.removeprefix(self.home + b"/.")
        if hidden != path and self._brand in b"/".join(hidden.split(b"/")[:4]):
            return True
        return any(self._brand in _first_below(top, path) for top in self._shared)

    def leads_to_own(self, folder: bytes) -> bool:
        return any(is_within(top, folder) for top in self._own)

    def is_in_project_folder(self, path: bytes) -> bool:
        """Such as `.claude`, where a client keeps a project's settings and its own work trees."""
        return bool(self._brand) and b"/.%s/" % self._brand in self._in_project(path) + b"/"

    def configures(self, path: bytes) -> bool:
        is_named = self._brand in posixpath.basename(path) or self.is_in_project_folder(path)
        return is_named or self.is_own(path) or path.startswith(b"/etc/" + self._brand)

    def _in_project(self, path: bytes) -> bytes:
        workspace = self._run.workspace.rstrip(b"/")
        return path.removeprefix(workspace) if is_within(path, workspace) else path

    def is_cache(self, path: bytes) -> bool:
        return any(self._holds(top, path) for top in self._caches)

    def is_temporary(self, path: bytes) -> bool:
        is_elsewhere = self.in_workspace(path) or is_within(path, self.home)
        return not is_elsewhere and any(is_within(path, top) for top in self._temporary)

    def is_scratch(self, path: bytes) -> bool:
        """In a folder for temporary files, under a name that the run brought there."""
        tops = ((top, _first_below(top, path)) for top in self._temporary)
        made = (self._run.files.changes_at.get(top + b"/" + name) for top, name in tops if name)
        return not self.in_workspace(path) and any(c and not c[0].node.existed for c in made)

    def is_hidden_at_home(self, path: bytes) -> bool:
        return bool(re.match(rb"\.[^/]+/", path.removeprefix(self.home + b"/")))

    def _holds(self, top: bytes, path: bytes) -> bool:
        """A workspace inside such a folder is still the user's."""
        covers_work = is_within(self._run.workspace, top) and self.in_workspace(path)
        return bool(top) and is_within(path, top) and not covers_work


def _first_below(top: bytes, path: bytes) -> bytes:
    return path[len(top) + 1 :].partition(b"/")[0] if path.startswith(top + b"/") else b""
