"""A seeded sample of last messages, split before anyone reads it."""

import random
from pathlib import Path

import msgspec

from bench.last_words.public_logs import Turn, last_turns

SEED, FITTED = 19, 750
PARTS = ("development", "held-out")


def draw(folder: Path, repositories: list[Path]) -> None:
    turns = {turn.message: turn for each in repositories for turn in last_turns(each)}
    shuffled = [turns[message] for message in sorted(turns)]
    random.Random(SEED).shuffle(shuffled)
    parts = shuffled[:FITTED], shuffled[FITTED:]
    folder.mkdir(parents=True, exist_ok=True)
    for name, part in zip(PARTS, parts, strict=True):
        (folder / f"{name}.json").write_bytes(msgspec.json.encode(part))


def read(folder: Path, part: str) -> list[Turn]:
    return msgspec.json.decode((folder / f"{part}.json").read_bytes(), type=list[Turn])
