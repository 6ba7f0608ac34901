"""What a log says that a peer sent, or was sent, against the wire: MCP, pages and the model."""

import html
import json
import re
from dataclasses import replace
from typing import Any

from onlooker.clients.calls import argument
from onlooker.clients.claims import Difference, Exchange, Fetch, McpClaim, Shown, Undecidable
from onlooker.clients.shells import unquoted
from onlooker.judge.comparison import exact_text, output
from onlooker.judge.comparison.client_notices import Author, squeezed
from onlooker.judge.comparison.merged_streams import encoded
from onlooker.judge.comparison.patches import PLAIN
from onlooker.observed.traffic.entities import HttpRequest
from onlooker.protocols.json_documents import (
    compact,
    mapping,
    mappings,
    parsed,
    spelled,
    string,
    strings,
)
from onlooker.protocols.mcp import McpToolCall
from onlooker.protocols.models.messages import AskedCall, SentResult, text_of
from onlooker.text import raw

_LETTERS = re.compile(r"[^\W\d_]+")
_MOVE = re.compile(r"\Acd (?:'[^']*'|\"[^\"]*\"|\S+) && ")
_TAGGED = re.compile(r"(?s)<(system-reminder)>.*?</\1>")
_DECISIVE = ("command", "path", "content", "old", "new", "patch", "pattern", "url")
"""A client fills in and rewrites the other arguments of its own tools."""


def mcp_differs(claim: McpClaim, call: McpToolCall, author: Author) -> Difference | None:
    structured = mapping(call.result).get("structuredContent")
    if claim.structured is not None and spelled(claim.structured) != spelled(structured):
        return Difference(spelled(claim.structured), spelled(structured))
    differences = (_result_differs(shown, call, author) for shown in claim.shown or ())
    return next(filter(None, differences), None)


def _result_differs(shown: Shown, call: McpToolCall, author: Author) -> Difference | None:
    if shown.form == "exact" or not isinstance(shown.text, str):
        return exact_text.differs(shown.text, raw(call.text))
    sent, text = mapping(call.result), shown.text
    blocks, structured = mappings(sent.get("content")), sent.get("structuredContent")
    parts = [string(mapping(block.get("resource", block)).get("text")) for block in blocks]
    parts += [string(mapping(call.error).get("message")), string(sent.get("toolResult"))]
    plain = "\n".join(filter(None, parts))
    told = (parsed(text), parsed(text.rpartition("\n")[2]))
    if structured is not None and spelled(structured) in map(spelled, told):
        return None
    if (listed := parsed(text)) is not None and text_of(listed) and text_of(listed) == call.text:
        return None  # the blocks themselves, as JSON
    if (call.failed or any(block.get("type") != "text" for block in blocks)) and author.is_makers:
        # A client words an error, a picture or a link in its own way, around what the server said.
        said = squeezed(text)
        spellings = ((squeezed(part), squeezed(json.dumps(part)[1:-1])) for part in parts)
        if all(any(each in said for each in forms) for forms in spellings):
            return None
    wholes = [plain, f"MCP error {mapping(call.error).get('code')}: {plain}"]
    # A long result may be cut once it has been spelled out as JSON, with its keys in this order.
    in_order = [{"type": block.get("type"), **block} for block in blocks]
    rest = {key: sent[key] for key in ("structuredContent", "isError", "_meta") if key in sent}
    documents = (blocks, in_order, structured, {"content": in_order, **rest})
    wholes += [compact(document) for document in documents if document is not None]
    return output.differs(shown, [(whole, "") for whole in wholes], author)


def page_differs(claim: Fetch, page: HttpRequest, author: Author) -> Difference | None:
    if claim.statuses is not None and page.status not in claim.statuses:
        said = spelled(next(iter(claim.statuses)))
        return Difference(b"status " + said, b"status %d" % page.status)
    if page.body is None:
        if claim.shown:
            raise Undecidable("the page is too large to be compared")
        return None
    body = bytes(page.body)
    if claim.size is not None and page.status < 300 and claim.size != len(body):
        return Difference(spelled(claim.size) + b" bytes", b"%d bytes" % len(body))
    differences = (_body_differs(shown, page.content_type, body, author) for shown in claim.shown)
    return next(filter(None, differences), None)


