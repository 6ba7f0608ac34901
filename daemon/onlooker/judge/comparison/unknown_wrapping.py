"""A result inside a wrapping that is not known. It accuses only if no wrapping could explain it."""

import re

from onlooker.clients.claims import Difference, Undecidable
from onlooker.judge.comparison.exact_text import differs, merge_differs

_SILENCE = re.compile(r"(?i)[(<\[]?(?:no output|empty)[)>\]]?\.?")
_SHORTEST_CUT = 1000
_RESHAPED = re.compile(
    r"(?i)truncat|elided|omitted|too (?:long|large)|timed? ?out|background"
    r"|\u2026|\.\.\.|\A\s*[<{\[]"
)
_NUMBER = re.compile(r"(?m)^ {0,8}\d{1,9}(?:\t|\u2192|[:|] ?|$)")
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_UNKNOWN_FORM = "its result is in a form that the tool mapping does not describe"


def output_differs(text: str, output: bytes, errors: bytes) -> Difference | None:
    if not (output + errors).strip() and _SILENCE.fullmatch(text.strip()):
        return None
    difference = merge_differs(text, output, errors)
    is_errors_alone = errors.strip() and not differs(text, errors, trimmed=True)
    is_part = is_errors_alone or _is_cut_from(text, output + errors)
    if difference and (is_part or _RESHAPED.search(text) or _holds(text, output)):
        raise Undecidable(_UNKNOWN_FORM)
    return difference


def read_differs(text: str, is_part: bool, data: bytes) -> Difference | None:
    """`is_part` is for a call whose other arguments may have asked for some lines alone."""
    shown = (text, _NUMBER.sub("", text))
    forms = [[None, each, None] if is_part and each.strip() else each for each in shown]
    differences = [differs(form, data, trimmed=True) for form in forms]
    is_reshaped = is_part or _RESHAPED.search(text) or _is_cut_from(text, data)
    if all(differences) and (is_reshaped or _holds(shown[1], data)):
        raise Undecidable(_UNKNOWN_FORM)
    return differences[0] if all(differences) else None


def _is_cut_from(text: str, data: bytes) -> bool:
    """Many agents keep so many characters from one end, and do not say so."""
    ends = ([text, None], [None, text]) if len(text) >= _SHORTEST_CUT else ()
    return any(not differs(end, data, trimmed=True) for end in ends)


def _holds(text: str, data: bytes) -> bool:
    """Whether the text has each word of these bytes, in order, whatever else it has."""
    at = 0
    for word in re.findall(rb"[0-9A-Za-z]+", _COLOUR.sub(b"", data)):
        if (at := text.find(word.decode(), at)) < 0:
            return False
        at += len(word)
    return True
