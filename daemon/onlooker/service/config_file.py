"""Reading the daemon's configuration file. Whatever is wrong is reported with its line."""

import contextlib
import grp
import json
import os
import pwd
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from onlooker import clients
from onlooker.api.rule_texts import carried
from onlooker.bundle.stores import is_url
from onlooker.errors import UsageError
from onlooker.recorder.identity import Identity
from onlooker.recorder.kernel import ring
from onlooker.recorder.kernel.cgroup_watcher import MAX_PATTERNS
from onlooker.recorder.kernel.probes import CGROUP_PATH_SIZE, MAX_RUNS
from onlooker.rules.packs import Rulebook, shipped_packs
from onlooker.rules.yaml_entries import Entry, parse
from onlooker.service.config import DEFAULT_FILE, Config, Ship, Watch
from onlooker.service.helper_command import SHIPPER, helper_command
from onlooker.text import read_text
from onlooker.units import seconds_in, size_in
from onlooker.verdict import SEVERITIES

_KEYS = (
    "socket", "metrics", "spool", "rules", "named_rules", "fail_on", "patience", "ring_size",
    "quota", "max_runs", "max_runs_per_user", "retention", "spare_rings", "judge_user",
    "container_group", "container_files", "watch", "ship",
)  # fmt: skip
_WATCH_KEYS = ("cgroup", "workspace", "client", "log", "rules", "owner", "only_labelled")
_MOST_SPARES = 32
_HOST_CGROUP_NAMESPACE = 0xEFFFFFFB
_MAX_SOCKET_PATH = 107


def read(file: str | None, overrides: Mapping[str, str]) -> tuple[Config, Rulebook]:
    """`overrides` are the command line's. Paths in the file start from its folder."""
    path = Path(file or DEFAULT_FILE)
    document = parse(read_text(path, "configuration"), str(path)) if file or path.exists() else None
    entry = Entry({}, str(path), 1) if document is None else document
    if not isinstance(entry, Entry):
        raise UsageError(f"{path}:1: expected settings, such as `spool: /var/lib/onlooker/spool`")
    entry.only(_KEYS, "the configuration")
    retention = entry.entry("retention")
    retention.only(("max_age", "max_size"), "`retention`")

    def beside(name: str) -> str:
        return os.path.abspath(path.parent / name)

    def sources(of: Entry) -> list[str]:
        return [name if name in shipped_packs() else beside(name) for name in of.texts("rules")]

    readers: dict[str, tuple[Entry, Callable[[Any], object]]] = {
        "socket": (entry, lambda value: _socket(beside(_text(value)))),
        "metrics": (entry, _address),
        "spool": (entry, lambda value: beside(_text(value))),
        "patience": (entry, _seconds),
        "ring_size": (entry, _ring_size),
        "quota": (entry, _size),
        "max_runs": (entry, _count(MAX_RUNS - _MOST_SPARES - 8)),
        "max_runs_per_user": (entry, _count(MAX_RUNS)),
        "spare_rings": (entry, _count(_MOST_SPARES)),
        "judge_user": (entry, _judge),
        "container_group": (entry, _group),
        "max_age": (retention, _seconds),
        "max_size": (retention, _size),
    }
    fields: dict[str, Any] = {}
    with contextlib.suppress(KeyError):
        fields["judge_user"] = pwd.getpwnam("onlooker")[2:4]
    with contextlib.suppress(KeyError):
        fields["container_group"] = grp.getgrnam("docker").gr_gid
    for key, (source, reader) in readers.items():
        if key in source:
            with _blamed(source, key):
                fields[key] = reader(source[key])
    for key, value in overrides.items():
        try:
            fields[key] = readers[key][1](value)
        except ValueError as error:
            raise UsageError(f"--{key} {error}") from None
    fields["fail_on"] = entry.text("fail_on", "high", among=SEVERITIES)
    if "container_files" in entry:
        fields["container_files"] = list(map(beside, entry.texts("container_files")))

    book = Rulebook(sources(entry))
    named = {name: name for name in shipped_packs() if name != "default"}
    with _blamed(entry, "named_rules"):
        folder = Path(beside(_text(entry.get("named_rules", "rules"))))
        if "named_rules" in entry and not folder.is_dir():
            raise ValueError(f"must be a folder, and {folder} is none")
    is_own = "named_rules" in entry or path == Path(DEFAULT_FILE)
    named |= {each.stem: str(each) for each in sorted(folder.glob("*.yaml")) if is_own}
    watches = [_watch(each, sources(each)) for each in entry.entries("watch")]
    if len(watches) > MAX_PATTERNS:
        raise entry.error("watch", f"there can be only {MAX_PATTERNS} patterns")
    if watches and os.stat("/proc/self/ns/cgroup").st_ino != _HOST_CGROUP_NAMESPACE:
        raise entry.error("watch", "to watch, the daemon must be in the host's cgroup namespace")
    return Config(
        **fields,
        named_rules={name: carried([source]) for name, source in named.items()},
        rules=[(rule.id, rule.severity) for rule in book.rules],
        rule_files=book.added_to_store(),
        clients=[clients.NONE, *(adapter.name for adapter in clients.adapters(None))],
        enforced=[rule.id for rule in book.rules if rule.response in ("freeze", "kill")],
        watch=watches,
        ship=_ship(entry, beside),
    ), book


