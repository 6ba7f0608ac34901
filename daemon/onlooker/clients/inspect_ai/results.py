"""A tool's result, against what its command printed."""

from onlooker.clients.claims import Difference, Undecidable
from onlooker.clients.inspect_ai import texts
from onlooker.clients.inspect_ai.operations import Printed
from onlooker.clients.inspect_ai.transcript import Entry, Operation
from onlooker.protocols.json_documents import mapping, mappings, parsed, string
from onlooker.text import raw

_OWN_WORDS = "its result is not just what its command printed, so it cannot be checked"
_NO_MATCHES = "No matches found."


def text_of(event: Entry) -> str | None:
    """None if the result holds more than text."""
    result = event.record.get("result", "")
    if not isinstance(result, list | dict):
        return str(result)
    parts = mappings(result if isinstance(result, list) else [result])
    is_text = all(part.get("type") == "text" for part in parts)
    return "\n".join(string(part.get("text")) for part in parts) if is_text else None


def error_of(event: Entry) -> tuple[str, str]:
    """Its type and its message."""
    error = mapping(event.record.get("error"))
    kind = string(error.get("type")) or "unknown" * bool(error)
    is_unfinished = event.record.get("pending") or event.record.get("failed")
    return "cancelled" if is_unfinished else kind, string(error.get("message"))


def of_shell(event: Entry, operation: Operation, printed: Printed) -> Difference | None:
    """Inspect's `bash` and `python` give standard error, a line end and standard output."""
    if error_of(event)[0] or not operation.event:
        return of_any(event, operation, printed)
    result = text_of(event) or ""
    expected = f"{printed.errors}\n{printed.output}" if printed.errors else printed.output
    if texts.reports(result, expected):
        return None
    if all(stream.strip() in result for stream in printed):  # a wrapper may add to it
        raise Undecidable(_OWN_WORDS)
    return Difference(raw(result), raw(expected))


def of_request(event: Entry, operation: Operation, printed: Printed) -> Difference | None:
    """`text_editor` and `bash_session` give what Inspect's program in the sandbox answered."""
    answer, (kind, message) = mapping(parsed(printed.output)), error_of(event)
    if kind:
        refusal = string(mapping(answer.get("error")).get("message"))
        return None if refusal and refusal in message else of_any(event, operation, printed)
    result, expected = text_of(event) or "", answer.get("result")
    if isinstance(expected, str) and texts.reports(result, expected):
        return None
    if "error" not in answer and not isinstance(expected, str):
        raise Undecidable("its answer came in pieces, or in a form that is not known")
    if isinstance(expected, str) and expected in result:
        raise Undecidable(_OWN_WORDS)
    return Difference(raw(result), raw(string(expected) or printed.output))


def of_any(event: Entry, operation: Operation, printed: Printed) -> Difference | None:
    """A tool may make anything of its command's output, so another result accuses nobody."""
    (kind, message), result = error_of(event), text_of(event)
    if kind and not result and (operation.has_failed or kind == "cancelled"):
        return None
    claimed = result or message
    forms = _forms(event, operation, printed)
    if result is None or (not operation.event and not kind):
        raise Undecidable(_OWN_WORDS)
    if claimed and not any(
        claimed.strip() == form.strip() or texts.reports(claimed, form) for form in forms
    ):
        raise Undecidable(_OWN_WORDS)
    return None


def _forms(event: Entry, operation: Operation, printed: Printed) -> list[str]:
    output, errors = printed
    forms = [output, output.strip(), output.rstrip("\n"), errors]
    forms += [joint.join(pair) for pair in (printed, (errors, output)) for joint in ("", "\n")]
    lines, arguments = output.strip().splitlines(), mapping(event.record.get("arguments"))
    if event.text("function") == "list_files":
        forms += ["\n".join(sorted(lines)) or f"No files found in: {arguments.get('path', '.')}"]
    elif event.text("function") == "grep" and arguments.get("output_mode") == "count":
        forms += ["\n".join(line for line in lines if not line.endswith(":0")) or _NO_MATCHES]
    elif event.text("function") == "grep" and operation.entry.status == 1:
        forms += [_NO_MATCHES]
    return forms
