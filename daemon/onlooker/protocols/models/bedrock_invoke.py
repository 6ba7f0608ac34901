"""Anthropic's models behind Amazon Bedrock's `invoke`, which packs each event in base64."""

import base64
import contextlib
import re
from collections.abc import Sequence

from onlooker.protocols.json_documents import Document, mapping, parsed, string
from onlooker.protocols.models import anthropic
from onlooker.protocols.models.messages import ModelReply

PATH = re.compile(r".*/model/(?P<model>.+)/invoke(-with-response-stream)?")
request = anthropic.request


def reply(parts: Sequence[Document]) -> ModelReply:
    return anthropic.reply([_unpacked(part) if "bytes" in part else part for part in parts])


def _unpacked(chunk: Document) -> Document:
    with contextlib.suppress(ValueError):
        return mapping(parsed(base64.b64decode(string(chunk["bytes"]))))
    return {}
