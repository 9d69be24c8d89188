"""One run of an agent's code, and when it lets the engine go on.

The engine holds a run still after each message, until the code has made every call that follows from that message. So the
code gets its results one at a time, and in the same order in every run.
"""

import asyncio
import collections
from collections.abc import Callable
from typing import Any, NamedTuple

from ._connection import Connection
from ._errors import InvalidError
from ._values import Json
from ._waiting import survey

# A result takes two or three passes of the event loop to get through each level of `gather`, `wait` or `TaskGroup`.
_QUIET_PASSES = 24
# With more open calls than this, finding out what they wait for is left until the results have stopped coming.
_MANY_CALLS = 32
_FIRST_RECHECK_SECONDS = 0.005
_LONGEST_RECHECK_SECONDS = 1.0
_TIMER = (
    'the agent "{agent}" has a timer around the call "{call}", such as `asyncio.timeout`. A later run would get the saved '
    "result at once, and could take another path. Use the call's own `timeout`, or put the timer and the call in a step"
)


class _Due(NamedTuple):
    at_pass: int
    run: "Run"


class PassCounter:
    """Counts the passes of the event loop while any run has yet to yield."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._passes = 0
        self._due: collections.deque[_Due] = collections.deque()

    def yield_when_quiet(self, run: "Run") -> None:
        at_pass = self._passes + _QUIET_PASSES
        if run.yields_at_pass == at_pass:
            return
        run.yields_at_pass = at_pass
        if not self._due:
            self._loop.call_soon(self._count)
        self._due.append(_Due(at_pass, run))

    def _count(self) -> None:
        self._passes += 1
        while self._due and (self._due[0].at_pass <= self._passes or self._due[0].run.is_over):
            at_pass, run = self._due.popleft()
            if run.yields_at_pass == at_pass and not run.is_over:
                run.yield_to_engine()
        if self._due:
            self._loop.call_soon(self._count)


class Run:
    def __init__(
        self,
        connection: Connection,
        passes: PassCounter,
        handle: int,
        params: Json,
        fail: Callable[["Run", Exception], None],
    ) -> None:
        self.connection = connection
        self.handle = handle
        self.agent: str = params["agent"]
        self.agent_id: str = params["id"]
        self.attempt: int = params["attempt"]
        self.is_over = False
        self.yields_at_pass: int | None = None
        self.tasks: set[asyncio.Task[Any]] = set()
        """The tasks that are known to run the code: that of the run itself, and each that has made a call."""
        self.inner_tasks: set[asyncio.Task[Any]] = set()
        """The tasks of its tries and rounds."""
        self.approvals_begun = 0
        self._passes = passes
        self._fail = fail
        self._has_ended: asyncio.Event | None = None
        self._seen = 0
        self._unsurveyed_calls = 0
        self._open_calls = 0
        self._recheck: asyncio.TimerHandle | None = None

    def note_job(self) -> None:
        self._seen += 1
        self.note_activity()

    def note_call(self) -> None:
        self._open_calls += 1
        self._unsurveyed_calls += 1
        if (task := asyncio.current_task()) is not None:
            self.tasks.add(task)
        self.note_activity()

    def note_response(self) -> None:
        self._open_calls -= 1
        self._seen += 1
        self.note_activity()

    def note_activity(self) -> None:
        self._cancel_recheck()
        if not self.is_over:
            self._passes.yield_when_quiet(self)

    def end(self) -> None:
        self.is_over = True
        self._cancel_recheck()
        self.tasks.clear()
        if self._has_ended is not None:
            self._has_ended.set()

    async def until_over(self) -> None:
        if not self.is_over:
            self._has_ended = self._has_ended or asyncio.Event()
            await self._has_ended.wait()

    def yield_to_engine(self) -> None:
        is_worth_a_survey = self._open_calls <= max(_MANY_CALLS, 2 * self._unsurveyed_calls)
        is_busy = not is_worth_a_survey or not self._survey()
        if self.is_over:
            return
        self._send_yield(is_busy=is_busy)
        if is_busy and self._open_calls:
            self._recheck_after(_FIRST_RECHECK_SECONDS)

    def _survey(self) -> bool:
        """Gives whether the code only waits for the engine. It fails the run if a call races with a timer."""
        self.tasks = {task for task in self.tasks if not task.done()}
        if not self._open_calls:
            return False
        self._unsurveyed_calls = 0
        found = survey(self.tasks)
        if found.call_under_a_timer is not None:
            self._fail(self, InvalidError(_TIMER.format(agent=self.agent, call=found.call_under_a_timer)))
        return found.only_waits

    def _send_yield(self, *, is_busy: bool) -> None:
        self.connection.notify("yield", {"on": self.handle, "seen": self._seen, "busy": is_busy})

    def _recheck_after(self, seconds: float) -> None:
        """The code's other work can end without another call, and leave nothing but a wait."""

        def recheck() -> None:
            if self._survey():
                self._send_yield(is_busy=False)
            elif not self.is_over:
                self._recheck_after(min(seconds * 2, _LONGEST_RECHECK_SECONDS))

        self._recheck = self.connection.loop.call_later(seconds, recheck)

    def _cancel_recheck(self) -> None:
        if self._recheck is not None:
            self._recheck.cancel()
            self._recheck = None
