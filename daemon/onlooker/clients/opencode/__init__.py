"""OpenCode: its store, its JSON output, and what `opencode export` gives."""

import re
from collections.abc import Mapping

from onlooker.clients.adapter import Adapter
from onlooker.clients.opencode import folders
from onlooker.clients.opencode.log import OpenCodeLog
from onlooker.clients.opencode.store import OpenCodeStore, exported

_LOG_START = re.compile(rb'\s*\{[^{}]*?"sessionID"\s*:\s*"ses_')
_EXPORT = re.compile(rb'(?:Exporting session[^{]*)?\s*\{\s*"info"\s*:[^\[]*?"ses_')


class OpenCode(Adapter):
    name = brand = "opencode"
    hosts = ("models.dev",)
    store = OpenCodeStore()
    call_marks = (b'"tool_use"',)

    def private_paths(self, environment: Mapping[str, str]) -> list[str]:
        data = folders.data(environment)
        shared = [f"{data}/{name}" for name in ("auth.json", "mcp-auth.json", "opencode")]
        return [*shared, folders.store(environment)]

    def setting_paths(self, environment: Mapping[str, str]) -> list[str]:
        return folders.settings(environment)

    def folders(self, environment: Mapping[str, str]) -> list[str]:
        return [folders.own(environment, kind) for kind in folders.KINDS]

    def starts_log(self, head: bytes) -> bool:
        return bool(_LOG_START.match(head) or _EXPORT.match(head))

    def as_lines(self, log: bytes) -> bytes:
        return exported(log[log.index(b"{") :]) if _EXPORT.match(log) else log

    def reader(self) -> OpenCodeLog:
        return OpenCodeLog()
