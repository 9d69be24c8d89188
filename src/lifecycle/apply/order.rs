//! The siblings that an agent comes after, and the tree's index of who depends on whom.

use crate::{
    AgentId, Isolation,
    lifecycle::state::{Index, Order, TreeState},
};

impl TreeState {
    pub(super) fn set_predecessors(&mut self, index: Index, predecessors: &[AgentId]) {
        self.unlist_as_dependent(index);
        let order = Order { predecessors: predecessors.into(), has_started: false };
        self.agent_mut(index).extras_mut().order = Some(Box::new(order));
        self.list_as_dependent(index);
    }

    /// An agent whose turn has ended before it got its workspace has not started from its predecessors' work yet.
    pub(super) fn depend_again_if_not_placed(&mut self, index: Index) {
        let needs_workspace = self.spec(index).is_some_and(|spec| spec.isolation == Isolation::Worktree);
        if needs_workspace && self[index].may_start_from_siblings() {
            let predecessors = self[index].predecessors().to_vec();
            self.set_predecessors(index, &predecessors);
        }
    }

    fn list_as_dependent(&mut self, index: Index) {
        for &predecessor in self.agents.get(index).predecessors() {
            self.dependents.insert((predecessor, index));
        }
    }

    pub(super) fn unlist_as_dependent(&mut self, index: Index) {
        for &predecessor in self.agents.get(index).predecessors() {
            self.dependents.remove(&(predecessor, index));
        }
    }
}
