"""Onlooker's own folders in a user's home."""

import os
from pathlib import Path
from typing import Protocol


class User(Protocol):
    @property
    def home(self) -> str: ...


def state_folder(owner: User | None) -> Path:
    return _users_folder(owner, "XDG_STATE_HOME", ".local/state")


def cache_folder(owner: User | None) -> Path:
    """The cage hides this folder, so no cache may be kept anywhere else."""
    return _users_folder(owner, "XDG_CACHE_HOME", ".cache")


def _users_folder(owner: User | None, variable: str, default: str) -> Path:
    """With no `owner` it is our own, and only then does our environment have a say."""
    home = owner.home if owner else os.path.expanduser("~")
    given = "" if owner else os.environ.get(variable, "")
    return (Path(given) if os.path.isabs(given) else Path(home, default)) / "onlooker"
