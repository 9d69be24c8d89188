"""Steps and loops: the calls whose code the engine has this process run."""

import asyncio
import contextvars
import inspect
import types
import typing
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic_core import to_json

from . import _failures, _tracing
from ._agents import Agent
from ._codec import Codec, codec_for, resolve, return_type
from ._errors import InvalidError, StepFailed, SubagentsError, TypeMismatch
from ._jobs import Code, Job
from ._turn_caller import TurnCaller
from ._values import Done, Json

FROM_ANNOTATION: Any = object()


async def step(
    caller: TurnCaller, name: str, work: Callable[..., Any], args: Sequence[Any], returns: Any, options: Json
) -> Any:
    what = f"the value of {caller.describe('step', name)}"
    if not callable(work):
        if inspect.iscoroutine(work):
            work.close()
        raise TypeError(f'a step takes a function and its arguments, as in `turn.step("{name}", function, argument)`')
    if isinstance(work, Agent):
        raise TypeError(f'an agent is no step; run it with `turn.call("{name}", {work.name}(…))`')
    codec = codec_for(return_type(work, what) if returns is FROM_ANNOTATION else returns, what)

    async def one_try(job: Job, params: Json) -> Json:
        job.step = name
        job.key = params["key"]
        with _tracing.span(f"step {name}", {"subagents.step": name}):
            value = work(*args) if inspect.iscoroutinefunction(work) else await _in_thread(job, work, args)
            if inspect.isawaitable(value):
                value = await value
            return {"value": codec.to_json(value, what)}

    saved = await _call_with_jobs(caller, "turn.step", {"name": name, **options}, one_try)
    return await read_saved(caller, codec, saved, what)


async def _in_thread(job: Job, work: Callable[..., Any], args: Sequence[Any]) -> Any:
    def call() -> Any:
        try:
            return work(*args)
        except StopIteration as error:
            # A future cannot carry this exception.
            raise RuntimeError("the step raised StopIteration") from error

    return await asyncio.wrap_future(job.jobs.threads.submit(contextvars.copy_context().run, call))


async def repeat(caller: TurnCaller, name: str, round: Callable[..., Awaitable[Any]], first_state: Any) -> Any:
    what_state = f"the state of {caller.describe('loop', name)}"
    what_result = f"the result of {caller.describe('loop', name)}"
    parameters = list(inspect.signature(round).parameters.values())
    if len(parameters) < 2:
        raise InvalidError(f"a round of {caller.describe('loop', name)} must take its number and the state")
    state_codec = codec_for(resolve(parameters[1].annotation, round, what_state), what_state)
    result_codec = codec_for(_type_in_done(return_type(round, what_result)), what_result)
    raised: list[Exception] = []

    async def one_round(job: Job, params: Json) -> Json:
        try:
            state = await read_saved(caller, state_codec, params["state"], what_state)
            returned = await round(params["number"], state)
            if isinstance(returned, Done):
                return {"value": result_codec.to_json(returned.value, what_result), "done": True}
            return {"value": state_codec.to_json(returned, what_state)}
        except Exception as error:
            raised.append(error)
            raise

    params = {"name": name, "state": state_codec.to_json(first_state, what_state)}
    try:
        saved = await _call_with_jobs(caller, "turn.repeat", params, one_round)
    except SubagentsError:
        if not raised:
            raise
    else:
        return await read_saved(caller, result_codec, saved, what_result)
    # A round's failure is not saved, so the lead can get the exception itself.
    raise raised[-1]


def _type_in_done(returned: Any) -> Any:
    """The `T` of a round that returns `State | Done[T]`."""
    is_union = typing.get_origin(returned) in (typing.Union, types.UnionType)
    for member in typing.get_args(returned) if is_union else [returned]:
        if typing.get_origin(member) is Done:
            return typing.get_args(member)[0]
    return Any


async def _call_with_jobs(caller: TurnCaller, method: str, params: Json, code: Code) -> Any:
    outer = caller.job
    request = caller.request(method, params, name=params["name"])
    try:
        return await outer.jobs.serve(request, outer, code)
    except StepFailed as error:
        raise _failures.of_step(params["name"], str(error), request.id) from None


async def read_saved(caller: TurnCaller, codec: Codec, json: Any, what: str) -> Any:
    """The value fitted its type when it was saved. If it does not fit now, the code has changed."""
    try:
        return codec.from_saved(to_json(json), what)
    except TypeMismatch as error:
        await caller.block(error)
