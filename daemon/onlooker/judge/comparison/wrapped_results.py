"""What an agent sent its model as a result, against what was printed, read or answered.

Nothing is known of how the agent wraps a result. So the true lines must be there, in order, with
nothing put between them, and what stands around them must not tell another story.
"""

import html
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz import fuzz, process

from onlooker.clients.claims import Difference, Undecidable
from onlooker.judge.comparison import terminal_screen
from onlooker.judge.comparison.client_notices import squeezed, without_escapes
from onlooker.text import raw

_TOKEN = re.compile(r"[0-9A-Za-z_]+|[!-~]|[^\W_]")
_ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[nrt"'\\/])""")
_LINE_NUMBER = re.compile(r"(?m)^ {0,8}\d{1,9}(?:\t|\u2192|[:|] ?)")
_CUT = re.compile(
    r"(?i)truncat|omit|elid|clipp|too (large|long)|exceed|more lines|\bcut\b|\bsnip|\.\.\.|\u2026"
    r"|redact|hidden|masked|\*\*\*|(?<![a-z])tail\b"
    r"|(first|last|showing|of)\W{0,2}\d[\d,]{0,12}\W{0,2}(lines|char|bytes|tokens)"
)
_BYTES = re.compile(r"[\x80-\xff]+")
_UNDECODED = "\ufffd"
_STILL_RUNNING = re.compile(r"(?i)timed? ?out|still running|background|no new output")
_STATUS = re.compile(
    r"(?i)(?:(?:exit|return)(?:ed)?[ _]?(?:with )?(?:code|status)|exited with)\W{0,4}?(-?\d+)"
)
_TEST_OUTCOME = re.compile(
    r"(?im)\b\d+ (?:passed|passing|failed|failing)\b|^\W*(?:OK|PASS(?:ED)?)\b(?= *\(|\W*$)"
    r"|\b(?:tests?|checks?|build|suite)\b[^.\n]{0,20}\b(?:pass|succe|green)\w*"
)
_TELLING = 8
"""A shorter line may be found by chance."""
_SHORTEST_UNMARKED_CUT = 1000


class Printed(NamedTuple):
    streams: Sequence[str]
    """The output, and then the errors if those went elsewhere."""
    everything: str
    """Those, and whatever else was written to the same places meanwhile."""
    status: int | None = None
    is_partial: bool = False
    on_terminal: bool = False


def unescaped(text: str) -> str:
    """As JSON or a programming language had it within a string."""

    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        plain = {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)
        return chr(int(code[1:], 16)) if len(code) > 1 else plain

    return _ESCAPE.sub(character, text)


def stated_status(result: str, printed: Printed) -> int | None:
    """The exit code that the wrapping gives, if it is not the true one."""
    stated = {int(m[1]) for m in _STATUS.finditer(result) if m[0] not in printed.everything}
    if printed.status is None or not stated - {-1}:
        return None
    # An agent has codes of its own for a command that it stopped, and success is not among them.
    is_unsaid = stated == {0} and not (printed.on_terminal or _STILL_RUNNING.search(result))
    if printed.is_partial and not is_unsaid:
        return None
    return None if printed.status in stated else min(stated)


def states_an_outcome(result: str) -> bool:
    return bool(_STATUS.search(result) or _TEST_OUTCOME.search(unescaped(result)))


def output_differs(result: str, printed: Printed, known: str) -> Difference | None:
    """`known` is what else the result may truly repeat, such as the call itself."""
    doubt = None
    for form in _forms(result):
        for streams in _views(printed):
            try:
                if _shows(form, streams, printed, known):
                    return None
            except Undecidable as reason:
                doubt = reason
    if doubt:
        raise doubt
    if any(_UNDECODED in stream for stream in printed.streams) and _shows_text(result, printed):
        raise Undecidable("its output is not text, and the agent showed it in a way of its own")
    return Difference(raw(result), raw("".join(printed.streams)))


def shows_file(result: str, content: str) -> bool | None:
    """None if it is not the file's text at all. A tool may show any part of a file."""
    lines = _lines(content)
    verdicts: set[bool | None] = set()
    for form in _forms(result):
        found = _found(lines, text := _tokens(form))
        missing = [line for line, at in zip(lines, found, strict=True) if at < 0]
        shown = [line for line in _lines(form) if len(line) > _TELLING]
        is_altered = len(missing) * 2 <= len(lines) and not _CUT.search(form)
        is_altered = is_altered and any(
            process.extractOne(line, missing, scorer=fuzz.ratio, score_cutoff=85)
            for line in shown
            if not any(line in true or true in line for true in lines if len(true) > _TELLING)
        )
        if len(missing) < len(lines):
            verdicts.add(not (is_altered or (not missing and _insertion(lines, found, text, ""))))
    return max(filter(None, verdicts), default=False) if verdicts else None


def alters(result: str, report: str) -> bool:
    """Whether it repeats a report with other words here and there. Any part may be left out."""
    true, told = (
        re.findall(r"[^\W_]+", unescaped(text).lower())[:2000] for text in (report, result)
    )
    steps = SequenceMatcher(None, true, told).get_opcodes()
    kept = [b - a if kind == "equal" else 0 for kind, a, b, _, _ in steps]
    is_copy = sum(kept) >= 0.8 * len(true) and not _CUT.search(result)
    return is_copy and any(
        kind == "replace" and min(before, after) > 1
        for before, (kind, *_), after in zip(kept, steps[1:], kept[2:], strict=False)
    )


