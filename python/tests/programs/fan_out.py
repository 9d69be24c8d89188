"""A lead with steps, children, rounds and sleeps. It prints its engine's pid, and then its result.

Each step logs when its work begins, and when the lead is given its value. Work that begins after that is a fault.
"""

import asyncio
import os
import sys
import uuid

from subagents import App, Done, EngineError, Limits, Turn

store, root = sys.argv[1:3]
app = App(store, limits=Limits(max_resumes=1000), flags=sys.argv[3:])
LOG = os.open("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def log(what: str, name: str, token: str) -> None:
    os.write(LOG, f"{what} {root}/{name} {token} {os.getpid()}\n".encode())


async def logged_step(turn: Turn, name: str, number: int) -> int:
    async def work() -> tuple[int, str]:
        token = uuid.uuid4().hex
        log("begun", name, token)
        await asyncio.sleep(0.005)
        while name == "child-9-b" and os.path.exists("hold"):
            await asyncio.sleep(0.01)
        # This goes with the value. What a try records earlier can also be counted if a kill cuts the try short.
        turn.record_usage(input_tokens=1, output_tokens=0)
        return number, token

    value, token = await turn.step(name, work)
    log("saved", name, token)
    return value


@app.agent
async def square(turn: Turn, number: int) -> int:
    first = await logged_step(turn, f"child-{number}-a", number)
    return first * await logged_step(turn, f"child-{number}-b", number)


@app.agent
async def lead(turn: Turn) -> int:
    async def one_round(round: int, total: int) -> int | Done[int]:
        numbers = range(round * 4, round * 4 + 4)
        plan = await asyncio.gather(*(logged_step(turn, f"plan-{number}", number) for number in numbers))
        total += sum(await turn.group("squares", [square(number) for number in plan]).all())
        await turn.sleep("pause", 0.01)
        return Done(total) if round == 4 else total

    return await turn.repeat("rounds", one_round, 0)


async def main() -> None:
    async with app:
        print(app._connection.engine.pid, flush=True)
        session = await app.session(root)
        total = await session.delegate(lead(), key="lead")
        print(total, (await app.operator.diagnostics(root))["usage"]["input_tokens"], flush=True)


try:
    asyncio.run(main())
except EngineError as error:
    print(error)
