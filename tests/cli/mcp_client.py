"""Drives `subagents mcp` with the official client. Run in a folder that has the test's agent files."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


@asynccontextmanager
async def server(root: str) -> AsyncIterator[ClientSession]:
    command = StdioServerParameters(command=sys.argv[1], args=["mcp", "--root", root])
    async with stdio_client(command) as (read, write), ClientSession(read, write) as session:
        await session.initialize()
        yield session


async def call(session: ClientSession, tool: str, **arguments: Any) -> Any:
    result = await session.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.structured_content


async def waiters() -> bool:
    look = await asyncio.create_subprocess_exec(sys.argv[1], "diagnostics", "one", stdout=asyncio.subprocess.PIPE)
    return b"Waiters  0" not in (await look.communicate())[0]


async def main() -> None:
    async with server("one") as one, server("two") as two:
        tools = [tool.name for tool in (await one.list_tools()).tools]
        assert tools == ["spawn_agent", "send_input", "wait_agent", "close_agent", "list_agents", "read_output"]
        good = (await call(one, "spawn_agent", agent="work", task="a", key="k"))["id"]
        bad = (await call(one, "spawn_agent", agent="work", task="fail"))["id"]
        slow = (await call(one, "spawn_agent", agent="resume", task="block"))["id"]
        assert (await one.call_tool("spawn_agent", {"agent": "nobody", "task": "a"})).is_error
        assert await call(two, "list_agents") == {"agents": []}

        partial = await call(one, "wait_agent", ids=[good, bad])
        assert (partial["status"], partial["completed"][0]["output"]) == ("partial", "did a"), partial
        assert (await call(one, "wait_agent", timeout_ms=0))["status"] == "incomplete"

        progress: asyncio.Queue[str | None] = asyncio.Queue()

        async def on_progress(_done: float, _total: float | None, message: str | None) -> None:
            progress.put_nowait(message)

        wait = asyncio.create_task(one.call_tool("wait_agent", {"timeout_ms": 600_000}, progress_callback=on_progress))
        assert await progress.get() == "1 completed, 1 failed, 1 incomplete"
        assert await waiters()
        wait.cancel()
        while await waiters():
            pass

        await call(one, "send_input", id=good, input="b")
        assert (await call(one, "wait_agent", ids=[good]))["completed"][0]["output"] == "did b"
        assert (await call(one, "close_agent", id=bad))["status"] == "closed"
        assert [agent["status"] for agent in (await call(one, "list_agents"))["agents"]][2] == "running"

    Path("go").touch()
    async with server("one") as again:
        assert (await call(again, "spawn_agent", agent="work", task="a", key="k"))["id"] == good
        outcome = await call(again, "wait_agent")
        assert [(child["id"], child["output"]) for child in outcome["completed"]] == [
            (good, "did b"),
            (slow, "did block"),
        ]
        assert outcome["failed"] == []
        assert (await call(again, "wait_agent", ids=[bad]))["failed"][0]["status"] == "closed"
    print("all steps passed")


asyncio.run(asyncio.wait_for(main(), 120))
