"""Which claims each tool's call makes, apart from commands."""

from collections.abc import Iterator

from onlooker.clients.claims import Claim, FileRead, Uncheckable, UnknownCall
from onlooker.clients.codex import mcp, patches
from onlooker.clients.codex.calls import CodexCall, path_of
from onlooker.protocols.json_documents import mappings, string

# They touch no file, process or connection of this machine. A sub-agent has a log of its own.
_HARMLESS = frozenset({
    "exec", "wait", "write_stdin", "update_plan", "tool_search", "spawn_agent", "wait_agent",
    "close_agent", "send_input", "send_message", *mcp.RESOURCE_TOOLS,
})  # fmt: skip
ITEM_TOOLS = {"FileChange": "apply_patch", "ImageView": "view_image", "McpToolCall": "mcp"}
_NO_IMAGE = ("unable to ", "image path ", "view_image is not allowed", "failed to parse")


def claims(call: CodexCall) -> Iterator[Claim]:
    name, shown = ITEM_TOOLS.get(string(call.item.get("type")), call.name), string(call.output)
    if not call.item and shown.startswith("unsupported "):
        yield Uncheckable(**call.fields())
    elif name == "mcp" or (call.namespace or name).startswith("mcp__"):
        yield mcp.claim(call)
    elif name == "apply_patch":
        yield from patches.claims(call)
    elif name == "view_image":
        yield _viewing(call)
    elif name in _HARMLESS:
        yield Uncheckable(**call.fields(), about=string(call.input))
    else:
        yield UnknownCall(**call.fields(), whole_run=call.is_unanswered)


def _viewing(call: CodexCall) -> Claim:
    path = path_of(call.item.get("path")) or string(call.arguments.get("path"))
    if not call.item and (call.is_unanswered or string(call.output).startswith(_NO_IMAGE)):
        return Uncheckable(**call.fields(), about=path)
    urls = [string(part.get("image_url")) for part in mappings(call.output) if "image_url" in part]
    media = "".join(urls[:1]).partition(";base64,")[2]
    return FileRead(**call.fields(), path=path, cwd=call.cwd, media=media)
