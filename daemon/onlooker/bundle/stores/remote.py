"""A bundle's place, which may be a URL. Such a bundle is read from a private copy."""

import itertools
import os
import posixpath
import re
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onlooker.bundle import manifest, seal
from onlooker.bundle.frames import SEGMENTS, segment_name
from onlooker.bundle.stores.store import Missing, Store, shown
from onlooker.errors import BundleError

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_LOCAL = "file://"

if TYPE_CHECKING:
    _NativePath = Path
else:
    _NativePath = type(Path())  # before Python 3.12, Path itself cannot be a base


class Remote(_NativePath):
    """A path that prints as its URL, whose two slashes an ordinary one would collapse. Once it
    is fetched it opens as the copy, which is removed along with it.
    """

    url = ""
    """Empty in the paths that are derived from it."""
    is_fetched = False

    def __str__(self) -> str:
        return shown(self.url) or super().__str__()

    def __fspath__(self) -> str:
        return self.url if self.url and not self.is_fetched else super().__str__()

    def __reduce__(self) -> tuple[Any, ...]:
        return located, (self.url or super().__str__(),)


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def located(place: str | os.PathLike[str]) -> Path:
    """Nothing is fetched yet."""
    if isinstance(place, Remote):
        return place
    text = os.fspath(place)
    if text.startswith(_LOCAL) or not is_url(text):
        return Path(text.removeprefix(_LOCAL))
    remote = Remote(shown(text))
    remote.url = text
    return remote


def fetched(place: str | os.PathLike[str]) -> Path:
    """A path that can be opened for as long as it is kept."""
    found = located(place)
    if not isinstance(found, Remote) or found.is_fetched or not found.url:
        return found
    store, folder = Store(found.url), tempfile.mkdtemp(prefix="onlooker-")
    name = posixpath.basename(str(found).rstrip("/"))
    copy = Remote(folder, name if re.fullmatch(r"\w[\w.-]{0,200}", name) else "bundle")
    remove = weakref.finalize(copy, shutil.rmtree, folder, ignore_errors=True)
    try:
        _copy(store, Path(copy))
    except BaseException as error:
        remove()
        if isinstance(error, Missing):
            raise BundleError(f"{error}, so it is not a bundle") from None
        raise
    copy.url, copy.is_fetched = found.url, True
    return copy


def _copy(store: Store, copy: Path) -> None:
    """Only a bundle's own names are asked for, so the store chooses none on this disk."""
    if not store.is_folder():
        store.get("", copy)
        return
    (copy / SEGMENTS).mkdir(parents=True)
    names = {item.name for item in store.items("")}
    segments = {item.name for item in store.items(SEGMENTS)} if SEGMENTS in names else set()
    numbered = itertools.takewhile(segments.__contains__, map(segment_name, itertools.count()))
    small = names & {manifest.FILE_NAME, seal.FILE_NAME}
    for name in (*small, *(f"{SEGMENTS}/{segment}" for segment in numbered)):
        store.get(name, copy / name)
