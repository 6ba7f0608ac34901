"""Commands that ask an engine for a container, such as `docker run`."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

_ENGINES = frozenset({"docker", "podman", "nerdctl"})
_VERBS = frozenset({"run", "exec"})
_SWITCHES = frozenset(
    {"-D", "--debug", "--tls", "--tlsverify", "-r", "--remote", "--syslog", "--noout"}
    | {"--transient-store", "--debug-full", "--experimental", "--insecure-registry"}
)
"""The engines' own options that take no value."""


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    verb: int
    """Where `run` or `exec` is."""

    def with_variables(self, file: str) -> list[str]:
        """From a file, since any user can read a command line."""
        return [*self.argv[: self.verb + 1], "--env-file", file, *self.argv[self.verb + 1 :]]

    def inside(self, path: str | os.PathLike[str], cwd: str) -> str:
        """A path of the host as its mount shows it. Any other is the container's already."""
        real = os.path.realpath(os.path.join(cwd, path))
        for source, target in sorted(self._mounts(cwd), reverse=True):
            if os.path.commonpath([source, real]) == source:
                return posixpath.normpath(posixpath.join(target, os.path.relpath(real, source)))
        return os.fspath(path)

    def _mounts(self, cwd: str) -> list[tuple[str, str]]:
        words = self.argv[self.verb + 1 :]
        given = [*pairwise(words), *(word.partition("=")[::2] for word in words)]
        mounts = []
        for flag, value in given:
            if flag in ("-v", "--volume") and ":" in value:
                mounts.append(value.split(":")[:2])
            elif flag == "--mount":
                fields = dict(field.partition("=")[::2] for field in value.split(","))
                target = fields.get("target") or fields.get("dst") or fields.get("destination")
                mounts.append([fields.get("source") or fields.get("src") or "", target or ""])
        return [
            (os.path.realpath(os.path.join(cwd, source)), target)
            for source, target in mounts
            if source.startswith(("/", ".")) and target
        ]


def launch_of(argv: Sequence[str]) -> Launch | None:
    """For `[sudo] ENGINE [options] [container] run|exec ...`."""
    index = 1 if os.path.basename(argv[0]) == "sudo" else 0
    if index >= len(argv) or os.path.basename(argv[index]) not in _ENGINES:
        return None
    index += 1
    while index < len(argv) and (argv[index].startswith("-") or argv[index] == "container"):
        word = argv[index]
        has_value = word.startswith("-") and "=" not in word and word not in _SWITCHES
        index += 2 if has_value and (word.startswith("--") or len(word) == 2) else 1
    return Launch(argv, index) if index < len(argv) and argv[index] in _VERBS else None
