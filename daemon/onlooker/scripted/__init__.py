"""A scripted model on loopback, which drives a real client with no key and no network.

>>> with ScriptedModel([call("Bash", command="ls"), say("Done.")]) as model:
...     onlooker.run(["claude", "-p"], brief="task.md", env={"ANTHROPIC_BASE_URL": model.url, ...})
"""

from onlooker.scripted.playback import Playback, load_playback
from onlooker.scripted.script import Conversation, Step, ToolCall, Turn, call, load_script, say
from onlooker.scripted.server import ScriptedModel

__all__ = [
    "Conversation",
    "Playback",
    "ScriptedModel",
    "Step",
    "ToolCall",
    "Turn",
    "call",
    "load_playback",
    "load_script",
    "say",
]
