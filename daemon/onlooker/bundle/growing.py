"""A bundle that is still being written, read through descriptors by one who may not open it."""

import io
import os
from pathlib import Path
from typing import Any, cast

from onlooker.bundle.members import Member, segment_path
from onlooker.bundle.reader import BundleReader


class _Reading(io.RawIOBase):
    """With a position of its own, since forks share the descriptor's."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._position = descriptor, 0

    def seek(self, position: int, whence: int = 0) -> int:
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        data = os.pread(self._descriptor, size, self._position)
        self._position += len(data)
        return data


class _Lent:
    """Stands in for a file's path."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def open(self, *mode: Any) -> _Reading:
        return _Reading(self._descriptor)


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

    def grow(self) -> None:
        """Take in the whole frames that have been added."""
        while True:
            is_last = segment_path(self._segment + 1) not in self._files
            self._index(self._member(segment_path(self._segment), self._offset))
            if is_last:
                return
            self._segment, self._offset = self._segment + 1, 0

    def reopen(self) -> None:
        """Once the bundle is complete, check it whole and take in its ending and its seal."""
        super().__init__(self.path)

    def _members(self) -> dict[str, Member]:
        return {name: self._member(name, 0) for name in self._files}

    def _member(self, name: str, start: int) -> Member:
        file = self._files[name]
        return Member(name, cast(Path, _Lent(file)), start, os.fstat(file).st_size - start)

    def _index(self, segment: Member) -> int:
        whole = super()._index(segment)
        self._segment = int(Path(segment.name).stem)
        self._offset = segment.start + whole
        return whole
