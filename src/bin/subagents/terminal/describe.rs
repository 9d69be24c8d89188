//! Agents, times, costs and events in words, as every command shows them. Results are safe to print, unless a
//! function says otherwise.

use std::{collections::BTreeMap, time::Duration};

use console::{Color, style};
use subagents::{
    AgentId, QueueReason, Status, Text, Timestamp, Usage, WaitsFor, Workspace,
    lifecycle::{Event, Record, shown_name},
    observe::AgentStatus,
};

use super::text::brief;

/// The columns for an agent's type, and for its display name.
const LABEL_WIDTH: usize = 40;
const ROOT_NAME_WIDTH: usize = 200;

pub fn colour(status: Status) -> Color {
    match status {
        Status::Running => Color::Cyan,
        Status::Queued => Color::Blue,
        Status::Completed => Color::Green,
        Status::Failed | Status::Detached => Color::Red,
        Status::TimedOut | Status::Cancelled => Color::Yellow,
        Status::Closed => Color::Magenta,
    }
}

pub fn plain_status(status: Status, reason: Option<QueueReason>) -> String {
    match reason {
        Some(reason) => format!("{status} ({reason})"),
        None => status.to_string(),
    }
}

pub fn status(status: Status, reason: Option<QueueReason>) -> String {
    style(plain_status(status, reason)).fg(colour(status)).to_string()
}

/// The type and the display name, indented by depth.
pub fn label(agent: Option<&str>, name: Option<&str>, depth: usize) -> String {
    let words: Vec<String> = [agent, name].into_iter().flatten().map(|text| brief(text, LABEL_WIDTH)).collect();
    format!("{}{}", "  ".repeat(depth), words.join(" "))
}

/// The agent's label, indented by how far it is below `top`.
pub fn agent(agent: &AgentStatus, top: &AgentStatus) -> String {
    label(agent.agent.as_deref(), agent.name.as_deref(), agent.depth - top.depth)
}

pub fn root_name(name: &str) -> String {
    brief(name, ROOT_NAME_WIDTH)
}

