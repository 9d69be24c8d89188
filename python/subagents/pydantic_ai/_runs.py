"""Gives each agent run a name that is the same in every run of the lead.

The agent runs that a turn, a try or a round starts in its own task come in a fixed order, and are numbered: `writer:2`.
Those in other tasks can start in any order. Each of them saves a digest of what it starts with, in a step such as
`writer:task-2`, and in a later run of the lead it takes the name of the step that has its digest.
"""

import asyncio
import collections
import weakref
from typing import Any

from pydantic_ai import RunContext

from .._errors import TypeMismatch
from .._turn import Turn
from ._digests import digest, fixed_part_of

# How long a new agent run waits for the saved ones to start again, before it takes the lead's code to have changed.
_SECONDS_FOR_SAVED_RUNS = 10.0
_MOST_LABEL_BYTES = 60


def label(text: str) -> str:
    """A part of a step's name. Texts that differ give labels that differ."""
    if text.isprintable() and len(text.encode()) <= _MOST_LABEL_BYTES:
        return text
    start = "".join(filter(str.isprintable, text)).encode()[:40].decode(errors="ignore")
    return f"{start}~{digest(text)}"


class AgentRun:
    """Names the steps of one agent run."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._uses: collections.Counter[str] = collections.Counter()

    def next_step(self, what: str) -> str:
        self._uses[what] += 1
        if self._uses[what] == 1:
            return f"{self._name}:{what}"
        return f"{self._name}:{what}#{self._uses[what]}"


class Runs:
    """The runs of one Pydantic AI agent in one run of a turn, try of a step, or round."""

    def __init__(self, agent: str) -> None:
        self._agent = label(agent)
        self._by_id: dict[str | None, AgentRun] = {}
        self._in_own_task = 0
        self._starts_read = 0
        self._untaken: dict[str, collections.deque[str]] = {}
        """The names that have been read and that no agent run has taken yet, by their digests."""
        self._is_reading = False
        self._change = asyncio.Event()

    @staticmethod
    def here(turn: Turn, agent: str) -> "Runs":
        task = turn._caller.job.task
        if task is None:
            # The step or the run that started the calling task is over.
            raise asyncio.CancelledError
        by_agent = _by_job_task.setdefault(task, {})
        if agent not in by_agent:
            by_agent[agent] = Runs(agent)
        return by_agent[agent]

    def note_start(self, turn: Turn, run_id: str) -> None:
        """Call this in the task that starts the agent run."""
        if asyncio.current_task() is turn._caller.job.task:
            self._in_own_task += 1
            self._by_id[run_id] = AgentRun(f"{self._agent}:{self._in_own_task}")

    async def find(self, turn: Turn, ctx: RunContext[Any]) -> AgentRun:
        if ctx.run_id not in self._by_id:
            start = digest([ctx.prompt, ctx.messages, fixed_part_of(ctx.deps)])
            # A start that has been saved must be taken, even if its agent run is cancelled meanwhile.
            await asyncio.shield(self._name_by_start(turn, ctx.run_id, start))
        return self._by_id[ctx.run_id]

    async def _name_by_start(self, turn: Turn, run_id: str | None, start: str) -> None:
        while run_id not in self._by_id:
            if start in self._untaken:
                self._by_id[run_id] = AgentRun(self._take(start))
            elif self._is_reading:
                await self._change.wait()
            else:
                await self._read_next(turn, start)

    def _take(self, start: str) -> str:
        name = self._untaken[start].popleft()
        if not self._untaken[start]:
            del self._untaken[start]
        self._announce_change()
        return name

    async def _read_next(self, turn: Turn, start: str) -> None:
        """Reads the next saved start, or saves `start` if there is none."""

        async def save_start() -> str:
            await self._until_all_are_taken(turn)
            return start

        self._is_reading = True
        self._starts_read += 1
        name = f"{self._agent}:task-{self._starts_read}"
        try:
            saved = await turn.step(name, save_start)
            self._untaken.setdefault(saved, collections.deque()).append(name)
        finally:
            self._is_reading = False
            self._announce_change()

    async def _until_all_are_taken(self, turn: Turn) -> None:
        while self._untaken:
            try:
                async with asyncio.timeout(_SECONDS_FOR_SAVED_RUNS):
                    await self._change.wait()
            except TimeoutError:
                name = next(iter(self._untaken.values()))[0]
                why = (
                    f"{turn._caller.describe('step', name)} began an agent run that the code no longer starts; "
                    "its prompt, its history or its `deps` may have changed"
                )
                await turn._caller.block(TypeMismatch(why))

    def _announce_change(self) -> None:
        self._change.set()
        self._change = asyncio.Event()


_by_job_task: weakref.WeakKeyDictionary[asyncio.Task[Any], dict[str, Runs]] = weakref.WeakKeyDictionary()
