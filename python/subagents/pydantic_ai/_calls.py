"""Tells the calls of one agent run apart: by their place in the run, and by what they are given."""

from dataclasses import dataclass
from typing import Any

from pydantic_ai import ModelResponse, RunContext, ToolCallPart
from pydantic_ai.durable_exec import (
    CapabilityOperationId,
    CapabilityOperationParams,
    DurableOperationId,
    EventStreamHandlerId,
    ModelCancelSuspendedResponseId,
    ModelCompactMessagesId,
    ModelCountTokensId,
    ModelRequestId,
    ToolsetCallToolId,
    ToolsetGetInstructionsId,
    ToolsetGetToolsId,
    ToolsetValidateToolArgumentsId,
    WorkspaceCallParams,
)

from ._digests import digest, latest_instructions
from ._runs import label


@dataclass(frozen=True)
class Call:
    what: str
    """The end of the step's name, such as `2:model` or `2.1:tool:search`."""
    inputs: str
    """A digest, which is saved with the step's result."""


def context_of(params: Any) -> RunContext[Any]:
    ctx: RunContext[Any] = params.ctx if hasattr(params, "ctx") else params.run_context
    return ctx


def identify(operation: DurableOperationId, params: Any, default_model: str | None) -> Call:
    ctx = context_of(params)
    place, tool_call = _place_of(ctx)
    match operation:
        case ModelRequestId():
            model = None if operation.model_id == default_model else operation.model_id
            inputs = [model, operation.streaming, latest_instructions(params.messages), params.messages]
            return Call(f"{place}:model", digest(inputs))
        case ModelCountTokensId():
            return Call(f"{place}:count-tokens", digest(params.messages))
        case ModelCompactMessagesId():
            return Call(f"{place}:compact", digest([params.instructions, params.request_context.messages]))
        case ModelCancelSuspendedResponseId():
            return Call(f"{place}:cancel-response", digest(params.response.provider_response_id))
        case ToolsetCallToolId():
            return Call(f"{place}:tool:{label(params.name)}", _tool_inputs(params, tool_call))
        case ToolsetValidateToolArgumentsId():
            return Call(f"{place}:validate:{label(params.name)}", _tool_inputs(params, tool_call))
        case ToolsetGetToolsId():
            return Call(f"{place}:tools:{label(operation.toolset_id)}", "")
        case ToolsetGetInstructionsId():
            return Call(f"{place}:instructions:{label(operation.toolset_id)}", "")
        case EventStreamHandlerId():
            # The events of parallel tools come in any order.
            return Call(f"event:{digest(params.event)}", "")
        case CapabilityOperationId() if isinstance(params, CapabilityOperationParams):
            name = label(f"{operation.capability_id}.{operation.operation}")
            return Call(f"{place}:capability:{name}", digest(_without_run_ids(params)))
        case CapabilityOperationId() if isinstance(params, WorkspaceCallParams):
            return Call(f"{place}:workspace", digest(params.call))
        case _:
            # A later release of Pydantic AI can add operations.
            return Call(f"{place}:{label(type(operation).__name__)}", digest(operation))


def _place_of(ctx: RunContext[Any]) -> tuple[str, ToolCallPart | None]:
    """The number of the model's response, and that of the tool call in it that `ctx` belongs to, if any."""
    responses = (message for message in reversed(ctx.messages) if isinstance(message, ModelResponse))
    response = next(responses, None)
    if response is not None:
        for number, call in enumerate(response.tool_calls, start=1):
            if call.tool_call_id == ctx.tool_call_id:
                return f"{ctx.run_step}.{number}", call
    return str(ctx.run_step), None


def _tool_inputs(params: Any, call: ToolCallPart | None) -> str:
    """Prefers the arguments as the model sent them, since validation can fill in a default such as the time."""
    arguments = params.tool_args if call is None else call.args
    return digest([arguments, params.ctx.tool_call_approved])


def _without_run_ids(params: CapabilityOperationParams) -> dict[str, object]:
    ids = (params.run_context.run_id, params.run_context.conversation_id)
    return {name: value for name, value in params.arguments.items() if not (isinstance(value, str) and value in ids)}
