"""Makes each model call and tool call of a Pydantic AI agent a step. It needs the extra `subagents[pydantic-ai]`.

writer = Agent("openai:gpt-5.2", name="writer", capabilities=[SubagentsDurability()])

@app.agent
async def write(turn: Turn, topic: str) -> str:
    return (await writer.run(topic)).output
"""

from ._backend import current_turn
from ._durability import SubagentsDurability, idempotency_key

__all__ = ["SubagentsDurability", "current_turn", "idempotency_key"]
