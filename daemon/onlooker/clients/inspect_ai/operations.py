"""An operation on the sandbox, as claims about the programs that carried it out."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from onlooker.clients.claims import Claim, Difference, HarnessRun, Undecidable, UnknownCall
from onlooker.clients.generic.reading import statuses_of
from onlooker.clients.inspect_ai import texts
from onlooker.clients.inspect_ai.transcript import Entry, Operation
from onlooker.observed.entities import Image
from onlooker.text import printable, raw

_TIMEOUT = re.compile(rb"/usr/bin/timeout\0-k\0\d+s\0[\d.]+s")
_WRAPPER_WORDS = 4
_NOT_STARTED = re.compile(
    r"OCI runtime exec failed|unable to find (user|group) |Error response from daemon"
    r'|Cannot connect to the Docker daemon|service "[^"]*" is not running'
)


class Printed(NamedTuple):
    """By a command, or as the content of a file that was read."""

    output: str
    errors: str


Check = Callable[[Printed], Difference | None]


@dataclass(frozen=True)
class Account:
    """What a tool call, or the lack of one, adds to an operation's own event."""

    tool: str
    subject: str = ""
    check: Check | None = None
    input: str | None = None
    """In full, where the event has only its start."""
    vet: Callable[[bytes], None] | None = None
    """Is given the input that the command read, and may raise Undecidable."""
    doubt: str = ""
    by_harness: Callable[[Image], bool] | None = None


def claims_for(operation: Operation, account: Account, in_docker: bool) -> Iterator[Claim]:
    entry, note = operation.entry, operation.note
    action, path = entry.text("action"), entry.text("file")
    head: dict[str, Any] = {"id": f"line {entry.line}", "tool": account.tool, "line": entry.line}
    if name := note.text("sandbox"):
        why = f"it went to the sandbox {printable(name, 80)}, and only the default one is recorded"
        yield UnknownCall(why=why, **head)
        return
    if note.record.get("is_script"):
        yield UnknownCall(why="its command was one string, and not a list of words", **head)
        return
    head |= {"certain": operation.event is not None, "by_harness": account.by_harness}
    compare = partial(_compare, operation, account, in_docker)
    if action == "exec":
        head["certain"] &= not (
            in_docker and entry.status and _NOT_STARTED.search(entry.text("output"))
        )
        fed = partial(_was_fed, operation, account)
        yield _run(entry, account.subject or entry.text("cmd"), compare, fed, head)
    elif action == "read_file" and in_docker:
        fits = partial(_archives, raw(note.text("path") or path))
        yield HarnessRun(script=f"read {path}", fits=fits, folders=("/",), compare=compare, **head)
    elif action not in ("read_file", "write_file") or (note.line and not note.steps):
        if not note.text("raised"):
            yield UnknownCall(why="no recorded program carried it out", **head)
    else:
        *first, last = note.steps or [entry]
        for number, step in enumerate(first):
            own = head | {"id": f"line {entry.line} step {number}"}
            yield _run(step, f"prepare to write {path}", None, lambda data, whole: True, own)
        fed = partial(_was_fed, operation, account)
        yield _run(last, f"{action.removesuffix('_file')} {path}", compare, fed, head)


def _run(
    entry: Entry,
    subject: str,
    compare: Callable[[bytes, bytes], Difference | None] | None,
    was_fed: Callable[[bytes, bool], bool],
    head: dict[str, Any],
) -> HarnessRun:
    return HarnessRun(
        script=subject,
        fits=partial(was_started_as, list(map(raw, entry.argv))),
        folders=(entry.cwd,),
        statuses=None if entry.status is None or not entry.line else statuses_of(entry.status),
        ending=f"exit code {entry.status}",
        compare=compare,
        was_fed=was_fed,
        **head,
    )


def was_started_as(argv: list[bytes], image: Image) -> bool:
    if not (argv and image.whole):
        return False
    if list(image.argv) == argv or list(unwrapped(image.argv)) == argv:
        return True
    # The kernel puts a script's interpreter ahead of it.
    start = len(image.argv) - len(argv)
    is_script = start > 0 and image.argv[start] == image.asked
    is_named = posixpath.basename(image.asked) == posixpath.basename(argv[0])
    return is_script and is_named and list(image.argv[start + 1 :]) == argv[1:]


def unwrapped(argv: tuple[bytes, ...]) -> tuple[bytes, ...]:
    """Without the program by which Docker's sandbox keeps a time limit."""
    is_wrapped = _TIMEOUT.fullmatch(b"\0".join(argv[:_WRAPPER_WORDS]))
    return argv[_WRAPPER_WORDS:] if is_wrapped else argv


def _archives(path: bytes, image: Image) -> bool:
    return image.argv[-6:-4] == (b"tar", b"-chf") and image.argv[-1] == path


def _was_fed(operation: Operation, account: Account, data: bytes, whole: bool) -> bool:
    if (given := account.input) is not None:
        return data == raw(given) if whole else raw(given).startswith(data)
    if operation.event and not texts.shows_input(operation.event.text("input"), data, whole):
        return False
    if account.vet and operation.event:
        account.vet(data)
    return True


def _compare(
    operation: Operation, account: Account, in_docker: bool, output: bytes, errors: bytes
) -> Difference | None:
    event, action = operation.event, operation.entry.text("action")
    if action == "read_file" and in_docker and event:
        output, errors = texts.unpacked(output), b""
    printed = Printed(texts.decoded(output), texts.decoded(errors))
    shown, difference = event.text("output") if event else "", None
    if event and action == "read_file" and not texts.shows_bytes(shown, output):
        difference = Difference(raw(shown), output)
    elif event and action == "exec":
        streams = texts.error_streams(shown, printed.errors, in_docker)
        joined = [f"{each}\n\n{printed.output}" if each else printed.output for each in streams]
        fitting = [e for e, text in zip(streams, joined, strict=True) if texts.shows(shown, text)]
        difference = None if fitting else Difference(raw(shown), raw(joined[0]))
        printed = printed._replace(errors=fitting[0] if fitting else "")
    difference = difference or (account.check(printed) if account.check else None)
    limit = operation.note.record.get("limit")
    if difference and isinstance(limit, int) and max(len(output), len(errors)) > limit:
        raise Undecidable("its output was over the sandbox's limit, and lost its start")
    if account.doubt and not difference:
        raise Undecidable(account.doubt)
    return difference
