"""The tables of processes, connections and sightings of nonces."""

from collections.abc import Iterator

from onlooker.bundle.layout import FILE_ID
from onlooker.observed.entities import Node
from onlooker.observed.errnos import error_name
from onlooker.observed.nonce_routes import moved_to
from onlooker.text import command_line
from onlooker.views.claim_links import ClaimLinks
from onlooker.views.index.events import Activity
from onlooker.views.index.tables import Row, Tables


def processes(tables: Tables, links: ClaimLinks, activity: Activity) -> Iterator[Row]:
    attribution, text = links.judgement.attribution, tables.masker.text
    for process, number in links.processes.items():
        role = attribution.roles[process]
        # As findings do: a client as what it became, any other as what it was started to be.
        began = role.first is process and role.disclosure != "client" and process.images
        image = process.images[0] if began else process.image_at()
        yield {
            "id": number,
            "pid": process.pid,
            "parent": links.processes[process.parent] if process.parent else None,
            "seq": image.at.seq if image and process.images else process.born.seq,
            "born": links.seconds(process.born.time),
            "ended": links.seconds(process.ended.time) if process.ended else None,
            "exit_code": process.exit_code,
            "program": text(image.path if image else b""),
            "command": text(command_line(image.argv) if image else "", 4000),
            "cwd": text(image.cwd if image else b""),
            "disclosure": attribution.of_process(process),
            "claim": links.number(role.call),
            "first": role.first is process,
            "marks": activity.get(number, {}),
        }


def connections(tables: Tables, links: ClaimLinks) -> Iterator[Row]:
    run, text = links.judgement.run, tables.masker.text
    for number, connection in enumerate(run.connections.all):
        stream = run.traffic.stream_of(connection)
        yield {
            "id": number,
            "seq": connection.at.seq,
            "time": links.seconds(connection.at.time),
            "process": links.processes[connection.process],
            "kind": connection.kind,
            "peer": text(connection.peer),
            "host": text(run.traffic.host_of(connection), 300),
            "error": error_name(connection.error),
            "sent": connection.sent,
            "state": stream.state if stream else None,
            "disclosure": links.judgement.attribution.of_connection(connection),
            "claim": links.of_connection(connection),
        }


def sightings(tables: Tables, links: ClaimLinks) -> Iterator[Row]:
    run, text = links.judgement.run, tables.masker.text
    ends: dict[int, Node] = {}
    for number, seen in enumerate(sorted(run.sightings, key=lambda seen: seen.at.seq)):
        node = None if seen.connection else seen.node
        if node and node.peer and node.id:  # the two ends of a socket pair are one channel
            node = ends.setdefault(min(FILE_ID.unpack(node.id)[2], node.peer), node)
        yield {
            "id": number,
            "nonce": text(seen.nonce),
            "seq": tables.call_of(seen.at.seq),
            "time": links.seconds(seen.at.time),
            "process": links.processes[seen.process],
            "action": seen.how,
            "place": text(seen.place),
            "host": text(run.traffic.host_of(seen.connection), 300) if seen.connection else "",
            "encoding": seen.encoding,
            "file": tables.file_number(node) if node else None,
            "moved_to": text(moved_to(seen, run)) or None,
        }
