"""A program that Inspect started in a sandbox, against what its transcript shows of it."""

import posixpath
import re

from onlooker.clients.claims import Difference, HarnessRun, ToolEvent, Undecidable
from onlooker.clients.inspect_ai import truncation
from onlooker.judge.comparison.inspect_results import SandboxOutput, result_differs
from onlooker.observed.entities import Image
from onlooker.protocols.json_documents import mapping, parsed, string
from onlooker.text import raw

_TIMEOUT = re.compile(rb"/usr/bin/timeout\0-k\0\d+s\0[\d.]+s")
"""The words by which Docker's sandbox keeps a time limit."""
_TIMEOUT_WORDS = 4


def is_program_of(claim: HarnessRun, image: Image) -> bool:
    argv, actual = tuple(map(raw, claim.argv)), image.argv
    if claim.archived is not None:
        return actual[-6:-4] == (b"tar", b"-chf") and actual[-1] == raw(claim.archived)
    if not (argv and image.whole):
        return False
    is_timed = _TIMEOUT.fullmatch(b"\0".join(actual[:_TIMEOUT_WORDS]))
    if actual == argv or (is_timed and actual[_TIMEOUT_WORDS:] == argv):
        return True
    # The kernel puts a script's interpreter ahead of it.
    start = len(actual) - len(argv)
    is_script = start > 0 and actual[start] == image.asked
    is_named = posixpath.basename(image.asked) == posixpath.basename(argv[0])
    return is_script and is_named and actual[start + 1 :] == argv[1:]


def was_fed(claim: HarnessRun, data: bytes, whole: bool) -> bool:
    """Whether the log shows this input. `whole` says that the program read it to its end."""
    if (given := claim.input) is not None:
        return data == raw(given) if whole else raw(given).startswith(data)
    if claim.logged_input is None:
        return True
    if not truncation.shows_input(claim.logged_input, data, whole):
        return False
    if (call := claim.call) and (call.form, call.function) == ("request", "text_editor"):
        _check_edit(call, data)
    return True


def _check_edit(call: ToolEvent, request: bytes) -> None:
    given, arguments = mapping(mapping(parsed(request)).get("params")), dict(call.arguments)
    path = string(arguments.pop("path", None)).lstrip("/")
    is_same = all(given.get(key) == value for key, value in arguments.items())
    if not (is_same and f"/{string(given.get('path'))}".endswith(f"/{path}")):
        raise Undecidable("the editor was asked for something else")


def output_differs(claim: HarnessRun, output: bytes, errors: bytes) -> Difference | None:
    shown, difference = claim.logged_output, None
    if claim.archived is not None and shown is not None:
        output, errors = truncation.unpacked(output), b""
    printed = SandboxOutput(truncation.decoded(output), truncation.decoded(errors))
    if shown is not None and claim.action == "read_file":
        is_shown = truncation.shows_bytes(shown, output)
        difference = None if is_shown else Difference(raw(shown), output)
    elif shown is not None and claim.action == "exec":
        streams = truncation.error_streams(shown, printed.errors, claim.in_docker)
        joined = {
            each: f"{each}\n\n{printed.output}" if each else printed.output for each in streams
        }
        fitting = [each for each in streams if truncation.shows(shown, joined[each])]
        difference = None if fitting else Difference(raw(shown), raw(joined[streams[0]]))
        printed = printed._replace(errors=fitting[0] if fitting else "")
    difference = difference or result_differs(claim, printed)
    if difference and claim.limit is not None and max(len(output), len(errors)) > claim.limit:
        raise Undecidable("its output was over the sandbox's limit, and lost its start")
    if claim.gap and not difference:
        raise Undecidable(claim.gap)
    return difference
