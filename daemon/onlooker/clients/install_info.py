"""What a client's install says of itself: its release, and the hosts that its code names.

This is read during the run and sealed with it, so a verdict never needs the install.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from onlooker.protocols.json_documents import mapping, parsed, string

PREFIX = b"install:"
"""Leads the name under which the summary of one install is kept."""
# A template's hole, such as the region in `bedrock-runtime.${region}.amazonaws.com`, becomes `*`.
_HOLE = re.compile(rb"\$?\{[^{}\s]{0,60}\}")
_URL = re.compile(rb"://((?:[a-z0-9.-]|%s){4,160})" % _HOLE.pattern)
_HOST = re.compile(rb"([a-z0-9*-]+\.)*[a-z0-9-]+\.[a-z]{2,}")
_SCRIPTS = (".js", ".mjs", ".cjs")
_MOST_SCRIPTS = 4000


class Installs:
    def __init__(self, brands: Iterable[str], since: float) -> None:
        """Only files that stood unchanged from that time are read."""
        self._brands, self._since = tuple(brands), since
        self._seen: set[str] = set()
        self.summaries: dict[bytes, bytes] = {}

    def add(self, programs: set[str]) -> None:
        """Summarise each client among these programs, unless that has been done."""
        for program in sorted(map(os.path.realpath, programs - self._seen)):
            name = PREFIX + os.fsencode(program)
            if name not in self.summaries and any(brand in program for brand in self._brands):
                with contextlib.suppress(OSError, ValueError):
                    self.summaries[name] = _summary(Path(program), self._since)
        self._seen |= programs


def _summary(program: Path, since: float) -> bytes:
    packages = (up for up in program.parents if "node_modules" in up.parent.parts)
    package = next((up for up in packages if (up / "package.json").is_file()), None)
    files, version = [program], ""
    if package:
        version = string(mapping(parsed((package / "package.json").read_bytes())).get("version"))
        if program.suffix in _SCRIPTS:
            files += [path for path in package.rglob("*") if path.suffix in _SCRIPTS]
    unchanged = (f for f in files[:_MOST_SCRIPTS] if f.is_file() and f.stat().st_ctime < since)
    hosts = sorted({host for file in unchanged for host in _hosts_in(file)})
    return json.dumps({"version": version, "hosts": hosts}).encode()


def _hosts_in(file: Path) -> set[str]:
    """The file is not mapped, since the agent could then kill the reader by truncating it."""
    found = set()
    with file.open("rb") as source:
        while lines := source.read(1 << 22) + source.readline():
            found.update(_URL.findall(lines))
    names = {_HOLE.sub(b"*", name).rstrip(b".") for name in found}
    return {name.decode() for name in names if _HOST.fullmatch(name)}
