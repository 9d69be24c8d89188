//! The small parts that every page is made of.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use subagents::{QueueReason, Status, Timestamp, Usage, observe::AgentStatus};

use crate::terminal::{describe, text::brief};

pub fn document(title: &str, head: Markup, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                (head)
                title { (title) " · subagents" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { (body) }
        }
    }
}

pub fn status(status: Status, reason: Option<QueueReason>) -> Markup {
    html! { span class={ "status " (status) } { (describe::plain_status(status, reason)) } }
}

pub fn counts(statuses: &BTreeMap<Status, usize>) -> Markup {
    html! { @for (status, count) in statuses { span class={ "status " (status) } { (count) " " (status) } " " } }
}

pub fn totals(statuses: &BTreeMap<Status, usize>, usage: Usage) -> Markup {
    html! {
        p .totals {
            (counts(statuses))
            @if usage.calls() > 0 { span .quiet { (usage.calls()) " model calls, " (describe::usage(usage)) } }
        }
    }
}

/// The agent's display name, or else the end of its id, and then its type.
pub fn name(agent: &AgentStatus) -> Markup {
    html! {
        @if let Some(name) = &agent.name { (brief(name, 60)) } @else { (agent.id.short()) }
        @if let Some(agent_type) = &agent.agent { " " span .quiet { (brief(agent_type, 40)) } }
    }
}

/// The date and the time, to the second.
pub fn clock(timestamp: Timestamp) -> String {
    format!("{:.19} UTC", timestamp.to_string().replace('T', " "))
}
