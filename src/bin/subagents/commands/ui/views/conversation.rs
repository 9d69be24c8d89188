//! An agent's journal as a conversation: who said what, which tools were called, and how each turn ended.

use maud::{Markup, html};
use serde_json::Value;
use subagents::{
    Activity, AgentId, Ending, Status, Timestamp, ToolState,
    lifecycle::{Event, Record},
};

use super::{
    journal::{Journal, LONGEST_CALL},
    sentences,
};
use crate::{
    commands::ui::parts::texts,
    html::parts::clock,
    terminal::text::{brief, safe},
};

/// How a remark looks. Each is a class in the style sheet.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Kind {
    /// Somebody says this to the agent.
    Inbound,
    Agent,
    Ask,
    /// It is folded, since it is often long.
    Tool,
    Good,
    Bad,
}

struct Remark {
    /// It stays the same as the journal grows.
    id: String,
    at: Timestamp,
    kind: Kind,
    heading: String,
    text: String,
}

struct Conversation<'a> {
    journal: &'a Journal,
    /// A model agent's transcript has all that it has streamed, and more. Of any other agent, the stream has more.
    has_model_transcript: bool,
    remarks: Vec<Remark>,
    /// All that the agent has said in this turn. A reply and an output only repeat the end of that.
    said_in_turn: String,
}

