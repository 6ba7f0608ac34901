"""What several adapters rest on."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onlooker.clients.patch_language import sections
from onlooker.judge.comparison.merged_streams import is_merge
from onlooker.judge.comparison.patches import applied


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.text("ab\n", min_size=1, max_size=4)), min_size=1))
def test_two_streams_may_meet_in_any_order_but_lose_and_gain_nothing(pieces):
    text = "".join(piece for _, piece in pieces)
    streams = ["".join(piece for own, piece in pieces if own == side) for side in (True, False)]
    assert is_merge(text, *streams)
    assert is_merge(text[1:], *streams, part="end") and is_merge(text[:-1], *streams, part="start")
    assert not is_merge(text[1:], *streams)
    assert not is_merge(("a" if text[0] != "a" else "b") + text[1:], *streams)


def test_each_stream_keeps_its_own_order():
    assert is_merge("1a2b", "12", "ab")
    assert not is_merge("2a1b", "12", "ab")


@pytest.mark.parametrize(
    ("body", "after"),
    [
        ("@@\n-x\n+y", "a\ny\nb\nx\n"),
        ("@@ b\n-x\n+y", "a\nx\nb\ny\n"),
        ("@@\n-x\n+y\n*** End of File", "a\nx\nb\ny\n"),
        ("@@\n a  \n-  x\n@@\n+z", "a  \nb\nx\nz\n"),
        ("@@\n-q\n+y", None),
        ("@@ b\n-a\n+y", None),
    ],
)
def test_where_a_patch_applies(body, after):
    (section,) = sections(f"*** Begin Patch\n*** Update File: f\n{body}\n*** End Patch")
    assert applied(section.chunks, "a\nx\nb\nx") == after
