"""What the daemon asks of its helper processes."""

import subprocess

from onlooker.import_path import helper_command
from onlooker.recorder.channel import Channel, Fd, IpcMessage
from onlooker.recorder.messages import RunRules
from onlooker.service.config import Config, Ship

_SHIPPER = helper_command("onlooker.service.ship_worker")


class Configure(IpcMessage, frozen=True):
    file: str | None
    overrides: dict[str, str]


class Configured(IpcMessage, frozen=True):
    config: Config


class ForkDiskReader(IpcMessage, frozen=True):
    channel: Fd


class ForkJudge(IpcMessage, frozen=True):
    channel: Fd
    rules: RunRules


class ForkMasker(IpcMessage, frozen=True):
    channel: Fd
    pack: str
    key_folder: str
    """The daemon's, since the fork server's environment is empty."""


class CheckStore(IpcMessage, frozen=True):
    ship: Ship


class Upload(IpcMessage, frozen=True):
    """`Done` has its URL."""

    ship: Ship
    pack: str
    run_id: str
    started: float


def start_shipper() -> tuple[Channel, "subprocess.Popen[bytes]"]:
    """What a store's library prints goes to standard error, and not into the daemon's log."""
    quiet = subprocess.DEVNULL
    return Channel.to_child(_SHIPPER, stdin=quiet, stdout=2, cwd="/", start_new_session=True)
