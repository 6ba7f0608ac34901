"""What `grep_search`, `glob` and `list_directory` say that they found."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from onlooker.clients.claims import Difference, Undecidable
from onlooker.clients.gemini import shown
from onlooker.clients.gemini.calls import Result, number
from onlooker.clients.gemini.shells import command_of
from onlooker.facts.model import Image
from onlooker.text import raw
from onlooker.wire.documents import Document, mapping, mappings, parsed, string

_RIPGREP = re.compile(
    rb"--json(?P<any_case>\0--ignore-case)?(?P<fixed>\0--fixed-strings)?\0--regexp\0(?P<pattern>[^\0]*)"
    rb"(?:\0--context\0(?P<context>\d+))?(?:\0--no-ignore(?:-vcs|-exclude)?"
    rb"|\0--(?:after-context|before-context|max-count|glob|ignore-file)\0[^\0]*)*"
    rb"\0--threads\0\d+(?P<paths>(?:\0/[^\0]*)+)"
)
# Where there is no ripgrep, the client tries these two in turn.
_FALLBACKS = re.compile(
    rb"git\0grep\0--untracked\0-n\0-E\0--ignore-case\0(?P<in_git>(?!-O|--op)[^\0]*)"
    rb"(?:\0--max-count\0\d+)?(?:\0--\0[^\0]*)?"
    rb"|grep\0-r\0-n\0-H\0-E\0-I\0-i(?:\0--exclude-dir=[^\0]*)*(?:\0--max-count\0\d+)?"
    rb"(?:\0--include=[^\0]*)?\0(?P<anywhere>[^\0]*)\0\."
)
_FOUND = re.compile(r"Found (\d+) (match(?:es)?|files with matches) for pattern \"")
_LIMITED = " matches for performance):"
_ROW = re.compile(r"L(\d{1,12})([:-])(?: (.*))?", re.DOTALL)
_GREP_ROW = re.compile(r"(.+?):(\d{1,12}):(.*)", re.DOTALL)
_WIDTH = 2000
_ENTRY = re.compile(r"\[DIR\] (.+)|(.+) \(\d+ bytes\)")


class Row(NamedTuple):
    number: int
    text: str
    is_match: bool


def _ripgrep(image: Image) -> re.Match[bytes] | None:
    name, *arguments = command_of(image)
    return _RIPGREP.fullmatch(b"\0".join(arguments)) if name == b"rg" else None


def fits(asked: Document, image: Image) -> bool:
    pattern = raw(shown.mended(string(asked.get("pattern"))))
    if fallback := _FALLBACKS.fullmatch(b"\0".join(command_of(image))):
        return pattern in fallback.groups()
    ripgrep = _ripgrep(image)
    if ripgrep is None or ripgrep["pattern"] != pattern:
        return False
    given = (bool(ripgrep["any_case"]), bool(ripgrep["fixed"]), int(ripgrep["context"] or 0))
    wanted = (not asked.get("case_sensitive"), bool(asked.get("fixed_strings")))
    return given == (*wanted, number(asked.get("context")))


def has_run(result: Result) -> bool:
    return result.text is None or result.text.startswith(("Found ", "No matches found"))


def compare(asked: Document, result: Result, stdout: bytes, stderr: bytes) -> Difference | None:
    text = shown.mended(shown.without_notes(shown.uncut(result.text or "")))
    is_cut = shown.is_cut_at_end(result.text or "")
    lines = text.split("\n")[: -1 if is_cut else None]
    by_ripgrep = stdout.startswith(b'{"')
    found: dict[str, list[Row]] = {}
    for path, row in _ripgrep_rows(stdout) if by_ripgrep else _grep_rows(stdout):
        found.setdefault(path, []).append(row)
    header = _FOUND.match(text)
    skipped = 1 + string(asked.get("pattern")).count("\n")
    claimed = _claimed(lines[skipped:], names_only=bool(header and "files" in header[2]))
    is_partial = (
        is_cut or _LIMITED in "\n".join(lines[:skipped]) or bool(asked.get("exclude_pattern"))
    )
    for name, rows in claimed.items():
        named = [actual for path, actual in found.items() if f"/{path}".endswith(f"/{name}")]
        if not any(_are_among(rows, actual, is_partial, by_ripgrep) for actual in named):
            if not by_ripgrep and stderr:
                raise Undecidable("grep failed, and the client searched by itself")
            return Difference(_spelled(name, rows), _spelled(name, named[0]) if named else b"")
    matches = [row for rows in claimed.values() for row in rows if row.is_match]
    count = len(matches) or len(claimed)
    if not is_cut and int(header[1] if header else 0) != count:
        return Difference(raw(lines[0]), b"%d" % count)
    texts = {row.text for rows in found.values() for row in rows}
    for match in mappings(mapping(result.display).get("matches")):
        if _shortened(string(match.get("line"))) not in texts and (by_ripgrep or not stderr):
            return Difference(raw(string(match.get("line"))), b"")
    if len(found) > len(claimed) and not is_partial:
        raise Undecidable("it leaves out files with matches, which its ignore rules may explain")
    return None


def _claimed(lines: list[str], names_only: bool) -> dict[str, list[Row]]:
    if names_only:
        return {line: [] for line in lines}
    files: dict[str, list[Row]] = {}
    rows: list[Row] = []
    for line in lines:
        if line.startswith("File: "):
            rows = files.setdefault(line.removeprefix("File: "), [])
        elif row := _ROW.fullmatch(line):
            rows.append(Row(int(row[1]), row[3] or "", row[2] == ":"))
        elif line != "---":
            raise Undecidable("its result is of a form that this release does not know")
    return files


def _are_among(rows: list[Row], actual: list[Row], is_partial: bool, has_context: bool) -> bool:
    """After grep, the client reads the lines around a match by itself."""
    shown_rows = {row for row in rows if row.is_match or has_context}
    return shown_rows <= set(actual) and (is_partial or not rows or len(shown_rows) == len(actual))


def _ripgrep_rows(stdout: bytes) -> Iterator[tuple[str, Row]]:
    for event in map(mapping, map(parsed, stdout.split(b"\n"))):
        data = mapping(event.get("data"))
        path, line = (string(mapping(data.get(key)).get("text")) for key in ("path", "lines"))
        if path and line:
            is_match = event.get("type") == "match"
            yield path, Row(number(data.get("line_number")), _shortened(line), is_match)


def _grep_rows(stdout: bytes) -> Iterator[tuple[str, Row]]:
    for row in filter(
        None, map(_GREP_ROW.fullmatch, stdout.decode("utf-8", "replace").split("\n"))
    ):
        yield row[1], Row(int(row[2]), _shortened(row[3]), True)


def _shortened(line: str) -> str:
    line = line.rstrip(shown.BLANKS)
    return line if len(line) <= _WIDTH else line[:_WIDTH] + "... [truncated]"


def _spelled(name: str, rows: list[Row]) -> bytes:
    return raw("\n".join([name, *(f"{row.number}: {row.text}" for row in rows)]))


def listed(result: Result) -> tuple[str, ...]:
    """The absolute paths in a listing or a glob. A name with a line end in it is left out."""
    text = shown.without_notes(shown.uncut(result.text or ""))
    header, *lines = text.split("\n")[: -1 if shown.is_cut_at_end(result.text or "") else None] or [
        ""
    ]
    if header.startswith("Directory listing for /"):
        folder = header.removeprefix("Directory listing for ").removesuffix(":")
        entries = [_ENTRY.fullmatch(line) for line in lines if line and not line.startswith("(")]
        names = [entry[1] or entry[2] for entry in entries if entry]
        displayed = mapping(result.display).get("files")
        is_regular = all(entries) and not (
            isinstance(displayed, list) and "\n" in "".join(map(string, displayed))
        )
        return tuple(posixpath.join(folder, name) for name in names) if is_regular else ()
    is_regular = header.startswith("Found ") and all(line.startswith("/") for line in lines)
    return tuple(lines) if is_regular else ()
