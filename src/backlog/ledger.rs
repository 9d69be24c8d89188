//! What a tree's history says of one parent's tasks. A ledger reads each record once, however often it is brought up to date.

use std::{collections::HashMap, time::Duration};

use super::{
    batch::{Batch, Refusal, refusals},
    list::normal_name,
};
use crate::{
    Activity, AgentId, AgentSpec, Child, Error, Isolation, Result, Status, Text, Timestamp, ToolState, TurnId, Usage,
    lifecycle::{Checkout, Event, Record, TreeState},
    observe::Observer,
};

/// The type of the agent that merges one batch.
pub(super) const MERGER: &str = "subagents.merge";
/// The type of the merger's child that checks one commit.
pub(super) const CHECKER: &str = "subagents.check";
/// The label that has the name of the task which a child is an attempt at.
pub(super) const TASK_LABEL: &str = "subagents.task";
/// The key of each message that the merge queue sends starts with this, and ends with the commit of the task's branch.
pub(super) const SEND_BACK_KEY: &str = "subagents.merge ";

pub(super) struct Ledger {
    observer: Observer,
    parent: AgentId,
    state: TreeState,
    /// The parent's children, in spawn order.
    entries: Vec<Entry>,
    /// For each child and each of its descendants, the child's place in `entries`.
    places: HashMap<AgentId, usize>,
}

/// What the records say of one child, beyond what the tree's state keeps.
pub(super) struct Entry {
    pub id: AgentId,
    /// Without a label, each child is a task of its own.
    pub task: Option<String>,
    pub text: Text,
    /// These two include the child's descendants.
    pub refused: usize,
    pub usage: Usage,
    worked: Duration,
    running_since: Option<Timestamp>,
    pub has_ever_completed: bool,
    /// How often the merge queue has sent the child back since anybody else gave it work.
    pub times_sent_back: u32,
    /// The commits from which the merge queue has sent it back for a repair. Any other change to its work empties the list.
    repaired: Vec<String>,
    /// The position of the last record in which anybody else gave it more work, or 0.
    pub followed_up_at: u64,
    /// The position of the record that closed it, unless a merge of its work did that, or 0.
    pub withdrawn_at: u64,
    /// The commit that its last turn left on its branch. A close also saves what others have committed since.
    saved_head: Option<String>,
    is_closed: bool,
    /// When its work was last merged. A merge closes it at that same time.
    merged_at: Option<Timestamp>,
    /// The last merge's reason not to take the child's work.
    refusal: Option<Refusal>,
    /// Whether a crash or a shutdown has cut short a run of the child, or of a descendant.
    was_interrupted: bool,
}

/// A child that has a workspace, as an attempt at its task.
pub(super) struct Attempt<'a> {
    pub entry: &'a Entry,
    pub child: Child,
    pub spec: &'a AgentSpec,
    pub checkout: Option<&'a Checkout>,
    pub predecessors: &'a [AgentId],
}

impl Attempt<'_> {
    pub fn name(&self) -> String {
        self.child.name().map_or_else(|| self.entry.id.short(), String::from)
    }

    pub fn task_name(&self) -> String {
        self.entry.task.clone().unwrap_or_else(|| self.name())
    }

    /// This is the same for all attempts at one task.
    pub fn task_key(&self) -> String {
        self.entry.task.as_deref().map_or_else(|| self.entry.id.to_string(), normal_name)
    }

    /// Why the last merge did not take the work of the attempt's last turn.
    pub fn why_left_out(&self) -> Option<&str> {
        let refusal = self.entry.refusal.as_ref()?;
        (refusal.turn == self.child.ending()?.turn_id()).then_some(&refusal.why)
    }

    pub fn has_completed(&self) -> bool {
        self.child.ending().is_some_and(|ending| ending.outcome() == Status::Completed)
    }

    /// The earlier commits that count as `head` for a caller who has read one of them: only repairs that the merge queue
    /// asked for lie in between.
    pub fn repaired_into(&self, head: &str) -> &[String] {
        if self.entry.has_saved(head) { &self.entry.repaired } else { &[] }
    }
}

