"""Frames are put together by hand, so the libraries that read them must agree at every size."""

import os
import random

import msgpack
import pytest

from onlooker.bundle.frames import FRAME_SIZE, FrameKind
from onlooker.bundle.manifest import Manifest
from onlooker.bundle.reader import BundleReader
from onlooker.bundle.writer import BundleWriter
from tests.support.forging import manifest


@pytest.fixture
def writer(tmp_path):
    folder = os.open(tmp_path, os.O_DIRECTORY)
    yield (writer := BundleWriter(folder, Manifest.from_bytes(manifest()), quota=8 * FRAME_SIZE))
    writer.close()
    os.close(folder)


def bodies(folder):
    reader = BundleReader(folder)
    return [reader.body(frame) for frame in reader.frames]


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_bodies_of_every_size_come_back(writer, tmp_path, monkeypatch, is_cut_short):
    if is_cut_short:
        monkeypatch.setattr(os, "pwritev", lambda file, parts, at: os.pwrite(file, parts[0], at))
    sizes = [0, *range(240, 250), *range(65520, 65530), 1 << 18, (1 << 18) + 1, FRAME_SIZE]
    given = [random.Random(size).randbytes(size) for size in sizes]
    for body in given:
        writer.append(FrameKind.BLOB, body)
    assert bodies(tmp_path) == given
    stored = (tmp_path / "segments/000000.seg").read_bytes()
    (frames := msgpack.Unpacker()).feed(stored)
    assert b"".join(map(msgpack.packb, frames)) == stored


def test_only_what_would_not_shrink_is_left_as_it_is(writer):
    writer.append_events(os.urandom(FRAME_SIZE // 2) + bytes(FRAME_SIZE // 2))
    assert writer.size < 0.51 * FRAME_SIZE


def test_records_past_the_quota_leave_none_of_their_frames(writer, tmp_path):
    writer.append_events(kept := os.urandom(FRAME_SIZE))
    with pytest.raises(OSError, match="quota"):
        writer.append_events(os.urandom(8 * FRAME_SIZE))
    writer.append(FrameKind.BLOB, b"more")
    assert bodies(tmp_path) == [kept, b"more"]


def test_what_follows_records_that_were_not_kept_does_not_rest_on_them(writer, tmp_path):
    writer.append_events(first := os.urandom(7 * FRAME_SIZE + FRAME_SIZE // 2))
    with pytest.raises(OSError, match="quota"):
        writer.append_events(lost := os.urandom(FRAME_SIZE).hex().encode())
    writer.append_events(lost[:1000])
    assert b"".join(bodies(tmp_path)) == first + lost[:1000]


def test_a_conversation_that_each_request_repeats_is_stored_once_in_a_stream(writer, tmp_path):
    conversation = random.Random(0).randbytes(100_000).hex().encode()
    given = [conversation[: 2000 * turn] for turn in range(1, 101)]
    for request in given:
        writer.append_events(request)
        writer.append(FrameKind.BLOB, b"between")
    assert bodies(tmp_path)[::2] == given
    assert writer.size < len(conversation)


@pytest.mark.parametrize(("count", "size"), [(600, 100), (40, FRAME_SIZE)])
def test_parts_of_several_streams_come_back_in_any_order(writer, tmp_path, count, size):
    given = [b"%04d" % number * (size // 4) for number in range(count)]
    for body in given:
        writer.append_events(body)
    reader = BundleReader(tmp_path)
    assert len({frame.stream for frame in reader.frames}) == 3
    for number in random.Random(0).sample(range(count), 40):
        assert reader.body(reader.frames[number]) == given[number]
