"""Anthropic's models behind Amazon Bedrock's `invoke`, as far as a client needs it."""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any

from onlooker.scripted import anthropic
from onlooker.scripted.script import Turn
from onlooker.scripted.streams import amazon_events

Json = Mapping[str, Any]
PATH = re.compile(r".*/model/(?P<model>.+)/invoke(?P<stream>-with-response-stream)?")
conversation = anthropic.conversation


def response(path: re.Match[str], request: Json, turn: Turn) -> tuple[str, bytes]:
    """The content type and the body."""
    message = anthropic.message(path["model"], turn)
    if not path["stream"]:
        return "application/json", json.dumps(message).encode()
    packed = (base64.b64encode(json.dumps(event).encode()) for event in anthropic.events(message))
    return amazon_events(("chunk", {"bytes": event.decode()}) for event in packed)
