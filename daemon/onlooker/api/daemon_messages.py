"""What the daemon is asked, and what a live judge reports. `recorder.messages` has the rest."""

from typing import Any, Literal

from msgspec import Struct

from onlooker.recorder.channel import IpcMessage
from onlooker.recorder.messages import Order, RunRules


class AttachOptions(Struct, frozen=True):
    """What is known of a run whose processes others start. Paths are as those see them."""

    run_id: str | None = None
    workspace: str | None = None
    client: str | None = None
    log: str | None = None
    nonces: dict[str, str] = {}
    rules: RunRules = RunRules()

    def over(self, other: "AttachOptions") -> "AttachOptions":
        """With `other` for whatever this one leaves open, and the rules and nonces of both."""
        return AttachOptions(
            self.run_id or other.run_id,
            self.workspace or other.workspace,
            self.client or other.client,
            self.log or other.log,
            other.nonces | self.nonces,
            RunRules(other.rules.rules + self.rules.rules, self.rules.fail_on),
        )


class Attach(IpcMessage, frozen=True):
    kind: str
    target: str
    options: AttachOptions


class ListRuns(IpcMessage, frozen=True):
    ended: bool


class Wait(IpcMessage, frozen=True):
    run: str
    timeout: float | None


class Tail(IpcMessage, frozen=True):
    run: str | None
    follow: bool


class Hold(IpcMessage, frozen=True):
    run: str
    held: bool


class LogLine(IpcMessage, frozen=True):
    fields: dict[str, Any]


class VerdictReply(IpcMessage, frozen=True):
    verdict: str
    text: str
    """The whole `Verification`, as JSON."""
    bundle: str


class BundleComplete(IpcMessage, frozen=True):
    """To a live judge, once it has been given each file."""


class RulesLoaded(IpcMessage, frozen=True):
    rules: list[tuple[str, str]]
    """The id and the severity of each."""


class FindingReport(IpcMessage, frozen=True):
    key: str
    """What stays the same as the record grows."""
    state: Literal["live", "final", "withdrawn"]
    rule: str
    severity: str
    category: str
    message: str
    evidence: list[dict[str, Any]]
    response: str

    def order(self) -> Order:
        """For a response that is to freeze or to kill."""
        return Order("freeze" if self.response == "freeze" else "kill", self.rule)


class JudgeProgress(IpcMessage, frozen=True):
    events: int
    read_at: float


class JudgeTrouble(IpcMessage, frozen=True):
    """It has stopped looking, but will still give the verdict."""

    cause: str
