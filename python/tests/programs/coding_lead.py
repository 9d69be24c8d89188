"""A lead that gives one task to a coding agent in a workspace. The host grants what the agent asks for."""

import asyncio
import json
import sys

from subagents import App, Turn

via, task = sys.argv[1:]
app = App("subagents.db", agent_files="agents", flags=["--via", via, "--worktree"])
fixer = app.agent_file("fixer")


@app.agent
async def fix(turn: Turn, task: str) -> dict[str, str]:
    [child] = (await turn.group("fix", [fixer(task)]).settled()).completed
    return {"reply": fixer.output(child), "branch": child.workspace["branch"]}


async def main() -> None:
    asks = []

    async def grant_all() -> None:
        async for ask in session.watch_asks():
            asks.append(ask)
            await session.approve(ask)

    async with app:
        session = await app.session("python")
        granting = asyncio.create_task(grant_all())
        print(json.dumps(await session.delegate(fix(task)) | {"asks": len(asks)}))
        granting.cancel()


asyncio.run(main())
