"""The daemon's line to `chambers`, which reads the configuration and supplies its helpers."""

import asyncio
import subprocess
import threading
from collections.abc import Mapping

from onlooker.bundle.host_key import key_folder
from onlooker.recorder.channel import Channel
from onlooker.service.config import Config
from onlooker.service.helper_command import CHAMBERS, helper_command


class Staff:
    def __init__(self, file: str | None, overrides: Mapping[str, str]) -> None:
        self._source = (file, dict(overrides))
        self._line, theirs = Channel.pair()
        self.process = subprocess.Popen(
            helper_command(CHAMBERS),
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            env={"LC_ALL": "C.UTF-8"},
            cwd="/",
        )
        theirs.close()
        self._sending = threading.Lock()

    def configure(self) -> Config:
        """Read the files again. If they are broken this raises, and nothing has changed."""
        with self._sending:
            self._line.send("configure", self._source)
        return Config.of(self._line.receive().expected("done"))

    def steward(self) -> Channel:
        return self._helper("steward", None)

    async def judge(self, hearing: Mapping[str, object]) -> Channel:
        return await asyncio.to_thread(self._helper, "judge", hearing)

    async def masker(self, parcel: str) -> Channel:
        return await asyncio.to_thread(self._helper, "mask", [parcel, str(key_folder())])

    def close(self) -> None:
        self._line.close()
        self.process.wait()

    def _helper(self, kind: str, body: object) -> Channel:
        ours, theirs = Channel.pair()
        with self._sending:
            self._line.send(kind, body, [theirs.fileno()])
        theirs.close()
        return ours
