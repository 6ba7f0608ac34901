"""The scripted model's server: which API a request speaks, and which turn it gets."""

import contextlib
import json
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from http.server import ThreadingHTTPServer
from ssl import SSLContext
from typing import Self
from urllib.parse import unquote

from onlooker.errors import UsageError
from onlooker.protocols.http.content_codings import Codings
from onlooker.protocols.json_documents import Document, strings
from onlooker.protocols.limits import Budget, Undecodable
from onlooker.protocols.models import api_at
from onlooker.protocols.models.messages import ModelRequest
from onlooker.scripted import (
    anthropic,
    bedrock_converse,
    bedrock_invoke,
    gemini,
    openai_chat,
    openai_responses,
)
from onlooker.scripted.handler import Handler
from onlooker.scripted.script import Conversation, Step, Turn, reply
from onlooker.scripted.streams import Body, json_body, server_events

_STREAMING_PATH = re.compile(r"(-stream|:stream\w+)\Z")
_RESPONSES = "openai-responses"
_WRITERS = {
    "anthropic": anthropic.response,
    "bedrock-converse": bedrock_converse.response,
    "bedrock-invoke": bedrock_invoke.response,
    "gemini": gemini.response,
    "openai-chat": openai_chat.response,
}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # a client with its default settings opens many connections at once


class _Refusal(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        kind = "not_found_error" if status == 404 else "invalid_request_error"
        error = {"type": kind, "code": code, "message": message}
        self.status = status
        self.text = json.dumps({"type": "error", "status": status, "error": error})


class ScriptedModel:
    """Serves on 127.0.0.1 while it is used as a context manager."""

    def __init__(
        self,
        steps: Sequence[Step],
        port: int = 0,
        tls: SSLContext | None = None,
        branches: Mapping[str, Sequence[Step]] | None = None,
    ) -> None:
        """A conversation whose prompt holds a key of `branches` follows that script instead."""
        self.conversations: list[Conversation] = []
        """One for each request so far."""
        self._steps, self._branches = steps, branches or {}
        self._history = openai_responses.History()
        handler = type("Handler", (Handler,), {"model": self})
        try:
            self._server = _Server(("127.0.0.1", port), handler)
        except OSError as error:
            raise UsageError(f"cannot listen on port {port}: {error.strerror}") from None
        if tls:
            self._server.socket = tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *details: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, method: str, target: str, body: bytes, coding: str) -> tuple[int, str, bytes]:
        """The status, content type and body for one HTTP request."""
        try:
            return 200, *self._respond(method, target.partition("?")[0], body, coding)
        except _Refusal as refusal:
            return refusal.status, "application/json", refusal.text.encode()

    def takes_websocket(self, target: str) -> bool:
        return (api := api_at(target)) is not None and api.name == _RESPONSES

    def answer_message(self, text: str) -> list[str]:
        """The messages that answer one on a WebSocket."""
        try:
            with _reading():
                request = dict(json.loads(text))
            if request.get("type") != "response.create":
                return []
            lane = {key: request[key] for key in request.keys() & {"stream_id"}}
            events = openai_responses.events(self._continue(request))
            return [json.dumps({**event, **lane}) for event in events]
        except _Refusal as refusal:
            return [refusal.text]

    def _respond(self, method: str, path: str, body: bytes, coding: str) -> Body:
        if (api := api_at(path)) is None or method != "POST":
            raise _Refusal(404, "not_found", f"the scripted model does not serve {method} {path}")
        with _reading():
            request = dict(json.loads(b"".join(Codings(coding, Budget()).undo(body))))
        is_streamed = bool(request.get("stream") or _STREAMING_PATH.search(unquote(path)))
        if api.name == _RESPONSES:
            whole = self._continue(request)
            events = openai_responses.events(whole)
            return server_events(events) if is_streamed else json_body(whole)
        with _reading():
            sent, is_gemini = api.request(request), api.name == "gemini"
            so_far = gemini.conversation(request) if is_gemini else _conversation(request, sent)
        return _WRITERS[api.name](sent.model, is_streamed, request, self._turn(so_far, request))

    def _continue(self, increment: Document) -> Document:
        """A reply of the Responses API, the one API in which the server keeps the conversation."""
        with _reading():
            request = self._history.expanded(increment)
            if request is None:
                raise _Refusal(400, "previous_response_not_found", "no response has that id")
            conversation = openai_responses.conversation(request)
        is_warm_up = request.get("generate") is False
        turn = Turn() if is_warm_up else self._turn(conversation, request)
        whole = openai_responses.reply(request, turn)
        self._history.keep(request, whole)
        return whole

    def _turn(self, conversation: Conversation, request: Document) -> Turn:
        if not conversation.has_tools:
            conversation = replace(conversation, texts=tuple(strings(request)))
        self.conversations.append(conversation)
        branches = (steps for key, steps in self._branches.items() if key in conversation.prompt)
        return reply(next(branches, self._steps), conversation)


def _conversation(request: Document, sent: ModelRequest) -> Conversation:
    """In an API whose request is a list of `messages`."""
    return Conversation(
        prompt=next(iter(sent.prompts), ""),
        results=[result.text for result in sent.results.values()],
        turns=sum(message["role"] == "assistant" for message in request["messages"]),
        has_tools=bool(request.get("tools") or request.get("toolConfig")),
    )


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, Undecodable) as error:
        raise _Refusal(400, "malformed", f"the request is malformed: {error!r}") from None
