"""An agent that works until the file `go` exists. It prints its engine's pid once the agent is at work."""

import asyncio
import os
import signal
import sys
import time

from subagents import App, Turn

app = App("test.db", drain=0)


@app.agent
async def sleeper(turn: Turn) -> int:
    if "--fork" in sys.argv and os.fork() == 0:
        time.sleep(120)  # noqa: ASYNC251
        os._exit(0)
    print(app._connection.engine.pid, flush=True)
    try:
        while not os.path.exists("go"):
            await asyncio.sleep(0.01)
    finally:
        print("cleaned up", flush=True)
    return turn.attempt


async def main() -> None:
    async with app:
        session = await app.session("test")
        print(await session.delegate(sleeper(), key="one"))


# A shell has its background jobs ignore Ctrl-C, and the tests may be one.
signal.signal(signal.SIGINT, signal.default_int_handler)
asyncio.run(main())
