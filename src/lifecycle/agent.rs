//! One agent's share of the tree's state. What only some agents need is boxed, to keep a million of them small.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use serde::{Deserialize, Serialize};

use super::{
    AskId, Ending, Message, QueueReason, Status,
    family::Family,
    lead::{Lead, PendingAsk},
    site::Location,
};
use crate::{AgentId, Labels, Text, Timestamp, TurnId, Usage, WorkerId, json::is_default};

/// An agent's place in spawn order. The root is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Index(pub u32);

impl Index {
    pub const ROOT: Self = Self(0);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Agent {
    pub(super) id: AgentId,
    pub(super) parent: Option<Index>,
    pub(super) profile: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) options: Option<Box<Options>>,
    pub(super) status: Status,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) reason: Option<QueueReason>,
    pub(super) turn: TurnId,
    /// The number of the last record in its journal.
    pub(super) journal: u64,
    /// The time and position of the last record that set its status. The position orders it in the queue, and
    /// names the notice of its ending.
    pub(super) since: Timestamp,
    pub(super) mark: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) inbox: VecDeque<Message>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) last: Option<Ending>,
    /// Whether `last` is still in the parent's inbox.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) unreported: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) usage: Option<Box<Usage>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) work: Option<Box<Work>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) run: Option<Box<Run>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) family: Option<Box<Family>>,
}

/// What a spawn may set, and what else few agents have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Options {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i16,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// Until its first ending, the group of its parent that it is in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<Text>,
    #[serde(default, skip_serializing_if = "is_default", rename = "site")]
    pub location: Option<Box<Location>>,
    /// The worker that its turns run on, while that one lives.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host: Option<WorkerId>,
    /// Where its last ending is in the tree's `last_endings`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended_at: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unfinished: Option<Box<Unfinished>>,
    /// A sibling has taken over its task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_replaced: bool,
}

/// A turn that has started and not ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Work {
    /// What the runner has taken since it last returned. A repeat gets it again.
    pub input: Vec<Message>,
    /// Likewise the endings that it has taken, as they came, with no key to ask for them by.
    pub endings: Vec<InboxItem>,
    pub deadline: Option<Timestamp>,
    /// Time spent working, apart from the stretch that a running turn is in.
    pub worked_ms: u64,
    /// The end of its pause before a retry, or of its sleep.
    pub wake_at: Option<Timestamp>,
    pub retries: u32,
    pub resumes: u32,
    /// Those of `resumes` that came after the last progress.
    pub fruitless_resumes: u32,
    pub delegations: usize,
    pub usage: Usage,
    pub said: Option<Text>,
    /// The children that each keyed wait was given.
    pub waits: BTreeMap<Text, Vec<Index>>,
    pub lead: Option<Box<Lead>>,
}

/// All that a turn had when it failed, timed out or was cancelled. A retry gives it back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Unfinished {
    /// `None` if it had not started.
    #[serde(skip_serializing_if = "is_default")]
    pub work: Option<Box<Work>>,
    #[serde(skip_serializing_if = "is_default")]
    pub inbox: VecDeque<Message>,
    /// Its children's endings that it had not read.
    #[serde(skip_serializing_if = "is_default")]
    pub notices: Vec<InboxItem>,
    #[serde(skip_serializing_if = "is_default")]
    pub asks: Vec<(AskId, PendingAsk)>,
}

/// A runner that exists. It outlasts its turn while it is being stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub start: u64,
    pub turn: TurnId,
    pub worker: WorkerId,
    pub started: Timestamp,
    /// When its last record was written.
    pub seen: Timestamp,
    /// What earlier runs of its turn had worked.
    pub worked_before_ms: u64,
    /// What was left until its turn's own deadline.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deadline_at_start_ms: Option<u64>,
    /// `None` while it is blocked in a wait.
    pub working_since: Option<Timestamp>,
    /// Its workspace is being made, and that has a limit of its own.
    #[serde(default, skip_serializing_if = "crate::json::is_default")]
    pub is_preparing: bool,
}

/// One item of an inbox. An ending's notice is put into words only when it is read as a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum InboxItem {
    Message(Message),
    Ending(u64, Index, Ending),
}

impl InboxItem {
    pub fn id(&self) -> u64 {
        match self {
            Self::Message(message) => message.id,
            Self::Ending(id, ..) => *id,
        }
    }

    /// For where it is never read as a message.
    pub fn lean(mut self) -> Self {
        if let Self::Ending(_, _, ending) = &mut self {
            ending.drop_long_output();
        }
        self
    }

    pub fn child(&self) -> Option<Index> {
        if let Self::Ending(_, child, _) = self { Some(*child) } else { None }
    }
}

impl Agent {
    pub fn id(&self) -> AgentId {
        self.id
    }

    pub fn parent(&self) -> Option<Index> {
        self.parent
    }

    pub fn status(&self) -> Status {
        self.status
    }

    pub fn reason(&self) -> Option<QueueReason> {
        self.reason
    }

    pub fn since(&self) -> Timestamp {
        self.since
    }

    pub fn runner(&self) -> Option<&Run> {
        self.run.as_deref()
    }

    /// How its last turn ended, unless it is at work again.
    pub fn ending(&self) -> Option<&Ending> {
        self.last.as_ref().filter(|_| !self.is_working())
    }

    #[cfg(test)]
    pub fn journal_length(&self) -> u64 {
        self.journal
    }

