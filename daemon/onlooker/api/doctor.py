"""Whether this host can record: each need in turn, and then a real recording."""

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from onlooker.api.bundle import open_bundle
from onlooker.api.run import run
from onlooker.errors import HostError, OnlookerError
from onlooker.recorder.agent_user import invoker
from onlooker.recorder.kernel import requirements


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str
    """What was found, or the remedy."""


def examine() -> Iterator[Check]:
    checks = [_tried(name, check) for name, check in requirements.CHECKS.items()]
    yield from checks
    if all(check.passed for check in checks):
        yield _tried("recording", _record_a_write)


def _tried(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, True, check())
    except OnlookerError as error:
        return Check(name, False, str(error))


def _record_a_write() -> str:
    token = os.urandom(8).hex()
    with tempfile.TemporaryDirectory(prefix="onlooker-") as folder:
        if owner := invoker():
            os.chown(folder, owner.uid, owner.gid)
        # The file is deleted, so that only the probes can tell what it held.
        command = ["/bin/sh", "-c", f"printf {token} > probe; rm probe"]
        result = run(command, out=Path(folder, "bundle"), cwd=folder, client="none")
        bundle = open_bundle(result.bundle)
        if not result.verified or bundle.read_file("probe") != token.encode():
            raise HostError("the probes loaded, but a test write was not recorded whole")
    how = "as root" if os.geteuid() == 0 else "through sudo"
    return f"a test write was recorded and sealed, {how}, with {bundle.manifest.recorder['loader']}"
