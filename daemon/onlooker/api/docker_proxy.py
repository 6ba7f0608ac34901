"""The process that stands between a run and Docker, so that its container can be followed.

It marks each container that the run creates with the run's token, and holds a request back while
the recorder looks at that container's disk. It tells the recorder of whatever else the run has the
engine do. It has the agent's own rights, and each connection carries one request.
"""

import contextlib
import http.client
import io
import json
import re
import socket
import threading
from typing import Any

from onlooker.recorder.channel import Channel, Done, Fd, IpcMessage
from onlooker.recorder.messages import ContainerNews, EngineAct

_VERSION = re.compile(r"\A/v[\d.]+")
_CONTAINER = re.compile(r"/containers/([\w.-]+)(?:/(\w+))?")
_HARMLESS = re.compile(
    r"(GET|HEAD) (?!.*/attach/).*|DELETE /(images|networks|volumes)/.*"
    r"|POST /(auth|(images|networks|volumes)/create|images/.*/tag|exec/\w+/(start|resize))"
)
_OF_ITS_OWN = ("attach", "exec", "wait", "resize", "pause", "unpause", "update", "rename")
_LONGEST_HEAD, _LONGEST_BODY = 1 << 16, 1 << 24


class ServeEngine(IpcMessage, frozen=True):
    listener: Fd
    recorder: Fd
    engine: str
    """The path of the real socket."""
    token: str


class _Proxy:
    def __init__(self, order: ServeEngine, recorder: Channel) -> None:
        self._engine, self._token, self._recorder = order.engine, order.token, recorder
        self._telling = threading.Lock()

    def serve(self, client: socket.socket) -> None:
        failures = (OSError, ValueError, TypeError, AttributeError, http.client.HTTPException)
        with client, contextlib.suppress(*failures), self._connect() as engine:
            asking = client.makefile("rb")
            line = asking.readline(_LONGEST_HEAD)
            method, target, _ = line.decode("latin-1").split(" ")
            path = _VERSION.sub("", target.partition("?")[0])
            headers, body = http.client.parse_headers(asking), b""
            del headers["Connection"]
            headers["Connection"] = "Upgrade, close" if "Upgrade" in headers else "close"
            act = None
            if (method, path) == ("POST", "/containers/create"):
                body = self._marked(asking.read(min(int(headers["Content-Length"]), _LONGEST_BODY)))
                headers.replace_header("Content-Length", str(len(body)))
            elif (act := self._act_of(method, path)) not in (None, "started"):
                self._tell(act)
            head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            engine.sendall(line + head.encode("latin-1") + b"\r\n" + body)
            threading.Thread(target=_pass_on, args=(asking, engine), daemon=True).start()
            answering = engine.makefile("rb")
            status = answering.readline(_LONGEST_HEAD)
            if act == "started" and b" 204 " in status:
                self._tell(act)
            client.sendall(status)
            _pass_on(answering, client)

    def _act_of(self, method: str, path: str) -> EngineAct | None:
        if _HARMLESS.fullmatch(f"{method} {path}"):
            return None
        if not ((asked := _CONTAINER.fullmatch(path)) and self._is_marked(asked[1])):
            return "other"
        acts: dict[str | None, EngineAct] = {"start": "started", "archive": "copied"}
        acts |= dict.fromkeys(("stop", "kill", None), "ending")
        return None if asked[2] in _OF_ITS_OWN else acts.get(asked[2], "other")

    def _marked(self, body: bytes) -> bytes:
        config: dict[str, Any] = json.loads(body)
        # The engine takes its keys in any letter case.
        given = [config.pop(key) or [] for key in list(config) if key.lower() == "env"]
        return json.dumps(config | {"Env": [*(given[-1] if given else ()), self._token]}).encode()

    def _is_marked(self, container: str) -> bool:
        """One that is not there counts too, since a request for it does nothing."""
        asking = http.client.HTTPConnection("docker")
        with self._connect() as asking.sock:
            asking.request("GET", f"/containers/{container}/json")
            answer = asking.getresponse()
            return answer.status == 404 or self._token.encode() in answer.read()

    def _connect(self) -> socket.socket:
        engine = socket.socket(socket.AF_UNIX)
        engine.connect(self._engine)
        return engine

    def _tell(self, act: EngineAct) -> None:
        with self._telling:
            self._recorder.send(ContainerNews(act))
            self._recorder.receive(Done)


def _pass_on(source: io.BufferedReader, target: socket.socket) -> None:
    with contextlib.suppress(OSError, ValueError):
        while piece := source.read1(1 << 16):
            target.sendall(piece)
        target.shutdown(socket.SHUT_WR)


def main() -> None:
    """It serves until its parent hangs up."""
    parent = Channel.to_parent()
    if order := parent.receive(ServeEngine):
        threading.Thread(target=_accept, args=[order], daemon=True).start()
        parent.receive(Done)


def _accept(order: ServeEngine) -> None:
    recorder, listener = Channel.at(order.recorder), socket.socket(fileno=order.listener)
    recorder.receive(Done)  # it is ready
    proxy = _Proxy(order, recorder)
    while True:
        threading.Thread(target=proxy.serve, args=[listener.accept()[0]], daemon=True).start()
