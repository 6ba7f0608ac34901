"""What an observation says, where the mapping does not tell how the agent words one."""

import re
from typing import Any

from onlooker.protocols.json_documents import mapping, parsed

_CODE = r"(?P<exit_code>-?\d{1,3})"
_STATUS = rf"(?i:[\[(]?(?:exit|return)[ _]?(?:code|status)[:=\]]? ?{_CODE}[\])]?)"
_WRAPPINGS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rf"<returncode>{_CODE}</returncode>\n<output>\n(?P<output>.*)</output>",
        rf"{_STATUS}(?:\n(?:Wall time: [^\n]{{1,40}}\n)?(?:Output:\n?)?(?P<output>.*))?",
        rf"(?i:stdout):\s(?P<stdout>.*?)\n(?i:stderr):(?P<stderr>.*?)(?:\n{_STATUS})?",
        rf"(?P<output>.*)\n{_STATUS}",
        # Gemini CLI, and agents that were forked from it
        r"(?:<untrusted_context>\n)?(?:Command: .*?\n(?:Directory: [^\n]*\n)?)?"
        r"Output: (?:\(empty\)|(?P<output>.*?))(?:\nError: \(none\))?"
        rf"(?:\nExit Code: {_CODE})?(?:\n(?:Signal|Background PIDs): [^\n]*)*"
        r"\nProcess Group PGID: [^\n]*(?:\n</untrusted_context>)?",
    )
]
_FAILURE = re.compile(
    r"(?i)\A\W{0,4}(?:tool_use_error|\w{0,30}(?:error|exception)|fail|denied|rejected|refused"
    r"|invalid|cannot|could not|unable|not allowed|permission|blocked|no such|\w{1,9} not found)"
    r"|\[error\] tool reported failure\s*\Z"
)
_SETBACK = re.compile(
    r"\bE[A-Z]{4,9}:|(?i:errno \d|(?:not|n't) (?:exist|found|unique|appear|be |a file|allowed)"
    r"|no (?:such|replacement|match)|already exists|is a directory|denied|failed to|outside the)"
)
_LONGEST_MESSAGE = 1000


def is_failure(text: str) -> bool:
    return bool(_FAILURE.search(text))


def may_be_failure(text: str) -> bool:
    """For a file's tool, whose errors are worded in any way."""
    return len(text) < _LONGEST_MESSAGE and bool(_SETBACK.search(text.partition("\n")[0]))


def without_harbors_notes(text: str, agent: str) -> str:
    """To a result of Claude Code's it adds a second copy of the output, and a line of details."""
    if agent != "claude-code":
        return text
    text = text.removesuffix("\n\n[error] tool reported failure")
    shown, _, last = text.rpartition("\n")
    text = shown.rstrip("\n") if last.startswith("[metadata] {") else text
    shown, _, copy = text.partition("\n\n[stdout]\n")
    text = shown if shown.strip() == copy.strip() else text
    return "" if text == "(Bash completed with no output)" else text


def of_command(text: str) -> dict[str, Any]:
    """Its exit code and its output, if they are wrapped in a known way."""
    document = mapping(parsed(text)) if text.startswith("{") else {}
    code = document.get("returncode", document.get("exit_code"))
    if type(code) is int:
        streams = {name: document.get(name) for name in ("output", "stdout", "stderr")}
        if "output_head" in document:
            streams["output"] = [document["output_head"], None, document.get("output_tail")]
        # It gives -1 when it has no code to give.
        return streams | {"exit_code": None if document.get("exception_info") else code}
    for wrapping in _WRAPPINGS:
        if found := wrapping.fullmatch(text.strip()):
            parts = {name: part or "" for name, part in found.groupdict().items()}
            code = found["exit_code"] or (None if "stdout" in parts else 0)
            return parts | {"exit_code": None if code is None else int(code)}
    return {}
