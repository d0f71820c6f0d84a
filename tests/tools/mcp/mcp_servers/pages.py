"""A low-level server on the official SDK that lists a tool a page: `pages.py COUNT`."""

import asyncio
import sys

import mcp_types as types
from mcp.server import Server
from mcp.server.stdio import stdio_server


async def list_tools(context, params):
    number = int(params.cursor) if params and params.cursor else 1
    tool = types.Tool(name=f"tool{number}", input_schema={"type": "object"})
    following = str(number + 1) if number < int(sys.argv[1]) else None
    return types.ListToolsResult(tools=[tool], next_cursor=following)


async def call_tool(context, params):
    image = types.ImageContent(type="image", data="AAAA", mime_type="image/png")
    return types.CallToolResult(content=[image], structured_content={"called": params.name})


async def main():
    server = Server("pages", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
