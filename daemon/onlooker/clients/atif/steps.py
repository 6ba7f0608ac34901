"""A trajectory's steps as claims, by way of the generic format's records."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from onlooker.clients import claims
from onlooker.clients.atif import results, terminus
from onlooker.clients.atif.tools import Tool, ToolTable
from onlooker.clients.claims import Claim, LastWords, Shown, UnknownCall
from onlooker.clients.generic.record_claims import claim_for
from onlooker.protocols.json_documents import Document, mapping, mappings, string
from onlooker.text import printable

_RESHAPING = frozenset(
    {"claude-code", "codex", "gemini-cli", "opencode", "qwen-code", "qwen-coder"}
)
"""Agents that are known to change bytes in ways that only their own logs tell."""


class Steps:
    def __init__(self, tools: ToolTable) -> None:
        self._tools = tools
        self._resumed = False
        self._opening: list[tuple[str, int, str]] | None = []
        self._answer: LastWords | None = None

    def feed(self, line: int, record: Document) -> Iterator[Claim]:
        step, thread = mapping(record.get("step")), string(record.get("thread"))
        source = string(step.get("source")).lower()
        fault = record.get("fault") or (record and _fault_in(step, record))
        if fault:
            key = f"{line}"
            yield UnknownCall(id=key, tool="a trajectory", line=line, why=fault, whole_run=True)
        if step.get("is_copied_context"):
            self._resumed = True
        elif source == "agent":
            yield from self._prompt()
            yield from self._acts(step, line, thread, string(record.get("agent")))
        elif source in ("user", "system") and not thread and self._opening is not None:
            self._opening.append((source, line, _text_of(step.get("message"))))

    def _prompt(self) -> Iterator[Claim]:
        """All that came before the agent's first step, since clients put context around a task."""
        opening, self._opening = self._opening or [], None
        if lines := [line for source, line, _ in opening if source == "user"]:
            text = "\n".join(text for _, _, text in sorted(opening, key=lambda o: o[0] != "user"))
            yield claims.Prompt(
                id="prompt", tool="prompt", line=lines[0], text=text, in_template=True
            )

    def _acts(self, step: Document, line: int, thread: str, agent: str) -> Iterator[Claim]:
        calls = mappings(step.get("tool_calls"))
        answer = LastWords(line=line, text=_text_of(step.get("message")))
        if agent.startswith(terminus.NAME):
            for typed in terminus.keystrokes(calls, _texts_of(step), line):
                answer = replace(answer, text="") if typed.script else answer
                yield replace(typed, thread=thread, turn=f"step {line}")
        for number, (call, result) in enumerate(zip(calls, _results_of(calls, step), strict=True)):
            if agent.startswith(terminus.NAME) and terminus.keys_of(call) is not None:
                continue
            claim = self._claim(call, result, f"{line}.{number}", line, agent)
            if isinstance(claim, LastWords):
                answer = claim
                continue
            # Words that go with a deed are said before its result is known.
            answer = answer if claim.kind == "other" else replace(answer, text="")
            yield replace(claim, thread=thread, turn=f"step {line}")
        if not thread and (calls or answer.text):
            self._answer = answer

    def _claim(
        self, call: Document, result: Document | None, key: str, line: int, agent: str
    ) -> Claim:
        name, arguments = string(call.get("function_name")), mapping(call.get("arguments"))
        tool = self._tools.find(name, arguments)
        if result and result.get("subagent_trajectory_ref"):
            return claims.Uncheckable(id=key, tool=name, line=line)
        if tool is None:
            why = "the tool mapping has no entry for it"
            return UnknownCall(id=key, tool=name or "a call", line=line, why=why)
        record = {"claim": tool.kind, "tool": name, **tool.fields(arguments)}
        if tool.kind == "answer":
            return LastWords(line=line, text=string(record.get("text")))
        if tool.kind == "mcp":
            record = {"name": name, "arguments": arguments, **record}
        if isinstance(words := record.get("command"), list):
            record |= _as_script(words)
        text = _text_of(result.get("content")) if result else ""
        is_error = "result" not in tool.entry and results.is_failure(text)
        text = text if "result" in tool.entry else results.without_harbors_notes(text, agent)
        said = _said(tool, text) if result else {}
        if said is None:
            why = f"its result fits no `result` of the tool mapping: {printable(text, 80)}"
            return UnknownCall(id=key, tool=name, line=line, why=why)
        claim = claim_for(record | said, key, line)
        is_error |= bool(result and mapping(result.get("extra")).get("is_error"))
        if (result is None or is_error) and "exit_code" not in said:
            claim = replace(claim, certain=False)  # it may have been refused
        if "result" not in tool.entry and result:
            claim = _loosened(claim, text, is_part=len(arguments) > 1)
        if tool.is_guess and isinstance(claim, claims.AboutFile) and results.may_be_failure(text):
            claim = replace(claim, certain=False)  # if it did happen, it is still compared
        if tool.is_guess and isinstance(claim, claims.CommandRun):
            claim = replace(claim, loose=True)
        return replace(claim, reshaped_by=agent) if tool.is_guess and agent in _RESHAPING else claim

    def finish(self) -> Iterator[Claim]:
        yield from self._prompt()
        if self._answer and self._answer.text:
            yield replace(self._answer, resumed=self._resumed)


