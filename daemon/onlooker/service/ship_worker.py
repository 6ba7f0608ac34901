"""The process that talks to the store. A store's library is large, so this one runs only while
there is something to ship. It is given a JSON object a line, and answers each with one.
"""

import hashlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from onlooker.bundle.pack import SUFFIX
from onlooker.bundle.stores import Store
from onlooker.errors import OnlookerError, UsageError
from onlooker.recorder.identity import renounce


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a library may print
    os.umask(0o077)
    if os.geteuid() == 0:
        renounce(0, 0, [])
    for line in sys.stdin:
        try:
            answer = _done(json.loads(line))
        except (OnlookerError, OSError) as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), file=answers, flush=True)


def _done(order: dict[str, Any]) -> dict[str, str]:
    """An order without a file only asks whether such a store can be used."""
    store = Store(order["to"], order["options"])
    recipients = [_recipient(key) for key in order["encrypt_to"]]
    if "file" not in order:
        return {}
    # By the hour, so that a listing stays short. The digest keeps two hosts' runs of one id
    # apart, and makes a repeated upload replace itself.
    path, hour = Path(order["file"]), time.strftime("%Y-%m-%d/%H", time.gmtime(order["started"]))
    digest = _digest(path)
    name = f"{hour}/{order['id']}-{digest[:16]}{SUFFIX}" + ".age" * bool(recipients)
    if not recipients:
        store.put(path, name, digest)
        return {"url": store.url_of(name)}
    import pyrage

    with tempfile.NamedTemporaryFile(dir=path.parent) as encrypted:
        pyrage.encrypt_file(str(path), encrypted.name, recipients)
        store.put(Path(encrypted.name), name, _digest(Path(encrypted.name)))
    return {"url": store.url_of(name)}


def _recipient(key: str) -> object:
    try:
        import pyrage
    except ImportError:
        raise UsageError("`encrypt_to` needs: pip install 'onlooker[fleet]'") from None
    try:
        return pyrage.x25519.Recipient.from_str(key)
    except pyrage.RecipientError:
        raise UsageError("`encrypt_to` takes public keys of age, which begin with age1") from None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
