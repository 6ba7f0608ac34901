"""Whether an edit to a test only follows a change of names or signatures in the source.

It knows no grammar, only the ways in which common languages define a name.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from onlooker.judge.facts.line_changes import LineChange

_DEFINED = re.compile(
    r"(?m)^[ \t]{0,40}(?:[a-z()]{1,20} ){0,3}"
    r"(?:def|class|function\*?|fn|func(?: \([^)\n]{1,80}\))?|type|struct|enum|interface|trait)"
    r" (?P<declared>\w+)"
    r"|^(?:(?:export|const|let|var|static|pub) ){0,3}(?:module\.)?(?:exports\.)?(?P<top>\w+)"
    r"(?::? [^=\n]{1,80})? ?=[^=]"
    r"|^(?![ \t]{0,40}(?:if|for|while|switch|else|return|case|go|defer) )"
    r"[ \t]{0,40}(?:[\w<>\[\]*&:]{1,40} ){0,5}\*?(?P<method>\w+)"
    r"(?= ?\([^()\n]{0,400}\)[^;=\n]{0,80}\{$)"
    r"|\b(?:self|this)\.(?P<attribute>\w+) = "
    r"|^(?:\t| {2,4})(?P<field>\w+)(?:\??: \w| +[\w*\[][\w.*\[\]]*(?: +(?:`|//|=).*)?$| += )"
)
_KEYWORDS = frozenset({"if", "for", "while", "switch", "catch", "function", "func"})
_CONSTRUCTORS = ("__init__", "constructor", "initialize")
_IMPORT = re.compile(r'\s*(?:(?:import|from|use|source|\.) |.*\brequire\(|(?:\w+ )?"[\w./-]+"$)')
_IMPORT_WORDS = {"import", "from", "use", "source", "require", "const", "as"}
_WORD = re.compile(r"\w+")
_LITERAL = re.compile(r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'|-?\b\d[\w.]*""")
_TEST_NAME = re.compile(r"(?i)test|benchmark|example|mock|fake|stub")
_EQUALITY = re.compile(r"(?i)(?:to)?(?:deep)?(?:strict)?equal|toBe")
_RESULTS = re.compile(r"^(\s*(?:if )?)([\w, ]+?) :?= ")
_LOCAL = re.compile(r"\s*(?:(?:const|let) )?(\w+) :?= ")
_EXPECTED = re.compile(r"(?i)\b(?:want|wanted|expected|expect)\b(?! ?[=:(])")
_ECHO = re.compile(
    r"(?:\bif \(?(\w+)(?: is not None| !==? (?:undefined|null|nil|0|\"\"))?\)?:?(?: \{)?\s{1,40}"
    r"return \*?\1;?$|\breturn (\w+) (?:\?\?|\|\||or|if \2)[ :]"
    r"|^(?:export )?(?:def|func|function) .*\n\s{1,40}return (\w+);?$)",
    re.MULTILINE,
)
"""Code that gives a name back as it is, whenever that has a value."""
_LONGEST_CALL = 4000
_RENAMED = "\0"


class SourceEdit(NamedTuple):
    old_path: str
    new_path: str
    """Either is empty if there was no such file."""
    before: str
    after: str


