"""The index leaves most writes of a series in the bundle. No view may differ for that."""

import json
import shutil

import pytest

from onlooker.api.views import Viewing, open_index
from onlooker.bundle.write_series import SeriesFinder
from onlooker.views.page import offline
from tests.observed.test_joined_writes import KEY, in_bits
from tests.support.reading import command


@pytest.fixture
def bundle(story):
    first = story.start("sh")
    second = first.fork()
    one, other = first.open("one", "w"), second.open("other", "a")
    for number in range(300):
        first.write(one, f"line {number}\n")
        second.write(other, "x" * (number % 5))
    in_bits(first, one, f"{'.' * 50}API_KEY={KEY}\n{'.' * 50}")
    return story.seal()


def views(bundle, cache):
    shutil.rmtree(cache, ignore_errors=True)
    index = open_index(bundle, Viewing())
    events = list(index.all_events())
    middle = events[len(events) // 2]
    queries = ("SELECT * FROM events", "SELECT seq, hex(data) FROM payloads ORDER BY seq")
    page = offline.record(index)
    return len(index.rows("SELECT * FROM series")), {
        "events": events,
        "each": [index.event(row["seq"]) for row in events],
        "pages": [
            index.events(after=middle["id"]),
            index.events(before=middle["id"]),
            index.events(seq=middle["seq"]),
            index.events(time=middle["time"]),
            index.events(process=middle["process"], kind="write"),
        ],
        "searches": [index.events(text=text) for text in ("line 17", "other", KEY[12:15])],
        "queries": [command("query", bundle, sql).out for sql in queries],
        "offline": page | {"events": list(page["events"]), "run": "which draws a series as one"},
    }


def test_every_view_has_each_write_and_none_has_the_secret(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache := tmp_path / "cache"))
    series, shown = views(bundle, cache)
    text = "".join(row["data"] or "" for row in shown["each"])
    assert series and "line 299" in text and KEY[8:] not in text

    monkeypatch.setattr(SeriesFinder, "find", lambda self, data, offset: (0, (offset, 0)))
    series, plain = views(bundle, cache)
    assert not series
    for name in shown:
        assert json.dumps(shown[name], indent=1) == json.dumps(plain[name], indent=1), name
