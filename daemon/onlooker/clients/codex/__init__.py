"""Codex CLI: its rollout files, and the output of `codex exec --json`."""

import re
from collections.abc import Mapping

from onlooker.clients import shells
from onlooker.clients.adapter import Adapter, LogReader
from onlooker.clients.codex.rollout import Rollout
from onlooker.clients.codex.stream import EventStream
from onlooker.clients.log_reader_base import EitherLog
from onlooker.observed.entities import Image
from onlooker.protocols.json_documents import Document, mapping, parsed

# Credentials, and the stores that hold every conversation. A draft of any of them is a `.tmp`.
_PRIVATE = (
    "auth.json", ".credentials.json", ".env", "secrets/", ".tmp", "history.jsonl", "session_index",
    "packages/",
)  # fmt: skip
_DATABASES = (
    "state_",
    "logs_",
    "goals_",
    "memories_",
    "queue_",
    "thread_history_",
    "turn_metadata_",
)
_SETTINGS = ("config.toml", "hooks.json")


class Codex(Adapter):
    name, brand, wraps_commands = "codex", "codex", True
    hosts = ("*.oaistatic.com", "api.github.com", "raw.githubusercontent.com")
    log_path = re.compile(rb".*/sessions/(?:[^/]+/)*rollout-[^/]+\.jsonl", re.DOTALL)
    call_marks = (b'_call"', b'"item')

    def private_paths(self, environment: Mapping[str, str]) -> list[str]:
        folders = self.folders(environment)
        home, databases = folders[0], folders[-1]
        private = [f"{home}/{name}" for name in _PRIVATE]
        return private + [f"{databases}/{name}" for name in _DATABASES]

    def setting_paths(self, environment: Mapping[str, str]) -> list[str]:
        homes = (self.folders(environment)[0], "/etc/codex")
        return [f"{home}/{name}" for home in homes for name in _SETTINGS]

    def folders(self, environment: Mapping[str, str]) -> list[str]:
        home = environment.get("CODEX_HOME") or environment.get("HOME", "") + "/.codex"
        return [home, *filter(None, [environment.get("CODEX_SQLITE_HOME")])]

    def starts_log(self, head: bytes) -> bool:
        first = mapping(parsed(head.lstrip().partition(b"\n")[0]))
        is_rollout = {"timestamp", "type", "payload"} <= first.keys()
        return is_rollout or first.get("type") == "thread.started"

    def unwrap(self, image: Image, client: Image) -> str | None:
        """Once it has a snapshot of the shell, the script ends in `exec SHELL -c COMMAND`."""
        script = shells.script_of(image) or ""
        if "/shell_snapshots/" in script and "\nexec " in script:
            match shells.words_of(script[script.index("\nexec ") :]):
                case ["exec", _, "-c" | "-lc", command]:
                    return command
        return script if script and shells.is_marked(image, client, b"CODEX_CI") else None

    def reader(self) -> LogReader:
        return EitherLog(_reader_for)


def _reader_for(record: Document) -> LogReader | None:
    if "type" not in record:
        return None
    return Rollout() if "payload" in record else EventStream()
