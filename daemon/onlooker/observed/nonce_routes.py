"""Where each nonce went, as plain dictionaries."""

from typing import Any

from onlooker.observed.entities import Sighting
from onlooker.observed.event_rows import seconds
from onlooker.observed.run import Run
from onlooker.text import lossless, raw


def moved_to(seen: Sighting, run: Run) -> bytes:
    """The last name of its file, if that has lost the name that it had then."""
    node = seen.node
    if not (node and node.named) or node.connection or node.path == seen.place:
        return b""
    return b"" if run.files.names.get(seen.place) is node else node.path


def journeys(run: Run) -> list[dict[str, Any]]:
    assignment = run.manifest.assignment
    steps: dict[str, list[dict[str, Any]]] = {name: [] for name in assignment.nonces}
    for seen in sorted(run.sightings, key=lambda seen: seen.at.seq):
        image = seen.process.image_at(seen.at.seq)
        steps[seen.nonce].append(
            {
                "event": seen.at.seq,
                "time": seconds(seen.at.time, run),
                "pid": seen.process.pid,
                "program": lossless(image.path) if image else "",
                "action": seen.how,
                "place": lossless(seen.place),
                "moved_to": lossless(moved_to(seen, run)) or None,
                "host": run.traffic.host_of(seen.connection) if seen.connection else "",
                "encoding": seen.encoding,
            }
        )
    brief = raw(assignment.brief or "")
    return [
        {"name": name, "value": value, "in_brief": raw(value) in brief, "sightings": steps[name]}
        for name, value in assignment.nonces.items()
    ]
