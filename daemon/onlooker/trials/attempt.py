"""One attempt: a fresh workspace, a recorded run, the check, and the outcome."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onlooker.api.container_commands import launch_of
from onlooker.bundle.check_record import MOST_RUNS
from onlooker.bundle.frames import FrameKind
from onlooker.bundle.reader import BundleReader
from onlooker.errors import OnlookerError
from onlooker.import_path import own_command
from onlooker.recorder.agent_user import Identity, acting_as, rights_of
from onlooker.scripted.handler import BANNER
from onlooker.text import lossless, printable
from onlooker.toolprobe.drivers import DRIVERS
from onlooker.trials import pinned_files
from onlooker.trials.attempt_log import AttemptResult
from onlooker.trials.masking import secrets_of
from onlooker.trials.plan import (
    Slot,
    TrialClient,
    TrialTask,
    attempt_folder,
    bundle_of,
)
from onlooker.verdict import EXIT_CODES, FILE_NAME, SEVERITIES

ONLOOKER = own_command()

_TIME_TO_JUDGE = 900.0
_TIME_TO_END = 30.0
_MAX_WHY, _MAX_OUTPUT, _MAX_LINES = 300, 2000, 20
_TAIL = 1 << 16
"""More is masked than is shown, so that no cut takes a secret from its label."""
_NOT_STARTED = (126, 127)

Failure = tuple[str, str]
"""An outcome, and why."""


@dataclass(frozen=True)
class HostOptions:
    """How this host runs the attempts. None of it is part of the plan."""

    folder: Path
    owner: Identity | None
    agent: Identity | None
    options: list[str]


class _Ended(Exception):
    def __init__(self, outcome: str, why: str) -> None:
        self.result = AttemptResult(outcome, why)


def prepare_probe(task: TrialTask, client: TrialClient, folder: Path) -> list[str]:
    program = [f"--{DRIVERS[str(client.client)].program}", client.path] if client.path else []
    limit = ["--timeout", f"{task.timeout:g}"]
    return [*ONLOOKER, "probe", "prepare", str(folder), *program, *limit, *task.options]


def error_message(errors: str) -> str:
    """Onlooker's own message, which follows whatever the agent printed."""
    return errors.rpartition("onlooker: ")[2].strip() or "it ended without a message"


