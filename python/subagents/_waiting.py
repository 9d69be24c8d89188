"""What a lead's tasks are waiting for.

A lead may be parked only if they wait for nothing but the engine, since parking cancels all else that it has under way.
asyncio has no public way to ask what a task waits for. So a wait that is not recognised here counts as work.
"""

import asyncio
import contextlib
import gc
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CoroutineType, MethodType
from typing import Any, NamedTuple

from ._connection import Request


@dataclass
class Survey:
    only_waits: bool = True
    call_under_a_timer: str | None = None
    """The name of a call whose result races with a timer of the event loop, which is not saved."""


class _Awaited(NamedTuple):
    futures: Iterable[asyncio.Future[Any]] | None
    """It is `None` for a future that is at work, or that waits for something unknown."""
    has_a_timer: bool = False


def survey(tasks: Iterable[asyncio.Task[Any]]) -> Survey:
    found = Survey()
    unchecked: list[tuple[asyncio.Future[Any], bool]] = [(task, False) for task in tasks]
    checked = set()
    while unchecked:
        future, is_under_a_timer = unchecked.pop()
        if future.done() or (future, is_under_a_timer) in checked:
            continue
        checked.add((future, is_under_a_timer))
        if is_under_a_timer and isinstance(future, Request) and future.saved_name is not None:
            return Survey(only_waits=False, call_under_a_timer=future.saved_name)
        awaited = _awaited_by(future)
        if awaited.futures is None or awaited.has_a_timer:
            found.only_waits = False
        unchecked.extend((inner, is_under_a_timer or awaited.has_a_timer) for inner in awaited.futures or ())
    return found


def _awaited_by(future: asyncio.Future[Any]) -> _Awaited:
    if isinstance(future, Request):
        return _Awaited([] if future.job_task is None else [future.job_task])
    if not isinstance(future, asyncio.Task):
        # Only the future of `asyncio.gather` has these.
        return _Awaited(getattr(future, "_children", None))

    waiter = getattr(future, "_fut_waiter", None)
    if waiter is None or waiter.done():
        return _Awaited(None)
    has_a_timer = False
    for coroutine in _coroutines_of(future):
        has_a_timer = has_a_timer or any(map(_is_a_timer, gc.get_referents(coroutine)))
        if coroutine.cr_code is asyncio.wait.__code__:
            arguments = _variables_of(coroutine)
            return _Awaited(arguments["fs"], has_a_timer or _races_with_time(arguments))
        if coroutine.cr_code is asyncio.TaskGroup.__aexit__.__code__:
            return _Awaited(getattr(_variables_of(coroutine)["self"], "_tasks", None), has_a_timer)
        if coroutine.cr_code is asyncio.wait_for.__code__:
            arguments = _variables_of(coroutine)
            has_a_timer = has_a_timer or arguments["timeout"] is not None
            # Python 3.11 awaits it in a task of its own.
            if asyncio.isfuture(arguments["fut"]):
                return _Awaited([arguments["fut"]], has_a_timer)
    return _Awaited([waiter], has_a_timer)


def _coroutines_of(task: asyncio.Task[Any]) -> Iterator["CoroutineType[Any, Any, Any]"]:
    """The task's own coroutine, then the one that it awaits, and so on."""
    coroutine: object = task.get_coro()
    while isinstance(coroutine, CoroutineType):
        yield coroutine
        coroutine = coroutine.cr_await


def _variables_of(coroutine: "CoroutineType[Any, Any, Any]") -> dict[str, Any]:
    return dict(coroutine.cr_frame.f_locals) if coroutine.cr_frame else {}


def _races_with_time(arguments_of_wait: dict[str, Any]) -> bool:
    if arguments_of_wait["timeout"] is not None:
        return True
    if arguments_of_wait["return_when"] != asyncio.FIRST_COMPLETED:
        return False
    coroutines = [each.get_coro() for each in arguments_of_wait["fs"] if isinstance(each, asyncio.Task)]
    return any(getattr(coroutine, "cr_code", None) is asyncio.sleep.__code__ for coroutine in coroutines)


def _is_a_timer(referent: Any) -> bool:
    """A coroutine that is inside a `with` block refers to the block's context manager, or to its exit method."""
    manager: Any = referent.__self__ if type(referent) is MethodType else referent
    type_ = type(manager)
    if type_ is asyncio.Timeout:
        return getattr(manager, "_timeout_handler", None) is not None
    if type_.__name__ == "CancelScope" and type_.__module__.startswith("anyio."):
        return bool(manager.deadline < math.inf and getattr(manager, "_active", False))
    if type_ in (contextlib.AsyncExitStack, contextlib.ExitStack):
        return any(_is_a_timer(leave) for _, leave in getattr(manager, "_exit_callbacks", ()))
    if type_.__module__ == "contextlib" and hasattr(manager, "gen"):
        return any(map(_is_a_timer, gc.get_referents(manager.gen)))
    return False
