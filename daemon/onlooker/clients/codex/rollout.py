"""A rollout file: one thread's calls and results, and the client's items about the work."""

import contextlib
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from onlooker.clients.claims import (
    Claim,
    Exchange,
    LastWords,
    Mention,
    Prompt,
    Uncheckable,
    UnknownCall,
    UnloggedCommands,
)
from onlooker.clients.codex import commands, tools
from onlooker.clients.codex.calls import CodexCall, path_of
from onlooker.clients.codex.code_mode import Cells
from onlooker.clients.codex.commands import CodexCommand
from onlooker.clients.log_reader_base import unknown
from onlooker.protocols.json_documents import Document, mapping, string
from onlooker.protocols.models.messages import arguments_of, text_of

_CALLS = ("function_call", "custom_tool_call")
_SHELLS = ("exec_command", "shell_command", "shell")
_RUN_BY_THE_MODEL = ("web_search_call", "image_generation_call", "tool_search_call")
_WORDS_ONLY = frozenset({
    "Reasoning", "Plan", "HookPrompt", "ContextCompaction", "WebSearch", "SubAgentActivity",
    "CollabAgentToolCall", "EnteredReviewMode", "ExitedReviewMode", "FunctionCallOutput",
    "ImageGeneration", "Extension",
})  # fmt: skip
_SHORTEST_WAIT = 200
"""The client waits at least so many milliseconds before it lets a command run on."""