impl Entry {
    pub fn time_at_work(&self, now: Timestamp) -> Duration {
        self.worked + self.running_since.map(|since| now.since(since)).unwrap_or_default()
    }

    fn note_own(&mut self, record: &Record) {
        let event = record.event();
        if let Some(status) = event.status() {
            // Nobody knows how long a run worked before a crash.
            let was_lost = matches!(event, Event::Interrupted { crashed: true, .. }) || status == Status::Detached;
            if !was_lost {
                self.worked = self.time_at_work(record.at());
            }
            self.running_since = (status == Status::Running).then_some(record.at());
            self.has_ever_completed |= status == Status::Completed;
        }
        match event {
            Event::Sent { key: Some(key), .. } if key.starts_with(SEND_BACK_KEY) => {
                self.note_send_back(key);
            }
            Event::Sent { .. } | Event::Retried { .. } => {
                self.times_sent_back = 0;
                self.repaired.clear();
                self.followed_up_at = record.position();
            }
            Event::Merged { .. } => self.merged_at = Some(record.at()),
            Event::Closed { .. } => {
                self.is_closed = true;
                if self.merged_at != Some(record.at()) {
                    self.withdrawn_at = record.position();
                }
            }
            Event::Left { workspace: Some(workspace), .. } if !self.is_closed => {
                self.saved_head = Some(workspace.head.clone());
            }
            _ => {}
        }
    }

    fn has_saved(&self, commit: &str) -> bool {
        self.saved_head.as_deref() == Some(commit)
    }

    fn note_send_back(&mut self, key: &str) {
        self.times_sent_back += 1;
        let commit = key.rsplit(' ').next().unwrap_or_default();
        if !self.has_saved(commit) {
            // Somebody has committed to its branch by hand.
            self.repaired.clear();
        }
        self.repaired.push(commit.into());
    }

    fn note_own_or_below(&mut self, event: &Event) {
        match event {
            Event::Interrupted { .. } => self.was_interrupted = true,
            Event::Used { usage, .. } => self.usage += **usage,
            Event::Acted { pieces, .. } => {
                let is_refusal = |piece: &&Activity| matches!(piece, Activity::Tool { state: ToolState::Refused, .. });
                self.refused += pieces.iter().filter(is_refusal).count();
            }
            _ => {}
        }
    }
}

impl Ledger {
    pub async fn read(observer: &Observer, parent: AgentId) -> Result<Self> {
        let state = TreeState::default();
        let mut ledger =
            Self { observer: observer.clone(), parent, state, entries: Vec::new(), places: HashMap::new() };
        ledger.catch_up().await?;
        Ok(ledger)
    }

    /// Reads all that is durable now.
    pub async fn catch_up(&mut self) -> Result<()> {
        let end = self.observer.root_of(self.parent).await?.position;
        let mut records = self.observer.tree_events(self.parent, self.state.position());
        while self.state.position() < end {
            self.add(&records.next().await.ok_or(Error::Stopped)??)?;
        }
        Ok(())
    }

    /// Reads on until a turn of one of the parent's children ends.
    pub async fn until_a_child_ends(&mut self) -> Result<()> {
        let mut records = self.observer.tree_events(self.parent, self.state.position());
        loop {
            let record = records.next().await.ok_or(Error::Stopped)??;
            self.add(&record)?;
            if record.parent() == Some(self.parent) && record.event().ending().is_some() {
                return Ok(());
            }
        }
    }

    fn add(&mut self, record: &Record) -> Result<()> {
        self.state.apply(record)?;
        if let Event::Spawned { input, details, .. } = record.event() {
            let label = details.as_ref().and_then(|details| details.labels.get(TASK_LABEL));
            self.add_agent(record, input, label);
        }
        let Some(&place) = self.places.get(&record.agent()) else { return Ok(()) };
        let entry = &mut self.entries[place];
        entry.note_own_or_below(record.event());
        if entry.id == record.agent() {
            entry.note_own(record);
            if let Event::Ended { ending, .. } = record.event()
                && self.is_merger(record.agent())
            {
                self.note_refusals(place, ending.output().unwrap_or_default());
            }
        }
        Ok(())
    }

