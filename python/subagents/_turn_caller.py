"""How the calls of a run's code reach the engine."""

import asyncio
import threading
from collections.abc import Collection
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
            request.saved_name = name
        self.run.note_call()
        return request

    async def wait(self, method: str, params: Json, *, signals: Collection[str] = (), message: bool = False) -> Any:
        """Waits for some of these. A wait whose end crosses its cancel has consumed one, and the next wait gets that."""
        job = self.job
        for missed in list(job.missed_ends):
            woken = await asyncio.shield(missed)
            by = woken and woken["by"]
            is_wanted = (by == "signal" and woken["name"] in signals) or (by == "message" and message)
            if missed in job.missed_ends and (is_wanted or by not in ("signal", "message")):
                job.missed_ends.remove(missed)
                if is_wanted:
                    return woken
        request = self.request(method, params, name=params["name"])
        try:
            return await request
        except asyncio.CancelledError:
            job.missed_ends.append(request.outcome_after_cancel())
            raise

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
        """Ends the run with an error that its code cannot catch. Any thread may call this."""
        connection = self.run.connection
        if threading.get_ident() == connection.thread:
            self._top.jobs.fail_run(self.run, error)
        else:
            connection.loop.call_soon_threadsafe(self._top.jobs.fail_run, self.run, error)
