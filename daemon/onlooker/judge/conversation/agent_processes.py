"""Which processes are agents, and which of their turns with a model count."""

from dataclasses import replace
from itertools import chain

from onlooker import clients
from onlooker.clients.adapter import Adapter
from onlooker.clients.generic import Generic, GenericLog
from onlooker.judge.client.logs import Client, Log, Logs
from onlooker.observed.entities import Image, Process
from onlooker.observed.programs import program_of
from onlooker.observed.run import Run
from onlooker.observed.traffic.entities import ModelTurn
from onlooker.protocols.json_documents import spelled


def with_conversations(run: Run, logs: Logs) -> Logs:
    """Where a finished run has no log, each agent's conversation takes the place of one."""
    is_wanted = logs.client_name != clients.NONE and not run.manifest.assignment.has_outside_agent
    has_log = logs.claims or logs.named or logs.stores or any(log.is_stored for log in logs.all)
    if has_log or not (is_wanted and run.is_closed):
        return logs
    found = []
    for process, own in _turns_by_agent(run).items():
        if (image := process.image_at(own[0].asked.seq)) and any(turn.began for turn in own):
            client = Client(process, image, _adapter(image, logs.client_name), turns=own)
            found.append(Log(b"the model's traffic", client, None, GenericLog()))
    agents = {log.client.process: log.client for log in found}
    return replace(logs, clients=agents, judged=found) if found else logs


def _turns_by_agent(run: Run) -> dict[Process, list[ModelTurn]]:
    """An agent is a process that talks to a model, with the workers below it that do so too."""
    accepted = {(c.own_port, c.port): c.process for c in run.connections.all if c.kind == "accept"}
    turns = sorted(chain(*run.traffic.turns.values()), key=lambda turn: turn.asked)
    lines = ((turn, turn.stream.connection) for turn in turns)
    servers = {turn: accepted.get((line.port, line.own_port)) for turn, line in lines if line}
    served = {
        (server, _said(turn))
        for turn, server in servers.items()
        if server is not turn.stream.process
    }
    relayed = {turn for turn in turns if (turn.stream.process, _said(turn)) in served}
    from_outside = {_said(turn) for turn in relayed if not servers.get(turn)}
    speakers = {turn.stream.process for turn in turns if turn not in relayed}
    found: dict[Process, list[ModelTurn]] = {}
    for turn in (turn for turn in turns if turn not in relayed):
        agent = next(p for p in reversed(turn.stream.process.lineage()) if p in speakers)
        # A server that the agent started says whatever the agent likes, unless it only relays.
        is_own = (server := servers.get(turn)) and agent in server.lineage()
        if not is_own or _said(turn) in from_outside:
            found.setdefault(agent, []).append(turn)
    return found


def _said(turn: ModelTurn) -> bytes:
    return spelled([turn.reply.text, *([call.name, call.input] for call in turn.reply.calls)])


def _adapter(image: Image, chosen: str | None) -> Adapter:
    """A known client that was told to keep no log still wraps its commands in its own way."""
    program, adapters = program_of(image), clients.adapters(chosen)
    package = program.path.partition("/node_modules/")[2]
    for adapter in adapters:
        if adapter.brand and (adapter.brand in package or program.name == adapter.brand):
            return adapter
    return adapters[0] if chosen and adapters[0].is_neutral else Generic()
