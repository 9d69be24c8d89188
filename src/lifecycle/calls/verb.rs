//! What a turn, a host or an operator can do, and the one table of what the core knows about each verb.
//!
//! A verb's decision is in `decide/`.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Blocking, Callers, Needs,
    saving::{FailedTry, Save, WaitRequest},
};
use crate::{
    Activity, AgentId, AskId, Input, LimitWait, Merged, Spawn, Text, TurnId, Usage, Wait, Workspace,
    lifecycle::{
        questions::SeenEndings,
        state::WorkerInfo,
        values::{Checkout, WaitTimeout},
    },
    spec::Pinned,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Verb {
    /// `types` has those of the caller's registered types that the requests name.
    Spawn {
        requests: Vec<Spawn>,
        types: Vec<Pinned>,
    },
    Send {
        to: AgentId,
        input: Input,
    },
    Cancel(AgentId),
    Close(AgentId),
    /// Records that the agent's work is merged, and closes the agent if it has had no turn since `turn`.
    CloseMerged {
        id: AgentId,
        turn: TurnId,
        merged: Box<Merged>,
    },
    /// Says what the caller must fetch from the store before a `Retry` of this agent.
    PlanRetry(AgentId),
    /// `tasks` has the first input of each agent that is to be replaced.
    Retry {
        id: AgentId,
        tasks: BTreeMap<AgentId, Text>,
    },
    List,
    Status(AgentId),

    Wait(Wait, Reading),
    /// Waits for one ending, or until no child is at work.
    NextEnding(Reading),
    /// Waits for one message or ending.
    Recv(WaitTimeout, Receipt),
    /// Takes all that is in the inbox.
    Take(Receipt),
    /// Takes the children's messages out of the inbox unread.
    DismissChildMessages,
    /// Waits until the inbox has something.
    AwaitArrival,
    /// Gives the group's endings from the one at `from` on, once it has had `needed` in all, or can have no more.
    ReadGroup {
        name: Text,
        from: usize,
        needed: usize,
    },
    /// Cancels the members that have not ended, and takes all the group's endings from the inbox.
    CancelGroup(Text),

    /// A person's message to the root.
    Tell(Input),
    /// Waits until the root is at rest, or needs somebody outside its tree.
    Settle(WaitTimeout),
    Asks,
    /// Waits for an open ask whose id is higher than this.
    NextAsk(u64),
    Answer(AskId, Value),
    /// Answers `false`, with a reason.
    Refuse(AskId, Text),
    /// Answers `true`, and adds the ask's rules to the tree.
    GrantAlways(AskId),

    /// Gives what the name stands for, which is a new wait unless something was saved under the name before. The answer
    /// to a wait without a name is a message.
    BeginWait {
        name: Option<Text>,
        request: Box<WaitRequest>,
    },
    /// Blocks until the wait of this name has ended.
    AwaitEnd(Text),
    DropWait(Text),
    Signal {
        to: AgentId,
        name: Text,
        value: Value,
        key: Option<Text>,
    },

    /// Gives what the name stands for, which is `what` unless something was saved under the name before.
    Save {
        name: Text,
        what: Save,
    },
    SaveFailure(Box<FailedTry>),
    /// The runner is about to return right after the failures of these names. If that suspends it, they are forgotten.
    ReturnAfter(Vec<Text>),
    Note(Text),
    Transcribe(Text),
    /// Says which stretches of the journal have the notes and the transcript.
    WhereSaved,

    Say(Text),
    Progress(Text),
    Emit(Vec<Activity>),
    Use(Usage),
    CheckBudget,
    /// Gives the status that a return would leave the turn in.
    StatusOnReturn,
    RecordCheck(Box<CheckRun>),
    Finish(Value),

    /// Ties the agent to a machine, and to a workspace if it is given one.
    Place {
        machine: Option<Text>,
        checkout: Option<Box<Checkout>>,
        workspace: Option<Box<Workspace>>,
    },
    /// The agent's workspace is ready.
    Prepared,
    /// Blocks until the caller abandons the call, which it does once it has a permit of this gate.
    WaitAtGate(GateWait),

    /// The verb, from a host that runs the turns of the agents which it spawns or sends to.
    FromHost(Arc<WorkerInfo>, Box<Verb>),
    /// A report, from inside the step or the round whose names begin with this text.
    InScope(Text, Box<Verb>),
    /// A spawn or a message, from the span that has this W3C `traceparent`.
    Traced(Text, Box<Verb>),
}

/// One row of the table in [`Verb::rules`].
pub(crate) struct VerbRules<'a> {
    pub callers: Callers,
    pub blocking: Blocking,
    pub needs: Needs<'a>,
}

