//! An agent's journal as a log: one short line for each thing that a person would notice.

use maud::{Markup, html};
use subagents::{
    Activity, AgentId, Status, Timestamp, ToolState, WaitsFor,
    lifecycle::{Event, Record, shown_name},
};

use super::{
    journal::{Journal, LONGEST_CALL},
    sentences,
};
use crate::{
    commands::ui::parts::texts,
    html::{
        parts::{clock, with_clocks},
        words,
    },
    terminal::{
        describe,
        text::{brief, gist, safe},
    },
};

const LINE_WIDTH: usize = 300;

/// Each is a class in the style sheet.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Tone {
    /// The agent's own words.
    Words,
    Plain,
    Good,
    Bad,
    Ask,
    #[strum(to_string = "tool {0}")]
    Tool(ToolState),
}

struct Line {
    /// It stays the same as the journal grows.
    id: String,
    at: Timestamp,
    tone: Tone,
    text: String,
}

pub fn show(journal: &Journal, id: AgentId) -> Markup {
    let mut lines = Vec::new();
    for record in &journal.records {
        if let Event::Acted { pieces, .. } = record.event() {
            add_pieces(&mut lines, record, pieces);
            continue;
        }
        let described = if record.agent() == id { of_own(record.event(), journal) } else { of_child(record, journal) };
        if let Some((tone, text)) = described {
            lines.push(Line { id: record.position().to_string(), at: record.at(), tone, text });
        }
    }
    lines.retain(|line| !line.text.trim().is_empty());
    html! {
        ol #log .log {
            @for line in &lines {
                li #{ "line-" (line.id) } class=(line.tone) {
                    (clock(line.at))
                    @match line.tone {
                        Tone::Words => pre { (safe(line.text.trim())) },
                        Tone::Tool(state) => p { code { (safe(&line.text)) } " " small { (state) } },
                        _ => p { (with_clocks(&safe(&line.text))) },
                    }
                }
            }
        }
    }
}

fn add_pieces(lines: &mut Vec<Line>, record: &Record, pieces: &[Activity]) {
    for (place, piece) in pieces.iter().enumerate() {
        let id = format!("{}-{place}", record.position());
        let add = |lines: &mut Vec<Line>, tone, text| lines.push(Line { id: id.clone(), at: record.at(), tone, text });
        match piece {
            Activity::Text(text) => match lines.last_mut() {
                Some(last) if last.tone == Tone::Words => last.text += text,
                _ => add(lines, Tone::Words, text.to_string()),
            },
            Activity::Tool { name, state: ToolState::Started, .. } => {
                add(lines, Tone::Tool(ToolState::Started), name.to_string())
            }
            // The end of a call takes the place of its start.
            Activity::Tool { name, state, .. } => {
                let is_its_start =
                    |line: &&mut Line| line.tone == Tone::Tool(ToolState::Started) && line.text == **name;
                match lines.iter_mut().rev().take(LONGEST_CALL).find(is_its_start) {
                    Some(start) => start.tone = Tone::Tool(*state),
                    None => add(lines, Tone::Tool(*state), name.to_string()),
                }
            }
            Activity::Skipped { bytes, .. } => {
                add(lines, Tone::Plain, format!("{bytes} bytes came too fast to be kept"))
            }
            _ => {}
        }
    }
}

fn short(text: &str) -> String {
    brief(text, LINE_WIDTH)
}

