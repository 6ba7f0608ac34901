"""What a bundle says about its run, beside the events."""

import dataclasses
import json
import secrets
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from onlooker.bundle.check_record import CheckSettings
from onlooker.bundle.layout import RECORDS, Fields
from onlooker.bundle.validation import TOO_MANY_NONCES, Int64, is_layout, nonces_fit, typed
from onlooker.errors import BundleError

FORMAT = 2
FILE_NAME = "manifest.json"

BriefVia = Literal["stdin", "file", "arg"]


@dataclass(frozen=True)
class Assignment:
    """What the caller asked for. Paths and arguments are bytes, as `text.lossless` spells them."""

    argv: list[str]
    cwd: str
    workspace: str
    brief: str | None = None
    """The text as rendered, with its nonces."""
    brief_path: str | None = None
    brief_via: BriefVia = "stdin"
    nonces: dict[str, Annotated[str, Meta(min_length=1)]] = field(default_factory=dict)
    client: str | None = None
    log: str | None = None
    receipt_keys: list[str] = field(default_factory=list)
    receipts_required: list[str] = field(default_factory=list)
    terms: dict[str, Any] = field(default_factory=dict)
    """The rules, the threshold and the task's policy, as they were when the run began."""
    cage: dict[str, Any] | None = None
    """The fields of `CageLimits`."""
    hosted: bool = False
    """The command only opens the run. A harness outside the record then starts its programs."""
    check: dict[str, Any] | None = None
    """The fields of `CheckSettings`."""
    engine_socket: str | None = None
    """Where the command asks Docker for the container that the workspace is in."""

    @property
    def has_outside_agent(self) -> bool:
        """The agent is a part of the harness, which hands over its log at the end."""
        return self.hosted and self.log is not None

    @property
    def check_settings(self) -> CheckSettings | None:
        try:
            return None if self.check is None else typed(self.check, CheckSettings)
        except ValueError:
            raise BundleError(f"the check in {FILE_NAME} is malformed") from None


@dataclass(frozen=True)
class Manifest:
    assignment: Assignment
    host: dict[str, str]
    """`name`, `kernel` and `machine`."""
    recorder: dict[str, str]
    """`version`, `loader` and the SHA-256 of the `probes`."""
    through_sudo: bool
    recorder_pids: Annotated[list[Int64], Meta(min_length=3, max_length=3)]
    """The recorder, its guardian and the caller."""
    started: Int64
    """Nanoseconds on the clock that events use."""
    started_unix: Int64
    """The same moment, in nanoseconds since 1970."""
    run_nonce: str = ""
    """What the run's cgroup was named after, and receipts carry."""
    salt: str = field(default_factory=secrets.token_hex)
    """A masked pack shows the original's hashes and not this, so they confirm no guess."""
    records: dict[str, Fields] = field(default_factory=lambda: dict(RECORDS))
    format: Int64 = FORMAT

    def to_bytes(self) -> bytes:
        return json.dumps(dataclasses.asdict(self), indent=1).encode() + b"\n"

    @classmethod
    def from_bytes(cls, data: bytes) -> "Manifest":
        try:
            fields: dict[str, Any] = json.loads(data)
            if fields["format"] > FORMAT:
                raise BundleError(
                    f"the bundle has format {fields['format']}, and this release reads up to"
                    f" {FORMAT}: upgrade Onlooker"
                )
            manifest = typed({"salt": ""} | fields, cls)
        except (ValueError, KeyError, TypeError, RecursionError):
            manifest = None
        if manifest is None or not is_layout(manifest.records):
            raise BundleError(f"{FILE_NAME} is not the manifest of a bundle")
        if not nonces_fit(manifest.assignment.nonces):
            raise BundleError(f"{FILE_NAME} has {TOO_MANY_NONCES}")
        return manifest
