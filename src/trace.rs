//! Carrying a trace through the journal, and the fields that all our spans share.
//!
//! A trace is stored as a W3C `traceparent`, followed by a space and the `tracestate` if there is one.

use std::fmt::Display;

use tracing::Span;

pub(crate) use self::context::set_parent;
use crate::{Text, Usage};

tokio::task_local! {
    static GIVEN: Text;
}

/// Has the spawns and the messages of `work` keep this trace context, in place of the current span's. Use it for a caller in
/// another process. `trace` is a W3C `traceparent`, followed by a space and the `tracestate` if there is one.
pub async fn in_trace<F: Future>(trace: &str, work: F) -> F::Output {
    GIVEN.scope(Text::new(trace), work).await
}

/// The trace of the calling code.
pub(crate) fn current() -> Option<Text> {
    GIVEN.try_with(Text::clone).ok().or_else(context::current)
}

/// Marks the span as failed. `error_type` must be one of a few words, and no text of an agent's.
pub(crate) fn record_error(span: &Span, error_type: impl Display) {
    span.record("error.type", tracing::field::display(error_type));
    span.record("otel.status_code", "ERROR");
}

pub(crate) fn record_usage(span: &Span, usage: Usage) {
    if usage == Usage::default() {
        return;
    }
    // OpenTelemetry has no unsigned numbers, and would export one as text.
    let signed = |count: u64| i64::try_from(count).unwrap_or(i64::MAX);
    span.record("gen_ai.usage.input_tokens", signed(usage.input_tokens()));
    span.record("gen_ai.usage.output_tokens", signed(usage.output_tokens()));
    if usage.unpriced_calls() < usage.calls() {
        span.record("subagents.cost_usd", usage.cost_usd());
    }
}

#[cfg(feature = "opentelemetry")]
mod context {
    use opentelemetry::{
        Context,
        trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId},
    };
    use tracing::Span;
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    use crate::Text;

    /// The trace of the calling code, if the program exports spans. Code that is in no span gets a span of ours, so that
    /// all the runs of its work still share a trace.
    pub fn current() -> Option<Text> {
        encode(&Span::current()).or_else(|| encode(&tracing::info_span!("start_work")))
    }

    /// Puts a span that has not been entered yet under the stored span.
    pub fn set_parent(span: &Span, trace: &str) {
        if let Some(parent) = decode(trace) {
            // This fails only if the program exports no spans.
            let _ = span.set_parent(Context::new().with_remote_span_context(parent));
        }
    }

    fn encode(span: &Span) -> Option<Text> {
        if span.is_disabled() {
            return None;
        }
        let context = span.context();
        let span = context.span();
        let ids = span.span_context();
        if !ids.is_valid() {
            return None;
        }
        let state = ids.trace_state().header();
        Some(format!("00-{}-{}-{:02x} {state}", ids.trace_id(), ids.span_id(), ids.trace_flags()).trim_end().into())
    }

    fn decode(trace: &str) -> Option<SpanContext> {
        let (parent, state) = trace.split_once(' ').unwrap_or((trace, ""));
        let mut parts = parent.strip_prefix("00-")?.split('-');
        let trace_id = TraceId::from_hex(parts.next()?).ok()?;
        let span_id = SpanId::from_hex(parts.next()?).ok()?;
        let flags = TraceFlags::new(u8::from_str_radix(parts.next()?, 16).ok()?);
        Some(SpanContext::new(trace_id, span_id, flags, true, state.parse().unwrap_or_default()))
    }
}

/// Without the feature, a span is under its caller's only within one process.
#[cfg(not(feature = "opentelemetry"))]
mod context {
    pub fn current() -> Option<crate::Text> {
        None
    }

    pub fn set_parent(_span: &tracing::Span, _trace: &str) {}
}
