"""Anthropic's models behind Amazon Bedrock's `invoke`, as far as a client needs it."""

import base64
import json

from onlooker.protocols.json_documents import Document
from onlooker.scripted import anthropic
from onlooker.scripted.script import Turn
from onlooker.scripted.streams import Body, amazon_events, json_body


def response(model: str, is_streamed: bool, request: Document, turn: Turn) -> Body:
    message = anthropic.message(model, turn)
    if not is_streamed:
        return json_body(message)
    packed = (base64.b64encode(json.dumps(event).encode()) for event in anthropic.events(message))
    return amazon_events(("chunk", {"bytes": event.decode()}) for event in packed)
