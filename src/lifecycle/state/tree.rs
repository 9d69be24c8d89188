//! The state of one tree.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops,
    sync::Arc,
};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Agent, AgentTable, ChildQueue, Index, Keys, Profile, ReadyToStart, StatusCounts};
use crate::{
    AgentId, AgentSpec, Limits, Timestamp, Usage, Version, WorkerId,
    lifecycle::values::{AskId, Origin},
};

/// Everything that a tree's history implies. [`reconstruct`](crate::lifecycle::reconstruct) builds it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TreeState {
    /// Whether this state leaves long outputs in the journal.
    pub(in crate::lifecycle) is_lean: bool,
    pub(in crate::lifecycle) snapshot: SnapshotStatus,
    /// The position and the time of the last record.
    pub(in crate::lifecycle) position: u64,
    pub(in crate::lifecycle) updated: Timestamp,
    /// Roughly how many bytes the history takes.
    pub(in crate::lifecycle) history_bytes: u64,
    pub(in crate::lifecycle) limits: Arc<Limits>,
    pub(in crate::lifecycle) agents: AgentTable,
    pub(in crate::lifecycle) keys: Keys,
    pub(in crate::lifecycle) versions: HashMap<Version, Arc<AgentSpec>>,
    pub(in crate::lifecycle) profiles: Vec<Arc<Profile>>,
    /// The place of each child's profile in `profiles`.
    pub(in crate::lifecycle) profile_places: HashMap<ProfileKey, u32>,
    pub(in crate::lifecycle) usage: Usage,
    /// The agent of each open ask. The ask itself is among that agent's waits.
    pub(in crate::lifecycle) asks: BTreeMap<AskId, Index>,
    /// The latest asks that ran out of time, with their deadlines. A late answer is told so.
    pub(in crate::lifecycle) expired_asks: VecDeque<(AskId, Timestamp)>,
    /// The rules that a person's "always" has added.
    pub(in crate::lifecycle) granted_rules: BTreeSet<String>,
    /// The history has its `Scoped`, so the names that are saved from now on have their scopes.
    pub(in crate::lifecycle) has_scopes: bool,
    /// The latest runners that had to be killed, with when.
    pub(in crate::lifecycle) killed: VecDeque<(Index, Timestamp)>,
    /// The latest agents whose turn did not complete, newest first.
    pub(in crate::lifecycle) troubled: VecDeque<Index>,
    /// For each worker, the token below which its forwarded calls are void.
    pub(in crate::lifecycle) fences: BTreeMap<WorkerId, u64>,

    // The next two fields index only the agents that are loaded.
    pub(in crate::lifecycle) by_id: HashMap<AgentId, Index>,
    /// The last ending of each child of the root, by its id, whether it is read or not. Onlookers read this list, so it
    /// is kept only for a root that has a runner.
    pub(in crate::lifecycle) last_endings: BTreeMap<u64, Index>,

    // The other fields index and count all agents, and `apply/footprint.rs` keeps them. The agents that they name are loaded.
    /// Where the root queues, since it has no parent.
    pub(in crate::lifecycle) root_queue: ChildQueue,
    pub(in crate::lifecycle) ready: ReadyToStart,
    /// Each agent's next deadline, wake-up or end of a wait.
    pub(in crate::lifecycle) timers: BTreeSet<(Timestamp, Index)>,
    /// The agents that have a runner, live or stopping.
    pub(in crate::lifecycle) runs: BTreeSet<Index>,
    /// The agents whose code does not fit their past.
    pub(in crate::lifecycle) blocked: BTreeSet<Index>,
    /// Each predecessor with each agent that depends on it.
    pub(in crate::lifecycle) dependents: BTreeSet<(AgentId, Index)>,
    /// The agents whose workspace must be saved or removed.
    pub(in crate::lifecycle) workspace_jobs: BTreeSet<Index>,
    /// The agents that `keep_ended` may close, by the id of their ending.
    pub(in crate::lifecycle) closable: BTreeMap<u64, Index>,
    /// How many agents of each host are at work, or have an unread ending.
    pub(in crate::lifecycle) hosts: BTreeMap<WorkerId, usize>,
    /// How many runners are not blocked in a wait.
    pub(in crate::lifecycle) slots_taken: usize,
    /// How many agents count against `max_agents`.
    pub(in crate::lifecycle) open_agents: usize,
    /// How many agents are queued or running.
    pub(in crate::lifecycle) working_agents: usize,
    /// How many agents wait for a start that needs some of the budget.
    pub(in crate::lifecycle) startable_agents: usize,
    /// How many agents are at rest with their last ending unread.
    pub(in crate::lifecycle) agents_with_unread_ending: usize,
    /// The size of the messages in all inboxes.
    pub(in crate::lifecycle) unread_bytes: u64,
    /// How the tasks of the root's children have ended.
    pub(in crate::lifecycle) root_outcomes: StatusCounts,
}

/// All that a child's profile follows from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ProfileKey {
    pub parents_profile: u32,
    pub version: Version,
    pub origin: Origin,
}

/// How the state stands to its stored snapshot.
#[derive(Clone, Debug, Default)]
pub(crate) struct SnapshotStatus {
    /// Whether any part may be unloaded.
    pub may_have_unloaded: bool,
    /// The position of the snapshot, and the size of the history until then.
    pub position: u64,
    pub history_bytes: u64,
    /// What the next snapshot will cost however little changes.
    pub fixed_cost_bytes: u64,
    /// The stored snapshot cannot be used.
    pub is_void: bool,
}

/// The history implies none of this, so two states are equal whatever their snapshots are.
impl PartialEq for SnapshotStatus {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl ops::Index<Index> for TreeState {
    type Output = Agent;

    fn index(&self, index: Index) -> &Agent {
        self.agents.get(index)
    }
}

impl TreeState {
    /// An empty state that leaves long outputs in the journal, and keeps only where each is. Whoever shows an output
    /// reads it from there. Only such a state has snapshots.
    pub(crate) fn lean() -> Self {
        Self { is_lean: true, ..Self::default() }
    }

    pub(in crate::lifecycle) fn agent_mut(&mut self, index: Index) -> &mut Agent {
        self.agents.get_mut(index)
    }
}
