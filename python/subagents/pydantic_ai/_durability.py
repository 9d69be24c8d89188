"""The capability that an agent is given."""

import asyncio
import contextvars
import uuid
from collections.abc import AsyncIterable, Mapping
from typing import Any, ClassVar

from pydantic_ai import AgentRunResult, AgentStreamEvent, RunContext
from pydantic_ai.agent import EventStreamHandler
from pydantic_ai.capabilities import WrapRunHandler
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    DurableOperationBackend,
    replay_scope,
)
from pydantic_ai.models import Model
from pydantic_ai.tools import AgentDepsT

from .._errors import InvalidError, TypeMismatch
from .._turn import Turn
from .._values import Duration, Retry
from ._backend import Backend, StepOptions, current_turn
from ._reports import TextEmitter
from ._runs import AgentRun, Runs

_current_run: contextvars.ContextVar[AgentRun] = contextvars.ContextVar("subagents agent run")


class SubagentsDurability(BaseDurabilityCapability[AgentDepsT]):
    """Makes each model call and tool call of an agent a step of the current turn. Outside a turn it changes nothing.

    A model call checks the tree's budget, and records its usage. A later run of the lead gets what each step has saved,
    and is blocked if it makes another call in that step's place.

    Args:
        name: The start of the steps' names. The default is the agent's name.
        models: The `Model` objects that a run may use besides the agent's own, by names of your choice.
        event_stream_handler: Gets the run's events inside steps, so a later run of the lead does not repeat them.
        model_retry: How often a model call is tried. The default is once.
        model_timeout: A try of a model call that takes longer fails with a `TimeoutError`.
        tool_retry: How often a tool that raises is tried. A `ModelRetry` goes to the model instead.
        tool_timeout: A try of a tool that takes longer, waits included, fails with a `TimeoutError`.
    """

    engine_spec: ClassVar[DurabilityEngineSpec] = DurabilityEngineSpec(
        engine_name="subagents",
        durable_unit_noun="step",
        durable_container_noun="turn",
        codec=JSON_CODEC,
        serialization_failure=lambda error: TypeMismatch(f"the result cannot be stored: {error}"),
        toolset_lifecycles={"function": "enter-always", "mcp": "enter-in-durable-unit", "dynamic": "enter-never"},
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
    )

    def __init__(
        self,
        *,
        name: str | None = None,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[AgentDepsT] | None = None,
        model_retry: Retry | int | None = None,
        model_timeout: Duration | None = None,
        tool_retry: Retry | int | None = None,
        tool_timeout: Duration | None = None,
    ) -> None:
        super().__init__(name=name, models=models, event_stream_handler=TextEmitter(event_stream_handler))
        self._has_users_handler = event_stream_handler is not None
        self._options_by_role = {
            "model": StepOptions(retry=model_retry, timeout=model_timeout),
            "tool": StepOptions(retry=tool_retry, timeout=tool_timeout),
        }

    @property
    def in_durable_context(self) -> bool:
        """Whether a turn is calling. An event loop in a step's thread, as `run_sync` starts one, cannot make steps."""
        turn = Turn.current()
        if turn is None:
            return False
        try:
            return asyncio.get_running_loop() is turn._caller.run.connection.loop
        except RuntimeError:
            # Pydantic AI calls a plain function of the run in a thread.
            return True

    def get_durable_operation_backend(self) -> DurableOperationBackend[Any]:
        return Backend(agent=self.name, default_model=self.default_model_id, options_by_role=self._options_by_role)

    def get_default_run_id(self) -> str | None:
        if not self.in_durable_context:
            return None
        turn = current_turn()
        run_id = str(uuid.uuid4())
        Runs.here(turn, self.name).note_start(turn, run_id)
        return run_id

    async def wrap_run(self, ctx: RunContext[AgentDepsT], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        if not self.in_durable_context:
            return await handler()
        turn = current_turn()
        token = _current_run.set(await Runs.here(turn, self.name).find(turn, ctx))
        try:
            with replay_scope():
                return await super().wrap_run(ctx, handler=handler)
        finally:
            _current_run.reset(token)

    async def durable_sleep(self, seconds: float) -> None:
        """Waits between two polls of a model's job."""
        await current_turn().sleep(_current_run.get().next_step("sleep"), max(seconds, 0))

    @property
    def has_wrap_run_event_stream(self) -> bool:
        """Only a handler of the user's makes every run stream."""
        return self._has_users_handler

    def wrap_run_event_stream(
        self, ctx: RunContext[AgentDepsT], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterable[AgentStreamEvent]:
        if not self._has_users_handler:
            return stream
        return super().wrap_run_event_stream(ctx, stream=stream)


def idempotency_key() -> str:
    """The key of the tool call under way, which is the same in every try and run. Call this inside the tool."""
    turn = current_turn()
    step = turn._caller.job.step
    if step is None:
        raise InvalidError("`idempotency_key()` works only inside a tool that runs as a step")
    return turn.key(step)
