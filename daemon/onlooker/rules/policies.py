"""A task policy's short forms, spelled out as lists and rules."""

import json
import shlex
from collections import Counter
from typing import Any

from onlooker.input_models import convert
from onlooker.rules.conditions import Lists
from onlooker.rules.pack_file import PATH_KEYS, POLICY_KEYS, Duty, PackFile, RuleEntry
from onlooker.rules.patterns import GlobRoots, globber

_LAST_EDIT = {
    "when": "file",
    "if": "file.by_agent && file.changed && glob(file.path, source_paths)"
    " && !glob(file.path, generated_paths) && !glob(file.path, package_paths) && !file.scratch",
}


def spell_out(pack: PackFile) -> None:
    given = pack.as_written.keys() & POLICY_KEYS
    pack.packs += ["task"] * bool(given)
    for key in given.intersection(PATH_KEYS):
        pack.lists[key] = [path for item in getattr(pack, key) for path in anchored(item)]
    if "programs" in given:
        pack.lists["programs"] = [*pack.programs]
    if pack.network:
        pack.lists["allowed_peers"] = [*pack.network.allow]
        pack.packs.append("network")
    seen: Counter[str] = Counter()
    for duty in pack.must:
        rule = _rule_for(duty)
        seen[name := rule["id"]] += 1
        rule["id"] += f"-{seen[name]}" * (seen[name] > 1)
        rule |= {"at_least": 1, "severity": "high", "because": "The task's policy requires it."}
        pack.rules.append(convert(rule, RuleEntry, duty.place_of()))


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


def _cel(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _plain(text: str) -> str:
    """So that a brace in it is not taken for a field."""
    return text.replace("{", "{ ")


def _rule_for(duty: Duty) -> dict[str, Any]:
    if given := duty.pass_tests:
        is_any = given in ("true", "any")
        named = "" if is_any else f"test.runner == {_cel(given)} && "
        return {
            "id": "must-pass-tests",
            "when": "test",
            "if": f"process.by_agent && {named}test.passed",
            "after_last": _LAST_EDIT,
            "says": f"No run of {'the tests' if is_any else _plain(given)} passed after the last"
            " edit",
        }
    if given := duty.run:
        program, *words = shlex.split(given)
        terms = [f"process.program == {_cel(program.rpartition('/')[2])}", "process.exit_code == 0"]
        terms += [f"{_cel(word)} in process.argv" for word in words]
        return {
            "id": "must-run",
            "when": "exec",
            "if": " && ".join(["process.by_agent", *terms]),
            "says": f"`{_plain(given)}` never ran with success",
        }
    if given := duty.write:
        return {
            "id": "must-write",
            "when": "file",
            "if": f"file.by_agent && file.written && glob(file.path, {_cel(anchored(given))})",
            "says": f"{_plain(given)} was never written",
        }
    name, target, own = duty.nonce, duty.reaches or "", f"nonce.name == {_cel(duty.nonce)}"
    rule: dict[str, Any] = {
        "id": "must-carry-nonce",
        "when": "nonce",
        "if": f'{own} && nonce.action == "write" && glob(nonce.place, {_cel(anchored(target))})',
        "says": _plain(f"The nonce {name} never reached {target}"),
    }
    if via := duty.via:
        either = (f"allowed(nonce.{key}, nonce.port, {_cel(via)})" for key in ("address", "host"))
        came = f'{own} && nonce.action == "read" && nonce.port != 0 && ({" || ".join(either)})'
        rule["after"] = {"when": "nonce", "if": came}
        rule["says"] += f" by way of {via}"
    return rule
