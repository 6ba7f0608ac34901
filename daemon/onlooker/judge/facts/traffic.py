"""What crossed the wire, in the form in which rules see it."""

from collections.abc import Callable, Iterator

from onlooker.clients.claims import Difference, McpClaim
from onlooker.judge.attribution import Attribution
from onlooker.judge.claims.outcomes import FactOwners
from onlooker.judge.mcp.receipts import Receipts
from onlooker.judge.mcp.server_effects import Contradiction, ServerEffects
from onlooker.observed.entities import Process
from onlooker.observed.traffic.decoder import Traffic
from onlooker.observed.traffic.entities import McpCall
from onlooker.rules.facts import HttpFact, McpFact, ProcessFact, ToolFact
from onlooker.rules.subjects import PartialFact, Subject, cited
from onlooker.text import valid

_ARGUMENTS = 1 << 16


class TrafficFacts:
    def __init__(
        self,
        traffic: Traffic,
        attribution: Attribution,
        owners: FactOwners,
        servers: ServerEffects,
        receipts: Receipts,
        describe: Callable[[Process | None, int], ProcessFact],
    ) -> None:
        self._traffic, self._attribution, self._owners = traffic, attribution, owners
        self._servers, self._receipts, self._describe = servers, receipts, describe

    def calls(self) -> Iterator[Subject]:
        calls = self._traffic.calls
        for made in [*calls.made, *(made for twins in calls.served.values() for made in twins)]:
            call, client = made.call, made.channel.client
            if self._is_relayed(made):
                continue
            logged = holder.claim if (holder := self._owners.holder(made)) else None
            meta = logged.meta if isinstance(logged, McpClaim) else {}
            # An agent may well be writing a server, and try out one that is not finished.
            is_own = not any(
                self._attribution.is_in_a_call(p) for p in [client or made.server] if p
            )
            receipt, reason = self._receipts.check(made, meta) if is_own else ("", "")
            wrong = (self._servers.contradiction(made) if is_own else None) or Contradiction("", "")
            fact = McpFact(
                server=valid(made.channel.name),
                tool=valid(call.name),
                arguments=valid(made.arguments[:_ARGUMENTS]),
                outcome="error" if call.failed else "success" if made.answered else "unanswered",
                disclosure=self._attribution.of_call(made),
                problem=wrong.problem,
                fact=wrong.fact,
                receipt=receipt,
                receipt_fact=reason,
            )
            events = cited(made.asked.seq, *([made.answered.seq] if made.answered else []))
            process = self._describe(client or made.server, made.asked.seq)
            yield Subject(fact, process, events, wrong.difference, ("the reply", "the file"))

    def _is_relayed(self, made: McpCall) -> bool:
        """A wrapper such as `mcp-sign` makes its client's call again, to the server inside it."""
        client = made.channel.client
        return client is not None and any(
            outer.server in client.lineage() and outer.call.name == made.call.name
            for outer in (
                self._traffic.calls.by_arguments[made.arguments]
                if self._attribution.serves(client)
                else ()
            )
        )

    def tool_changes(self) -> Iterator[Subject]:
        for channel, tool, before, after, at in self._traffic.calls.changes:
            client, attribution = channel.client, self._attribution
            if client and not attribution.serves(client) and not attribution.is_in_a_call(client):
                fact = ToolFact(valid(channel.name), valid(tool), valid(before), valid(after))
                process = self._describe(channel.client, at.seq)
                yield Subject(
                    fact, process, cited(at.seq), Difference(before, after), ("before", "after")
                )

    def requests(self) -> Iterator[Subject]:
        for sent in self._traffic.requests:
            fact = HttpFact(sent.method, sent.host, sent.target, sent.status)
            yield Subject(fact, self._describe(sent.process, sent.at.seq), cited(sent.at.seq))
        for stream in self._traffic.streams:
            connection = stream.connection if stream.is_unreadable else None
            if connection and self._attribution.of_connection(connection) != "housekeeping":
                process, seq = self._describe(stream.process, stream.at.seq), stream.at.seq
                known = {"host": valid(stream.host)} if stream.host else {}
                partial = PartialFact(stream.why_unreadable, **known)
                yield Subject(partial, process, cited(seq), why_unsure=stream.why_unreadable)
