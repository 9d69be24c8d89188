"""A lead whose agent calls three tools at once, and then one more. It prints its output and the tree's model calls.

Each model call and each tool logs that it has begun. The last tool goes on only when there is no file `hold`.
"""

import asyncio
import os

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from subagents import App, Turn
from subagents.pydantic_ai import SubagentsDurability, idempotency_key

app = App("test.db")
LOG = os.open("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def log(line: str) -> None:
    os.write(LOG, f"{line}\n".encode())


async def respond(messages, info):
    log(f"model {len(messages)}")
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("square", {"number": number}) for number in (1, 2, 3)])
    if len(messages) == 3:
        return ModelResponse([ToolCallPart("add", {"numbers": [part.content for part in messages[-1].parts]})])
    return ModelResponse([TextPart(str(messages[-1].parts[0].content))])


agent = Agent(FunctionModel(respond), name="sums", capabilities=[SubagentsDurability()])


@agent.tool_plain
def square(number: int) -> int:
    log(f"square {number}")
    return number * number


@agent.tool_plain
async def add(numbers: list[int]) -> int:
    log(f"add {idempotency_key()}")
    while os.path.exists("hold"):
        await asyncio.sleep(0.01)
    return sum(numbers)


@app.agent
async def lead(turn: Turn) -> str:
    return (await agent.run("go")).output


async def main() -> None:
    async with app:
        print(app._connection.engine.pid, flush=True)
        session = await app.session("test")
        output = await session.delegate(lead(), key="lead")
        print(output, (await app.operator.diagnostics("test"))["usage"]["calls"])


asyncio.run(main())
