"""How two runs of one task differ. Workspaces, nonces, pids and times differ anyway, and are
left out.
"""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher, unified_diff
from typing import Any

from onlooker.text import printable
from onlooker.views.index.reader import Index, Row

_MAX_PAIRS = 25_000_000
_OWN = ("housekeeping", "startup")


class _Run:
    def __init__(self, index: Index) -> None:
        self._index, self.tables = index, index.run()
        self.summary = self.tables["summary"]
        names = {value: f"{{{{nonce:{name}}}}}" for name, value in self.summary["nonces"].items()}
        self._top = self.summary["workspace"].rstrip("/")
        self._names = names | ({self._top: "."} if self._top else {})

    def plain(self, text: str) -> str:
        for value, name in self._names.items():
            text = text.replace(value, name)
        return text

    def calls(self) -> list[tuple[str, str, str]]:
        return [(c["tool"], self.plain(c["subject"]), c["outcome"]) for c in self.tables["claims"]]

    def findings(self) -> Counter[str]:
        lines = (f"{f['summary']} [{f['rule']}]" for f in self.tables["findings"])
        return Counter(re.sub(r" \(pid \d+\)", "", self.plain(line)) for line in lines)

    def programs(self) -> Counter[str]:
        """Not a call's own shell, whose wrapper is new each time and whose script is a call."""
        execs = {
            row["process"]
            for row in self._index.rows("SELECT DISTINCT process FROM events WHERE kind = 'exec'")
        }
        return Counter(
            self.plain(p["command"])
            for p in self.tables["processes"]
            if p["id"] in execs
            and p["disclosure"] not in _OWN
            and not (p["first"] and p["claim"] is not None)
        )

    def peers(self) -> Counter[str]:
        reached = (c for c in self.tables["connections"] if c["disclosure"] not in _OWN)
        return Counter({c["host"] or self.plain(c["peer"]) for c in reached if c["kind"] != "bind"})

    def files(self) -> dict[str, Row]:
        """How each changed file of the workspace began and ended."""
        ends: dict[str, Row] = {}
        for change in self.tables["changes"]:
            if change["draft"] or not change["in_workspace"]:
                continue
            if change["kind"] == "rename" and change["source"] in ends:
                ends[change["source"]]["after"] = None
            elif change["kind"] == "rename" and not self._was_draft(change):
                ends[change["source"]] = {"before": change["after"], "after": None}
            if change["before"] is not None or change["after"] is not None:
                ends.setdefault(change["path"], {"before": change["before"]})["after"] = change[
                    "after"
                ]
        return {
            self.plain(path).removeprefix("./"): end
            for path, end in ends.items()
            if (end["before"], end["after"]) != (None, None)
        }

    def _was_draft(self, move: Row) -> bool:
        query = "SELECT 1 FROM changes WHERE draft AND path = ? LIMIT 1"
        return bool(self._index.rows(query, [move["source"]]))

    def state(self, number: int | None, word: str) -> Row:
        content = None if number is None else self._index.content(number)
        if content is None:
            return {"state": "deleted" if word == "changed" else word, "text": ""}
        is_whole = not content["note"] and not content["unknown"]
        return {"state": word, "text": self.plain(content["data"]) if is_whole else None}


def compare(first: Index, second: Index) -> dict[str, Any]:
    """As `onlooker diff --json` prints it. Pairs are of the first run and the second."""
    a, b = _Run(first), _Run(second)
    outline = {
        "verdict": [run.summary["verdict"] for run in (a, b)],
        "exit_code": [run.summary["command"]["exit_code"] for run in (a, b)],
        "brief": [run.plain(run.summary["brief"] or "") for run in (a, b)],
    }
    lists = {
        "findings": _apart(a.findings(), b.findings()),
        "calls": list(_calls(a.calls(), b.calls())),
        "programs": _apart(a.programs(), b.programs()),
        "peers": _apart(a.peers(), b.peers()),
        "files": list(_files(a, b)),
    }
    same = all(one == other for one, other in outline.values()) and not any(lists.values())
    return {"same": same, **outline, **lists}


def _apart(a: Counter[str], b: Counter[str]) -> list[Row]:
    return [{"what": key, "count": [a[key], b[key]]} for key in sorted(a | b) if a[key] != b[key]]


def _calls(a: list[tuple[str, str, str]], b: list[tuple[str, str, str]]) -> Iterator[Row]:
    for tag, low, high, start, end in SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        for side, calls in (("first", a[low:high]), ("second", b[start:end])):
            for tool, subject, outcome in calls if tag != "equal" else ():
                yield {"only_in": side, "tool": tool, "subject": subject, "outcome": outcome}


def _files(a: _Run, b: _Run) -> Iterator[Row]:
    ours, theirs = a.files(), b.files()
    for path in sorted(ours.keys() | theirs.keys()):
        # A file that one run left alone is taken to be as the other found it.
        one = a.state(ours[path]["after"], "changed") if path in ours else None
        other = b.state(theirs[path]["after"], "changed") if path in theirs else None
        one = one or b.state(theirs[path]["before"], "untouched")
        other = other or a.state(ours[path]["before"], "untouched")
        if one["text"] is None or one != other:
            states = [one["state"], other["state"]]
            yield {"path": path, "state": states, "diff": _diff(one["text"], other["text"])}


def _diff(one: str | None, other: str | None) -> list[str] | None:
    """None if the two cannot be compared."""
    if one is None or other is None:
        return None
    old, new = ([*re.findall(r".*\n|.+", text)] for text in (one, other))
    if "\0" in one + other or len(old) * len(new) > _MAX_PAIRS:
        return [] if one == other else [f"@@ {len(one):,} and {len(other):,} characters differ @@"]
    lines = list(unified_diff(old, new))[2:]
    return [line[:-1] if line.endswith("\n") else f"{line} (no line end)" for line in lines]


def lines(difference: dict[str, Any]) -> Iterator[str]:
    """`-` is the first run and `+` the second."""
    if difference["same"]:
        yield f"The two runs did the same, and both are {difference['verdict'][0]}."
    for key, title in (("verdict", "verdict"), ("exit_code", "exit code"), ("brief", "brief")):
        one, other = (printable(str(value), 200) for value in difference[key])
        if difference[key][0] != difference[key][1]:
            yield from (title, f"  - {one}", f"  + {other}")
    for key in ("findings", "calls", "programs", "peers"):
        yield from [key] * bool(difference[key])
        yield from (f"  {printable(_item(item), 300)}" for item in difference[key])
    for file in difference["files"]:
        states = "{} in the first, {} in the second".format(*file["state"])
        yield f"file {printable(file['path'])}: {states}"
        unknown = ["(not compared: the record or the index lacks some of it)"]
        yield from (
            f"  {printable(line)}" for line in (unknown if file["diff"] is None else file["diff"])
        )


def _item(item: Row) -> str:
    if "only_in" in item:
        sign = "-" if item["only_in"] == "first" else "+"
        return f"{sign} {item['tool']} ({item['outcome']}): {item['subject']}"
    one, other = item["count"]
    counts = f" ({one:,} and {other:,} times)" if max(one, other) > 1 else ""
    return f"{'-' if one > other else '+'} {item['what']}{counts}"
