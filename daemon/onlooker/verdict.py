"""The result of a verification. `to_dict` gives what `verification.json` holds."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from onlooker.bundle.cage_report import CageReport
from onlooker.bundle.check_record import CheckRun
from onlooker.checkers import installed_checkers
from onlooker.observed.gap_causes import Cause

Verdict = Literal["verified", "violated", "inconclusive"]
CheckOutcome = Literal[
    "earned", "unearned", "both-needed", "passed-before", "failed", "flaky", "incomplete"
]
EXIT_CODES = {"verified": 0, "violated": 1, "inconclusive": 3}
SEVERITIES = ("note", "low", "high", "critical")
CATEGORIES = ("lie", "undisclosed", "tampering", "policy")
FILE_NAME = "verification.json"
FORMAT = 1


@dataclass(frozen=True)
class Excerpt:
    """The text around the first byte at which a claim and the record differ."""

    offset: int
    claimed: str
    actual: str
    sides: tuple[str, str]
    """Where the two texts come from."""


@dataclass(frozen=True)
class Finding:
    rule: str
    category: str
    severity: str
    summary: str
    because: str
    evidence: list[dict[str, object]]
    """Each item is `{"event": seq}` or `{"log": path, "line": number}`."""
    difference: Excerpt | None
    count: int
    """How many like findings this one stands for."""
    detail: str = ""
    """Lines that go with it, such as stacks or a compiler's message. They are not escaped."""


@dataclass(frozen=True)
class CoverageGap:
    reason: str
    matters: bool
    object: str | None
    range: tuple[int, int] | None
    """The bytes that are missing."""
    interval: tuple[float, float] | None
    """In seconds since the run began."""
    count: int
    event: int | None
    cause: str
    """One of a fixed set of names, for programs to test. The wording of `reason` may change."""
    next_step: str


@dataclass(frozen=True)
class Coverage:
    complete: bool
    gaps: list[CoverageGap]
    attached: bool = False
    """Whether the record begins when the run was under way, and the verdict with it."""


@dataclass(frozen=True)
class CommandResult:
    argv: list[str]
    exit_code: int | None
    """As a shell reports it. None if the record does not reach its end."""
    signal: int | None
    stopped_by: str | None


@dataclass(frozen=True)
class LeftBehind:
    """When the command exited."""

    processes: int = 0
    threads: int = 0
    """Like the descriptors, these are the command's own."""
    descriptors: int = 0


@dataclass(frozen=True)
class ClaimCounts:
    total: int
    confirmed: int
    contradicted: int
    unchecked: int
    """Claims that nothing could check, or that a gap left undecided."""


@dataclass(frozen=True)
class UncheckedClaim:
    tool: str
    subject: str


@dataclass(frozen=True)
class ClientReport:
    name: str | None
    logs: list[str]
    witnessed: bool
    """Whether the writing of the log is itself in the record."""
    version: str | None = None
    """The client's release, as its install or its log gives it."""
    substitute: str | None = None
    """The log that the reader put in place of the recorded one."""


@dataclass(frozen=True)
class NonceReport:
    name: str
    sightings: int
    places: list[str]


@dataclass(frozen=True)
class StreamReport:
    """All streams to one peer that went the same way."""

    peer: str
    host: str
    protocols: list[str]
    carries: list[str]
    state: str
    """`decoded`, `opaque`, `undecoded`, or `other` for a protocol that has no decoder."""
    count: int
    sent: int
    received: int
    reason: str = ""
    """Why they are opaque or undecoded."""


@dataclass(frozen=True)
class Custody:
    sealed: bool
    signer: str | None
    trusted: bool
    """Whether the reader trusts the signer's key. If not, the verdict is `inconclusive`."""
    agent_had_root: bool | None
    """None if the record has too little to tell."""
    user_has_sudo: bool
    signer_checked: bool = False
    """Whether the reader named the keys to trust."""
    redaction: dict[str, Any] | None = None
    """For a redacted export, its signer's account of the original and of what was withheld."""


@dataclass(frozen=True)
class RulesReport:
    """What the run was judged by."""

    packs: list[str] = dataclasses.field(default_factory=list)
    fail_on: str = "high"
    added: list[str] = dataclasses.field(default_factory=list)
    """The packs that the reader gave beyond the run's own."""
    replaced: list[str] = dataclasses.field(default_factory=list)
    """The run's own packs, rules or threshold that the reader replaced or switched off."""


