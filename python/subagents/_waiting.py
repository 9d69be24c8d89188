"""Whether a lead's code waits for nothing but the engine.

Only then may the lead be parked, since parking cancels all else that it has under way. asyncio has no public way to ask what
a task waits for. So whatever is not recognised here counts as work, and the lead then waits in memory.
"""

import asyncio
import gc
from collections.abc import Iterable, Iterator
from types import CoroutineType, MethodType
from typing import Any

from ._connection import Request


def all_wait_for_engine(futures: Iterable[asyncio.Future[Any]]) -> bool:
    unchecked = list(futures)
    checked = set()
    while unchecked:
        future = unchecked.pop()
        if future.done() or future in checked:
            continue
        checked.add(future)
        awaited = _awaited_by(future)
        if awaited is None:
            return False
        unchecked.extend(awaited)
    return True


def _awaited_by(future: asyncio.Future[Any]) -> Iterable[asyncio.Future[Any]] | None:
    """Gives `None` for a future that is at work, or that waits for something unknown."""
    if isinstance(future, Request):
        return [] if future.job_task is None else [future.job_task]
    if not isinstance(future, asyncio.Task):
        # Only the future of `asyncio.gather` has these.
        return getattr(future, "_children", None)

    waiter = getattr(future, "_fut_waiter", None)
    if waiter is None or waiter.done():
        return None
    for coroutine in _coroutines_of(future):
        if coroutine.cr_frame is None or _has_a_timer(coroutine):
            return None
        if coroutine.cr_code is asyncio.wait.__code__:
            arguments = coroutine.cr_frame.f_locals
            return arguments["fs"] if arguments["timeout"] is None else None
        if coroutine.cr_code is asyncio.TaskGroup.__aexit__.__code__:
            return getattr(coroutine.cr_frame.f_locals["self"], "_tasks", None)
    return [waiter]


def _coroutines_of(task: asyncio.Task[Any]) -> Iterator["CoroutineType[Any, Any, Any]"]:
    """The task's own coroutine, then the one that it awaits, and so on."""
    coroutine: object = task.get_coro()
    while isinstance(coroutine, CoroutineType):
        yield coroutine
        coroutine = coroutine.cr_await


def _has_a_timer(coroutine: "CoroutineType[Any, Any, Any]") -> bool:
    """A coroutine that is inside `async with asyncio.timeout(…)` refers to that object, or to its exit method."""
    if coroutine.cr_code is asyncio.wait_for.__code__:
        return True
    for referent in gc.get_referents(coroutine):
        owner = referent.__self__ if type(referent) is MethodType else referent
        if type(owner) is asyncio.Timeout and owner.when() is not None:
            return True
    return False
