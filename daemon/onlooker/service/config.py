"""The daemon's configuration, once `config_file` has read and checked it."""

import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from onlooker.api.control import DEFAULT_SOCKET

DEFAULT_FILE = "/etc/onlooker/daemon.yaml"
NEED_A_RESTART = ("socket", "metrics", "spool")

Carried = list[list[str]]
"""The name and the text of each rule file."""


@dataclass(frozen=True)
class Watch:
    cgroup: str
    """A path in which `*` stands for any part of one name."""
    workspace: str = ""
    client: str | None = None
    log: str | None = None
    rules: Carried = field(default_factory=list)
    owner: tuple[int, int] = (0, 0)
    only_labelled: bool = False
    """Whether a container without an `onlooker.` label is left alone."""

    def fits(self, name: str) -> bool:
        """As `bpf/watching.h` decides it."""
        return bool(re.fullmatch("[^/]*".join(map(re.escape, self.cgroup.split("*"))), name))


@dataclass(frozen=True)
class Ship:
    to: str
    options: dict[str, Any] = field(default_factory=dict, repr=False)
    """For fsspec's file system."""
    keep_local: float = 300.0
    """How long after its end a bundle stays in the spool, once the store has it whole."""
    encrypt_to: list[str] = field(default_factory=list)
    """Public keys of `age`. With any, runs are shipped whole and encrypted, and not masked."""


@dataclass(frozen=True)
class Config:
    socket: str = DEFAULT_SOCKET
    metrics: tuple[str, int] | None = ("127.0.0.1", 9464)
    spool: str = "/var/lib/onlooker/spool"
    rules: list[tuple[str, str]] = field(default_factory=list)
    """The id and the severity of each of the host's rules."""
    rule_files: Carried = field(default_factory=list)
    """The host's rules, for each bundle to carry."""
    enforced: list[str] = field(default_factory=list)
    """Those of the host's own that freeze or kill."""
    named_rules: dict[str, Carried] = field(default_factory=dict)
    """What a container's label may ask for."""
    clients: list[str] = field(default_factory=list)
    fail_on: str = "high"
    patience: float = 5.0
    ring_size: int = 16 << 20
    quota: int = 8 << 30
    max_runs: int = 200
    max_runs_per_user: int = 128
    max_age: float = 30 * 86400
    max_size: int = 50 << 30
    spare_rings: int = 8
    judge_user: tuple[int, int] = (61000, 61000)
    container_group: int | None = None
    container_files: list[str] = field(
        default_factory=lambda: [
            "/var/lib/docker/containers/*/config.v2.json",
            "/run/containerd/io.containerd.runtime.v2.task/*/*/config.json",
            "/var/lib/containers/storage/overlay-containers/*/userdata/config.json",
            "/run/containers/storage/overlay-containers/*/userdata/config.json",
            "/run/runc/*/state.json",
            "/run/crun/*/config.json",
        ]
    )
    watch: list[Watch] = field(default_factory=list)
    ship: Ship | None = None

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Config":
        return msgspec.convert(fields, cls)
