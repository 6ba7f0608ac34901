"""The folders and the model that the user named for an agent, in its environment.

None of it comes from the log, or from an environment that the agent could have chosen, so an
agent cannot declare its way out.
"""

import posixpath
import re

from onlooker.clients.adapter import Housekeeping, Surroundings

_MODEL_VARIABLE = re.compile(
    rb"ONLOOKER_MODEL_URL|OLLAMA_HOST|AZURE_OPENAI_ENDPOINT"
    rb"|(OPENAI|ANTHROPIC|AZURE|(GOOGLE_)?GEMINI|OPENROUTER|LITELLM|LLM|MODEL)_(BASE_URL|API_BASE)"
)


class PlainHousekeeping(Housekeeping):
    def __init__(self, around: Surroundings) -> None:
        variables = around.launch.variables()
        paths = filter(None, variables.get(b"ONLOOKER_AGENT_PATHS", b"").split(b":"))
        super().__init__(
            paths=[posixpath.join(around.launch.cwd, path) for path in paths],
            urls=[value for name, value in variables.items() if _MODEL_VARIABLE.fullmatch(name)],
        )
