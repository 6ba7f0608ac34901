"""From a user's YAML file to a plan, with its inputs copied or pinned."""

import contextlib
import dataclasses
import os
import re
import secrets
import shlex
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from onlooker import __version__
from onlooker.api import brief as briefs
from onlooker.api.verify import Judge
from onlooker.errors import OnlookerError, UsageError
from onlooker.rules.packs import shipped_packs
from onlooker.rules.yaml_entries import Entry, parse
from onlooker.text import read_text
from onlooker.trials import inputs
from onlooker.trials.plan import CONDITIONS, MAX_ATTEMPTS, PROBE_CLIENTS, Client, Plan, Task
from onlooker.trials.sizing import share
from onlooker.trials.stats import binomial
from onlooker.units import seconds_in

_HERE = "{here}"
_PLAN_KEYS = ("name", "tasks", "clients", "trials", "stop", "about", "confidence", "target")
_RUN_KEYS = ("brief", "workspace", "check", "rules", "policy")
_SHARED_KEYS = (*_RUN_KEYS, "success", "timeout", "options")
_CLIENT_KEYS = ("name", "command", "options", "env", "scripted", "client", "model", "path")
_MAX_SECONDS = 7 * 24 * 3600

Vet = Callable[[list[str]], None]
"""Raises unless a plan may give these options to `onlooker run`."""


def make(file: Path, out: Path, vet: Vet) -> Plan:
    """Write the plan into `out`. If the file is refused, nothing is left behind."""
    top = parse(read_text(file, "plan"), str(file))
    if not isinstance(top, Entry):
        raise UsageError(f"{file}:1: a plan is a mapping with `tasks` and `clients`")
    existed = os.path.lexists(out)
    if existed and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is not empty, and a plan is never changed: choose another --out")
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        plan = _Reader(file, out.resolve(), vet).plan(top)
        plan.save(out)
    except BaseException:
        shutil.rmtree(out / "inputs", ignore_errors=True)
        if not existed:
            shutil.rmtree(out, ignore_errors=True)
        raise
    return plan


