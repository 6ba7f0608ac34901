"""The local sandbox, with its commands, reads and writes made in the sample's cgroup."""

import errno
import os
import sys
from collections.abc import Callable
from typing import Any

from inspect_ai.util import ExecResult, LimitExceededError, SandboxEnvironmentLimits, subprocess
from inspect_ai.util._sandbox._cli import SANDBOX_CLI
from inspect_ai.util._sandbox.local import LocalSandboxEnvironment

from onlooker.integrations.recorder_client import RecorderClient
from onlooker.recorder.targets import harness_gate

_WRITE = ["/bin/sh", "-c", 'mkdir -p -- "${1%/*}/" && exec tee -- "$1" > /dev/null', "sh"]


def unrecorded() -> LimitExceededError:
    """It ends the sample, which is still scored."""
    message = "Onlooker is not recording, so the task's policy does not hold"
    return LimitExceededError("custom", value=0, limit=0, message=message)


class RecordedSandbox:
    """Where a command of ours fails, the sandbox's own way is taken, to raise its error."""

    def __init__(
        self,
        provider: LocalSandboxEnvironment,
        recorder: RecorderClient,
        is_needed: bool,
        note_step: Callable[[list[str], int | None], None],
    ) -> None:
        self._provider, self._recorder, self._note_step = provider, recorder, note_step
        self._exec, self._read, self._write = provider.exec, provider.read_file, provider.write_file
        self._gate = [sys.executable, "-I", "-S", "-B", harness_gate.__file__, recorder.address]
        self._gate.append("must" if is_needed else "may")

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        provider, rest = self._provider, (user, timeout, timeout_retry, concurrency)
        if not (cmd and self._recorder.address):
            return await self._exec(cmd, input, cwd, env, *rest)
        cmd = ["/bin/sh", "-c", cmd] if isinstance(cmd, str) else cmd
        if cmd[0] == SANDBOX_CLI:  # which the sandbox no longer sees behind the gate
            provider._sandbox_tools_used = True
            env = {**(env or {}), provider._SANDBOX_TOOLS_DIR_ENV: str(provider._sandbox_tools_dir)}
        result = await self._exec([*self._gate, *cmd], input, cwd, env, *rest)
        address, _, number = result.stderr.partition(" ")
        if (
            result.returncode == harness_gate.FAILED
            and address == self._recorder.address
            and number.isdecimal()
        ):
            if int(number) == errno.ECONNREFUSED:
                raise unrecorded()
            raise OSError(int(number), os.strerror(int(number)), cmd[0])
        return result

    async def write_file(self, file: str, contents: str | bytes, **options: Any) -> None:
        path = self._path(file)
        # A name such as /dev/stdout would mean another file to another process.
        is_plain = self._recorder.address and (os.path.isfile(path) or not os.path.lexists(path))
        done = is_plain and await self._provider.exec([*_WRITE, path], contents, **options)
        if not (done and done.success):
            await self._write(file, contents, **options)

    async def read_file(self, file: str, text: bool = True, **options: Any) -> str | bytes:
        path, limit = self._path(file), SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        data = await self._read(file, False, **options)
        if self._recorder.address and os.path.isfile(path):
            command, status = ["cat", "--", path], None
            try:
                done = await subprocess(
                    [*self._gate, *command],
                    text=False,
                    cwd=self._provider.directory.name,
                    output_limit=limit,
                )
                data, status = done.stdout if done.success else data, done.returncode
            finally:
                self._note_step(command, status)
        return data.decode() if text else data

    def _path(self, file: str) -> str:
        return os.path.join(self._provider.directory.name, file)
