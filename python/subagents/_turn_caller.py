"""How the calls of a run's code reach the engine."""

import asyncio
from typing import NoReturn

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

    def request(self, method: str, params: Json) -> Request:
        job = self.job
        connection = self.run.connection
        if job.is_over or self.run.is_over:
            return connection.cancelled_request()
        request = connection.request(method, params, on=job.handle, pacer=self.run)
        self.run.note_call()
        return request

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
        # The engine drops the run before it gets to this call.
        await self.request("turn.now", {})
        raise asyncio.CancelledError
