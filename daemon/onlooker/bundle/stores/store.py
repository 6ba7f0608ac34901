"""The few things that are asked of a store. Whatever its library raises becomes one error."""

import contextlib
import hashlib
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from onlooker.errors import OnlookerError, UsageError
from onlooker.text import printable

_PASSWORD = re.compile(r"(://[^/:@]*):[^/]*@")
_WEB_QUERY = re.compile(r"(https?://[^?\s]*)\?\S*")
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified")
_PIECE = 8 << 20


class StoreError(OnlookerError):
    """The store failed, which says nothing about the bundles in it."""


class Denied(StoreError):
    """The store answered, so asking again will not help."""


class Missing(Denied):
    """It has no such name."""


class StoreEntry(NamedTuple):
    name: str
    kind: str
    """`file`, `directory`, or something else."""
    size: int
    version: str
    """It changes when the content does."""


def shown(text: str) -> str:
    """Without the passwords and signatures that URLs can carry."""
    return _WEB_QUERY.sub(r"\1", _PASSWORD.sub(r"\1@", text))


class Store:
    """What is at a URL. Names are relative to it, and the empty name is the URL itself."""

    def __init__(self, url: str, options: dict[str, Any] | None = None) -> None:
        self._url, self._options = url, options or {}
        check_usable(url)

    def url_of(self, name: str) -> str:
        return shown(below(self._url, name))

    def is_folder(self, name: str = "") -> bool:
        with self._asked("read", name) as (system, path):
            return bool(system.info(path)["type"] == "directory")

    def items(self, name: str) -> list[StoreEntry]:
        with self._asked("list", name) as (system, path):
            listing = system.ls(path, detail=True)
            return [
                StoreEntry(
                    posixpath.basename(each["name"].rstrip("/")),
                    each["type"],
                    each.get("size") or 0,
                    str(next((each[key] for key in _VERSION_KEYS if key in each), "")),
                )
                for each in listing
                # Some consoles mark a folder with an empty object of the same name.
                if each["name"].rstrip("/") != path.rstrip("/")
            ]

    def get(self, name: str, file: Path) -> None:
        with self._asked("read", name) as (system, path):
            system.get_file(path, str(file))

    def put(self, file: Path, name: str, sha256: str) -> None:
        """Returns only once the store has given back the same bytes."""
        from fsspec.implementations.local import LocalFileSystem

        with self._asked("write", name) as (system, path):
            if system.async_impl:  # an object store, in which an object appears whole
                system.put_file(str(file), path)
            else:
                system.makedirs(posixpath.dirname(path), exist_ok=True)
                system.put_file(str(file), draft := f"{path}.part")
                system.mv(draft, path)
            if isinstance(system, LocalFileSystem):
                _flush(path)
            system.invalidate_cache()
            digest = hashlib.sha256()
            with system.open(path, "rb", block_size=_PIECE) as stored:
                while piece := stored.read(_PIECE):
                    digest.update(piece)
        if digest.hexdigest() != sha256:
            raise StoreError(f"{self.url_of(name)} does not hold the bytes that were sent")

    @contextlib.contextmanager
    def _asked(self, verb: str, name: str) -> Iterator[tuple[Any, str]]:
        import fsspec

        system, place = None, printable(self.url_of(name))
        try:
            system, top = fsspec.url_to_fs(self._url, **self._options)
            yield system, posixpath.join(top, name) if name else top
        except Exception as error:
            # The web's file system says "not found" of any failure, and keeps the cause.
            cause = error.__cause__ or error
            if verb != "write" and isinstance(error, FileNotFoundError):
                if cause is error or isinstance(cause, FileNotFoundError) or _is_404(cause):
                    raise Missing(f"{place} does not exist") from None
                error = cause if isinstance(cause, Exception) else error
            if system:
                system.clear_instance_cache()  # its connection may be dead
            words = printable(shown(str(error) or type(error).__name__), 400)
            kind = Denied if isinstance(error, PermissionError) else StoreError
            raise kind(f"cannot {verb} {place}: {words}") from None
        finally:
            if system:
                system.invalidate_cache()  # or it would keep each listing, and answer from it


def below(url: str, name: str) -> str:
    """In a chain such as `zip://runs::s3://bucket/all.zip`, the path is in the first link."""
    first, chain, rest = url.partition("::") if re.match(r"\w+://[^[]*::", url) else (url, "", "")
    return posixpath.join(first, name) + chain + rest if name else url


def check_usable(url: str) -> None:
    """Whether the code for its kind of store is installed. The store itself is not asked."""
    scheme = re.split("://|::", url)[0] if "://" in url else "file"
    extra = "s3" if scheme in ("s3", "s3a") else "fleet"
    needs = f"{printable(shown(url))} needs the `{extra}` extra: pip install '.[{extra}]'"
    try:
        import fsspec
    except ImportError:
        raise UsageError(needs) from None
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        raise UsageError(needs if extra == "s3" else f"cannot use {scheme}://: {error}") from None
    except ValueError:
        raise UsageError(f"fsspec knows no kind of store called {printable(scheme)}://") from None


def _is_404(error: BaseException) -> bool:
    answer = getattr(error, "response", None)
    status = answer.get("ResponseMetadata", {}) if isinstance(answer, dict) else {}
    return 404 in (getattr(error, "status", None), status.get("HTTPStatusCode"))


def _flush(path: str) -> None:
    """Reading it back from the page cache would prove nothing."""
    for name in (path, os.path.dirname(path)):
        descriptor = os.open(name, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
