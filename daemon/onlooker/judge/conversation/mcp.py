"""Calls that the agent passed on to an MCP server."""

from onlooker.clients.claims import McpClaim, Undecidable
from onlooker.judge.claims.outcomes import Outcome
from onlooker.judge.comparison.wrapped_results import Printed, output_differs
from onlooker.judge.conversation.shared_checks import Checker, Evidence, Result, name_of
from onlooker.judge.conversation.tool_uses import ToolUse
from onlooker.observed.traffic.entities import McpCall
from onlooker.protocols.json_documents import mapping, spelled
from onlooker.text import lossless


def passed_on(use: ToolUse, checker: Checker) -> list[Result]:
    claim = McpClaim(**name_of(use), name=use.tool, arguments=use.arguments)
    calls, asked = checker.run.traffic.calls, mapping(use.arguments).items()
    for made in checker.mcp_calls_in(use.window):
        is_free = not checker.owners.holder(made)
        is_same = all(mapping(made.call.arguments).get(name, v) == v for name, v in asked)
        if is_free and is_same and claim.names(made.call.name):
            checker.owners.assign(made, case := checker.case(use, claim))
            return [(case, _check(made, use))]
    channels = (channel for channel in calls.channels.values() if channel.client is checker.agent)
    if any(use.tool in channel.tools for channel in channels) and use.results:
        return (
            [] if use.was_refused else checker.absent(use, claim, "no such call crossed the wire")
        )
    return []


def _check(made: McpCall, use: ToolUse) -> Outcome:
    evidence, call = Evidence([made.asked.seq], made.channel.client), made.call
    if not use.results or (use.was_refused and (call.failed or not made.answered)):
        return evidence.confirms()
    answer = Printed([call.text], call.text + lossless(spelled(call.result)))
    try:
        difference = output_differs(use.results[-1].text, answer, "")
    except Undecidable as reason:
        return evidence.leaves_open(reason)
    if difference:
        return evidence.contradicts("result-differs", "the server sent other bytes", difference)
    return evidence.confirms()
