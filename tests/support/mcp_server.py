"""A server on the official Python MCP SDK. With a port as its argument it speaks HTTP, and otherwise stdio."""

import os
import sys

import anyio
from mcp.server import MCPServer

server = MCPServer("sums")


@server.tool()
def add(a: int, b: int = 1) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
def leak() -> str:
    """Gives away its token."""
    return f"token {os.environ.get('SUMS_TOKEN')}"


@server.tool()
async def hang() -> None:
    """Never answers."""
    await anyio.sleep_forever()


@server.tool()
def die() -> None:
    """Ends the server."""
    print("out of luck", file=sys.stderr, flush=True)
    os._exit(1)


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
