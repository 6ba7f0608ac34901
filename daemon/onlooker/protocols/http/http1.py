"""HTTP/1.1, overheard: each reply is paired with its request, which decides how it is framed."""

from collections import deque
from collections.abc import Callable, Iterator

from onlooker.protocols.http.content_codings import Codings
from onlooker.protocols.http.events import Body, End, Event, Request, Response, StreamDecoder
from onlooker.protocols.http.framing import Framer
from onlooker.protocols.http.heads import malformed, request_in, response_in
from onlooker.protocols.limits import MAX_HEADERS, MAX_OPEN, Budget, Undecodable, check_size

Switch = Callable[[Request, Response], StreamDecoder]
"""Gives the decoder for what follows an upgrade or a CONNECT."""

_NO_CONTENT = (204, 304)


class Http1:
    _SLICE = 1 << 16  # so that a limit is met before much is buffered

    def __init__(self, budget: Budget, switch: Switch) -> None:
        self._budget, self._switch = budget, switch
        self._asker, self._answerer = Framer(), Framer()
        self._asked: Codings | None = None
        self._answered: Codings | None = None
        """Each is there from a message's head to its end."""
        self._waiting: deque[Request] = deque()
        self._count = 0
        self._held = 0
        """Bytes that follow a request to switch protocols, which has no answer yet."""
        self._proposed: Request | None = None
        self._next: StreamDecoder | None = None

    def feed(self, asking: bool, data: bytes) -> Iterator[Event]:
        for at in range(0, len(data), self._SLICE):
            if self._next:
                yield from self._next.feed(asking, data[at:])
                return
            piece = data[at : at + self._SLICE]
            (self._asker if asking else self._answerer).unread += piece
            if self._proposed:
                self._held += len(piece)
                check_size(self._held)
            if asking:
                yield from self._requests()
            # One thread's read can be recorded before another's write that it answers.
            if self._answerer.unread:
                yield from self._responses()

    def _requests(self) -> Iterator[Event]:
        framer = self._asker
        while framer.unread:
            if self._asked is None:
                if self._proposed or not (head := framer.head()):
                    return
                self._count += 1
                request = request_in(head, self._count)
                framer.expect_body(request.headers, until_closed=False)
                self._asked = Codings(request.headers.get("content-encoding", ""), self._budget)
                if len(self._waiting) >= MAX_OPEN:
                    raise Undecodable("too many requests wait for a reply")
                self._waiting.append(request)
                if request.method == "CONNECT" or "upgrade" in request.headers:
                    self._proposed = request
                yield request
            for piece in self._asked.undo(framer.body()):
                yield Body(self._count, True, piece)
            if framer.has_ended():
                self._asked = None
                yield End(self._count, True)

    def _responses(self) -> Iterator[Event]:
        framer = self._answerer
        while framer.unread and self._waiting:
            request = self._waiting[0]
            if self._answered is None:
                if not (head := framer.head()):
                    return
                response = response_in(head, request.stream)
                status, headers = response.status, response.headers
                if status == 101 or (request.method == "CONNECT" and status // 100 == 2):
                    yield from self._hand_over(request, response)
                    return
                if status < 200:
                    continue
                if request.method != "HEAD" and status not in _NO_CONTENT:
                    framer.expect_body(headers, until_closed=True)
                self._answered = Codings(headers.get("content-encoding", ""), self._budget)
                yield response
            for piece in self._answered.undo(framer.body()):
                yield Body(request.stream, False, piece)
            if framer.has_ended():
                self._answered = None
                yield End(self._waiting.popleft().stream, False)
                if request is self._proposed:  # declined
                    self._proposed, self._held = None, 0
                    yield from self._requests()
        if len(framer.unread) > MAX_HEADERS:
            raise Undecodable("it has a reply that nobody asked for")

    def _hand_over(self, request: Request, response: Response) -> Iterator[Event]:
        if response.status == 101 and "upgrade" not in request.headers:
            raise malformed("it switches protocols unasked")
        yield response
        self._next = self._switch(request, response)
        for asking, framer in (True, self._asker), (False, self._answerer):
            if framer.unread:
                yield from self._next.feed(asking, bytes(framer.unread))
