//! Which siblings an agent comes after, and which come after it.

use crate::{
    AgentId, Status,
    lifecycle::state::{Index, TreeState},
};

/// How an agent's predecessors stand.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::lifecycle) enum Predecessors {
    Completed,
    /// Some are at work, and the others have completed.
    AtWork,
    /// This one is at rest, and has not completed.
    Failed(Index),
}

impl TreeState {
    /// The siblings that this agent comes [after](crate::Spawn::after).
    pub fn predecessors(&self, id: AgentId) -> &[AgentId] {
        self.lookup(id).map(|index| self[index].predecessors()).unwrap_or_default()
    }

    /// The agent's predecessors. They must be loaded.
    pub(in crate::lifecycle) fn predecessors_of(&self, agent: Index) -> impl Iterator<Item = Index> {
        self[agent].predecessors().iter().filter_map(|&id| self.find(id).ok())
    }

    /// The agents whose first start depends on this agent.
    pub(in crate::lifecycle) fn dependents_of(&self, agent: Index) -> impl Iterator<Item = Index> {
        let id = self[agent].id;
        self.dependents.range((id, Index::ROOT)..=(id, Index(u32::MAX))).map(|&(_, dependent)| dependent)
    }

    pub(in crate::lifecycle) fn state_of_predecessors(&self, agent: Index) -> Predecessors {
        let mut state = Predecessors::Completed;
        for predecessor in self.predecessors_of(agent) {
            match self[predecessor].ending() {
                None => state = Predecessors::AtWork,
                Some(ending) if ending.outcome == Status::Completed => {}
                Some(_) => return Predecessors::Failed(predecessor),
            }
        }
        state
    }

    /// The sibling that has this agent's task now: the agent itself, or the last of its replacements.
    pub(in crate::lifecycle) fn heir_of(&self, mut agent: Index) -> Index {
        while let Some(heir) = self[agent].replaced_by().and_then(|id| self.find(id).ok()) {
            agent = heir;
        }
        agent
    }
}
