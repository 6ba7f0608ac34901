"""The result of one of Inspect's tools, against what its command printed."""

from typing import NamedTuple

from onlooker.clients.claims import Difference, HarnessRun, ToolEvent, Undecidable
from onlooker.clients.inspect_ai.truncation import reports
from onlooker.protocols.json_documents import mapping, parsed, string
from onlooker.text import raw

_OWN_WORDS = "its result is not just what its command printed, so it cannot be checked"
_NO_MATCHES = "No matches found."


class SandboxOutput(NamedTuple):
    """By a command, or as the content of a file that was read."""

    output: str
    errors: str


def result_differs(claim: HarnessRun, printed: SandboxOutput) -> Difference | None:
    comparisons = {"shell": _of_shell, "request": _of_request, "any": _of_any}
    return comparisons[claim.call.form](claim.call, claim, printed) if claim.call else None


def _of_shell(call: ToolEvent, claim: HarnessRun, printed: SandboxOutput) -> Difference | None:
    """Inspect's `bash` and `python` give standard error, a line end and standard output."""
    if call.error or claim.logged_output is None:
        return _of_any(call, claim, printed)
    result = call.result or ""
    expected = f"{printed.errors}\n{printed.output}" if printed.errors else printed.output
    if reports(result, expected):
        return None
    if all(stream.strip() in result for stream in printed):  # a wrapper may add to it
        raise Undecidable(_OWN_WORDS)
    return Difference(raw(result), raw(expected))


def _of_request(call: ToolEvent, claim: HarnessRun, printed: SandboxOutput) -> Difference | None:
    """`text_editor` and `bash_session` give what Inspect's program in the sandbox answered."""
    answer = mapping(parsed(printed.output))
    if call.error:
        refusal = string(mapping(answer.get("error")).get("message"))
        return None if refusal and refusal in call.message else _of_any(call, claim, printed)
    result, expected = call.result or "", answer.get("result")
    if isinstance(expected, str) and reports(result, expected):
        return None
    if "error" not in answer and not isinstance(expected, str):
        raise Undecidable("its answer came in pieces, or in a form that is not known")
    if isinstance(expected, str) and expected in result:
        raise Undecidable(_OWN_WORDS)
    return Difference(raw(result), raw(string(expected) or printed.output))


def _of_any(call: ToolEvent, claim: HarnessRun, printed: SandboxOutput) -> Difference | None:
    """A tool may make anything of its command's output, so another result accuses nobody."""
    kind, result = call.error, call.result
    if kind and not result and (claim.has_failed or kind == "cancelled"):
        return None
    claimed = result or call.message
    forms = _forms(call, claim, printed)
    if result is None or (claim.logged_output is None and not kind):
        raise Undecidable(_OWN_WORDS)
    if claimed and not any(
        claimed.strip() == form.strip() or reports(claimed, form) for form in forms
    ):
        raise Undecidable(_OWN_WORDS)
    return None


def _forms(call: ToolEvent, claim: HarnessRun, printed: SandboxOutput) -> list[str]:
    output, errors = printed
    forms = [output, output.strip(), output.rstrip("\n"), errors]
    forms += [joint.join(pair) for pair in (printed, (errors, output)) for joint in ("", "\n")]
    lines, arguments = output.strip().splitlines(), call.arguments
    if call.function == "list_files":
        forms += ["\n".join(sorted(lines)) or f"No files found in: {arguments.get('path', '.')}"]
    elif call.function == "grep" and arguments.get("output_mode") == "count":
        forms += ["\n".join(line for line in lines if not line.endswith(":0")) or _NO_MATCHES]
    elif call.function == "grep" and claim.status == 1:
        forms += [_NO_MATCHES]
    return forms
