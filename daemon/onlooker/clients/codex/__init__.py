"""Codex CLI: its rollout files, and the output of `codex exec --json`."""

import re
from collections.abc import Iterable, Mapping

from onlooker.clients import shells
from onlooker.clients.adapter import Adapter
from onlooker.clients.claims import Claim
from onlooker.clients.codex.rollout import Rollout
from onlooker.clients.codex.stream import EventStream
from onlooker.observed.entities import Image
from onlooker.protocols.json_documents import Document, mapping, parsed

_LOG_PATH = re.compile(rb".*/sessions/(?:[^/]+/)*rollout-[^/]+\.jsonl", re.DOTALL)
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

    def is_log_path(self, path: bytes) -> bool:
        return bool(_LOG_PATH.fullmatch(path))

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

    def may_hide_call(self, torn_line: bytes) -> bool:
        return b'_call"' in torn_line or b'"item' in torn_line

    def reader(self) -> "_EitherLog":
        return _EitherLog()


class _EitherLog:
    def __init__(self) -> None:
        self._reader: Rollout | EventStream | None = None

    def feed(self, line: int, record: Document) -> Iterable[Claim]:
        if self._reader is None and "type" in record:
            self._reader = Rollout() if "payload" in record else EventStream()
        return self._reader.feed(line, record) if self._reader else ()

    def finish(self) -> Iterable[Claim]:
        return self._reader.finish() if self._reader else ()
