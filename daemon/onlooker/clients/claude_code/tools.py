"""Claude Code's tools, and what a result says beside its text."""

import posixpath
import re
import shlex
from typing import Any, Literal

from onlooker.clients.calls import FAILURES, UNKNOWN_FORM, Kind, Result, argument, ended_with, kinds
from onlooker.clients.calls import replacement_in as replacement
from onlooker.clients.claims import Edit, NewContent
from onlooker.protocols.json_documents import Document, mapping, mappings, string
from onlooker.protocols.models.messages import text_of

_KINDS = kinds(
    command="Bash Monitor",
    read="Read",
    write="Write",
    edit="Edit MultiEdit",
    cell="NotebookEdit",
    grep="Grep",
    glob="Glob",
    fetch="WebFetch",
    other="""Agent AskUserQuestion EnterPlanMode ExitPlanMode SendMessage Skill Task TaskCreate
    TaskGet TaskList TaskOutput TaskStop TaskUpdate TodoWrite ToolSearch WebSearch""",
)
_NEVER_STARTED = re.compile(r"<tool_use_error>(?!Cancelled|Sibling)|Permission to use .* denied")
_EXIT = re.compile(r"(?:Error: )?Exit code (\d{1,3})(?:\n|\Z)")
_IN_BACKGROUND = re.compile(r"(?m)^(Command|MCP tool) [^\n]{0,200}background")
_UNCHANGED = re.compile(r"(?:<system-reminder>)?(?:File unchanged since|Wasted call)[^\n]*")
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n(?:[^\n]*\n)*?\s*\1$", re.MULTILINE)
# For these, status 1 means "nothing found" or "different", and the client reports a success.
_ONE_IS_FINE = re.compile(
    r"(?:[efz]?grep|rg|find|diff|cmp|test|\[\[?|which|pgrep|git (?:.* )?(?:grep|diff))(?: |\Z)"
)


def kind_of(name: str) -> Kind:
    return "mcp" if name.startswith("mcp__") else _KINDS.get(name, "unknown")


def result_of(name: str, given: Document, block: Document, record: Document) -> Result:
    """`record` has `toolUseResult`, which says much the same as the block. Both are checked."""
    text, kind = text_of(block.get("content")), kind_of(name)
    copy = record.get("toolUseResult", record.get("tool_use_result"))
    details, failed = mapping(copy), bool(block.get("is_error"))
    if failed and (_is_denial(record, block.get("tool_use_id")) or _NEVER_STARTED.match(text)):
        return Result("refused", text)
    state: Literal["done", "failed"] = "failed" if failed else "done"
    if kind == "command":
        fields = _command(string(argument(given, "command")), text, failed, copy)
        return Result(state, text, **{} if name == "Monitor" and not failed else fields)
    if kind == "read":
        return _read(state, text, details, mappings(block.get("content")))
    if kind in ("write", "edit", "cell"):
        reports: list[Edit] = [(replacement(details),)] * ("newString" in details)
        reports += [NewContent(text) for text in [details.get("content")] if isinstance(text, str)]
        before = string(details.get("originalFile") or details.get("original_file")) or None
        path = string(argument(given, "path")).strip()  # as the client does
        return Result(state, text, reports=tuple(reports), more={"before": before, "path": path})
    if kind == "fetch":  # the text is a second model's summary
        statuses = [details["code"]] if "code" in details else None
        more = {"statuses": statuses, "size": details.get("bytes"), "may_be_cached": True}
        return Result(state, text, more=more)
    names = details.get("filenames")
    listed = "\n".join(map(string, names)) if isinstance(names, list) else ""
    outputs = (text, *filter(None, [text_of(copy) or string(details.get("content")) or listed]))
    meta = mapping(record.get("mcpMeta"))
    more = {"structured": meta.get("structuredContent"), "meta": mapping(meta.get("_meta"))}
    is_partial = bool(_IN_BACKGROUND.match(text) or details.get("appliedLimit"))
    return Result(state, text, outputs, is_partial=is_partial, more=more)


def _read(
    state: Literal["done", "failed"], text: str, details: Document, blocks: list[Document]
) -> Result:
    if _UNCHANGED.fullmatch(text) and details.get("type") in (None, "file_unchanged"):
        return Result(state, text, more={"cached": True})
    is_media = any(block.get("type") != "text" for block in blocks)
    if (is_media and "<cell id=" not in text) or details.get("type") in ("image", "pdf", "parts"):
        return Result(state, text)  # encoded anew
    file = mapping(details.get("file"))
    more = {"first_line": file["startLine"]} if type(file.get("startLine")) is int else {}
    return Result(state, text, (text, *filter(None, [string(file.get("content"))])), more=more)


def _command(script: str, text: str, failed: bool, copy: object) -> dict[str, Any]:
    details, stated = mapping(copy), _EXIT.match(text)
    if details.get("isImage") or (failed and text.startswith("Unable to resize im")):
        return ended_with(0)
    if failed and stated:
        copies = [_EXIT.sub("", each, count=1) for each in (text, copy) if isinstance(each, str)]
        return {"outputs": tuple(copies), **ended_with(int(stated[1]))}
    if failed:
        more = {"certain": False, "doubt": UNKNOWN_FORM}
        return {"statuses": FAILURES, "ending": "a failure", "more": more}
    outputs: tuple[str, ...] = (text,)
    if "stdout" in details and not text.startswith("<persisted-output>"):
        outputs += (f"{string(details['stdout'])}\n{string(details.get('stderr'))}",)
    if _IN_BACKGROUND.search(text[-2000:]) and details.get("backgroundTaskId", not details):
        return {"outputs": outputs, "is_partial": True}
    if details.get("interrupted"):
        return {"outputs": outputs, "statuses": FAILURES, "ending": "an interruption"}
    statuses = {0, 1} if _ONE_IS_FINE.match(_last_command(script)) else {0}
    return {"outputs": outputs, "statuses": statuses, "ending": "success"}


def _last_command(script: str) -> str:
    script = _HEREDOC.sub(r"\2", script.replace("\\\n", " ")).replace("&>", " >")
    for _ in range(4):
        script = re.sub(r"[$<]\([^()]*\)|`[^`]*`", "x", script)
    lexer = shlex.shlex(script.strip().rstrip(";"), posix=True, punctuation_chars="|&;\n")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    words: list[str] = []
    try:
        for word in lexer:
            if word and not word.strip("|&;\n") and not (words and words[-1].endswith(">")):
                words = []
            elif words or not re.match(r"\w+=", word):
                words.append(word if words else posixpath.basename(word))
    except ValueError:
        return ""
    return " ".join(words)


def _is_denial(record: Document, key: object) -> bool:
    own = [note for note in mappings(record.get("tool_result_meta")) if note.get("id") == key]
    decisions = [record.get("permissionDecision"), *(n.get("permission_decision") for n in own)]
    rejected = any(mapping(decision).get("decision") == "reject" for decision in decisions)
    return rejected or bool(record.get("toolDenialKind"))
