//! The small parts that every page is made of.

use std::{collections::BTreeMap, sync::LazyLock};

use maud::{DOCTYPE, Markup, PreEscaped, html};
use regex::Regex;
use subagents::{QueueReason, Status, Timestamp, Usage, WaitsFor, observe::AgentStatus};

use super::words;
use crate::terminal::{describe, text::brief};

/// A row of the store has no more of a name than this.
const NAME_WIDTH: usize = 200;

pub fn document(title: &str, head: Markup, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · subagents" }
                style { (PreEscaped(include_str!("page.css"))) }
                (head)
            }
            body { (body) }
        }
    }
}

pub fn status(status: Status, reason: Option<QueueReason>) -> Markup {
    html! {
        @match reason {
            Some(QueueReason::Ask) => span .status.asking { (words::reason(QueueReason::Ask)) },
            Some(reason) => span .status.queued { (words::reason(reason)) },
            None => span class={ "status " (status) } { (words::status(status)) },
        }
    }
}

/// In a tree that `is_abandoned`, the journal's `running` is only what was last true.
pub fn agent_status(agent: &AgentStatus, is_abandoned: bool) -> Markup {
    if agent.status == Status::Running && is_abandoned {
        return html! { span .status.interrupted { (words::INTERRUPTED) } };
    }
    if matches!(agent.waits_for, Some(WaitsFor::Person { .. })) {
        return status(agent.status, Some(QueueReason::Ask));
    }
    status(agent.status, agent.reason)
}

pub fn counts(statuses: &BTreeMap<Status, usize>, is_abandoned: bool) -> Markup {
    html! {
        @for (&status, count) in statuses {
            @if status == Status::Running && is_abandoned { span .status.interrupted { (count) " " (words::INTERRUPTED) } }
            @else { span class={ "status " (status) } { (count) " " (words::status(status)) } }
            " "
        }
    }
}

pub fn usage(usage: Usage) -> Markup {
    html! {
        @if usage.calls() == 1 { "1 model call, " } @else if usage.calls() > 1 { (usage.calls()) " model calls, " }
        (describe::usage(usage))
    }
}

/// The agent's display name, or else the end of its id.
pub fn plain_name(agent: &AgentStatus) -> String {
    agent.name.as_ref().map_or_else(|| agent.id.short(), |name| brief(name, NAME_WIDTH))
}

/// The agent's name, and then its type.
pub fn name(agent: &AgentStatus) -> Markup {
    html! {
        (plain_name(agent))
        @if let Some(agent_type) = &agent.agent { " " span .quiet { (brief(agent_type, 40)) } }
    }
}

/// The date and the time in UTC. The live page's script makes that the reader's own time.
pub fn clock(timestamp: Timestamp) -> Markup {
    time_element(&timestamp.to_string())
}

/// A sentence of the library's, with each time in it as a [`clock`]. The text must be safe already.
pub fn with_clocks(text: &str) -> Markup {
    static TIME: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z").ok());
    let Some(time) = &*TIME else { return html! { (text) } };
    let mut times = time.find_iter(text);
    html! {
        @for between in time.split(text) {
            (between)
            @if let Some(found) = times.next() { (time_element(found.as_str())) }
        }
    }
}

fn time_element(rfc_3339: &str) -> Markup {
    html! { time datetime=(rfc_3339) { (format!("{:.19} UTC", rfc_3339.replace('T', " "))) } }
}
