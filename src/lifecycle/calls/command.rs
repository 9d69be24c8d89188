//! What `decide` takes: a verb on somebody's behalf, or news from the runtime.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Blocking, Exit, LateResults, Needs, RunClock, Verb};
use crate::{AgentId, Labels, Limits, Text, WorkerId, id::RunId, lifecycle::state::WorkerInfo, spec::Pinned};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Act(Caller, Verb),
    /// Creates the root if it is new, and sets the tree's limits.
    Open(Box<Open>),
    /// Deals with the turns of workers that are gone.
    Recover {
        dead: Vec<WorkerId>,
        crashed: bool,
        detach_queued: bool,
    },
    /// Fires the timers that are due.
    Tick,
    /// Only starts what can start, as every command does.
    Schedule,
    /// Has this worker try the agents that another worker's code has blocked, and then starts what can start.
    TryOtherCode(Arc<WorkerInfo>),
    /// Another worker offers to run this many turns.
    Offer {
        worker_info: Arc<WorkerInfo>,
        count: usize,
    },
    /// A runner is gone.
    Exit {
        run: RunId,
        exit: Exit,
        clock: Option<RunClock>,
    },
    /// What a runner left, just ahead of its exit, or what came of a workspace's job.
    HandIn(Box<LateResults>),
    /// The answer to an `Effect::CheckDeadline`: the runner is still there, and has worked this long.
    Overdue {
        run: RunId,
        worked_ms: u64,
    },
    /// Voids this worker's forwarded calls with a lower token.
    Fence {
        worker: WorkerId,
        token: u64,
    },
    /// Nobody awaits the blocked call with this id any more.
    Abandon(u64),
}

/// On whose behalf a verb is carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Caller {
    /// Host code, as the root.
    Host,
    /// A turn, as its agent.
    Turn(RunId),
    /// An operator, who may name any agent of the tree.
    Operator,
}

/// One row of the table in [`Command::rules`].
pub(crate) struct CommandRules<'a> {
    /// A turn's call is kept until it is answered, however long the store is away.
    pub is_from_a_turn: bool,
    pub blocking: Blocking,
    pub needs: Needs<'a>,
}

impl Command {
    /// The table of commands. Like the table of verbs, it has no catch-all row.
    #[inline]
    pub fn rules(&self) -> CommandRules<'_> {
        let of_a_turn = |blocking, needs| CommandRules { is_from_a_turn: true, blocking, needs };
        let of_a_process = |blocking, needs| CommandRules { is_from_a_turn: false, blocking, needs };
        match self {
            Self::Act(caller, verb) => {
                let rules = verb.rules();
                match caller {
                    Caller::Turn(_) => of_a_turn(rules.blocking, rules.needs),
                    Caller::Host | Caller::Operator => of_a_process(rules.blocking, rules.needs),
                }
            }
            Self::Open(open) => {
                of_a_process(Blocking::Never, Needs::Limits { named: &open.limits, defaults: &open.default_limits })
            }
            Self::Recover { .. } => of_a_process(Blocking::Never, Needs::Nothing),
            Self::Tick => of_a_process(Blocking::Never, Needs::Nothing),
            Self::Schedule => of_a_process(Blocking::Never, Needs::Nothing),
            Self::TryOtherCode(_) => of_a_process(Blocking::Never, Needs::Nothing),
            Self::Offer { .. } => of_a_process(Blocking::Never, Needs::Nothing),
            Self::Exit { .. } => of_a_turn(Blocking::EndsTurn, Needs::Nothing),
            Self::HandIn(results) => of_a_turn(Blocking::EndsTurn, Needs::Agent(results.agent)),
            Self::Overdue { .. } => of_a_turn(Blocking::Never, Needs::Nothing),
            Self::Fence { .. } => of_a_process(Blocking::Never, Needs::Nothing),
            Self::Abandon(_) => of_a_process(Blocking::Never, Needs::Nothing),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Open {
    pub root: AgentId,
    pub name: Text,
    /// The root's spec, if the root has a runner.
    pub pinned: Option<Pinned>,
    /// The limits that the opener names. The others stay as they are stored.
    pub limits: Limits,
    /// For the limits that are neither stored nor named.
    pub default_limits: Limits,
    pub detach_queued: bool,
    /// The labels that the opener names. The others stay as they are stored.
    pub labels: Labels,
    /// Whether a stored root takes `pinned` as its new spec.
    pub upgrade: bool,
    /// The opener, whose code may fit the agents that are blocked.
    pub opener: Option<Arc<WorkerInfo>>,
}

#[cfg(test)]
impl Open {
    pub fn new(root: AgentId, name: Text) -> Self {
        Self {
            root,
            name,
            pinned: None,
            limits: Limits::new(),
            default_limits: Limits::new(),
            detach_queued: false,
            labels: Labels::new(),
            upgrade: false,
            opener: None,
        }
    }
}
