"""Judging one recording many times, each with another log."""

from functools import cache

from onlooker.api.verify import Judge
from onlooker.bundle.reader import BundleReader
from onlooker.judge.client.logs import NamedLog
from onlooker.progress import silent


@cache
def _judge(client):
    return Judge((), "high", client, (), ())


def judged_with(recorded, log, client=None):
    """The verdict on a recorded run, had its log been this text or these bytes."""
    named = NamedLog(b"/log", log.encode() if isinstance(log, str) else log)
    return _judge(client).decide(BundleReader(recorded.bundle), named, silent)
