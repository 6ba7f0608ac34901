"""The daemon's configuration: the keys of its file, and what `config_file` adds to them."""

import contextlib
import grp
import os
import pwd
import re
from typing import Annotated, Any

from msgspec import Meta, field

from onlooker.api.control import DEFAULT_SOCKET
from onlooker.errors import UsageError
from onlooker.input_models import InputModel, Text, Texts, must_be, one_of, whole
from onlooker.recorder.agent_user import Identity
from onlooker.recorder.kernel import ring
from onlooker.recorder.kernel.cgroup_watcher import MAX_PATTERNS
from onlooker.recorder.kernel.probes import CGROUP_PATH_SIZE, MAX_RUNS
from onlooker.units import seconds_in, size_in
from onlooker.verdict import SEVERITIES

DEFAULT_FILE = "/etc/onlooker/daemon.yaml"
NEED_A_RESTART = ("socket", "metrics", "spool")
_MOST_SPARES = 32
_HOST_CGROUP_NAMESPACE = 0xEFFFFFFB
_CONTAINER_FILES = [
    "/var/lib/docker/containers/*/config.v2.json",
    "/run/containerd/io.containerd.runtime.v2.task/*/*/config.json",
    "/var/lib/containers/storage/overlay-containers/*/userdata/config.json",
    "/run/containers/storage/overlay-containers/*/userdata/config.json",
    "/run/runc/*/state.json",
    "/run/crun/*/config.json",
]

RuleFiles = list[list[str]]
"""The name and the text of each."""


def _address(value: object) -> tuple[str, int] | None:
    if value in ("off", False):
        return None
    found = re.fullmatch(r"(?:\[(.+)\]|([\w.-]*)):(\d{1,5})", str(value))
    if not found or int(found[3]) > 65535:
        raise UsageError(f"`metrics` must be HOST:PORT or off, not {value!r}")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def _ring_size(value: object) -> int | None:
    with contextlib.suppress(UsageError):
        return ring.checked_size(size_in(str(value)) or 0)
    return None


def _user(value: object) -> tuple[int, int]:
    user = Identity.of(str(value))
    return user.uid, user.gid


def _judge_user(value: object) -> tuple[int, int] | None:
    if type(value) is int and 0 < value < 1 << 31:
        return value, value
    return user if (user := _user(value))[0] else None


def _usual_judge_user() -> tuple[int, int]:
    with contextlib.suppress(KeyError):
        return pwd.getpwnam("onlooker")[2:4]
    return 61000, 61000


def _group(name: object) -> int | None:
    with contextlib.suppress(KeyError):
        return grp.getgrnam(str(name)).gr_gid
    return None


_Path = Annotated[str, must_be("a path", pattern=r"^[^\x00]+$")]
_Size = Annotated[
    int, must_be("a size such as 64M or 2G", lambda value: size_in(str(value)), gt=0, lt=1 << 62)
]
_Time = Annotated[
    float, must_be("a time such as 5s, 12h or 30d", lambda value: seconds_in(str(value)))
]
_Duration = Annotated[_Time, Meta(gt=0)]


class RetentionLimits(InputModel):
    max_age: _Duration = 30 * 86400
    max_size: _Size = 50 << 30


class Watch(InputModel):
    noun = "a watch"
    cgroup: Text
    """A path in which `*` stands for any part of one name."""
    workspace: Text = ""
    client: Text | None = None
    log: Text | None = None
    rules: Texts = []
    owner: Annotated[tuple[int, int], must_be("a user", _user)] = (0, 0)
    only_labelled: bool = False
    """Whether a container without an `onlooker.` label is left alone."""

    def fits(self, name: str) -> bool:
        """As `bpf/cgroup_patterns.h` decides it."""
        return bool(re.fullmatch("[^/]*".join(map(re.escape, self.cgroup.split("*"))), name))

    def validate(self) -> None:
        self.cgroup = pattern = self.cgroup.rstrip("/")
        top, *names = pattern.split("/")
        if top or not names or {"", ".", ".."} & {*names} or not pattern.isprintable():
            raise self.fault(
                "cgroup", "`cgroup` must be a path such as /system.slice/docker-*.scope"
            )
        if "**" in pattern or len(pattern.encode()) >= CGROUP_PATH_SIZE:
            cause = f"a pattern has under {CGROUP_PATH_SIZE} bytes, and one `*` for each level"
            raise self.fault("cgroup", cause)


class Ship(InputModel):
    to: Text
    options: dict[str, Any] = {}
    """For fsspec's file system."""
    keep_local: _Time = 300
    """How long after its end a bundle stays in the spool, once the store has it whole."""
    encrypt_to: Texts = []
    """Public keys of `age`. With any, runs are shipped whole and encrypted, and not masked."""


_Ship = Annotated[
    Ship, must_be("a folder, a URL or a mapping", lambda v: {"to": v} if type(v) is str else v)
]


class ConfigFile(InputModel):
    noun = "the configuration"
    socket: _Path = DEFAULT_SOCKET
    metrics: Annotated[tuple[str, int] | None, must_be("HOST:PORT", _address)] = ("127.0.0.1", 9464)
    spool: _Path = "/var/lib/onlooker/spool"
    rules: Texts = []
    named_rules: _Path | None = None
    fail_on: Annotated[str, one_of(SEVERITIES)] = "high"
    patience: _Duration = 5
    ring_size: Annotated[int, must_be("a power of two from 256K to 1G", _ring_size)] = 16 << 20
    quota: _Size = 8 << 30
    max_runs: Annotated[int, whole(1, MAX_RUNS - _MOST_SPARES - 8)] = 200
    max_runs_per_user: Annotated[int, whole(1, MAX_RUNS)] = 128
    retention: RetentionLimits = field(default_factory=RetentionLimits)
    spare_rings: Annotated[int, whole(1, _MOST_SPARES)] = 8
    judge_user: Annotated[tuple[int, int], must_be("a user other than root", _judge_user)] = field(
        default_factory=_usual_judge_user
    )
    container_group: Annotated[int, must_be("a group of this host", _group)] | None = None
    container_files: Texts = field(default_factory=_CONTAINER_FILES.copy)
    watch: list[Watch] = []
    ship: _Ship | None = None

    def validate(self) -> None:
        for key in ("socket", "metrics", "spool", "named_rules", "judge_user"):
            if self.as_written.get(key, "") is None:
                raise self.fault(key, f"`{key}` has no value")
        if "container_group" not in self.as_written:
            self.container_group = _group("docker")
        if len(self.watch) > MAX_PATTERNS:
            raise self.fault("watch", f"there can be only {MAX_PATTERNS} patterns")
        if self.watch and os.stat("/proc/self/ns/cgroup").st_ino != _HOST_CGROUP_NAMESPACE:
            raise self.fault("watch", "to watch, the daemon must be in the host's cgroup namespace")


class Config(ConfigFile):
    """With absolute paths, and with what the daemon must know of the rules and the clients."""

    severities: list[tuple[str, str]] = []
    """The id and the severity of each of the host's rules."""
    enforced: list[str] = []
    """Those of the host's rules that freeze or kill."""
    host_rules: RuleFiles = []
    label_rules: dict[str, RuleFiles] = {}
    """By the name with which a container's label may ask for them."""
    watch_rules: dict[str, RuleFiles] = {}
    """By the watch's pattern."""
    clients: list[str] = []