    fn note_refusals(&mut self, mergers_place: usize, report: &str) {
        for refusal in refusals(&self.entries[mergers_place].text, report) {
            if let Some(&place) = self.places.get(&refusal.id) {
                self.entries[place].refusal = Some(refusal);
            }
        }
    }

    fn is_merger(&self, id: AgentId) -> bool {
        self.state.spec_of(id).is_some_and(|spec| spec.name() == MERGER)
    }

    /// The merger's batch, if a crash or a shutdown has cut its work short.
    pub fn batch_if_interrupted(&self, merger: AgentId) -> Option<Batch> {
        let entry = &self.entries[*self.places.get(&merger)?];
        if entry.was_interrupted { serde_json::from_str(&entry.text).ok() } else { None }
    }

    /// The position of the last record that has been read.
    pub fn position(&self) -> u64 {
        self.state.position()
    }

    fn add_agent(&mut self, record: &Record, text: &Text, task: Option<&str>) {
        let Some(parent) = record.parent() else { return };
        if let Some(&place) = self.places.get(&parent) {
            self.places.insert(record.agent(), place);
        } else if parent == self.parent {
            self.places.insert(record.agent(), self.entries.len());
            self.entries.push(Entry {
                id: record.agent(),
                task: task.map(String::from),
                text: text.clone(),
                refused: 0,
                usage: Usage::default(),
                worked: Duration::ZERO,
                running_since: None,
                has_ever_completed: false,
                times_sent_back: 0,
                repaired: Vec::new(),
                followed_up_at: 0,
                withdrawn_at: 0,
                saved_head: None,
                is_closed: false,
                merged_at: None,
                refusal: None,
                was_interrupted: false,
            });
        }
    }

    /// The parent's child that this agent is, or is below.
    pub fn child_above(&self, agent: AgentId) -> Option<AgentId> {
        self.places.get(&agent).map(|&place| self.entries[place].id)
    }

    /// Gives `None` for an agent that is no attempt at a task.
    pub fn attempt(&self, id: AgentId) -> Option<Attempt<'_>> {
        let entry = &self.entries[*self.places.get(&id)?];
        let spec = self.state.spec_of(id)?;
        if entry.id != id || spec.get_isolation() != Isolation::Worktree || spec.name() == MERGER {
            return None;
        }
        let child = self.state.agent(id)?;
        Some(Attempt {
            entry,
            child,
            spec,
            checkout: self.state.checkout_of(id),
            predecessors: self.state.predecessors(id),
        })
    }

    /// Gives `None` while the attempt is at work.
    pub fn last_turn(&self, id: AgentId) -> Option<TurnId> {
        Some(self.attempt(id)?.child.ending()?.turn_id())
    }

    /// In spawn order, with those that have been replaced.
    pub fn all_attempts(&self) -> impl Iterator<Item = Attempt<'_>> {
        self.entries.iter().filter_map(|entry| self.attempt(entry.id))
    }

    /// In spawn order.
    pub fn attempts(&self) -> impl Iterator<Item = Attempt<'_>> {
        self.all_attempts().filter(|attempt| !attempt.child.is_replaced())
    }

    /// In spawn order.
    pub fn mergers(&self) -> Vec<Child> {
        let ids = self.entries.iter().map(|entry| entry.id);
        ids.filter(|&id| self.is_merger(id)).filter_map(|id| self.state.agent(id)).collect()
    }

    /// The merger that has not been closed. There is at most one.
    pub fn open_merger(&self) -> Option<AgentId> {
        self.mergers().iter().find(|merger| !merger.status().is_final()).map(Child::id)
    }
}
