"""Every gap names its cause, and tells the user what to do."""

import re
from dataclasses import replace

import pytest

import onlooker
from onlooker.observed.gap_causes import Cause
from onlooker.verdict import Custody
from onlooker.views.terminal import verdict_text
from tests.support.forging import HONEST
from tests.support.stage import TESTS
from tests.test_interface import commands


@pytest.mark.parametrize("cause", Cause)
def test_a_next_step_names_only_commands_and_flags_that_exist(cause):
    known = dict(commands())
    flags = {flag for some in known.values() for flag in some}
    assert set(re.findall(r"--[a-z-]+", cause.next_step)) <= flags
    assert set(re.findall(r"`(onlooker[a-z ]*[a-z])[ `]", cause.next_step)) <= set(known)


def test_the_terminal_and_json_give_the_next_step():
    result = onlooker.verify(TESTS / "fixtures/format-1-packs/export.onlooker")
    gap = result.to_dict()["coverage"]["gaps"][0]
    assert (gap["cause"], gap["next_step"]) == ("redacted", Cause.REDACTED.next_step)
    assert verdict_text(result).count(Cause.REDACTED.next_step) == 1


@pytest.mark.parametrize(
    ("custody", "said"),
    [
        ({}, []),
        ({"user_has_sudo": True}, []),
        ({"signer_checked": True}, ["which you trust"]),
        ({"trusted": False}, ["does not know"]),
        ({"agent_had_root": True}, ["run it as another user"]),
        ({"agent_had_root": None}, ["too incomplete"]),
    ],
)
def test_the_terminal_says_of_custody_only_what_needs_attention(custody, said):
    plain = Custody(True, "ab" * 32, trusted=True, agent_had_root=False, user_has_sudo=False)
    result = replace(onlooker.verify(HONEST), custody=replace(plain, **custody))
    lines = verdict_text(result).partition("  evidence ")[2].splitlines()[1:]
    assert all(words in line for words, line in zip(said, lines, strict=True))
