//! What a diagnosis needs to know beyond the journal. The Runtime that is asked gathers it.

use std::{collections::BTreeMap, time::Duration};

use crate::{AgentId, Error, Text, Timestamp, WorkerId, id::RunId, time::millis};

/// How long a turn or a queue may show no sign of life before that is a finding, unless the caller says otherwise.
pub(crate) const DEFAULT_SILENCE: Duration = Duration::from_secs(60);

/// What the journal cannot say.
pub(crate) struct Facts {
    pub now: Timestamp,
    /// How long a turn or a queue may show no sign of life before that is a finding.
    pub silent_ms: u64,
    pub owner: Owner,
    /// The worker that has gathered these facts. The fields below are about that worker.
    pub worker: Option<WorkerId>,
    /// The names of its runners, or `None` if it can run any agent.
    pub runners: Option<Vec<Text>>,
    /// The actors of the tree's turns that run on it.
    pub actors: BTreeMap<RunId, Actor>,
    /// The agents whose actors were killed, and have not ended because they block their thread.
    pub stuck: Vec<AgentId>,
}

/// What is known of the actor of one run.
pub(crate) struct Actor {
    /// The time of its last heartbeat.
    pub seen: Timestamp,
    pub has_exited: bool,
    /// How its code has held up other agents.
    pub stall: Option<Text>,
}

/// Who owns the tree, as seen by whoever gathered the facts.
pub(crate) enum Owner {
    /// This worker owns the tree.
    Here {
        /// The position up to which the history is durable.
        durable: u64,
        /// How long the oldest decision that is not durable has waited.
        lag: Duration,
        /// How many of the parent's calls are blocked.
        waiters: usize,
    },
    /// This worker owns the tree, and has to read it again because of this error.
    Reloading(Error),
    /// Another worker owns the tree. It is alive, and did not answer.
    Silent(WorkerId),
    /// The tree has no live owner.
    Nobody {
        /// The workers that ran the tree's turns and have died.
        dead: Vec<WorkerId>,
    },
}

impl Facts {
    /// The facts of an observer that runs no turn itself.
    pub fn from_outside(now: Timestamp, silent_ms: u64, owner: Owner) -> Self {
        Self { now, silent_ms, owner, worker: None, runners: None, actors: BTreeMap::new(), stuck: Vec::new() }
    }

    pub(super) fn ms_since(&self, then: Timestamp) -> u64 {
        millis(self.now.since(then))
    }
}
