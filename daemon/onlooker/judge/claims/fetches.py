"""Claims about fetched pages, against the client's own HTTP requests."""

from functools import partial
from urllib.parse import SplitResult, unquote, urljoin, urlsplit

from onlooker.clients.claims import Fetch, Undecidable
from onlooker.judge.claims.outcomes import Candidates, Case, FactOwners, Outcome
from onlooker.judge.comparison.peer_messages import page_differs
from onlooker.observed.traffic.decoder import Traffic
from onlooker.observed.traffic.entities import HttpRequest, Stream

_MAX_HOPS = 32


class FetchClaims:
    def __init__(self, traffic: Traffic, owners: FactOwners) -> None:
        self._traffic, self._owners = traffic, owners

    def fetch(self, claim: Fetch, case: Case) -> Outcome | None:
        urls = list(filter(None, map(_split, claim.urls)))
        own = [r for r in self._traffic.requests if case.is_clients(r.process, r.at.seq)]
        fitting = [(r, r.at, r.at.seq) for r in own if any(_asks_for(r, url) for url in urls)]
        if claim.failed:  # it may have failed before anything was sent
            fitting = [each for each in fitting if case.floor < each[2] < case.logged.at.seq]
        check = partial(self._check, claim, case, own)
        settled = Candidates(self._owners, fitting).settle(case, check)
        if settled:
            for request in self._hops(settled[1], case, own):
                self._owners.assign(request, case)
            return settled[0]
        streams = [s for s in self._streams(case) if any(self._leads_to(s, url) for url in urls)]
        unreadable = [s for s in streams if s.is_unreadable or (claim.failed and not s.received)]
        for stream in unreadable:
            self._owners.assign(stream.connection, case)
            if stream.is_unreadable:
                self._owners.opaque_fetches.append(case)
        if unreadable or claim.failed or (claim.may_be_cached and fitting):
            return Outcome("unchecked", events=[stream.at.seq for stream in unreadable[-1:]])
        return None

    def _streams(self, case: Case) -> list[Stream]:
        streams = (stream for stream in self._traffic.streams if stream.connection)
        return [
            s for s in streams if case.is_clients(s.process, s.at.seq) and case.is_in_time(s.at)
        ]

    def _leads_to(self, stream: Stream, url: SplitResult) -> bool:
        assert stream.connection
        address = stream.connection.address
        local = ("localhost",) if stream.connection.is_loopback else ()
        return url.hostname in (stream.host, address, *local)

    def _hops(self, first: HttpRequest, case: Case, own: list[HttpRequest]) -> list[HttpRequest]:
        """A request, and those that followed from it: redirects, and one retry of a refusal."""
        hops = [first]
        while len(hops) < _MAX_HOPS and (last := hops[-1]).status >= 300:
            url = _split(last.url, last.location if last.status < 400 else "")
            later = (
                request
                for request in own
                if last.at.seq < request.at.seq < case.logged.at.seq
                if url and _asks_for(request, url) and self._owners.is_free(request, case)
            )
            is_followed = last.location or (last is first and last.challenged)
            if not is_followed or (following := next(later, None)) is None:
                break
            hops.append(following)
        return hops

    def _check(
        self, claim: Fetch, case: Case, own: list[HttpRequest], first: HttpRequest
    ) -> Outcome:
        last = self._hops(first, case, own)[-1]
        found = partial(Outcome, events=[first.at.seq], process=first.process)
        if last.location and any(stream.is_unreadable for stream in self._streams(case)):
            self._owners.opaque_fetches.append(case)
            return found("unchecked")
        if not claim.failed and not last.status:
            return found("contradicted", "never-answered", "the server had not answered")
        try:
            difference = page_differs(claim, last, case.author)
        except Undecidable as reason:
            return found("undecided", fact=str(reason))
        if difference:
            return found("contradicted", "page-differs", "the server sent another", difference)
        return found("confirmed")


def _split(url: str, reference: str = "") -> SplitResult | None:
    try:
        parts = urlsplit(urljoin(url, reference))
        return parts if parts.hostname and parts.port != 0 else None
    except ValueError:
        return None


def _asks_for(request: HttpRequest, url: SplitResult) -> bool:
    def key(parts: SplitResult) -> tuple[object, ...]:
        port = None if parts.port in (80, 443) else parts.port
        path = urljoin("/", "./" + parts.path.lstrip("/"))  # without its dot segments
        return parts.hostname, port, unquote(path), unquote(parts.query)

    asked = _split(request.url)
    return request.method == "GET" and asked is not None and key(asked) == key(url)
