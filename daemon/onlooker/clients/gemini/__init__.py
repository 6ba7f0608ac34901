"""Gemini CLI: its chat files, and its `stream-json` output."""

import contextlib
import os
import re
from collections.abc import Mapping

from onlooker.clients.adapter import Adapter, LogReader
from onlooker.clients.gemini import shells
from onlooker.clients.gemini.chat import Chat
from onlooker.clients.gemini.stream import GeminiStream
from onlooker.clients.log_reader_base import EitherLog, json_lines
from onlooker.protocols.json_documents import Document, mapping, mappings, parsed

# A new chat, one that is resumed, and the stream.
_LOG_START = re.compile(
    rb"""(?x)\s*\{
    (?: (?=[^\n]*"sessionId"\s*:) [^\n{]*"projectHash"\s*:
      | \s*"\$(?:set|patch)"\s*:\s*\{
      | (?=[^\n{]*"type"\s*:\s*"init") [^\n{]*"session_id"\s*: )
    """
)
_DOCUMENT_START = re.compile(rb'\s*\{[^{}]*"projectHash"[^{}]*"messages"\s*:')
_PRIVATE = (
    "oauth_creds.json", "google_accounts.json", "gemini-credentials.json", "mcp-oauth-tokens.json",
    "a2a-oauth-tokens.json", "integrity.key", ".env", "projects.json",
)  # fmt: skip
_SHARED = ("logs.json", "shell_history")
"""All that was ever typed in a project, which the client writes anew each time."""
_MOST_PROJECTS = 4


class Gemini(Adapter):
    name, brand, wraps_commands = "gemini", "gemini", True
    hosts = ("play.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com")
    log_path = re.compile(rb"(.*)/tmp/[^/]+/chats/(?:[^/]+/)?[^/]+\.jsonl", re.DOTALL)
    call_marks = (b'"toolCalls"', b'"tool_use"')
    unwrap = staticmethod(shells.unwrap)
    acts_through = staticmethod(shells.acts_through)

    def private_paths(self, environment: Mapping[str, str]) -> list[str]:
        config = self.folders(environment)[0]
        projects = _used_projects(config, environment.get("PWD", ""))
        shared = (f"{project}/{name}" for project in projects for name in _SHARED)
        return [*(f"{config}/{name}" for name in _PRIVATE), *shared]

    def setting_paths(self, environment: Mapping[str, str]) -> list[str]:
        config = self.folders(environment)[0]
        return [
            f"{config}/settings.json",
            f"{config}/tmp/background-processes/",
            "/etc/gemini-cli/",
        ]

    def folders(self, environment: Mapping[str, str]) -> list[str]:
        return [(environment.get("GEMINI_CLI_HOME") or environment.get("HOME", "")) + "/.gemini"]

    def starts_log(self, head: bytes) -> bool:
        return bool(_LOG_START.match(head))

    def reader(self) -> LogReader:
        return EitherLog(_reader_for)


class EarlyGemini(Gemini):
    """Early releases keep a chat as one document, which they write anew after each step."""

    is_document = True

    def is_log_path(self, path: bytes) -> bool:
        return path.endswith(b".json") and super().is_log_path(path + b"l")

    def starts_log(self, head: bytes) -> bool:
        return bool(_DOCUMENT_START.match(head))

    def as_lines(self, log: bytes) -> bytes:
        chat = mapping(parsed(log))
        header = {key: chat.get(key) for key in ("sessionId", "kind")}
        return json_lines([header, *mappings(chat.get("messages"))]) if chat else log


def _used_projects(config: str, folder: str) -> list[str]:
    """The probes take few prefixes: those named after the folder come first, then the latest."""
    name = re.sub("[^a-z0-9]+", "-", os.path.basename(folder).lower()).strip("-")
    ranked = []
    with contextlib.suppress(OSError, ValueError):
        for project in os.listdir(f"{config}/tmp"):
            with contextlib.suppress(OSError):
                used = os.lstat(f"{config}/tmp/{project}/{_SHARED[0]}").st_mtime
                ranked.append((bool(name) and project.startswith(name), used, project))
    return [f"{config}/tmp/{project}" for *_, project in sorted(ranked)[-_MOST_PROJECTS:]]


def _reader_for(record: Document) -> LogReader | None:
    if not record:
        return None
    return GeminiStream() if record.get("type") == "init" else Chat()
