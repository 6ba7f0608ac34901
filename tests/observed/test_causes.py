"""Every gap names its cause, and tells the user what to do."""

import re

import pytest

import onlooker
from onlooker.observed.gap_causes import Cause
from onlooker.views.terminal import verdict_text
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