impl Verb {
    /// The table of verbs. It has no catch-all row and no column has a default, so a new verb does not compile until
    /// all of this is said of it. Whether a verb is progress follows from the events that it records.
    #[inline]
    #[rustfmt::skip]
    pub fn rules(&self) -> VerbRules<'_> {
        use Blocking::*;
        use Callers::*;
        use WaitTimeout::Forever;

        let rules = |callers, blocking, needs| VerbRules { callers, blocking, needs };
        match self {
            // Children
            Self::Spawn { requests, .. } => rules(AnyoneByName, Never, Needs::Spawns(requests)),
            Self::Send { to, input } => rules(AnyoneByName, Never, Needs::Receiver(*to, input)),
            Self::Cancel(id) => rules(Anyone, Never, Needs::Named(*id)),
            Self::Close(id) => rules(Anyone, Never, Needs::NamedAndOpenBelow(*id)),
            Self::CloseMerged { id, .. } => rules(Anyone, Never, Needs::NamedAndOpenBelow(*id)),
            Self::PlanRetry(id) => rules(Anyone, Never, Needs::NamedAndUnfinishedBelow(*id)),
            Self::Retry { id, .. } => rules(AnyoneByName, Never, Needs::NamedAndUnfinishedBelow(*id)),
            Self::List => rules(Anyone, Never, Needs::Children),
            Self::Status(id) => rules(Anyone, Never, Needs::Named(*id)),

            // The inbox
            Self::Wait(wait, reading) => rules(AnyoneByName, For(wait.timeout), Needs::Selected(wait, reading.seen())),
            Self::NextEnding(Reading::Consuming(_)) => rules(Anyone, For(Forever), Needs::NextUnread),
            Self::NextEnding(Reading::LookingOn(seen)) => rules(Anyone, For(Forever), Needs::Unseen(seen)),
            Self::Recv(timeout, _) => rules(Anyone, For(*timeout), Needs::NextUnread),
            Self::Take(_) => rules(Turn, Never, Needs::AllUnread),
            Self::DismissChildMessages => rules(Turn, Never, Needs::Nothing),
            Self::AwaitArrival => rules(Turn, Listens, Needs::Nothing),
            Self::ReadGroup { .. } => rules(Turn, For(Forever), Needs::Nothing),
            Self::CancelGroup(_) => rules(Turn, Never, Needs::Nothing),

            // People
            Self::Tell(input) => rules(People, Never, Needs::PersonsKey(input)),
            Self::Settle(timeout) => rules(People, For(*timeout), Needs::Nothing),
            Self::Asks => rules(Anyone, Never, Needs::Nothing),
            Self::NextAsk(_) => rules(People, For(Forever), Needs::Nothing),
            Self::Answer(..) => rules(People, Never, Needs::Nothing),
            Self::GrantAlways(_) => rules(People, Never, Needs::Nothing),
            Self::Refuse(..) => rules(People, Never, Needs::Nothing),

            // Durable waits
            Self::BeginWait { .. } => rules(Turn, Never, Needs::Nothing),
            Self::AwaitEnd(_) => rules(Turn, OrParks, Needs::Nothing),
            Self::DropWait(_) => rules(Turn, Never, Needs::Nothing),
            Self::Signal { to, name, key, .. } => {
                rules(Anyone, Never, Needs::Signalled { to: *to, name, key: key.as_deref() })
            }

            // What a turn saves
            Self::Save { what: Save::Step { .. }, .. } => rules(Turn, Never, Needs::Nothing),
            Self::Save { what: Save::Round { .. }, name } => rules(Turn, Never, Needs::OpenBelowGroupsInside(name)),
            Self::SaveFailure(_) => rules(Turn, Never, Needs::Nothing),
            Self::ReturnAfter(_) => rules(Turn, Never, Needs::Nothing),
            Self::Note(_) => rules(Turn, Never, Needs::Nothing),
            Self::Transcribe(_) => rules(Turn, Never, Needs::Nothing),
            Self::WhereSaved => rules(Turn, Never, Needs::Nothing),

            // What a turn reports
            Self::Say(_) => rules(Turn, Never, Needs::Nothing),
            Self::Progress(_) => rules(Turn, Never, Needs::Nothing),
            Self::Emit(_) => rules(Turn, Never, Needs::Nothing),
            Self::Use(_) => rules(Runner, Never, Needs::Nothing),
            Self::CheckBudget => rules(Turn, Never, Needs::Nothing),
            Self::StatusOnReturn => rules(Turn, Never, Needs::Nothing),
            Self::RecordCheck(_) => rules(Turn, Never, Needs::Nothing),
            // A host can call the tool `finish`, and the decision tells it why a root cannot finish.
            Self::Finish(_) => rules(Anyone, EndsTurn, Needs::OpenBelow),

            // Where and when a turn works
            Self::Place { .. } => rules(Turn, Never, Needs::Nothing),
            Self::Prepared => rules(Turn, Never, Needs::Nothing),
            Self::WaitAtGate(_) => rules(Turn, OrParks, Needs::Nothing),

            Self::FromHost(_, verb) | Self::InScope(_, verb) | Self::Traced(_, verb) => verb.rules(),
        }
    }

    /// Whether a turn lends its slot for this call.
    pub fn may_block(&self) -> bool {
        self.rules().blocking.lends_slot()
    }

    /// Whether a host that shares its root must send this verb as [`FromHost`](Self::FromHost).
    pub fn names_its_host(&self) -> bool {
        self.rules().callers == Callers::AnyoneByName
    }

    /// Whether the verb records something that a person reads among the turn's activity.
    pub fn is_part_of_activity(&self) -> bool {
        match self {
            Self::FromHost(_, verb) | Self::InScope(_, verb) | Self::Traced(_, verb) => verb.is_part_of_activity(),
            Self::Say(_) | Self::Progress(_) | Self::Transcribe(_) | Self::BeginWait { .. } => true,
            Self::Spawn { .. } | Self::Save { .. } | Self::SaveFailure(_) => true,
            _ => false,
        }
    }

    /// Shortens the verb's timeout, for a try after an outage. Does nothing to a verb that has no timeout.
    pub fn set_timeout(&mut self, millis: u64) {
        if let Self::Wait(Wait { timeout, .. }, _) | Self::Recv(timeout, _) | Self::Settle(timeout) = self {
            *timeout = WaitTimeout::Millis(millis);
        }
    }

    /// Makes a verb that reads endings only look on, from this cursor.
    pub fn look_on(&mut self, seen: SeenEndings) {
        if let Self::Wait(_, reading) | Self::NextEnding(reading) = self {
            *reading = Reading::LookingOn(seen);
        }
    }

    /// The place for the verb's receipt, if a plain repeat of the verb would be given something else.
    pub fn receipt_mut(&mut self) -> Option<&mut Receipt> {
        match self {
            Self::Wait(wait, Reading::Consuming(receipt)) if wait.takes_unread_endings() => Some(receipt),
            Self::NextEnding(Reading::Consuming(receipt)) | Self::Recv(_, receipt) | Self::Take(receipt) => {
                Some(receipt)
            }
            _ => None,
        }
    }
}

/// Names a call that takes items from an inbox. A later call with the same receipt is given the same items again.
pub(crate) type Receipt = Option<u64>;

/// Which cursor a call reads endings by.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Reading {
    /// The caller's inbox is the cursor: an ending that is read leaves it.
    Consuming(Receipt),
    /// The inbox is somebody else's, so the caller brings a cursor of its own.
    LookingOn(SeenEndings),
}

impl Reading {
    /// A read of the inbox that has no receipt yet.
    pub const INBOX: Self = Self::Consuming(None);

    pub fn receipt(&self) -> Receipt {
        match self {
            Self::Consuming(receipt) => *receipt,
            Self::LookingOn(_) => None,
        }
    }

    fn seen(&self) -> Option<&SeenEndings> {
        match self {
            Self::Consuming(_) => None,
            Self::LookingOn(seen) => Some(seen),
        }
    }
}

/// A runner's wait for a permit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GateWait {
    pub gate: Text,
    /// Set if the gate is closed for a rate or usage limit.
    pub limit: Option<Box<LimitWait>>,
}

/// One run of an agent's check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CheckRun {
    pub passed: bool,
    pub commit: Option<String>,
    pub output: Text,
}
