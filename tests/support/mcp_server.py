"""A server on the official Python MCP SDK. With a port as its argument it speaks HTTP, and otherwise stdio.

With `notes` as its argument it has a resource, and no tool.
"""

import os
import sys
from pathlib import Path

import anyio
from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent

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


@server.tool(name="db.drop")
def drop() -> str:
    """Has a name that a model's provider would refuse."""
    return "dropped"


@server.tool()
def save(path: str) -> str:
    """Writes a file."""
    Path(path).write_text("saved")
    return "done"


@server.tool()
def measure() -> CallToolResult:
    """Gives both text and data."""
    return CallToolResult(content=[TextContent(type="text", text="Measured.")], structured_content={"width": 3})


notes = MCPServer("notes")


@notes.resource("note://one")
def note() -> str:
    return "marzipan"


if sys.argv[1:] == ["notes"]:
    notes.run()
elif len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
