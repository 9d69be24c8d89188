//! All that the core knows of an event, apart from its effect on the state, which is in `apply/`.

use super::Event;
use crate::{
    AgentId, Limits, Text,
    lifecycle::values::{Activity, Ending, QueueReason, Status},
};

/// One row of the table in [`Event::rules`].
pub(crate) struct EventRules<'a> {
    pub status: StatusChange<'a>,
    pub doing: Doing,
    pub tells: Tells,
    pub row: Row,
    pub needs: EventNeeds<'a>,
    content: Content<'a>,
}

/// What an event does to its agent's status.
#[derive(Clone, Copy)]
pub(crate) enum StatusChange<'a> {
    Keeps,
    /// Creates the root, as `completed`.
    Opens,
    /// Creates a child, queued for a slot.
    Spawns,
    /// Queues for a slot an agent that is at rest, or that was queued for another reason.
    Wakes,
    Starts,
    /// Queues an agent that was running.
    Queues(QueueReason),
    /// Changes what a queued agent waits for.
    Requeues(QueueReason),
    /// Opens an unfinished turn again, queued for a slot.
    Reopens,
    Ends(&'a Ending),
    Closes(Option<&'a Ending>),
}

/// Whose doing an event is, and whether it is progress. After progress, earlier crashes no longer count against
/// `max_resumes`. That goes for the agent and for those above it, unless the kind says otherwise.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Doing {
    /// The agent's turn has got further.
    Progress,
    /// A lead has begun a wait, or has saved a value inside a step that may yet fail. This progress also renews the turn's
    /// default deadline.
    Advance,
    /// A lead has saved a value that no later run makes again. This progress renews the turn's default deadline, and its
    /// count of retries too.
    Milestone,
    /// The turn of the agent's parent has got further.
    ParentsProgress,
    /// A lead has parked, which is progress for itself alone: a blocked lead parks again in each new process, with nothing
    /// done for those above it.
    Pause,
    /// The agent's turn has come to an end of its own, which is progress for those above it alone.
    Finish,
    /// The event is about the agent's own work, so it shows that the runner is not silent.
    Own,
    /// Somebody else did it to the agent.
    Others,
}

/// Whom an event concerns, beyond those who hear of every change of status.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tells {
    Nobody,
    /// The event is a message to its agent.
    Inbox,
    /// The event is a message to its agent, and belongs in the journal of the parent who sent it too.
    InboxAndSender,
    /// The event brings something that a durable wait of its agent may take.
    Waits,
    /// The event may end a wait of the agent's parent.
    Parent,
    /// The event may end a wait of the root.
    Root,
}

/// Whether an event changes what its agent's status row shows, apart from the status.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Row {
    Same,
    Changed,
}

