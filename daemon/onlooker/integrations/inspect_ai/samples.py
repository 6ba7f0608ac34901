"""A sample's recording, from after its sandbox's setup until before its first scorer."""

import functools
import logging
import os
import re
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import anyio
from inspect_ai.hooks import Hooks, RunEnd, SampleAttemptEnd, SampleAttemptStart, SampleScoring
from inspect_ai.hooks import hooks as register_hooks
from inspect_ai.util import store

import onlooker
from onlooker.errors import OnlookerError
from onlooker.verdict import Verification

BUNDLE_KEY = "onlooker:bundle"
"""In the sample's store, by which `inspect score` finds the evidence again."""

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScorerSettings:
    rules: list[str]
    policy: str | None
    fail_on: str | None
    unchecked: list[str]
    bridged: bool
    out: str | None
    workspace: str | None
    socket: str | None

    def verify(self, bundle: str) -> Verification:
        return onlooker.verify(bundle, rules=self.rules, policy=self.policy, fail_on=self.fail_on)


class RecordedSample:
    def __init__(self, settings: ScorerSettings, attempt: SampleAttemptStart) -> None:
        from onlooker.integrations.inspect_ai.sandboxes import Sandboxes
        from onlooker.integrations.recorder_client import RecorderClient

        self.settings, self.attempt = settings, attempt
        self.result: Verification | None = None
        self.failure = ""
        self._recorder = RecorderClient()
        self._sandboxes = Sandboxes(self._recorder, is_needed=settings.policy is not None)

    async def begin(self) -> None:
        self.failure = "the sample ended before its recording began"
        try:
            empty_command, folder = await self._sandboxes.empty_command()
            await self._recorder.begin(empty_command, self._options(folder))
            self.failure = ""
        except Exception as error:
            self._fail(error)
        self._sandboxes.watch()

    async def finish(self) -> None:
        from onlooker.integrations.inspect_ai.logs import log_of, was_cut_short

        self._sandboxes.release()
        if self.failure:
            return
        try:
            if self.settings.bridged:
                self.result = await self._recorder.finish(b"", was_cut_short())
            else:
                log = log_of(self.attempt, self._sandboxes, self.settings.unchecked)
                self.result = await self._recorder.finish(log)
            store().set(BUNDLE_KEY, str(self.result.bundle))
        except Exception as error:
            self._fail(error)

    async def close(self) -> None:
        self._sandboxes.release()
        await self._recorder.close()

    def _options(self, folder: str | None) -> dict[str, Any]:
        settings, summary = self.settings, self.attempt.summary
        label = re.sub(r"[^A-Za-z0-9_-]+", "-", str(summary.id))[:60]
        name = f"sample-{label}-epoch-{summary.epoch}-{os.urandom(4).hex()}"
        workspace = settings.workspace and os.path.join(folder or "", settings.workspace)
        return {
            "run_id": name,
            "out": settings.out and os.path.join(settings.out, name),
            "cwd": folder or "/",
            "workspace": workspace,
            **({} if settings.bridged else {"client": "inspect", "log": "transcript.jsonl"}),
            "rules": settings.rules,
            "policy": settings.policy,
            "fail_on": settings.fail_on or "high",
            "socket": settings.socket,
        }

    def _fail(self, error: Exception) -> None:
        self.failure = str(error) if isinstance(error, OnlookerError) else repr(error)
        _logger.warning("Sample %s has no record: %s", self.attempt.summary.id, self.failure)


_settings: WeakKeyDictionary[object, ScorerSettings] = WeakKeyDictionary()
_samples: dict[str, RecordedSample] = {}


def record_for(scorer: object, settings: ScorerSettings) -> None:
    """Have the samples of each task with this scorer recorded."""
    _settings[scorer] = settings
    _register()


def current(uuid: str) -> RecordedSample | None:
    return _samples.get(uuid)


@functools.cache
def _register() -> None:
    """Not on import, or Inspect would announce the hooks to those who have no use for them."""
    register_hooks("recording", "Records the samples that Onlooker is to score.")(_SampleHooks)


class _SampleHooks(Hooks):
    async def on_sample_attempt_start(self, data: SampleAttemptStart) -> None:
        from inspect_ai.scorer._score import _scorers  # every `inspect` command loads this module

        ours = [_settings[each] for each in _scorers.get([]) if each in _settings]
        if ours:
            sample = _samples[data.sample_id] = RecordedSample(ours[0], data)
            try:
                await sample.begin()
            except BaseException:  # Inspect reports no end for an attempt that never began
                await _close(data.sample_id, forget=False)
                raise

    async def on_sample_scoring(self, data: SampleScoring) -> None:
        if sample := _samples.get(data.sample_id):
            with anyio.CancelScope(shield=True):
                await sample.finish()

    async def on_sample_attempt_end(self, data: SampleAttemptEnd) -> None:
        await _close(data.sample_id)

    async def on_run_end(self, data: RunEnd) -> None:
        for uuid in [uuid for uuid, each in _samples.items() if each.attempt.run_id == data.run_id]:
            await _close(uuid)


async def _close(uuid: str, forget: bool = True) -> None:
    if sample := (_samples.pop if forget else _samples.get)(uuid, None):
        with anyio.CancelScope(shield=True):
            await sample.close()
