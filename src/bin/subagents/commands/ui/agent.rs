//! One agent: its activity, conversation, output and diff.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;
use subagents::{
    Activity, AgentId, Result,
    lifecycle::{Event, Record},
    observe::{AgentStatus, Observer},
    store::RootEntry,
};

use super::{actions, asks, diff, roots, view::Shown};
use crate::{
    html::{status, timeline::name},
    terminal::{
        describe, hints,
        output::{brief, safe},
    },
};

/// Of the latest records.
const MOST_KEPT: usize = 3000;
const MOST_TEXT_BYTES: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Tab {
    Activity,
    Conversation,
    Output,
    Diff,
}

pub struct AgentView {
    id: AgentId,
    tab: Tab,
    /// The agent itself, until its root is known.
    in_tree: AgentId,
    /// The end of its journal, whose last number is `read`.
    records: Vec<Record>,
    read: u64,
}

/// One part of a conversation.
struct Remark {
    who: &'static str,
    text: String,
}

impl AgentView {
    pub fn new(id: AgentId, tab: Tab) -> Self {
        Self { id, tab, in_tree: id, records: Vec::new(), read: 0 }
    }

    pub async fn root(&mut self, observer: &Observer) -> Result<RootEntry> {
        observer.root_of(self.in_tree).await.inspect(|root| self.in_tree = root.id)
    }

    pub async fn show(&mut self, observer: &Observer) -> Result<Shown> {
        let tree = observer.overview(self.in_tree).await?;
        let mut agent = observer.agent_status(self.id).await?;
        if agent.id == tree.root.id {
            agent.status = tree.status;
        }
        let new = observer.journal(self.id, self.read.into()).await?;
        self.read += new.len() as u64;
        self.records.extend(new);
        self.records.drain(..self.records.len().saturating_sub(MOST_KEPT));

        let content = match self.tab {
            Tab::Activity => self.activity(),
            Tab::Conversation => self.conversation(),
            Tab::Output => self.output(&agent),
            Tab::Diff if agent.workspace.is_none() => {
                html! { p .quiet { "It has no workspace. `--worktree` gives each child one." } }
            }
            Tab::Diff => diff::show(&String::from_utf8_lossy(&observer.diff(self.id).await?)),
        };
        let is_cut = self.read > MOST_KEPT as u64 && matches!(self.tab, Tab::Activity | Tab::Conversation);
        let body = html! {
            a href={ "tree/" (tree.root.id) } { "← " (brief(&tree.root.name, 200)) }
            (heading(&agent))
            section #asks { (asks::cards(observer, &tree, Some(self.id)).await?) }
            nav #tabs .tabs aria-label="Views of this agent" {
                @for tab in [Tab::Activity, Tab::Conversation, Tab::Output, Tab::Diff] {
                    a href={ "agent/" (self.id) "/" (tab.to_string().to_lowercase()) } aria-current=[(tab == self.tab).then_some("page")] { (tab) }
                }
            }
            @if is_cut { p .quiet { "This is the end of its journal. All of it: " code { (hints::program()) " events " (self.id.short()) } } }
            section #content { (content) }
            @if agent.agent.is_some() && !agent.status.is_final() { (actions::send_form(self.id)) }
        };
        Ok(Shown { title: describe::agent(&agent, &agent), body })
    }

    fn own(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.records.iter().filter(|record| record.agent() == self.id)
    }

    fn activity(&self) -> Markup {
        struct Line<'a> {
            record: &'a Record,
            text: String,
            is_emitted_text: bool,
        }
        let mut lines: Vec<Line<'_>> = Vec::new();
        for record in &self.records {
            match record.event() {
                Event::Transcribed { .. } => {}
                Event::Acted { pieces, .. } => {
                    for piece in pieces {
                        let is_emitted_text = matches!(piece, Activity::Text(_));
                        match lines.last_mut() {
                            Some(last) if is_emitted_text && last.is_emitted_text => last.text += &piece.to_string(),
                            _ => lines.push(Line { record, text: piece.to_string(), is_emitted_text }),
                        }
                    }
                }
                _ => lines.push(Line {
                    record,
                    text: describe::event(record, Some(self.id), 300),
                    is_emitted_text: false,
                }),
            }
        }
        html! {
            table .log { tbody {
                @for line in lines {
                    tr { td { (line.record.at().to_string().get(11..19).unwrap_or_default()) } td { pre { (safe(&line.text)) } } }
                }
            } }
        }
    }

    fn conversation(&self) -> Markup {
        let mut remarks: Vec<Remark> = self.own().flat_map(|record| remarks(record.event())).collect();
        remarks.retain(|remark| !remark.text.trim().is_empty());
        // A turn's output repeats its last reply.
        remarks.dedup_by(|later, earlier| later.who == "Agent" && earlier.who == "Agent" && later.text == earlier.text);
        html! {
            @for Remark { who, text } in remarks {
                @let shown = safe(&text[..text.floor_char_boundary(MOST_TEXT_BYTES)]);
                @let text = html! { pre { (shown) } @if text.len() > MOST_TEXT_BYTES { small { "… of " (text.len()) " bytes" } } };
                @if who.starts_with("Tool") {
                    details .card { summary { span .quiet { (who) } " " code { (brief(&shown, 100)) } } (text) }
                } @else {
                    div .card.inbound[who != "Agent"] { p .quiet { (who) } (text) }
                }
            }
        }
    }

    fn output(&self, agent: &AgentStatus) -> Markup {
        let mut output = None;
        let mut error = None;
        for record in self.own() {
            match record.event() {
                event if let Some(ending) = event.ending() => (output, error) = (ending.output(), ending.error()),
                Event::Left { output: Some(left), .. } => output = Some(left),
                _ => {}
            }
        }
        html! {
            @if !agent.status.is_terminal() { p .quiet { "Its turn has not ended." @if output.or(error).is_some() { " This is from the one before." } } }
            @else if output.or(error).is_none() { p .quiet { "It has no output." } }
            @if let Some(error) = error { pre .card.failed { (safe(error)) } }
            @if let Some(output) = output { pre .card { (safe(output)) } }
        }
    }
}

