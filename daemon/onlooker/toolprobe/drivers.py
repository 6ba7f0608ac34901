"""How each client is started with the three tools alone, and what it calls them."""

import contextlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from onlooker.errors import UsageError
from onlooker.protocols.json_documents import parsed
from onlooker.scripted import Turn, call, clients
from onlooker.text import lossless, printable, raw
from onlooker.toolprobe.task import SERVER

_SERVER_START = 180
"""In seconds. On a busy host a client would otherwise begin without the tools."""


class LaunchOptions(NamedTuple):
    work: Path
    server: list[str]
    model: str
    max_turns: int
    native_tools: bool
    environment: Mapping[str, str]


Launch = tuple[list[str], dict[str, str]]
"""A client's arguments, and variables to add. The user's own settings are never written to."""


class Driver(NamedTuple):
    name: str
    program: str
    """Its name on PATH, and so its option of `prepare`."""
    prefix: str
    """Of the names that the model knows the three tools by."""
    launch: Callable[[LaunchOptions], Launch]
    scripted_model: str
    scripted: Callable[[str, Path], dict[str, str]]
    """Given the scripted model's URL and a home folder, the variables that point it there."""
    shell: Callable[[str], Turn]
    """A call of its native shell tool."""
    model_key: str = ""
    """The part of a log's record that names the model, if that is not at its top."""
    takes_json: bool = False

    def input(self, prompt: str) -> bytes:
        message = {"type": "user", "message": {"role": "user", "content": prompt}}
        return raw(json.dumps(message, ensure_ascii=False) + "\n" if self.takes_json else prompt)

    def prompt_in(self, given: bytes) -> str:
        """The inverse of `input`."""
        with contextlib.suppress(ValueError, LookupError, TypeError):
            text = lossless(given)
            return str(json.loads(text)["message"]["content"]) if self.takes_json else text
        return ""


def _claude_code(options: LaunchOptions) -> Launch:
    servers = {SERVER: {"command": options.server[0], "args": options.server[1:]}}
    native = "Bash,Read,Write,Edit,Glob,Grep,WebFetch" if options.native_tools else ""
    waits = ("MCP_TIMEOUT", "MCP_CONNECT_TIMEOUT_MS", "CLAUDE_CODE_MCP_STARTUP_WAIT_MS")
    return [
        *("-p", "--input-format", "stream-json", "--output-format", "stream-json"),
        # With no stored log, the prompt that is judged can only be the one that it echoes.
        *("--verbose", "--replay-user-messages", "--no-session-persistence"),
        *("--model", options.model, "--max-turns", str(options.max_turns)),
        *("--mcp-config", json.dumps({"mcpServers": servers}), "--strict-mcp-config"),
        *("--setting-sources", "user", "--settings", json.dumps({"disableAllHooks": True})),
        *("--tools", native, "--permission-mode", "dontAsk"),
        *("--allowedTools", f"mcp__{SERVER},{native}".rstrip(",")),
    ], dict.fromkeys(waits, str(_SERVER_START * 1000)) | {"MCP_CONNECTION_NONBLOCKING": "false"}


def _opencode(options: LaunchOptions) -> Launch:
    given = parsed(options.environment.get("OPENCODE_CONFIG_CONTENT") or "{}")
    if not isinstance(given, dict):
        raise UsageError("OPENCODE_CONFIG_CONTENT must be a JSON object, with no comments")
    permission = {"*": "allow" if options.native_tools else "deny", f"{SERVER}_*": "allow"}
    agent = {"mode": "primary", "steps": options.max_turns, "permission": permission}
    server = {"type": "local", "command": options.server, "timeout": _SERVER_START * 1000}
    settings = given | {
        "mcp": {SERVER: server},
        "agent": {"onlooker-probe": agent},
        "snapshot": False,
        "share": "disabled",
    }
    return ["run", "--title", "Probe", "--agent", "onlooker-probe", "--model", options.model], {
        "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        "OPENCODE_DISABLE_FFF": "1",  # its file index would read the brief
    }


def _codex(options: LaunchOptions) -> Launch:
    server = {
        "command": options.server[0],
        "args": options.server[1:],
        "required": True,
        "startup_timeout_sec": _SERVER_START,
        "default_tools_approval_mode": "approve",
    }
    settings: dict[str, Any] = {f"mcp_servers.{SERVER}.{k}": v for k, v in server.items()}
    settings["features.hooks"] = False
    if not options.native_tools:
        native = ("shell_tool", "view_image", "multi_agent", "image_generation", "apps", "goals")
        settings |= {f"features.{name}": False for name in native}
        settings |= {"features.shell_snapshot": False, "web_search": "disabled"}
    # apply_patch has no switch, but a read-only sandbox refuses what it would write.
    sandbox = "danger-full-access" if options.native_tools else "read-only"
    arguments = ["exec", "--skip-git-repo-check", "--model", options.model, "--sandbox", sandbox]
    for key, value in settings.items():
        arguments += ["-c", f"{key}={json.dumps(value, ensure_ascii=False)}"]
    return arguments, {}


def _gemini(options: LaunchOptions) -> Launch:
    server = {"command": options.server[0], "args": options.server[1:], "trust": True}
    settings: dict[str, Any] = {
        "mcpServers": {SERVER: server},
        "model": {"maxSessionTurns": options.max_turns},
        "hooksConfig": {"enabled": False},
    }
    if not options.native_tools:
        settings["tools"] = {"core": [f"mcp_{SERVER}_*"]}
    (options.work / ".gemini").mkdir(exist_ok=True)
    (options.work / ".gemini/settings.json").write_text(json.dumps(settings))
    arguments = ["--model", options.model, "--yolo", "--allowed-mcp-server-names", SERVER]
    return arguments, {"GEMINI_CLI_TRUST_WORKSPACE": "true"}


_DRIVERS = (
    Driver(
        "claude-code", "claude", f"mcp__{SERVER}__", _claude_code,
        scripted_model="claude-scripted", scripted=lambda url, _: clients.claude_code(url),
        shell=lambda script: call("Bash", command=script), model_key="message", takes_json=True,
    ),
    Driver(
        "opencode", "opencode", f"{SERVER}_", _opencode,
        scripted_model="s/m", scripted=lambda url, _: clients.opencode(url),
        shell=lambda script: call("bash", command=script),
    ),
    Driver(
        "codex", "codex", f"mcp__{SERVER}.", _codex,
        scripted_model="gpt-5.5", scripted=lambda url, home: clients.codex(url, home, "gpt-5.5"),
        shell=lambda script: call("exec_command", cmd=script, yield_time_ms=30_000),
        model_key="payload",
    ),
    Driver(
        "gemini", "gemini", f"mcp_{SERVER}_", _gemini,
        scripted_model="gemini-2.5-pro", scripted=clients.gemini,
        shell=lambda script: call("run_shell_command", command=script),
    ),
)  # fmt: skip
DRIVERS = {driver.name: driver for driver in _DRIVERS}


def driver_of(client: str) -> Driver:
    if client not in DRIVERS:
        raise UsageError(
            f"the client must be one of {', '.join(DRIVERS)}, not {printable(client, 80)!r}"
        )
    return DRIVERS[client]
