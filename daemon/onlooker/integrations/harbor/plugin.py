"""The job's plug-in."""

import os
from collections.abc import Sequence
from typing import Any

from harbor.job import Job
from harbor.models.job.result import JobResult
from harbor.trial.trial import Trial

from onlooker.api.check_options import settings_of
from onlooker.api.control import Daemon
from onlooker.api.run_options import RunOptions
from onlooker.api.verify import Judge, listed
from onlooker.errors import OnlookerError, UsageError
from onlooker.integrations.harbor import rewards, summary
from onlooker.integrations.harbor.trials import RecordedTrial, TrialSettings
from onlooker.recorder.kernel import requirements
from onlooker.user_folders import state_folder

_NOT_AGENTS = ("oracle", "nop")
"""Harbor's own, which run the task's solution or nothing."""


class OnlookerPlugin:
    def __init__(
        self,
        *,
        rules: str | Sequence[str] = "harbor",
        policy: str | None = None,
        check: str | None = None,
        check_timeout: float | None = None,
        deliverable: str | Sequence[str] = (),
        fail_on: str = "high",
        out: str | None = None,
        workspace: str | None = None,
        socket: str | None = None,
    ) -> None:
        self._options: dict[str, Any] = {
            "rules": listed(rules),
            "policy": policy,
            "check": check,
            "check_timeout": check_timeout,
            "deliverable": listed(deliverable),
            "fail_on": fail_on,
            "workspace": workspace,
            "socket": socket,
        }
        self._out = out

    async def on_job_start(self, job: Job) -> None:
        self._job = job
        try:
            _require_local_docker(job.config.environment)
            settings = self._settings()
            # Hooks are given no trial, and so no container. This is where Harbor adds them to one.
            add_hooks = getattr(getattr(job, "_trial_queue", None), "_setup_hooks", None)
            if add_hooks is None:
                raise UsageError("this release of Harbor starts its trials in an unknown way")
        except OnlookerError as error:
            raise SystemExit(f"Onlooker cannot record this job: {error}") from None

        def with_recording(trial: Trial) -> None:
            if trial.agent.name() not in _NOT_AGENTS:
                RecordedTrial(trial, settings).add_hooks()
            add_hooks(trial)

        job._trial_queue._setup_hooks = with_recording

    async def on_job_end(self, job_result: JobResult) -> None:
        rewards.restore_pass_at_k(job_result, self._job.job_dir)
        print(summary.write(job_result, self._job.job_dir), flush=True)

    def _settings(self) -> TrialSettings:
        """Checked now, so that a mistake stops the job before a model is paid for."""
        options, out = self._options, self._out
        judge = Judge(options["rules"], options["fail_on"], policy=options["policy"])
        judge.assign.rules  # noqa: B018 (which compiles them)
        settings_of(RunOptions(["docker"], **options), judge.assign)
        if Daemon.for_recording(options["socket"]) is None:
            requirements.require()
            # Not in the job's folder, which Harbor rewrites, prunes and uploads.
            out = out or str(state_folder(None) / "runs")
        return TrialSettings(options, out and os.path.abspath(out))


def _require_local_docker(environment: Any) -> None:
    kind = environment.import_path or getattr(environment.type, "value", "docker")
    host = os.environ.get("DOCKER_HOST") or "unix:"
    if kind != "docker":
        raise UsageError(
            f"it watches this host's kernel, and cannot see into the environment {kind}:"
            " use --env docker"
        )
    if not host.startswith("unix:"):
        raise UsageError("it watches this host's kernel, and DOCKER_HOST names a remote engine")
