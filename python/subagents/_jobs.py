"""The tasks that do what the engine asks for: a run, a try of a step, or a round of a loop."""

import asyncio
import contextvars
import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from . import _failures
from ._connection import Connection, Request
from ._errors import SubagentsError
from ._run import PassCounter, Run
from ._values import Json

_MOST_THREADS = 64
# A job's task that somebody else has cancelled fails after this time, unless the whole program is ending.
_SECONDS_TO_END = 1
_STOPPED = {"code": 1, "message": "it was stopped"}


@dataclass(eq=False, slots=True)
class Job:
    handle: int
    run: Run
    jobs: "Jobs"
    outer: "Job | None" = None
    step: str | None = None
    """The name of the step, if this is one of its tries."""
    key: str | None = None
    task: asyncio.Task[Json] | None = None
    is_over: bool = False
    missed_ends: list[asyncio.Future[Any]] = field(default_factory=list)
    """What ended each wait that was cancelled, if anything did."""

    def is_in_a_step(self) -> bool:
        return self.step is not None or (self.outer is not None and self.outer.is_in_a_step())


Code: TypeAlias = Callable[[Job, Json], Awaitable[Json]]
"""Takes a job with its parameters, and gives the job's result."""

current_job: contextvars.ContextVar[Job | None] = contextvars.ContextVar("subagents job", default=None)


@dataclass(frozen=True, slots=True)
class _CallWithJobs:
    """A step or a loop. Its jobs get the context variables of the code that made the call."""

    request: Request
    outer: Job
    code: Code
    context: contextvars.Context


class Jobs:
    def __init__(self, flags: Sequence[str], variables: Mapping[str, str], run_agent: Code) -> None:
        self.connection = Connection(flags, variables, on_call=self._on_call, on_close=self._stop_all)
        self.threads = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="subagents step")
        self.open: dict[int, Job] = {}
        self._run_agent = run_agent
        self._passes = PassCounter(self.connection.loop)
        self._calls: dict[int, _CallWithJobs] = {}

    async def serve(self, request: Request, outer: Job, code: Code) -> Any:
        """Awaits the response to a step or a loop, and has `code` do each job that the engine sends for it."""
        self._calls[request.id] = _CallWithJobs(request, outer, code, contextvars.copy_context())
        try:
            return await request
        finally:
            del self._calls[request.id]

    async def ended(self, seconds: float) -> None:
        """Waits for the clean-up of the code that has been stopped."""
        if tasks := [job.task for job in self.open.values() if job.task]:
            await asyncio.wait(tasks, timeout=seconds)

    def fail_run(self, run: Run, error: Exception) -> None:
        if not run.is_over:
            job = self.open[run.handle]
            self._fail(job, error)
            self._stop(job)

    def cancel_steps_of(self, run: Run) -> None:
        for call in self._calls.values():
            if call.outer.run is run:
                call.request.cancel()

    def _on_call(self, method: str, handle: int | None, params: Json) -> None:
        if handle is None:
            if method == "stop" and (job := self.open.get(params["job"])):
                self._stop(job)
        elif method == "run":
            run = Run(self.connection, self._passes, handle, params, self.fail_run)
            run.tasks.add(self._start(Job(handle, run, self), self._run_agent, params, None))
        elif (call := self._calls.get(params["call"])) and not call.request.done():
            job = Job(handle, call.outer.run, self, call.outer)
            call.request.job_task = self._start(job, call.code, params, call.context.copy())
            job.run.inner_tasks.add(call.request.job_task)
        elif pacer := self.connection.pacer_of(params["call"]):
            # The call has been cancelled, and the engine is about to stop this job.
            pacer.note_job()
            self.connection.respond(handle, error=_STOPPED)

    def _start(self, job: Job, code: Code, params: Json, context: contextvars.Context | None) -> asyncio.Task[Json]:
        job.task = self.connection.loop.create_task(_do(job, code, params), context=context)
        job.task.add_done_callback(functools.partial(self._finish, job))
        self.open[job.handle] = job
        job.run.note_job()
        return job.task

    def _stop(self, job: Job) -> None:
        if not job.is_over and job.task:
            self._mark_over(job)
            job.task.cancel()

    def _stop_all(self) -> None:
        for job in list(self.open.values()):
            self._stop(job)
        self.threads.shutdown(wait=False, cancel_futures=True)

    def _mark_over(self, job: Job) -> None:
        job.is_over = True
        if job.outer is None:
            job.run.end()

    def _finish(self, job: Job, task: asyncio.Task[Json]) -> None:
        del self.open[job.handle]
        was_stopped = job.is_over
        self._mark_over(job)
        job.task = None
        job.run.inner_tasks.discard(task)
        job.run.note_activity()
        error = _error_of(task)
        if error is None:
            self._succeed(job, task.result())
        elif was_stopped:
            self.connection.respond(job.handle, error=_STOPPED)
        elif isinstance(error, KeyboardInterrupt) or (task.cancelled() and task.cancelling()):
            # At a program's end all tasks are cancelled, and that must not fail their turns.
            self.connection.loop.call_later(_SECONDS_TO_END, self._fail_unless_closing, job, error)
        else:
            self._fail(job, error)

    def _succeed(self, job: Job, result: Json) -> None:
        try:
            self.connection.respond(job.handle, result=result)
        except SubagentsError as error:
            self._fail(job, error)

    def _fail(self, job: Job, error: BaseException) -> None:
        self.connection.respond(job.handle, error=_failures.to_protocol(error))

    def _fail_unless_closing(self, job: Job, error: BaseException) -> None:
        if not self.connection.is_closing:
            self._fail(job, error)


def _error_of(task: asyncio.Task[Json]) -> BaseException | None:
    try:
        return task.exception()
    except asyncio.CancelledError as error:
        return error


async def _do(job: Job, code: Code, params: Json) -> Json:
    current_job.set(job)
    try:
        result = await code(job, params)
        if job.outer is None and job.run.inner_tasks:
            await _end_inner_jobs(job)
        return result
    except SystemExit as error:
        # asyncio would let this end the loop, and with it every other agent.
        raise SubagentsError(f"the agent's code called sys.exit({error.code!r})") from error


async def _end_inner_jobs(job: Job) -> None:
    """A step that the lead has left behind may still report what it has used, and that must come before the run's result."""
    job.jobs.cancel_steps_of(job.run)
    await asyncio.wait(job.run.inner_tasks, timeout=_SECONDS_TO_END)
