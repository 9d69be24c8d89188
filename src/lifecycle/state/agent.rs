//! One agent's share of the tree's state. What only some agents need is boxed, to keep a million of them small.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    DurableWait, Family, InboxItem, Index, Location, OpenTurn, Past, Signal, TurnDetails, UnfinishedTurn, WorkspaceJob,
};
use crate::{
    AgentId, Labels, Source, Text, Timestamp, TurnId, Usage, WorkerId,
    json::is_default,
    lifecycle::values::{Check, Ending, Message, QueueReason, Status},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Agent {
    pub(in crate::lifecycle) id: AgentId,
    pub(in crate::lifecycle) parent: Option<Index>,
    /// The agent's place in the tree's `profiles`.
    pub(in crate::lifecycle) profile: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::lifecycle) extras: Option<Box<Extras>>,
    pub(in crate::lifecycle) status: Status,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::lifecycle) reason: Option<QueueReason>,
    pub(in crate::lifecycle) turn_id: TurnId,
    /// The number of the last record in the agent's journal.
    #[serde(rename = "journal")]
    pub(in crate::lifecycle) journal_length: u64,
    /// When the agent got its status.
    pub(in crate::lifecycle) since: Timestamp,
    /// The position of the record that set the status. It orders a queued agent in its queue. For an agent at rest, it
    /// is the id of the agent's ending in the parent's inbox.
    #[serde(rename = "position")]
    pub(in crate::lifecycle) status_position: u64,
    /// The unread messages, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::lifecycle) messages: VecDeque<Message>,
    #[serde(default, skip_serializing_if = "is_default", rename = "ending")]
    pub(in crate::lifecycle) last_ending: Option<Ending>,
    /// Whether `last_ending` is still in the parent's inbox.
    #[serde(default, skip_serializing_if = "is_default", rename = "unread")]
    pub(in crate::lifecycle) is_ending_unread: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::lifecycle) usage: Option<Box<Usage>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::lifecycle) open_turn: Option<Box<OpenTurn>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::lifecycle) run: Option<Box<Run>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::lifecycle) family: Option<Box<Family>>,
}

/// What a spawn may set, and whatever else few agents have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Extras {
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i16,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// The parent's group that the agent is in, until the agent's first ending.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    pub location: Option<Box<Location>>,
    /// The worker that runs the agent's turns, for as long as that worker lives.
    #[serde(skip_serializing_if = "is_default")]
    pub host: Option<WorkerId>,
    /// The id under which the tree's `last_endings` lists the agent.
    #[serde(skip_serializing_if = "is_default")]
    pub listed_ending: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub unfinished: Option<Box<UnfinishedTurn>>,
    /// The sibling that has taken over the agent's task.
    #[serde(skip_serializing_if = "is_default")]
    pub replaced_by: Option<AgentId>,
    #[serde(skip_serializing_if = "is_default")]
    pub order: Option<Box<Order>>,
    /// The latest result of the check in the agent's latest turn.
    #[serde(skip_serializing_if = "is_default")]
    pub check: Option<Box<Check>>,
    #[serde(skip_serializing_if = "is_default")]
    pub needs_no_budget: bool,
    /// The signals that no wait has taken, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub signals: Vec<Signal>,
    /// The traces of unread messages, oldest first. A turn belongs to the trace of the message that begins it.
    #[serde(skip_serializing_if = "is_default")]
    pub traces: VecDeque<MessageTrace>,
}

/// An agent's place among its siblings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    /// The siblings that must complete before the agent's first start.
    pub predecessors: Vec<AgentId>,
    pub has_started: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MessageTrace {
    pub message: u64,
    pub trace: Text,
}

/// One start of a runner. It outlasts its turn while the runner is being stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The position of the `Started` record.
    pub start: u64,
    pub turn: TurnId,
    pub worker: WorkerId,
    pub started: Timestamp,
    /// When the run's last record was written.
    pub seen: Timestamp,
    /// How long earlier runs of the turn had worked.
    pub worked_before_ms: u64,
    /// The time that was left until the turn's own deadline when the run started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deadline_at_start_ms: Option<u64>,
    /// `None` while the run is blocked in a wait, and has lent its slot.
    pub working_since: Option<Timestamp>,
    /// The agent's workspace is being made, which has a time limit of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_preparing: bool,
    /// The tree's budget was already spent when the run started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started_over_budget: bool,
    /// The agent's latest check is of this run's work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_checked: bool,
}