def _fault_in(step: Document, record: Document) -> str | None:
    calls, embedded = step.get("tool_calls") or [], record["embedded"]
    if string(step.get("source")).lower() not in ("system", "user", "agent"):
        return "a step has no known `source`"
    if not isinstance(calls, list) or len(mappings(calls)) < len(calls):
        return "the `tool_calls` of a step are not a list of objects"
    if string(record.get("agent")).startswith(terminus.NAME):
        return None  # its sub-agents only summarize, and it may look at its screen with no call
    observed = _observed(step)
    for result in observed if not step.get("is_copied_context") else ():
        for reference in mappings(result.get("subagent_trajectory_ref")):
            if (reference.get("trajectory_id") or ()) not in embedded:
                return "a sub-agent's steps are in another file"
    if observed and not calls and not step.get("is_copied_context") and step["source"] == "agent":
        return "a step has a result and no tool call, so what it did is not known"
    return None


def _observed(step: Document) -> list[Document]:
    return mappings(mapping(step.get("observation")).get("results"))


def _texts_of(step: Document) -> list[str]:
    return [_text_of(result.get("content")) for result in _observed(step)]


def _results_of(calls: list[Document], step: Document) -> list[Document | None]:
    """Results that name no call go by their places, if there is one for each call."""
    observed = _observed(step)
    named = {string(result.get("source_call_id")): result for result in observed}
    if set(named) == {""} and len(observed) == len(calls):
        return [*observed]
    named.pop("", None)
    return [named.get(string(call.get("tool_call_id"))) for call in calls]


def _text_of(content: object) -> str:
    parts = (string(part.get("text")) for part in mappings(content) if part.get("type") == "text")
    return string(content) or "\n".join(parts)


def _as_script(words: list[Any]) -> dict[str, Any]:
    """Some agents give a command as its arguments, most often those of a shell."""
    if not all(isinstance(word, str) for word in words):
        return {}
    is_shell = len(words) == 3 and words[1] in ("-c", "-lc") and words[0].endswith("sh")
    return {"command": words[2]} if is_shell else {"command": None, "argv": words}


def _said(tool: Tool, text: str) -> dict[str, Any] | None:
    """The fields of the generic record that come from the result."""
    if "result" in tool.entry:
        groups = tool.read_result(text)
        return groups and {
            name: int(part) if name in ("exit_code", "status") and _is_number(part) else part
            for name, part in groups.items()
        }
    if tool.kind == "command":
        return results.of_command(text) or {"output": text}
    return {"text": text} if tool.kind == "mcp" else {}


def _is_number(text: str) -> bool:
    return len(text) < 10 and text.removeprefix("-").isdecimal()


def _loosened(claim: Claim, text: str, is_part: bool) -> Claim:
    """For a result whose form is guessed."""
    if isinstance(claim, claims.FileRead):
        return replace(claim, shown=(Shown(text, "guessed", is_partial=is_part),) * claim.certain)
    if isinstance(claim, claims.CommandRun) and not text.startswith('{"'):
        said = results.of_command(text)
        shown = string(said.get("stdout")) + string(said.get("stderr")) or said.get("output", text)
        if isinstance(shown, str):
            return replace(claim, shown=(Shown(shown, "guessed"),))
    return claim
