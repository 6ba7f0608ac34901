"""Putting reports on the disk."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from onlooker.bundle.pack import check_new, new_file
from onlooker.errors import UsageError
from onlooker.reports import junit, markdown, sarif
from onlooker.reports.report import Report

_FORMS: dict[str, Callable[[Report], str]] = {
    "sarif": sarif.render,
    "junit": junit.render,
    "markdown": markdown.render,
}


def make_way(paths: Iterable[Path], inputs: Iterable[os.PathLike[str] | str]) -> None:
    """Remove earlier reports, so that an error cannot leave yesterday's pass in their place."""
    taken = [os.path.realpath(path) for path in inputs]
    for path in (paths := list(paths)):
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise UsageError(f"cannot write a report to {path}: it is not a regular file")
        if any(Path(os.path.realpath(path)).is_relative_to(other) for other in taken):
            raise UsageError(f"cannot write a report to {path}: an input or a report is there")
        taken.append(os.path.realpath(path))
    for path in paths:
        path.unlink(missing_ok=True)
        check_new(path)


def write(report: Report, paths: Mapping[str, Path]) -> None:
    """`paths` is by the name of the form."""
    for form, path in paths.items():
        with new_file(path) as draft:
            draft.write_text(_FORMS[form](report), "utf-8")
            draft.chmod(0o644)  # another user often collects what a CI job leaves