fn heading(agent: &AgentStatus) -> Markup {
    html! {
        div #heading .heading {
            h1 { (name(agent)) " " (status(agent.status, agent.reason)) " " (roots::labels(&agent.labels)) }
            @if !agent.status.is_terminal() { (actions::cancel_form(agent.id, "Cancel")) }
        }
        p #facts .quiet {
            code { (agent.id.short()) }
            @if agent.usage.calls() > 0 { " · " (describe::usage(agent.usage)) }
            @if let Some(workspace) = &agent.workspace { " · " (safe(&describe::workspace(workspace))) }
            @if let Some(waits_for) = &agent.waits_for { " · " (safe(&waits_for.to_string())) }
        }
    }
}

fn remarks(event: &Event) -> Vec<Remark> {
    let one = |who, text: &str| vec![Remark { who, text: text.into() }];
    match event {
        event if let Some(ending) = event.ending() => {
            let parts = [("Agent", ending.output()), ("Error", ending.error())];
            parts.into_iter().flat_map(|(who, text)| one(who, text.unwrap_or_default())).collect()
        }
        Event::Spawned { input, .. } => one("Task", input),
        Event::Sent { text, .. } => one("Follow-up", text),
        Event::Received { text, from, .. } => one(if from.is_some() { "Child" } else { "Person" }, text),
        Event::Said { text, .. } | Event::Suspended { output: text, .. } => one("Agent", text),
        Event::Asked { ask, .. } => one("Agent", ask.prompt()),
        Event::Answered { json, .. } | Event::Resolved { json: Some(json), .. } => one("Person", json),
        Event::Transcribed { json, .. } => {
            // The entries of the model runner and of the coding agents' runner.
            let entry: Value = serde_json::from_str(json).unwrap_or_default();
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let parts = [
                ("Agent", "/model_reply/text"),
                ("Agent", "/acp_reply/text"),
                ("Tool call", "/acp_tool/title"),
                ("Tool result", "/tool_result/text"),
            ];
            let said =
                parts.into_iter().filter_map(|(who, place)| Some(Remark { who, text: text(entry.pointer(place)?) }));
            let calls = entry["model_reply"]["calls"].as_array().into_iter().flatten();
            said.chain(calls.map(|call| Remark {
                who: "Tool call",
                text: format!("{} {}", text(&call["name"]), text(&call["arguments"])),
            }))
            .collect()
        }
        _ => Vec::new(),
    }
}
