"""Claims that files were there, against the survey of the workspace and the record since."""

import posixpath
from functools import cached_property

from onlooker.clients.claims import Difference, Listing
from onlooker.judge.claims.outcomes import Case, Outcome
from onlooker.observed.entities import Node
from onlooker.observed.run import Run
from onlooker.text import raw

_LONG_SURVEY = 10_000
"""One of this many entries may have stopped within a folder."""


class ListingClaims:
    def __init__(self, run: Run) -> None:
        self._run, self._versions = run, run.versions

    def check(self, claim: Listing, case: Case) -> Outcome:
        names, unknown = self._run.files.names, not claim.paths
        for name in claim.paths:
            asked = posixpath.join(raw(claim.cwd or "") or case.client.image.cwd, raw(name))
            path = names.resolve(b"", asked, follow=False)
            if names.held(path, case.logged.at.seq) or names.get(path):
                continue
            # Someone outside the run may have put it there, and a name may be no text.
            if path in self._versions.disk or "\ufffd" in name or not self._is_ruled_out(path):
                unknown = True
            else:
                difference = Difference(path, b"no such file")
                return Outcome("contradicted", "listed-nothing", "it was not there", difference)
        return Outcome("unchecked" if unknown else "confirmed", process=case.client.process)

    def _is_ruled_out(self, path: bytes) -> bool:
        names = self._run.files.names
        while (folder := names.held(path := posixpath.dirname(path))) is None:
            if len(path) <= 1 or names.get(path):
                return False
        return not folder.existed or folder in self._listed

    @cached_property
    def _listed(self) -> set[Node | None]:
        """The folders of which the survey has every name."""
        entries = [e for e in self._run.bundle.survey("before") if e.inode]
        folders = [posixpath.dirname(entry.path) for entry in entries[1:]]
        whole = set(folders) - set(folders[-1:] if len(entries) >= _LONG_SURVEY else ())
        return {self._run.files.names.held(folder, 0) for folder in whole}
