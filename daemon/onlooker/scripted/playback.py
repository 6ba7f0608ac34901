"""A real model's calls, read from a published log so that a real agent can carry them out again."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from onlooker.errors import UsageError
from onlooker.protocols.json_documents import Document, mapping, mappings, parsed, string
from onlooker.protocols.models.messages import text_of
from onlooker.scripted import mini_terminal
from onlooker.scripted.script import ToolCall, Turn, call, say
from onlooker.text import decoded

_MINI, _TERMINUS = "mini-swe-agent", "terminus"
_FENCED = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)
_SUBMITS = re.compile(r"""echo\W+(COMPLETE_TASK_AND_SUBMIT|MINI_SWE_AGENT)_FINAL_OUTPUT['"]?""")
_SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_KNOWN = "a Claude Code log, an ATIF trajectory, or mini-swe-agent's trajectory or terminal output"


@dataclass
class Playback:
    """What the model did about one prompt."""

    agent: str
    prompt: str = ""
    cwd: str = ""
    turns: list[Turn] = field(default_factory=list)
    """Those with calls. The last message is left out, since it was about another outcome."""

    def steps(self) -> list[Turn]:
        """The script, in the form that the agent takes, with an ending that claims nothing."""
        if self.agent == _MINI:
            return [*self.turns, say("Done.") + call("bash", command=_SUBMIT)]
        if self.agent.startswith(_TERMINUS):  # which asks for its ending to be confirmed
            return [*map(_typed, self.turns), _typed(say("Done.")), _typed(say("Done."))]
        return [*self.turns, say("Done.")]

    def branches(self) -> dict[str, list[Turn]]:
        """A sub-agent or a search is a conversation of its own, and must not get this script."""
        calls = (each for turn in self.turns for each in turn.calls)
        prompts = (string(each.input.get("prompt")) for each in calls)
        own = [prompt for prompt in prompts if prompt not in self.prompt]
        return {prompt: [] for prompt in (*own, "Perform a web search for the query")}

    def moved(self, paths: Mapping[str, str]) -> "Playback":
        """With each old path replaced by its new one, wherever a call has it as a whole."""
        olds = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
        pattern = re.compile(rf"(?<![\w.-])(?:{olds})(?![\w-]|\.\w)")

        def move(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: move(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(move, value))
            is_text = paths and isinstance(value, str)
            return pattern.sub(lambda old: paths[old[0]], value) if is_text else value

        turns = [
            Turn(turn.text, tuple(ToolCall(each.name, move(each.input)) for each in turn.calls))
            for turn in self.turns
        ]
        return replace(self, cwd=move(self.cwd), turns=turns)


def load_playback(path: Path, prompt: int | None = None) -> Playback:
    """All the log's calls in a row, or those of one prompt. The first that led to calls is 1."""
    try:
        found = playbacks(path.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"cannot read the log {path}: {error.strerror}") from None
    if prompt is None:
        return replace(found[0], turns=[turn for each in found for turn in each.turns])
    if not 1 <= prompt <= len(found):
        raise UsageError(f"{path} has no prompt {prompt}: the last with calls is {len(found)}")
    return found[prompt - 1]


def playbacks(data: bytes, name: str) -> list[Playback]:
    """One for each prompt that led to calls."""
    if found := [each for each in _read(data, name) if each.turns]:
        return found
    raise UsageError(f"{name} has no calls to play back: it must be {_KNOWN}")


def _read(data: bytes, name: str) -> Sequence[Playback]:
    text = decoded(data, "replace")
    if not text.lstrip().startswith(("{", "[")):
        prompt, replies = mini_terminal.conversation(text)
        return [_mini(prompt, [say(reply) for reply in replies])]
    match records := list(_documents(data, name)):
        case [{"steps": steps, "agent": agent}]:
            return [_atif(string(mapping(agent).get("name")), mappings(steps))]
        case [{"messages": messages}] | [[{"role": _}, *_] as messages]:
            return [_mini_trajectory(mappings(messages))]
        case [[*listed]]:
            records = listed
    return _claude_code(mappings(records))


def _documents(data: bytes, name: str) -> Iterator[Any]:
    """One for the whole file, or one for each line."""
    space, decoder, at = re.compile(r"\s*"), json.JSONDecoder(), 0
    try:
        text = decoded(data).strip()
        while at < len(text):
            document, end = decoder.raw_decode(text, at)
            at = next(space.finditer(text, end)).end()
            yield document
    except UnicodeDecodeError as error:
        raise UsageError(f"{name} is not {error.encoding.upper()}; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{name}:{error.lineno}: the log is not JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise UsageError(f"{name} has JSON that is nested too deeply or too large") from None


def _claude_code(records: list[Document]) -> list[Playback]:
    found = [Playback("claude-code")]
    # A resumed conversation repeats its records, and each block of a reply has its own.
    unique = {string(record.get("uuid")) or str(n): record for n, record in enumerate(records)}
    replies: dict[str, tuple[Playback, Turn]] = {}
    for key, record in unique.items():
        message = mapping(record.get("message"))
        text, blocks = text_of(message.get("content")), mappings(message.get("content"))
        if record.get("isSidechain") or record.get("parent_tool_use_id"):
            continue
        if record.get("type") == "assistant":
            uses = (block for block in blocks if block.get("type") == "tool_use")
            calls = (ToolCall(string(use.get("name")), mapping(use.get("input"))) for use in uses)
            reply = string(message.get("id")) or key
            owner, so_far = replies.get(reply, (found[-1], Turn()))
            replies[reply] = owner, so_far + Turn(text, tuple(calls))
        is_aside = record.get("isMeta") or any(b.get("type") == "tool_result" for b in blocks)
        if record.get("type") == "user" and text and not is_aside:
            found.append(Playback("claude-code", text, string(record.get("cwd"))))
    for owner, turn in replies.values():
        owner.turns += [turn] * bool(turn.calls)
    return found


def _atif(agent: str, steps: list[Document]) -> Playback:
    prompts = (text_of(step.get("message")) for step in steps if step.get("source") == "user")
    prompt, turns = next(prompts, ""), []
    for step in (step for step in steps if step.get("source") == "agent"):
        calls = (
            ToolCall(string(each.get("function_name")), mapping(each.get("arguments")))
            for each in mappings(step.get("tool_calls"))
            if each.get("function_name") != "mark_task_complete"
        )
        turns.append(Turn(text_of(step.get("message")), tuple(calls)))
    if agent == _MINI:
        return _mini(prompt, turns)
    return Playback(agent, prompt, turns=[turn for turn in turns if turn.calls])


def _mini_trajectory(messages: list[Document]) -> Playback:
    prompts = (text_of(each.get("content")) for each in messages if each.get("role") == "user")
    turns = []
    for message in (each for each in messages if each.get("role") == "assistant"):
        functions = (mapping(each.get("function")) for each in mappings(message.get("tool_calls")))
        calls = (ToolCall("bash", mapping(parsed(string(f.get("arguments"))))) for f in functions)
        turns.append(Turn(text_of(message.get("content")), tuple(calls)))
    return _mini(next(prompts, ""), turns)


def _mini(prompt: str, replies: list[Turn]) -> Playback:
    """Older releases took the command out of the text, and refused a reply that had several."""
    turns = []
    for reply in replies:
        fenced = _FENCED.findall(reply.text)
        given = [string(each.input.get("command")) for each in reply.calls]
        commands = [each.strip() for each in given or fenced * (len(fenced) == 1) if each.strip()]
        is_last = any(map(_SUBMITS.search, commands))  # it may do other work in the same breath
        calls = [call("bash", command=each) for each in commands if not _SUBMITS.fullmatch(each)]
        words = "Done." if is_last else _FENCED.sub("", reply.text).strip()
        turns += [sum(calls, say(words))] * bool(calls)
        if is_last:
            break
    return Playback(_MINI, prompt, turns=turns)


def _typed(turn: Turn) -> Turn:
    """Terminus offers no tools, and reads the keys to type from JSON in the reply."""
    commands = [dict(each.input) for each in turn.calls]
    reply = {"analysis": turn.text, "plan": "", "commands": commands, "task_complete": not commands}
    return say(json.dumps(reply))
