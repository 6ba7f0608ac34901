"""A bundle that is still being written, read through descriptors by one who may not open it."""

import os
from pathlib import Path

from onlooker.bundle.folder_or_pack import Member, segment_path
from onlooker.bundle.frames import FrameKind
from onlooker.bundle.reader import BundleReader


class GrowingBundleReader(BundleReader):
    def __init__(self, path: Path, files: dict[str, int]) -> None:
        """`files` has a descriptor for each name in the bundle, and gains more as it grows."""
        self._files = files
        self._segment, self._offset = 0, 0
        super().__init__(path)

    @property
    def whole_size(self) -> int:
        """Where the whole frames of the last segment end."""
        return self._offset

    @property
    def has_events(self) -> bool:
        """A `Run` starts from the look at the workspace, which comes before the first event."""
        return any(frame.kind == FrameKind.EVENTS for frame in self.frames)

    def grow(self) -> None:
        """Take in the whole frames that have been added."""
        while True:
            is_last = segment_path(self._segment + 1) not in self._files
            self._index(self._member(segment_path(self._segment), self._offset))
            if is_last:
                return
            self._segment, self._offset = self._segment + 1, 0

    def reopen(self, path: Path | None = None) -> None:
        """Once the bundle is complete, check it whole and take in its ending and its seal.

        With a `path`, it is read from there, and no longer through the descriptors.
        """
        self._files = {} if path else self._files
        super().__init__(path or self.path)

    def _members(self) -> dict[str, Member]:
        return {name: self._member(name, 0) for name in self._files} or super()._members()

    def _member(self, name: str, start: int) -> Member:
        file = self._files[name]
        return Member(name, file, start, os.fstat(file).st_size - start)

    def _index(self, segment: Member) -> int:
        whole = super()._index(segment)
        self._segment = int(Path(segment.name).stem)
        self._offset = segment.start + whole
        return whole
