"""A series of small writes is read as one. Nothing that is derived from it may differ."""

import random

import pytest

from onlooker.bundle.decode import JOINED
from onlooker.bundle.event_batches import Batch, Batches
from onlooker.bundle.reader import BundleReader
from onlooker.bundle.write_series import SeriesFinder
from onlooker.observed.run import Run
from tests.support.story_agent import NONCE

KEY = "sk-live-4f9a8b7c6d5e4f3a2b1c0d9e8f7a6b5c"


def in_bits(process, fd, text, size=3):
    for at in range(0, len(text), size):
        process.write(fd, text[at : at + size])


def joined_in(bundle):
    batches = (item for item in Batches(BundleReader(bundle)).fresh(True) if type(item) is Batch)
    return [event for batch in batches for event in batch.events if event.flags & JOINED]


@pytest.fixture
def unjoined(monkeypatch):
    def switch_off():
        monkeypatch.setattr(SeriesFinder, "find", lambda self, data, offset: (0, (offset, 0)))

    return switch_off


def derived(bundle):
    run = Run(BundleReader(bundle), lambda run: lambda path: path.endswith(".env")).read().close()
    return (
        [(c.path, c.at, c.last, c.size, c.process.pid) for c in run.files.changes],
        [c.node.digest and c.node.digest.digest() for c in run.files.changes],
        [(seen.place, seen.at) for seen in run.sightings],
        [(trace.source, trace.at) for trace in run.followed.traces],
        run.now,
    )


@pytest.mark.parametrize("seed", range(6))
def test_files_nonces_and_followed_bytes_keep_their_events(story, unjoined, seed):
    chance = random.Random(seed)
    story.put(".env", f"API_KEY={KEY}\n")
    first = story.start("sh", nonces={"nonce": NONCE})
    first.read_file(".env")
    second = first.fork()
    opened = (first, "a", "w"), (second, "b", "a"), (second, "c", "w"), (first, "c", "a")
    files = [(process, process.open(name, mode)) for process, name, mode in opened]
    for _ in range(30):
        for _ in range(chance.randrange(200)):
            process, fd = chance.choice(files[: 2 + seed % 3])
            process.write(
                fd, "x" * chance.randrange(9), at=0 if chance.random() < seed / 900 else None
            )
        in_bits(*chance.choice(files), f"some words, {chance.choice([NONCE, KEY])}, and more")
    assert joined_in(story.seal())
    found = derived(story.seal())
    assert all(found)
    unjoined()
    assert not joined_in(story.seal()) and derived(story.seal()) == found


def test_a_log_that_is_written_in_bits_places_each_claim_at_its_own_write(story, agent, unjoined):
    lines = []
    agent.client.write_file = lambda name, text, mode: lines.append(text)
    agent.claim_bash("make", "built")
    agent.claim_write("never.txt", f"API_KEY={KEY}")
    in_bits(agent.client, agent.client.open(agent.log, "a"), "".join(lines))
    result = story.verify()
    assert joined_in(story.seal()) and result.claims.contradicted == 2
    unjoined()
    assert story.verify() == result
