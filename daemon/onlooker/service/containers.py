"""Finding what a caller names, and what a container's labels ask for."""

import contextlib
import glob
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from onlooker.api.daemon_messages import AttachOptions
from onlooker.api.output_paths import RUN_ID
from onlooker.api.task_brief import check_planted
from onlooker.errors import HostError, UsageError
from onlooker.recorder import peer_credentials
from onlooker.recorder.kernel import cgroup
from onlooker.recorder.messages import RunRules
from onlooker.service.config import Config
from onlooker.text import printable

_PREFIXES = ("onlooker.", "onlooker/")
_ENGINES_OWN = ("conmon",)
_SHORTEST_ID = 12
_MAX_FILE = 4 << 20


def cgroup_named(kind: str, name: str, files: list[str]) -> Path:
    """The folder of a `cgroup`, a `unit` or a `container`."""
    top = cgroup.folder_named("/")
    if kind == "cgroup":
        given = Path(os.path.normpath("/" + name.lstrip("/")))
        found = [given if given.is_relative_to(top) else top / given.relative_to("/")]
    elif kind == "unit":
        unit = name if name.endswith((".service", ".scope", ".slice")) else f"{name}.service"
        found = [folder for folder in _outermost(top, unit) if folder.name == unit]
    else:
        found = _container(top, name, files)
    found = [folder for folder in found if folder != top and (folder / "cgroup.procs").exists()]
    if len(found) != 1:
        raise UsageError(f"there is {'more than one' if found else 'no'} {kind} {printable(name)}")
    return found[0]


def _container(top: Path, name: str, files: list[str]) -> list[Path]:
    if re.fullmatch(rf"[0-9a-f]{{{_SHORTEST_ID},64}}", name) and (found := _outermost(top, name)):
        return [folder for folder in found if not any(own in folder.name for own in _ENGINES_OWN)]
    for state in _documents(files, {name}):  # runc's, which takes any name for an id
        if home := _home_of(state):
            return [home]
    return [folder for folder in _outermost(top, name) if folder.name == name]


def _home_of(state: dict[str, Any]) -> Path | None:
    """By its first process, since runc may have cgroup2 mounted elsewhere than we do."""
    with contextlib.suppress(OSError, KeyError, HostError):
        if (
            peer_credentials.start_of(pid := state["init_process_pid"])
            == state["init_process_start"]
        ):
            return cgroup.folder_of(pid)
    return None


def _outermost(top: Path, part: str) -> list[Path]:
    found = []
    for folder, below, _ in os.walk(top):
        found += [Path(folder, name) for name in below if part in name]
        below[:] = [name for name in below if part not in name]
    return found


def labels_of(folder: Path, files: list[str]) -> dict[str, str]:
    """The `onlooker.` labels and annotations of the container in that cgroup, less the prefix."""
    ids = {folder.name, *re.findall(r"[0-9a-f]{64}", folder.name)}
    documents = list(_documents(files, ids))
    if not documents:  # runc's id need not be in its cgroup's name
        states = _documents([file for file in files if file.endswith("state.json")], None)
        documents = [state for state in states if _home_of(state) == folder]
    labels = {}
    for name, value in (pair for document in documents for pair in _pairs(document)):
        if name.startswith(_PREFIXES) and isinstance(value, str):
            labels[name[len(_PREFIXES[0]) :]] = value
    return labels


def options_of(labels: dict[str, str], config: Config) -> tuple[AttachOptions, list[str]]:
    """What a container's labels ask for, and what is wrong with those that were left out."""
    faults = []
    rules: list[list[str]] = []
    nonces: dict[str, str] = {}
    for name in filter(None, map(str.strip, labels.get("rules", "").split(","))):
        if name not in config.label_rules:
            faults.append(f"onlooker.rules names {name!r}, which is no pack and no named rule file")
        rules += config.label_rules.get(name, [])
    for name, value in labels.items():
        try:
            if name.startswith("nonce."):
                check_planted(nonce := {name.removeprefix("nonce."): value})
                nonces |= nonce
        except UsageError as error:
            faults.append(str(error))
    if labels.get("client") not in (None, *config.clients):
        faults.append(f"onlooker.client names {labels.pop('client')!r}, which is no known client")
    run_id = labels.get("run-id") or labels.get("id") or None
    if run_id and not RUN_ID.fullmatch(run_id):
        run_id, faults = None, [*faults, f"onlooker.run-id is {run_id!r}, which is no fit id"]
    workspace, client, log = labels.get("workspace"), labels.get("client"), labels.get("log")
    return AttachOptions(run_id, workspace, client, log, nonces, RunRules(rules)), faults


def _pairs(document: dict[str, Any]) -> Iterator[tuple[str, object]]:
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        annotations = document.get("annotations") or {}
        if annotations.get("io.kubernetes.cri.container-type") == "sandbox":
            return  # it has its pod's annotations, and only holds the namespaces
        yield from json.loads(annotations.get("io.kubernetes.cri-o.Labels", "{}")).items()
        yield from annotations.items()
        yield from ((document.get("Config") or {}).get("Labels") or {}).items()
        for label in (document.get("config") or {}).get("labels") or ():
            yield label.partition("=")[::2]


def _documents(patterns: Iterable[str], ids: set[str] | None) -> Iterator[dict[str, Any]]:
    """The last `*` of a pattern stands for a container's id."""
    for pattern in patterns:
        before, _, after = pattern.rpartition("*")
        for name in ["*"] if ids is None else [glob.escape(i) for i in ids if "/" not in i]:
            for path in glob.glob(before + name + after):
                with contextlib.suppress(OSError, ValueError, RecursionError):
                    with open(path, "rb") as file:
                        document = json.loads(file.read(_MAX_FILE))
                    if isinstance(document, dict):
                        yield document
