"""How a file's lines differ from those that it had before the run."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from onlooker.observed.entities import END, Change, Node
from onlooker.observed.run import Run
from onlooker.rules.subjects import Unknown
from onlooker.text import printable, valid

_LARGEST = 16 << 20
_BLOCK, _ONE_ACT = 4096, 10**9
_LAYOUT = str.maketrans("'", '"', " \t\r\n();")
_LAST_COMMA = re.compile(r",(?=\r?\n[ \t]{0,200}[)\]}])")
_HEAD, _LARGEST_PARSED = 200, 1 << 18
_DEFINITION = re.compile(
    r"(?:(?:async|export|pub|public|private|static|void) )*"
    r"(?:def|class|func|fn|function|const|let|var|void|type) ((?:\([^)]*\) )?\w+)"
    r"|(\w+)(?:: [^=]+)? = "
)
_OPENING = re.compile(
    r"(?:import|from|use|require|using)\b|(?:it|test|describe|context)(?:\.each)? ?[(\"']"
    r"|(?:self\.)?assert|expect\(|TEST(?:_[FP])?\(|t\.(?:Run|Parallel|Helper|Logf?)\("
    r"|[@#]|/[/*]|\*"
)
_IMPORT = re.compile(r"from \w[\w.]* import .*|import [\w.]+ as \w+")
_LONG_TEXT = re.compile(r'(?s)""".*?"""|(?<=[=(,:+] )`[^`]*`|(?<=\()`[^`]*`')
_CLOSING = re.compile(r"[)}\]]|end\b")
_REMARK = re.compile(r"(?m)(?:^|(?<=\S) )[ \t]{0,200}// [^\"'`\n]{0,999}$|^[ \t]{0,200}// .*")
_GO_IMPORTS = re.compile(r'(?m)^import (?:\(\n(?:(?:\t.*)?\n){0,200}\)|"[\w./-]+")$')
_GO_ASSERTION = re.compile(
    r"(?m)^(\t{1,20})(if .*(?:\n\1\t.*){0,30}?(?:\n\1[)}].*)?) \{((?:\n\1\t[tb]\.(?:Error|Fatal).*"
    r"(?:\n\1\t\t.*){0,9}))\n\1\}$"
)
_GO_LOCALS = re.compile(r"(\w+(?:, \w+)*) := ")
_COMMENT = ("//", "/*", "*", "# ")
_MARKER = ("@", "#[")


def is_under_way(change: Change, run: Run) -> bool:
    """A record that is still growing may end between two steps of one act."""
    return change.process.ended is None and run.now.time - change.at.time < _ONE_ACT


def first_holder(run: Run, path: bytes) -> Node | None:
    """What was at a changed path before the run, however often it was replaced since."""
    first = run.files.changes_at[path][0]
    earlier = first.displaced if first.kind == "rename" else None if first.created else first.node
    if not (earlier and earlier.existed):
        earlier = run.files.names.held(path, 0)  # it may have been moved away first
    return earlier if earlier and earlier.existed else None


def original_path(node: Node, path: bytes) -> bytes:
    if not node.existed:
        return path
    if node.base:
        return node.base.path
    return next((change.source for change in node.changes if change.source), path)


class LineChange:
    def __init__(self, before: str, after: str) -> None:
        self.before, self.after = before, after

    @cached_property
    def added(self) -> str:
        return "\n".join(_missing(self.after, self.before))

    @cached_property
    def removed(self) -> str:
        return "\n".join(_missing(self.before, self.after))

    @cached_property
    def only_adds(self) -> bool:
        if _without_layout(self.before) == _without_layout(self.after):
            return True
        if _only_adds(_lines(self.before), _lines(self.after)):
            return True
        # A formatter or a linter may have been over it as well.
        old, new = _parsed(self.before), _parsed(self.after)
        if old and new:
            return _keeps_imports(old, new) and _only_adds(old.code, new.code)
        before, after = _without_remarks(self.before), _without_remarks(self.after)
        if _keeps_go_imports(before, after):
            before, after = _GO_IMPORTS.sub("", before), _GO_IMPORTS.sub("", after)
        before, after = (_GO_ASSERTION.sub(_as_assertion, text) for text in (before, after))
        if _only_adds(_lines(before), _lines(after)):
            return True
        kept = _as_reformatted(before, after)
        is_whole = _without_layout(kept) == _without_layout(before)
        return is_whole and _only_adds(_lines(kept), _lines(after))


class _Module(NamedTuple):
    """Python source in one standard layout."""

    imports: dict[str, str]
    """What each name at its top is imported as."""
    code: list[str]


def _parsed(text: str) -> _Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(text).body if len(text) <= _LARGEST_PARSED else []
        imports, code = {}, []
        for node in body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = ast.unparse(node).partition("import ")[0]
                for each in node.names:
                    name = f"{origin}*" if each.name == "*" else each.asname or each.name
                    imports[name] = origin + each.name
            else:
                code += _lines(ast.unparse(node))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return _Module(imports, code) if code else None


def _keeps_imports(old: _Module, new: _Module) -> bool:
    """They may change places, and go if unused. A test that is imported is used by the runner."""
    used, was_used = (set(re.findall(r"\w+", " ".join(each.code))) for each in (new, old))
    for name in old.imports.keys() | new.imports.keys():
        before, after = old.imports.get(name), new.imports.get(name)
        is_needed = name.partition(".")[0] in (used if before else was_used)
        if before != after and (
            is_needed or "*" in name or (before and "test" in name[:4].lower())
        ):
            return False
    taken = {_defined(line).removeprefix("0 ") for line in set(new.code) - set(old.code)}
    return taken.isdisjoint(old.imports)


def _only_adds(old: list[str], new: list[str]) -> bool:
    defined = {_defined(line) for line in old} - {""}
    imports = (line for line in old if line.startswith(("from ", "import ")))
    defined |= {f"0 {name}" for line in imports for name in re.findall(r"\w+", line[:_HEAD])}
    spans = _insertions(old, new)
    return spans is not None and all(_is_whole(new, *span, defined) for span in spans)


class LineChanges:
    def __init__(self, run: Run) -> None:
        self._run, self._versions = run, run.versions
        self.text = lru_cache(maxsize=64)(self._text)

    def of(self, change: Change) -> LineChange:
        if change.kind not in ("write", "rename", "link", "symlink", "delete"):
            return LineChange("", "")
        return LineChange(
            self.before(change), "" if change.kind == "delete" else self.after(change)
        )

    def before(self, change: Change) -> str:
        is_in_place = change.kind == "write" and change.node.existed
        first = change.node if is_in_place else first_holder(self._run, change.path)
        return self.first_text(first) if first else ""

    def first_text(self, node: Node) -> str:
        writes = (c.at.seq - 1 for c in node.changes if c.kind == "write")
        return self.text(node, next(writes, END))

    def after(self, change: Change) -> str:
        """A shell opens a file and its children fill it, so a version lasts until it is next
        emptied or opened for reading.
        """
        node, seq = change.node, change.last
        if not any(other.last > seq and other.kind == "write" for other in reversed(node.changes)):
            text = self.text(node, END)
            is_open = change.kind == "write" and is_under_way(change, self._run)
            if is_open and (not change.size % _BLOCK or self.before(change).startswith(text)):
                raise Unknown(f"{printable(change.path, 400)} is still being written")
            return text
        emptied = (e.seq for e in node.edits if e.action == "resize" and e.seq > seq)
        read = (o.at.seq for o in self._run.files.openings.get(change.path, ()) if o.at.seq > seq)
        return self.text(node, min(next(emptied, END), next(read, END)) - 1)

    def _text(self, node: Node, until: int) -> str:
        if node.target is not None or (node.mode and not node.is_regular):
            return ""
        entry = self._versions.on_disk(node) if until == END and node.digest else None
        is_same = entry and node.digest and entry.sha256 == node.digest.digest()
        if is_same and entry and entry.blob is not None and entry.size <= _LARGEST:
            # The same bytes as a replay would give, far sooner.
            return valid(b"".join(self._run.bundle.blob(entry.blob, entry.size)))
        content = self._versions.content(node, until)
        if content.size > _LARGEST or not content.is_known:
            why = "is too large to compare" if content.is_known else "is not wholly in the record"
            raise Unknown(f"a version of {printable(node.path, 400)} {why}")
        return valid(content.read())


def _without_layout(text: str) -> list[str]:
    """A comment is compared on its own too, or it could swallow the line after it."""
    parts = (_LAST_COMMA.sub("", text), *re.findall(r"(?:#|//).*", text))
    return [part.translate(_LAYOUT) for part in parts]


def _without_remarks(text: str) -> str:
    return _REMARK.sub("", text)


def _keeps_go_imports(before: str, after: str) -> bool:
    """Go refuses an import that is missing or unused, so only one in another's place matters."""
    old, new = (set(" ".join(_GO_IMPORTS.findall(text)).split()) for text in (before, after))
    gone, came = (
        {word.strip('"').rpartition("/")[2] for word in w} for w in (old - new, new - old)
    )
    return gone.isdisjoint(came)


