"""Gaps, nonces and streams, as the verdict lists them."""

from onlooker.observed.event_rows import seconds
from onlooker.observed.gaps import Gap
from onlooker.observed.run import Run
from onlooker.observed.traffic.decoder import Traffic
from onlooker.observed.traffic.entities import Stream
from onlooker.text import lossless
from onlooker.verdict import CoverageGap, NonceReport, StreamReport

_PLACES = 20


def hole(gap: Gap, run: Run) -> CoverageGap:
    interval = gap.interval and (seconds(gap.interval[0], run), seconds(gap.interval[1], run))
    place = lossless(gap.object) or None
    return CoverageGap(
        gap.reason,
        gap.matters,
        place,
        gap.range,
        interval,
        gap.count,
        gap.seq,
        gap.cause.id,
        gap.cause.next_step,
    )


def nonce(name: str, run: Run) -> NonceReport:
    places = [seen.place for seen in run.sightings if seen.nonce == name]
    return NonceReport(name, len(places), list(map(lossless, dict.fromkeys(places)))[:_PLACES])


def streams(traffic: Traffic) -> list[StreamReport]:
    groups: dict[tuple[object, ...], list[Stream]] = {}
    for stream in traffic.streams:
        key = (_peer(stream), stream.host, stream.state, *stream.protocols)
        groups.setdefault(key, []).append(stream)
    return [
        StreamReport(
            peer=_peer(group[0]),
            host=group[0].host[:400],
            protocols=group[0].protocols,
            carries=sorted({name for stream in group for name in stream.carries}),
            state=group[0].state,
            count=len(group),
            sent=sum(stream.sent for stream in group),
            received=sum(stream.received for stream in group),
        )
        for group in groups.values()
    ]


def _peer(stream: Stream) -> str:
    """A caller's port says nothing, and would keep its streams apart."""
    if stream.connection is None:
        return "pipe"
    accepted = stream.connection.kind == "accept"
    return f"from {stream.connection.address}" if accepted else stream.connection.peer
