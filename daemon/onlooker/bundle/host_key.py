"""The host's signing key, which is root's alone, and its public half, which anyone may read."""

import contextlib
import os
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from onlooker.bundle.seal import key_id
from onlooker.errors import HostError, UsageError
from onlooker.text import read_text
from onlooker.user_folders import state_folder

_PRIVATE, CURRENT = "signing.key", "signing.pub"
_HOST_FOLDER = Path("/var/lib/onlooker")


def key_folder() -> Path:
    return Path(os.environ.get("ONLOOKER_KEY_DIR") or _HOST_FOLDER)


def personal_folder() -> Path:
    """For the key that signs a user's masked packs."""
    return state_folder(None) / "keys"


def signing_key(folder: Path | None = None) -> Ed25519PrivateKey:
    """The host's key, or the one in `folder`. It is made on first use."""
    owner, folder = "yours" if folder else "root's", folder or key_folder()
    path = folder / _PRIVATE
    try:
        if not path.exists():
            publish(path, Ed25519PrivateKey.generate().private_bytes_raw(), 0o600)
        status = path.stat()
        if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o077):
            raise HostError(f"the signing key {path} must be {owner} alone (mode 0600)")
        key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(path.read_text()))
        _announce(key, folder)
    except OSError as error:
        raise HostError(f"cannot use the signing key {path}: {error.strerror}") from None
    except ValueError:
        raise HostError(f"the signing key {path} is damaged; remove it to get a new one") from None
    return key


def rotate(folder: Path) -> str:
    """Replace the private key, and return the new one's id. The old public key stays known."""
    key = Ed25519PrivateKey.generate()
    try:
        publish(folder / _PRIVATE, key.private_bytes_raw(), 0o600, replace=True)
        _announce(key, folder)
    except OSError as error:
        raise HostError(f"cannot rotate the key in {folder}: {error.strerror}") from None
    return key_id(key.public_key().public_bytes_raw())


def _announce(key: Ed25519PrivateKey, folder: Path) -> None:
    public = key.public_key().public_bytes_raw()
    for path in (folder / f"{key_id(public)}.pub", folder / CURRENT):
        if not path.is_file() or path.read_bytes().strip() != public.hex().encode():
            publish(path, public, 0o644, replace=True)


def read_public(path: Path, what: str = "key") -> bytes:
    if path.suffix.lower() == ".key":
        raise UsageError(f"{path} is a private key: give {path.with_suffix('.pub')} instead")
    try:
        data = bytes.fromhex(read_text(path, what))
        return Ed25519PublicKey.from_public_bytes(data).public_bytes_raw()
    except ValueError:
        raise UsageError(f"{path} is not a public key: it must hold 64 hex digits") from None


def trusted_signers() -> frozenset[str]:
    """The ids in this host's key folder. Only root's files count, since an agent may run as the
    user who judges it.
    """
    found = set()
    for folder in {key_folder(), _HOST_FOLDER}:
        with contextlib.suppress(OSError):
            found |= {path.stem for path in folder.glob("*.pub") if _is_roots(folder, path)}
    return frozenset(found - {Path(CURRENT).stem})


def _is_roots(*paths: Path) -> bool:
    return all(status.st_uid == 0 and not status.st_mode & 0o022 for status in map(os.stat, paths))


def publish(path: Path, key: bytes, mode: int, replace: bool = False) -> None:
    """Make the file appear whole. Of two first runs, one wins and both use its key."""
    path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "w") as file:
            print(key.hex(), file=file, flush=True)
            os.fsync(descriptor)
        os.chmod(draft, mode)
        with contextlib.suppress(FileExistsError):
            (os.replace if replace else os.link)(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
