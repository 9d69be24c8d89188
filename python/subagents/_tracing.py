"""Spans for runs and steps, if the program has set OpenTelemetry up. The package itself does not depend on it."""

import contextlib
import importlib
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

_NO_SPAN = contextlib.nullcontext()


def _api() -> ModuleType | None:
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return None
    return trace


def _propagator() -> Any:
    return importlib.import_module("opentelemetry.trace.propagation.tracecontext").TraceContextTextMapPropagator()


def current() -> str | None:
    """The current span as the protocol takes it. Outside any span it is a new one, so that the work still has one trace."""
    trace = _api()
    if trace is None:
        return None
    is_in_a_span = trace.get_current_span().get_span_context().is_valid
    headers: dict[str, str] = {}
    with _NO_SPAN if is_in_a_span else span("start_work", {}):
        _propagator().inject(headers)
    return " ".join(headers.values()) or None


def span(
    name: str, attributes: Mapping[str, str | int], parent: str | None = None
) -> contextlib.AbstractContextManager[Any]:
    """A span under the stored context `parent`, or else under the current span."""
    trace = _api()
    if trace is None:
        return _NO_SPAN
    context = None
    if parent:
        traceparent, _, tracestate = parent.partition(" ")
        context = _propagator().extract({"traceparent": traceparent, "tracestate": tracestate})
    manager: contextlib.AbstractContextManager[Any] = trace.get_tracer("subagents").start_as_current_span(
        name, context, attributes=attributes
    )
    return manager


def add_to_span(amounts: Mapping[str, float]) -> None:
    if trace := _api():
        current_span = trace.get_current_span()
        so_far = getattr(current_span, "attributes", None) or {}
        current_span.set_attributes({name: so_far.get(name, 0) + amount for name, amount in amounts.items()})