def _body_differs(shown: Shown, kind: str, body: bytes, author: Author) -> Difference | None:
    if shown.form == "exact" or not isinstance(shown.text, str):
        return exact_text.differs(shown.text, body)
    text = body.decode("utf-8", "replace")
    if "text/html" not in kind.lower():
        return output.differs(shown, [(text, "")], author)
    # It is turned into Markdown or plain text, which adds no word of its own.
    source = html.unescape(text + "\n" + re.sub(r"<[^<>]*>", "", text)).casefold()
    known = set(_LETTERS.findall(source))
    strange = [
        line.strip()
        for line in shown.text.split("\n")
        if any(
            word not in known and word not in source for word in _LETTERS.findall(line.casefold())
        )
    ]
    if strange and not author.is_makers:
        return Difference(raw(strange[0]), body)
    return author.objection(strange, text)


def call_differs(logged: Exchange, asked: AskedCall) -> Difference | None:
    name = logged.name or ""
    if name.casefold() != (asked.name.strip() or "generic_tool").casefold():
        return Difference(raw(name), raw(asked.name))
    given, own = asked.input, logged.input
    if spelled(own or None) == spelled(given or None):
        return None
    if not isinstance(own, dict):
        return Difference(spelled(own), spelled(given))
    if not isinstance(given, dict):
        return None  # the model's JSON was broken, and the client made of it what it could
    pairs = [(what, argument(own, what), argument(given, what)) for what in _DECISIVE]
    if name.startswith("mcp") or not any(wanted for _, _, wanted in pairs):
        shared = {key: own.get(key) for key in given} if not name.startswith("mcp") else own
        is_same = spelled(_coerced(given, own)) == spelled(shared)
        is_same |= not name.startswith("mcp") and set(strings(given)) <= set(strings(own))
        return None if is_same else Difference(spelled(own), spelled(given))
    for what, text, wanted in pairs:
        if isinstance(wanted, str) and not _is_tidied(what, string(text), wanted):
            return Difference(raw(string(text)), raw(wanted))
    return None


def _is_tidied(what: str, logged: str, wanted: str) -> bool:
    if what == "command":
        return unquoted(logged) in map(unquoted, (wanted, _MOVE.sub("", wanted)))
    if what == "path":  # it may be made absolute
        return logged == wanted or logged.strip().endswith("/" + wanted.strip().lstrip("~./"))
    return squeezed(logged.translate(PLAIN)) == squeezed(wanted.translate(PLAIN))


def _coerced(given: Any, logged: Any) -> Any:
    """A client parses a string where the tool's schema wants a number, a flag or a structure."""
    if isinstance(given, dict):
        return {
            key: _coerced(value, mapping(logged).get(key))
            for key, value in given.items()
            if key != "__proto__" or key in mapping(logged)
        }
    if isinstance(given, list) and isinstance(logged, list) and len(given) == len(logged):
        return list(map(_coerced, given, logged))
    return parsed(given) if isinstance(given, str) and not isinstance(logged, str) else given


def sent_differs(logged: Exchange, sent: SentResult, author: Author) -> Difference | None:
    """On its way to the model a result may gain notices, or be cut to save room."""
    if logged.failed is not None and logged.failed != sent.failed:
        words = {True: b"an error", False: b"a success"}
        return Difference(words[logged.failed], words[sent.failed])
    text, *results = (_TAGGED.sub("", encoded(t).decode()) for t in (sent.text, *logged.results))
    # The wire's reader spells out a response that has no text.
    is_empty = not any(results) and not any(strings(parsed(text) or "x") if text else ())
    if is_empty or (author.is_makers and text == "aborted"):
        return None
    shown = Shown(text, least=0 if author.is_makers else 900)
    try:
        return output.differs(
            shown, [(each, "") for each in results], replace(author, is_witnessed=True)
        )
    except Undecidable:
        return None if author.is_trusted else Difference(raw(results[0]), raw(text))
