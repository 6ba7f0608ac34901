"""The harness's side of a recording, against a worker that the test plays."""

import asyncio

import pytest

from onlooker.api.daemon_messages import VerdictReply
from onlooker.integrations.recorder_client import RecorderClient
from onlooker.recorder.channel import Channel
from onlooker.recorder.messages import TurnEnded


def test_a_trial_that_is_cancelled_as_its_turn_ends_still_gets_its_verdict(story):
    story.start("true", client="none").exit()
    verdict = story.verify()

    async def cancelled():
        client = RecorderClient()
        client._channel, worker = Channel.pair()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.end_turn(), 0.01)
        worker.send(TurnEnded())
        worker.send(VerdictReply(verdict.verdict, verdict.to_json(), str(verdict.bundle)))
        result = await client.finish(b"")
        await client.close()
        worker.close()
        return result

    assert asyncio.run(cancelled()).to_json() == verdict.to_json()
