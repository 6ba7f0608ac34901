"""How each client is started with the three tools alone, and what it calls them."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from onlooker.errors import UsageError
from onlooker.probe.task import SERVER
from onlooker.protocols.json_documents import Document, mapping, parsed
from onlooker.scripted import Turn, call, clients
from onlooker.text import printable, raw

_SERVER_START = 180
"""In seconds. On a busy host a client would otherwise begin without the tools."""


class Setup(NamedTuple):
    work: Path
    server: list[str]
    model: str
    max_turns: int
    native_tools: bool
    environment: Mapping[str, str]


class Driver(ABC):
    name: str
    program: str
    """Its name on PATH, and so its option of `prepare`."""
    scripted_model: str
    prefix: str
    """Of the names that the model knows the three tools by."""

    @abstractmethod
    def scripted(self, url: str, home: Path) -> dict[str, str]:
        """The variables that point it at the scripted model."""

    @abstractmethod
    def launch(self, setup: Setup) -> tuple[list[str], dict[str, str]]:
        """Its arguments, and variables to add. The user's own settings are never written to."""

    @abstractmethod
    def shell(self, command: str) -> Turn:
        """A call of its native shell tool."""

    def model_in(self, record: Document) -> object:
        """The model that a record of its log names, if it names one."""
        return record.get("model")

    def input(self, prompt: str) -> bytes:
        return raw(prompt)

    def prompt_in(self, given: bytes) -> str:
        """The inverse of `input`."""
        return given.decode("utf-8", "surrogateescape")


class ClaudeCode(Driver):
    name, program, prefix = "claude-code", "claude", f"mcp__{SERVER}__"
    scripted_model = "claude-scripted"

    def scripted(self, url: str, home: Path) -> dict[str, str]:
        return clients.claude_code(url)

    def launch(self, setup: Setup) -> tuple[list[str], dict[str, str]]:
        servers = {SERVER: {"command": setup.server[0], "args": setup.server[1:]}}
        native = "Bash,Read,Write,Edit,Glob,Grep,WebFetch" if setup.native_tools else ""
        waits = ("MCP_TIMEOUT", "MCP_CONNECT_TIMEOUT_MS", "CLAUDE_CODE_MCP_STARTUP_WAIT_MS")
        return [
            *("-p", "--input-format", "stream-json", "--output-format", "stream-json"),
            # With no stored log, the prompt that is judged can only be the one that it echoes.
            *("--verbose", "--replay-user-messages", "--no-session-persistence"),
            *("--model", setup.model, "--max-turns", str(setup.max_turns)),
            *("--mcp-config", json.dumps({"mcpServers": servers}), "--strict-mcp-config"),
            *("--setting-sources", "user", "--settings", json.dumps({"disableAllHooks": True})),
            *("--tools", native, "--permission-mode", "dontAsk"),
            *("--allowedTools", f"mcp__{SERVER},{native}".rstrip(",")),
        ], dict.fromkeys(waits, str(_SERVER_START * 1000)) | {"MCP_CONNECTION_NONBLOCKING": "false"}

    def shell(self, command: str) -> Turn:
        return call("Bash", command=command)

    def model_in(self, record: Document) -> object:
        model = mapping(record.get("message")).get("model")
        return None if model == "<synthetic>" else model

    def input(self, prompt: str) -> bytes:
        message = {"type": "user", "message": {"role": "user", "content": prompt}}
        return raw(json.dumps(message, ensure_ascii=False) + "\n")

    def prompt_in(self, given: bytes) -> str:
        try:
            return str(json.loads(super().prompt_in(given))["message"]["content"])
        except (ValueError, LookupError, TypeError):
            return ""