pub fn time(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{}ms", time.as_millis()),
        seconds @ 1..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn cost(usage: Usage) -> String {
    match usage.unpriced_calls() {
        // An agent that reports no calls, such as a command, may still have cost something.
        0 if usage.calls() == 0 => "unknown".into(),
        0 => format!("${:.4}", usage.cost_usd()),
        all if all == usage.calls() => "unpriced".into(),
        some => format!("${:.4} + {some} unpriced", usage.cost_usd()),
    }
}

/// Shows `count`, which is a part of `usage`, and says so if some of the calls reported no tokens.
pub fn tokens(count: u64, usage: Usage) -> String {
    match usage.uncounted_calls() {
        all if all == usage.calls() => "unknown".into(),
        0 => count.to_string(),
        _ => format!("over {count}"),
    }
}

/// The tokens and the cost. The text is empty if no model was called.
pub fn usage(usage: Usage) -> String {
    if usage.calls() == 0 {
        String::new()
    } else {
        format!("{} tokens, {}", tokens(usage.tokens(), usage), cost(usage))
    }
}

pub fn counts(counts: &BTreeMap<Status, usize>) -> String {
    let mut parts = Vec::new();
    for (status, &count) in counts {
        if count > 0 {
            parts.push(format!("{count} {status}"));
        }
    }
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

/// A workspace's branch and changes. The caller must make the text safe to print.
pub fn workspace(workspace: &Workspace) -> String {
    let files = if workspace.files_changed == 1 { "file" } else { "files" };
    let summary = format!("{}: {} {files} changed", workspace.branch, workspace.files_changed);
    if let Some(problem) = &workspace.problem {
        return format!("{summary}; not all is saved: {problem}");
    }
    match &workspace.kept[..] {
        [] => summary,
        [one] => format!("{summary}; what it set aside is kept as {one}"),
        several => format!("{summary}; what it set aside is kept as {} refs, which --json names", several.len()),
    }
}

/// What an agent waits for, and what it last did. The caller must make the text safe to print.
pub fn doing(waits_for: &Option<WaitsFor>, activity: &Option<Text>) -> String {
    match (waits_for, activity) {
        (Some(waits_for), Some(activity)) => format!("{waits_for}, after: {activity}"),
        (Some(waits_for), None) => waits_for.to_string(),
        (None, activity) => activity.as_deref().unwrap_or_default().into(),
    }
}

/// The time of day in UTC, as `HH:MM:SS`.
pub fn time_of_day(timestamp: Timestamp) -> String {
    let date_and_time = timestamp.to_string();
    let (_date, time) = date_and_time.split_once('T').unwrap_or_default();
    format!("{time:.8}")
}

/// A record as one line. The line names the record's agent, unless it is shown in that agent's own journal.
pub fn record(record: &Record, journal_of: Option<AgentId>, width: usize) -> String {
    let event = record.event();
    let mut line = format!("{} {}", event.name(), event_detail(event, width));
    if journal_of != Some(record.agent()) {
        line = format!("{} {line}", record.agent().short());
    }
    line.trim_end().into()
}

fn event_detail(event: &Event, width: usize) -> String {
    match event {
        event if let Some(ending) = event.ending() => {
            let text = ending.error().or(ending.output()).unwrap_or_default();
            format!("{} ({}) {}", ending.outcome(), ending.stop_reason(), brief(text, width))
        }
        Event::Opened { name: text, .. }
        | Event::Spawned { input: text, .. }
        | Event::Sent { text, .. }
        | Event::Received { text, .. }
        | Event::SentBack { text, .. }
        | Event::Said { text, .. }
        | Event::Progressed { text, .. }
        | Event::Noted { json: text, .. }
        | Event::Transcribed { json: text, .. }
        | Event::Answered { json: text, .. }
        | Event::Retrying { error: text, .. } => brief(text, width),
        Event::Pinned { version, spec, .. } => brief(&format!("{} {version:.19}", spec.name()), width),
        Event::Suspended { reason, output, .. } => format!("({reason}) {}", brief(output, width)),
        Event::Started { turn_id, .. } => format!("turn {turn_id}"),
        Event::Used { usage: used, .. } => usage(**used),
        Event::Granted { rules, .. } => brief(&rules.join(", "), width),
        Event::Asked { ask, .. } => brief(ask.prompt(), width),
        Event::Stepped { name, json, .. } | Event::Signalled { name, json, .. } => {
            brief(&format!("{} = {json:.1000}", shown_name(name)), width)
        }
        Event::StepFailed { name, failure, .. } => brief(&format!("{}: {}", shown_name(name), failure.error), width),
        Event::Repeated { name, round, json, .. } => {
            brief(&format!("{}/{round} = {json:.1000}", shown_name(name)), width)
        }
        Event::Forgotten { names, .. } => {
            brief(&shown_name(&names.iter().map(Text::as_str).collect::<Vec<_>>().join(", ")), width)
        }
        Event::TimerSet { name, until, .. } => format!("{} until {until}", brief(&shown_name(name), width)),
        Event::Awaited { name, .. } | Event::Woken { name, .. } | Event::Dropped { name, .. } => {
            brief(&shown_name(name), width)
        }
        Event::Parked { mismatch: Some(why), .. } => brief(&format!("(blocked) {why}"), width),
        Event::Parked { limit: Some(limit), .. } | Event::AtGate { limit: Some(limit), .. } => {
            brief(&WaitsFor::Limit(limit.clone()).to_string(), width)
        }
        Event::Parked { reason, .. } => format!("({reason})"),
        Event::Resolved { ask, json, .. } => {
            format!("ask {ask}: {}", brief(json.as_deref().unwrap_or("no answer"), width))
        }
        Event::Acted { pieces, .. } => brief(&pieces.iter().map(ToString::to_string).collect::<String>(), width),
        Event::AtGate { gate, .. } => brief(gate.as_deref().unwrap_or("(no longer)"), width),
        Event::Placed { workspace: Some(workspace), .. } | Event::Left { workspace: Some(workspace), .. } => {
            brief(&self::workspace(workspace), width)
        }
        Event::Hosted { worker: Some(worker), .. } => format!("by {worker}"),
        Event::Hosted { worker: None, .. } => "by any worker".into(),
        Event::Stalled { ms, .. } => {
            format!("the store, its set-up or its check held it up for {}", time(Duration::from_millis(*ms)))
        }
        Event::Replaced { by, .. } => format!("by {}", by.short()),
        Event::Ordered { after, .. } => {
            brief(&format!("after {}", after.iter().map(|id| id.short()).collect::<Vec<String>>().join(", ")), width)
        }
        Event::Checked { check, .. } if check.passed => "passed".into(),
        Event::Checked { check, .. } => {
            brief(&format!("failed in attempt {}: {}", check.attempts, check.output), width)
        }
        Event::Merged { merged, .. } => brief(&format!("as {:.12}", merged.commit), width),
        Event::Resuspended { reason, .. } => format!("({reason})"),
        Event::Stopped { killed: true, .. } => "killed after its grace period".into(),
        Event::Took { messages, .. } | Event::Delivered { messages, .. } | Event::Withdrawn { messages, .. } => {
            format!("{} from its inbox", messages.len())
        }
        _ => String::new(),
    }
}

/// What the answer `always` would do, if the ask has that answer.
pub fn always(ask: &subagents::Ask) -> Option<String> {
    if ask.rules().is_empty() { None } else { Some(format!("`always` also grants: {}", ask.rules().join(", "))) }
}