    pub fn key(&self) -> Option<&Text> {
        self.options.as_ref()?.key.as_ref()
    }

    pub fn priority(&self) -> i16 {
        self.options.as_ref().map_or(0, |options| options.priority)
    }

    pub fn labels(&self) -> Option<&Labels> {
        self.options.as_ref().map(|options| &options.labels).filter(|labels| !labels.is_empty())
    }

    /// Its turn has got further, so a crash no longer counts against it.
    pub(super) fn made_progress(&mut self) {
        if let Some(work) = &mut self.work {
            work.fruitless_resumes = 0;
            if let Some(lead) = &mut work.lead {
                lead.setbacks = None;
            }
        }
    }

    /// The numbers in its journal among which its notes and its conversation are, in order.
    pub(super) fn saved_stretches(&self) -> Vec<Range<u64>> {
        match &self.family {
            Some(family) if !family.shelves.is_empty() => family.saved.clone(),
            _ => Vec::from_iter(std::iter::once(1..self.journal + 1)),
        }
    }

    /// The last record of its journal is a note, or part of its conversation.
    pub(super) fn has_saved(&mut self) {
        /// To read past this many records costs less than another read does.
        const SHORT_GAP: u64 = 256;
        self.made_progress();
        let Some(family) = self.family.as_mut().filter(|family| !family.shelves.is_empty()) else { return };
        match family.saved.last_mut() {
            Some(last) if self.journal < last.end + SHORT_GAP => last.end = self.journal + 1,
            _ => family.saved.push(self.journal..self.journal + 1),
        }
    }

    pub fn new(id: AgentId, parent: Option<Index>, profile: u32) -> Self {
        Self {
            id,
            parent,
            profile,
            options: None,
            status: Status::Completed,
            reason: None,
            turn: TurnId(0),
            journal: 0,
            since: Timestamp::default(),
            mark: 0,
            inbox: VecDeque::new(),
            last: None,
            unreported: false,
            usage: None,
            work: None,
            run: None,
            family: None,
        }
    }

    pub fn name(&self) -> Option<&Text> {
        self.options.as_ref()?.name.as_ref()
    }

    pub fn is_replaced(&self) -> bool {
        self.options.as_ref().is_some_and(|options| options.is_replaced)
    }

    /// How its task stands, if it is at rest and no sibling has taken that over.
    pub fn outcome(&self) -> Option<Status> {
        if self.is_replaced() { None } else { self.ending().map(Ending::outcome) }
    }

    pub(super) fn unfinished(&self) -> Option<&Unfinished> {
        self.options.as_ref()?.unfinished.as_deref()
    }

    pub fn is_working(&self) -> bool {
        !self.status.is_terminal()
    }

    pub fn is_suspended(&self) -> bool {
        matches!(self.reason, Some(QueueReason::Children | QueueReason::Ask | QueueReason::Timer | QueueReason::Limit))
    }

    /// Whether it is suspended, and its next message or ending runs it again.
    pub fn wakes_on_mail(&self) -> bool {
        self.is_suspended() && !self.is_parked()
    }

    /// Its workspace is being made, or it waits for a limit.
    pub(super) fn is_deadline_held(&self) -> bool {
        let is_preparing = self.run.as_ref().is_some_and(|run| run.is_preparing);
        is_preparing || self.lead().is_some_and(|lead| lead.held_deadline_ms.is_some())
    }

    pub fn is_parked(&self) -> bool {
        self.lead().is_some_and(|lead| lead.is_parked)
    }

    /// The last thing that its open turn did.
    pub fn activity(&self) -> Option<&Text> {
        self.lead()?.did.as_ref()
    }

    pub(super) fn lead(&self) -> Option<&Lead> {
        self.work.as_ref()?.lead.as_deref()
    }

    /// `None` unless a turn is open.
    pub(super) fn lead_mut(&mut self) -> Option<&mut Lead> {
        Some(self.work.as_mut()?.lead.get_or_insert_default())
    }

    pub fn family_mut(&mut self) -> &mut Family {
        self.family.get_or_insert_default()
    }

    pub fn working_children(&self) -> usize {
        self.family.as_ref().map_or(0, |family| family.working.len())
    }

    pub fn unreported_children(&self) -> usize {
        self.family.as_ref().map_or(0, |family| family.unreported)
    }

    pub fn notices(&self) -> impl Iterator<Item = (u64, Index)> {
        self.family.iter().flat_map(|family| &family.notices).map(|(&id, &(child, _))| (id, child))
    }

    /// The id of the oldest unread message or ending.
    pub fn next_unread(&self) -> Option<u64> {
        self.inbox.front().map(Message::id).into_iter().chain(self.notices().next().map(|(id, ..)| id)).min()
    }

    /// Whether its turn is not over: something from below is unread, or is still to come.
    pub fn expects_more(&self) -> bool {
        self.working_children() > 0 || self.notices().next().is_some() || !self.inbox.iter().all(Message::is_from_above)
    }

    /// What the call with this receipt was given.
    pub fn given(&self, receipt: Option<u64>) -> Option<&[InboxItem]> {
        let receipts = &self.family.as_ref()?.receipts;
        receipts.iter().find(|&&(known, _)| Some(known) == receipt).map(|(_, item)| &item[..])
    }

    pub(super) fn ended_at(&self) -> Option<u64> {
        self.options.as_ref()?.ended_at
    }

    pub fn usage(&self) -> Usage {
        self.usage.as_deref().copied().unwrap_or_default()
    }
}
