"""From a user's YAML file to a plan, with its inputs copied or pinned."""

import os
import re
import secrets
import shlex
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from onlooker import __version__
from onlooker.api import task_brief as briefs
from onlooker.clients import pinned
from onlooker.errors import UsageError
from onlooker.input_models import (
    InputModel,
    OneOrMore,
    Text,
    Texts,
    as_text,
    convert,
    must_be,
    one_of,
    whole,
)
from onlooker.rules.packs import RuleSet, shipped_packs
from onlooker.toolprobe.drivers import DRIVERS
from onlooker.trials import pinned_files
from onlooker.trials.plan import (
    CONDITIONS,
    MAX_ATTEMPTS,
    TrialClient,
    TrialsPlan,
    TrialTask,
)
from onlooker.trials.sample_size import share
from onlooker.trials.stats import binomial
from onlooker.units import seconds_in
from onlooker.yaml_loader import FilePlace, read_yaml

_HERE = "{here}"
_NOT_FOR_THE_PROBE = ("brief", "workspace", "check", "rules", "policy", "success")
_MAX_SECONDS = 7 * 24 * 3600

OptionCheck = Callable[[list[str]], None]
"""Raises unless a plan may give these options to `onlooker run`."""


def _split(value: object) -> object:
    try:
        return shlex.split(value) if isinstance(value, str) else value or []
    except ValueError as error:
        raise UsageError(f"{value!r} cannot be split into words: {error}") from None


def _digits(value: object) -> object:
    return str(value) if type(value) is int else value


# Each is text, since YAML would turn 010 into 8 and `off` into false.
_Words = Annotated[
    list[Annotated[str, Meta(pattern=r"^[^\x00]*$")]],
    must_be("a list of texts; put each in quotes", _split),
]
_Name = Annotated[str, must_be("text; put it in quotes", lambda value: as_text(_digits(value)))]
_Timeout = Annotated[
    float,
    must_be(
        "a time such as 90, 90s or 10m, up to a week",
        lambda value: seconds_in(str(value)),
        gt=0,
        le=_MAX_SECONDS,
    ),
]
_Variables = dict[
    Annotated[str, must_be("that of a variable", pattern=r"^[^=\x00]+$")],
    Annotated[str, must_be("text; put it in quotes", _digits)],
]


class _Settings(InputModel):
    """What a task takes from the plan, unless it has its own."""

    name: _Name = ""
    brief: Text = ""
    workspace: Text = ""
    check: Text = ""
    rules: Texts = []
    policy: Text = ""
    success: Annotated[list[Annotated[str, one_of(CONDITIONS)]], OneOrMore] = []
    timeout: _Timeout = 0.0
    options: _Words = []


class _TaskEntry(_Settings):
    noun = "a task"
    probe: Text = "plain"


class _ClientEntry(InputModel):
    noun = "a client"
    name: _Name = ""
    command: _Words = []
    options: _Words = []
    env: _Variables = {}
    scripted: bool = False
    client: Text = ""
    model: Text = ""
    path: Text = ""


