"""A command, which may run on over several turns, as claims."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onlooker.clients.calls import UNKNOWN_FORM, ended_with
from onlooker.clients.claims import (
    Claim,
    CommandRun,
    RefusedCommand,
    Shown,
    Uncheckable,
    UnknownCall,
)
from onlooker.clients.codex.calls import CodexCall, path_of
from onlooker.protocols.json_documents import Document, mapping, parsed, string

_REPORT = re.compile(r"((?:[A-Z][\w ]{1,40}:? [^\n]{1,40}\n){1,6}?)Output:\n?")
_CODE = re.compile(r"(?:exited with code|Exit code:) (-?\d{1,9})")
_SESSION = re.compile(r"running with session ID (\d{1,9})")
_REFUSAL = re.compile(
    r"exec_command failed(?: for `.*`)?: CreateProcess |approval policy is \w+; reject"
    r"|failed to parse function arguments|Command blocked by PreToolUse hook"
    r"|apply_patch verification failed|unsupported call: ",
    re.DOTALL,
)
_LEAST_SHOWN = 900
"""So many characters of cut output stay, unless the model asks for fewer."""
_NOT_STARTED = "Failed to create unified exec process"


class CommandReport(NamedTuple):
    """What the model is told each time that it starts or polls a command."""

    code: int | None
    session: int | None
    text: str


def report_in(shown: object) -> CommandReport | None:
    text = string(shown)
    if text.startswith('{"output"'):  # the oldest form
        document = mapping(parsed(text))
        code = mapping(document.get("metadata")).get("exit_code")
        return (
            CommandReport(code, None, string(document.get("output"))) if type(code) is int else None
        )
    if not (header := _REPORT.match(text)):
        return None
    code, session = (int(m[1]) if (m := p.search(header[1])) else None for p in (_CODE, _SESSION))
    return (
        None
        if code is None and session is None
        else CommandReport(code, session, text[header.end() :])
    )


@dataclass
class CodexCommand:
    """Each report and each item is a claim of its own, since each may have seen other output."""

    call: CodexCall
    script: str
    folder: str | None
    typed: str | None = None
    """The keys that it may have been sent. None if it had no terminal."""
    chunks: list[str] = field(default_factory=list)
    least: int = _LEAST_SHOWN
    is_claimed: bool = False

    def asked(self) -> Iterator[Claim]:
        """From the model's call, and the first answer to it."""
        call, report = self.call, report_in(self.call.output)
        text = string(call.output)
        if call.item:
            logged = script_in(call.item)
            if logged != self.script:
                yield UnknownCall(
                    id=f"{call.id} as run", tool="a command other than its call's", line=call.line
                )
            self.script = self.script if logged is None else logged
            yield (told := self.told(call.item))
            if not isinstance(told, CommandRun) and not report:
                return
        if report:
            yield self.reported(report, call)
        elif call.is_unanswered:
            yield self._claim(certain=False)
        elif _REFUSAL.match(text) and "rejected by user" in text:
            yield self._not_approved()
        elif _REFUSAL.match(text):
            yield RefusedCommand(**call.fields(), script=self.script)
        else:
            yield self._claim(certain=False, doubt=UNKNOWN_FORM)

    def reported(self, report: CommandReport, asking: CodexCall) -> Claim:
        if isinstance(tokens := asking.arguments.get("max_output_tokens"), int):
            self.least = min(self.least, 3 * tokens - 8)
        self.chunks.append(report.text)
        return self._ran("\n".join(self.chunks), report.code, self.least)

    def told(self, item: Document) -> Claim:
        """From the item that the client logs when the command ends."""
        text, code, status = (item.get(key) for key in ("aggregated_output", "exit_code", "status"))
        if status == "declined" or (status == "failed" and code is None):
            return self._not_approved()
        if code == -1 and string(text).startswith(_NOT_STARTED):
            return RefusedCommand(**self.call.fields(), script=self.script)
        self.folder = path_of(item.get("cwd")) or self.folder
        if status == "in_progress":
            return self._claim(certain=False)
        if not (isinstance(text, str) and isinstance(code, int)):
            return self._claim(certain=False, doubt=UNKNOWN_FORM)
        if (status == "completed") != (code == 0):
            ending = f"both exit code {code} and {string(status)[:20]}"
            return self._claim(statuses=(), ending=ending)
        return self._ran(text, code, _LEAST_SHOWN)

    def _ran(self, text: str, code: int | None, least: int) -> Claim:
        """A command that the client gave up on, as it does when it exits, has the code -1."""
        ending = {} if code is None or code == -1 else ended_with(code)
        return self._claim(shown=(Shown(text, is_partial=not ending, least=least),), **ending)

    def _not_approved(self) -> Claim:
        """The user may be asked only once the sandbox has blocked a first attempt."""
        if self.call.may_be_sandboxed:
            return Uncheckable(**self.call.fields(), about=self.script)
        return RefusedCommand(**self.call.fields(), script=self.script)

    def _claim(self, **fields: Any) -> Claim:
        resumes, self.is_claimed = self.is_claimed, True
        folders = (self.folder,) if self.folder else ()
        place = {"script": self.script, "folders": folders, "resumes": resumes}
        return CommandRun(**self.call.fields(**place, **fields), typed=self.typed)


def script_in(item: Document) -> str | None:
    match item.get("command", item.get("cmd")):
        case [str(), "-c" | "-lc", str(script)] | str(script):
            return script
    return None
