"""Runs each operation of Pydantic AI as a step of the current turn."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_ai.durable_exec import (
    DurableOperation,
    DurableOperationBackend,
    ModelCompactMessagesId,
    ModelRequestId,
    ToolsetCallToolId,
    durable_unit_scope,
    record_durable_unit,
)

from .._errors import InvalidError, Refused, StepFailed, TypeMismatch
from .._turn import Turn
from .._values import Duration, Retry
from . import _calls, _reports, _saved_errors
from ._runs import Runs

# A tool's result has one of these kinds if the tool raised an exception that steers the run.
_FAILED_KINDS = ("model_retry", "tool_failed", "validation_error", "run_cancelled")
_PUT_OFF_KINDS = ("approval_required", "call_deferred")


@dataclass(frozen=True, kw_only=True)
class StepOptions:
    retry: Retry | int | None = None
    timeout: Duration | None = None


@dataclass(frozen=True)
class _Saved:
    """The value of a step. This is a stored format."""

    inputs: str
    result: str
    """JSON as a text, which keeps what a step's own JSON cannot: any depth, and any number."""


def current_turn() -> Turn:
    """The turn that the calling tool runs in. It raises `InvalidError` outside a turn."""
    turn = Turn.current()
    if turn is None:
        raise InvalidError("this call works only inside a turn")
    return turn


@dataclass(frozen=True, kw_only=True)
class Backend(DurableOperationBackend[Mapping[str, Any]]):
    agent: str
    default_model: str | None
    options_by_role: Mapping[str, StepOptions]

    def bind(self, operation: DurableOperation[Any, Any, Any]) -> "_OperationAsStep":
        return _OperationAsStep(self, operation)

    def config_for_tool(
        self, operation: DurableOperation[Any, Any, Any], *, tool: object | None, tool_name: str
    ) -> Mapping[str, Any] | Literal[False]:
        """No tool has options of its own."""
        return {}

    def registrations(self) -> Sequence[Callable[..., object]]:
        """A step needs none."""
        return ()


@dataclass(frozen=True)
class _OperationAsStep:
    backend: Backend
    operation: DurableOperation[Any, Any, Any]

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        turn = current_turn()
        call = _calls.identify(self.operation.operation_id, params, self.backend.default_model)
        run = await Runs.here(turn, self.backend.agent).find(turn, _calls.context_of(params))
        name = run.next_step(call.what)
        options = self.backend.options_by_role.get(self.operation.config_role, StepOptions())
        has_worked = False

        async def work() -> _Saved:
            nonlocal has_worked
            has_worked = True
            try:
                with durable_unit_scope():
                    return _Saved(call.inputs, json.dumps(await self._do(turn, params)))
            except Exception as error:  # noqa: BLE001
                failure = _saved_errors.to_save(error, call.inputs)
            raise failure

        try:
            saved = await turn.step(name, work, retry=options.retry, timeout=options.timeout)
        except StepFailed as error:
            record_durable_unit(executed=has_worked)
            if _saved_errors.inputs_of(error) not in (None, call.inputs):
                await turn._caller.block(_other_call(turn, name))
            failure = _saved_errors.to_raise(error)
        else:
            record_durable_unit(executed=has_worked)
            if saved.inputs != call.inputs:
                await turn._caller.block(_other_call(turn, name))
            return await self._read(turn, name, saved)
        raise failure

    async def _do(self, turn: Turn, params: Any) -> object:
        """Gives the operation's result as JSON."""
        if isinstance(self.operation.operation_id, ModelRequestId | ModelCompactMessagesId):
            return await self._call_model(turn, params)
        if isinstance(self.operation.operation_id, ToolsetCallToolId):
            return await self._call_tool(turn, params)
        return self.operation.result_codec.dump(await self.operation.handler(params))

    async def _call_model(self, turn: Turn, params: Any) -> object:
        await turn.check_budget()
        try:
            result = await self.operation.handler(params)
        except Exception as error:
            _reports.record_failure(turn, error)
            raise
        _reports.record_result(turn, result)
        return self.operation.result_codec.dump(result)

    async def _call_tool(self, turn: Turn, params: Any) -> object:
        turn.emit_tool(params.name, "started")
        try:
            result = await self.operation.handler(params)
            written = self.operation.result_codec.dump(result)
        except BaseException as error:
            turn.emit_tool(params.name, "refused" if isinstance(error, Refused) else "failed")
            raise
        if result.kind in _PUT_OFF_KINDS:
            turn.emit_tool(params.name, "refused")
        elif result.kind in _FAILED_KINDS:
            turn.emit_tool(params.name, "failed")
        else:
            turn.emit_tool(params.name, "completed")
        return written

    async def _read(self, turn: Turn, name: str, saved: _Saved) -> Any:
        try:
            return self.operation.result_codec.load(json.loads(saved.result))
        except ValueError:
            what = turn._caller.describe("step", name)
            await turn._caller.block(TypeMismatch(f"the value of {what} does not fit the type that the code now wants"))


def _other_call(turn: Turn, name: str) -> TypeMismatch:
    return TypeMismatch(
        f"{turn._caller.describe('step', name)} was saved for another call; its prompt, instructions, history or "
        "arguments have changed, or come from outside a step"
    )
