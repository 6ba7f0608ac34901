"""A caller's child, and the container that it has Docker start, in one record.

The container is known by the run's token, which only a container that the run created can have.
"""

import contextlib
import copy
import os
import socket
import threading
import time
from functools import partial

from onlooker.errors import UsageError
from onlooker.recorder.channel import Channel, Done, readable
from onlooker.recorder.kernel import cgroup_watcher
from onlooker.recorder.kernel.probes import GUESTS
from onlooker.recorder.messages import ContainerNews, EngineAct
from onlooker.recorder.recording import PreparedTarget, Recording, RunEnd
from onlooker.recorder.targets.child import ChildTarget
from onlooker.recorder.targets.container import LATE_START, UNSEEN, own_cgroup
from onlooker.recorder.targets.foreign_process import ForeignTarget

_MISSED = {
    "started": "the run started another container, and only its first is followed",
    "copied": "Docker copied files into the container",
    "other": "the run had Docker do work outside its own container",
}


class _Container(ForeignTarget):
    def prepare(self) -> PreparedTarget:
        """The probes hold its first program still. All that starts there later joins the run."""
        deadline = time.monotonic() + LATE_START
        while not self.tap.state.first_pid and time.monotonic() < deadline:
            time.sleep(0.005)
        self.take_caught_process()
        if found := own_cgroup(self.tap, self.rights):
            self.tap.uncover()
            self.tap.cover(found.id)
            self.settle()
        return PreparedTarget(self.spec, found)

    @property
    def is_running(self) -> bool:
        pidfd = self.process.pidfd if self.process else None
        return pidfd is not None and not readable([pidfd], 0)


class ChildWithContainer(ChildTarget):
    def prepare(self) -> PreparedTarget:
        if self.request.engine_proxy is None:
            raise UsageError("a run that follows a container needs a proxy for its engine")
        self._proxy = Channel.at(os.dup(self.request.engine_proxy))
        self.held.callback(self._proxy.close)
        self._container = _Container(self.context, copy.copy(self.spec))
        self.held.enter_context(self._container.held)
        self._container.start_reader()
        self._has_started, self._surveyed = False, False
        self._marked: set[EngineAct] = set()
        return super().prepare()

    def follow(self, recording: Recording) -> None:
        watcher = cgroup_watcher.of(self.context.probes)
        self.held.enter_context(watcher.expecting(self.request.token or "", self.tap))
        self.tap.state.joins = GUESTS
        threading.Thread(target=self._listen, args=[recording], daemon=True).start()
        super().follow(recording)
        self._note("ending", recording)

    def survey_after(self, recording: Recording) -> RunEnd:
        return super().survey_after(recording)._replace(surveyed=self._surveyed)

    def _listen(self, recording: Recording) -> None:
        with contextlib.suppress(UsageError, OSError):  # the run has ended
            self._proxy.send(Done())
            while news := self._proxy.receive(ContainerNews, limit=1024):
                recording.in_its_thread(partial(self._note, news.act, recording)).result()
                self._proxy.send(Done())
        with contextlib.suppress(OSError):
            self._proxy.socket.shutdown(socket.SHUT_RDWR)

    def _note(self, act: EngineAct, recording: Recording) -> None:
        container = self._container
        if act == "ending":
            # The engine may delete the files as soon as the container has stopped.
            if container.is_running and not self._surveyed:
                self._surveyed = container.survey_after(recording).surveyed
        elif act == "started" and not self._has_started:
            self._has_started = True
            if container.prepare().cgroup:
                container.survey_before(recording)
            else:
                recording.mark("unfollowed", UNSEEN)
            container.start(recording)
        elif act not in self._marked:
            self._marked.add(act)
            recording.mark("unfollowed", _MISSED[act])
