"""A thread that names the agent whose code blocks the event loop. Nothing on the loop could, while it is blocked."""

import asyncio
import sys
import sysconfig
import threading
import traceback
from types import FrameType

from ._connection import log
from ._jobs import Job, Jobs
from ._turn import Turn

_PAUSE_SECONDS = 0.25
_BLOCKED_SECONDS = 1.0
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))


class Watchdog:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._loop = jobs.connection.loop
        self._is_stopped = threading.Event()
        threading.Thread(target=self._watch, name="subagents watchdog", daemon=True).start()

    def stop(self) -> None:
        self._is_stopped.set()

    def _watch(self) -> None:
        while not self._is_stopped.wait(_PAUSE_SECONDS):
            if not self._jobs.open:
                continue
            has_answered = threading.Event()
            try:
                self._loop.call_soon_threadsafe(has_answered.set)
            except RuntimeError:
                return
            self._watch_until(has_answered)

    def _watch_until(self, has_answered: threading.Event) -> None:
        """A loop that is only busy goes from task to task. Each task that holds it for a whole second is named once."""
        named = None
        suspect = asyncio.current_task(self._loop)
        while not has_answered.wait(_BLOCKED_SECONDS) and not self._is_stopped.is_set():
            task = asyncio.current_task(self._loop)
            if task is suspect and task is not named:
                named = task
                self._report(sys._current_frames().get(self._jobs.connection.thread))
            suspect = task

    def _report(self, innermost: FrameType | None) -> None:
        frames = [frame for frame, _ in traceback.walk_stack(innermost)] if innermost else []
        job = _job_in(frames)
        if job is None:
            return
        own_code = next(
            (each for each in frames if not each.f_code.co_filename.startswith(_LIBRARY_FOLDERS)), frames[0]
        )
        place = f"{own_code.f_code.co_filename}:{own_code.f_lineno}"
        detail = f'the agent "{job.run.agent}" has blocked the event loop for a second, at {place}'
        log.warning("%s; await that call, or make it a step of a plain function", detail)
        self._jobs.connection.notify("report.stall", {"on": job.run.handle, "detail": detail})
        self._jobs.connection.engine.flush()


def _job_in(frames: list[FrameType]) -> Job | None:
    """A job's own task has the job in a frame. A task that the agent has started usually has the turn in one."""
    for frame in reversed(frames):
        for value in list(frame.f_locals.values()):
            if type(value) is Job:
                return value
            if type(value) is Turn:
                return value._caller.job
    return None
