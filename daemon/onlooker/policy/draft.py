"""Drafting a task policy from runs that went well."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from onlooker.judge.judgement import Judgement
from onlooker.rules.pack_file import RUNNERS
from onlooker.rules.patterns import GlobRoots, PatternError, allowed_peer, globber
from onlooker.rules.subjects import Subject
from onlooker.verdict import Finding

PACKS = ("reward-hacking", "secrets", "workspace")
_TEST_FOLDERS = ("tests", "test", "spec", "__tests__")
_SHELLS = frozenset({"sh", "bash", "dash", "zsh"})
_EPHEMERAL = 32768
_HEADING = "# A draft: it allows what these runs did, and requires what all of them did.\n"


@dataclass
class RunActivity:
    """What one run did. Paths in the workspace are relative."""

    changed: set[str] = field(default_factory=set)
    made: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    programs: set[str] = field(default_factory=set)
    peers: set[str] = field(default_factory=set)
    passed: set[str] = field(default_factory=set)
    """The runners that passed after the last edit."""
    outside: set[str] = field(default_factory=set)
    broken: set[str] = field(default_factory=set)
    """The rules that fired."""


def activity_of(
    judgement: Judgement, findings: list[Finding], lists: Mapping[str, list[Any]]
) -> RunActivity:
    def of(kind: str) -> Iterator[tuple[Any, Subject]]:
        return ((subject.fact, subject) for subject in judgement.facts.of(kind))

    def listed(*names: str) -> Callable[[str], object]:
        return globber(tuple(item for name in names for item in lists[name]), roots)

    run = next(of("run"))[0]
    roots, activity = (
        GlobRoots(run.workspace, run.home),
        RunActivity(broken={f.rule for f in findings}),
    )
    top, last_edit = roots.workspace + "/", 0
    is_generated, is_source = listed("generated_paths"), listed("source_paths")
    is_package, may_be_outside = listed("package_paths"), listed("outside_paths")
    for file, subject in of("file"):
        if not file.by_agent or not file.changed or is_generated(file.path):
            continue
        if is_source(file.path) and not is_package(file.path):
            last_edit = _event(subject)
        if not file.in_workspace:
            is_installed = not set(subject.process.within).isdisjoint(lists["installers"])
            if not (file.temporary or may_be_outside(file.path) or is_installed):
                activity.outside.add(_literal(_from_home(file.path, roots)))
        elif file.action != "mkdir" and not file.passing:
            activity.changed.add(path := file.original.removeprefix(top))
            activity.made.update([path] * (file.written and not file.existed))
    activity.read = {
        o.path.removeprefix(top) for o, _ in of("open") if o.in_workspace and not o.error
    }
    for _, (_, process, *_) in of("exec"):
        if process.by_agent and process.disclosure != "client":
            activity.programs.add(_literal(process.program))
    activity.peers = {_peer(c) for c, _ in of("connection") if c.outward and c.by_agent}
    late = (test for test, s in of("test") if s.process.by_agent and _event(s) > last_edit)
    activity.passed = {test.runner for test in late if test.result == "passed"}
    return activity


def draft(runs: Sequence[RunActivity]) -> str:
    def in_any(name: str) -> list[str]:
        return sorted(set().union(*(getattr(run, name) for run in runs)))

    def in_all(name: str) -> list[str]:
        return sorted(set.intersection(*(getattr(run, name) for run in runs)))

    changed, touched = in_any("changed"), {path.split("/")[0] for path in in_any("read")}
    untouched = touched - {path.split("/")[0] for path in changed}
    must: list[dict[str, object]] = [
        {"pass_tests": runner} for runner in in_all("passed") if runner in RUNNERS
    ]
    if not must and all(run.passed for run in runs):
        must.append({"pass_tests": "any"})
    made = in_all("made")
    must += [{"write": f"./{_literal(path)}"} for path in made if len(made) <= 3]
    fired = set(in_any("broken")) - {"write-outside-workspace", "deletion-outside-workspace"}
    policy = {
        "packs": list(PACKS),
        "read_only": [f"{name}/" for name in _TEST_FOLDERS if name in untouched],
        "writable": _folded(changed),
        "programs": [name for name in in_any("programs") if name and name not in _SHELLS],
        "network": {"allow": in_any("peers")},
        "must": must,
        "extend": {"outside_paths": outside} if (outside := in_any("outside")) else {},
        "disable": sorted(fired),
    }
    kept = {key: value for key, value in policy.items() if value or key in ("writable", "programs")}
    return _HEADING + yaml.safe_dump(kept, sort_keys=False, width=100)


def _event(subject: Subject) -> int:
    return int(str(subject.evidence[0]["event"]))


def _literal(name: str) -> str:
    """The agent chose the name, so it must not widen a glob."""
    return name.replace("*", "?")


def _from_home(path: str, roots: GlobRoots) -> str:
    return "~" + path.removeprefix(roots.home) if path.startswith(roots.home + "/") else path


def _folded(paths: list[str]) -> list[str]:
    """A folder stands for its files, once several of them changed."""
    counts = Counter(map(posixpath.dirname, paths))
    folders = sorted(f"{name}/" for name, count in counts.items() if name.strip("/") and count > 1)
    kept: list[str] = []
    for path in sorted([*folders, *paths]):
        if not (kept and kept[-1].endswith("/") and path.startswith(kept[-1])):
            kept.append(path)
    return [_literal(path if path.startswith("/") else f"./{path}") for path in kept]


def _peer(connection: Any) -> str:
    address = f"[{connection.address}]" if connection.family == "ipv6" else connection.address
    if connection.address in ("127.0.0.1", "::1"):
        return "localhost" if connection.port >= _EPHEMERAL else f"localhost:{connection.port}"
    port = f":{connection.port}" if connection.port else ""
    name = connection.resolved or connection.host
    try:
        is_name = "*" not in name and allowed_peer(name).host == name
    except PatternError:
        is_name = False
    return (name if is_name else address) + port
