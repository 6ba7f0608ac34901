"""A trial's recording, from after its agent's setup until its container is stopped.

A task with several steps gets one for each step.
"""

import asyncio
import contextlib
import json
import logging
import os
import re
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

from harbor.agents.installed.base import BaseInstalledAgent
from harbor.environments.docker.docker import _sanitize_docker_compose_project_name
from harbor.trial.hooks import TrialEvent, TrialHookEvent
from harbor.trial.trial import Trial

from onlooker.api.control import phase
from onlooker.bundle.phases_and_freezes import GRADING
from onlooker.errors import HostError, OnlookerError
from onlooker.import_path import own_command
from onlooker.integrations.harbor import rewards
from onlooker.integrations.harbor.summary import REPLAY, TrialVerdict
from onlooker.integrations.recorder_client import RecorderClient
from onlooker.recorder.messages import HarnessContainer
from onlooker.verdict import Verification

_TRAJECTORY, _TESTS = "trajectory.json", "/tests"
_logger = logging.getLogger(__name__)


class TrialSettings(NamedTuple):
    options: dict[str, Any]
    """Those of `run`."""
    out: str | None
    """The folder that gets the bundles, unless the daemon's spool does."""


class RecordedTrial:
    def __init__(self, trial: Trial, settings: TrialSettings) -> None:
        self._trial, self._settings = trial, settings
        self._is_inside = isinstance(trial.agent, BaseInstalledAgent)
        self._recorder: RecorderClient | None = None
        self._run, self._log, self._was_cut_short = "", b"", False
        self._results: list[Verification] = []
        self._failure, self._steps_begun = "", 0

    def add_hooks(self) -> None:
        trial, environment = self._trial, self._trial.agent_environment
        trial.add_hook(TrialEvent.AGENT_START, self._on_agent_start)
        trial.add_hook(TrialEvent.AGENT_END, self._on_agent_end)
        trial.add_hook(TrialEvent.VERIFICATION_START, self._read_trajectory)
        trial.add_hook(TrialEvent.END, self._on_end)
        # No hook comes between the verifier and the container's end, which takes the disk with it.
        environment.stop = self._after_finishing(environment.stop)
        environment.stop_service = self._after_finishing(environment.stop_service)

    def _after_finishing(self, stop: Callable[..., Awaitable[None]]) -> Callable[..., Any]:
        async def finish_and_stop(*arguments: Any, **options: Any) -> None:
            try:
                await self._finish()
            finally:
                await stop(*arguments, **options)

        return finish_and_stop

    async def _on_agent_start(self, event: TrialHookEvent) -> None:
        await self._finish()
        self._log, self._was_cut_short = b"", True
        self._steps_begun += 1
        self._recorder = recorder = RecorderClient()
        try:
            container = await self._container()
            await recorder.begin(await _opener(container), self._options(), container)
        except Exception as error:
            await self._fail(error)
            if self._settings.options["policy"]:
                raise HostError("Onlooker is not recording, so the policy would not hold") from None

    async def _on_agent_end(self, event: TrialHookEvent) -> None:
        # Harbor calls this from a `finally`, and notes a timeout or an error only afterwards.
        self._was_cut_short = sys.exception() is not None
        await self._read_trajectory(event)
        if self._recorder and self._recorder.is_recording:
            socket = self._settings.options["socket"]
            try:
                await asyncio.to_thread(phase, self._run, GRADING, socket=socket)
                await self._recorder.end_turn()
            except OnlookerError as error:
                await self._fail(error)

    async def _read_trajectory(self, event: TrialHookEvent | None = None) -> None:
        """As early as it is there, since the container can write to its folder."""
        path = self._trial.paths.agent_dir / _TRAJECTORY
        if not (self._log or self._is_inside):
            with contextlib.suppress(OSError), open(path, "rb", opener=_plain_file) as file:
                self._log = file.read() or b""

    async def _finish(self) -> None:
        if (recorder := self._recorder) is None:
            return
        await self._read_trajectory()
        try:
            if recorder.address:  # or else the trial was cancelled while the recording began
                self._results.append(await recorder.finish(self._log, self._was_cut_short))
        except Exception as error:
            await self._fail(error)
        self._recorder = None
        await recorder.close()

    async def _fail(self, error: Exception) -> None:
        self._failure = str(error) if isinstance(error, OnlookerError) else repr(error)
        _logger.warning("Trial %s has no record: %s", self._trial.config.trial_name, self._failure)
        recorder, self._recorder = self._recorder, None
        if recorder:
            await recorder.close()

    async def _on_end(self, event: TrialHookEvent) -> None:
        await self._finish()
        folder: Path = self._trial.paths.trial_dir
        verdict = TrialVerdict.of(self._results, self._failure)
        if verdict.bundle:
            command = [*own_command(), "replay", verdict.bundle, "--html", str(folder / REPLAY)]
            try:
                await _output_of(command)
            except HostError as error:
                _logger.warning("Trial %s has no replay: %s", event.trial_name, error)
        verdict.save(folder)
        rewards.add_verdict(event.result, verdict.verdict, self._trial.paths.result_path)

    async def _container(self) -> HarnessContainer:
        environment = self._trial.agent_environment
        project = _sanitize_docker_compose_project_name(environment.session_id)
        labels = (f"project={project}", "service=main")
        filters = [f"--filter=label=com.docker.compose.{label}" for label in labels]
        found = (await _output_of(["docker", "ps", "--quiet", *filters])).split()
        if len(found) != 1:
            raise HostError(f"the trial has {len(found)} running containers for its service main")
        task = self._trial.task
        folders = [task.paths.tests_dir]
        if steps := task.config.steps:
            folders.append(task.paths.step_tests_dir(steps[self._steps_begun - 1].name))
        tests = [(str(folder.absolute()), _TESTS) for folder in folders if folder.is_dir()]
        return HarnessContainer(found[0], environment.task_env_config.workdir, tests)

    def _options(self) -> dict[str, Any]:
        label = re.sub(r"[^A-Za-z0-9_-]+", "-", self._trial.config.trial_name)[:70]
        name, out = f"trial-{label}-{os.urandom(4).hex()}", self._settings.out
        self._run = os.path.join(out, name) if out else name
        options = self._settings.options | {"run_id": name, "out": out and self._run}
        return options if self._is_inside else options | {"client": "atif", "log": _TRAJECTORY}


async def _opener(container: HarnessContainer) -> list[str]:
    """It does nothing in the container. Its last word is the health check's script, if any."""
    asked = ["docker", "inspect", "--format={{json .Config.Healthcheck}}", container.name]
    kind, *words = (json.loads(await _output_of(asked)) or {}).get("Test") or ["NONE"]
    health_check = words[-1:] if kind == "CMD-SHELL" or words[-2:-1] == ["-c"] else []
    place = [f"--workdir={container.folder}"] if container.folder else []
    return ["docker", "exec", *place, container.name, "/bin/sh", "-c", ":", *health_check]


def _plain_file(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


async def _output_of(command: list[str]) -> str:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
    )
    output, errors = await process.communicate()
    if process.returncode:
        raise HostError(errors.decode(errors="replace").strip())
    return output.decode(errors="replace")
