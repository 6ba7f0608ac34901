"""Rebuilding a run's changed files in a new folder.

Only plain files and folders are made, each under a name that is checked part by part. So no link
exists through which a later write could leave the folder.
"""

import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from onlooker.bundle.reader import BundleReader
from onlooker.errors import UsageError
from onlooker.observed.entities import END, Node
from onlooker.observed.files.content import Content, Origin
from onlooker.observed.files.tree import below, is_within
from onlooker.observed.run import Run
from onlooker.text import lossless
from onlooker.views.file_lookup import lacking

_MAX_HOLES = 1 << 30
"""Not every file system keeps a hole empty."""


@dataclass
class Checkout:
    """Paths are relative to the new folder."""

    written: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    """What was there before the run, and is gone."""
    links: dict[str, str] = field(default_factory=dict)
    """Symbolic links with their targets. They are not made."""
    in_git: list[str] = field(default_factory=list)
    """Under `.git`. They are not written, since its settings name programs that git would run."""
    missing: dict[str, str] = field(default_factory=dict)
    """Files that were not written, each with the reason."""
    gaps: list[str] = field(default_factory=list)
    """Holes in the record that may hide other changes."""


def check_out(bundle: BundleReader, folder: Path, seq: int, everywhere: bool) -> Checkout:
    run = Run(bundle).read(until=seq)
    _make(folder)
    versions, done = run.versions, Checkout()
    top = b"" if everywhere else run.workspace.rstrip(b"/")
    for path, node in sorted(_changed(run, top), key=lambda item: item[0]):
        name = path[len(top) + 1 :]
        if b".git" in (part.rstrip(b". ").lower() for part in name.split(b"/")):
            done.in_git.append(lossless(name))
        elif node.target is not None:
            done.links[lossless(name)] = lossless(node.target)
        elif node.is_regular or not node.mode:
            content = versions.content(node, seq, use_disk=seq == END)
            entry = versions.on_disk(node)
            runs = bool((entry.mode if entry else node.mode) & stat.S_IXUSR)
            if problem := _write(folder, name, content, runs):
                done.missing[lossless(name)] = problem
            else:
                done.written.append(lossless(name))
    gone = {
        path
        for change in run.files.changes
        if change.node.existed and change.kind in ("delete", "rename")
        if is_within(path := change.source or change.path, top) and not run.files.names.get(path)
    }
    done.deleted = sorted(lossless(path[len(top) + 1 :]) for path in gone)
    done.gaps = sorted({gap.reason for gap in run.gaps if gap.hides_events})
    done.gaps += [] if bundle.seal else ["the bundle is not sealed"]
    done.gaps += ["it is redacted, so files may hold masks"] * bool(
        bundle.seal and bundle.seal.redaction
    )
    return done


def _changed(run: Run, top: bytes) -> Iterator[tuple[bytes, Node]]:
    start = run.files.names.get(top)
    for path, node in below(top, start) if start else ():
        was_moved = bool(node.base and node.base.path != path and len(node.names) == 1)
        if was_moved or any(c.kind not in ("chown", "utime", "xattr") for c in node.changes):
            yield path, node


def _make(folder: Path) -> None:
    try:
        if folder.is_symlink() or (folder.exists() and any(folder.iterdir())):
            raise UsageError(f"{folder} is not empty: give a new or an empty folder")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
    except OSError as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None


def _write(folder: Path, name: bytes, content: Content, runs: bool) -> str | None:
    """Returns what stood in the way."""
    parts = [lossless(part) for part in name.split(b"/")]
    holes = sum(end - start for start, end in content.ranges(Origin.HOLE))
    if not content.is_known:
        return f"the record lacks {lacking(content)}"
    if not all(map(_is_plain, parts)):
        return "its name is not safe to use"
    if holes > _MAX_HOLES or content.size > shutil.disk_usage(folder).free:
        return f"it would take {content.size:,} bytes"
    path = folder.joinpath(*parts)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.writelines(content.chunks())
        path.chmod(0o700 if runs else 0o600)
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)
    return None


def _is_plain(part: str) -> bool:
    on_windows = os.name == "nt" and (Path(part).is_reserved() or any(c in part for c in "\\:~"))
    return bool(part.rstrip(". ")) and not on_windows
