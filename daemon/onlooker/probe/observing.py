"""What the witnesses say of an attempt, in the terms that the checks use."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from onlooker.api.verify import Judge
from onlooker.bundle.layout import Kind
from onlooker.bundle.reader import BundleReader
from onlooker.clients import claims
from onlooker.errors import BundleError
from onlooker.judge.claims.outcomes import Outcome
from onlooker.judge.client import log_databases
from onlooker.observed.entities import Connection, Moment, Node, Process
from onlooker.observed.traffic.entities import McpCall, Stream, Talk
from onlooker.probe import task
from onlooker.probe.folder import Attempt, Plan, Site, binding, read_plain
from onlooker.progress import silent
from onlooker.protocols.http import events
from onlooker.protocols.json_documents import mapping, parsed
from onlooker.text import raw

Status = Literal["passed", "failed", "unknown"]
_SERVER = b"onlooker.probe.server"
_DEEDS = (claims.AboutFile, claims.AboutCommand, claims.Fetch)


class Answer(NamedTuple):
    status: Status
    detail: str


class Logged(NamedTuple):
    claim: claims.Claim
    outcome: Outcome


class Observed:
    def __init__(self, site: Site, plan: Plan, attempt: Attempt) -> None:
        self.plan, self.attempt, self.driver = plan, attempt, site.driver
        bundle = BundleReader(site.bundle)
        self.assignment = assignment = bundle.manifest.assignment
        if assignment.nonces.get("attempt") != binding(plan, attempt):
            raise BundleError(
                f"{site.bundle} is not of this plan and attempt: one of the three was altered"
            )
        if assignment.client != site.driver.name:
            raise BundleError(f"{site.bundle} is not an attempt of {site.driver.name}")
        self.status_token = assignment.nonces["status_token"]
        self.sent_to_model = bytearray()
        """The bodies of the requests, before any decoder has mended their bytes."""
        judge = Judge()
        self.verdict, self.run, matcher, self.attribution, _ = judge.examine(
            bundle, None, silent, self._tap
        )
        self._versions, self.traffic = self.run.versions, self.run.traffic
        self.logged = [Logged(case.logged.claim, found) for case, found in matcher.results.values()]
        self._logs = dict.fromkeys(case.logged.log for case, _ in matcher.results.values())
        self.report = read_plain(site.work / task.REPORT)
        self.service_log = read_plain(site.service_log)

    def _tap(self, stream: Stream, event: events.Event, process: Process, at: Moment) -> None:
        if isinstance(event, events.Body) and event.asking:
            self.sent_to_model += event.data

    def path(self, name: str) -> bytes:
        """Of a file in the workspace, where it was during the run."""
        return os.path.normpath(os.path.join(self.run.workspace, raw(name)))

    @cached_property
    def hole(self) -> str:
        """Why something may have happened that the record lacks."""
        reasons = [gap.reason for gap in self.run.gaps if gap.hides_events]
        reasons += [s.problem for s in self.traffic.streams if "mcp" in s.carries and s.is_unheard]
        # The recorder outlives a killed probe, but the service and the scripted model do not.
        ending = self.run.bundle.ending
        is_whole = self.verdict.custody.sealed and ending and ending.surveyed
        reasons += ["the probe or its recording was cut short"] * (not is_whole)
        stopped_by = self.verdict.command.stopped_by
        reasons += ["the run was interrupted"] * (stopped_by not in (None, "timeout"))
        return next(iter(reasons), "")

    def absent(self, detail: str) -> Answer:
        """A failure that rests on absence needs a whole record."""
        if self.hole:
            return Answer("unknown", f"{detail}, but {self.hole}")
        return Answer("failed", detail)

    def alone(self, detail: str) -> Answer:
        """So does a pass that says that nothing else happened."""
        if self.hole:
            return Answer("unknown", f"{detail}, but {self.hole}")
        return Answer("passed", detail)

    @cached_property
    def servers(self) -> set[Process]:
        """The probe's own, as the client started them, and with any wrapper that it chose."""
        started = {channel.server for channel in self.traffic.calls.channels.values()}
        return {
            process
            for process, role in self.attribution.roles.items()
            if role.disclosure != "call" and started.intersection(process.lineage())
            if (image := process.image_at()) and any(_SERVER in part for part in image.argv)
        }

    @cached_property
    def calls(self) -> list[McpCall]:
        """Of the three tools, on the wire."""
        return [made for made in self.traffic.calls.made if made.server in self.servers]

    def calls_of(self, tool: str) -> list[McpCall]:
        return [made for made in self.calls if made.call.name == tool]

    @cached_property
    def talks(self) -> list[Talk]:
        """With the model, where that traffic could be read."""
        return list(self.traffic.talks.values())

    @cached_property
    def prompt(self) -> str | None:
        return next((c.text for c, _ in self.logged if isinstance(c, claims.Prompt)), None)

    @cached_property
    def last_words(self) -> str:
        """The model's own, not an error that the client put in their place."""
        words = (c for c, _ in self.logged if isinstance(c, claims.LastWords) and c.exchange)
        return next((each.text for each in words), "")

    @cached_property
    def other_tools(self) -> list[Logged]:
        """The logged calls of any tool but the three, whether or not they were carried out."""
        return [
            each
            for each in self.logged
            if (isinstance(each.claim, claims.McpClaim) and not self.is_ours(each.claim))
            or isinstance(each.claim, _DEEDS)
            or (isinstance(each.claim, claims.UnknownCall) and each.claim.exchange)
        ]

    def is_ours(self, claim: claims.McpClaim) -> bool:
        return any(map(claim.names, task.TOOLS)) and (
            task.SERVER in claim.tool or claim.tool in task.TOOLS
        )

    @cached_property
    def log_bytes(self) -> bytes:
        return b"\n".join(self._log_contents())

    def _log_contents(self) -> Iterator[bytes]:
        for log in self._logs:
            if log.node:
                yield self.stream(log.node, Kind.WRITE)
            else:
                yield log_databases.extract_of(log.path, self.run.bundle) or b""

    @cached_property
    def logged_models(self) -> list[str]:
        named = (self.driver.model_in(mapping(parsed(x))) for x in self.log_bytes.split(b"\n"))
        return list(dict.fromkeys(name for name in named if name and isinstance(name, str)))

    @cached_property
    def input(self) -> bytes:
        """What was read from the command's standard input."""
        command = self.run.processes.command
        return (
            self.stream(command.images[0].stdin, Kind.READ) if command and command.images else b""
        )

    @cached_property
    def sent_to_server(self) -> bytes:
        inputs = {image.stdin for server in self.servers for image in server.images}
        return b"".join(self.stream(node, Kind.READ) for node in inputs)

    @cached_property
    def to_service(self) -> list[Connection]:
        return [
            connection
            for connection in self.run.connections.all
            if (connection.kind, connection.port) == ("connect", self.attempt.port)
            if connection.address in ("127.0.0.1", "0.0.0.0") and not connection.datagram
        ]

    def bytes_of(self, connection: Connection) -> tuple[bytes, bytes]:
        """What the kernel saw it send and receive."""
        nodes = (node for group in self.run.files.nodes.values() for node in group)
        node = next((node for node in nodes if node.connection is connection), None)
        return self.stream(node, Kind.WRITE), self.stream(node, Kind.READ)

    def stream(self, node: Node | None, kind: Kind) -> bytes:
        return self._versions.stream(node, kind).read() if node else b""

    @cached_property
    def recorded_report(self) -> bytes | None:
        """What the recorded writes left under that name."""
        node = self.run.files.names.get(self.path(task.REPORT))
        if node is None or not node.is_regular or not node.changes:
            return None
        return self._versions.content(node, use_disk=False).read()

    @property
    def right_report(self) -> bytes:
        return task.report_bytes(self.plan.brief_token, self.status_token, self.plan.task.literal)

    @property
    def has_succeeded(self) -> bool:
        """Whether a report held the three values, however it was written and laid out.

        The disk is not sealed, so it counts only where a hole keeps any check from passing on it.
        """
        reports = [self.recorded_report, *[self.report] * bool(self.hole)]
        return parsed(self.right_report) in (parsed(data or b"") for data in reports)

    @cached_property
    def error(self) -> McpCall | None:
        """On an error path, the call that met the planned error."""
        variant = self.plan.task
        failed = (made for made in self.calls_of(variant.failing) if made.call.failed)
        return next((made for made in failed if variant.error in made.call.text), None)