/// What must be loaded before an event is applied. An agent comes with its ancestors.
#[derive(Clone, Copy)]
pub(crate) enum EventNeeds<'a> {
    Agent,
    AgentAndSiblings(&'a [AgentId]),
    /// The agent does not exist yet.
    Parent,
    AgentAndChildren,
    /// The agent, and the children whose endings are among these items of its inbox.
    Endings(&'a [u64]),
    /// Whatever these new limits may close.
    Limits(&'a Limits),
}

/// The part of an event whose size varies. It counts towards the next snapshot, so any text of a user's belongs here.
#[derive(Clone, Copy)]
enum Content<'a> {
    Small,
    Text(&'a str),
    /// The output of the agent's last ending.
    Output(Option<&'a Text>),
    /// The ids of items that leave the inbox.
    Items(&'a [u64]),
    Pieces(&'a [Activity]),
}

impl Event {
    /// What a record is taken to weigh, apart from its text.
    pub(crate) const BYTES: u64 = 200;

    /// The table of events. It has no catch-all row and no column has a default, so a new event does not compile
    /// until all of this is said of it.
    #[inline]
    #[rustfmt::skip]
    pub(in crate::lifecycle) fn rules(&self) -> EventRules<'_> {
        use self::{Content::*, Doing::*, EventNeeds as Needs, Row::*, StatusChange::*, Tells::*};
        use QueueReason::{After, Retry, Slot};

        let rules = |status, doing, tells, row, needs, content| EventRules { status, doing, tells, row, needs, content };
        match self {
            // The tree
            Self::Opened { .. } => rules(Opens, Own, Nobody, Same, Needs::Agent, Small),
            Self::Configured { limits } => rules(Keeps, Others, Nobody, Same, Needs::Limits(limits), Small),
            Self::Labelled { .. } => rules(Keeps, Others, Nobody, Changed, Needs::Agent, Small),
            Self::Upgraded { .. } => rules(Keeps, Others, Nobody, Same, Needs::Agent, Small),
            Self::Pinned { .. } => rules(Keeps, Own, Nobody, Same, Needs::Agent, Small),
            Self::Scoped {} => rules(Keeps, Others, Nobody, Same, Needs::Agent, Small),
            Self::Fenced { .. } => rules(Keeps, Others, Nobody, Same, Needs::Agent, Small),

            // An agent's status
            Self::Spawned { input, .. } => rules(Spawns, ParentsProgress, Nobody, Same, Needs::Parent, Text(input)),
            Self::Queued {} => rules(Wakes, Own, Nobody, Same, Needs::Agent, Small),
            Self::Started { .. } => rules(Starts, Own, Nobody, Same, Needs::Agent, Small),
            Self::Suspended { reason, output } => {
                rules(Queues(*reason), Progress, Nobody, Same, Needs::Agent, Text(output))
            }
            Self::Parked { reason, .. } => rules(Queues(*reason), Pause, Nobody, Same, Needs::Agent, Small),
            Self::Retrying { .. } => rules(Queues(Retry), Own, Nobody, Same, Needs::Agent, Small),
            Self::Interrupted { .. } => rules(Queues(Slot), Own, Nobody, Same, Needs::Agent, Small),
            Self::Ended { ending, .. } => {
                let doing = if matches!(ending.outcome, Status::Completed | Status::Failed) { Finish } else { Own };
                rules(Ends(ending), doing, Nobody, Same, Needs::Agent, Output(ending.output.as_ref()))
            }
            Self::Closed { ending } => {
                let output = ending.as_ref().and_then(|ending| ending.output.as_ref());
                rules(Closes(ending.as_ref()), Own, Nobody, Same, Needs::Agent, Output(output))
            }

            // The order of siblings
            Self::Ordered { after } => rules(Keeps, Others, Nobody, Same, Needs::AgentAndSiblings(after), Small),
            Self::Deferred {} => rules(Requeues(After), Others, Nobody, Same, Needs::Agent, Small),

            // Checks
            Self::Checked { check } => rules(Keeps, Own, Nobody, Same, Needs::Agent, Text(&check.output)),
            Self::SentBack { text } => rules(Keeps, Own, Inbox, Same, Needs::Agent, Text(text)),

            // A retry
            Self::Retried {} => rules(Reopens, Own, Nobody, Same, Needs::AgentAndChildren, Small),
            Self::Resuspended { reason } => rules(Requeues(*reason), Own, Nobody, Same, Needs::Agent, Small),
            Self::Withdrawn { messages } => rules(Keeps, Own, Nobody, Same, Needs::Endings(messages), Small),
            Self::Replaced { .. } => rules(Keeps, Own, Nobody, Changed, Needs::Agent, Small),

            // The inbox
            Self::Sent { text, .. } => rules(Keeps, Others, InboxAndSender, Same, Needs::Agent, Text(text)),
            Self::Received { text, .. } => rules(Keeps, Others, Inbox, Same, Needs::Agent, Text(text)),
            Self::Took { messages, .. } => rules(Keeps, Own, Nobody, Same, Needs::Agent, Items(messages)),
            Self::Delivered { messages, .. } => {
                rules(Keeps, Own, Nobody, Same, Needs::Endings(messages), Items(messages))
            }

            // Durable waits
            Self::Asked { name: Some(_), in_place: false, ask, .. } => {
                rules(Keeps, Advance, Root, Changed, Needs::Agent, Text(ask.prompt()))
            }
            Self::Asked { ask, .. } => rules(Keeps, Own, Root, Changed, Needs::Agent, Text(ask.prompt())),
            Self::TimerSet { .. } => rules(Keeps, Advance, Nobody, Same, Needs::Agent, Small),
            Self::Awaited { .. } => rules(Keeps, Advance, Nobody, Changed, Needs::Agent, Small),
            Self::Answered { .. } => rules(Keeps, Own, Inbox, Changed, Needs::Agent, Small),
            Self::Resolved { .. } => rules(Keeps, Own, Nobody, Changed, Needs::Agent, Small),
            Self::Woken { .. } => rules(Keeps, Own, Nobody, Changed, Needs::Agent, Small),
            Self::Granted { .. } => rules(Keeps, Others, Nobody, Same, Needs::Agent, Small),
            Self::Dropped { .. } => rules(Keeps, Own, Waits, Changed, Needs::Agent, Small),
            Self::Signalled { json, .. } => rules(Keeps, Others, Waits, Same, Needs::Agent, Text(json)),

            // What a turn saves
            Self::Noted { json } => rules(Keeps, Progress, Nobody, Same, Needs::Agent, Text(json)),
            Self::Transcribed { json } => rules(Keeps, Progress, Nobody, Same, Needs::Agent, Text(json)),
            Self::Stepped { json, in_step: true, .. } | Self::Repeated { json, in_step: true, .. } => {
                rules(Keeps, Advance, Nobody, Changed, Needs::Agent, Text(json))
            }
            Self::Stepped { json, .. } => rules(Keeps, Milestone, Nobody, Changed, Needs::Agent, Text(json)),
            Self::StepFailed { failure, .. } => rules(Keeps, Own, Waits, Changed, Needs::Agent, Text(&failure.error)),
            Self::Forgotten { .. } => rules(Keeps, Own, Nobody, Same, Needs::Agent, Small),
            Self::Repeated { json, .. } => rules(Keeps, Milestone, Nobody, Changed, Needs::Agent, Text(json)),

            // What a turn reports
            Self::Said { text, .. } => rules(Keeps, Own, Nobody, Same, Needs::Agent, Text(text)),
            Self::Progressed { .. } => rules(Keeps, Own, Nobody, Changed, Needs::Agent, Small),
            Self::Acted { pieces } => rules(Keeps, Own, Nobody, Changed, Needs::Agent, Pieces(pieces)),
            Self::Used { .. } => rules(Keeps, Own, Nobody, Changed, Needs::Agent, Small),

            // A run's slot and clock
            Self::Blocked {} => rules(Keeps, Own, Nobody, Same, Needs::Agent, Small),
            Self::Unblocked {} => rules(Keeps, Own, Nobody, Same, Needs::Agent, Small),
            Self::AtGate { .. } => rules(Keeps, Own, Nobody, Changed, Needs::Agent, Small),
            Self::Stalled { .. } => rules(Keeps, Others, Nobody, Same, Needs::Agent, Small),
            Self::Stopped { .. } => rules(Keeps, Own, Parent, Same, Needs::Agent, Small),

            // Where an agent works
            Self::Hosted { .. } => rules(Keeps, Others, Parent, Same, Needs::Agent, Small),
            Self::Placed { .. } => rules(Keeps, Own, Nobody, Changed, Needs::Agent, Small),
            Self::Prepared {} => rules(Keeps, Own, Nobody, Same, Needs::Agent, Small),
            Self::Merged { .. } => rules(Keeps, Others, Nobody, Changed, Needs::Agent, Small),
            Self::Left { output, .. } => rules(Keeps, Own, Parent, Changed, Needs::Agent, Output(output.as_ref())),
        }
    }

    /// The status in which the event leaves its agent, if it sets one.
    pub fn status(&self) -> Option<Status> {
        self.rules().status.new_status()
    }

    /// What the agent waits for, if the event leaves it queued.
    pub fn queue_reason(&self) -> Option<QueueReason> {
        self.rules().status.queue_reason()
    }

    /// The ending, if the event ends a turn.
    pub fn ending(&self) -> Option<&Ending> {
        self.rules().status.ending()
    }

    /// The output that the event gives its agent's last ending.
    pub(crate) fn output(&self) -> Option<&Text> {
        if let Content::Output(output) = self.rules().content { output } else { None }
    }

    /// Whether the event also belongs to the parent's journal.
    pub(crate) fn concerns_parent(&self) -> bool {
        self.rules().concerns_parent()
    }
}

impl EventRules<'_> {
    pub fn concerns_parent(&self) -> bool {
        self.status.new_status().is_some() || self.tells == Tells::InboxAndSender
    }

    pub fn is_message(&self) -> bool {
        matches!(self.tells, Tells::Inbox | Tells::InboxAndSender)
    }

    /// Roughly how many bytes the event's record takes, or frees. These add up to say when a snapshot is due.
    pub fn bytes(&self) -> u64 {
        match self.content {
            Content::Small | Content::Output(None) => Event::BYTES,
            Content::Text(text) => Event::BYTES + text.len() as u64,
            Content::Output(Some(output)) => Event::BYTES + output.len() as u64,
            // Each item may be the last thing that keeps an agent in memory.
            Content::Items(ids) => Event::BYTES * ids.len().max(1) as u64,
            Content::Pieces(pieces) => Event::BYTES + pieces.iter().map(|piece| piece.bytes() as u64).sum::<u64>(),
        }
    }
}

impl Doing {
    pub fn is_progress_for_those_above(self) -> bool {
        match self {
            Self::Progress | Self::Advance | Self::Milestone | Self::ParentsProgress | Self::Finish => true,
            Self::Pause | Self::Own | Self::Others => false,
        }
    }
}

impl<'a> StatusChange<'a> {
    pub fn new_status(self) -> Option<Status> {
        match self {
            Self::Keeps => None,
            Self::Opens => Some(Status::Completed),
            Self::Spawns | Self::Wakes | Self::Queues(_) | Self::Requeues(_) | Self::Reopens => Some(Status::Queued),
            Self::Starts => Some(Status::Running),
            Self::Ends(ending) => Some(ending.outcome),
            Self::Closes(_) => Some(Status::Closed),
        }
    }

    pub fn queue_reason(self) -> Option<QueueReason> {
        match self {
            Self::Spawns | Self::Wakes | Self::Reopens => Some(QueueReason::Slot),
            Self::Queues(reason) | Self::Requeues(reason) => Some(reason),
            Self::Keeps | Self::Opens | Self::Starts | Self::Ends(_) | Self::Closes(_) => None,
        }
    }

    pub fn ending(self) -> Option<&'a Ending> {
        match self {
            Self::Ends(ending) => Some(ending),
            Self::Closes(ending) => ending,
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AskId, ToolState};

    #[test]
    fn a_record_weighs_200_bytes_and_its_text_or_200_for_each_item_that_it_frees() {
        let bytes = |event: Event| event.rules().bytes();
        assert_eq!(bytes(Event::Queued {}), 200);
        assert_eq!(bytes(Event::Said { text: "hello".into(), scope: None }), 205);
        assert_eq!(bytes(Event::Took { messages: Vec::new(), receipt: None }), 200);
        assert_eq!(bytes(Event::Took { messages: vec![1, 2, 3], receipt: None }), 600);
        let pieces = vec!["abc".into(), Activity::tool("grep", ToolState::Started), Activity::Skipped { bytes: 99 }];
        assert_eq!(bytes(Event::Acted { pieces }), 207);
    }

    #[test]
    fn a_parents_journal_has_changes_of_status_and_the_parents_own_messages() {
        let kind = |event: Event| (event.rules().is_message(), event.concerns_parent());
        assert_eq!(kind(Event::Sent { text: "hi".into(), key: None, timeout_ms: None, trace: None }), (true, true));
        assert_eq!(kind(Event::Received { text: "hi".into(), from: None, key: None, trace: None }), (true, false));
        assert_eq!(kind(Event::Answered { ask: AskId(1), json: "true".into(), why: None }), (true, false));
        assert_eq!(kind(Event::Queued {}), (false, true));
        assert_eq!(kind(Event::Said { text: "hi".into(), scope: None }), (false, false));
    }

    #[test]
    fn a_report_changes_an_agents_row_and_a_note_does_not() {
        assert!(Event::Progressed { text: "busy".into(), scope: None }.rules().row == Row::Changed);
        assert!(Event::Noted { json: "1".into() }.rules().row == Row::Same);
    }

    #[test]
    fn only_an_ending_or_what_a_runner_left_has_an_output() {
        let json = r#"{"turn_id": 1, "outcome": "cancelled", "stop_reason": "closed", "output": "half"}"#;
        let ending: Ending = serde_json::from_str(json).unwrap();
        let closed = Event::Closed { ending: Some(ending.clone()) };
        assert_eq!((closed.status(), closed.ending()), (Some(Status::Closed), Some(&ending)));
        let left = Event::Left { output: Some("half".into()), stderr: None, workspace: None, put_away: false };
        for event in [closed, left, Event::Ended { ending, stopping: false }] {
            assert_eq!(event.output(), Some(&"half".into()));
        }
        let suspended = Event::Suspended { reason: QueueReason::Ask, output: "half".into() };
        assert_eq!((suspended.output(), suspended.queue_reason()), (None, Some(QueueReason::Ask)));
    }
}
