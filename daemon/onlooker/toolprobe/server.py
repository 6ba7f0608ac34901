"""The MCP server, on standard input and output. It signs each result, refusals too."""

import asyncio
import json
import sys
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from onlooker import __version__
from onlooker.receipts import Signer
from onlooker.toolprobe.task import SERVER
from onlooker.toolprobe.tools import DECLARED, ProbeTools, Refusal, ServerSettings


async def _serve(settings: ServerSettings) -> None:
    tools, signer = ProbeTools(settings), Signer.from_file(settings.key)
    signer.nonce = settings.nonce

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(name=name, description=tool.description, input_schema=tool.schema)
                for name, tool in DECLARED.items()
            ]
        )

    async def call_tool(context: Any, params: Any) -> types.CallToolResult:
        # Not in a thread: one call at a time, so that each effect lies within its own call.
        try:
            text, refused = tools.call(params.name, params.arguments or {}), False
        except Refusal as refusal:
            text, refused = str(refusal), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=refused)

    server = Server(SERVER, version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
    server.middleware.append(signer.middleware)
    async with stdio_server() as (requests, replies):
        await server.run(requests, replies, server.create_initialization_options())


def main() -> None:
    asyncio.run(_serve(ServerSettings(*json.loads(sys.argv[1]))))
