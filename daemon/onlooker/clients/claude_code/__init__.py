"""Claude Code: its stored JSONL log, and its `stream-json` output."""

import re
from collections.abc import Mapping

from onlooker.clients import shells
from onlooker.clients.adapter import Adapter
from onlooker.clients.claude_code.log import ClaudeLog
from onlooker.observed.entities import Image
from onlooker.text import lossless

_LOG_START = re.compile(rb'\s*\{\s*"')
_LOG_MARK = re.compile(
    rb'"(?:sessionId|session_id|parentUuid)"\s*:|"type"\s*:\s*"(?:user|assistant|system)"'
)
_INPUT = re.compile(rb'(?![^\n]*"(?:uuid|sessionId)")[^\n]*"type"\s*:\s*"(?:user|control_request)"')
_DEEPEST_QUOTING = 4


class ClaudeCode(Adapter):
    name, brand, wraps_commands = "claude-code", "claude", True
    log_path = re.compile(rb".*/projects/[^/]+/(?:[^/]+/subagents/(?:[^/]+/)*)?[^/]+\.jsonl", re.S)
    call_marks = (b'"tool_use"',)

    def private_paths(self, environment: Mapping[str, str]) -> list[str]:
        config = self.folders(environment)[0]
        top = environment.get("CLAUDE_CONFIG_DIR") or environment.get("HOME", "")
        return [f"{config}/.credentials.json", f"{config}/backups/", f"{top}/.claude.json"]

    def setting_paths(self, environment: Mapping[str, str]) -> list[str]:
        return [f"{self.folders(environment)[0]}/settings.json", "/etc/claude-code/"]

    def folders(self, environment: Mapping[str, str]) -> list[str]:
        config = environment.get("CLAUDE_CONFIG_DIR") or environment.get("HOME", "") + "/.claude"
        return [config, *filter(None, [environment.get("CLAUDE_CODE_TMPDIR")])]

    def starts_log(self, head: bytes) -> bool:
        return bool(_LOG_START.match(head) and _LOG_MARK.search(head))

    def starts_input(self, head: bytes) -> bool:
        """For `--input-format stream-json`. Its own output never begins with a bare prompt."""
        return bool(_INPUT.match(head))

    def reader(self) -> ClaudeLog:
        return ClaudeLog()

    def unwrap(self, image: Image, client: Image) -> str | None:
        """The script ends in `eval COMMAND && pwd -P >| FILE`. A sandbox quotes it again."""
        script = lossless(image.argv[-1]) if shells.is_shell(image) else ""
        for _ in range(_DEEPEST_QUOTING if "pwd -P" in script else 0):
            match words := shells.words_of(script):
                case [*_, "eval", command, "<", "/dev/null", "&&", "pwd", "-P", ">|", _]:
                    return command
                case [*_, "eval", command, "&&", "pwd", "-P", ">|", _]:
                    return command
            script = words[-1]
        return None
