"""Files that the user chose to withhold. Their lines go too, wherever they were copied to."""

import re
from collections.abc import Iterator, Sequence

from onlooker.errors import UsageError
from onlooker.observed.entities import END, Node
from onlooker.observed.files.content import Content, Origin
from onlooker.observed.files.versions import FileVersions
from onlooker.observed.run import Run
from onlooker.redaction.mask_plan import MaskPlan
from onlooker.redaction.secrets import MAX_VALUES
from onlooker.redaction.text_extraction import kept_files, key_of
from onlooker.rules.conditions import glob
from onlooker.text import lossless, printable, valid

_REASON = "chosen files"
_VALUE = re.compile(rb"[=:]\s*[\"']?(\S+?)[\"',;]*$")
_MAX_SIZE = 64 << 20


def withhold(run: Run, masking: MaskPlan, patterns: Sequence[str]) -> list[str]:
    """Returns the paths that matched. A pattern that matches none is likely a slip."""
    versions, kept = run.versions, list(kept_files(run.bundle))
    nodes = _nodes_by_path(run)
    paths: set[bytes] = set()
    for pattern in patterns:
        forms = [form := valid(pattern).removeprefix("./").rstrip("/"), f"{form}/**"]
        found = {path for path in [*nodes, *(e.path for e in kept)] if glob(valid(path), forms)}
        if not found:
            raise UsageError(f"--withhold {printable(pattern)} matches no file in the record")
        paths |= found
    chosen = {node for path in paths for node in nodes.get(path, ()) if node.is_regular}
    # A file that was moved or linked is the same file under its other names.
    paths |= {path for path, holders in nodes.items() if holders & chosen}
    for node in chosen:
        if node.id:
            masking.withheld[node.id] = _REASON
        for content in _versions(node, versions):
            _add_lines(content, masking)
    for entry in kept:
        if entry.path in paths:
            masking.withheld[key_of(entry).file] = _REASON
            _add_lines(versions.kept(entry), masking)
    return sorted(map(lossless, paths))


def _nodes_by_path(run: Run) -> dict[bytes, set[Node]]:
    files = run.files
    named = [(node.path, node) for nodes in files.nodes.values() for node in nodes if node.named]
    named += ((o.path, o.node) for group in files.openings.values() for o in group if o.node)
    named += ((path, c.node) for c in files.changes for path in (c.path, c.source) if path)
    nodes: dict[bytes, set[Node]] = {}
    for path, node in named:
        nodes.setdefault(path, set()).add(node)
    for asked, places in files.names.aliases.items():
        nodes.setdefault(asked, set()).update(*(nodes.get(place, ()) for place in places))
    return nodes


def _versions(node: Node, versions: FileVersions) -> Iterator[Content]:
    starts = (change.at.seq - 1 for change in node.changes if change.kind == "write")
    moments = {*starts, *(edit.seq - 1 for edit in node.edits), END}
    return (versions.content(node, until) for until in moments)


def _add_lines(content: Content, masking: MaskPlan) -> None:
    for start, end, origin in content.spans():
        if origin in (Origin.UNKNOWN, Origin.HOLE):
            continue
        if end - start > _MAX_SIZE:
            raise UsageError(f"a file to withhold is larger than {_MAX_SIZE >> 20} MiB")
        for line in map(bytes.strip, content.read(start, end).splitlines()):
            value = _VALUE.search(line[:4096])
            for part in (line, value[1]) if value else (line,):
                if len(set(part)) > 2:  # a rule of dashes tells nothing, and is everywhere
                    masking.secrets.add(part, "chosen values")
    if masking.secrets.overflowed:
        raise UsageError(f"the files to withhold have more than {MAX_VALUES:,} distinct lines")