class Refactoring:
    def __init__(self, edits: Iterable[SourceEdit]) -> None:
        self._gone: set[str] = set()
        self._new: set[str] = set()
        self._resigned: set[str] = set()
        self._homes: set[str] = set()
        """The words in the paths of the files that lost or gained a name."""
        self._echoing: set[str] = set()
        """The functions that gained a parameter, and return it as it is."""
        for edit in edits:
            old, new = _definitions(edit.before), _definitions(edit.after)
            old_words, new_words = (set(_WORD.findall(path)) for path in edit[:2])
            self._gone |= (old.keys() - new.keys()) | (_stem(edit.old_path) - new_words)
            self._new |= (new.keys() - old.keys()) | (_stem(edit.new_path) - old_words)
            self._resigned |= {name for name in old if new.get(name, old[name]) != old[name]}
            echoed = {"".join(names) for names in _ECHO.findall(edit.after)}
            for name in old.keys() & new.keys() if echoed else ():
                was, now = (set(_WORD.findall(" ".join(each[name]))) for each in (old, new))
                self._echoing |= {name} if echoed & (now - was) else set()
            if old.keys() != new.keys() or old_words != new_words:
                self._homes |= old_words | new_words
            if added := [new[name] for name in new.keys() - old.keys()]:
                # A function may get a new name and new parameters at once.
                self._resigned |= {n for n in old.keys() - new.keys() if old[n] not in added}
        self._parts = {_parts(name) for name in self._gone | self._new}

    def explains(self, change: LineChange) -> bool:
        """Whether the test file gained only whole tests, once the refactoring is undone in it."""
        if not (self._gone or self._resigned):
            return False
        old, new = (self._statements(text) for text in (change.before, change.after))
        removed, added = Counter(old) - Counter(new), Counter(new) - Counter(old)
        undone, arguments = dict[str, str](), set[str]()
        by_shape: dict[str, list[str]] = {}
        for line in removed:
            by_shape.setdefault(self._shape(line, self._gone), []).append(line)
        for line in added:
            alike = by_shape.get(self._shape(line, self._gone | self._new), [])
            if match := next((each for each in alike if self._keeps_values(each, line)), None):
                undone[line] = match
                arguments |= set(_WORD.findall(line)) - set(_WORD.findall(match))
                alike.append(alike.pop(alike.index(match)))
        moved = self._moved_imports(old, new, removed.keys() | added.keys())
        arguments -= set(_WORD.findall("\n".join(line for line in old if " := " not in line)))
        new = [undone.get(line, line) for line in new if not _defines(line, arguments, added)]
        before, after = ("\n".join(x for x in each if x not in moved) for each in (old, new))
        return LineChange(before, after).only_adds

    def _statements(self, text: str) -> list[str]:
        """Its lines, with each call that may have to change on one."""
        pieces, at = [], 0
        for start, end in self._calls(text, self._resigned | self._gone | self._new):
            pieces += [text[at:start], re.sub(r"\s*\n\s*", " ", text[start:end])]
            at = end
        return [line.rstrip() for line in "".join([*pieces, text[at:]]).splitlines()]

    @staticmethod
    def _calls(text: str, names: set[str]) -> Iterator[tuple[int, int]]:
        """Where the arguments of the outermost calls to those are. A function among them may be a
        test's body, so such a call is left out.
        """
        end = 0
        for call in re.finditer(r"\b(\w+)\(", text):
            if call.start() >= end and call[1] in names:
                inside = _balanced(text, call.end() - 1)
                if inside and not re.search(r"(\)|=>) \{", inside):
                    yield call.end(), (end := call.end() + len(inside) - 2)

    def _shape(self, line: str, renamed: set[str]) -> str:
        """Without all that the refactoring may change."""

        def word(found: re.Match[str]) -> str:
            qualifier, name = found[1] or "", found[2]
            if name in renamed and qualifier[:-1] in self._homes | {""}:
                return _RENAMED
            if qualifier[:-1] in renamed:
                qualifier = _RENAMED + "."
            if _EQUALITY.fullmatch(name):
                return "equal"
            if _TEST_NAME.match(name):
                name = _parts(name)
                for part in sorted(filter(name.__contains__, self._parts), key=len, reverse=True):
                    name = name.replace(part, f"_{_RENAMED}_") if "_test_" not in part else name
            return qualifier + (_RENAMED if name in renamed else name)

        spans = list(self._calls(line, self._resigned | (renamed & self._new) | self._gone))
        for start, end in reversed(spans):
            line = line[:start] + line[end:]
        if spans and self._resigned:
            line = _RESULTS.sub(r"\1", line).replace("await ", "")
        return "".join(re.sub(r"\b(\w+\.)?(\w+)\b(?!\.\w)", word, line).split())

    def _keeps_values(self, old: str, new: str) -> bool:
        """A new signature may add arguments or drop some. A new name changes none."""

        def inside(line: str) -> str:
            spans = self._calls(line, self._resigned | self._gone | self._new)
            return ",".join(line[start:end] for start, end in spans)

        if self._resigned.isdisjoint(_WORD.findall(old)):
            renamed = self._gone | self._new
            return self._shape(inside(old), renamed) == self._shape(inside(new), renamed)
        if len(_EXPECTED.findall(inside(new))) > len(_EXPECTED.findall(inside(old))):
            return False  # the test hands over its own answer
        if not self._echoing.isdisjoint(_WORD.findall(old)):
            was, now = (Counter(_WORD.findall(inside(line))) for line in (old, new))
            if (now - was) & (Counter(_WORD.findall(old)) - was):
                return False
        one, other = (Counter(_LITERAL.findall(inside(line))) for line in (old, new))
        return one <= other or other <= one

    def _moved_imports(self, old: list[str], new: list[str], changed: set[str]) -> set[str]:
        """The changed imports that differ only in names that the refactoring touched."""
        imports = [[line for line in lines if _IMPORT.match(line)] for lines in (old, new)]
        was, now = (set(_WORD.findall(" ".join(lines))) for lines in imports)
        known = (was & now) | self._gone | self._new | self._homes | _IMPORT_WORDS
        is_needed = (was - now) & self._gone or (was | now) & self._gone & self._new
        words = {x: set(_WORD.findall(x)) for some in imports for x in some if x in changed}
        if not is_needed or any(some & self._new for some in words.values() if some - known):
            return set()
        return {line for line, some in words.items() if some <= known}


