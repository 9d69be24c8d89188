//! The columns of the tables in `verb.rs` and `command.rs`.

use crate::{
    AgentId, Input, Limits, Spawn, Wait,
    lifecycle::{questions::SeenEndings, values::WaitTimeout},
};

/// Who may call a verb.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Callers {
    /// A turn, a host or an operator.
    Anyone,
    /// Anyone, and the decision must know which host calls, if several hosts share the root.
    AnyoneByName,
    /// A host or an operator.
    People,
    /// A live turn.
    Turn,
    /// A live turn, or a runner that is being stopped and still hands in its work.
    Runner,
}

/// Whether a call's answer can take a while, and what its turn does meanwhile.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Blocking {
    Never,
    /// The call never blocks, and its turn ends with it.
    EndsTurn,
    /// The turn lends its slot for at most this long.
    For(WaitTimeout),
    /// The turn lends its slot with no time limit, and its runner may be parked meanwhile.
    OrParks,
    /// The call only listens, with no time limit. The turn goes on working, and may be parked too.
    Listens,
}

impl Blocking {
    /// How long the call may block, if it blocks at all.
    pub fn timeout(self) -> Option<WaitTimeout> {
        match self {
            Self::Never | Self::EndsTurn => None,
            Self::For(timeout) => Some(timeout),
            Self::OrParks | Self::Listens => Some(WaitTimeout::Forever),
        }
    }

    pub fn lends_slot(self) -> bool {
        match self {
            Self::Never | Self::EndsTurn | Self::Listens => false,
            Self::For(timeout) => timeout != WaitTimeout::Millis(0),
            Self::OrParks => true,
        }
    }

    pub fn allows_parking(self) -> bool {
        matches!(self, Self::OrParks | Self::Listens)
    }
}

/// What must be loaded before a call is decided. Agents that are alive are always loaded, and the caller is one of them.
#[derive(Clone, Copy)]
pub(crate) enum Needs<'a> {
    Nothing,
    /// An agent that the runtime names, and that is known to exist.
    Agent(AgentId),
    /// The agent that the caller names. If there is no such agent, the children that the refusal suggests.
    Named(AgentId),
    /// That agent, and all that closing it would close.
    NamedAndOpenBelow(AgentId),
    /// That agent, and all that a retry of it may look at.
    NamedAndUnfinishedBelow(AgentId),
    /// All that closing the caller would close.
    OpenBelow,
    /// All that closing the members of the caller's groups would close, for the groups inside the loop of this name.
    OpenBelowGroupsInside(&'a str),
    /// All the caller's children.
    Children,
    /// The child of the caller's oldest unread ending.
    NextUnread,
    /// The children of all the caller's unread endings.
    AllUnread,
    /// The children whose endings this onlooker has not seen.
    Unseen(&'a SeenEndings),
    /// The children that this wait can select, for the caller or for an onlooker.
    Selected(&'a Wait, Option<&'a SeenEndings>),
    /// The keys of these spawns, and the children that they replace.
    Spawns(&'a [Spawn]),
    /// The receiver of this message, and its key.
    Receiver(AgentId, &'a Input),
    /// The receiver of this signal, and its key.
    Signalled {
        to: AgentId,
        name: &'a str,
        key: Option<&'a str>,
    },
    /// The key of this message from a person.
    PersonsKey(&'a Input),
    /// Whatever new limits may close or retry.
    Limits {
        named: &'a Limits,
        defaults: &'a Limits,
    },
}