def _forms(result: str) -> Iterator[str]:
    plain = unescaped(result)
    decoded = _BYTES.sub(lambda run: run[0].encode("latin-1").decode("utf-8", "replace"), plain)
    forms = (result, plain, unescaped(plain), html.unescape(result), _LINE_NUMBER.sub("", result))
    yield from dict.fromkeys((*forms, decoded))


def _shows_text(result: str, printed: Printed) -> bool:
    """Whether it has the lines that are text, where the output is not binary altogether."""
    lines = [line for stream in printed.streams[:1] for line in stream.split("\n")]
    readable = _lines("\n".join(line for line in lines if _UNDECODED not in line))
    is_binary = any("\0" in line for line in lines)
    return is_binary or any(-1 not in _found(readable, _tokens(form)) for form in _forms(result))


def _views(printed: Printed) -> Iterator[Sequence[str]]:
    """Many agents pass on the output alone, or the errors alone if the command failed."""
    streams = printed.streams
    yield streams
    if any(_UNDECODED in stream for stream in streams):
        yield [stream.replace(_UNDECODED, "") for stream in streams]
    if not all(map(terminal_screen.is_plain, streams)):
        yield [terminal_screen.rendered(stream) for stream in streams]
    if len(streams) > 1:
        yield streams[:1]
        if printed.status != 0 and streams[1].strip():
            yield streams[1:]


def _shows(result: str, streams: Sequence[str], printed: Printed, known: str) -> bool:
    true, text = squeezed(printed.everything + known), _tokens(result)
    invented = [m for m in _TEST_OUTCOME.finditer(result) if squeezed(m[0]).strip('"') not in true]
    if any(printed.status != 0 or not m[0][:1].isalpha() or m[0].isupper() for m in invented):
        return False
    is_cut = any(squeezed(mark[0]) not in true for mark in _CUT.finditer(result))
    for stream in streams:
        whole = _tokens(stream)
        if whole in text or (printed.on_terminal and squeezed(stream) in squeezed(result)):
            continue
        found = _found(lines := _lines(stream), text)
        is_missing = min(found, default=0) < 0
        if _insertion(lines, found, text, true) and (is_missing or not printed.on_terminal):
            if not is_cut:
                _rule_out_a_cut(lines, found)
            return False
        if is_missing and not (is_cut or printed.is_partial or _STILL_RUNNING.search(result)):
            _rule_out_a_cut(lines, found)
            _rule_out_doubts(result, stream, found, printed)
            return False
    if invented:
        raise Undecidable("the agent added a verdict of its own to the result")
    return True


def _rule_out_a_cut(lines: Sequence[str], found: Sequence[int]) -> None:
    """One long stretch is missing, and its mark may be in words that are not known here."""
    missing = [number for number, at in enumerate(found) if at < 0]
    is_one = missing and missing[-1] - missing[0] < len(missing) <= len(lines) - 3
    if is_one and sum(len(lines[number]) for number in missing) > _SHORTEST_UNMARKED_CUT:
        raise Undecidable("the agent showed its model less than was printed")


def _rule_out_doubts(result: str, stream: str, found: list[int], printed: Printed) -> None:
    whole, text, n = squeezed(stream), squeezed(result), _SHORTEST_UNMARKED_CUT // 2
    is_cut_at_an_end = len(text) < len(whole) and (whole[:n] in text or whole[-n:] in text)
    # A screen holds only the last lines, and is read without waiting for the end.
    is_there = [at >= 0 for at in found]
    prompt = squeezed(printed.everything.rpartition(stream[-200:])[2].rpartition("\n")[2])
    has_ended = _STATUS.search(result) or (prompt and text.endswith(prompt))
    is_screen = printed.on_terminal and (
        (any(is_there) and is_there == sorted(is_there) and len(found) > 20)
        or (is_there == sorted(is_there, reverse=True) and not has_ended)
        or "\x1b[H" in stream
    )
    is_status_alone = _STATUS.search(result) and len(_STATUS.sub("", result).split()) < 4
    if is_cut_at_an_end or is_screen or (is_status_alone and not any(is_there)):
        raise Undecidable("the agent showed its model less than was printed, and did not say so")


def _tokens(text: str) -> str:
    """With a space on both sides of each, so that 5 is not found in 55."""
    return " " + "".join(f"{token} " for token in _TOKEN.findall(without_escapes(text)))


def _lines(text: str) -> list[str]:
    return [line for line in map(_tokens, text.splitlines()) if line.strip()]


def _found(lines: Sequence[str], text: str) -> list[int]:
    """Where each line is, after the one before it, or -1."""
    places, at = [], 0
    for line in lines:
        places.append(place := text.find(line, at))
        at = at if place < 0 else place + len(line) - 1
    return places


def _insertion(lines: Sequence[str], found: Sequence[int], text: str, true: str) -> bool:
    """Whether there is text between two true lines that is no cut, and no prefix of every line."""
    anchors = [(at, line) for at, line in zip(found, lines, strict=True) if at >= 0]
    between = [
        text[at + len(line) : following]
        for (at, line), (following, next_line) in pairwise(anchors)
        if min(len(line), len(next_line)) > _TELLING
    ]
    margin = _margin(text[: anchors[0][0]][-80:]) if anchors else set()
    added = [e for e in between if squeezed(e) not in true and not _CUT.search(squeezed(e))]
    is_new = any(_margin(each) - margin for each in added)
    return is_new and (len(added) < len(between) or len(between) < 3)


def _margin(text: str) -> set[str]:
    """The words by which a line's prefix is known again, whatever its numbers and punctuation."""
    return set(re.findall(r"[^\W_]+", re.sub(r"\d+", "0", text)))
