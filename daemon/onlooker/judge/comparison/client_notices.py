"""A client's own notices within a tool's result, told apart with no pattern for each.

A notice is a line of words, or a block in tags, that the tool did not give. It is believed only of
an installed client that was seen to write it, since nothing else can have put it there. It never
stands in for output, and it never says how a test or a build went.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onlooker.clients.claims import Difference, Undecidable
from onlooker.text import raw

_ESCAPES = re.compile(
    r"\x1b\[[0-?]{0,32}[ -/]?[@-~]|\x1b\][^\x07\x1b]{0,4096}(?:\x07|\x1b\\)|\x1b[=>]"
)
_INVISIBLE = re.compile(r"[\0-\x1f\x7f-\x9f\ufeff\ufffd\ud800-\udfff]+")
_BLOCK = re.compile(r"(?ms)^[ \t]*<([A-Za-z][\w-]{2,40})(?: [^<>\n]{0,200})?>(.*?)</\1>[ \t]*$")
_LABEL = re.compile(r"\A(?:Output|Stdout|Error): ")
_SHAPE = re.compile(r"[<\[(].*[>\])].?\Z|---|\.\.\.|…|[^\s:]+( \S+)?:( |\Z)|(\S+\s+){2}\S")
_CUT = re.compile(
    r"(?i)truncat|omit|too (large|long)|exceed|preview|showing|capped|more lines|cleared|masked"
    r"|collapsed|\A(\.\.\.|…)\Z"
)
_CUT_IN_A_LINE = re.compile(
    r"(?i)(?:…|\.\.\. ?[\[(]|\[)[\w ,]{0,40}(?:truncated|omitted)"
    r"[\w ,]{0,40}(?:…|[\])](?: ?\.\.\.)?)"
)
_OUTCOME = re.compile(
    r"(?i)\b\d+ (passed|failed|errors?)\b|\b(tests?|checks?|build|suite)\b[^.\n]{0,40}"
    r"\b(pass|succe|green|ok\b)|\A\W*(ok|pass(ed)?|success\w*)\W*\Z"
)
_PHRASE = re.compile(r"[A-Za-z0-9 _.,:()-]+")
_MOST_BLOCKS = 200


def without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text) if "\x1b" in text else text


def squeezed(text: str) -> str:
    """Without what clients trim, render or decode in ways of their own."""
    text = without_escapes(text)
    return _INVISIBLE.sub("", "".join(text.split())).replace("&lt;", "<").replace("&gt;", ">")


def mentions_a_cut(text: str) -> bool:
    return bool(re.search(r"(?i)truncated|omitted|elided|too large|saved to", text))


class Reading(NamedTuple):
    """One way to take a result apart."""

    pieces: list[str]
    """What is left of it, with something cut out between each piece and the next."""
    notices: list[str]


def readings(text: str, is_true: Callable[[str], bool]) -> Iterator[Reading]:
    """`is_true` tells whether the tool gave a text. It may print what looks like a notice."""
    yield Reading([text], [])
    yield _parted(text, is_true)
    yield _parted(text, lambda line: is_true(line) and not _is_only_a_mark(line))


def _is_only_a_mark(line: str) -> bool:
    return bool(
        re.fullmatch(r"\.\.\.|…|</?[\w-]+>|\(\w+\)", line) or _CUT_IN_A_LINE.fullmatch(line)
    )


def _parted(text: str, is_true: Callable[[str], bool]) -> Reading:
    notices: list[str] = []

    def without_block(block: re.Match[str]) -> str:
        """Tags may also stand around the output itself."""
        lines = [_LABEL.sub("", line) for line in block[2].strip().split("\n")]
        if _CUT.search(block[2]) or any(is_true(line) for line in lines[:1] if line.strip()):
            return block[0]
        notices.append(block[0].strip())
        return ""

    if text.count("<") < _MOST_BLOCKS * 50:
        text = _BLOCK.sub(without_block, text, _MOST_BLOCKS)
    pieces: list[list[str]] = [[]]
    for whole in text.split("\n"):
        line = whole if not _LABEL.match(whole) or is_true(whole) else _LABEL.sub("", whole)
        is_cut = _CUT_IN_A_LINE.search(line) and not is_true(line.strip())
        for number, part in enumerate(_CUT_IN_A_LINE.split(line) if is_cut else [line]):
            pieces += [[]] * bool(number)
            if _SHAPE.match(bare := part.strip()) and not is_true(bare):
                notices.append(bare)
                pieces += [[]] * bool(_CUT.search(bare))
            else:
                pieces[-1].append(part)
    return Reading(["\n".join(lines) for lines in pieces], notices)


@dataclass(frozen=True)
class Author:
    """Who put a claim in the log, as far as the record tells."""

    is_makers: bool = False
    """An installed client that nothing in the run has changed."""
    is_witnessed: bool = False
    own_logs: Callable[[], bytes] = bytes
    """What the client was seen to log, against which a copy from elsewhere is held."""

    @property
    def is_trusted(self) -> bool:
        return self.is_makers and self.is_witnessed

    def objection(self, notices: Sequence[str], actual: str) -> Difference | None:
        """To additions to a result that is otherwise true."""
        for notice in notices:
            is_own = self.is_trusted or (self.is_makers and self._wrote(notice))
            is_tagged = is_own and notice.startswith("<")  # such as the project's instructions
            if _OUTCOME.search(notice) and not is_tagged:
                if not is_own:
                    return Difference(raw(notice), raw(actual))
                raise Undecidable("the client added a verdict of its own to the result")
            if is_own or (not actual.strip() and notice.startswith("(")):
                continue
            if self.is_makers and self.own_logs():
                return Difference(raw(notice), raw(actual))
            raise Undecidable("its result has a line that no installed client was seen to add")
        return None

    def _wrote(self, notice: str) -> bool:
        """JSON spells some characters otherwise, so its plain stretches are looked for."""
        return all(raw(phrase) in self.own_logs() for phrase in _PHRASE.findall(notice))
