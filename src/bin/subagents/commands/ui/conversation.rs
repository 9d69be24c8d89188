//! An agent's journal as a conversation: who said what, and which tools were called.

use maud::{Markup, html};
use serde_json::Value;
use subagents::lifecycle::{Event, Record};

use crate::terminal::text::{brief, first_bytes, safe};

const MAX_TEXT_BYTES: usize = 20_000;

/// Whom or what a remark is from, as its heading says.
#[derive(Clone, Copy, PartialEq, strum::Display)]
enum Source {
    Task,
    #[strum(to_string = "Follow-up")]
    FollowUp,
    Person,
    Child,
    Agent,
    Error,
    #[strum(to_string = "Tool call")]
    ToolCall,
    #[strum(to_string = "Tool result")]
    ToolResult,
}

/// Where the transcript entries of the model runner and of the coding agents' runner have text, as JSON pointers.
const TEXTS_IN_TRANSCRIPT: [(Source, &str); 4] = [
    (Source::Agent, "/model_reply/text"),
    (Source::Agent, "/acp_reply/text"),
    (Source::ToolCall, "/acp_tool/title"),
    (Source::ToolResult, "/tool_result/text"),
];

struct Remark {
    source: Source,
    text: String,
}

#[derive(Default)]
struct Conversation {
    remarks: Vec<Remark>,
}

pub fn show<'a>(records: impl Iterator<Item = &'a Record>) -> Markup {
    let mut conversation = Conversation::default();
    for record in records {
        conversation.add_event(record.event());
    }
    html! { @for remark in &conversation.remarks { (card(remark)) } }
}

fn card(Remark { source, text }: &Remark) -> Markup {
    let shown = safe(first_bytes(text, MAX_TEXT_BYTES));
    let body = html! { pre { (shown) } @if text.len() > MAX_TEXT_BYTES { small { "… of " (text.len()) " bytes" } } };
    html! {
        @if matches!(source, Source::ToolCall | Source::ToolResult) {
            details .card { summary { span .quiet { (source) } " " code { (brief(&shown, 100)) } } (body) }
        } @else {
            div .card.inbound[*source != Source::Agent] { p .quiet { (source) } (body) }
        }
    }
}

impl Conversation {
    fn add(&mut self, source: Source, text: &str) {
        // A turn's output repeats its last reply.
        let is_repeat = source == Source::Agent
            && self.remarks.last().is_some_and(|last| last.source == Source::Agent && last.text == text);
        if !is_repeat && !text.trim().is_empty() {
            self.remarks.push(Remark { source, text: text.into() });
        }
    }

    fn add_event(&mut self, event: &Event) {
        if let Some(ending) = event.ending() {
            self.add(Source::Agent, ending.output().unwrap_or_default());
            self.add(Source::Error, ending.error().unwrap_or_default());
            return;
        }
        match event {
            Event::Spawned { input, .. } => self.add(Source::Task, input),
            Event::Sent { text, .. } => self.add(Source::FollowUp, text),
            Event::Received { text, from: Some(_), .. } => self.add(Source::Child, text),
            Event::Received { text, from: None, .. } => self.add(Source::Person, text),
            Event::Said { text, .. } | Event::Suspended { output: text, .. } => self.add(Source::Agent, text),
            Event::Asked { ask, .. } => self.add(Source::Agent, ask.prompt()),
            Event::Answered { json, .. } | Event::Resolved { json: Some(json), .. } => self.add(Source::Person, json),
            Event::Transcribed { json, .. } => self.add_transcript_entry(json),
            _ => {}
        }
    }

    fn add_transcript_entry(&mut self, json: &str) {
        let entry: Value = serde_json::from_str(json).unwrap_or_default();
        for (source, pointer) in TEXTS_IN_TRANSCRIPT {
            if let Some(text) = entry.pointer(pointer).and_then(Value::as_str) {
                self.add(source, text);
            }
        }
        let Some(calls) = entry["model_reply"]["calls"].as_array() else { return };
        for call in calls {
            let name = call["name"].as_str().unwrap_or_default();
            let arguments = call["arguments"].as_str().unwrap_or_default();
            self.add(Source::ToolCall, &format!("{name} {arguments}"));
        }
    }
}