class _PlanEntry(_Settings, kw_only=True):
    noun = "a plan"
    tasks: Annotated[list[_TaskEntry], must_be("a list of one task or more", min_length=1)]
    clients: Annotated[
        list[_ClientEntry], must_be("one, or two to compare", min_length=1, max_length=2)
    ]
    trials: Annotated[int, whole(1, read=lambda v: int(v) if type(v) is str else v)] = 0
    stop: Annotated[str, one_of(("fixed", "early"))] = "fixed"
    about: Annotated[str, one_of(("these-tasks", "similar-tasks"))] = ""
    confidence: Annotated[
        float, must_be("0.8 or more", lambda v: share(v, "`confidence`"), ge=0.8)
    ] = 0.95
    target: Annotated[float, must_be("a share", lambda v: share(v, "`target`"))] | None = None

    def validate(self) -> None:
        tasks, is_early = len(self.tasks), self.stop == "early"
        self.about = self.about or ("similar-tasks" if tasks > 1 else "these-tasks")
        if self.about == "similar-tasks" and tasks == 1:
            raise self.fault("about", "one task says nothing about similar ones: add more")
        if is_early and self.target is None and len(self.clients) == 1:
            raise self.fault("stop", "to stop early, a plan needs a `target` or two clients")
        if not self.trials and not is_early and self.target and self.about == "these-tasks":
            self.trials = -(-binomial.needed(self.target, 1 - self.confidence) // tasks)
        if not self.trials:
            most = "at most " if is_early else ""
            raise self.fault("trials", f"say in `trials` how often {most}each task is tried")
        if self.trials * tasks * len(self.clients) > MAX_ATTEMPTS:
            raise self.fault("trials", f"a plan has at most {MAX_ATTEMPTS:,} attempts")
        if is_early and self.about == "these-tasks" and self.trials == 1:
            raise self.fault(
                "trials", "it stops only between rounds, so one round cannot end early"
            )


def make(file: Path, out: Path, check_options: OptionCheck) -> TrialsPlan:
    """Write the plan into `out`. If the file is refused, nothing is left behind."""
    top = convert(read_yaml(file, "plan"), _PlanEntry, FilePlace(str(file), 1))
    existed = os.path.lexists(out)
    if existed and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is not empty, and a plan is never changed: choose another --out")
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        plan = _PlanBuilder(file, out.resolve(), check_options).plan(top)
        plan.save(out)
    except BaseException:
        shutil.rmtree(out / "inputs", ignore_errors=True)
        if not existed:
            shutil.rmtree(out, ignore_errors=True)
        raise
    return plan


class _PlanBuilder:
    def __init__(self, file: Path, out: Path, check_options: OptionCheck) -> None:
        self._file, self._here, self._out, self._check_options = (
            file,
            file.parent.resolve(),
            out,
            check_options,
        )
        self._copies: dict[Path, str] = {}
        self._digests: dict[str, str] = {}
        self._judged: set[tuple[object, ...]] = set()

    def plan(self, top: _PlanEntry) -> TrialsPlan:
        tasks = [self._task(task, top, number) for number, task in enumerate(top.tasks, 1)]
        clients = [self._client(client, tasks) for client in top.clients]
        _distinct(top.tasks, [task.name for task in tasks], "tasks")
        _distinct(top.clients, [client.name for client in clients], "clients")
        return TrialsPlan(
            name=top.name or self._file.stem,
            tasks=tasks,
            clients=clients,
            trials=top.trials,
            stop=top.stop,
            about=top.about,
            confidence=top.confidence,
            target=top.target,
            seed=secrets.token_hex(16),
            created=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            version=__version__,
        )

    def _task(self, given: _TaskEntry, top: _PlanEntry, number: int) -> TrialTask:
        def home(key: str) -> _Settings:
            return given if key in given.as_written else top

        pins: dict[str, str] = {}
        timeout = home("timeout").timeout
        if "probe" in given.as_written:
            for key in (key for key in _NOT_FOR_THE_PROBE if key in given.as_written):
                raise given.fault(key, f"the probe takes no `{key}`: only its `verified` decides")
            variant = "plain" if given.probe == "true" else given.probe
            options = ["--variant", variant, *self._words(given.options, pins)]
            name = given.name or ("probe" if variant == "plain" else f"probe {variant}")
            return TrialTask(
                name, ["verified"], timeout or 240.0, variant, options=options, pins=pins
            )

        options = self._options(home("options"), pins)
        options += self._rules(home("rules"), home("policy"), pins)
        brief, workspace = (self._path(home(key), key) for key in ("brief", "workspace"))
        if brief:
            with home("brief").blaming("brief"):
                briefs.load(brief, {}, False)
        if workspace and not workspace.is_dir():
            raise home("workspace").fault("workspace", f"{workspace} is not a folder")
        check = home("check").check
        for name in re.findall(re.escape(_HERE) + r"/([^\s;&|<>()'\"]+)", check):
            self._pin(self._here / name, pins)
        return TrialTask(
            name=given.name
            or os.path.splitext(given.brief)[0]
            or given.workspace
            or f"task {number}",
            success=_success(home("success"), bool(check)),
            timeout=timeout or 600.0,
            brief=self._copy(brief, pins),
            workspace=self._copy(workspace, pins),
            check=check.replace(_HERE, shlex.quote(str(self._here))) or None,
            options=options,
            pins=pins,
        )

    def _client(self, given: _ClientEntry, tasks: list[TrialTask]) -> TrialClient:
        pins: dict[str, str] = {}
        command, known = self._words(given.command, pins), given.client or None
        name = given.name or (Path(command[0]).name if command else known or "client")
        with given.blaming("client"):
            pinned(known)
        if not all(task.probe for task in tasks) and not command:
            raise given.fault("command", "the client needs a `command`, such as [claude, -p]")
        if any(task.probe for task in tasks):
            if (known := known or name) not in DRIVERS:
                raise given.fault("client", f"`client` must be one of {', '.join(DRIVERS)}")
            if given.scripted == bool(given.model):
                raise given.fault("model", "the probe needs either a `model` or `scripted: true`")
        elif extra := next((key for key in ("model", "path") if key in given.as_written), None):
            raise given.fault(extra, f"`{extra}` is for the probe: put it in the `command`")
        path = self._path(given, "path")
        return TrialClient(
            name=name,
            command=command,
            options=self._options(given, pins),
            env={key: text.replace(_HERE, str(self._here)) for key, text in given.env.items()},
            scripted=given.scripted,
            client=known,
            model=given.model or None,
            path=str(path) if path else None,
            pins=pins,
        )

    def _rules(self, rules: _Settings, policy: _Settings, pins: dict[str, str]) -> list[str]:
        """Rule files stay where they are, since they may name their neighbours."""
        names = [
            name if name in shipped_packs() else str(self._pin(self._here / name, pins))
            for name in rules.rules
        ]
        file = self._path(policy, "policy")
        if (names or file) and (*names, file) not in self._judged:
            self._judged.add((*names, file))
            with policy.blaming("policy") if file else rules.blaming("rules"):
                RuleSet(names, file).rules  # noqa: B018 (compiled, so that a mistake shows now)
        options = [word for name in names for word in ("--rules", name)]
        return options + (["--policy", str(self._pin(file, pins))] if file else [])

    def _options(self, given: _Settings | _ClientEntry, pins: dict[str, str]) -> list[str]:
        options = self._words(given.options, pins)
        with given.blaming("options"):
            self._check_options(options)
        return options

    def _words(self, given: list[str], pins: dict[str, str]) -> list[str]:
        words = [word.replace(_HERE, str(self._here)) for word in given]
        for written, word in zip(given, words, strict=True):
            if written.startswith(_HERE) and os.path.isfile(word):
                self._pin(Path(word), pins)
        return words

    def _path(self, given: InputModel, key: str) -> Path | None:
        if not (name := getattr(given, key)):
            return None
        path = self._here / os.path.expanduser(name.replace(_HERE, str(self._here)))
        if not os.path.exists(path):
            raise given.fault(key, f"{path} does not exist")
        return Path(os.path.normpath(path))

    def _pin(self, path: Path, pins: dict[str, str]) -> Path:
        """A missing one is left to whatever uses it."""
        if str(path) in self._digests or os.path.exists(self._out / path):
            if str(path) not in self._digests:
                self._digests[str(path)] = pinned_files.digest(self._out / path)
            pins[str(path)] = self._digests[str(path)]
        return path

    def _copy(self, path: Path | None, pins: dict[str, str]) -> str | None:
        if path is None:
            return None
        if path not in self._copies:
            self._copies[path] = f"inputs/{len(self._copies) + 1}/{path.name}"
            pinned_files.copy(path.resolve(), self._out / self._copies[path], leave_out=self._out)
        return str(self._pin(Path(self._copies[path]), pins))


def _distinct(given: Sequence[InputModel], names: list[str], what: str) -> None:
    seen = set()
    for each, name in zip(given, names, strict=True):
        if name in seen:
            raise each.fault("name", f"two {what} are called {name!r}: give each a `name`")
        seen.add(name)


def _success(given: _Settings, has_check: bool) -> list[str]:
    if given.success and ("check" in given.success) != has_check:
        cause = "has a `check`" if has_check else "has no `check`"
        raise given.fault("success", f"`success` does not fit a task that {cause}")
    usual = CONDITIONS if has_check else CONDITIONS[:2]
    return [condition for condition in CONDITIONS if condition in (given.success or usual)]
