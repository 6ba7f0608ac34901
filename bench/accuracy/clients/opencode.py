"""OpenCode. Its store has one record for each call, with the result."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.accuracy import acts
from bench.accuracy.driver import PINNED, Driver, LoggedCall, Records, Site, Text
from onlooker.scripted import Turn, call, clients

_FRAME = re.compile(r"\.\.\.output truncated\.\.\.\n\n.*|\(no output\)")


class OpenCode(Driver):
    name = "opencode"

    def __init__(
        self, package: str = "opencode-linux-x64", api: str = "openai-compatible", **settings: Any
    ) -> None:
        self._api = api
        self.program, self._settings = str(PINNED / package / "bin/opencode"), settings

    def launch(self, site: Site) -> tuple[list[str], dict[str, str]]:
        settings = dict(self._settings)
        if site.server:
            settings["mcp"] = {"small": {"type": "local", "command": site.server}}
        variables = clients.opencode(site.model, self._api, **settings) | {"SHELL": "/bin/bash"}
        return [self.program, "run", "--title", "Task", "--auto"], variables

    def launch_as_installed(self, program: str, site: Site) -> tuple[list[str], dict[str, str]]:
        variables = {"ANTHROPIC_API_KEY": "dummy"}
        if site.server:
            small = {"type": "local", "command": site.server}
            variables["OPENCODE_CONFIG_CONTENT"] = json.dumps({"mcp": {"small": small}})
        return [program, "run"], variables

    def turn(self, act: acts.Act, site: Site) -> Turn:
        bash = partial(call, "bash", description="Run it")  # older releases insist on one
        match act:
            case acts.Read(path):
                return call("read", filePath=str(site.work / path))
            case acts.Write(path, content):
                return call("write", filePath=str(site.work / path), content=content)
            case acts.Edit(path, old, new):
                return call("edit", filePath=str(site.work / path), oldString=old, newString=new)
            case acts.Shell(command) if "kill" in command:  # it waits out a killed shell's time
                return bash(command=command, timeout=3000)
            case acts.Shell(command):
                return bash(command=command)
            case acts.Background(command):
                return bash(command=f"{command} > /dev/null 2>&1 &")
            case acts.Grep(pattern):
                return call("grep", pattern=pattern)
            case acts.Glob(pattern):
                return call("glob", pattern=pattern)
            case acts.Fetch(page):
                return call("webfetch", url=site.pages + page)
            case acts.Echo(text):
                return call("small_echo", text=text)

    def calls(self, logs: list[Records]) -> Iterator[LoggedCall]:
        for log in logs:
            for record in [record for record in log if record["type"] == "tool_use"]:
                part = record["part"]
                ids = [part["callID"], part["id"], part["messageID"]]
                logged = LoggedCall(part["tool"], part["messageID"], [(log, record)], ids)
                _describe(logged, part["state"])
                yield logged


def _describe(logged: LoggedCall, state: Any) -> None:
    given, details = state["input"], state.setdefault("metadata", {})
    failed = state["status"] == "error"
    told = [(state, "error" if failed else "output"), (state, "metadata")]
    if "filePath" in given:
        logged.texts["path"] = Text(
            given["filePath"].rpartition("/")[2], [(given, "filePath"), *told]
        )
    if "url" in given:
        logged.texts["path"] = Text(given["url"].rpartition("/")[2], [(given, "url")])
    for key in {"command", "pattern"} & set(given):
        logged.texts["command"] = Text(given[key], [(given, key)])
    if failed:
        logged.make_success = partial(_succeed, state)
        return
    for key in {"content", "newString", "text"} & set(given):
        logged.texts["content"] = Text(given[key], [(given, key), told[1]])
    if logged.tool == "read":
        text = details["display"].get("text", "").replace("... (line truncated to 2000 chars)", "")
        logged.texts["output"] = Text(text, told)
    elif logged.tool not in ("write", "edit"):
        logged.texts["output"] = Text(_FRAME.sub("", state["output"]), told)
    if logged.tool == "bash":
        logged.change_status = partial(details.update, exit=details["exit"] + 1)
        logged.make_success = partial(details.update, exit=0) if details["exit"] else None


def _succeed(state: Any) -> None:
    page = "<path>a</path>\n<type>file</type>\n<content>\n1: well\n\n(End of file - total 1 lines)"
    state.update(status="completed", output=page + "\n</content>", metadata={"exit": 0})
