"""A seeded choice among each client's releases of one year, and their installs."""

import json
import re
import subprocess
from datetime import date, datetime
from pathlib import Path
from random import Random
from typing import NamedTuple

_YEAR = 365
_PINNED = Path(__file__).parents[2] / "tests/pinned/package.json"
_CACHE = Path(__file__).parents[2] / ".cache/releases"


class Package(NamedTuple):
    name: str
    program: str
    releases: int
    """How many of its releases a run takes."""


PACKAGES = {
    "claude-code": Package("@anthropic-ai/claude-code", "claude", 12),
    "opencode": Package("opencode-ai", "opencode", 6),
    "codex": Package("@openai/codex", "codex", 6),
    "gemini": Package("@google/gemini-cli", "gemini", 6),
}


def chosen(client: str, seed: int, until: date) -> list[str]:
    """The release nearest to a seeded day in each equal stretch of the year before `until`.

    The releases that the tests pin are left out, since the code was fitted to them.
    """
    package, random = PACKAGES[client], Random(f"{seed} {client}")
    published = json.loads(_npm("view", package.name, "time", "versions", "--json"))
    ages = {
        version: (until - datetime.fromisoformat(published["time"][version]).date()).days
        for version in published["versions"]
        if re.fullmatch(r"[1-9]\d*\.\d+\.\d+|0\.[1-9]\d*\.\d+", version)
    }
    pinned = _PINNED.read_text()
    ages = {v: age for v, age in ages.items() if 0 < age <= _YEAR and f'{v}"' not in pinned}
    found = []
    for stretch in reversed(range(package.releases)):
        wanted = (stretch + random.random()) * _YEAR / package.releases
        found.append(min(ages, key=lambda version: abs(ages[version] - wanted)))
        del ages[found[-1]]
    return found


def installed(client: str, version: str) -> Path:
    """The program that npm puts on the user's PATH."""
    package, folder = PACKAGES[client], _CACHE / f"{client}-{version}"
    program = folder / "node_modules/.bin" / package.program
    if not program.exists():
        folder.mkdir(parents=True, exist_ok=True)
        _npm("install", "--no-audit", "--prefix", str(folder), f"{package.name}@{version}")
    return program


def _npm(*arguments: str) -> bytes:
    return subprocess.run(["npm", *arguments], check=True, capture_output=True).stdout
