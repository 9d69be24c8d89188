//! Agents as rows, each with a bar for every stretch of its time.
//!
//! A bar has its seconds, and the style sheet divides those by the table's `--span`. So a live page moves them all by
//! raising one number.

use maud::{Markup, Render, html};
use subagents::{
    Timestamp,
    observe::{AgentStatus, Stretch, Timeline, Totals},
};

use crate::terminal::{describe, output::brief};

/// Of one agent, the latest.
const MOST_BARS: usize = 200;

pub struct Table<'a> {
    pub agents: &'a [AgentStatus],
    pub timeline: &'a Timeline,
    pub now: Timestamp,
    /// Whether every agent's descendants are among them.
    pub is_whole: bool,
    pub has_links: bool,
}

impl Render for Table<'_> {
    fn render(&self) -> Markup {
        let stretches = || self.agents.iter().flat_map(|agent| self.timeline.of(agent.id));
        let start = stretches().map(|stretch| stretch.from).min().unwrap_or(self.now);
        let span = stretches().map(|stretch| stretch.until.unwrap_or(self.now)).max().unwrap_or(start).since(start);
        let is_open = stretches().any(|stretch| stretch.until.is_none());
        let seconds = span.as_secs_f64().max(0.001);
        html! {
            table .timeline style={ "--span:" (seconds) } data-span=[is_open.then_some(seconds)] {
                thead { tr {
                    th { "Agent" } th { "Status" }
                    th .bars { div { time { (clock(start)) } span .length { (describe::time(span)) } } }
                    th .number { "Tokens" } th .number { "Cost" }
                } }
                tbody { @for place in 0..self.agents.len() { (self.row(place, start)) } }
            }
            p .key.quiet {
                i .queued {} " queued " i .running {} " running " i .suspended {} " suspended. A dot is an ending. "
                @if self.is_whole { "A row's tokens and cost cover all below it too." }
            }
        }
    }
}

impl Table<'_> {
    fn row(&self, place: usize, start: Timestamp) -> Markup {
        let agent = &self.agents[place];
        let used =
            if self.is_whole { Totals::of(&self.agents[place..=place + agent.descendants]).usage } else { agent.usage };
        let depth = agent.depth.saturating_sub(self.agents[0].depth);
        let stretches = self.timeline.of(agent.id);
        let doing = describe::doing(&agent.waits_for, &agent.activity);
        html! {
            tr id=[self.has_links.then_some(agent.id)] {
                td .who style={ "--depth:" (depth) } {
                    @if self.has_links { a href={ "agent/" (agent.id) "/activity" } { (name(agent)) } } @else { span title=(agent.id) { (name(agent)) } }
                }
                td { (super::status(agent.status, agent.reason)) }
                td .bars {
                    div {
                        @for stretch in &stretches[stretches.len().saturating_sub(MOST_BARS)..] { (bar(stretch, start)) }
                        @if let Some(ended) = stretches.last().and_then(|last| last.until) {
                            b .(agent.status) style={ "--from:" (ended.since(start).as_secs_f64()) } {}
                        }
                    }
                    @if let Some(error) = &agent.error { small .failed { (brief(error, 200)) } }
                    @else if !doing.is_empty() { small { (brief(&doing, 120)) } }
                }
                td .number { @if used.calls() > 0 { (describe::tokens(used.tokens(), used)) } }
                td .number { @if used.calls() > 0 { (describe::cost(used)) } }
            }
        }
    }
}

fn bar(stretch: &Stretch, start: Timestamp) -> Markup {
    let seconds = |at: Timestamp| at.since(start).as_secs_f64().to_string();
    let until = stretch.until.map_or("var(--span)".into(), seconds);
    let time = stretch.until.map(|until| format!(" for {}", describe::time(until.since(stretch.from))));
    html! { i .(stretch.phase) style={ "--from:" (seconds(stretch.from)) ";--until:" (until) } title={ (stretch.phase) (time.unwrap_or_default()) } {} }
}

/// Its display name, or else the end of its id, and its type.
pub fn name(agent: &AgentStatus) -> Markup {
    html! {
        (agent.name.as_ref().map_or_else(|| agent.id.short(), |name| brief(name, 60)))
        @if let Some(kind) = &agent.agent { " " span .quiet { (brief(kind, 40)) } }
    }
}

pub fn clock(at: Timestamp) -> String {
    format!("{:.19} UTC", at.to_string().replace('T', " "))
}
