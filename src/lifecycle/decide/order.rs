//! Holding an agent back until the siblings that it comes after have completed.
//!
//! No verb does this itself. Whenever an agent begins or ends its work, its dependents are noted, and are put right at the
//! end of the decision.

use std::collections::BTreeSet;

use super::{decider::Decider, end::End};
use crate::{
    AgentId, Error, QueueReason, Result, Status, StopReason,
    lifecycle::{events::Event, questions::Predecessors, state::Index, values::References},
    text::quote,
};

/// Each ending of a predecessor has all the others looked at.
const MAX_PREDECESSORS: usize = 1000;

impl Decider<'_> {
    /// `is_earlier_key` says whether an earlier request of the same call has a key.
    pub(super) fn check_predecessors(
        &self,
        parent: Index,
        references: &References,
        is_earlier_key: impl Fn(&str) -> bool,
    ) -> Result<()> {
        if references.after.len() + references.after_keys.len() > MAX_PREDECESSORS {
            return Err(Error::invalid(format!("a child can come after at most {MAX_PREDECESSORS} siblings")));
        }
        for &sibling in &references.after {
            self.state.child_of(parent, sibling)?;
        }
        if let Some(key) = references.after_keys.iter().find(|key| !is_earlier_key(key)) {
            let key = quote(key);
            return Err(Error::invalid(format!(
                "a child is to come after the key {key}, which no earlier request has"
            )));
        }
        Ok(())
    }

    /// Has a new agent come after these siblings, or after those that have replaced them.
    pub(super) fn put_after(&mut self, agent: Index, siblings: &[AgentId]) -> Result<()> {
        let mut heirs = BTreeSet::new();
        for &sibling in siblings {
            heirs.insert(self.state.heir_of(self.state.find(sibling)?));
        }
        self.set_predecessors(agent, heirs)
    }

    /// Has those that depend on an agent depend on its replacement.
    pub(super) fn hand_dependents_over(&mut self, replaced: Index, replacement: Index) -> Result<()> {
        // The replacement may itself come after one of them, and the two must not wait for each other.
        let before_replacement = self.with_predecessors(vec![replacement], |_| true);
        for dependent in Vec::from_iter(self.state.dependents_of(replaced)) {
            if !before_replacement.contains(&dependent) {
                let others = self.state.predecessors_of(dependent).filter(|&other| other != replaced);
                self.set_predecessors(dependent, others.chain([replacement]).collect())?;
            }
        }
        Ok(())
    }

    fn set_predecessors(&mut self, agent: Index, predecessors: BTreeSet<Index>) -> Result<()> {
        if predecessors.is_empty() {
            return Ok(());
        }
        let after = predecessors.into_iter().map(|predecessor| self.state[predecessor].id).collect();
        self.to_put_in_order.push_back(agent);
        self.emit(agent, Event::Ordered { after })
    }

    /// These agents, and those of their predecessors that `counts`, at any distance. An agent that has started has none.
    pub(super) fn with_predecessors(&self, mut next: Vec<Index>, counts: impl Fn(Index) -> bool) -> BTreeSet<Index> {
        let mut found = BTreeSet::from_iter(next.iter().copied());
        while let Some(agent) = next.pop() {
            if !self.state[agent].depends_on_siblings() {
                continue;
            }
            for predecessor in self.state.predecessors_of(agent) {
                if counts(predecessor) && found.insert(predecessor) {
                    next.push(predecessor);
                }
            }
        }
        found
    }

    /// Releases, holds back, cancels or brings back each dependent that this decision concerns. Gives those brought back.
    pub(super) fn put_dependents_in_order(&mut self) -> Result<Vec<AgentId>> {
        let mut brought_back = Vec::new();
        while let Some(index) = self.to_put_in_order.pop_front() {
            let agent = &self.state[index];
            if !agent.depends_on_siblings() {
                continue;
            }
            let is_deferred = agent.reason == Some(QueueReason::After);
            match self.state.state_of_predecessors(index) {
                Predecessors::Failed(predecessor) if agent.is_working() => self.cancel_for(index, predecessor)?,
                Predecessors::Failed(_) => {}
                _ if self.can_be_brought_back(index) => {
                    brought_back.push(agent.id);
                    self.retry_alone(index)?;
                }
                Predecessors::AtWork if agent.is_working() && !is_deferred => self.emit(index, Event::Deferred {})?,
                Predecessors::Completed if is_deferred => self.emit(index, Event::Queued {})?,
                Predecessors::AtWork | Predecessors::Completed => {}
            }
        }
        Ok(brought_back)
    }

    /// Whether the agent has ended before its runner got its task, because of the siblings that it comes after.
    pub(super) fn was_kept_from_starting(&self, index: Index) -> bool {
        let agent = &self.state[index];
        let reason = agent.ending().map(|ending| ending.stop_reason);
        let has_such_an_ending = matches!(reason, Some(StopReason::PredecessorFailed | StopReason::Error));
        has_such_an_ending && agent.depends_on_siblings() && agent.unfinished_turn().is_some()
    }

    fn can_be_brought_back(&self, index: Index) -> bool {
        let agent = &self.state[index];
        let was_cancelled = agent.ending().is_some_and(|ending| ending.stop_reason == StopReason::PredecessorFailed);
        let parent_goes_on = agent.parent.is_some_and(|parent| !self.nothing_starts_below(parent));
        was_cancelled && agent.unfinished_turn().is_some() && parent_goes_on
    }

    fn cancel_for(&mut self, agent: Index, predecessor: Index) -> Result<()> {
        let predecessor = &self.state[predecessor];
        let name = predecessor.name().map_or_else(|| predecessor.id.to_string(), |name| quote(name));
        let error = format!("it comes after {name}, which did not complete");
        self.end(agent, End::new(Status::Cancelled, StopReason::PredecessorFailed).error(error))
    }
}