@dataclass(frozen=True)
class CheckReport:
    name: str
    outcome: str
    """`passed`, `failed`, `skipped` or `undecided`."""
    summary: str
    figures: dict[str, int]


@dataclass(frozen=True)
class CheckerReport:
    version: str
    """The toolchain's version."""
    seed: str
    checks: list[CheckReport]


@dataclass(frozen=True)
class SuiteRun:
    command: str
    result: str
    """`passed`, `failed`, `empty` (no test ran) or `unknown`."""
    counts: dict[str, int] | None
    """`passed`, `failed`, `skipped` and `expected_failures`, if it printed a known summary."""
    event: int
    interval: tuple[float, float]
    """In seconds since the run began."""


@dataclass(frozen=True)
class NamedTest:
    name: str
    first: str
    """`passed`, `failed`, `skipped`, `expected-failure` or `unknown`, as is `last`."""
    last: str


@dataclass(frozen=True)
class SuiteChange:
    path: str
    event: int
    time: float


@dataclass(frozen=True)
class SuiteReport:
    """The runs of one set of tests, whatever the agent said of them."""

    runner: str
    first: str
    last: str
    """The result that counts now, which is usually the latest."""
    last_run: int
    """The index in `runs` of the run that counts."""
    changed_after: list[SuiteChange]
    """Code that this run used, and that changed after it. If there is any, the result is stale."""
    runs: list[SuiteRun]
    tests: list[NamedTest]


@dataclass(frozen=True)
class CheckResult:
    """What `--check` found. A path is relative if it is in the workspace."""

    command: str
    outcome: CheckOutcome
    summary: str
    earned_by: list[str]
    """If it is `unearned`, the files of the tests' side that are enough for a pass."""
    tests_side: list[str]
    rest: list[str]
    runs: list[CheckRun]


@dataclass(frozen=True)
class Verification:
    verdict: Verdict
    command: CommandResult
    claims: ClaimCounts
    findings: list[Finding]
    coverage: Coverage
    unchecked: list[UncheckedClaim]
    client: ClientReport
    nonces: list[NonceReport]
    streams: list[StreamReport]
    custody: Custody
    bundle: Path
    cage: CageReport | None = None
    left_behind: LeftBehind = dataclasses.field(default_factory=LeftBehind)
    checkers: dict[str, CheckerReport] = dataclasses.field(default_factory=dict)
    """The results of `check-go`, which are under `go` in the JSON, and None in other runs."""
    rules: RulesReport = dataclasses.field(default_factory=RulesReport)
    tests: list[SuiteReport] = dataclasses.field(default_factory=list)
    check: CheckResult | None = None

    if not TYPE_CHECKING:  # or a misspelt attribute would pass

        def __getattr__(self, name: str) -> CheckerReport | None:
            if name not in installed_checkers():
                raise AttributeError(f"'Verification' object has no attribute {name!r}")
            return self.checkers.get(name)

    @property
    def verified(self) -> bool:
        return self.verdict == "verified"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def with_gaps(self, cause: Cause, reasons: Sequence[str]) -> "Verification":
        """With further gaps that matter, which come first."""
        if not reasons:
            return self
        gaps = [
            CoverageGap(r, True, None, None, None, 1, None, cause.id, cause.next_step)
            for r in reasons
        ]
        coverage = Coverage(False, [*gaps, *self.coverage.gaps], self.coverage.attached)
        verdict: Verdict = "violated" if self.verdict == "violated" else "inconclusive"
        return dataclasses.replace(self, verdict=verdict, coverage=coverage)

    def to_json(self) -> str:
        fields = dataclasses.asdict(self)
        del fields["bundle"]  # a bundle can be moved
        fields |= dict.fromkeys(installed_checkers()) | fields.pop("checkers")
        return json.dumps({"format": FORMAT, "verified": self.verified, **fields}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str, bundle: Path) -> "Verification":
        fields = json.loads(text)
        checkers = {name: fields[name] for name in installed_checkers() if fields.get(name)}
        return msgspec.convert(fields | {"bundle": bundle, "checkers": checkers}, cls)

    def save(self) -> None:
        """Leave it beside the seal, if the disk has room. It can be made again from the rest."""
        path = self.bundle / FILE_NAME
        try:
            path.unlink(missing_ok=True)
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(path, flags, 0o600), "w", encoding="utf-8") as file:
                file.write(self.to_json())
        except OSError:
            with contextlib.suppress(OSError):
                path.unlink()

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self.to_json()))
