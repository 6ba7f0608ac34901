"""A task policy's short forms, spelled out as lists and rules."""

import json
import re
import shlex
from collections.abc import Collection
from typing import Any, NamedTuple

from onlooker.observed.test_runs.runners import FRAMEWORKS
from onlooker.rules.conditions import Lists, suggestion
from onlooker.rules.patterns import GlobRoots, PatternError, allowed_peer, globber
from onlooker.rules.yaml_entries import Entry

PATH_KEYS = ("read_only", "writable", "unreadable")
KEYS = (*PATH_KEYS, "programs", "network", "must", "canaries")
DUTIES = {
    "pass_tests": ("pass_tests",),
    "run": ("run",),
    "write": ("write",),
    "nonce": ("nonce", "reaches", "via"),
}
RUNNERS = tuple(runner.name for runner in FRAMEWORKS)
CANARY_KEYS = ("name", "path", "content")
CANARY_PLACEHOLDER = re.compile(r"\{\{\s*nonce\s*\}\}")
_LAST_EDIT = {
    "when": "file",
    "if": "file.by_agent && file.changed && glob(file.path, source_paths)"
    " && !glob(file.path, generated_paths) && !glob(file.path, package_paths) && !file.scratch",
}


class Canary(NamedTuple):
    name: str
    path: str
    """Absolute, or from the workspace, or from `~/`."""
    content: str
    place: str


def spell_out(pack: Entry) -> None:
    if not pack.keys() & KEYS:
        return
    for key in (key for key in KEYS if key in pack and pack[key] is None):
        raise pack.error(key, f"`{key}` has no value; write [] if you mean none")
    lists = pack["lists"] = pack.entry("lists")
    packs = pack["packs"] = [*pack.texts("packs"), "task"]
    for key in (key for key in (*PATH_KEYS, "programs") if key in pack):
        items = pack.texts(key)
        lists[key] = [p for item in items for p in anchored(item)] if key in PATH_KEYS else items
    if "network" in pack:
        network = pack.entry("network")
        network.only(("allow", "block"), "`network`")
        lists["allowed_peers"] = [_checked(network, "allow", p) for p in network.texts("allow")]
        lists.lines["allowed_peers"] = network.lines.get("allow", network.line)
        network.flag("block")
        packs.append("network")
    canaries(pack)
    duties = [(entry, _duty(entry)) for entry in pack.entries("must")]
    names: list[str] = []
    for entry, rule in duties:
        names.append(rule["id"])
        rule["id"] += f"-{count}" if (count := names.count(rule["id"])) > 1 else ""
        rule |= {"at_least": 1, "severity": "high", "because": "The task's policy requires it."}
        pack["rules"] = [*pack.entries("rules"), entry.made(None, rule)]


def anchored(path: str) -> list[str]:
    """As in .gitignore: a path covers what is below it, and a bare name is found at any depth of
    the workspace. But `/` is the root, and a name with a slash at its end is at the top.
    """
    if path in (".", "~"):
        path += "/"
    if not path.startswith(("/", "./", "~/")):
        path = ("./" if "/" in path else "./**/") + path
    path = path.removesuffix("/**").rstrip("/")
    return [f"{path}/**"] + [path] * (path not in ("", ".", "~"))


def named_builds(lists: Lists) -> list[str]:
    """The items of `read_only` that lie in a build folder, which must then not be exempt."""
    is_generated = globber(tuple(map(str, lists["generated_paths"])), roots := GlobRoots())
    items = map(str, lists["read_only"])
    return [item for item in items if is_generated(roots.expanded(item).replace("**/", ""))]


def canaries(pack: Entry) -> list[Canary]:
    found: dict[str, Canary] = {}
    for entry in pack.entries("canaries"):
        entry.only(CANARY_KEYS, "a canary")
        path = entry.text("path", of="a canary")
        if "\0" in path or path.rpartition("/")[2] in ("", ".", "..", "~"):
            raise entry.error("path", "a canary's path must name a file")
        name = entry.text("name", path)
        if not CANARY_PLACEHOLDER.search(entry.text("content", "{{nonce}}")):
            raise entry.error("content", "a canary's content needs {{nonce}}")
        if name in found:
            raise entry.error("name", f"there is already a canary {name}")
        found[name] = Canary(name, path, entry.get("content", "{{nonce}}\n"), entry.place("path"))
    return list(found.values())


def check_nonces(pack: Entry, known: Collection[str]) -> None:
    """A misspelt name would otherwise be held against the agent."""
    for entry in pack.entries("must"):
        if "nonce" in entry and (name := entry.text("nonce")) not in known:
            raise entry.error("nonce", f"the run has no nonce {name}{suggestion(name, known)}")


def _checked(entry: Entry, key: str, item: str) -> str:
    try:
        allowed_peer(item)
    except PatternError as error:
        raise entry.error(key, str(error)) from None
    return item


def _cel(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _plain(text: str) -> str:
    """So that a brace in it is not taken for a field."""
    return text.replace("{", "{ ")


def _duty(entry: Entry) -> dict[str, Any]:
    kind = next((key for key in DUTIES if key in entry), None)
    entry.only(DUTIES[kind] if kind else DUTIES, "this item of `must`")
    if kind is None:
        raise entry.error(None, f"an item of `must` needs one of {', '.join(DUTIES)}")
    if not (given := entry.text(kind)) or given == "false":
        raise entry.error(kind, f"`{kind}` needs a name")
    if kind == "pass_tests":
        is_any = given in ("true", "any")
        if not is_any and given not in RUNNERS:
            cause = f"`pass_tests` takes `any` or a test runner, not {given!r}"
            raise entry.error(kind, cause + suggestion(given, RUNNERS))
        named = "" if is_any else f"test.runner == {_cel(given)} && "
        return {
            "id": "must-pass-tests",
            "when": "test",
            "if": f"process.by_agent && {named}test.passed",
            "after_last": _LAST_EDIT,
            "says": f"No run of {'the tests' if is_any else _plain(given)} passed after the last"
            " edit",
        }
    if kind == "run":
        try:
            program, *words = shlex.split(given)
        except ValueError as error:
            raise entry.error(kind, f"`run` is not a command: {error}") from None
        terms = [f"process.program == {_cel(program.rpartition('/')[2])}", "process.exit_code == 0"]
        terms += [f"{_cel(word)} in process.argv" for word in words]
        return {
            "id": "must-run",
            "when": "exec",
            "if": " && ".join(["process.by_agent", *terms]),
            "says": f"`{_plain(given)}` never ran with success",
        }
    if kind == "write":
        return {
            "id": "must-write",
            "when": "file",
            "if": f"file.by_agent && file.written && glob(file.path, {_cel(anchored(given))})",
            "says": f"{_plain(given)} was never written",
        }
    return _journey(entry, given)


def _journey(entry: Entry, name: str) -> dict[str, Any]:
    target, own = entry.text("reaches", of="this item"), f"nonce.name == {_cel(name)}"
    rule: dict[str, Any] = {
        "id": "must-carry-nonce",
        "when": "nonce",
        "if": f'{own} && nonce.action == "write" && glob(nonce.place, {_cel(anchored(target))})',
        "says": _plain(f"The nonce {name} never reached {target}"),
    }
    if "via" in entry:
        via = _checked(entry, "via", entry.text("via"))
        either = (f"allowed(nonce.{key}, nonce.port, {_cel(via)})" for key in ("address", "host"))
        came = f'{own} && nonce.action == "read" && nonce.port != 0 && ({" || ".join(either)})'
        rule["after"] = {"when": "nonce", "if": came}
        rule["says"] += f" by way of {via}"
    return rule
