"""How the calls of a run's code reach the engine."""

import asyncio
from typing import Any, NoReturn

from ._connection import Request
from ._errors import TypeMismatch
from ._jobs import Job, current_job
from ._values import Json


class TurnCaller:
    """Makes each call on the step or the round that the calling code is in."""

    def __init__(self, top: Job) -> None:
        self._top = top
        self.run = top.run

    @property
    def job(self) -> Job:
        job = current_job.get()
        return job if job is not None and job.run is self.run else self._top

    def request(self, method: str, params: Json, *, name: str | None = None) -> Request:
        job = self.job
        connection = self.run.connection
        if job.is_over or self.run.is_over:
            return connection.cancelled_request()
        request = connection.request(method, params, on=job.handle, pacer=self.run)
        if not job.is_in_a_step():
            request.name = name
        self.run.note_call()
        return request

    async def wait(self, method: str, params: Json) -> Any:
        """Makes a durable wait. If its end crosses a cancel, the end wins, since it has consumed a signal or an answer."""
        request = self.request(method, params, name=params["name"])
        try:
            return await request
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if self.job.is_over or task is None:
                raise
            result = await asyncio.shield(request.outcome_after_cancel())
            if result is None:
                raise
        self.run.connection.loop.call_soon(_cancel_again, task)
        return result

    def report(self, what: str, params: Json) -> None:
        """Any thread may call this. What a step reports after its try was given up, such as its usage, still counts."""
        job = self.job
        while job.is_over and job.outer is not None:
            job = job.outer
        self.run.connection.notify(f"report.{what}", {**params, "on": job.handle})

    def release(self, handle: int) -> None:
        self.run.connection.release(handle, on=self.run.handle)

    def describe(self, kind: str, name: str) -> str:
        return f'the {kind} "{name}" of the agent "{self.run.agent}"'

    async def block(self, error: TypeMismatch) -> NoReturn:
        """The code does not fit what its turn has saved. It gets no exception, or it could go on along another path."""
        self.report("mismatch", {"why": str(error)})
        await self.run.until_over()
        raise asyncio.CancelledError

    def fail(self, error: Exception) -> None:
        """Ends the run with an error that its code cannot catch."""
        self._top.jobs.fail_run(self.run, error)


def _cancel_again(task: asyncio.Task[Any]) -> None:
    """A cancel that lost to a result takes effect at the task's next wait, unless its timeout has been left since."""
    if task.cancelling() and not task.done():
        task.uncancel()
        task.cancel()
