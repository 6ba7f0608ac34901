"""Nonces that the client reported without having received them."""

import re
from collections.abc import Iterator

from onlooker.judge.client.logs import Logs
from onlooker.observed.entities import Process, Sighting
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap, Gaps
from onlooker.observed.run import Run
from onlooker.text import raw

_SYSTEM = re.compile(rb"/(usr|lib\w*|etc|proc|sys|dev)/.*|.*\.(so[.\d]*|pyc)", re.DOTALL)


def unreceived(run: Run, logs: Logs, gaps: Gaps) -> set[Sighting]:
    """The first report of each. Where the record cannot tell, a gap is added instead."""
    found = set()
    for seen in _first_reports(run, logs):
        value = raw(run.manifest.assignment.nonces[seen.nonce])
        paths = (run.workspace, *run.files.openings, *run.files.changes_at)
        if any(value in path for path in paths):
            continue  # it may have come as a name, and listings of folders are not recorded
        if _has_unseen_input(seen.process, run, gaps):
            reason = f"the agent reports the nonce {seen.nonce}, which was not seen to arrive"
            gaps.add(Gap(Cause.NONCE_UNTRACED, reason, seen.place, seq=seen.at.seq))
        else:
            found.add(seen)
    return found


def _first_reports(run: Run, logs: Logs) -> Iterator[Sighting]:
    written = {(log.client.process, log.path) for log in logs.judged if log.node}
    written |= {(client.process, log.path) for log in logs.judged for _, client in log.earlier}
    settled: set[tuple[Process, str]] = set()
    for seen in sorted(run.sightings, key=lambda seen: seen.how == "write"):
        if (seen.process, seen.nonce) in settled:
            continue
        if seen.how != "write" or (seen.process, seen.place) in written:
            settled.add((seen.process, seen.nonce))
            yield from [seen] if seen.how == "write" else ()


def _has_unseen_input(client: Process, run: Run, gaps: Gaps) -> bool:
    if not (run.is_closed and client.images):
        return True
    if any(gap.matters or gap.range or gap.hides_events for gap in gaps):
        return True
    if any(stream.is_unreadable and stream.process is client for stream in run.traffic.streams):
        return True
    return any(
        opening.process is client and opening.node and opening.node.is_regular and not opening.kept
        for path, openings in run.files.openings.items()
        if not _SYSTEM.fullmatch(path)
        for opening in openings
    )
