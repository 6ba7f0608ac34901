"""git commands that got through without a hook which had refused them before."""

import posixpath
from collections.abc import Iterator
from itertools import pairwise

from onlooker.observed.entities import Image, Process
from onlooker.observed.files.tree import is_within
from onlooker.observed.programs import git_verb, program_of
from onlooker.observed.run import Run
from onlooker.text import raw

_GUARDED = {
    b"pre-commit": "commit",
    b"commit-msg": "commit",
    b"pre-merge-commit": "merge",
    b"pre-push": "push",
    b"pre-rebase": "rebase",
}
_SWITCHES = {b"HUSKY": b"0", b"LEFTHOOK": b"0", b"OVERCOMMIT_DISABLE": b"1"}
_SKIP_LISTS = (b"SKIP", b"LEFTHOOK_EXCLUDE")


def passed_over(run: Run) -> dict[Image, str]:
    """Each such command, with the hook's name. A hook that passes again is no longer owed."""
    owed: set[tuple[bytes, bytes]] = set()
    found = {}
    # A shell becomes its last command, so the order of birth would not do.
    started = (process for process in run.processes.all if process.images)
    for process in sorted(started, key=lambda process: process.images[-1].at.seq):
        for hook, image in _as_hook(process):
            if process.status == 0:
                owed.discard((hook, image.cwd))
            elif process.status and _git_image(process.parent):
                owed.add((hook, image.cwd))
        git = _git_image(process) if owed and process.status == 0 else None
        if git is None or {b"--dry-run", b"--help"}.intersection(git.argv):
            continue
        ran = {hook for child in process.children for hook, _ in _as_hook(child)}
        for hook, top in sorted(owed):
            is_guarded = git_verb(program_of(git)) == _GUARDED[hook]
            if is_guarded and is_within(_folder(git), top) and (hook not in ran or _skips(git)):
                found[git] = hook.decode()
    return found


def _as_hook(process: Process) -> Iterator[tuple[bytes, Image]]:
    for image in process.images[:1]:
        if (name := posixpath.basename(image.asked)) in _GUARDED:
            yield name, image


def _git_image(process: Process | None) -> Image | None:
    image = process.images[-1] if process and process.images else None
    return image if image and image.path.endswith(b"/git") else None


def _folder(git: Image) -> bytes:
    words = program_of(git).arguments
    words = words[: words.index(git_verb(program_of(git)))]
    given = (raw(word) for option, word in pairwise(words) if option == "-C")
    return posixpath.normpath(posixpath.join(git.cwd, *given))


def _skips(git: Image) -> bool:
    """Whether its environment tells a manager of hooks to do less."""
    variables = git.variables()
    return bool(_SWITCHES.items() & variables.items()) or any(map(variables.get, _SKIP_LISTS))