pub fn show(journal: &Journal, id: AgentId) -> Markup {
    let records = || journal.records.iter().filter(|record| record.agent() == id);
    let is_of_a_model =
        |record: &Record| matches!(record.event(), Event::Transcribed { json, .. } if json.starts_with(r#"{"model_"#));
    let mut conversation = Conversation {
        journal,
        has_model_transcript: records().any(is_of_a_model),
        remarks: Vec::new(),
        said_in_turn: String::new(),
    };
    for record in records() {
        conversation.add_record(record);
    }
    conversation.remarks.retain(|remark| remark.kind != Kind::Agent || !remark.text.trim().is_empty());
    html! {
        div #remarks .remarks { @for remark in &conversation.remarks { (card(remark)) } }
        @if conversation.remarks.is_empty() { p #none .empty { "Nothing has been said." } }
    }
}

fn card(Remark { id, at, kind, heading, text }: &Remark) -> Markup {
    html! {
        @if *kind == Kind::Tool {
            details #{ "remark-" (id) } .remark.tool {
                summary { code { (brief(text, 120)) } " " small { (safe(heading)) } }
                (texts::block(text))
            }
        } @else {
            div #{ "remark-" (id) } class={ "remark " (kind) } {
                p { b { (safe(heading)) } " " small { (clock(*at)) } }
                @if !text.trim().is_empty() { (texts::block(text.trim_start_matches('\n'))) }
            }
        }
    }
}

impl Conversation<'_> {
    fn add(&mut self, record: &Record, kind: Kind, heading: impl Into<String>, text: &str) {
        let prefix = format!("{}-", record.position());
        let of_this_record = self.remarks.iter().rev().take_while(|remark| remark.id.starts_with(&prefix)).count();
        let id = format!("{prefix}{of_this_record}");
        self.remarks.push(Remark { id, at: record.at(), kind, heading: heading.into(), text: text.into() });
    }

    fn add_words(&mut self, record: &Record, text: &str) {
        self.said_in_turn += text;
        self.add(record, Kind::Agent, "Agent", text);
    }

    fn add_unless_said(&mut self, record: &Record, text: &str) {
        if !self.said_in_turn.trim_end().ends_with(text.trim()) {
            self.add_words(record, text);
        }
    }

    fn add_record(&mut self, record: &Record) {
        let event = record.event();
        if let Some(ending) = event.ending() {
            return self.add_ending(record, ending);
        }
        match event {
            Event::Spawned { input, .. } => self.add(record, Kind::Inbound, "Task", input),
            Event::Sent { text, .. } => self.add(record, Kind::Inbound, "Follow-up", text),
            Event::SentBack { text, .. } => self.add(record, Kind::Inbound, "Sent back by its check", text),
            Event::Received { text, from: None, .. } => self.add(record, Kind::Inbound, "Message", text),
            Event::Received { text, from: Some(child), .. } => {
                self.add(record, Kind::Inbound, format!("From {}", self.journal.name_of(*child)), text);
            }
            Event::Said { text, .. } | Event::Suspended { output: text, .. } => self.add_unless_said(record, text),
            Event::Asked { ask, .. } => self.add(record, Kind::Ask, "Asks", ask.prompt()),
            Event::Answered { json, why, .. } => {
                self.add(record, Kind::Ask, sentences::answer(Some(json), why.as_deref()), "");
            }
            Event::Resolved { json, why, .. } => {
                self.add(record, Kind::Ask, sentences::answer(json.as_deref(), why.as_deref()), "");
            }
            Event::Checked { check, .. } if check.passed => self.add(record, Kind::Good, "Passed its check", ""),
            Event::Retried { .. } => self.add(record, Kind::Inbound, "Retried", ""),
            Event::Merged { merged, .. } => self.add(record, Kind::Good, format!("Merged as {:.8}", merged.commit), ""),
            Event::Acted { pieces, .. } if !self.has_model_transcript => self.add_pieces(record, pieces),
            Event::Transcribed { json, .. } => self.add_transcript_entry(record, json),
            _ => {}
        }
    }

    fn add_ending(&mut self, record: &Record, ending: &Ending) {
        self.add_unless_said(record, ending.output().unwrap_or_default());
        self.said_in_turn.clear();
        let kind = if ending.outcome() == Status::Completed { Kind::Good } else { Kind::Bad };
        self.add(record, kind, sentences::ending(ending), ending.error().unwrap_or_default());
    }

    fn add_pieces(&mut self, record: &Record, pieces: &[Activity]) {
        for piece in pieces {
            match piece {
                Activity::Text(text) => match self.remarks.last_mut() {
                    Some(last) if last.kind == Kind::Agent => {
                        last.text += text;
                        self.said_in_turn += text;
                    }
                    _ => self.add_words(record, text),
                },
                Activity::Tool { name, state, .. } => self.add_tool(record, name, *state),
                _ => {}
            }
        }
    }

    /// The end of a call takes the place of its start.
    fn add_tool(&mut self, record: &Record, name: &str, state: ToolState) {
        let started = ToolState::Started.to_string();
        let is_its_start = |it: &&mut Remark| it.kind == Kind::Tool && it.heading == started && it.text == name;
        if state != ToolState::Started
            && let Some(start) = self.remarks.iter_mut().rev().take(LONGEST_CALL).find(is_its_start)
        {
            start.heading = state.to_string();
        } else {
            self.add(record, Kind::Tool, state.to_string(), name);
        }
    }

    fn add_transcript_entry(&mut self, record: &Record, json: &str) {
        let entry: Value = serde_json::from_str(json).unwrap_or_default();
        if let Some(text) = entry["acp_reply"]["text"].as_str() {
            // The stream has the reply, but for what came too fast. A plan may follow it there.
            if !self.said_in_turn.contains(text.trim()) {
                self.add(record, Kind::Agent, "Agent", text);
            }
            self.said_in_turn += text;
        }
        if let Some(text) = entry["model_reply"]["text"].as_str() {
            self.add_words(record, text);
        }
        for call in entry["model_reply"]["calls"].as_array().into_iter().flatten() {
            let name = call["name"].as_str().unwrap_or_default();
            let arguments = call["arguments"].as_str().unwrap_or_default();
            self.add(record, Kind::Tool, "call", &format!("{name} {arguments}"));
        }
        if let Some(text) = entry["tool_result"]["text"].as_str() {
            self.add(record, Kind::Tool, "result", text);
        }
    }
}