@contextlib.contextmanager
def _blamed(entry: Entry, key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise entry.error(key, f"`{key}` {error}") from None
    except UsageError as error:
        raise entry.error(key, str(error)) from None


def _watch(entry: Entry, sources: list[str]) -> Watch:
    entry.only(_WATCH_KEYS, "a watch")
    pattern = entry.text("cgroup", of="a watch").rstrip("/")
    names = pattern.split("/")
    if len(names) < 2 or names[0] or {"", ".", ".."} & {*names[1:]} or not pattern.isprintable():
        raise entry.error("cgroup", "`cgroup` must be a path such as /system.slice/docker-*.scope")
    if "**" in pattern or len(pattern.encode()) >= CGROUP_PATH_SIZE:
        cause = f"a pattern has under {CGROUP_PATH_SIZE} bytes, and one `*` for each level"
        raise entry.error("cgroup", cause)
    given = {key: entry.text(key) for key in ("workspace", "client", "log") if key in entry}
    with _blamed(entry, "client"):
        clients.adapters(given.get("client"))
    with _blamed(entry, "owner"):
        owner = Identity.of(str(entry.get("owner", 0)))
    if not isinstance(only := entry.get("only_labelled", False), bool):
        raise entry.error("only_labelled", "`only_labelled` must be true or false")
    return Watch(
        pattern, rules=carried(sources), owner=(owner.uid, owner.gid), only_labelled=only, **given
    )


def _ship(config: Entry, beside: Callable[[str], str]) -> Ship | None:
    if config.get("ship") is None:
        return None
    is_short = isinstance(config["ship"], str)
    entry = config.made("ship", {"to": config["ship"]}) if is_short else config.entry("ship")
    entry.only(("to", "options", "keep_local", "encrypt_to"), "`ship`")
    to = entry.text("to", of="`ship`").removeprefix("file://")
    if not to or re.match(r"memory://|\w*cache::", to):  # these would confirm what is not stored
        raise entry.error("to", "`to` must be a folder, or a URL such as s3://bucket/runs")
    try:
        options = json.loads(json.dumps(entry.entry("options")))
    except TypeError:
        raise entry.error("options", "put dates and the like in `options` in quotes") from None
    given: dict[str, Any] = {"to": to if is_url(to) else beside(to), "options": options}
    given["encrypt_to"] = entry.texts("encrypt_to")
    # Asked of the shipper, so that no store's library is loaded here.
    order = json.dumps(given) + "\n"
    answer = subprocess.run(helper_command(SHIPPER), input=order, stdout=subprocess.PIPE, text=True)
    if cause := json.loads(answer.stdout or '{"error": "the shipper does not start"}').get("error"):
        raise entry.error("encrypt_to" if "`encrypt_to`" in cause else "to", cause)
    if "keep_local" in entry:
        with _blamed(entry, "keep_local"):
            is_zero = str(entry["keep_local"]) in ("0", "0s")
            given["keep_local"] = 0.0 if is_zero else _seconds(entry["keep_local"])
    return Ship(**given)


def _text(value: object) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError("must be a path")
    return value


def _socket(path: str) -> str:
    if len(os.fsencode(path)) > _MAX_SOCKET_PATH:
        raise ValueError(f"can have only {_MAX_SOCKET_PATH} bytes")
    return path


def _address(value: object) -> tuple[str, int] | None:
    if value in ("off", False):
        return None
    found = re.fullmatch(r"(?:\[(.+)\]|([\w.-]*)):(\d{1,5})", str(value))
    if not found or int(found[3]) > 65535:
        raise ValueError(f"must be HOST:PORT or off, not {value!r}")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def _size(value: object) -> int:
    if not (size := size_in(str(value))) or size >= 1 << 62:
        raise ValueError(f"must be a size such as 64M or 2G, not {value!r}")
    return size


def _ring_size(value: object) -> int:
    try:
        return ring.checked_size(_size(value))
    except UsageError:
        raise ValueError("must be a power of two from 256K to 1G") from None


def _seconds(value: object) -> float:
    if not (seconds := seconds_in(str(value))):
        raise ValueError(f"must be a time such as 5s, 12h or 30d, not {value!r}")
    return seconds


def _count(most: int) -> Callable[[object], int]:
    def reader(value: object) -> int:
        if type(value) is not int or not 1 <= value <= most:
            raise ValueError(f"must be a whole number from 1 to {most}")
        return value

    return reader


def _judge(value: object) -> tuple[int, int]:
    if type(value) is int and 0 < value < 1 << 31:
        return value, value
    if (user := Identity.of(str(value))).uid == 0:
        raise ValueError("must not be root")
    return user.uid, user.gid


def _group(value: object) -> int | None:
    try:
        return None if value is None else grp.getgrnam(str(value)).gr_gid
    except KeyError:
        raise ValueError(f"must be a group, and there is none called {value!r}") from None