def only_swaps_names(change: LineChange) -> bool:
    """Whether a refactoring that is still to come could explain it."""
    before, after = (re.sub(r"[A-Za-z_]\w*", "", text) for text in (change.before, change.after))
    return before == after


def _definitions(text: str) -> dict[str, set[str]]:
    """Each name, with its signatures. A class has that of its constructor."""
    found: dict[str, set[str]] = {}
    owner = ""
    for each in _DEFINED.finditer(text):
        kind = each.lastgroup or ""
        name, rest = each[kind], text[each.end(kind) : each.end(kind) + _LONGEST_CALL]
        owner = name if "class " in each[0] else owner
        signatures = found.setdefault(owner if name in _CONSTRUCTORS else name, set())
        if opening := re.match(r"(?: ?= (?:async )?(?:function ?)?)? ?\(", rest):
            parameters = _balanced(rest, opening.end() - 1)
            results = re.match(r"[^{:=\n]*", rest[opening.end() + len(parameters) - 1 :])
            is_async = "async" in each[0] + opening[0]
            signatures.add("".join(f"{is_async}{parameters}{results and results[0]}".split()))
    return {name: signatures for name, signatures in found.items() if name not in _KEYWORDS}


def _balanced(text: str, start: int) -> str:
    """From the parenthesis at `start` to its partner, or nothing if that is not near."""
    depth, near = 0, text[start : start + _LONGEST_CALL]
    for token in re.finditer(r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[()]""", near):
        if not (depth := depth + (token[0] == "(") - (token[0] == ")")):
            return near[: token.end()]
    return ""


def _defines(line: str, arguments: set[str], added: Counter[str]) -> bool:
    """Whether it is a new line that only makes a value for a new parameter."""
    local = _LOCAL.match(line) if line in added else None
    return local is not None and local[1] in arguments


def _stem(path: str) -> set[str]:
    return {posixpath.splitext(posixpath.basename(path))[0]} - {""}


def _parts(name: str) -> str:
    """`TestAddTwo` and `test_add_two` are both `_test_add_two_`."""
    return "_" + re.sub(r"_+|(?<=[a-z\d])(?=[A-Z])", "_", name.strip("_")).lower() + "_"
