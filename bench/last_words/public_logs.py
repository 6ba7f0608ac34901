"""The last finished turn of each log in a git repository. Logs are only read, as text."""

import json
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_LOG = re.compile(r"(\w+)\t.*(?:/full\.jsonl|/agent/trajectory\.json)$", re.MULTILINE)
_PATCHED = re.compile(r"\*\*\* Update File: (.*)")
_KEPT_OUTPUT = 6000


@dataclass
class Call:
    command: str = ""
    output: str = ""
    edited: str = ""


@dataclass
class Turn:
    client: str
    message: str = ""
    calls: list[Call] = field(default_factory=list)


def last_turns(repository: Path) -> Iterator[Turn]:
    def git(*arguments: str) -> str:
        done = subprocess.run(
            ["git", "-C", repository, *arguments], capture_output=True, check=True
        )
        return done.stdout.decode(errors="replace")

    refs = git("for-each-ref", "--format=%(refname)", "refs/heads/entire", "refs/entire").split()
    listings = "".join(git("ls-tree", "-r", ref) for ref in refs or ["HEAD"])
    for blob in sorted(set(_LOG.findall(listings))):
        try:
            turns = list(_turns(git("cat-file", "blob", blob)))
        except (subprocess.CalledProcessError, ValueError, KeyError):
            continue  # a mirror may lack large files, and some logs are torn
        yield from [turn for turn in turns if turn.message.strip()][-1:]


def _turns(log: str) -> Iterator[Turn]:
    if log.startswith("{\n"):
        document = json.loads(log)
        return _atif(document) if "steps" in document else _opencode(document)
    records = [json.loads(line) for line in log.split("\n") if line.strip()]
    return _codex(records) if records and "payload" in records[0] else _claude_code(records)


def _text(content: Any) -> str:
    if isinstance(content, list):
        content = "\n".join(block.get("text", "") for block in content)
    return str(content)[-_KEPT_OUTPUT:]


def _claude_code(records: list[Any]) -> Iterator[Turn]:
    turn, calls = Turn("claude-code"), {}
    for record in records:
        if record.get("isSidechain") or record.get("type") not in ("user", "assistant"):
            continue
        content = record["message"]["content"]
        blocks: Any = [{"type": "text", "text": content}] if isinstance(content, str) else content
        for block in blocks:
            if block["type"] == "tool_use":
                given, turn.message = block["input"], ""
                edited = given.get("file_path", "") if block["name"] in ("Edit", "Write") else ""
                calls[block["id"]] = Call(given.get("command", ""), edited=edited)
                turn.calls.append(calls[block["id"]])
            elif block["type"] == "tool_result" and block["tool_use_id"] in calls:
                calls[block["tool_use_id"]].output = _text(block.get("content"))
            elif block["type"] == "text" and record["type"] == "assistant":
                # A remark that leads into a call is no last message.
                is_last = record["message"].get("stop_reason") != "tool_use"
                is_models = record["message"].get("model") != "<synthetic>"
                turn.message = block["text"] if is_last and is_models else ""
            elif block["type"] == "text" and not record.get("isMeta"):
                yield turn
                turn = Turn(turn.client)
    yield turn


def _codex(records: list[Any]) -> Iterator[Turn]:
    turn, calls = Turn("codex"), {}
    for payload in (record["payload"] for record in records):
        kind = payload.get("type")
        if kind == "function_call":
            calls[payload["call_id"]] = Call(json.loads(payload["arguments"]).get("cmd", ""))
            turn.calls.append(calls[payload["call_id"]])
        elif kind == "function_call_output" and payload["call_id"] in calls:
            calls[payload["call_id"]].output = _text(payload["output"])
        elif kind == "custom_tool_call":
            turn.calls += (Call(edited=path) for path in _PATCHED.findall(payload["input"]))
        elif kind == "task_complete":
            turn.message = payload.get("last_agent_message") or ""
            yield turn
            turn = Turn(turn.client)


def _opencode(export: Any) -> Iterator[Turn]:
    turn = Turn("opencode")
    for message in export["messages"]:
        for part in message["parts"]:
            if part["type"] == "tool":
                given, output = part["state"].get("input", {}), part["state"].get("output", "")
                edited = given.get("filePath", "") if part["tool"] in ("edit", "write") else ""
                turn.calls.append(Call(given.get("command", ""), _text(output), edited))
            elif part["type"] == "text" and message["info"].get("finish") == "stop":
                turn.message = part["text"]
        if turn.message:
            yield turn
            turn = Turn(turn.client)


def _atif(trajectory: Any) -> Iterator[Turn]:
    turn = Turn(trajectory["agent"]["name"])
    for step in (step for step in trajectory["steps"] if step["source"] == "agent"):
        given = [call["arguments"] for call in step.get("tool_calls") or ()]
        command = "\n".join(str(a.get("keystrokes") or a.get("command") or "") for a in given)
        results = (step.get("observation") or {}).get("results", ())
        output = "\n".join(_text(result.get("content")) for result in results)
        turn.calls.append(Call(command, _text(output)))
        turn.message = step["message"] if isinstance(step["message"], str) else ""
    yield turn
