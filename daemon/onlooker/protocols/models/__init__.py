"""Model APIs, a module for each. A reply is one document, or the events of a stream."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import unquote

from onlooker.protocols.json_documents import Document, mapping, mappings, string
from onlooker.protocols.models import (
    anthropic,
    bedrock_converse,
    bedrock_invoke,
    gemini,
    openai_chat,
    openai_responses,
)
from onlooker.protocols.models.messages import ModelReply, ModelRequest

MESSAGE_LISTS = "messages", "contents", "input"
_APIS = {
    "anthropic": anthropic,
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "gemini": gemini,
    "bedrock-invoke": bedrock_invoke,
    "bedrock-converse": bedrock_converse,
}


class Api(NamedTuple):
    name: str
    request: Callable[[Document], ModelRequest]
    reply: Callable[[Sequence[Document]], ModelReply]

    def news(self, body: Document) -> ModelRequest:
        """What follows the model's last message, since a request may repeat all before that."""
        newest = dict(mapping(body.get("request")) or body)
        for key in MESSAGE_LISTS:
            if items := mappings(newest.get(key)):
                newest[key] = [*takewhile(is_to_model, reversed(items))][::-1]
        return self.request(newest)


def is_to_model(item: Document) -> bool:
    is_call = string(item.get("type")).endswith("_call")
    return item.get("role") not in ("assistant", "model") and not is_call


def api_at(target: str) -> Api | None:
    """The API that a POST to this target speaks, if it is a model's."""
    for name, module in _APIS.items():
        if path := module.PATH.fullmatch(unquote(target[:2048].partition("?")[0])):
            model = path.groupdict().get("model") or ""
            return Api(name, partial(module.request, model=model), module.reply)
    return None
