//! One agent: its activity, conversation, output and diff.

use maud::{Markup, html};
use serde::Deserialize;
use subagents::{
    Activity, AgentId, Result,
    lifecycle::{Event, Record},
    observe::{AgentStatus, Observer},
    store::RootEntry,
};

use super::{actions, asks, content::Content, conversation, diff, roots};
use crate::{
    html::parts::{name, status},
    terminal::{describe, hints, text::safe},
};

/// A view keeps only this many of the journal's latest records.
const MAX_RECORDS: usize = 3000;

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
    /// The id by which the tree is looked up. It is the agent's own until the root's is known, which is faster to find.
    in_tree: AgentId,
    /// The end of the agent's journal.
    records: Vec<Record>,
    records_read: u64,
}

impl AgentView {
    pub fn new(id: AgentId, tab: Tab) -> Self {
        Self { id, tab, in_tree: id, records: Vec::new(), records_read: 0 }
    }

    pub async fn root(&mut self, observer: &Observer) -> Result<RootEntry> {
        let root = observer.root_of(self.in_tree).await?;
        self.in_tree = root.id;
        Ok(root)
    }

    pub async fn show(&mut self, observer: &Observer) -> Result<Content> {
        let tree = observer.overview(self.in_tree).await?;
        let mut agent = observer.agent_status(self.id).await?;
        if agent.id == tree.root.id {
            agent.status = tree.status;
        }
        let new = observer.journal(self.id, self.records_read.into()).await?;
        self.records_read += new.len() as u64;
        self.records.extend(new);
        self.records.drain(..self.records.len().saturating_sub(MAX_RECORDS));

        let content = match self.tab {
            Tab::Activity => self.activity(),
            Tab::Conversation => conversation::show(self.own_records()),
            Tab::Output => self.output(&agent),
            Tab::Diff if agent.workspace.is_none() => {
                html! { p .quiet { "It has no workspace. `--worktree` gives each child one." } }
            }
            Tab::Diff => diff::show(&String::from_utf8_lossy(&observer.diff(self.id).await?)),
        };
        let is_cut = self.records_read > MAX_RECORDS as u64 && matches!(self.tab, Tab::Activity | Tab::Conversation);
        let body = html! {
            a href={ "tree/" (tree.root.id) } { "← " (describe::root_name(&tree.root.name)) }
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
        Ok(Content { title: describe::agent(&agent, &agent), body })
    }

    /// A journal also has records of the agent's children, which this leaves out.
    fn own_records(&self) -> impl Iterator<Item = &Record> {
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
                    text: describe::record(record, Some(self.id), 300),
                    is_emitted_text: false,
                }),
            }
        }
        html! {
            table .log { tbody {
                @for line in lines {
                    tr { td { (describe::time_of_day(line.record.at())) } td { pre { (safe(&line.text)) } } }
                }
            } }
        }
    }

    fn output(&self, agent: &AgentStatus) -> Markup {
        let mut output = None;
        let mut error = None;
        for record in self.own_records() {
            match record.event() {
                event if let Some(ending) = event.ending() => {
                    output = ending.output();
                    error = ending.error();
                }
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
