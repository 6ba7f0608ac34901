"""A plan: all that is fixed before the first attempt, and the order of the attempts."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from onlooker.errors import UsageError
from onlooker.text import raw, read_text

FORMAT = 1
FILE_NAME = "plan.json"
HASH_NAME = "plan.sha256"
MAX_ATTEMPTS = 100_000
CONDITIONS = ("verified", "exit-zero", "check")

T = TypeVar("T")


@dataclass(frozen=True)
class TrialTask:
    name: str
    success: list[str]
    """The conditions that an attempt must all meet."""
    timeout: float
    probe: str | None = None
    """The probe's variant, if it is the probe."""
    brief: str | None = None
    workspace: str | None = None
    check: str | None = None
    options: list[str] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)
    """The digest of each file or folder that it uses. A relative path is a copy beside the plan."""


@dataclass(frozen=True)
class TrialClient:
    name: str
    command: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    scripted: bool = False
    client: str | None = None
    """Its name among Onlooker's clients."""
    model: str | None = None
    path: str | None = None
    pins: dict[str, str] = field(default_factory=dict)


class Slot(NamedTuple):
    number: int
    task: TrialTask
    repeat: int
    client: TrialClient


@dataclass(frozen=True)
class TrialsPlan:
    name: str
    tasks: list[TrialTask]
    clients: list[TrialClient]
    trials: int
    """For each task and client. If it stops early, the most."""
    stop: str
    """`fixed` or `early`."""
    about: str
    """Whose rate is to be bounded: that of `these-tasks`, or of `similar-tasks`."""
    confidence: float
    target: float | None
    seed: str
    created: str
    version: str

    @property
    def risk(self) -> float:
        return 1 - self.confidence

    @property
    def by_task(self) -> bool:
        return self.about == "similar-tasks"

    @property
    def block(self) -> int:
        """The attempts between two looks at the results: one task's, or one round's."""
        return len(self.clients) * (self.trials if self.by_task else len(self.tasks))

    @cached_property
    def slots(self) -> list[Slot]:
        """Shuffled by the seed. The clients of a pair are neighbours, so they share their time."""
        if self.by_task:
            turns = [(t, r) for t in self._shuffled(self.tasks, "") for r in range(self.trials)]
        else:
            turns = [(t, r) for r in range(self.trials) for t in self._shuffled(self.tasks, r)]
        cells = (
            (task, repeat, client)
            for turn, (task, repeat) in enumerate(turns)
            for client in self._shuffled(self.clients, f"pair {turn}")
        )
        return [Slot(number, *cell) for number, cell in enumerate(cells, 1)]

    def _shuffled(self, items: Iterable[T], salt: object) -> list[T]:
        """Not `random.shuffle`, whose order may change with Python's version."""

        def key(item: tuple[int, T]) -> bytes:
            return hashlib.sha256(f"{self.seed} {salt} {item[0]}".encode()).digest()

        return [item for _, item in sorted(enumerate(items), key=key)]

    @cached_property
    def text(self) -> str:
        return json.dumps({"format": FORMAT, **dataclasses.asdict(self)}, indent=2) + "\n"

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(raw(self.text)).hexdigest()

    def save(self, folder: Path) -> None:
        (folder / FILE_NAME).write_bytes(raw(self.text))
        (folder / HASH_NAME).write_text(f"{self.digest}  {FILE_NAME}\n")


def load(folder: Path) -> TrialsPlan:
    if not (folder / FILE_NAME).is_file():
        raise UsageError(f"{folder} holds no plan: make one with `onlooker trials plan FILE`")
    text = read_text(folder / FILE_NAME, "plan")
    digest = hashlib.sha256(raw(text)).hexdigest()
    if read_text(folder / HASH_NAME, "plan's hash").split()[:1] != [digest]:
        raise UsageError(f"the plan in {folder} was changed after it was hashed: make a new one")
    try:
        fields = json.loads(text)
        if (found := fields.pop("format")) != FORMAT:
            raise UsageError(f"the plan in {folder} has format {found}: upgrade Onlooker")
        fields["tasks"] = [TrialTask(**task) for task in fields["tasks"]]
        fields["clients"] = [TrialClient(**client) for client in fields["clients"]]
        plan = TrialsPlan(**fields)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        plan = None
    if plan is None or plan.digest != digest:
        raise UsageError(f"{folder / FILE_NAME} was not written by `onlooker trials plan`")
    return plan


def attempt_folder(folder: Path, number: int) -> Path:
    return folder / "attempts" / f"{number:05}"


def bundle_of(folder: Path, slot: Slot) -> Path:
    inner = f"probe/{slot.client.client}/bundle" if slot.task.probe else "bundle"
    return attempt_folder(folder, slot.number) / inner
