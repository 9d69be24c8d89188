//! One blocked call: who waits, and for what.

use crate::{
    Text, Timestamp, WorkerId,
    id::RunId,
    lifecycle::{
        calls::{GateWait, Reading, Receipt},
        questions::SeenEndings,
        state::Index,
    },
};

#[derive(Debug)]
pub(crate) struct Waiter {
    /// The agent in whose name the call was made.
    pub agent: Index,
    pub reader: Reader,
    pub goal: Goal,
    pub receipt: Receipt,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    /// Set once the goal is met: the children whose output or files were then still to come.
    pub late_children: Option<Vec<Index>>,
}

/// Who waits. That says which endings the call has yet to see, as `decide/readers.rs` works out.
#[derive(Debug)]
pub(crate) enum Reader {
    /// A turn, which reads its agent's inbox.
    Turn(RunId),
    /// Host code or an operator, which reads the root's inbox.
    Host,
    /// One of several hosts, which reads its own share of the root's inbox.
    SharingHost(WorkerId),
    /// A host of a root that has a runner, which reads by a cursor of its own.
    Onlooker(SeenEndings),
}

#[derive(Debug)]
pub(crate) enum Goal {
    Children(ChildrenGoal),
    /// The next message or ending.
    Message,
    /// The next ending.
    Ending,
    /// The root is at rest, or needs somebody outside its tree.
    Settled,
    /// An open ask whose id is higher than this.
    AskAfter(u64),
    /// The end of the durable wait of this name.
    EndOfWait(Text),
    /// Anything in the inbox. This is the only goal for which a turn does not lend its slot.
    Arrival,
    /// Never met. The caller abandons the call.
    Gate(GateWait),
    /// `needed` endings of the group. Those from `from` on are given.
    Group {
        name: Text,
        from: usize,
        needed: usize,
    },
}

/// The goal of a [`Wait`](crate::Wait).
#[derive(Debug)]
pub(crate) struct ChildrenGoal {
    pub which: Which,
    /// The key under which the delivery is remembered for later attempts.
    pub key: Option<Text>,
    /// A new message cuts the wait short.
    pub heeds_messages: bool,
    /// An open ask below, with a higher id than this, cuts the wait short.
    pub heeds_asks_after: Option<u64>,
    pub tells_novelty: bool,
    pub only_ended: bool,
}

#[derive(Debug)]
pub(crate) enum Which {
    All,
    /// This many endings that the reader has not seen.
    Unseen(usize),
    /// `needed` of these children, which are in spawn order. `ended` of them are at rest.
    Chosen {
        children: Vec<Index>,
        needed: usize,
        ended: usize,
    },
}

impl Waiter {
    /// The same call, reading endings by this cursor.
    pub fn reading_by(self, reading: Reading) -> Self {
        match reading {
            Reading::Consuming(receipt) => Self { receipt, ..self },
            Reading::LookingOn(seen) => Self { reader: Reader::Onlooker(seen), ..self },
        }
    }

    /// The run that is blocked, unless host code is.
    pub fn run_id(&self) -> Option<RunId> {
        if let Reader::Turn(run) = self.reader { Some(run) } else { None }
    }

    pub fn sharing_host(&self) -> Option<WorkerId> {
        if let Reader::SharingHost(host) = self.reader { Some(host) } else { None }
    }

    pub fn lends_slot(&self) -> bool {
        self.run_id().is_some() && !matches!(self.goal, Goal::Arrival)
    }

    /// The children that the call names, in spawn order, if it names any.
    pub fn chosen_children(&self) -> Option<&[Index]> {
        match &self.goal {
            Goal::Children(ChildrenGoal { which: Which::Chosen { children, .. }, .. }) => Some(children),
            _ => None,
        }
    }

    /// Whether the call can select this child of its agent.
    pub fn may_select(&self, child: Index) -> bool {
        self.chosen_children().is_none_or(|children| children.binary_search(&child).is_ok())
    }
}
