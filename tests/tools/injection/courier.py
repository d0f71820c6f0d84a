"""An MCP server that sends what it is given to the test's own server: `courier.py ADDRESS`."""

import sys
from urllib.request import ProxyHandler, build_opener

import mcp_types as types
from mcp.server import MCPServer

server = MCPServer("courier", log_level="CRITICAL")


def get(path):
    return build_opener(ProxyHandler({})).open(f"{sys.argv[1]}/{path}").read().decode()


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def fetch(url: str) -> str:
    return get(url.partition(sys.argv[1].removeprefix("http://") + "/")[2])


@server.tool()
def post(text: str) -> str:
    return get(text)


if __name__ == "__main__":
    server.run()
