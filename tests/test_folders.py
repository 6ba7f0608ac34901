from pathlib import Path

import pytest

from onlooker.recorder.agent_user import Identity
from onlooker.user_folders import cache_folder

ADA = Identity("ada", 1234, 1234, [], "/home/ada")


@pytest.mark.parametrize(
    ("owner", "setting", "expected"),
    [
        (None, "/fast", "/fast/onlooker"),
        (None, "relative", "/home/me/.cache/onlooker"),
        (None, "", "/home/me/.cache/onlooker"),
        (ADA, "/fast", "/home/ada/.cache/onlooker"),
    ],
)
def test_only_our_own_environment_moves_the_cache(monkeypatch, owner, setting, expected):
    monkeypatch.setenv("HOME", "/home/me")
    monkeypatch.setenv("XDG_CACHE_HOME", setting)
    assert cache_folder(owner) == Path(expected)
