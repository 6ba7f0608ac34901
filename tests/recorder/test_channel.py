"""Typed messages between processes. None of this needs root."""

import contextlib
import os

import pytest

from onlooker import HostError, RuleError
from onlooker.bundle.manifest import Assignment
from onlooker.recorder.channel import Channel, Done, Failure, Fd
from onlooker.recorder.messages import Begin, Order, RecordingSpec, SharedFile, Stop


@pytest.fixture
def ends():
    one, other = Channel.pair()
    with contextlib.closing(one), contextlib.closing(other):
        yield one, other


def test_each_descriptor_arrives_in_its_own_field_and_closes_with_the_channel(ends, tmp_path):
    sender, receiver = ends
    spec = RecordingSpec(Assignment(["caf\udce9"], "/", "/w"), keep=[b"/\xff"], timeout=3)
    with (tmp_path / "a").open("w") as a, (tmp_path / "b").open("w") as b:
        sender.send(SharedFile("earlier", Fd(a.fileno())))
        sender.send(Begin(spec, command=Fd(b.fileno()), judge=Fd(a.fileno())))
    earlier, begin = receiver.expect(SharedFile), receiver.expect(Begin)
    passed = [earlier.descriptor, begin.command, begin.judge]
    assert [os.readlink(f"/proc/self/fd/{each}")[-1] for each in passed] == ["a", "b", "a"]
    assert (begin.spec, begin.bundle) == (spec, None)
    receiver.close()
    assert not any(os.path.exists(f"/proc/self/fd/{each}") for each in passed)


@pytest.mark.parametrize(
    ("sent", "is_taken"),
    [
        (Order("kill"), True),
        (Order("abandon"), False),
        (Order("phase", 7), False),
        (Order("phase", "x" * 200), False),
        (Stop(), False),
    ],
)
def test_only_a_sound_message_of_the_wanted_kind_and_size_is_taken(ends, sent, is_taken):
    ends[0].send(sent)
    assert ends[1].receive(Order, limit=100) == (sent if is_taken else None)


def test_an_error_keeps_its_class_and_a_hang_up_is_the_hosts(ends):
    sender, receiver = ends
    sender.send(Failure.of(RuleError("rules.yaml:3: no")))
    sender.send(Failure.of(KeyError("slot"), "the judge"))
    sender.close()
    with pytest.raises(RuleError, match=":3: no"):
        receiver.expect(Done)
    with pytest.raises(HostError, match=r"the judge failed: KeyError\('slot'\)"):
        receiver.expect(Done)
    with pytest.raises(HostError, match="hung up"):
        receiver.expect(Done)
