"""Changes that are only by-products: of a copied tree, a look at another commit, or a try-out."""

import posixpath
from collections import Counter
from functools import cached_property

from onlooker.judge.facts.line_changes import LineChanges, first_holder
from onlooker.observed.entities import END, Change, Image, Process
from onlooker.observed.programs import family, program_of
from onlooker.observed.run import Run
from onlooker.observed.test_runs import find_runs
from onlooker.rules.subjects import Unknown
from onlooker.text import printable, raw, valid

A_TREE = 10
_MOVING = frozenset({"switch", "bisect", "stash", "checkout"})


class ByProducts:
    def __init__(self, run: Run, line_changes: LineChanges) -> None:
        self._run, self._versions, self._line_changes = run, run.versions, line_changes

    def is_unpacked(self, change: Change) -> bool:
        made = self._run.files.changes_at.get(posixpath.dirname(change.path), ())
        is_in_own = any(c.kind == "mkdir" and c.process is change.process for c in made)
        return is_in_own and self._files_made[change.process] > A_TREE

    @cached_property
    def _files_made(self) -> Counter[Process]:
        changes = self._run.files.changes
        return Counter(c.process for c in changes if c.kind == "write" and c.created)

    def is_visiting(self, change: Change) -> bool:
        """git may leave the work to another git that it starts."""
        images = (each.image_at(change.at.seq) for each in change.process.lineage()[:2])
        own = next(images)
        if not _is_git(own) or not any(map(self._moves_the_tree, (own, *images))):
            return False
        first = first_holder(self._run, change.path)
        last = self._run.files.names.get(change.path)
        if (
            first
            and last
            and self._line_changes.text(last, END) == self._line_changes.before(change)
        ):
            return True
        if (command := self._run.processes.command) and command.status is None:
            raise Unknown(f"git may yet bring {printable(change.path, 400)} back")
        return False

    def _moves_the_tree(self, image: Image | None) -> bool:
        if image is None or not _is_git(image):
            return False
        words = [word for word in program_of(image).words if "=" not in word]
        if not words or words[0] not in _MOVING or b"--" in image.argv[:-1]:
            return False
        names = self._run.files.names
        paths = (names.resolve(image.cwd, raw(word), False) for word in words[2:])
        return words[0] != "checkout" or not any(names.held(path, 0) for path in paths)

    def was_tested(self, change: Change) -> bool:
        """Whether a test run found the file by itself, as it does a module."""
        name = valid(posixpath.basename(change.path))
        openers = (o.process for o in self._run.files.openings.get(change.path, ()) if o.node)
        runs = (self._testing[process] for process in openers if process in self._testing)
        return change.process not in self._testing and any(
            name not in test_run for test_run in runs
        )

    @cached_property
    def _testing(self) -> dict[Process, str]:
        runs = find_runs(self._run)
        return {
            process: test_run.command for test_run in runs for process in family(test_run.process)
        }


def _is_git(image: Image | None) -> bool:
    return image is not None and image.path.endswith(b"/git")
