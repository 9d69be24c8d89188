//! Agents as rows, each with a bar for every stretch of its time.
//!
//! A bar has its seconds, and the style sheet divides those by the table's `--span`. So a live page moves them all by
//! raising one number.

use maud::{Markup, Render, html};
use subagents::{
    Timestamp, WaitsFor,
    observe::{AgentStatus, Stretch, Timeline, Totals},
};

use super::parts::{agent_status, clock, name, with_clocks};
use crate::terminal::{
    describe,
    text::{brief, gist},
};

/// A row shows only this many of its agent's latest stretches.
const MAX_BARS: usize = 200;

pub struct Table<'a> {
    pub agents: &'a [AgentStatus],
    pub timeline: &'a Timeline,
    pub now: Timestamp,
    /// Whether every agent's descendants are among `agents`.
    pub is_whole: bool,
    pub has_links: bool,
    /// Whether the tree has work, and no process to run it.
    pub is_abandoned: bool,
}

impl Render for Table<'_> {
    fn render(&self) -> Markup {
        let stretches = || self.agents.iter().flat_map(|agent| self.timeline.of(agent.id));
        let start = stretches().map(|stretch| stretch.from).min().unwrap_or(self.now);
        let end = stretches().map(|stretch| stretch.until.unwrap_or(self.now)).max().unwrap_or(start);
        let span = end.since(start);
        let is_open = !self.is_abandoned && stretches().any(|stretch| stretch.until.is_none());
        // The style sheet divides by this, so it must not be zero.
        let seconds = span.as_secs_f64().max(0.001);
        html! {
            table #timeline .timeline style={ "--span:" (seconds) } data-span=[is_open.then_some(seconds)] {
                thead { tr {
                    th { "Agent" } th { "Status" }
                    th .bars { div { (clock(start)) span .length { (describe::time(span)) } } }
                    th .number { "Tokens" } th .number { "Cost" }
                } }
                tbody #rows data-steady { @for index in 0..self.agents.len() { (self.row(index, start)) } }
            }
            p .key.quiet {
                i .queued {} " queued " i .running {} " running " i .suspended {} " suspended. A dot is an ending. "
                @if self.is_whole { "A row's tokens and cost cover all below it too." }
            }
        }
    }
}

impl Table<'_> {
    fn row(&self, index: usize, start: Timestamp) -> Markup {
        let agent = &self.agents[index];
        let used =
            if self.is_whole { Totals::of(&self.agents[index..=index + agent.descendants]).usage } else { agent.usage };
        let depth = agent.depth.saturating_sub(self.agents[0].depth);
        let stretches = self.timeline.of(agent.id);
        let doing = match &agent.waits_for {
            // Its status says so already.
            Some(WaitsFor::Person { .. }) => describe::doing(&None, &agent.activity),
            waits_for => describe::doing(waits_for, &agent.activity),
        };
        html! {
            tr #(agent.id) data-item tabindex="-1" {
                td .who style={ "--depth:" (depth) } {
                    @if self.has_links { a href={ "agent/" (agent.id) "/activity" } { (name(agent)) } }
                    @else { (name(agent)) }
                    @if agent.name.is_some() { " " code .quiet { (agent.id.short()) } }
                }
                td { (agent_status(agent, self.is_abandoned)) }
                td .bars {
                    div {
                        @for stretch in &stretches[stretches.len().saturating_sub(MAX_BARS)..] { (bar(stretch, start)) }
                        @if let Some(ended) = stretches.last().and_then(|last| last.until) {
                            b .(agent.status) style={ "--from:" (ended.since(start).as_secs_f64()) } {}
                        }
                    }
                    @if let Some(error) = &agent.error { small .failed.reason { (gist(error, 300)) } }
                    @else if !doing.is_empty() { small { (with_clocks(&brief(&doing, 160))) } }
                }
                td .number { @if used.calls() > 0 { (describe::tokens(used.tokens(), used)) } }
                td .number { @if used.calls() > 0 { (describe::cost(used)) } }
            }
        }
    }
}

fn bar(stretch: &Stretch, start: Timestamp) -> Markup {
    let seconds = |timestamp: Timestamp| timestamp.since(start).as_secs_f64().to_string();
    let until = stretch.until.map_or("var(--span)".into(), seconds);
    let time = stretch.until.map(|until| format!(" for {}", describe::time(until.since(stretch.from))));
    html! { i .(stretch.phase) style={ "--from:" (seconds(stretch.from)) ";--until:" (until) } title={ (stretch.phase) (time.unwrap_or_default()) } {} }
}
