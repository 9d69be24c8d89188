"""Durable agents that spawn, wait and ask, and that always know what became of each child.

app = App("research.db")

@app.agent
async def shout(turn: Turn, text: str) -> str:
    return await turn.step("shout", text.upper)

async with app:
    session = await app.session("demo")
    print(await session.delegate(shout("hello"), key="hello"))
"""

from ._agents import Agent, Call
from ._app import App
from ._errors import (
    BudgetExhausted,
    ChildFailed,
    EngineError,
    Expired,
    Interrupted,
    InvalidError,
    KeyConflictError,
    NotAllowedError,
    NotFoundError,
    OverLimitError,
    OwnedError,
    PermanentError,
    QuorumUnreachable,
    Refused,
    ReplayError,
    StepFailed,
    StoreError,
    SubagentsError,
    TypeMismatch,
)
from ._feed import Feed
from ._group import Ended, Group
from ._operator import Operator
from ._session import Session
from ._turn import Permit, Turn
from ._values import (
    Activity,
    Answer,
    Ask,
    Child,
    Done,
    Duration,
    Gate,
    Limits,
    Message,
    Outcome,
    Retry,
    Signal,
    Status,
    Usage,
)

__all__ = [
    "Activity",
    "Agent",
    "Answer",
    "App",
    "Ask",
    "BudgetExhausted",
    "Call",
    "Child",
    "ChildFailed",
    "Done",
    "Duration",
    "Ended",
    "EngineError",
    "Expired",
    "Feed",
    "Gate",
    "Group",
    "Interrupted",
    "InvalidError",
    "KeyConflictError",
    "Limits",
    "Message",
    "NotAllowedError",
    "NotFoundError",
    "Operator",
    "Outcome",
    "OverLimitError",
    "OwnedError",
    "PermanentError",
    "Permit",
    "QuorumUnreachable",
    "Refused",
    "ReplayError",
    "Retry",
    "Session",
    "Signal",
    "Status",
    "StepFailed",
    "StoreError",
    "SubagentsError",
    "Turn",
    "TypeMismatch",
    "Usage",
]
