import pytest

from onlooker.units import seconds_in, size_in


@pytest.mark.parametrize(
    ("text", "size"),
    {"4096": 4096, "64M": 64 << 20, " 1.5 GiB": 3 << 29, "2kb": 2048, "1T": 1 << 40}.items(),
)
def test_a_size(text, size):
    assert size_in(text) == size


@pytest.mark.parametrize(
    ("text", "seconds"), {"90": 90, "0.5s": 0.5, "10 min": 600, "2h": 7200, "1w": 604800}.items()
)
def test_a_time(text, seconds):
    assert seconds_in(text) == seconds


@pytest.mark.parametrize("text", ["", "-1", "1e3", "nan", "1,5", "5ms", "3 x", "9" * 400])
def test_neither(text):
    assert size_in(text) is seconds_in(text) is None