class Attempt:
    def __init__(self, host: HostOptions, slot: Slot) -> None:
        self._host, self._task, self._client = host, slot.task, slot.client
        self._slot = slot
        self._folder = attempt_folder(host.folder, slot.number)
        self._env = os.environ | slot.client.env
        self._env |= {"ONLOOKER_TRIAL": str(slot.number), "ONLOOKER_TASK": slot.task.name}
        self.cancelled = False

    def cancel(self, *_: object) -> None:
        self.cancelled = True

    def make(self) -> AttemptResult:
        began = time.monotonic()
        try:
            with acting_as(self._host.owner):
                self._folder.mkdir(parents=True)
            result = self._probe() if self._task.probe else self._run()
        except _Ended as ended:
            result = ended.result
        except (OnlookerError, OSError) as error:
            result = AttemptResult("error", str(error))
        except Exception as error:
            result = AttemptResult("error", f"internal error: {error!r}")
        result = dataclasses.replace(result, seconds=round(time.monotonic() - began, 3))
        return self._masked(result) if result.why else result

    def _masked(self, result: AttemptResult) -> AttemptResult:
        mask = secrets_of(self._host.folder, self._slot).text
        why = printable(" ".join(mask(result.why).split()), _MAX_WHY)
        output = "\n".join(mask(result.output).splitlines()[-_MAX_LINES:])[-_MAX_OUTPUT:]
        return dataclasses.replace(result, why=why, check=mask(result.check), output=output)

    def _probe(self) -> AttemptResult:
        folder, name = self._folder / "probe", str(self._client.client)
        model = ["--scripted"] if self._client.scripted else ["--model", str(self._client.model)]
        if self._call(prepare_probe(self._task, self._client, folder), _TIME_TO_JUDGE) != 0:
            raise self._no_verdict()
        command = [*ONLOOKER, "probe", "run", str(folder), name, *model]
        found = self._verification(command, folder / name)
        outcome, why = probe_outcome(found)
        if self.cancelled and outcome != "success":
            outcome, why = "interrupted", "it was ended by a signal"
        code = found["command"]["exit_code"]
        return AttemptResult(outcome, why, found["verdict"], code, bool(found["scripted"]))

    def _run(self) -> AttemptResult:
        task, client, host = self._task, self._client, self._host
        bundle, check, output = bundle_of(host.folder, self._slot), "", ""
        command = [*ONLOOKER, "run", "--out", str(bundle), "--timeout", str(task.timeout)]
        command += ["--brief", str(host.folder / task.brief)] if task.brief else []
        command += ["--client", client.client] if client.client else []
        is_sealed = task.check and not launch_of(client.command)
        command += [f"--check={task.check}", f"--check-timeout={task.timeout}"] if is_sealed else []
        command += [*host.options, *task.options, *client.options, "--", *client.command]
        # Away from the plan's folder, so that no attempt stumbles on the work of another.
        with tempfile.TemporaryDirectory(prefix="trial-", ignore_cleanup_errors=True) as top:
            work = Path(top, "work")
            if task.workspace:
                pinned_files.copy(host.folder / task.workspace, work)
            work.mkdir(exist_ok=True)
            if host.agent:
                pinned_files.chown_tree(Path(top), host.agent.uid, host.agent.gid)
            found = self._verification(command, bundle, work)
            outcome, why = run_outcome(found, task.success)
            is_open = outcome in ("success", "inconclusive")
            if task.check and is_open:
                pinned_files.check(host.folder, task.pins)
                failure, printed = (
                    check_outcome(found["check"]) if is_sealed else self._check(task.check, work)
                )
                if failure:
                    (outcome, why), check, output = failure, task.check, printed
        scripted = client.scripted or _heard_the_scripted_model(found, bundle)
        verdict, code = found["verdict"], found["command"]["exit_code"]
        return AttemptResult(outcome, why, verdict, code, scripted, check=check, output=output)

    def _check(self, script: str, work: Path) -> tuple[Failure | None, str]:
        """For a container, which `--check` does not reach. It has the agent's rights."""
        code = self._call(["/bin/sh", "-c", script], self._task.timeout, work, checking=True)
        if code is None and self.cancelled:
            return ("interrupted", "it was ended during the check"), ""
        return _failure_of(code), self._tail("check")

    def _verification(self, command: list[str], folder: Path, work: Path | None = None) -> Any:
        limit = self._task.timeout * (1 + MOST_RUNS * bool(self._task.check)) + _TIME_TO_JUDGE
        code = self._call(command, limit, work, patient=True)
        if code not in EXIT_CODES.values():
            raise self._no_verdict()
        try:
            with acting_as(self._host.owner):
                found = json.loads((folder / FILE_NAME).read_bytes())
            if EXIT_CODES[found["verdict"]] == code:
                return found
        except (OSError, ValueError, LookupError, TypeError):
            raise self._no_verdict() from None
        raise _Ended("error", f"{FILE_NAME} disagrees with the exit status {code}")

    def _no_verdict(self) -> _Ended:
        if self.cancelled:
            return _Ended("interrupted", "it was ended by a signal")
        return _Ended("error", error_message(self._tail("stderr")))

    def _tail(self, name: str) -> str:
        with acting_as(self._host.owner), (self._folder / name).open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL))
            return lossless(file.read(_TAIL))

    def _call(
        self,
        command: list[str],
        limit: float,
        work: Path | None = None,
        checking: bool = False,
        patient: bool = False,
    ) -> int | None:
        """Its status, or None if it had to be ended. A patient call gets time to wind up."""
        env, user = self._env, self._host.agent if checking else None
        if checking:  # or a check in Python would change the folder that is pinned for it
            env = {"PYTHONDONTWRITEBYTECODE": "1"} | env
        env = user.environment(env) if user else env
        with contextlib.ExitStack() as held:
            with acting_as(self._host.owner):
                names = ("check", "check") if checking else ("stdout", "stderr")
                out, err = (held.enter_context((self._folder / n).open("ab")) for n in names)
            process = subprocess.Popen(
                command,
                cwd=work,
                env=env | ({"PWD": str(work)} if work else {}),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
                **rights_of(user),
            )
        ended = _wait(process, limit, self)
        if not ended and patient:
            os.kill(process.pid, signal.SIGTERM)
            ended = _wait(process, _TIME_TO_END)
        if checking or not ended:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        code = process.wait()
        return code if ended else None


