"""Anthropic's models behind Amazon Bedrock's `invoke`, which packs each event in base64."""

import base64
import contextlib
import re
from collections.abc import Sequence

from onlooker.wire.documents import Document, mapping, parsed, string
from onlooker.wire.models import anthropic
from onlooker.wire.models.talk import ModelReply

PATH = re.compile(r".*/model/(?P<model>.+)/invoke(-with-response-stream)?")
request = anthropic.request


def reply(parts: Sequence[Document]) -> ModelReply:
    return anthropic.reply([_unpacked(part) if "bytes" in part else part for part in parts])


def _unpacked(chunk: Document) -> Document:
    with contextlib.suppress(ValueError):
        return mapping(parsed(base64.b64decode(string(chunk["bytes"]))))
    return {}
