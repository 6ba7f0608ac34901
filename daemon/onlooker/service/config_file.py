"""Reading the daemon's configuration file. Whatever is wrong is reported with its line."""

import contextlib
import grp
import json
import os
import pwd
import re
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import field
from msgspec.structs import asdict

from onlooker import clients
from onlooker.api.rule_texts import carried
from onlooker.bundle.stores import is_url
from onlooker.errors import UsageError
from onlooker.input_models import InputModel, Text, Texts, convert, must_be, one_of, whole
from onlooker.recorder.identity import Identity
from onlooker.recorder.kernel import ring
from onlooker.recorder.kernel.cgroup_watcher import MAX_PATTERNS
from onlooker.recorder.kernel.probes import CGROUP_PATH_SIZE, MAX_RUNS
from onlooker.rules.packs import RuleSet, shipped_packs
from onlooker.service.config import DEFAULT_FILE, Config, Ship, Watch
from onlooker.service.helper_command import SHIPPER, helper_command
from onlooker.units import seconds_in, size_in
from onlooker.verdict import SEVERITIES
from onlooker.yaml_loader import FilePlace, read_yaml

_MOST_SPARES = 32
_HOST_CGROUP_NAMESPACE = 0xEFFFFFFB
_MAX_SOCKET_PATH = 107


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
    return Config.judge_user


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
_Duration = Annotated[_Time, msgspec.Meta(gt=0)]


class _Retention(InputModel):
    max_age: _Duration = Config.max_age
    max_size: _Size = Config.max_size


class _Watch(InputModel):
    noun = "a watch"
    cgroup: Text
    workspace: Text = ""
    client: Text | None = None
    log: Text | None = None
    rules: Texts = []
    owner: Annotated[tuple[int, int], must_be("a user", _user)] = Watch.owner
    only_labelled: bool = False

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
        with self.blaming("client"):
            clients.adapters(self.client)


class _Ship(InputModel):
    to: Text
    options: dict[str, Any] = {}
    keep_local: _Time = Ship.keep_local
    encrypt_to: Texts = []


class _File(InputModel):
    noun = "the configuration"
    socket: _Path = Config.socket
    metrics: Annotated[tuple[str, int] | None, must_be("HOST:PORT", _address)] = Config.metrics
    spool: _Path = Config.spool
    rules: Texts = []
    named_rules: _Path | None = None
    fail_on: Annotated[str, one_of(SEVERITIES)] = Config.fail_on
    patience: _Duration = Config.patience
    ring_size: Annotated[int, must_be("a power of two from 256K to 1G", _ring_size)] = (
        Config.ring_size
    )
    quota: _Size = Config.quota
    max_runs: Annotated[int, whole(1, MAX_RUNS - _MOST_SPARES - 8)] = Config.max_runs
    max_runs_per_user: Annotated[int, whole(1, MAX_RUNS)] = Config.max_runs_per_user
    retention: _Retention = field(default_factory=_Retention)
    spare_rings: Annotated[int, whole(1, _MOST_SPARES)] = Config.spare_rings
    judge_user: Annotated[tuple[int, int], must_be("a user other than root", _judge_user)] = field(
        default_factory=_usual_judge_user
    )
    container_group: Annotated[int, must_be("a group of this host", _group)] | None = None
    container_files: Texts = field(default_factory=lambda: Config().container_files)
    watch: list[_Watch] = []
    ship: (
        Annotated[
            _Ship,
            must_be("a folder, a URL or a mapping", lambda v: {"to": v} if type(v) is str else v),
        ]
        | None
    ) = None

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


def read(file: str | None, overrides: Mapping[str, str]) -> tuple[Config, RuleSet]:
    """`overrides` are the command line's. Paths in the file start from its folder."""
    path = Path(file or DEFAULT_FILE)
    document = read_yaml(path, "configuration") if file or path.exists() else None
    given = convert(document, _File, FilePlace(str(path), 1))
    options = convert(dict(overrides), _File, FilePlace("the command line"))
    for key in overrides:
        setattr(given, key, getattr(options, key))

    def beside(name: str) -> str:
        return os.path.abspath(path.parent / name)

    def sources(names: list[str]) -> list[str]:
        return [name if name in shipped_packs() else beside(name) for name in names]

    if len(os.fsencode(socket := beside(given.socket))) > _MAX_SOCKET_PATH:
        blamed = options if "socket" in overrides else given
        raise blamed.fault("socket", f"`socket` can have only {_MAX_SOCKET_PATH} bytes")
    named = {name: name for name in shipped_packs() if name != "default"}
    folder = Path(beside(given.named_rules or "rules"))
    if given.named_rules and not folder.is_dir():
        raise given.fault("named_rules", f"`named_rules` must be a folder, and {folder} is none")
    if given.named_rules or path == Path(DEFAULT_FILE):
        named |= {each.stem: str(each) for each in sorted(folder.glob("*.yaml"))}

    assign, fields = RuleSet(sources(given.rules)), asdict(given)
    fields |= asdict(fields.pop("retention")) | {
        "socket": socket,
        "spool": beside(given.spool),
        "container_files": list(map(beside, given.container_files)),
        "named_rules": {name: carried([source]) for name, source in named.items()},
        "rules": [(rule.id, rule.severity) for rule in assign.rules],
        "rule_files": assign.added_to_store(),
        "clients": [clients.NONE, *(adapter.name for adapter in clients.adapters(None))],
        "enforced": [rule.id for rule in assign.rules if rule.response in ("freeze", "kill")],
        "watch": [asdict(each) | {"rules": carried(sources(each.rules))} for each in given.watch],
        "ship": given.ship and _ship(given.ship, beside),
    }
    return Config.of(fields), assign


def _ship(given: _Ship, beside: Callable[[str], str]) -> Ship:
    to = given.to.removeprefix("file://")
    if not to or re.match(r"memory://|\w*cache::", to):  # these would confirm what is not stored
        raise given.fault("to", "`to` must be a folder, or a URL such as s3://bucket/runs")
    to = to if is_url(to) else beside(to)
    # Asked of the shipper, so that no store's library is loaded here.
    order = json.dumps({"to": to, "options": given.options, "encrypt_to": given.encrypt_to}) + "\n"
    answer = subprocess.run(helper_command(SHIPPER), input=order, stdout=subprocess.PIPE, text=True)
    if cause := json.loads(answer.stdout or '{"error": "the shipper does not start"}').get("error"):
        raise given.fault("encrypt_to" if "`encrypt_to`" in cause else "to", cause)
    return Ship(**json.loads(order), keep_local=given.keep_local)