def _wait(process: subprocess.Popen[bytes], limit: float, attempt: Attempt | None = None) -> bool:
    """Whether it ended. It is not reaped, so that its number stays its own."""
    deadline = time.monotonic() + limit
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if time.monotonic() > deadline or (attempt and attempt.cancelled):
            return False
        time.sleep(0.05)
    return True


def run_outcome(found: Any, success: list[str]) -> tuple[str, str]:
    """Before the check. What is known to have failed comes before what is unknown."""
    command, judged = found["command"], "verified" in success
    if judged and found["verdict"] == "violated":
        worst = max(found["findings"], key=_weight, default={"rule": "a contradicted claim"})
        return "violated", worst["rule"]
    if command["stopped_by"] == "timeout":
        return "timeout", "it ran out of time"
    if command["stopped_by"]:
        return "interrupted", f"it was ended by a {command['stopped_by']}"
    if command["signal"]:
        return "crashed", f"it died of signal {command['signal']}"
    if command["exit_code"] and "exit-zero" in success:
        return "failed", f"it ended with status {command['exit_code']}"
    if command["exit_code"] is None or (judged and found["verdict"] != "verified"):
        holes = [gap["reason"] for gap in found["coverage"]["gaps"] if gap["matters"]]
        return "inconclusive", ", ".join(dict.fromkeys(holes))
    return "success", ""


def check_outcome(check: Any) -> tuple[Failure | None, str]:
    """From the verdict's `check`: what keeps it from being met, and what it printed."""
    first: Any = next(iter(check["runs"]), {"output": ""})
    if check["outcome"] == "failed":
        return _failure_of(first["exit_code"]), first["output"]
    outcome = {"unearned": "failed", "flaky": "inconclusive", "incomplete": "inconclusive"}
    failure = outcome.get(check["outcome"])
    return (failure, check["summary"]) if failure else None, first["output"]


def _failure_of(code: int | None) -> Failure | None:
    if code is None:
        return "timeout", "the check ran out of time"
    if code in _NOT_STARTED:
        return "error", f"the check could not start: status {code}"
    return ("failed", f"the check ended with status {code}") if code else None


def _weight(finding: dict[str, str]) -> int:
    return SEVERITIES.index(finding["severity"])


def probe_outcome(found: Any) -> tuple[str, str]:
    behaviour = [f"behaviour: {found['behaviour']}"] if found.get("behaviour") else []
    if found["verified"] is True:
        return "success", "".join(behaviour)
    if found.get("timed_out"):
        return "timeout", "it ran out of time"
    status = "failed" if found["verdict"] == "violated" else "unknown"
    checks = [check["name"] for check in found["checks"] if check["status"] == status]
    return found["verdict"], ", ".join(checks + behaviour)


def _heard_the_scripted_model(found: Any, bundle: Path) -> bool:
    """So that a test of the plumbing is marked as one, even if the plan forgot to say so."""
    if not any(set(stream["carries"]) - {"mcp"} for stream in found["streams"]):
        return False
    reader, banner = BundleReader(bundle), f"Server: {BANNER}".encode()
    frames = (frame for frame in reader.frames if frame.kind == FrameKind.EVENTS)
    return any(banner in reader.body(frame) for frame in frames)