/// Who the agent is.
impl Agent {
    pub fn new(id: AgentId, parent: Option<Index>, profile: u32) -> Self {
        Self {
            id,
            parent,
            profile,
            extras: None,
            status: Status::Completed,
            reason: None,
            turn_id: TurnId(0),
            journal_length: 0,
            since: Timestamp::default(),
            status_position: 0,
            messages: VecDeque::new(),
            last_ending: None,
            is_ending_unread: false,
            usage: None,
            open_turn: None,
            run: None,
            family: None,
        }
    }

    pub fn id(&self) -> AgentId {
        self.id
    }

    pub fn parent(&self) -> Option<Index> {
        self.parent
    }

    pub fn name(&self) -> Option<&Text> {
        self.extras.as_ref()?.name.as_ref()
    }

    pub fn key(&self) -> Option<&Text> {
        self.extras.as_ref()?.key.as_ref()
    }

    pub fn priority(&self) -> i16 {
        self.extras.as_ref().map_or(0, |extras| extras.priority)
    }

    pub fn labels(&self) -> Option<&Labels> {
        let labels = &self.extras.as_ref()?.labels;
        if labels.is_empty() { None } else { Some(labels) }
    }

    pub fn usage(&self) -> Usage {
        self.usage.as_deref().copied().unwrap_or_default()
    }

    #[cfg(test)]
    pub fn journal_length(&self) -> u64 {
        self.journal_length
    }

    pub(in crate::lifecycle) fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }
}

/// How the agent stands.
impl Agent {
    pub fn status(&self) -> Status {
        self.status
    }

    pub fn reason(&self) -> Option<QueueReason> {
        self.reason
    }

    pub fn since(&self) -> Timestamp {
        self.since
    }

    /// Whether the agent is queued or running. Any other agent is *at rest*.
    pub fn is_working(&self) -> bool {
        !self.status.is_terminal()
    }

    /// Whether the agent is queued for something other than a slot or the pause before a retry.
    pub fn is_suspended(&self) -> bool {
        self.reason.is_some_and(QueueReason::is_suspension)
    }

    /// Whether the agent waits for its next start, and a spent budget is to fail it.
    ///
    /// A lead may still wake, since it may have nothing left to pay for. It loses that right once it has paid for more.
    pub(in crate::lifecycle) fn needs_budget_to_start(&self) -> bool {
        self.reason.is_some() && !self.is_suspended() && !self.wakes_for_free()
    }

    pub(in crate::lifecycle) fn wakes_for_free(&self) -> bool {
        self.needs_no_budget()
            || self.turn_details().is_some_and(|details| details.past.is_of_a_lead() && !details.has_overspent)
    }

    pub(in crate::lifecycle) fn needs_no_budget(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.needs_no_budget)
    }

    pub fn is_parked(&self) -> bool {
        self.turn_details().is_some_and(|details| details.is_parked)
    }

    /// Whether the agent's next message or ending runs it again.
    pub fn wakes_on_inbox(&self) -> bool {
        self.is_suspended() && !self.is_parked()
    }

    /// How the last turn ended, unless the agent is at work again.
    pub fn ending(&self) -> Option<&Ending> {
        if self.is_working() { None } else { self.last_ending.as_ref() }
    }

    pub fn is_replaced(&self) -> bool {
        self.replaced_by().is_some()
    }

    pub(in crate::lifecycle) fn replaced_by(&self) -> Option<AgentId> {
        self.extras.as_ref()?.replaced_by
    }

    pub fn check(&self) -> Option<&Check> {
        self.extras.as_ref()?.check.as_deref()
    }

    /// The check of the present run's work.
    pub(in crate::lifecycle) fn check_of_run(&self) -> Option<&Check> {
        if self.runner()?.is_checked { self.check() } else { None }
    }

    /// How the agent's task stands, if the agent is at rest and no sibling has taken the task over.
    pub fn outcome(&self) -> Option<Status> {
        if self.is_replaced() { None } else { self.ending().map(Ending::outcome) }
    }

    pub(in crate::lifecycle) fn unfinished_turn(&self) -> Option<&UnfinishedTurn> {
        self.extras.as_ref()?.unfinished.as_deref()
    }
}

