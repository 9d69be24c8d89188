//! Spans and metrics. Neither holds any text of an agent's.

use std::time::Duration;

#[cfg(feature = "metrics")]
use metrics::{counter, histogram};

#[cfg(not(feature = "metrics"))]
use crate::without_metrics::{counter, histogram};
use tracing::{Span, field::Empty};

use crate::{
    AgentId, Status, StopReason, Usage,
    lifecycle::{Event, Exit, Record, TurnRequest},
    session::LiveTurn,
    trace,
};

/// The attribute names are OpenTelemetry's, for GenAI agents.
pub(crate) fn turn_span(root: AgentId, request: &TurnRequest, parent_span: Option<&Span>) -> Span {
    histogram!("subagents_queue_seconds").record(Duration::from_millis(request.queued_ms));
    let span = tracing::info_span!(
        parent: parent_span.and_then(Span::id),
        "invoke_agent",
        otel.name = %format_args!("invoke_agent {}", request.profile.type_name()),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.id = %request.run.agent,
        gen_ai.agent.name = %request.profile.type_name(),
        gen_ai.conversation.id = %root,
        gen_ai.request.model = request.profile.model.as_deref(),
        subagents.turn = request.turn.get(),
        subagents.attempt = request.attempt,
        subagents.depth = request.profile.depth,
        "error.type" = Empty,
        otel.status_code = Empty,
    );
    if let Some(caller) = &request.trace {
        trace::set_parent(&span, caller);
    }
    span
}

pub(crate) fn turn_exited(turn: &LiveTurn, exit: &Exit) {
    histogram!("subagents_turn_seconds").record(turn.clock.age());
    match exit {
        Exit::Returned(_) | Exit::Parked(_) => {}
        Exit::Failed { reason, .. } => trace::record_error(&turn.span, reason),
        Exit::Blocked(_) => {
            trace::record_error(&turn.span, "blocked");
            let agent = turn.request.run.agent;
            tracing::warn!(%agent, "a lead's code does not fit its past, so it is blocked; its diagnostics say why");
        }
        Exit::Killed => trace::record_error(&turn.span, "killed"),
        Exit::Lost => trace::record_error(&turn.span, "lost"),
    }
}

/// The core fails some turns whose runner returned well, such as one that was late or whose output does not fit.
pub(crate) fn exit_recorded(turn: &LiveTurn, status: Status) {
    match status {
        Status::TimedOut => trace::record_error(&turn.span, StopReason::Deadline),
        Status::Failed => {
            turn.span.record("otel.status_code", "ERROR");
        }
        _ => {}
    }
}

/// Counts of what one commit holds. They are published only if the commit lands.
#[derive(Default)]
pub(crate) struct CommitCounts {
    records: u32,
    spawned: u64,
    started: u64,
    /// The endings with each outcome, in the order of [`Status::ALL`].
    ended: [u64; Status::ALL.len()],
    usage: Usage,
}

impl CommitCounts {
    pub fn of<'a>(records: impl Iterator<Item = &'a Record>) -> Self {
        let mut counts = Self::default();
        for event in records.map(Record::event) {
            counts.records = counts.records.saturating_add(1);
            match event {
                Event::Spawned { .. } => counts.spawned += 1,
                Event::Started { .. } => counts.started += 1,
                Event::Used { usage, .. } => counts.usage += **usage,
                _ if let Some(ending) = event.ending() => counts.ended[ending.outcome() as usize] += 1,
                _ => {}
            }
        }
        counts
    }

    pub fn publish(&self, landed: bool, took: Duration) {
        histogram!("subagents_commit_seconds").record(took);
        if !landed {
            counter!("subagents_commit_failures_total").increment(1);
            return;
        }
        histogram!("subagents_commit_records").record(self.records);
        counter!("subagents_spawned_total").increment(self.spawned);
        counter!("subagents_turns_started_total").increment(self.started);
        for (outcome, count) in Status::ALL.into_iter().zip(self.ended) {
            if count > 0 {
                counter!("subagents_turns_ended_total", "outcome" => <&str>::from(outcome)).increment(count);
            }
        }
        if self.usage != Usage::default() {
            counter!("subagents_model_calls_total").increment(self.usage.calls());
            counter!("subagents_tokens_total", "type" => "input").increment(self.usage.input_tokens());
            counter!("subagents_tokens_total", "type" => "output").increment(self.usage.output_tokens());
        }
    }
}
