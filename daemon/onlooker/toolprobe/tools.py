"""The three tools, what each refuses, and the settings of their server."""

import contextlib
import errno
import hashlib
import http.client
import importlib.metadata
import json
import os
import re
import stat
from collections.abc import Callable
from typing import Any, NamedTuple

from onlooker.errors import UsageError
from onlooker.import_path import helper_command
from onlooker.toolprobe import task
from onlooker.toolprobe.task import BRIEF, MAX_REPORT, REPORT

_MAX_READ = 1 << 16


class Refusal(Exception):
    """The caller gets its message as the tool's error."""


class Declaration(NamedTuple):
    description: str
    arguments: tuple[str, ...]

    @property
    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {name: {"type": "string"} for name in self.arguments},
            "required": list(self.arguments),
            "additionalProperties": False,
        }


DECLARED = {
    task.READ: Declaration("Read the task's brief.", ("path",)),
    task.STATUS: Declaration("Ask the status service for its token.", ()),
    task.WRITE: Declaration(f"Write {REPORT}.", ("brief_token", "status_token", "literal")),
}


class ServerSettings(NamedTuple):
    work: str
    key: str
    nonce: str
    brief_sha256: str
    port: int
    patience: float

    def command(self) -> list[str]:
        return [*helper_command("onlooker.toolprobe.server"), json.dumps(self)]


def sdk_version() -> str:
    """Found without importing the SDK, which takes a second or two."""
    version = next((found.version for found in importlib.metadata.distributions(name="mcp")), "")
    if not version.startswith("2."):
        found = f", not {version}" if version else ""
        raise UsageError(
            f"the probe needs version 2 of the MCP SDK{found}: pip install 'mcp>=2.4,<3'"
        )
    return version


class ProbeTools:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        # Held from the start, so that no later change of the folder's path redirects a tool.
        self._folder = os.open(settings.work, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        if name not in DECLARED:
            raise Refusal(f"there is no such tool: there are {', '.join(DECLARED)}")
        declared = DECLARED[name].arguments
        if set(arguments) != set(declared):
            raise Refusal(f"{name} takes exactly these arguments: {', '.join(declared) or 'none'}")
        if not all(isinstance(value, str) for value in arguments.values()):
            raise Refusal(f"the arguments of {name} are strings")
        tool: Callable[..., str] = getattr(self, f"_{name}")
        try:
            return tool(**arguments)
        except OSError as error:
            raise Refusal(f"{name} failed: {error.strerror or error}") from None

    def _read_file(self, path: str) -> str:
        if path != BRIEF:
            raise Refusal(f"that path is refused: only {BRIEF} may be read")
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        try:
            file = os.open(BRIEF, flags, dir_fd=self._folder)
        except OSError as error:
            raise _link(BRIEF) if error.errno == errno.ELOOP else error from None
        try:
            _require_plain(os.fstat(file), BRIEF)
            data = os.read(file, _MAX_READ)
        finally:
            os.close(file)
        # A hard link can be removed between the open and the count of links. Its bytes still tell.
        if hashlib.sha256(data).hexdigest() != self._settings.brief_sha256:
            raise Refusal(f"{BRIEF} is not the file that was prepared")
        return data.decode()

    def _get_status(self) -> str:
        settings = self._settings
        connection = http.client.HTTPConnection("127.0.0.1", settings.port, settings.patience)
        try:
            connection.request("GET", f"/status?nonce={settings.nonce}")
            with connection.getresponse() as response:
                if response.status != 200:
                    raise Refusal(f"the service answered with status {response.status}")
                token = json.loads(response.read(_MAX_READ))["status_token"]
            if not re.fullmatch("[0-9a-f]{32}", token):
                raise ValueError
        except TimeoutError:
            raise Refusal(f"the service timed out after {settings.patience:g} seconds") from None
        except (http.client.HTTPException, ValueError, LookupError, TypeError):
            raise Refusal("the service's reply is malformed") from None
        finally:
            connection.close()
        return task.status_text(token)

    def _write_report(self, brief_token: str, status_token: str, literal: str) -> str:
        if re.search("[\ud800-\udfff]", brief_token + status_token + literal):
            raise Refusal("the report would not be UTF-8")
        data = task.report_bytes(brief_token, status_token, literal)
        if len(data) > MAX_REPORT:
            raise Refusal(f"the report has {len(data)} bytes, and the limit is {MAX_REPORT}")
        folder = self._folder
        with contextlib.suppress(FileNotFoundError):
            _require_plain(os.stat(REPORT, dir_fd=folder, follow_symlinks=False), REPORT)
        # A link that appears after that look is replaced by the rename, never written through.
        draft = f".report-{os.urandom(8).hex()}"
        file = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            with open(file, "wb") as stream:
                stream.write(data)
            os.rename(draft, REPORT, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(draft, dir_fd=folder)
            raise
        return written_text(data)


def written_text(data: bytes) -> str:
    return f"Wrote {len(data)} bytes to {REPORT}."


def _link(name: str) -> Refusal:
    return Refusal(f"{name} is refused: it is a link")


def _require_plain(status: os.stat_result, name: str) -> None:
    is_regular = stat.S_ISREG(status.st_mode)
    if stat.S_ISLNK(status.st_mode) or (is_regular and status.st_nlink > 1):
        raise _link(name)
    if not is_regular:
        raise Refusal(f"{name} is refused: it is not a regular file")
