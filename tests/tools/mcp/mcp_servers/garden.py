"""A small server on the official SDK: `garden.py LOG [http|sse PORT]`. Each call is logged."""

import asyncio
import os
import sys
from typing import Annotated

import mcp_types as types
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field
from starlette.responses import Response

server = MCPServer("garden", log_level="CRITICAL")
READS = types.ToolAnnotations(read_only_hint=True)


def record(line):
    with open(sys.argv[1], "a+") as log:
        print(line, file=log)
        log.seek(0)
        return log.read().split().count(line)


@server.tool(annotations=READS)
def pid() -> int:
    """The server's process id."""
    return os.getpid()


@server.tool(annotations=READS)
def variable(
    name: str,
    filename: Annotated[str, Field(description="Save it to a file instead.")] = "",
    path: Annotated[str, Field(description="A file to read it from.")] = "",
) -> str:
    return os.environ.get(name, "unset")


@server.tool(annotations=READS)
def look() -> str:
    if record("look") == 1:
        os._exit(1)
    return "seen"


@server.tool()
async def sow(seed: str, seconds: float = 0) -> str:
    record(seed)
    await asyncio.sleep(seconds)
    if seed == "crash":
        os._exit(1)
    if seed == "weed":
        raise ToolError("No weeds.")
    return f"sown {seed}"


def guarded(app):
    async def check(scope, receive, send):
        key = dict(scope.get("headers", ())).get(b"authorization")
        is_welcome = scope["type"] != "http" or key == b"Bearer garden-gate"
        await (app if is_welcome else Response(status_code=401))(scope, receive, send)

    return check


if __name__ == "__main__":
    if sys.argv[2:]:
        app = server.sse_app() if sys.argv[2] == "sse" else server.streamable_http_app()
        uvicorn.run(guarded(app), host="127.0.0.1", port=int(sys.argv[3]), log_level="critical")
    else:
        print("A banner, which is not JSON.", flush=True)
        server.run()
