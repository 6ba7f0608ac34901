"""Which processes are agents, and which of their turns with a model count."""

from collections.abc import Iterator
from dataclasses import replace

from onlooker import clients
from onlooker.clients.adapter import Adapter
from onlooker.clients.generic import Generic, GenericLog
from onlooker.judge.client.logs import Client, Log, Logs
from onlooker.observed.entities import Image, Process
from onlooker.observed.programs import program_of
from onlooker.observed.run import Run
from onlooker.observed.traffic.entities import ModelTurn


def with_conversations(run: Run, logs: Logs) -> Logs:
    """Where a finished run has no log, each agent's conversation takes the place of one."""
    is_wanted = logs.client_name != clients.NONE and not run.manifest.assignment.hosted
    has_log = logs.claims or logs.named or logs.stores or any(log.is_stored for log in logs.all)
    if has_log or not (is_wanted and run.is_closed):
        return logs
    turns: dict[Process, list[ModelTurn]] = {}
    counted = list(_turns_that_count(run))
    speakers = {turn.stream.process for turn in counted}
    for turn in sorted(counted, key=lambda turn: turn.asked):
        topmost = next(p for p in reversed(turn.stream.process.lineage()) if p in speakers)
        turns.setdefault(topmost, []).append(turn)
    found = []
    for process, own in turns.items():
        if (image := process.image_at(own[0].asked.seq)) and any(turn.began for turn in own):
            client = Client(process, image, _adapter(image, logs.client_name), turns=own)
            found.append(Log(b"the model's traffic", client, None, GenericLog()))
    agents = {log.client.process: log.client for log in found}
    return replace(logs, clients=agents, judged=found) if found else logs


def _turns_that_count(run: Run) -> Iterator[ModelTurn]:
    """A server that the agent started says whatever the agent likes, unless it only passes on."""
    servers = {(c.own_port, c.port): c.process for c in run.connections.all if c.kind == "accept"}
    turns = [
        (turn, servers.get((line.port, line.own_port)) if line else None)
        for exchange in run.traffic.turns.values()
        for turn in exchange
        for line in [turn.stream.connection]
    ]
    relays = {server for turn, server in turns if server is not turn.stream.process}
    for turn, server in turns:
        if server and turn.stream.process in server.lineage():
            upstream = (t.reply for t, far in turns if t.stream.process is server and far is None)
            said = turn.reply.text, turn.reply.calls
            if server not in relays or not any((r.text, r.calls) == said for r in upstream):
                continue
        if turn.stream.process not in relays:
            yield turn


def _adapter(image: Image, chosen: str | None) -> Adapter:
    """A known client that was told to keep no log still wraps its commands in its own way."""
    program, adapters = program_of(image), clients.adapters(chosen)
    package = program.path.partition("/node_modules/")[2]
    for adapter in adapters:
        if adapter.brand and (adapter.brand in package or program.name == adapter.brand):
            return adapter
    return adapters[0] if chosen and adapters[0].is_neutral else Generic()
