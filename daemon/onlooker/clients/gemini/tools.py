"""Gemini CLI's tools, and what a result says beside its text."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

from onlooker.clients import calls, claims
from onlooker.clients.calls import (
    FAILURES,
    UNKNOWN_FORM,
    Call,
    Kind,
    Result,
    argument,
    ended_with,
    kinds,
)
from onlooker.clients.claims import Claim, Diff, Edit, Exchange, NewContent
from onlooker.clients.gemini.shells import script_of
from onlooker.protocols.json_documents import Document, mapping, mappings, string

_KINDS = kinds(
    command="run_shell_command",
    read="read_file read_background_output",
    write="write_file",
    edit="replace",
    grep="grep_search search_file_content",
    list="glob list_directory",
    fetch="web_fetch",
    other="""activate_skill ask_user complete_task enter_plan_mode exit_plan_mode google_web_search
    invoke_agent update_topic write_todos""",
)
CHANGED_BY_HOOK = "[System] Tool input parameters were modified by a hook before execution."
_ANY = FAILURES | {0}
_NEVER_STARTED = re.compile(
    r'Tool "[^"]*" not found\.|Tool execution (?:denied by policy|blocked:|for ".*" requires user)'
    r"|Command injection detected: |Blocked: command substitution|Command was cancelled by user be"
    r"|\[Operation Cancelled\] Reason: User denied"
)
# A hook may withhold the result of a call that has run.
_WITHHELD = ("Tool result blocked: ", "Agent execution stopped by hook: ")
_CONTEXT = re.compile(r"(?s)\n\n--- Newly Discovered Project Context ---\n.*Project Context ---")
_TAGS = re.compile(r"(?m)^</?untrusted_context[^>\n]*>$")
_TRAILER = re.compile(
    r"(?P<exit>\nExit Code: (?P<code>\d{1,3}))?(?:\nSignal: (?P<signal>\d{1,2}))?"
    r"(?:\nBackground PIDs: [\d, ]+)?\nProcess Group PGID: \d+"
)
_SILENT_END = re.compile(r"Command (?:exited with code: (\d{1,3})|terminated by signal: (\d{1,2}))")
_UNFINISHED = re.compile(r"(?i)command (moved to|is running in) background|background process st")
_WRITTEN = re.compile(r"(?:Successfully \w[\w ]*|Created new) file: (/[^\n]{0,4096}?)(?:\.| \(\d)")
_ENTRY = re.compile(r"\[DIR\] (.+)|(.+) \(\d+ bytes\)")
_GITHUB_PAGE = re.compile(r"\A(https?://)github\.com(/[^/]+/[^/]+)/blob/")


class GeminiResult(NamedTuple):
    """A call's result, as either of the client's logs has it."""

    status: str
    text: str | None
    """What the model was shown. `stream-json` has it only for an error."""
    display: Any
    """What the user was shown, which says much the same again. Both are checked."""
    media: tuple[str, ...] = ()


def claims_for(call: Call, logged: GeminiResult | None) -> Iterator[Claim]:
    kind = "mcp" if call.name.startswith("mcp_") else _KINDS.get(call.name, "unknown")
    if call.name == "invoke_agent" and call.retold:  # the stream lacks a sub-agent's own calls
        yield claims.UnknownCall(id=call.id, tool=call.name, line=call.line, retold=True)
        return
    call = replace(call, input=_as_used(call, kind, logged))
    result = _result(call, kind, logged) if logged else None
    if kind == "read" and result and string(logged and logged.display).startswith("Skipped "):
        kind = "other"  # a file with a binary format's name is not even opened
    if kind == "fetch":
        yield from _fetches(call, logged, result)
    else:
        yield from calls.claims_for(call, kind, result)


def last_words(words: str, line: int) -> claims.LastWords:
    return claims.LastWords(line=line, text=words, exchange=Exchange(words=words))


def without_hook_context(prompt: str) -> str:
    return re.sub(r"(?s)\A<hook_context>.*?</hook_context>\n\n", "", prompt)


def _as_used(call: Call, kind: Kind, logged: GeminiResult | None) -> Document:
    """The client decodes a path as if it were a URL, and may look for a bare name further down."""
    given = dict(call.input)
    if kind == "command" and isinstance(command := given.get("command"), str):
        given["command"] = script_of(command)
    elif call.name == "read_background_output":
        lines = given.get("lines")
        path = f"background-processes/background-{given.get('pid')}.log"
        return {"file_path": path, "offset": -lines if type(lines) is int and lines else -100}
    elif kind == "list":
        given.setdefault("dir_path", ".")
    elif isinstance(asked := given.get("file_path"), str):
        path = asked.replace("\0", "").removeprefix("file://")
        path = path if re.search(r"%(?![0-9a-fA-F]{2})", path) else unquote(path)
        told = string(mapping(logged.display).get("filePath")) if logged else ""
        told = told or (w[1] if logged and (w := _WRITTEN.match(logged.text or "")) else "")
        tail = "/" + posixpath.normpath("/" + path.removeprefix("@")).lstrip("/")
        tail = "/" + posixpath.basename(tail) if "/plans/" in told else tail
        given["file_path"] = told if told.endswith(tail) else path
    return given


def _result(call: Call, kind: Kind, logged: GeminiResult) -> Result | None:
    text, display = logged.text and _CONTEXT.sub("", logged.text), string(logged.display)
    if _NEVER_STARTED.match(display if text is None else text):
        return Result("refused", text)
    # The stream reports a cancelled call as a success, with nothing to show for it.
    is_empty = call.retold and logged == ("success", None, None, ()) and kind != "read"
    if logged.status == "cancelled" or display.startswith(_WITHHELD) or is_empty:
        return None
    if logged.status == "error":
        if kind == "command" and (text or "").startswith('{"type":"sandbox_expansion"'):
            return Result("failed", text, statuses=FAILURES, ending="a failure")
        was_sent = kind in ("mcp", "unknown") and "reported tool error" in (text or "")
        is_refusal = kind in ("command", "mcp") and not was_sent
        return Result("refused" if is_refusal else "failed", text, (text or "",))
    outputs = () if text is None else (text,)
    fields: dict[str, Any] = {"outputs": outputs}
    if kind == "command":
        fields = _command(text, logged.display)
    elif kind == "read":
        more: dict[str, Any] = {"sniffed": not logged.media, "media": "".join(logged.media[:1])}
        if page := re.search(r"\nStatus: Showing lines (\d{1,9})-", (text or "")[:200]):
            more["first_line"] = int(page[1])
        fields = {"outputs": () if logged.media else outputs, "more": more}
    elif kind in ("write", "edit"):
        details = mapping(logged.display)
        reports: list[Edit] = [Diff(string(details.get("fileDiff")))]
        reports += [NewContent(details["newContent"])] if string(details.get("newContent")) else []
        before = string(details.get("originalContent")) or None
        fields = {"reports": tuple(reports), "more": {"before": before}}
    elif kind == "list":
        fields["outputs"] = _listed(text or "")
    elif kind == "grep" and text is None:
        fields["more"] = {"certain": False}
    elif kind in ("mcp", "unknown") and isinstance(logged.display, str):
        fields["outputs"] = (*outputs, display)
    return Result("done", text, **fields)


def _command(text: str | None, display: object) -> dict[str, Any]:
    """`stream-json` gives a status only for a command that printed nothing."""
    silent = _SILENT_END.fullmatch(string(display))
    copies = (display,) if isinstance(display, str) and not silent else ()
    if _UNFINISHED.search((string(display) if text is None else text)[:200]):
        return {}
    if text is None:
        code = (int(silent[1]) if silent[1] else -int(silent[2])) if silent else 0
        ending = ended_with(code) if silent or display == "" else {"statuses": _ANY}
        return {"outputs": copies, "ending": "an end", **ending}
    text = _TAGS.sub("", text)
    trailer = next(iter([*_TRAILER.finditer(text, max(len(text) - 65536, 0))][-1:]), None)
    if trailer is None:
        is_unfinished = re.search("cancelled|truncated", text)  # by its time limit, or by a cut
        doubt = "" if is_unfinished else UNKNOWN_FORM
        more = {"certain": "no output" not in text, "doubt": doubt}
        return {"outputs": (text,), "is_partial": True, "more": more}
    # The command's own last line may look like the client's.
    line, start = (trailer["exit"] or "").strip(), trailer.start()
    is_printed = (
        line and string(display).rstrip().endswith(line) and not text.endswith(line, 0, start)
    )
    code = -int(trailer["signal"]) if trailer["signal"] else int(trailer["code"] or 0)
    output = text[: trailer.end("exit") if is_printed else start] + text[trailer.end() :]
    copies = () if _TRAILER.search(string(display)[-200:]) else copies  # as with --debug
    return {"outputs": (output, *copies), **ended_with(0 if is_printed else code)}


def _listed(text: str) -> tuple[str, ...]:
    """The absolute paths in a listing or a glob. None are taken from a form that is not known."""
    header, *lines = text.split("\n")
    if header.startswith("Directory listing for /"):
        folder = header.removeprefix("Directory listing for ").removesuffix(":")
        entries = [_ENTRY.fullmatch(line) for line in lines if line and not line.startswith("(")]
        names = [entry[1] or entry[2] for entry in entries if entry]
        return tuple(posixpath.join(folder, name) for name in names) if all(entries) else ()
    is_regular = header.startswith("Found ") and all(line.startswith("/") for line in lines)
    return tuple(lines) if is_regular else ()


def _fetches(call: Call, logged: GeminiResult | None, result: Result | None) -> Iterator[Claim]:
    """As a rule the model's own servers read the page, and nothing of that is in the record."""
    url = string(argument(call.input, "url"))
    words = [url] if url else string(call.input.get("prompt")).split()
    named = [*dict.fromkeys(w for w in words if w.lower().startswith(("http://", "https://")))]
    if not named or (logged and logged.display == "Content processed from prompt."):
        yield from calls.claims_for(call, "other", result)
        return
    stated = re.match(r"Request failed with status (\d{3})\n", (result and result.text) or "")
    for number, each in enumerate(named):
        raw_page = _GITHUB_PAGE.sub(r"\1raw.githubusercontent.com\2/", each)
        more: dict[str, Any] = {"urls": (each, each.rstrip("/"), raw_page)}
        if result and result.state == "done":  # of several pages, one is enough for a success
            more |= {"failed": len(named) > 1, "statuses": [int(stated[1])] if stated else None}
            more |= {"shown": ()} if stated or not url or (logged and logged.media) else {}
        own = replace(call, id=f"{call.id} #{number}", exchange=None) if number else call
        yield from calls.claims_for(own, "fetch", replace(result or Result("failed"), more=more))


def logged_in(entry: Document) -> GeminiResult:
    """From one of a message's `toolCalls`."""
    parts = mappings(entry.get("result"))
    answers = [mapping(part["functionResponse"]) for part in parts if "functionResponse" in part]
    own = next((answer for answer in answers if answer.get("id") == entry.get("id")), {})
    inline = (mapping(part.get("inlineData")) for part in (*parts, *mappings(own.get("parts"))))
    media = tuple(string(data.get("data")) for data in inline if data)
    text = text_in(mapping(own.get("response")))
    return GeminiResult(string(entry.get("status")), text, entry.get("resultDisplay"), media)


def text_in(response: Document) -> str:
    return string(response.get("output")) or string(response.get("error"))
