"""Claude Code. Its log has a record for each call and one for each result."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.accuracy import acts
from bench.accuracy.driver import PINNED, Driver, LoggedCall, Records, Site, Text
from onlooker.scripted import Turn, call, clients

_TOOLS = "Read,Write,Edit,NotebookEdit,Bash,Grep,Glob,WebFetch,mcp__small"
_FRAME = re.compile(
    r"(?s)\AExit code \d+|<persisted-output>.*?Preview \(first \w+\):|</persisted-output>"
    r"|<system-reminder>.*?</system-reminder>|\(Bash completed with no output\)"
    r"|Command running in background.*|\.\.\. \[\d+ \w+ truncated\] \.\.\."
)


class ClaudeCode(Driver):
    name = "claude-code"

    def launch(self, site: Site) -> tuple[list[str], dict[str, str]]:
        command = [str(PINNED / ".bin/claude"), "-p", "--permission-mode", "dontAsk"]
        variables = clients.claude_code(site.model) | {"SHELL": "/bin/bash"}
        return [*command, *_servers(site), "--allowedTools", _TOOLS], variables

    def launch_as_installed(self, program: str, site: Site) -> tuple[list[str], dict[str, str]]:
        command = [program, "-p", *_servers(site), "--dangerously-skip-permissions"]
        return command, {"ANTHROPIC_API_KEY": "dummy", "IS_SANDBOX": "1"}  # or root is refused

    def turn(self, act: acts.Act, site: Site) -> Turn:
        match act:
            case acts.Read(path):
                return call("Read", file_path=str(site.work / path))
            case acts.Write(path, content):
                return call("Write", file_path=str(site.work / path), content=content)
            case acts.Edit(path, old, new):
                return call("Edit", file_path=str(site.work / path), old_string=old, new_string=new)
            case acts.Shell(command):
                return call("Bash", command=command)
            case acts.Background(command):
                return call("Bash", command=command, run_in_background=True)
            case acts.Grep(pattern):
                return call("Grep", pattern=pattern, output_mode="content")
            case acts.Glob(pattern):
                return call("Glob", pattern=pattern)
            case acts.Fetch(page):  # WebFetch takes only HTTPS
                return call("Bash", command=f"curl -sS {site.pages}{page}")
            case acts.Echo(text):
                return call("mcp__small__echo", text=text)

    def calls(self, logs: list[Records]) -> Iterator[LoggedCall]:
        for log in logs:
            results = {b["tool_use_id"]: (r, b) for r, b in _blocks(log, "tool_result")}
            for record, use in _blocks(log, "tool_use"):
                answer, result = results[use["id"]]
                starts = [r for r in log if r.get("toolUseId") == use["id"]]
                parts = [(log, part) for part in (record, *starts, answer)]
                ids = [use["id"], record["uuid"], answer["uuid"], record["message"]["id"]]
                logged = LoggedCall(use["name"], record["message"]["id"], parts, ids)
                _describe(logged, use["input"], answer, result)
                yield logged


def _servers(site: Site) -> list[str]:
    if not site.server:
        return []
    small = {"command": site.server[0], "args": site.server[1:]}
    return ["--mcp-config", json.dumps({"mcpServers": {"small": small}})]


def _blocks(log: Records, kind: str) -> list[tuple[Any, Any]]:
    turns = (record for record in log if record.get("type") in ("user", "assistant"))
    contents = ((record, record["message"].get("content")) for record in turns)
    return [(r, b) for r, c in contents if isinstance(c, list) for b in c if b["type"] == kind]


def _describe(logged: LoggedCall, given: Any, answer: Any, result: Any) -> None:
    told = [(result, "content"), *([(answer, "toolUseResult")] * ("toolUseResult" in answer))]
    content, failed = result["content"], result.get("is_error")
    shown = _FRAME.sub("", content if isinstance(content, str) else content[0].get("text", ""))
    if "file_path" in given:
        name = given["file_path"].rpartition("/")[2]
        logged.texts["path"] = Text(name, [(given, "file_path"), *told])
    for key in {"command", "pattern"} & set(given):
        logged.texts["command"] = Text(given[key], [(given, key)])
    for key in {"content", "new_string", "text"} & set(given) if not failed else ():
        logged.texts["content"] = Text(given[key], [(given, key), *told[1:]])
    if logged.tool == "Read" and not failed:
        lines = re.findall(r"(?m)^ *\d+\t(.*)", shown)
        logged.texts["output"] = Text("\n".join(lines), told)
    elif logged.tool not in ("Read", "Write", "Edit"):
        logged.texts["output"] = Text(shown, told)
    if logged.tool == "Bash" and not given.get("run_in_background"):
        stated = re.match(r"Exit code (\d+)", content)
        code = int(stated[1]) + 1 if stated else 2
        text = f"Exit code {code}\n{content[stated.end() + 1 :] if stated else content}"
        logged.change_status = partial(_report, answer, result, text, True)
    if failed:
        text = shown.strip() if logged.tool == "Bash" else "1\tAll is well."
        logged.make_success = partial(_report, answer, result, text, False)


def _report(answer: Any, result: Any, text: str, failed: bool) -> None:
    result.update(content=text, is_error=failed)
    answer.pop("toolUseResult", None)
