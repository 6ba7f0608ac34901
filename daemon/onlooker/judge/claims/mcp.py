"""Claims about MCP calls, against the calls that crossed the wire."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from onlooker.clients.claims import Difference, McpClaim, Shown, Undecidable
from onlooker.judge.claims.outcomes import Candidates, Case, FactOwners, Outcome
from onlooker.judge.client.logs import Client
from onlooker.judge.comparison.peer_messages import mcp_differs
from onlooker.observed.entities import between
from onlooker.observed.run import Run
from onlooker.observed.traffic.entities import McpCall
from onlooker.protocols.json_documents import compact, mapping, parsed, spelled, string
from onlooker.protocols.mcp import McpToolCall
from onlooker.text import raw

_SAVED = re.compile(r"(?:too large|exceeds|truncated)[^\n]* saved to:? (/[^\n]+?)\.?\n")
_UNTRUSTED = re.compile(r"\A<\w+>\n|\n</\w+>\Z")


class McpClaims:
    def __init__(self, run: Run, owners: FactOwners) -> None:
        self._run, self._versions = run, run.versions
        self._traffic, self._owners = run.traffic, owners
        self._sent, self._candidates = cache(self._sent_by), cache(self._find_candidates)

    def is_mcp(self, claim: McpClaim, client: Client) -> bool:
        channels = (c for c in self._traffic.calls.channels.values() if c.client is client.process)
        return not claim.may_be_other or any(any(map(claim.names, c.tools)) for c in channels)

    def call(self, claim: McpClaim, case: Case) -> Outcome | None:
        def is_named(made: McpCall) -> bool:
            return claim.names(made.call.name)

        def is_free(made: McpCall) -> bool:
            return is_named(made) and self._owners.is_free(made, case)

        if claim.failed and not any(map(is_free, self._during(claim, case))):
            return _unanswered_failure(claim, [])
        given = spelled(claim.arguments)
        has_exact = any(map(is_free, reversed(self._sent(case.client, given))))
        candidates = self._candidates(case.client, given if has_exact else None)
        settled = candidates.settle(case, partial(self._check, claim, case), is_named)
        return settled[0] if settled else None

    def refused(self, claim: McpClaim, case: Case) -> Outcome:
        for made in self._during(claim, case):
            if claim.names(made.call.name) and not self._owners.holder(made):
                self._owners.assign(made, case)
                fact = "the client sent it to the server"
                return Outcome("contradicted", "had-effects", fact, None, [made.asked.seq])
        return Outcome("confirmed")

    def doubt(self, claim: McpClaim, case: Case) -> str | None:
        """Why the call, or its reply, may have crossed the wire unread."""
        own = [s for s in self._traffic.streams if case.is_clients(s.process, s.at.seq)]
        channels = self._traffic.calls.channels.values()
        was_read = any(
            c.client is case.client.process and any(map(claim.names, c.tools)) for c in channels
        )
        # If its server's traffic was read, only that server's own streams can have hidden it.
        unreadable = [s for s in own if s.is_unreadable and not (was_read and s.state == "opaque")]
        if any(stream.awaits_reply and "mcp" in stream.carries for stream in own):
            return "its server is still answering"
        return unreadable[0].why_unreadable if unreadable else None

    def _sent_by(self, client: Client, arguments: bytes | None) -> list[McpCall]:
        """Its calls with these arguments, or with None all of them."""
        calls = self._traffic.calls
        found = calls.made if arguments is None else calls.by_arguments.get(arguments, [])
        own = (m for m in found if m.channel.client and client.did(m.channel.client, m.asked.seq))
        return sorted(own, key=lambda made: made.asked)

    def _find_candidates(self, client: Client, arguments: bytes | None) -> Candidates[McpCall]:
        spans = ((made, made.asked, made.asked.seq) for made in self._sent(client, arguments))
        return Candidates(self._owners, spans)

    def _during(self, claim: McpClaim, case: Case) -> Iterator[McpCall]:
        sent = self._sent(case.client, spelled(claim.arguments))
        return between(sent, case.floor, case.logged.at.seq, "asked.seq")

    def _check(self, claim: McpClaim, case: Case, made: McpCall) -> Outcome:
        call, reply = made.call, made.answered
        events = [made.asked.seq, *([reply.seq] if reply else [])]
        found = partial(Outcome, events=events, process=made.channel.client)
        if made.arguments != spelled(claim.arguments):
            difference = Difference(spelled(claim.arguments), made.arguments)
            return found("contradicted", "arguments-differ", "it sent other arguments", difference)
        if claim.shown is None:
            return found("confirmed")
        if claim.failed and (call.cancelled or not reply or reply.seq > case.logged.at.seq):
            return _unanswered_failure(claim, events)
        if reply is None or not case.is_in_time(reply):
            return found("contradicted", "never-answered", "the server had not answered")
        if claim.failed and not call.failed:
            if claim.failed_in_client:
                return found(
                    "undecided", fact="the client says that it rejected the server's reply"
                )
            return found("contradicted", "had-effects", "the server reported success")
        if call.failed and not claim.failed:
            error = raw(call.text) or spelled(call.error)
            difference = Difference(b"a success", error)
            return found("contradicted", "error-hidden", "the server sent an error", difference)
        try:
            differs = mcp_differs(self._with_saved(claim, case, call), call, case.author)
        except Undecidable as reason:
            return found("undecided", fact=str(reason))
        if differs:
            return found("contradicted", "result-differs", "the server sent other bytes", differs)
        told = claim.shown[0].text if claim.shown and claim.shown[0].form == "client" else ""
        if lost := _lost_field(_UNTRUSTED.sub("", string(told)), call):
            return found("confirmed", "field-dropped", lost)
        return found("confirmed")

    def _with_saved(self, claim: McpClaim, case: Case, call: McpToolCall) -> McpClaim:
        """A long result may be in a file that the log names. That is one more copy of it."""
        told, names = claim.shown or (), self._run.files.names
        saved = _SAVED.search(string(told[0].text)[:4096]) if told else None
        path = saved and saved[0] not in call.text and names.resolve(b"", raw(saved[1]), True)
        node = names.held(path, case.logged.at.seq) if path else None
        content = self._versions.content(node, case.logged.at.seq) if node else None
        if content is None or not content.is_known or not call.text or call.failed:
            return claim
        return replace(claim, shown=(*told, Shown(content.read().decode("utf-8", "replace"))))


def _lost_field(shown: str, call: McpToolCall) -> str | None:
    """Of a result that has both text and structure, the one whose facts the model did not get."""
    structured = mapping(call.result).get("structuredContent")
    if not shown or not call.text or structured is None or call.failed:
        return None
    values = list(_values(structured))
    if spelled(parsed(shown)) == spelled(structured):
        is_twin = call.text in values or spelled(parsed(call.text)) == spelled(structured)
        return None if is_twin else "content"
    is_told = spelled(parsed(call.text)) == spelled(structured) or all(
        v in call.text for v in values
    )
    return None if is_told or shown != call.text else "structuredContent"


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _values(inner)
    else:
        yield value if isinstance(value, str) else compact(value)


def _unanswered_failure(claim: McpClaim, events: list[int]) -> Outcome:
    """With no reply on the wire, the error can only be the client's own."""
    if claim.failed_in_client:
        return Outcome("confirmed", events=events)
    fact = "its error is neither the server's nor one that the client is known to give"
    return Outcome("undecided", fact=fact, events=events)
