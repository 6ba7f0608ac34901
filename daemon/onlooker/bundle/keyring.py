"""The public keys in the host's folder and in the user's own."""

import os
import re
import time
from pathlib import Path

from onlooker.bundle import host_key
from onlooker.bundle.seal import key_id
from onlooker.errors import UsageError


def listing() -> list[dict[str, str]]:
    """A key that is not `current` is `known`: it was rotated out, or copied in to be trusted."""
    rows = []
    for owner, folder in (
        ("host", host_key.key_folder()),
        ("personal", host_key.personal_folder()),
    ):
        paths = sorted(folder.glob("*.pub"), key=lambda path: path.stat().st_mtime)
        found = {path: host_key.read_public(path) for path in paths}
        current = found.pop(folder / host_key.CURRENT, None)
        rows += [
            {
                "id": key_id(public),
                "owner": owner,
                "state": "current" if public == current else "known",
                "since": time.strftime("%Y-%m-%d", time.gmtime(path.stat().st_mtime)),
                "public_key": public.hex(),
            }
            for path, public in found.items()
        ]
    return rows


def public_key(prefix: str | None, personal: bool) -> str:
    if personal and prefix is None:
        return (
            host_key.signing_key(host_key.personal_folder()).public_key().public_bytes_raw().hex()
        )
    if prefix is None:
        rows = [row for row in listing() if (row["owner"], row["state"]) == ("host", "current")]
    else:
        rows = [row for row in listing() if row["id"].startswith(prefix.lower())]
    if len(found := {row["public_key"] for row in rows}) == 1:
        return found.pop()
    if prefix is None:
        raise UsageError("this host has no current key: a run or `keys rotate` makes one")
    raise UsageError(f"{'several keys have' if found else 'no key has'} an id that begins {prefix}")


def trust(path: Path) -> str:
    """Put a public key among the host's, and return its id."""
    public, own = host_key.read_public(path), Path("/proc/self/cgroup")
    if own.exists() and re.search(rb"/onlooker-[0-9a-f]{32}", own.read_bytes()):
        raise UsageError("a command that is being recorded cannot add a trusted key")
    if os.name != "posix" or os.geteuid():
        raise UsageError("only root can add a trusted key: use sudo, or give it with --trust")
    host_key.publish(host_key.key_folder() / f"{key_id(public)}.pub", public, 0o644, replace=True)
    return key_id(public)