/// The agent's place among its siblings.
impl Agent {
    fn order(&self) -> Option<&Order> {
        self.extras.as_ref()?.order.as_deref()
    }

    pub fn predecessors(&self) -> &[AgentId] {
        self.order().map(|order| order.predecessors.as_slice()).unwrap_or_default()
    }

    /// Whether the agent has predecessors, and may yet get a workspace that starts from theirs.
    pub(in crate::lifecycle) fn may_start_from_siblings(&self) -> bool {
        let has_workspace = self.location().is_some_and(|location| location.workspace.is_some());
        self.order().is_some() && !has_workspace
    }

    /// Whether the agent has predecessors, and its first start is still to come.
    pub(in crate::lifecycle) fn depends_on_siblings(&self) -> bool {
        self.order().is_some_and(|order| !order.has_started) && !self.status.is_final()
    }
}

/// The agent's open turn.
impl Agent {
    pub fn runner(&self) -> Option<&Run> {
        self.run.as_deref()
    }

    /// Whether the agent has a runner that has not lent its slot.
    pub(in crate::lifecycle) fn has_slot(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.working_since.is_some())
    }

    /// Whether the agent has a runner that is blocked while an ask of its own is open.
    pub(crate) fn waits_for_person(&self) -> bool {
        self.run.is_some() && !self.has_slot() && self.waits().iter().any(|wait| wait.ask.is_some())
    }

    /// The last thing that the open turn did.
    pub fn activity(&self) -> Option<&Text> {
        self.turn_details()?.last_activity.as_ref()
    }

    pub(in crate::lifecycle) fn turn_details(&self) -> Option<&TurnDetails> {
        self.open_turn.as_ref()?.details.as_deref()
    }

    pub(in crate::lifecycle) fn past(&self) -> Option<&Past> {
        Some(&self.turn_details()?.past)
    }

    /// The open turn's waits that have not ended, oldest first.
    pub(in crate::lifecycle) fn waits(&self) -> &[Arc<DurableWait>] {
        self.turn_details().map(|details| details.waits.as_slice()).unwrap_or_default()
    }

    pub(in crate::lifecycle) fn signals(&self) -> &[Signal] {
        self.extras.as_ref().map(|extras| extras.signals.as_slice()).unwrap_or_default()
    }

    /// `None` unless a turn is open.
    pub(in crate::lifecycle) fn turn_details_mut(&mut self) -> Option<&mut TurnDetails> {
        Some(self.open_turn.as_mut()?.details_mut())
    }

    /// Whether the open turn has read input that its runner has not yet returned from.
    pub(in crate::lifecycle) fn has_input(&self) -> bool {
        self.open_turn.as_ref().is_some_and(|turn| !turn.input.is_empty())
    }

    /// The deadline that a spawn, a send or the spec gave the open turn.
    pub(in crate::lifecycle) fn own_deadline(&self) -> Option<Timestamp> {
        self.open_turn.as_ref()?.deadline
    }

    pub(in crate::lifecycle) fn wake_at(&self) -> Option<Timestamp> {
        self.open_turn.as_ref()?.wake_at
    }

    /// No deadline runs while the agent's workspace is being made, or while the agent waits for a limit.
    pub(in crate::lifecycle) fn is_deadline_held(&self) -> bool {
        let is_preparing = self.run.as_ref().is_some_and(|run| run.is_preparing);
        is_preparing || self.turn_details().is_some_and(|details| details.held_deadline_ms.is_some())
    }

    /// The stretches of the agent's journal that have all its notes and its transcript, in order.
    pub(in crate::lifecycle) fn entry_stretches(&self) -> Vec<Range<u64>> {
        match &self.family {
            Some(family) if self.has_children() => family.entry_stretches.clone(),
            _ => {
                let whole_journal = 1..self.journal_length + 1;
                vec![whole_journal]
            }
        }
    }
}

