//! The siblings that an agent comes after, and the tree's index of who depends on whom.

use crate::{
    AgentId,
    lifecycle::state::{Index, Order, TreeState},
};

impl TreeState {
    pub(super) fn set_predecessors(&mut self, index: Index, predecessors: &[AgentId]) {
        self.unlist_as_dependent(index);
        let order = Order { predecessors: predecessors.into(), has_started: false };
        self.agent_mut(index).extras_mut().order = Some(Box::new(order));
        self.list_as_dependent(index);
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
