"""What a client's install says of itself: its release, and the hosts that its code names.

This is read when the run ends and sealed with it, so a verdict never needs the install.
"""

import contextlib
import json
import mmap
import os
import re
from collections.abc import Iterable, Iterator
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


def summaries(
    programs: Iterable[str], brands: Iterable[str], since: float
) -> Iterator[tuple[bytes, bytes]]:
    """For each client among these programs that stood unchanged from that time."""
    wanted = tuple(brands)
    for program in sorted({os.path.realpath(path) for path in programs}):
        if any(brand in program for brand in wanted):
            with contextlib.suppress(OSError, ValueError):
                yield PREFIX + os.fsencode(program), _summary(Path(program), since)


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
    if not file.stat().st_size:
        return set()
    with file.open("rb") as source, mmap.mmap(source.fileno(), 0, prot=mmap.PROT_READ) as data:
        names = {_HOLE.sub(b"*", name).rstrip(b".") for name in set(_URL.findall(data))}
    return {name.decode() for name in names if _HOST.fullmatch(name)}
