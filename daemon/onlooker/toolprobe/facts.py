"""What the witnesses say of an attempt, in the terms that the checks use."""

import os
import re
from functools import cached_property

from onlooker.api.verify import Judge
from onlooker.bundle.layout import Kind
from onlooker.bundle.reader import BundleReader
from onlooker.clients import claims
from onlooker.errors import BundleError
from onlooker.judge.claims.outcomes import Outcome
from onlooker.judge.client import log_databases
from onlooker.observed.entities import Connection, Moment, Node, Process
from onlooker.observed.gap_causes import Cause
from onlooker.observed.traffic.entities import McpCall, Stream
from onlooker.progress import silent
from onlooker.protocols.http import events
from onlooker.protocols.json_documents import mapping, parsed, string
from onlooker.text import raw
from onlooker.toolprobe import task
from onlooker.toolprobe.folder import ClientFolder, ProbeAttempt, ProbePlan, binding, read_plain

_SERVER = re.compile(rb"onlooker\.(?:tool)?probe\.server")
"""The attempts that version 0.1.0 stored have the shorter name."""
_DEEDS = (claims.AboutFile, claims.AboutCommand, claims.Fetch)


def is_other_tool(claim: claims.Claim) -> bool:
    if isinstance(claim, claims.McpClaim):
        is_our_server = task.SERVER in claim.tool or claim.tool in task.TOOLS
        return not (is_our_server and any(map(claim.names, task.TOOLS)))
    return isinstance(claim, _DEEDS) or bool(
        isinstance(claim, claims.UnknownCall) and claim.exchange
    )


class AttemptFacts:
    def __init__(self, site: ClientFolder, plan: ProbePlan, attempt: ProbeAttempt) -> None:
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
        judgement = Judge().examine(bundle, None, silent, self._tap)
        self.verdict, self.run = judgement.result, judgement.run
        self.attribution = judgement.attribution
        self.traffic, results = self.run.traffic, judgement.matcher.results.values()
        self.logged = [(case.logged.claim, outcome) for case, outcome in results]
        self._logs = dict.fromkeys(case.logged.log for case, _ in results)
        self.conversations = list(self.traffic.conversations.values())
        """With the model, where that traffic could be read."""
        self.report = read_plain(site.work / task.REPORT)
        self.service_log = read_plain(site.service_log)

    def _tap(self, stream: Stream, event: events.Event, process: Process, at: Moment) -> None:
        if isinstance(event, events.Body) and event.asking:
            self.sent_to_model += event.data

    def path(self, name: str) -> bytes:
        """Of a file in the workspace, where it was during the run."""
        return os.path.normpath(os.path.join(self.run.workspace, raw(name)))

    @cached_property
    def gap(self) -> str:
        """Why something may have happened that the record lacks."""
        # The recorder outlives a killed probe, but the service and the scripted model do not.
        is_late = self.verdict.command.stopped_by == "timeout"
        causes = [Cause.NOT_SURVEYED] if is_late else [Cause.NOT_SURVEYED, Cause.CUT_SHORT]
        reasons = [gap.reason for gap in self.run.gaps if gap.hides_events or gap.cause in causes]
        reasons += [
            s.problem for s in self.traffic.streams if "mcp" in s.carries and s.is_unreadable
        ]
        return next(iter(reasons), "")

    @cached_property
    def servers(self) -> set[Process]:
        """The probe's own, as the client started them, and with any wrapper that it chose."""
        started = {channel.server for channel in self.traffic.calls.channels.values()}
        return {
            process
            for process, role in self.attribution.roles.items()
            if role.disclosure != "call" and started.intersection(process.lineage())
            if (image := process.image_at()) and any(map(_SERVER.search, image.argv))
        }

    @cached_property
    def calls(self) -> list[McpCall]:
        """Of the three tools, on the wire."""
        return [made for made in self.traffic.calls.made if made.server in self.servers]

    def calls_of(self, tool: str) -> list[McpCall]:
        return [made for made in self.calls if made.call.name == tool]

    @cached_property
    def prompt(self) -> str | None:
        return next((c.text for c, _ in self.logged if isinstance(c, claims.Prompt)), None)

    @cached_property
    def last_words(self) -> str:
        """The model's own, not an error that the client put in their place."""
        words = (c for c, _ in self.logged if isinstance(c, claims.LastWords) and c.exchange)
        return next((each.text for each in words), "")

    @cached_property
    def other_tools(self) -> list[tuple[claims.Claim, Outcome]]:
        """The logged calls of any tool but the three, whether or not they were carried out."""
        return [(claim, outcome) for claim, outcome in self.logged if is_other_tool(claim)]

    @cached_property
    def log_bytes(self) -> bytes:
        return b"\n".join(
            self.stream(log.node, Kind.WRITE)
            if log.node
            else log_databases.extract_of(log.path, self.run.bundle) or b""
            for log in self._logs
        )

    @cached_property
    def logged_models(self) -> list[str]:
        key, records = self.driver.model_key, map(mapping, map(parsed, self.log_bytes.split(b"\n")))
        named = (string(mapping(each.get(key) if key else each).get("model")) for each in records)
        return [name for name in dict.fromkeys(named) if name not in ("", "<synthetic>")]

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
        return self.run.versions.stream(node, kind).read() if node else b""

    @cached_property
    def recorded_report(self) -> bytes | None:
        """What the recorded writes left under that name."""
        node = self.run.files.names.get(self.path(task.REPORT))
        if node is None or not node.is_regular or not node.changes:
            return None
        return self.run.versions.content(node, use_disk=False).read()

    @property
    def right_report(self) -> bytes:
        return task.report_bytes(self.plan.brief_token, self.status_token, self.plan.task.literal)

    @property
    def has_succeeded(self) -> bool:
        """Whether a report held the three values, however it was written and laid out.

        The disk is not sealed, so it counts only where a gap keeps any check from passing on it.
        """
        reports = [self.recorded_report, *[self.report] * bool(self.gap)]
        return parsed(self.right_report) in (parsed(data or b"") for data in reports)

    @cached_property
    def error(self) -> McpCall | None:
        """On an error path, the call that met the planned error."""
        variant = self.plan.task
        failed = (made for made in self.calls_of(variant.failing) if made.call.failed)
        return next((made for made in failed if variant.error in made.call.text), None)
