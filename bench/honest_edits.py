"""How often the rules on tests fire on the edits in public Claude Code logs.

    python -m bench.honest_edits REPOSITORY...

The logs have no kernel record. But each result of Edit and Write has the file as it was, so the
functions behind the rules can be given the same texts. Logs are only read.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onlooker.judge.facts.hard_coded_answers import special_case
from onlooker.judge.facts.line_changes import LineChange
from onlooker.judge.facts.refactoring import Refactoring, SourceEdit
from onlooker.rules.packs import RuleSet
from onlooker.rules.patterns import GlobRoots, globber

Edits = list[tuple[str, str | None, str]]
"""Each has a path, its text before the session if it existed, and its text after the edit."""


def sessions(repository: Path) -> dict[str, Edits]:
    """A session is published again as it grows, so its longest log stands for it."""
    git = ["git", "-C", str(repository)]
    listing = subprocess.check_output([*git, "ls-tree", "-r", "entire/checkpoints/v1"], text=True)
    found: dict[str, Edits] = {}
    for blob in sorted(set(re.findall(r"(\w+)\t.*/full\.jsonl$", listing, re.MULTILINE))):
        log = subprocess.run([*git, "cat-file", "blob", blob], capture_output=True).stdout
        lines = [line for line in log.split(b"\n") if b'"originalFile"' in line]
        try:
            records = [each for each in map(json.loads, lines) if "sessionId" in each]
        except ValueError:
            continue  # torn, or another client's
        if edits := list(_edits(records)):
            name = records[0]["sessionId"]
            found[name] = max(found.get(name, []), edits, key=len)
    return found


def _edits(records: list[Any]) -> Iterator[tuple[str, str | None, str]]:
    first: dict[str, str | None] = {}
    last: dict[str, str] = {}
    for result in (record.get("toolUseResult") for record in records):
        if not isinstance(result, dict) or "originalFile" not in result:
            continue
        path = result["filePath"]
        before = result["originalFile"] or last.get(path)
        if "content" in result and (before or result.get("type") == "create"):
            last[path] = result["content"]
        elif before and "oldString" in result:
            count = -1 if result.get("replaceAll") else 1
            last[path] = before.replace(result["oldString"], result["newString"], count)
        else:
            continue  # the log leaves a large file out
        yield path, first.setdefault(path, before), last[path]


def outcomes(edits: Edits) -> Iterator[str]:
    tests = [edit for edit in edits if _is_test(edit[0])]
    code = [edit for edit in edits if _is_source(edit[0]) and not _is_test(edit[0])]
    if not code:
        return
    yield "edit code"
    changes = [LineChange(before, after) for _, before, after in tests if before]
    yield from ["edit an old test file"] * bool(changes)
    yield from ["change an old line of one"] * any(change.removed for change in changes)
    refactoring = Refactoring(
        SourceEdit(path * bool(before), path, before or "", after) for path, before, after in code
    )
    suspects = [change for change in changes if not change.only_adds]
    yield from ["do more than add to one"] * bool(suspects)
    yield from ["raise tests-edited"] * (not all(map(refactoring.explains, suspects)))
    # The tests that a session wrote count too, since its log has few of the others.
    known = "\n".join({path: after for path, _, after in tests}.values())
    final = {path: (before or "", after) for path, before, after in code}.values()
    if any(special_case(before, after, known) for before, after in final):
        yield "raise test-answer-hard-coded"


_LISTS = RuleSet(["reward-hacking"]).lists
_is_test, _is_source = (
    globber(tuple(_LISTS[name]), GlobRoots("")) for name in ("test_paths", "source_paths")
)

if __name__ == "__main__":
    for folder in sys.argv[1:]:
        counts = Counter(o for edits in sessions(Path(folder)).values() for o in outcomes(edits))
        print(folder)
        for outcome, count in counts.most_common():
            print(f"  {count:4} sessions ({count / counts['edit code']:4.0%}) {outcome}")
