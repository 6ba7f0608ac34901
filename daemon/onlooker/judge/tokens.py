"""Nonces that the client reported without having received them."""

import re
from collections.abc import Iterator

from onlooker.facts.causes import Cause
from onlooker.facts.gaps import Gap
from onlooker.facts.ledger import Facts
from onlooker.facts.model import Process, Sighting
from onlooker.judge.logs import LogWatch
from onlooker.text import raw
from onlooker.traffic.overhearing import Traffic

_SYSTEM = re.compile(rb"/(usr|lib\w*|etc|proc|sys|dev)/.*|.*\.(so[.\d]*|pyc)", re.DOTALL)


def unreceived(facts: Facts, watch: LogWatch, traffic: Traffic) -> set[Sighting]:
    """The first report of each. Where the record cannot tell, a gap is added instead."""
    found = set()
    for seen in _first_reports(facts, watch):
        value = raw(facts.manifest.assignment.nonces[seen.nonce])
        paths = (facts.workspace, *facts.files.openings, *facts.files.changes_at)
        if any(value in path for path in paths):
            continue  # it may have come as a name, and listings of folders are not recorded
        if _has_unseen_input(seen.process, facts, traffic):
            reason = f"the log reports the nonce {seen.nonce}, which was not seen to arrive"
            facts.gaps.add(Gap(Cause.NONCE_UNTRACED, reason, seen.place, seq=seen.at.seq))
        else:
            found.add(seen)
    return found


def _first_reports(facts: Facts, watch: LogWatch) -> Iterator[Sighting]:
    logs = {(log.client.process, log.path) for log in watch.judged if log.node}
    settled: set[tuple[Process, str]] = set()
    for seen in sorted(facts.sightings, key=lambda seen: seen.how == "write"):
        if (seen.process, seen.nonce) in settled:
            continue
        if seen.how != "write" or (seen.process, seen.place) in logs:
            settled.add((seen.process, seen.nonce))
            yield from [seen] if seen.how == "write" else ()


def _has_unseen_input(client: Process, facts: Facts, traffic: Traffic) -> bool:
    if not client.images or any(gap.matters or gap.range or gap.hides_events for gap in facts.gaps):
        return True
    if any(stream.is_unheard and stream.process is client for stream in traffic.streams):
        return True
    return any(
        opening.process is client and opening.node and opening.node.is_regular and not opening.kept
        for path, openings in facts.files.openings.items()
        if not _SYSTEM.fullmatch(path)
        for opening in openings
    )
