import pytest

from tests.judge.conversation.cases import CALC
from tests.support.story_conversation import LoglessAgent


@pytest.fixture
def agent(story):
    story.put("calc.py", CALC)
    return LoglessAgent(story)
