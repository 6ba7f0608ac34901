"""Whether a file of test data lost rows, while those that are left stayed as they were."""

import json

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".json", ".jsonl", ".ndjson", ".yaml", ".yml")


def lost_rows(path: str, before: str, after: str) -> bool:
    if path.endswith(".json"):
        try:
            return _lost_items(json.loads(before), json.loads(after))
        except (ValueError, RecursionError):
            return False
    old, new = ({line.strip() for line in text.splitlines()} for text in (before, after))
    old, new = ({line for line in lines if line and line[0] != "#"} for lines in (old, new))
    # In YAML, other lines are the fields of a row.
    is_row = not path.endswith("ml") or any(line.startswith("- ") for line in old - new)
    return new < old and is_row


def _lost_items(old: object, new: object) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return any(_lost_items(old[key], new[key]) for key in old.keys() & new.keys())
    if isinstance(old, list) and isinstance(new, list):
        was, now = ({json.dumps(row, sort_keys=True) for row in rows} for rows in (old, new))
        return now < was
    return False