class Rollout:
    def __init__(self) -> None:
        self._open: dict[str, CodexCall] = {}
        self._ids: set[str] = set()
        self._outputs: dict[str, list[str]] = {}
        self._running: dict[str, CodexCommand] = {}
        """Those that the model started itself, by the call's id, until their item comes."""
        self._sessions: dict[int, CodexCommand] = {}
        self._asked: set[str] = set()
        self._cells = Cells()
        self._cwd: str | None = None
        self._turn, self._turn_began, self._is_answered = "", 0.0, True
        self._is_new = self._is_sub_agent = self._is_prompted = False
        self._was_sandboxed = self._is_legacy = False
        self._inherited = 0
        self._last_words: LastWords | None = None
        self._copies: dict[str, LastWords] = {}
        """The log has the last message thrice, and a reader may take any of them."""

    def feed(self, line: int, record: Document) -> Iterable[Claim]:
        kind, payload = record.get("type"), mapping(record.get("payload"))
        if isinstance(ordinal := record.get("ordinal"), int) and ordinal < self._inherited:
            return ()  # a sub-agent's log starts with a copy of its parent's
        inner = string(payload.get("type"))
        if kind == "session_meta":
            return self._begin(line, payload)
        if kind == "turn_context":
            self._cwd = path_of(payload.get("cwd")) or self._cwd
            policy = mapping(payload.get("sandbox_policy")).get("type")
            self._was_sandboxed |= policy != "danger-full-access"
        elif inner == "task_started":
            self._is_sub_agent |= payload.get("root_turn_id") not in (None, payload.get("turn_id"))
        elif inner == "item_completed":
            return self._item(line, payload)
        elif self._is_legacy and (item := _as_item(inner, payload)):
            return self._item(line, {"item": item})
        elif inner in _CALLS:
            return self._call(line, payload, string(record.get("timestamp")))
        elif inner.removesuffix("_output") in _CALLS:
            return self._result(line, payload)
        elif inner in _RUN_BY_THE_MODEL:
            return [Uncheckable(id=string(payload.get("id")) or inner, tool=inner, line=line)]
        elif inner == "message" and self._last_words and "<" in text_of(payload.get("content")):
            self._restore_markup(payload)
        elif inner == "message" and payload.get("role") == "assistant":
            self._copy(inner, line, text_of(payload.get("content")))
        elif inner == "task_complete":
            self._copy(inner, line, string(payload.get("last_agent_message")))
        elif "call_id" in payload and inner != "tool_search_output" and not self._is_legacy:
            return [unknown(f"a record of the type {inner or kind}", line)]
        return ()

    def finish(self) -> Iterator[Claim]:
        for key in list(self._open):
            yield from self._close(key)
        if self._asked or self._cells:
            blocked = [Mention(self._asked, ["blocked"])] * self._was_sandboxed
            mentions = (*blocked, *self._cells.mentions(have_items=not self._is_legacy))
            yield UnloggedCommands(id="unlogged", tool="exec_command", line=0, mentions=mentions)
        if self._last_words and not self._is_sub_agent:
            yield self._last_words
            yield from self._copies.values()

    def _begin(self, line: int, meta: Document) -> Iterator[Claim]:
        self._is_new = not meta.get("forked_from_id")
        self._is_sub_agent = "subagent" in mapping(meta.get("source"))
        self._cwd = path_of(meta.get("cwd")) or None
        start = meta.get("subagent_history_start_ordinal")
        self._inherited = start if isinstance(start, int) else 0
        mode = meta.get("history_mode") or "legacy"
        self._is_legacy = mode == "legacy"
        if mode not in ("paginated", "legacy"):
            yield unknown(f"a history of the kind {string(mode)}", line)

    def _call(self, line: int, payload: Document, timestamp: str) -> Iterator[Claim]:
        key, name = string(payload.get("call_id")), string(payload.get("name"))
        if key in self._open:
            yield from self._close(key)
        if self._is_answered:  # the results of one reply are logged after all of its calls
            self._turn, self._is_answered = f"line {line}", False
            with contextlib.suppress(ValueError, OverflowError):
                self._turn_began = datetime.fromisoformat(timestamp).timestamp() * 1000
        given = payload.get("input", arguments_of(string(payload.get("arguments"))))
        call = self._open[key] = self._new(key, name, line)
        call.input, call.namespace = given, string(payload.get("namespace"))
        if _is_own(call, "exec"):
            self._cells.add(call)
        elif (command := self._polled(call)) and command.typed is not None:
            # Before its result, since the item of a command that these keys end comes first.
            command.typed += string(call.arguments.get("chars"))

    def _new(self, key: str, name: str, line: int) -> CodexCall:
        """An id that is used again is a second claim, which needs a second fact."""
        unique = f"{key} at {line}" if key in self._ids else key
        self._ids.add(key)
        call = CodexCall(unique, name, line, self._turn, cwd=self._cwd)
        call.may_be_sandboxed, call.is_legacy = self._was_sandboxed, self._is_legacy
        return call

    def _result(self, line: int, payload: Document) -> Iterator[Claim]:
        key, shown = string(payload.get("call_id")), payload.get("output", "")
        is_notice = bool(payload.get("name"))  # from a script, beside its result
        if key not in self._open and not (is_notice and key in self._outputs):
            if shown != "aborted":  # so the client closes a call that an earlier run left open
                yield UnknownCall(id=f"{key} at {line}", tool="a result with no call", line=line)
            return
        self._outputs.setdefault(key, []).append(text_of(shown))
        if key in self._open and not is_notice:
            self._open[key].output, self._is_answered = shown, True
            self._cells.note(self._open[key])
            yield from self._close(key)

    def _close(self, key: str) -> Iterator[Claim]:
        call = self._open.pop(key)
        results = self._outputs.get(key, [])  # a script may add to them later
        exchange = Exchange(call=key, name=call.name, input=call.input, results=results)
        is_command = any(_is_own(call, name) for name in _SHELLS)
        is_command &= call.item.get("type") != "FileChange"
        first, *others = [*(self._start(key, call) if is_command else tools.claims(call))] or [
            Uncheckable(**call.fields())
        ]
        yield replace(first, exchange=exchange)
        yield from others
        if _is_own(call, "write_stdin") and (report := commands.report_in(call.output)):
            if command := self._polled(call):
                yield command.reported(report, call)
            elif not self._cells:
                yield unknown("output of a command that it never started", call.line)

    def _start(self, key: str, call: CodexCall) -> Iterator[Claim]:
        given = call.arguments
        folder = self._cwd and posixpath.join(self._cwd, string(given.get("workdir")))
        script = commands.script_in(given) or ""
        command = CodexCommand(call, script, folder, "" if given.get("tty") else None)
        self._asked.add(command.script)
        if not call.item:
            self._running[key] = command
        if (report := commands.report_in(call.output)) and report.session is not None:
            self._sessions[report.session] = command
        return command.asked()

    def _polled(self, call: CodexCall) -> CodexCommand | None:
        session = call.arguments.get("session_id") if _is_own(call, "write_stdin") else None
        return self._sessions.get(session) if isinstance(session, int) else None

    def _item(self, line: int, event: Document) -> Iterator[Claim]:
        item = mapping(event.get("item"))
        key, kind = string(item.get("id")), string(item.get("type"))
        if kind == "UserMessage":
            yield from self._prompt(line, key, text_of(item.get("content")))
        elif kind == "AgentMessage":
            words = text_of(item.get("content"))
            self._copies.clear()
            said = Exchange(reply=key, model="", words=words)
            self._last_words = LastWords(
                line=line, text=words, exchange=said, resumed=not self._is_new
            )
        elif kind in _WORDS_ONLY:
            return
        elif kind != "CommandExecution" and kind not in tools.ITEM_TOOLS:
            yield unknown(f"an item of the type {kind}", line)
        elif key in self._open and not self._open[key].item:
            self._open[key].item = item
        elif kind == "CommandExecution" and key in self._running:
            yield from self._ended(self._running.pop(key), item, line)
        else:
            call = self._new(key, tools.ITEM_TOOLS.get(kind, "exec_command"), line)
            call.item, call.thread = item, key if self._began_earlier(event) else ""
            if kind != "CommandExecution":
                yield from tools.claims(call)
            else:
                script = commands.script_in(item) or ""
                yield from self._ended(
                    CodexCommand(call, script, None, self._cells.typed), item, line
                )

    @staticmethod
    def _ended(command: CodexCommand, item: Document, line: int) -> Iterator[Claim]:
        if commands.script_in(item) == command.script:
            yield command.told(item)
        else:
            yield unknown("a command of a form that is not its call's", line)

    def _began_earlier(self, event: Document) -> bool:
        """An item is logged when its work ends, so its place says nothing of a long one's start."""
        start, end = event.get("started_at_ms"), event.get("completed_at_ms")
        if not (isinstance(start, int) and isinstance(end, int)):
            return True
        if self._cells.running or mapping(event.get("item")).get("source") == "user_shell":
            return True
        return start < self._turn_began and end - start >= _SHORTEST_WAIT

    def _prompt(self, line: int, key: str, text: str) -> Iterator[Claim]:
        self._is_answered = True
        if self._is_sub_agent:
            return
        if self._is_prompted:
            yield Uncheckable(
                id=key or f"line {line}", tool="a later prompt", line=line, about=text
            )
        else:
            self._is_prompted = True
            given = text.removesuffix("</stdin>").replace("\n\n<stdin>\n", "\n", 1)
            yield Prompt(id="prompt", tool="prompt", line=line, text=text, given_as=given)

    def _copy(self, kind: str, line: int, words: str) -> None:
        if self._last_words and words.strip() not in self._last_words.text:
            copy = replace(self._last_words, id=kind, line=line, text=words, exchange=None)
            self._copies[kind] = copy

    def _restore_markup(self, message: Document) -> None:
        """The item lacks the tags that the model addresses to the client."""
        said = self._last_words.exchange if self._last_words else None
        if self._last_words and said and said.reply == message.get("id"):
            said = replace(said, words=text_of(message.get("content")))
            self._last_words = replace(self._last_words, exchange=said)


def _as_item(kind: str, event: Document) -> Document | None:
    """The events of a legacy rollout that tell what an item does in a later one."""
    key = event.get("call_id")
    if kind in ("user_message", "agent_message"):
        name = "UserMessage" if kind == "user_message" else "AgentMessage"
        return {"type": name, "content": event.get("message")}
    if kind == "patch_apply_end":
        status = "completed" if event.get("success") else "failed"
        return {**event, "type": "FileChange", "id": key, "status": status}
    if kind == "mcp_tool_call_end":
        outcome = mapping(event.get("result"))
        result, error = mapping(outcome.get("Ok")), {"message": outcome.get("Err")}
        status = "completed" if "Ok" in outcome and not result.get("isError") else "failed"
        told = {"id": key, "result": result, "error": error, "status": status}
        return {**mapping(event.get("invocation")), "type": "McpToolCall", **told}
    return None


def _is_own(call: CodexCall, name: str) -> bool:
    """An MCP server's tool may have any name."""
    return call.name == name and call.namespace in ("", "functions")
