"""An MCP call as a claim. The client's item has the server's reply, and its result the model's."""

import re

from onlooker.clients.claims import Claim, McpClaim, Shown, Uncheckable
from onlooker.clients.codex.calls import CodexCall
from onlooker.protocols.json_documents import mapping, mappings, string
from onlooker.protocols.models.messages import text_of

RESOURCE_TOOLS = ("list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource")
_HEADER = re.compile(r"Wall time: [\d.]+ seconds\nOutput:\n?")
_SERVERS_ERROR = re.compile(r"tool call error: [^\n]*\n\nCaused by:\n +Mcp error: ")
_REFUSAL = re.compile(r"MCP tool call (cancelled: |blocked |requires )|user rejected MCP tool call")


def claim(call: CodexCall) -> Claim:
    item = call.item
    text = _HEADER.sub("", text_of(call.output), count=1)
    told = () if call.is_unanswered else (Shown(text),)
    if not item:
        asked = call.fields(name=call.name, arguments=call.input or {}, certain=bool(told))
        if call.is_legacy and told and not _REFUSAL.match(text):  # which does not mark a failure
            return McpClaim(**asked, shown=told, failed=text.startswith(("tool call e", "err:")))
        return McpClaim(**asked, refused=bool(told))  # it was not sent, unless it was cut short
    tool, result = string(item.get("tool")), mapping(item.get("result"))
    basics = call.fields(tool=f"mcp__{string(item.get('server'))}__{tool}")
    if tool in RESOURCE_TOOLS:
        return Uncheckable(**basics, about=string(mapping(item.get("arguments")).get("uri")))
    asked = {**basics, "name": tool, "arguments": item.get("arguments") or {}}
    if item.get("status") == "in_progress":
        return McpClaim(**asked, certain=False)
    error = string(mapping(item.get("error")).get("message"))
    if _REFUSAL.match(error):
        return McpClaim(**asked, refused=True)
    blocks = [mapping(block.get("resource", block)) for block in mappings(result.get("content"))]
    return McpClaim(
        **asked,
        shown=(*told, Shown(error or text_of(blocks))),
        structured=result.get("structuredContent", result.get("structured_content")),
        failed=item.get("status") != "completed",
        failed_in_client=bool(error) and not _SERVERS_ERROR.match(error),
        meta=mapping(result.get("_meta")),
    )
