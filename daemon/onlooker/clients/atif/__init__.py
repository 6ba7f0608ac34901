"""Harbor's Agent Trajectory Interchange Format: one JSON document, of any agent."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from onlooker.clients.adapter import Adapter, LogReader, Surroundings
from onlooker.clients.generic.housekeeping import PlainHousekeeping
from onlooker.protocols.json_documents import Document, is_too_deep, mapping, mappings, string

if TYPE_CHECKING:
    from onlooker.clients.atif.tools import ToolTable

_VERSION = re.compile(rb'"schema_version"\s*:\s*"(?i:ATIF)-')
_LOG_PATH = re.compile(rb"(?i)trajectory[^/]*\.json[^/]*\Z")
_HEAD = 1 << 20


class Atif(Adapter):
    name = "atif"
    is_neutral = is_document = True

    def __init__(self, own_tools: Document | None = None) -> None:
        self._own_tools = own_tools or {}
        if own_tools:
            self.setting = json.dumps({"tools": own_tools}, separators=(",", ":"))

    def with_setting(self, setting: str) -> "Atif":
        """The setting is a file that maps the names of tools, or that mapping itself as JSON."""
        from onlooker.clients.atif.tools import load

        return Atif(load(setting))

    def is_log_path(self, path: bytes) -> bool:
        return bool(_LOG_PATH.search(path.rpartition(b"/")[2]))

    def starts_log(self, head: bytes) -> bool:
        first = head[:_HEAD].lstrip(b"\xef\xbb\xbf \t\r\n").partition(b"\n{")[0]
        return first.startswith(b"{") and bool(_VERSION.search(first))

    def as_lines(self, log: bytes) -> bytes:
        """A line for each step, so that a finding's line is the step's number. The steps of
        embedded sub-agents follow.
        """
        try:
            document = json.loads(log.decode("utf-8-sig", "replace"))
        except json.JSONDecodeError as error:
            records = [{"fault": f"line {error.lineno} of it is not JSON: {error.msg}"}]
        except (ValueError, RecursionError):
            records = [{"fault": "it is past the limits of JSON"}]
        else:
            too_deep = [{"fault": "it nests too deep"}] * is_too_deep(document)
            records = too_deep or list(_records(mapping(document), ""))
        return "".join(json.dumps(record) + "\n" for record in records).encode()

    def reader(self) -> LogReader:
        from onlooker.clients.atif.steps import Steps

        return Steps(self.tools())

    def tools(self) -> "ToolTable":
        from onlooker.clients.atif.tools import ToolTable

        return ToolTable(self._own_tools)

    def housekeeping(self, around: Surroundings) -> PlainHousekeeping:
        return PlainHousekeeping(around)


def _records(trajectory: Document, thread: str) -> Iterator[dict[str, Any]]:
    version, steps = string(trajectory.get("schema_version")), trajectory.get("steps")
    if not re.fullmatch(r"(?i)ATIF-v1\.[0-8]", version):
        yield {"fault": f"its version is {version[:40]!r}, and ATIF-v1.0 to v1.8 are known"}
        return
    embedded = mappings(trajectory.get("subagent_trajectories"))
    about = {
        "thread": thread,
        "agent": string(mapping(trajectory.get("agent")).get("name")),
        "embedded": [each.get("trajectory_id") for each in embedded][:1000],
    }
    for step in steps if isinstance(steps, list) else ():
        yield {"step": step, **about}
    if trajectory.get("continued_trajectory_ref"):
        yield {"fault": "it is continued in another file"}
    for number, each in enumerate(embedded):
        yield from _records(each, f"{thread}/{number}")