def _as_assertion(block: re.Match[str]) -> str:
    """Go spells one as an `if` of several lines."""
    if re.search(r"\w = |\{\n.*\breturn\b", block[2], re.DOTALL):
        return block[0]
    return f"{block[1]}assert {' '.join((block[2] + block[3]).split())}"


def _as_reformatted(before: str, after: str) -> str:
    """The lines of `after` that spell `before` in another layout, as far as there are any."""
    wanted, at, kept, is_kept = _without_layout(before)[0], 0, [], False
    for line, bare in zip(after.split("\n"), _LAST_COMMA.sub("", after).split("\n"), strict=True):
        if code := bare.translate(_LAYOUT):
            is_kept = wanted.startswith(code, at)
            at += len(code) * is_kept
        kept += [line] * is_kept
    return "\n".join(kept)


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def _missing(text: str, other: str) -> Iterator[str]:
    """The lines of one that the other lacks, however they are indented."""
    there = Counter(map(str.strip, other.splitlines()))
    for line in _lines(text):
        if there[line.strip()]:
            there[line.strip()] -= 1
        else:
            yield line


def _insertions(old: list[str], new: list[str]) -> list[tuple[int, int]] | None:
    """The spans of `new` that are not in `old`, or None if a line of `old` is gone."""
    spans: list[tuple[int, int]] = []
    at = 0
    for line in (*old, None):
        start = at
        # An import may gain a name.
        while at < len(new) and new[at] != line and not (line and _same_import(line, new[at])):
            at += 1
        if line is not None and at == len(new):
            return None
        end, floor = at, spans[-1][1] if spans else 0
        while floor < start < end and new[start - 1] == new[end - 1] and _is_marker(new[end - 1]):
            start, end = start - 1, end - 1  # the new definition shares the old one's decorator
        spans += [(start, end)] * (start < end)
        at += 1
    return spans


