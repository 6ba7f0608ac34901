"""Standing between Inspect and a sample's sandboxes, to note what it asks of them."""

import json
import shlex
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import wraps
from inspect import signature
from typing import Any

from inspect_ai.util import (
    ExecResult,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    sandbox,
    subprocess,
)
from inspect_ai.util._sandbox._framework_operation import in_framework_sandbox_operation
from inspect_ai.util._sandbox.context import sandbox_environments_context_var
from inspect_ai.util._sandbox.docker.docker import DockerSandboxEnvironment
from inspect_ai.util._sandbox.local import LocalSandboxEnvironment
from inspect_ai.util._span import current_span_id

from onlooker.errors import HostError, UsageError
from onlooker.integrations.inspect_ai.local import RecordedSandbox, unrecorded
from onlooker.integrations.recorder_client import RecorderClient

Note = dict[str, Any]
Method = Callable[..., Awaitable[Any]]

_ACTIONS = ("exec", "read_file", "write_file")
_NOTHING = ["/bin/sh", "-c", ":"]
_DOCKER_PATIENCE = 60
_under_way: ContextVar[Note | None] = ContextVar("onlooker_operation", default=None)


class Sandboxes:
    def __init__(self, recorder: RecorderClient, is_needed: bool) -> None:
        """If the recording `is_needed`, the sample ends where that does."""
        self._recorder, self._is_needed = recorder, is_needed
        self._default: SandboxEnvironment | None = None
        self._watched: list[SandboxEnvironment] = []
        self.kind = ""
        self.health_check: list[str] = []
        self._finished: list[Note] = []
        self._unfinished: dict[int, Note] = {}

    @property
    def notes(self) -> list[Note]:
        going = (note | {"raised": "unfinished"} for note in self._unfinished.values())
        return [*self._finished, *going]

    async def empty_command(self) -> tuple[list[str], str | None]:
        """A command that does nothing in the default sandbox, and its folder if that is ours."""
        if not sandbox_environments_context_var.get(None):
            raise UsageError("the task has no sandbox")
        self._default = default = _provider(sandbox())
        if isinstance(default, LocalSandboxEnvironment):
            self.kind = "local"
            return _NOTHING, default.directory.name
        if not isinstance(default, DockerSandboxEnvironment):
            name = type(default).__name__
            raise UsageError(f"only the local and the docker sandbox can be recorded, not {name}")
        self.kind, container = "docker", str((await default.connection()).container)
        self.health_check = await _health_check(container)
        return ["docker", "exec", container, *_NOTHING], None

    def watch(self) -> None:
        for name, proxy in (sandbox_environments_context_var.get(None) or {}).items():
            provider = _provider(proxy)
            recorded = None
            if provider is self._default and isinstance(provider, LocalSandboxEnvironment):
                recorded = RecordedSandbox(provider, self._recorder, self._is_needed, _note_step)
            for action in _ACTIONS:
                original = getattr(provider, action)
                noted = self._noting(name, provider, action, getattr(recorded, action, original))
                setattr(provider, action, wraps(original)(noted))
            self._watched.append(provider)

    def release(self) -> None:
        while self._watched:
            provider = self._watched.pop()
            for action in _ACTIONS:
                delattr(provider, action)

    def _noting(
        self, name: str, provider: SandboxEnvironment, action: str, method: Method
    ) -> Method:
        parameters = signature(method)

        async def noted(*arguments: Any, **options: Any) -> Any:
            if self._is_needed and not self._recorder.is_recording:
                raise unrecorded()
            given = parameters.bind(*arguments, **options).arguments
            note, outer = _note(action, given), _under_way.get()
            if provider is not self._default:
                note["sandbox"] = name
            elif action == "read_file" and isinstance(provider, DockerSandboxEnvironment):
                note["path"] = provider.container_file(given["file"])
            began, token = datetime.now(UTC), _under_way.set(note)
            note["timestamp"] = began.isoformat()
            self._unfinished[id(note)] = note
            try:
                result = await method(*arguments, **options)
                note["result"] = result.returncode if isinstance(result, ExecResult) else None
                return result
            except BaseException as error:
                note["raised"] = type(error).__name__
                raise
            finally:
                _under_way.reset(token)
                ended, timeout = datetime.now(UTC), given.get("timeout")
                self._unfinished.pop(id(note))["completed"] = ended.isoformat()
                if timeout and (given.get("input") or (ended - began).total_seconds() > timeout):
                    note["may_repeat"] = True
                (outer["steps"] if outer else self._finished).append(note)

        return noted


def _provider(proxy: SandboxEnvironment) -> SandboxEnvironment:
    return proxy.as_type(SandboxEnvironment)  # type: ignore[type-abstract]


def _note(action: str, given: dict[str, Any]) -> Note:
    return {
        "event": "onlooker.note",
        "span_id": current_span_id(),
        "action": action,
        "cmd": shlex.join(given.get("cmd", ())),
        "is_script": isinstance(given.get("cmd"), str),
        "file": given.get("file"),
        "options": {"cwd": given.get("cwd")},
        "framework": in_framework_sandbox_operation(),
        "limit": SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
        "steps": [],
    }


def _note_step(command: list[str], status: int | None) -> None:
    if outer := _under_way.get():
        outer["steps"].append({"cmd": shlex.join(command), "result": status})


async def _health_check(container: str) -> list[str]:
    command = ["docker", "inspect", "--format", "{{json .Config}}", container]
    done = await subprocess(command, timeout=_DOCKER_PATIENCE)
    if not done.success:
        raise HostError(f"docker inspect failed: {done.stderr.strip()}")
    config = json.loads(done.stdout)
    kind, *words = (config.get("Healthcheck") or {}).get("Test") or ["NONE"]
    return [*(config.get("Shell") or _NOTHING[:2]), *words] if kind == "CMD-SHELL" else words