fn of_own(event: &Event, journal: &Journal) -> Option<(Tone, String)> {
    if let Some(ending) = event.ending() {
        let tone = if ending.outcome() == Status::Completed { Tone::Good } else { Tone::Bad };
        let why = ending.error().map(|error| format!(": {}", gist(error, LINE_WIDTH)));
        return Some((tone, sentences::ending(ending) + &why.unwrap_or_default()));
    }
    let described = match event {
        Event::Asked { ask, .. } => (Tone::Ask, format!("Asked: {}", short(ask.prompt()))),
        Event::Answered { json, why, .. } => (Tone::Ask, short(&sentences::answer(Some(json), why.as_deref()))),
        Event::Resolved { json, why, .. } => (Tone::Ask, short(&sentences::answer(json.as_deref(), why.as_deref()))),
        Event::Checked { check, .. } if check.passed => (Tone::Good, "Passed its check".into()),
        Event::Checked { check, .. } => (Tone::Bad, format!("Failed its check in try {}", check.attempts)),
        Event::Merged { merged, .. } => (Tone::Good, format!("Merged as {:.8}", merged.commit)),
        Event::Retrying { error, until, .. } => (Tone::Bad, format!("Tries again at {until}, after: {}", short(error))),
        Event::Interrupted { crashed: true, .. } => (Tone::Bad, "Its process died, so it starts again".into()),
        Event::Stopped { killed: true, .. } => (Tone::Bad, "Did not stop, and was killed".into()),
        Event::Parked { mismatch: Some(why), .. } => (Tone::Bad, format!("Is blocked: {}", short(why))),
        Event::StepFailed { name, failure, .. } if !failure.dropped => {
            (Tone::Bad, format!("The step {} failed: {}", short(&shown_name(name)), gist(&failure.error, LINE_WIDTH)))
        }
        _ => (Tone::Plain, plain_sentence(event, journal)?),
    };
    Some(described)
}

/// Gives `None` for the runtime's own book-keeping.
fn plain_sentence(event: &Event, journal: &Journal) -> Option<String> {
    Some(match event {
        Event::Opened { .. } => "Opened".into(),
        Event::Spawned { input, .. } => format!("Got its task: {}", short(input)),
        Event::Received { text, from: Some(child), .. } => format!("{} says: {}", journal.name_of(*child), short(text)),
        Event::Sent { text, .. } | Event::Received { text, .. } => format!("Got a message: {}", short(text)),
        Event::Signalled { name, json, .. } => format!("Got the signal {}: {}", short(name), short(json)),
        Event::Started { .. } => "Started".into(),
        Event::Prepared { .. } => "Its workspace is ready".into(),
        Event::Said { text, .. } | Event::Progressed { text, .. } => short(text),
        Event::Used { usage, .. } if usage.calls() > 0 => format!("Used {}", describe::usage(**usage)),
        Event::Stepped { name, .. } => format!("Finished the step {}", short(&shown_name(name))),
        Event::Repeated { name, round, .. } => format!("Finished round {round} of {}", short(&shown_name(name))),
        Event::TimerSet { until, .. } => format!("Sleeps until {until}"),
        Event::Awaited { name, .. } => format!("Waits for {}", short(&shown_name(name))),
        Event::Suspended { reason, .. } => format!("It {}", words::reason(*reason)),
        Event::Parked { limit: Some(limit), .. } | Event::AtGate { limit: Some(limit), .. } => {
            format!("It {}", short(&WaitsFor::Limit(limit.clone()).to_string()))
        }
        Event::Interrupted { .. } => "Was stopped by a shutdown, and starts again".into(),
        Event::Left { workspace: Some(workspace), put_away: false, .. } => short(&texts::saved_work(workspace)),
        Event::SentBack { .. } => "Was sent back to mend its work".into(),
        Event::Granted { rules, .. } => format!("Granted from now on: {}", short(&rules.join(", "))),
        Event::Retried { .. } => "Retried".into(),
        Event::Replaced { .. } => "A new agent has taken over its task".into(),
        Event::Closed { .. } => "Closed".into(),
        _ => return None,
    })
}

fn of_child(record: &Record, journal: &Journal) -> Option<(Tone, String)> {
    let name = journal.name_of(record.agent());
    if let Some(ending) = record.event().ending() {
        let tone = if ending.outcome() == Status::Completed { Tone::Good } else { Tone::Bad };
        return Some((tone, format!("Its child {name}: {}", words::status(ending.outcome()))));
    }
    match record.event() {
        Event::Spawned { .. } => Some((Tone::Plain, format!("Spawned {name}"))),
        Event::Sent { text, .. } => Some((Tone::Plain, format!("Sent to {name}: {}", short(text)))),
        _ => None,
    }
}
