"""What a call tells the turn: its usage, and its text as it arrives."""

import dataclasses
from collections.abc import AsyncIterable, AsyncIterator
from decimal import Decimal
from typing import Any

from pydantic_ai import (
    AgentStreamEvent,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.agent import EventStreamHandler
from pydantic_ai.messages import ModelRequestAttempt

from .._turn import Turn


def record_result(turn: Turn, result: object) -> None:
    """Records a model's response, and each that a `FallbackModel` rejected before it."""
    response = result if isinstance(result, ModelResponse) else getattr(result, "response", None)
    if isinstance(response, ModelResponse):
        _record_response(turn, response)


def record_failure(turn: Turn, error: Exception) -> None:
    """Records what a call that failed was billed for. Pydantic AI puts that on the exception."""
    for value in vars(error).values():
        if isinstance(value, ModelResponse):
            _record_response(turn, value)
        elif isinstance(value, list | tuple):
            for item in value:
                if isinstance(item, ModelRequestAttempt):
                    _record_attempt(turn, item)


def _record_response(turn: Turn, response: ModelResponse) -> None:
    for attempt in response.failed_attempts or ():
        _record_attempt(turn, attempt)
    cost = _cost_of(response)
    turn.record_usage(
        input_tokens=response.usage.input_tokens,
        output_tokens=response.usage.output_tokens,
        cached_tokens=response.usage.cache_read_tokens,
        cost_usd=None if cost is None else float(cost),
    )


def _record_attempt(turn: Turn, attempt: ModelRequestAttempt) -> None:
    if attempt.usage is not None:
        rejected = ModelResponse(
            [], usage=attempt.usage, model_name=attempt.model_name, provider_name=attempt.provider_name
        )
        _record_response(turn, rejected)


def _cost_of(response: ModelResponse) -> Decimal | None:
    if response.usage.cost is not None:
        return response.usage.cost
    try:
        return response.cost().total_price
    except (LookupError, ValueError):
        return None


@dataclasses.dataclass(frozen=True)
class TextEmitter:
    """A handler of events that gives the model's text to the turn, and each event to the user's own handler."""

    handler: EventStreamHandler[Any] | None

    async def __call__(self, ctx: RunContext[Any], events: AsyncIterable[AgentStreamEvent]) -> None:
        emitted = _emit_text(events)
        if self.handler is not None:
            await self.handler(ctx, emitted)
        async for _ in emitted:
            pass


async def _emit_text(events: AsyncIterable[AgentStreamEvent]) -> AsyncIterator[AgentStreamEvent]:
    turn = Turn.current()
    async for event in events:
        if turn is not None:
            turn.emit(_text_of(event))
        yield event


def _text_of(event: AgentStreamEvent) -> str:
    if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
        return event.part.content
    if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
        return event.delta.content_delta
    return ""