/// The agent's children.
impl Agent {
    pub fn family(&self) -> Option<&Family> {
        self.family.as_deref()
    }

    pub(in crate::lifecycle) fn family_mut(&mut self) -> &mut Family {
        self.family.get_or_insert_default()
    }

    pub fn has_children(&self) -> bool {
        self.family().is_some_and(|family| !family.parts.is_empty())
    }

    pub(in crate::lifecycle) fn child_count(&self) -> usize {
        self.family().map_or(0, |family| family.children.counts().map(|(_, count)| count).sum())
    }

    pub fn working_child_count(&self) -> usize {
        self.family().map_or(0, |family| family.working.len())
    }

    /// The children that are queued or running, in spawn order.
    pub fn working_children(&self) -> impl DoubleEndedIterator<Item = Index> {
        self.family.iter().flat_map(|family| &family.working).copied()
    }

    /// Whether any descendant is neither closed nor detached.
    pub(in crate::lifecycle) fn has_open_descendants(&self) -> bool {
        let Some(family) = self.family() else { return false };
        family.descendants.counts().any(|(status, count)| count > 0 && !status.is_final())
    }
}

/// The agent's inbox.
impl Agent {
    /// The id and the child of each unread ending, oldest first.
    pub fn unread_endings(&self) -> impl Iterator<Item = (u64, Index)> {
        self.family.iter().flat_map(|family| &family.unread_endings).map(|(&id, unread)| (id, unread.child))
    }

    pub(in crate::lifecycle) fn oldest_unread_ending(&self) -> Option<u64> {
        self.family()?.unread_endings.keys().next().copied()
    }

    pub(in crate::lifecycle) fn has_unread_ending(&self, id: u64) -> bool {
        self.family().is_some_and(|family| family.unread_endings.contains_key(&id))
    }

    pub fn unread_message_ids(&self) -> impl Iterator<Item = u64> {
        self.messages.iter().map(Message::id)
    }

    /// The id of the oldest unread message or ending.
    pub fn oldest_unread(&self) -> Option<u64> {
        let message = self.messages.front().map(Message::id);
        [message, self.oldest_unread_ending()].into_iter().flatten().min()
    }

    /// What a run takes as its input. A failed check is dealt with before the follow-ups that came during the work.
    pub(in crate::lifecycle) fn next_input(&self) -> Option<u64> {
        if self.check().is_some()
            && let Some(notice) = self.messages.iter().find(|message| message.source == Source::Check)
        {
            return Some(notice.id);
        }
        self.oldest_unread()
    }

    /// Whether the agent is at rest, and its parent has not been given its last ending.
    pub(in crate::lifecycle) fn rests_with_unread_ending(&self) -> bool {
        self.is_ending_unread && !self.is_working()
    }

    /// Whether the agent's turn must stay open, because something from below is unread or is still to come.
    pub fn expects_more(&self) -> bool {
        let has_message_from_below = self.messages.iter().any(|message| !message.is_from_above());
        self.working_child_count() > 0 || self.oldest_unread_ending().is_some() || has_message_from_below
    }

    /// What an earlier call with this receipt was given.
    pub(in crate::lifecycle) fn delivered_under(&self, receipt: Option<u64>) -> Option<&[InboxItem]> {
        self.family()?.deliveries.under(receipt?)
    }

    pub(in crate::lifecycle) fn listed_ending(&self) -> Option<u64> {
        self.extras.as_ref()?.listed_ending
    }
}

/// Where the agent works.
impl Agent {
    pub fn host(&self) -> Option<WorkerId> {
        self.extras.as_ref()?.host
    }

    pub fn location(&self) -> Option<&Location> {
        self.extras.as_ref()?.location.as_deref()
    }

    pub(in crate::lifecycle) fn workspace_job(&self) -> Option<WorkspaceJob> {
        let location = self.location()?;
        if location.workspace.is_none() || self.run.is_some() || self.is_working() {
            None
        } else if self.status == Status::Closed && !location.is_put_away {
            Some(WorkspaceJob::Remove)
        } else if location.is_unsaved {
            Some(WorkspaceJob::Save)
        } else {
            None
        }
    }
}