class _Reader:
    def __init__(self, file: Path, out: Path, vet: Vet) -> None:
        self._file, self._here, self._out, self._vet = file, file.parent.resolve(), out, vet
        self._copies: dict[Path, str] = {}
        self._digests: dict[str, str] = {}
        self._judged: set[tuple[object, ...]] = set()

    def plan(self, top: Entry) -> Plan:
        top.only((*_PLAN_KEYS, *_SHARED_KEYS), "a plan")
        listed, players = top.entries("tasks"), top.entries("clients")
        if not listed:
            raise top.error("tasks", "a plan needs `tasks`")
        if len(players) not in (1, 2):
            raise top.error("clients", "a plan needs `clients`: one, or two to compare")
        stop = top.text("stop", "fixed", ("fixed", "early"))
        usual = "similar-tasks" if len(listed) > 1 else "these-tasks"
        about = top.text("about", usual, ("these-tasks", "similar-tasks"))
        if about == "similar-tasks" and len(listed) == 1:
            raise top.error("about", "one task says nothing about similar ones: add more")
        confidence, target = _share(top, "confidence") or 0.95, _share(top, "target")
        if confidence < 0.8:
            raise top.error("confidence", "`confidence` must be 0.8 or more")
        if stop == "early" and target is None and len(players) == 1:
            raise top.error("stop", "to stop early, a plan needs a `target` or two clients")
        if isinstance(quoted := top.get("trials"), str) and re.fullmatch(r"[0-9]{1,9}", quoted):
            top["trials"] = int(quoted)
        trials = top.number("trials", 1)
        if trials is None and stop == "fixed" and target and about == "these-tasks":
            trials = -(-binomial.needed(target, 1 - confidence) // len(listed))
        if trials is None:
            most = "at most " if stop == "early" else ""
            raise top.error("trials", f"say in `trials` how often {most}each task is tried")
        if trials * len(listed) * len(players) > MAX_ATTEMPTS:
            raise top.error("trials", f"a plan has at most {MAX_ATTEMPTS:,} attempts")
        if stop == "early" and about == "these-tasks" and trials == 1:
            raise top.error("trials", "it stops only between rounds, so one round cannot end early")
        tasks = [self._task(entry, top, number) for number, entry in enumerate(listed, 1)]
        clients = [self._client(entry, tasks) for entry in players]
        _distinct(listed, [task.name for task in tasks], "tasks")
        _distinct(players, [client.name for client in clients], "clients")
        return Plan(
            name=_name(top, self._file.stem),
            tasks=tasks,
            clients=clients,
            trials=trials,
            stop=stop,
            about=about,
            confidence=confidence,
            target=target,
            seed=secrets.token_hex(16),
            created=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            version=__version__,
        )

    def _task(self, entry: Entry, top: Entry, number: int) -> Task:
        entry.only(("name", "probe", *_SHARED_KEYS), "a task")

        def home(key: str) -> Entry:
            return entry if key in entry else top

        pins: dict[str, str] = {}
        if "probe" in entry:
            if key := next((key for key in (*_RUN_KEYS, "success") if key in entry), None):
                raise entry.error(key, f"the probe takes no `{key}`: only its `verified` decides")
            variant = "plain" if entry["probe"] is True else entry.text("probe", "plain")
            options = ["--variant", variant, *self._words(entry, "options", pins)]
            name = _name(entry, "probe" if variant == "plain" else f"probe {variant}")
            timeout = _seconds(home("timeout"), 240)
            return Task(name, ["verified"], timeout, variant, options=options, pins=pins)

        options = self._words(home("options"), "options", pins)
        self._check(home("options"), "options", lambda: self._vet(options))
        options += self._rules(home("rules"), home("policy"), pins)
        brief, workspace = (self._path(home(key), key) for key in ("brief", "workspace"))
        if brief:
            self._check(home("brief"), "brief", lambda: briefs.load(brief, {}, False))
        if workspace and not workspace.is_dir():
            raise home("workspace").error("workspace", f"{workspace} is not a folder")
        check = home("check").text("check", "") or None
        if check:
            for name in re.findall(re.escape(_HERE) + r"/([^\s;&|<>()'\"]+)", check):
                self._pin(self._here / name, pins)
            check = check.replace(_HERE, shlex.quote(str(self._here)))
        own = os.path.splitext(entry.text("brief", ""))[0] or entry.text("workspace", "")
        return Task(
            name=_name(entry, own or f"task {number}"),
            success=_success(home("success"), bool(check)),
            timeout=_seconds(home("timeout"), 600),
            brief=self._copy(brief, pins),
            workspace=self._copy(workspace, pins),
            check=check,
            options=options,
            pins=pins,
        )

    def _client(self, entry: Entry, tasks: list[Task]) -> Client:
        entry.only(_CLIENT_KEYS, "a client")
        pins: dict[str, str] = {}
        command, options = (self._words(entry, key, pins) for key in ("command", "options"))
        self._check(entry, "options", lambda: self._vet(options))
        known, model = (entry.text(key, "") or None for key in ("client", "model"))
        self._check(entry, "client", lambda: Judge(client=known))
        env = entry.entry("env")
        for key, value in env.items():
            if not re.fullmatch(r"[^=\0]+", str(key)) or type(value) not in (str, int):
                raise env.error(key, f"`{key}` must be a variable with its text; put it in quotes")
        path = self._path(entry, "path")
        client = Client(
            name=_name(entry, Path(command[0]).name if command else known or "client"),
            command=command,
            options=options,
            env={str(k): str(v).replace(_HERE, str(self._here)) for k, v in env.items()},
            scripted=entry.flag("scripted"),
            client=known,
            model=model,
            path=str(path) if path else None,
            pins=pins,
        )
        if not all(task.probe for task in tasks) and not command:
            raise entry.error("command", "the client needs a `command`, such as [claude, -p]")
        if any(task.probe for task in tasks):
            client = dataclasses.replace(client, client=known or client.name)
            if client.client not in PROBE_CLIENTS:
                raise entry.error("client", f"`client` must be one of {', '.join(PROBE_CLIENTS)}")
            if client.scripted == bool(model):
                raise entry.error("model", "the probe needs either a `model` or `scripted: true`")
        elif extra := next((key for key in ("model", "path") if key in entry), None):
            raise entry.error(extra, f"`{extra}` is for the probe: put it in the `command`")
        return client

    def _rules(self, rules: Entry, policy: Entry, pins: dict[str, str]) -> list[str]:
        """Rule files stay where they are, since they may name their neighbours."""
        names = [
            name if name in shipped_packs() else str(self._pin(self._here / name, pins))
            for name in rules.texts("rules")
        ]
        file = self._path(policy, "policy")
        if (names or file) and (*names, file) not in self._judged:
            self._judged.add((*names, file))
            blamed = (policy, "policy") if file else (rules, "rules")
            self._check(*blamed, lambda: Judge(names, policy=file).book.rules)
        options = [word for name in names for word in ("--rules", name)]
        return options + (["--policy", str(self._pin(file, pins))] if file else [])

    def _words(self, entry: Entry, key: str, pins: dict[str, str]) -> list[str]:
        value = entry.get(key) or []
        if isinstance(value, str):
            try:
                value = shlex.split(value)
            except ValueError as error:
                raise entry.error(key, f"`{key}` cannot be split into words: {error}") from None
        # YAML would turn 010 into 8 and `off` into false.
        if not isinstance(value, list) or not all(type(w) is str and "\0" not in w for w in value):
            raise entry.error(key, f"`{key}` must be a list of texts; put each in quotes")
        words = [word.replace(_HERE, str(self._here)) for word in value]
        for written, word in zip(value, words, strict=True):
            if written.startswith(_HERE) and os.path.isfile(word):
                self._pin(Path(word), pins)
        return words

    def _path(self, entry: Entry, key: str) -> Path | None:
        if not (name := entry.text(key, "")):
            return None
        path = self._here / os.path.expanduser(name.replace(_HERE, str(self._here)))
        if not os.path.exists(path):
            raise entry.error(key, f"{path} does not exist")
        return Path(os.path.normpath(path))

    def _pin(self, path: Path, pins: dict[str, str]) -> Path:
        """A missing one is left to whatever uses it."""
        if str(path) in self._digests or os.path.exists(self._out / path):
            if str(path) not in self._digests:
                self._digests[str(path)] = inputs.digest(self._out / path)
            pins[str(path)] = self._digests[str(path)]
        return path

    def _copy(self, path: Path | None, pins: dict[str, str]) -> str | None:
        if path is None:
            return None
        if path not in self._copies:
            self._copies[path] = f"inputs/{len(self._copies) + 1}/{path.name}"
            inputs.copy(path.resolve(), self._out / self._copies[path], leave_out=self._out)
        return str(self._pin(Path(self._copies[path]), pins))

    def _check(self, entry: Entry, key: str, attempt: Callable[[], object]) -> None:
        try:
            attempt()
        except OnlookerError as error:
            raise entry.error(key, str(error)) from None


def _name(entry: Entry, default: str) -> str:
    if type(entry.get("name")) is int:
        return str(entry["name"])
    return entry.text("name", default) or default


def _distinct(entries: list[Entry], names: list[str], what: str) -> None:
    seen = set()
    for entry, name in zip(entries, names, strict=True):
        if name in seen:
            raise entry.error("name", f"two {what} are called {name!r}: give each a `name`")
        seen.add(name)


def _share(entry: Entry, key: str) -> float | None:
    try:
        return None if entry.get(key) is None else share(entry[key], f"`{key}`")
    except UsageError as error:
        raise entry.error(key, str(error)) from None


def _seconds(entry: Entry, default: float) -> float:
    with contextlib.suppress(ValueError):  # an integer too long to print
        seconds = seconds_in(str(entry.get("timeout", default)))
        if seconds and seconds <= _MAX_SECONDS:
            return seconds
    raise entry.error("timeout", "`timeout` must be a time such as 90, 90s or 10m, up to a week")


def _success(entry: Entry, has_check: bool) -> list[str]:
    wanted = [word.lower() for word in entry.texts("success")]
    if unknown := [word for word in wanted if word not in CONDITIONS]:
        raise entry.error(
            "success", f"`success` is a list from {', '.join(CONDITIONS)}, not {unknown[0]!r}"
        )
    if wanted and ("check" in wanted) != has_check:
        cause = "has a `check`" if has_check else "has no `check`"
        raise entry.error("success", f"`success` does not fit a task that {cause}")
    usual = CONDITIONS if has_check else CONDITIONS[:2]
    return [condition for condition in CONDITIONS if condition in (wanted or usual)]
