"""A Python that was built for an old C library lacks some calls, whatever the host has."""

import re

from tests.support import ROOT


def test_the_source_uses_none_of_them():
    lacking = re.compile(r"\b(?:os|signal)\.(?:pidfd_\w+|memfd_create|P_PIDFD)")
    sources = (ROOT / "daemon/onlooker").rglob("*.py")
    assert not [path for path in sources if lacking.search(path.read_text())]