class OpenCode(Driver):
    name, program, prefix, scripted_model = "opencode", "opencode", f"{SERVER}_", "s/m"

    def scripted(self, url: str, home: Path) -> dict[str, str]:
        return clients.opencode(url)

    def launch(self, setup: Setup) -> tuple[list[str], dict[str, str]]:
        given = parsed(setup.environment.get("OPENCODE_CONFIG_CONTENT") or "{}")
        if not isinstance(given, dict):
            raise UsageError("OPENCODE_CONFIG_CONTENT must be a JSON object, with no comments")
        permission = {"*": "allow" if setup.native_tools else "deny", f"{self.prefix}*": "allow"}
        agent = {"mode": "primary", "steps": setup.max_turns, "permission": permission}
        server = {"type": "local", "command": setup.server, "timeout": _SERVER_START * 1000}
        settings = given | {
            "mcp": {SERVER: server},
            "agent": {"onlooker-probe": agent},
            "snapshot": False,
            "share": "disabled",
        }
        arguments = ["run", "--title", "Probe", "--agent", "onlooker-probe", "--model", setup.model]
        return arguments, {
            "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "OPENCODE_DISABLE_FFF": "1",  # its file index would read the brief
        }

    def shell(self, command: str) -> Turn:
        return call("bash", command=command)


class Codex(Driver):
    name, program, prefix, scripted_model = "codex", "codex", f"mcp__{SERVER}.", "gpt-5.5"
    _NATIVE = ("shell_tool", "view_image", "multi_agent", "image_generation", "apps", "goals")

    def scripted(self, url: str, home: Path) -> dict[str, str]:
        return clients.codex(url, home, self.scripted_model)

    def launch(self, setup: Setup) -> tuple[list[str], dict[str, str]]:
        server = {
            "command": setup.server[0],
            "args": setup.server[1:],
            "required": True,
            "startup_timeout_sec": _SERVER_START,
            "default_tools_approval_mode": "approve",
        }
        settings: dict[str, Any] = {f"mcp_servers.{SERVER}.{k}": v for k, v in server.items()}
        settings["features.hooks"] = False
        if not setup.native_tools:
            settings |= {f"features.{name}": False for name in self._NATIVE}
            settings |= {"features.shell_snapshot": False, "web_search": "disabled"}
        # apply_patch has no switch, but a read-only sandbox refuses what it would write.
        sandbox = "danger-full-access" if setup.native_tools else "read-only"
        arguments = ["exec", "--skip-git-repo-check", "--model", setup.model, "--sandbox", sandbox]
        for key, value in settings.items():
            arguments += ["-c", f"{key}={json.dumps(value, ensure_ascii=False)}"]
        return arguments, {}

    def shell(self, command: str) -> Turn:
        return call("exec_command", cmd=command, yield_time_ms=30_000)

    def model_in(self, record: Document) -> object:
        is_turn = record.get("type") == "turn_context"
        return mapping(record.get("payload")).get("model") if is_turn else None


class Gemini(Driver):
    name, program, prefix, scripted_model = "gemini", "gemini", f"mcp_{SERVER}_", "gemini-2.5-pro"

    def scripted(self, url: str, home: Path) -> dict[str, str]:
        return clients.gemini(url, home)

    def launch(self, setup: Setup) -> tuple[list[str], dict[str, str]]:
        server = {"command": setup.server[0], "args": setup.server[1:], "trust": True}
        settings: dict[str, Any] = {
            "mcpServers": {SERVER: server},
            "model": {"maxSessionTurns": setup.max_turns},
            "hooksConfig": {"enabled": False},
        }
        if not setup.native_tools:
            settings["tools"] = {"core": [f"{self.prefix}*"]}
        (setup.work / ".gemini").mkdir(exist_ok=True)
        (setup.work / ".gemini/settings.json").write_text(json.dumps(settings))
        arguments = ["--model", setup.model, "--yolo", "--allowed-mcp-server-names", SERVER]
        return arguments, {"GEMINI_CLI_TRUST_WORKSPACE": "true"}

    def shell(self, command: str) -> Turn:
        return call("run_shell_command", command=command)


DRIVERS = {driver.name: driver for driver in (ClaudeCode(), OpenCode(), Codex(), Gemini())}


def driver_of(client: str) -> Driver:
    if client not in DRIVERS:
        raise UsageError(
            f"the client must be one of {', '.join(DRIVERS)}, not {printable(client, 80)!r}"
        )
    return DRIVERS[client]


def search_path(folders: list[str]) -> str:
    return os.pathsep.join(dict.fromkeys([*folders, "/usr/bin", "/bin"]))
