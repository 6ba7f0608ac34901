"""The paths around an agent that its recording treats apart."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from onlooker import clients


class AgentPaths(NamedTuple):
    keep: list[bytes]
    """Prefixes of the paths whose reads keep their bytes."""
    hide: list[bytes]
    """Prefixes of the paths whose bytes stay out of the record."""
    known_paths: list[bytes]


def agent_paths(
    environment: Mapping[str, str],
    workspace: str,
    kept: Iterable[str] = (),
    known_paths: Iterable[str] = (),
) -> AgentPaths:
    adapters = clients.adapters(None)
    private = [path for adapter in adapters for path in adapter.private_paths(environment)]
    settings = [path for adapter in adapters for path in adapter.setting_paths(environment)]
    known = [path for adapter in adapters for path in adapter.folders(environment)]
    known += [environment.get(name, "") for name in ("HOME", "TMPDIR", "PWD")]
    return AgentPaths(
        keep=list(map(_prefix, (workspace.rstrip("/") + "/", *kept, *settings))),
        hide=list(map(_prefix, private)),
        known_paths=[os.fsencode(p) for p in (*known, *known_paths, "/tmp") if os.path.isabs(p)],
    )


def _prefix(path: str) -> bytes:
    return os.fsencode(os.path.realpath(path).rstrip("/") + "/" * path.endswith("/"))
