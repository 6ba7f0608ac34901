"""From the options of a run to its cage: what it sees, and its environment."""

import contextlib
import dataclasses
import fnmatch
import os
import pwd
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath

from onlooker.bundle import host_key
from onlooker.bundle.cage_report import CageLimits
from onlooker.errors import UsageError
from onlooker.recorder.agent_user import Identity, acting_as
from onlooker.recorder.cage.mounts import PRIVATE, Access, View, is_device
from onlooker.recorder.cage.namespaces import Cage
from onlooker.recorder.caller.disk_survey import links_on_the_way
from onlooker.text import StrPath, printable, raw, spelled
from onlooker.user_folders import cache_folder, state_folder

MAX_PATHS = 256
_FIXED = {"LANG": "C.UTF-8", "TZ": "UTC", "TMPDIR": "/tmp"}
_PASSED = ("PATH", "HOME", "TERM")
_KERNELS = ("/proc", "/dev")
_RESOLVER = "/etc/resolv.conf"  # often a link into /run


def named(paths: Iterable[StrPath] | StrPath, option: str) -> list[str]:
    """The absolute paths that an option gives."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if len(given) > MAX_PATHS:
        raise UsageError(f"{option} can name only {MAX_PATHS} paths")
    for path in (os.fspath(each) for each in given):
        if not os.path.exists(path):
            raise UsageError(f"{option} names {printable(path)}, which does not exist")
        real = os.path.realpath(path)
        if real == "/" and option != "--read-only":
            raise UsageError(f"{option} cannot name /: name the folders in it")
        if real in _KERNELS or PurePath(real).is_relative_to("/proc"):
            raise UsageError(f"{option} cannot name {printable(path)}: the cage has its own")
        if option == "--read-only" and is_device(real):
            raise UsageError(f"{option} cannot protect {printable(path)}: it is among the devices")
    return [spelled(Path(path).absolute()) for path in given]


def fixed_environment(own: Mapping[str, str], agent: Identity | None) -> dict[str, str]:
    environment = _FIXED | {name: own[name] for name in _PASSED if name in own}
    with contextlib.suppress(KeyError):
        user = agent.name if agent else pwd.getpwuid(os.geteuid()).pw_name
        environment |= {"USER": user, "LOGNAME": user}
    return environment


def passed(variables: Iterable[str]) -> dict[str, str]:
    """Each is `NAME=VALUE`, or the name of one of ours, in which `*` stands for any text."""
    found: dict[str, str] = {}
    for variable in [variables] if isinstance(variables, str) else variables:
        name, equals, value = variable.partition("=")
        ours = {n: v for n, v in os.environ.items() if fnmatch.fnmatchcase(n, name)}
        if not name or not (equals or ours or "*" in name):
            raise UsageError(f"--env names {printable(name) or 'nothing'}, which is not set")
        found |= {name: value} if equals else ours
    return found


def cage_for(
    asked: CageLimits,
    workspace: str,
    environment: Mapping[str, str],
    needed: Iterable[str],
    bundle: Path | None,
    owner: Identity | None,
    agent: Identity | None,
) -> tuple[Cage, CageLimits]:
    """The cage, and its account for the bundle. The command cannot start without `needed`."""
    places: dict[str, Access] = {
        os.path.realpath(path): "private" for path in PRIVATE if os.path.isdir(path)
    }
    view, names = View(places), [workspace]
    chosen: dict[str, Access] = {}
    kinds: dict[Access, list[str]] = {
        "writable": asked.writable,
        "read-only": asked.read_only,
        "hidden": asked.hidden,
    }
    for access, paths in kinds.items():
        names += (given := [os.fsdecode(raw(path)) for path in paths])
        chosen |= dict.fromkeys(map(os.path.realpath, given), access)
    if workspace == "/" and "/" not in chosen:
        raise UsageError("the workspace of a caged run cannot be /")
    for path in _own_folders(environment, agent):
        real = os.path.realpath(path)
        if real != "/" and not any(PurePath(real).is_relative_to(each) for each in chosen):
            names.append(path)
            places.setdefault(real, "writable")
    places[workspace] = "writable"
    places |= chosen
    if places[workspace] == "hidden":
        raise UsageError("--hide names the workspace, which the command must see")
    for path in filter(os.path.exists, [*needed, _RESOLVER]):
        if view.access(real := os.path.realpath(path)) == "private":
            places.setdefault(real, "read-only")
        elif view.access(real) == "hidden" and path != _RESOLVER:
            raise UsageError(f"--hide covers {printable(path)}, which the command needs")
        names.append(path)
    for path in readers_folders(bundle, owner, agent):
        if view.access(path) != "private":
            places.setdefault(path, "hidden")

    def having(access: Access) -> list[str]:
        return sorted(spelled(path) for path in places if places[path] == access)

    links = {link: target for name in names for link, target in links_on_the_way(name)}
    return Cage(View(places, links), asked.network), dataclasses.replace(
        asked, writable=having("writable"), read_only=having("read-only"), hidden=having("hidden")
    )


def _own_folders(environment: Mapping[str, str], agent: Identity | None) -> list[str]:
    """Where a client must be able to write."""
    from onlooker import clients  # slow, and an uncaged run loads it beside the probes

    folders = [environment.get(name, "") for name in ("HOME", "TMPDIR")]
    folders += [path for adapter in clients.adapters(None) for path in adapter.folders(environment)]
    kept: list[str] = []
    with acting_as(agent):
        for folder in filter(os.path.isabs, folders):
            # A link in the home is the agent's to make, and must not open its target to the next.
            inside = any(PurePath(folder).is_relative_to(each) for each in kept)
            kept += [folder] * (os.path.isdir(folder) and not inside and folder not in PRIVATE)
    return kept


def readers_folders(
    bundle: Path | None, owner: Identity | None, agent: Identity | None
) -> list[str]:
    """With no capability, uid 0 still owns the key and the bundle.

    The caches have the indexes of other runs, and the programs that hold a spec's answers.
    """
    with contextlib.suppress(OSError):  # the recorder may be about to make its first key
        host_key.key_folder().mkdir(0o755, parents=True)
    caches = map(cache_folder, (owner, agent))
    folders = filter(None, (host_key.key_folder(), state_folder(owner), *caches, bundle))
    return [os.path.realpath(folder) for folder in folders if os.path.isdir(folder)]
