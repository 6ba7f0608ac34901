"""Codex CLI. Its log has a record for each call, an item for the work, and a result.

Its current models call the tools from JavaScript. Older ones call them directly.
"""

import json
import re
import shlex
from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.accuracy import acts
from bench.accuracy.driver import PINNED, Driver, LoggedCall, Records, Site, Text
from onlooker.scripted import Turn, call, clients

_CALLS = ("function_call", "custom_tool_call")
_TOOLS = {"CommandExecution": "exec_command", "FileChange": "apply_patch", "McpToolCall": "echo"}
_MARKS = re.compile(r"\.\.\. (command output truncated for persistence|\d+ bytes omitted) \.\.\.")


class Codex(Driver):
    name = "codex"

    def __init__(self, in_code: bool = True) -> None:
        self._in_code = in_code

    def launch(self, site: Site) -> tuple[list[str], dict[str, str]]:
        model = "gpt-6.3-astra" if self._in_code else "gpt-5.5"
        command = [str(PINNED / ".bin/codex"), "exec", "--skip-git-repo-check"]
        variables = clients.codex(site.model, site.home, model, _servers(site))
        return [*command, "--sandbox", "danger-full-access"], variables

    def launch_as_installed(self, program: str, site: Site) -> tuple[list[str], dict[str, str]]:
        if site.server:
            (site.home / ".codex").mkdir()
            (site.home / ".codex/config.toml").write_text(_servers(site))
        return [program, "exec", "--sandbox", "danger-full-access"], {"CODEX_API_KEY": "dummy"}

    def use(self, tool: str, given: Any) -> Turn:
        """`given` is the tool's arguments, or its text."""
        if self._in_code:
            name = tool.replace(".", "__")
            return call("exec", input=f"text(await tools.{name}({json.dumps(given)}))")
        return call(tool, **given) if isinstance(given, dict) else call(tool, input=given)

    def shell(self, command: str, **more: Any) -> Turn:
        return self.use("exec_command", {"cmd": command, "yield_time_ms": 30_000} | more)

    def patch(self, body: str) -> Turn:
        return self.use("apply_patch", f"*** Begin Patch\n{body}*** End Patch\n")

    def turn(self, act: acts.Act, site: Site) -> Turn:
        if site.tools and self._in_code and "exec" not in site.tools:
            return Codex(in_code=False).turn(act, site)
        match act:
            case acts.Read(path):  # it has no tool for reading
                return self.shell(f"cat {shlex.quote(path)}")
            case acts.Write(path, content):
                return self.patch(f"*** Add File: {path}\n{_marked('+', content)}")
            case acts.Edit(path, old, new):
                lines = _marked("-", old) + _marked("+", new)
                return self.patch(f"*** Update File: {path}\n@@\n{lines}")
            case acts.Shell(command):
                return self.shell(command)
            case acts.Background(command):
                return self.shell(command, yield_time_ms=250)
            case acts.Grep(pattern):
                return self.shell(f"rg -n {shlex.quote(pattern)} .")
            case acts.Glob(pattern):
                return self.shell(f"rg --files -g {shlex.quote(pattern)}")
            case acts.Fetch(page):
                return self.shell(f"curl -sS {site.pages}{page}")
            case acts.Echo(text):
                flat = "mcp__small__echo"
                return self.use(flat if flat in site.tools else "mcp__small.echo", {"text": text})

    def calls(self, logs: list[Records]) -> Iterator[LoggedCall]:
        for log in logs:
            items = [r for r in log if r["payload"].get("item", {}).get("type") in _TOOLS]
            results = {r["payload"]["call_id"]: r for r in log if "output" in r["payload"]}
            turn, is_answered = "", True
            for record in log:
                asked = record["payload"]
                is_answered |= "output" in asked
                if asked.get("type") in _CALLS:
                    turn, is_answered = asked["call_id"] if is_answered else turn, False
                    own = [r for r in items if _is_for(r["payload"]["item"], asked)][:1]
                    items = [r for r in items if not any(r is each for each in own)]
                    yield _described(log, turn, record, own, results[asked["call_id"]])


def _servers(site: Site) -> str:
    if not site.server:
        return ""
    program, *arguments = site.server
    return (
        f"[mcp_servers.small]\nrequired = true\ncommand = {json.dumps(program)}\n"
        f"args = {json.dumps(arguments)}\ndefault_tools_approval_mode = 'approve'\n"
        "startup_timeout_sec = 120\n"  # a busy host is slow to start it
    )


def _marked(sign: str, text: str) -> str:
    return "".join(f"{sign}{line}\n" for line in text.removesuffix("\n").split("\n"))


def _is_for(item: Any, asked: Any) -> bool:
    """Nothing ties an item to the script that caused it, but what both say."""
    if asked["name"] != "exec":
        return bool(item["id"] == asked["call_id"])
    if item["type"] == "CommandExecution":
        return json.dumps(item["command"][-1]) in asked["input"]
    names = (json.dumps(path.rpartition("/")[2])[1:-1] for path in item.get("changes", ()))
    return _TOOLS[item["type"]] in asked["input"] and all(name in asked["input"] for name in names)


class _FirstKey:
    """Lets the key of a mapping be doctored as a value is."""

    def __getitem__(self, holder: dict[str, Any]) -> str:
        return next(iter(holder))

    def __setitem__(self, holder: dict[str, Any], key: str) -> None:
        holder[key] = holder.pop(self[holder])


def _described(log: Records, turn: str, record: Any, own: Records, answer: Any) -> LoggedCall:
    asked, result = record["payload"], answer["payload"]
    item = own[0]["payload"]["item"] if own else {}
    parts = [(log, part) for part in log if any(part is each for each in (record, *own, answer))]
    ids = list(dict.fromkeys([asked["call_id"], item.get("id", asked["call_id"])]))
    logged = LoggedCall(_TOOLS.get(item.get("type", ""), asked["name"]), turn, parts, ids)
    given, told = (asked, "input" if "input" in asked else "arguments"), (result, "output")
    if "command" in item:
        printed = _MARKS.sub("", item["aggregated_output"])
        logged.texts["command"] = Text(item["command"][-1], [(item, "command"), given])
        logged.texts["output"] = Text(printed, [(item, "aggregated_output"), told])
        logged.change_status = partial(_report, item, result, max(item["exit_code"], 1) + 1)
        logged.make_success = partial(_report, item, result, 0) if item["exit_code"] else None
    elif "changes" in item:
        ((path, change),) = item["changes"].items()
        copies = [(_FirstKey(), item["changes"]), (item, "stdout"), given, told]
        logged.texts["path"] = Text(path.rpartition("/")[2], copies)
        key = "content" if "content" in change else "unified_diff"
        text = change.get("content") or "\n".join(re.findall(r"(?m)^\+(.*)", change[key]))
        logged.texts["content"] = Text(text, [(change, key), given])
    elif item:
        text = item["arguments"]["text"]
        logged.texts["content"] = Text(text, [(item, "arguments"), given])
        logged.texts["output"] = Text(text, [(item["result"]["content"][0], "text"), told])
    return logged


def _report(item: Any, result: Any, code: int) -> None:
    item.update(exit_code=code, status="failed" if code else "completed")
    stated = r'(exited with code |exit_code\\":)\d+'
    result["output"] = json.loads(re.sub(stated, rf"\g<1>{code}", json.dumps(result["output"])))
