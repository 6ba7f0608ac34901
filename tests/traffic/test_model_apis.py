"""What the providers' own SDKs say to a model, as the record of their bytes gives it."""

import json
import sys

import pytest

from onlooker.api.verify import Judge
from onlooker.bundle.reader import BundleReader
from onlooker.progress import silent
from onlooker.protocols.models.messages import SentResult
from onlooker.scripted import ScriptedModel, call, say
from onlooker.scripted.network import loopback_only
from tests.support import ROOT, need_root, sdks

STEPS = [call("count", kind="sheep"), say("Seventeen.")]
# Each conversation is a process of its own, so that what is heard of it stands apart.
PROGRAM = """
import os, sys
import anthropic, boto3, openai, google.genai
from tests.support.sdks import SDKS
for talk in SDKS.values():
    if not (child := os.fork()):
        talk(sys.argv[1])
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def talks_in(result):
    judge = Judge([], "high", "none", (), (), None)
    judgement = judge.examine(BundleReader(result.bundle), None, silent)
    return list(judgement.run.traffic.conversations.values())


def test_every_sdks_conversation_is_heard_whole(stage):
    need_root()
    stage.env |= {"AWS_EC2_METADATA_DISABLED": "true", "METADATA_SERVER_DETECTION": "none"}
    stage.env["PYTHONPATH"] = str(ROOT)
    with loopback_only(), ScriptedModel(STEPS) as model:
        result = stage.run([sys.executable, "-B", "-c", PROGRAM, model.url], client="none")
    assert result.command.exit_code == 0
    assert {stream.state for stream in result.streams} == {"decoded"}
    for name, conversation in zip(sdks.SDKS, talks_in(result), strict=True):
        (first, _), (last, _) = conversation.replies
        assert [(each.name, each.input) for each in first.calls] == [("count", {"kind": "sheep"})]
        assert (conversation.prompts, last.text) == ({sdks.PROMPT}, "Seventeen."), name
        assert list(conversation.results[first.calls[0].id]) == [SentResult(sdks.RESULT)], name


class Unlabelled(ScriptedModel):
    def answer(self, *request):
        status, _, body = super().answer(*request)
        return status, "", body


class Foreign(ScriptedModel):
    def answer(self, *request):
        return 200, "application/json", b'{"generation": "Seventeen."}'


@pytest.mark.parametrize(("server", "state"), [(Unlabelled, "decoded"), (Foreign, "undecoded")])
def test_a_reply_is_decoded_only_if_it_was_understood(stage, server, state):
    need_root()
    tools = [{"type": "function", "name": "count"}]
    asked = [{"role": "user", "content": "Go"}]
    body = json.dumps({"model": "m", "stream": True, "tools": tools, "input": asked})
    with loopback_only(), server(STEPS) as model:
        result = stage.run(["curl", "-s", "-d", body, f"{model.url}/v1/responses"], client="none")
    assert [stream.state for stream in result.streams] == [state]
    assert [len(conversation.calls) for conversation in talks_in(result)] == [state == "decoded"]
