"""The process that talks to the store. A store's library is large, so this one runs only while
there is something to ship.
"""

import hashlib
import os
import tempfile
import time
from pathlib import Path

from onlooker.bundle.pack import SUFFIX
from onlooker.bundle.stores import Store
from onlooker.errors import OnlookerError, UsageError
from onlooker.recorder.agent_user import drop_privileges
from onlooker.recorder.channel import Channel, Done, Failure
from onlooker.service.messages import CheckStore, Upload


def main() -> None:
    daemon = Channel.to_parent()
    os.umask(0o077)
    if os.geteuid() == 0:
        drop_privileges(0, 0, [])
    while request := daemon.receive(CheckStore, Upload):
        assert isinstance(request, CheckStore | Upload)
        try:
            store = Store(request.ship.to, request.ship.options)
            recipients = [_recipient(key) for key in request.ship.encrypt_to]
            url = _upload(request, store, recipients) if isinstance(request, Upload) else None
            daemon.send(Done(url))
        except (OnlookerError, OSError) as error:
            daemon.send(Failure.of(error, "the upload"))


def _upload(upload: Upload, store: Store, recipients: list[object]) -> str:
    # By the hour, so that a listing stays short. The digest keeps two hosts' runs of one id
    # apart, and makes a repeated upload replace itself.
    path, hour = Path(upload.pack), time.strftime("%Y-%m-%d/%H", time.gmtime(upload.started))
    digest = _digest(path)
    name = f"{hour}/{upload.run_id}-{digest[:16]}{SUFFIX}" + ".age" * bool(recipients)
    if recipients:
        import pyrage

        with tempfile.NamedTemporaryFile(dir=path.parent) as encrypted:
            pyrage.encrypt_file(str(path), encrypted.name, recipients)
            store.put(Path(encrypted.name), name, _digest(Path(encrypted.name)))
    else:
        store.put(path, name, digest)
    return store.url_of(name)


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