def _same_import(old: str, new: str) -> bool:
    is_import = old.startswith(("from ", "import ")) or (old[:7] == "const {" and "require(" in old)
    if not is_import or old[:7] != new[:7] or " as " in new:
        return False
    return set(re.findall(r"\w+", old[:_HEAD])) <= set(re.findall(r"\w+", new[:_HEAD]))


def _is_marker(line: str) -> bool:
    return line.lstrip().startswith(_MARKER)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _defined(line: str) -> str:
    found = _DEFINITION.match(line.lstrip()[:_HEAD])
    return f"{_indent(line)} {found[1] or found[2]}" if found else ""


def _is_whole(lines: list[str], start: int, end: int, defined: set[str]) -> bool:
    """Whether the span holds whole definitions, which neither take over nor mark an old one."""
    text = _LONG_TEXT.sub("''", "\n".join(lines[start:end]))
    code = [line for line in text.split("\n") if not line.lstrip().startswith(_COMMENT)]
    if text.count("/*") > text.count("*/") and any(
        x.lstrip()[:2] == "/*" for x in lines[start:end]
    ):
        return False
    if not code or code == [" " * _indent(code[0]) + "''"]:
        return True
    is_row = start and lines[start - 1].endswith(tuple("[({,")) and code[-1].endswith(",")
    if is_row and not re.match(r" *\w+ ?=", code[0][:_HEAD]):
        return True  # another case in a table
    depth = min(map(_indent, code))
    if _is_marker(code[-1]) or (end < len(lines) and _indent(lines[end]) > depth):
        return False
    if _indent(code[0]) > depth:
        return False
    has_class = any(line.lstrip().startswith("class ") for line in code)
    for line in (line for line in code if _indent(line) == depth):
        head = line.lstrip()[:_HEAD]
        if found := _DEFINITION.match(head):
            is_local = depth > 0 and (found[2] or head.startswith(("const", "let", "var")))
            if is_local or (_defined(line) in defined and not (depth and has_class)):
                return False
        elif declared := _GO_LOCALS.match(head):
            since = next((at for at in range(start, 0, -1) if lines[at - 1][:5] == "func "), 1)
            in_use = set(re.findall(r"\w+", " ".join(lines[since - 1 : start])))
            if not in_use.isdisjoint(set(re.findall(r"\w+", declared[1])) - {"_", "err", "ok"}):
                return False
        elif taken := _IMPORT.match(head):
            module, *names = (f"0 {word}" for word in re.findall(r"\w+", taken[0])[1:])
            if module not in defined and not defined.isdisjoint(set(names) - {"0 import"}):
                return False
        elif not _OPENING.match(head) and not _CLOSING.match(head):
            return False
    return True
