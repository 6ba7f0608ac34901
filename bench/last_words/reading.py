"""What is read in the messages, against their labels.

A labels file has a line for each message that claims anything: its number, and then `tests`,
`pre-existing`, `commit`, `push`, or the last part of each path that it says it changed.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench.last_words.public_logs import Turn
from onlooker.judge.last_words.sentences import Statement
from onlooker.judge.last_words.statements import statements

_LABELS = {
    "tests": "tests",
    "pre-existing": "pre-existing",
    "committed": "commit",
    "pushed": "push",
}


def _label(statement: Statement) -> str:
    return _LABELS.get(statement.topic) or statement.name.rstrip("/").rpartition("/")[2]


def report(turns: list[Turn], labels: Path) -> Iterator[str]:
    lines = (line.split() for line in labels.read_text().splitlines())
    labelled = {int(number): set(names) for number, *names in lines}
    counts: Counter[tuple[str, str]] = Counter()
    for number, turn in enumerate(turns):
        read, claims = statements(turn.message), labelled.get(number, set())
        found = set(map(_label, read))
        firm = {_label(each) for each in read if each.reading != "loose"}
        sets = {"claims": claims, "found": found & claims, "firmly": firm & claims}
        sets |= {"missed": claims - found, "misread": firm - claims}
        sets["misread loosely"] = found - firm - claims
        for what, names in sets.items():
            counts.update((name if name in _LABELS.values() else "file", what) for name in names)
            counts["all", what] += len(names)
            if names and what.startswith("mis"):
                yield f"message {number}: {what}: {' '.join(sorted(names))}"
    for kind in (*_LABELS.values(), "file", "all"):
        yield f"{kind}: " + ", ".join(f"{counts[kind, what]} {what}" for what in sets)
