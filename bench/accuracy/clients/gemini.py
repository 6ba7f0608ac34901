"""Gemini CLI. Its chat file has each message several times, and a result once more after it."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.accuracy import acts
from bench.accuracy.driver import PINNED, Driver, LoggedCall, Records, Site, Text
from onlooker.scripted import Turn, call, clients

_PAGED = re.compile(
    r"(?s)\A.*--- FILE CONTENT \(truncated\) ---|\n\.\.\. \[Tool output truncated.*"
)
_END = re.compile(
    r"(?:\nExit Code: (\d+))?(?:\nSignal: \d+)?(?=\nProcess Group PGID|\nBackground P)"
)


class Gemini(Driver):
    name = "gemini"

    def launch(self, site: Site) -> tuple[list[str], dict[str, str]]:
        variables = clients.gemini(site.model, site.home, mcpServers=_servers(site))
        return [str(PINNED / ".bin/gemini"), "--model", "gemini-2.5-pro", "--yolo"], variables

    def launch_as_installed(self, program: str, site: Site) -> tuple[list[str], dict[str, str]]:
        if site.server:
            (site.home / ".gemini").mkdir()
            settings = json.dumps({"mcpServers": _servers(site)})
            (site.home / ".gemini/settings.json").write_text(settings)
        variables = {"GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
        return [program, "--model", "gemini-2.5-pro", "--yolo"], variables

    def turn(self, act: acts.Act, site: Site) -> Turn:
        match act:
            case acts.Read(path):
                return call("read_file", file_path=path)
            case acts.Write(path, content):
                return call("write_file", file_path=path, content=content)
            case acts.Edit(path, old, new):
                return call(
                    "replace", file_path=path, old_string=old, new_string=new, instruction=""
                )
            case acts.Shell(command):
                return call("run_shell_command", command=command)
            case acts.Background(command):
                return call("run_shell_command", command=command, is_background=True)
            case acts.Grep(pattern):
                return call(_offered(site, "grep_search", "search_file_content"), pattern=pattern)
            case acts.Glob(pattern):
                return call("glob", pattern=pattern)
            case acts.Fetch(page):  # web_fetch refuses loopback
                return call("run_shell_command", command=f"curl -sS {site.pages}{page}")
            case acts.Echo(text):
                return call(_offered(site, "mcp_small_echo", "echo"), text=text)

    def calls(self, logs: list[Records]) -> Iterator[LoggedCall]:
        for log in logs:
            copies: dict[str, list[tuple[Any, Any]]] = {}
            answers: dict[str, tuple[Any, Any]] = {}
            for record in log:
                for entry in record.get("toolCalls", ()):
                    copies.setdefault(entry["id"], []).append((record, entry))
                for part in record["content"] if record.get("type") == "user" else ():
                    if "functionResponse" in part:
                        answers.setdefault(part["functionResponse"]["id"], (record, part))
            for key, written in copies.items():
                (message, _), (answer, part) = written[0], answers[key]
                entries = [entry for _, entry in written]
                if len(message["toolCalls"]) == 1:
                    parts = [(log, record) for record in (*(r for r, _ in written), answer)]
                    ids = [key, message["id"], answer["id"]]
                else:
                    parts = [(record["toolCalls"], entry) for record, entry in written]
                    parts, ids = [*parts, (answer["content"], part)], [key]
                logged = LoggedCall(entries[0]["name"], message["id"], parts, ids)
                _describe(logged, entries, part["functionResponse"])
                yield logged


def _servers(site: Site) -> dict[str, Any]:
    return {"small": {"command": site.server[0], "args": site.server[1:]}} if site.server else {}


def _offered(site: Site, name: str, older: str) -> str:
    return older if older in site.tools else name


def _describe(logged: LoggedCall, entries: list[Any], answer: Any) -> None:
    last, given = entries[-1], entries[-1]["args"]
    answers = [last["result"][0]["functionResponse"], answer]
    displayed = [(last, "resultDisplay")] * ("resultDisplay" in last)
    told = [*((each, "response") for each in answers), *displayed]
    failed, text = last["status"] == "error", answer["response"].get("output", "")

    def asked(key: str) -> list[tuple[Any, Any]]:
        return [(entry["args"], key) for entry in entries]

    if "file_path" in given:
        name = given["file_path"].rpartition("/")[2]
        logged.texts["path"] = Text(name, [*asked("file_path"), *told])
    for key in {"command", "pattern"} & set(given):
        logged.texts["command"] = Text(given[key], asked(key))
    for key in {"content", "new_string", "text"} & set(given) if not failed else ():
        logged.texts["content"] = Text(given[key], [*asked(key), *told])
    if failed:
        logged.make_success = partial(_succeed, last, answers)
    elif output := _output(logged.tool, text, last):
        logged.texts["output"] = Text(output, told)
    if ending := logged.tool == "run_shell_command" and _END.search(text):
        code = int(ending[1] or 0) + 1
        logged.change_status = partial(_end, last, answers, f"\nExit Code: {code}")
        logged.make_success = partial(_end, last, answers, "") if ending[0] else None


def _output(tool: str, text: str, entry: Any) -> str:
    """Without the client's own words."""
    if tool == "read_file":
        return "" if text.startswith("Cannot display") else _PAGED.sub("", text)
    if tool == "grep_search":
        return "\n".join(re.findall(r"(?m)^L\d+[:-] (.*)", text))
    if tool == "glob":
        return "\n".join(line.rpartition("/")[2] for line in text.split("\n")[1:])
    display = entry.get("resultDisplay")
    is_own = tool in ("write_file", "replace") or "Command " in display[:8]
    return "" if is_own else display


def _end(entry: Any, answers: list[Any], ending: str) -> None:
    for answer in answers:
        answer["response"]["output"] = _END.sub(ending, answer["response"]["output"], count=1)
    if entry["resultDisplay"].startswith("Command "):
        entry["resultDisplay"] = ending.replace("\nExit Code", "Command exited with code")


def _succeed(entry: Any, answers: list[Any]) -> None:
    entry.update(status="success", resultDisplay="")
    for answer in answers:
        answer["response"] = {"output": "All is well."}
