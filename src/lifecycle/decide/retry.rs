//! Carrying on turns that did not complete.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{decider::Decider, spawn::NewChildren};
use crate::{
    AgentId, Error, Input, LimitWait, QueueReason, Result, Spawn, Status, StopReason, Text,
    lifecycle::{
        calls::{Caller, Reply},
        events::Event,
        state::Index,
        values::{Origin, References, SpawnDetails},
    },
};

/// Siblings that are retried together.
struct Siblings {
    /// `None` for the root.
    parent: Option<Index>,
    agents: Vec<Index>,
}

impl Decider<'_> {
    pub(super) fn plan_retry(&self, agent: Index, caller: Caller, id: AgentId) -> Result<Reply> {
        let target = self.target_or_self(agent, caller, id)?;
        let levels = self.with_descendants(self.first_siblings(target, caller)?);
        let agents = levels.iter().flat_map(|siblings| &siblings.agents).map(|&agent| &self.state[agent]);
        let to_replace = agents.filter(|agent| agent.status.is_final()).map(|agent| agent.id).collect();
        let mut gates = BTreeSet::new();
        for agent in self.waiting_for_a_limit(target) {
            gates.extend(self.awaited_limit(agent).map(|limit| limit.gate.clone()));
        }
        Ok(Reply::RetryPlan { to_replace, gates: gates.into_iter().collect() })
    }

    /// Gives the topmost agents that go on, with each replacement in place of the agent that it replaces.
    pub(super) fn retry(
        &mut self,
        agent: Index,
        caller: Caller,
        id: AgentId,
        tasks: &BTreeMap<AgentId, Text>,
    ) -> Result<Vec<AgentId>> {
        let target = self.target_or_self(agent, caller, id)?;
        let levels = self.with_descendants(self.first_siblings(target, caller)?);
        self.admit_retry(&levels)?;
        let mut carried_on = self.carry_on(levels, tasks)?;
        carried_on.extend(self.put_dependents_in_order()?);
        for agent in self.blocked_from(target) {
            self.emit(agent, Event::Queued {})?;
            carried_on.push(self.state[agent].id);
        }
        for agent in self.waiting_for_a_limit(target) {
            if self.state[agent].is_parked() {
                self.emit(agent, Event::Queued {})?;
            }
        }
        Ok(carried_on)
    }

    /// Retries an agent that has not started, and so has no descendants.
    pub(super) fn retry_alone(&mut self, agent: Index) -> Result<()> {
        self.carry_on(vec![Siblings { parent: self.state[agent].parent, agents: vec![agent] }], &BTreeMap::new())?;
        Ok(())
    }

    pub(super) fn retry_what_the_budget_stopped(&mut self) -> Result<()> {
        let mut firsts = Vec::new();
        if self.was_stopped_by_budget(Index::ROOT) {
            firsts.push(Siblings { parent: None, agents: vec![Index::ROOT] });
        }
        for parent in self.state.indexes() {
            let mut agents: Vec<Index> = if parent == Index::ROOT && self.is_driven_by_host() {
                self.state.all_children(parent).collect()
            } else if self.state[parent].is_working() {
                self.state.children_with_unread_ending(parent).collect()
            } else {
                continue;
            };
            agents.retain(|&child| self.was_stopped_by_budget(child));
            firsts.push(Siblings { parent: Some(parent), agents });
        }
        for first in firsts {
            self.carry_on(self.with_descendants(first), &BTreeMap::new())?;
        }
        Ok(())
    }

    /// A parent counts too if it failed on reading the failure of such a child.
    fn was_stopped_by_budget(&self, index: Index) -> bool {
        let agent = &self.state[index];
        if agent.unfinished_turn().is_none() {
            return false;
        }
        match agent.ending().map(|ending| ending.stop_reason) {
            Some(StopReason::BudgetExhausted) => true,
            Some(StopReason::Error) => {
                self.to_retry_with(index).into_iter().any(|child| self.was_stopped_by_budget(child))
            }
            _ => false,
        }
    }

    /// Whether the root's children are its host's, and not those of a turn of its own.
    fn is_driven_by_host(&self) -> bool {
        self.state[Index::ROOT].turn_id.get() == 0
    }

    fn did_not_complete(&self, agent: Index) -> bool {
        self.state[agent].outcome().is_some_and(|outcome| outcome != Status::Completed)
    }

    /// The agents that a retry of `target` starts from: the target, or its children if the target is the caller.
    fn first_siblings(&self, target: Index, caller: Caller) -> Result<Siblings> {
        let is_caller = |agent: Index| matches!(caller, Caller::Turn(run) if run.agent == self.state[agent].id);
        let mut siblings = if is_caller(target) || (target == Index::ROOT && self.is_driven_by_host()) {
            Siblings { parent: Some(target), agents: self.state.all_children(target).collect() }
        } else {
            Siblings { parent: self.state[target].parent, agents: vec![target] }
        };
        siblings.agents.retain(|&sibling| self.did_not_complete(sibling));
        if siblings.agents.is_empty() {
            return Ok(siblings);
        }
        // An agent would only be cancelled again without the predecessors that have failed it.
        let with_predecessors = self.with_predecessors(siblings.agents, |earlier| self.did_not_complete(earlier));
        siblings.agents = with_predecessors.into_iter().collect();

        let parent = siblings.parent.unwrap_or(Index::ROOT);
        if self.nothing_starts_below(parent) {
            let remedy = if parent == Index::ROOT {
                "use another root"
            } else {
                "nothing starts below an agent that has ended, so retry that agent instead"
            };
            return Err(self.has_ended(parent, remedy));
        }
        // A replacement has a new id, and the parent's turn may hold the old one.
        if parent != target
            && self.state[parent].is_working()
            && !is_caller(parent)
            && let Some(&to_replace) = siblings.agents.iter().find(|&&agent| self.state[agent].status.is_final())
        {
            return Err(self.has_ended(to_replace, "its parent is at work, and only that can replace it"));
        }
        Ok(siblings)
    }

    fn has_ended(&self, agent: Index, remedy: &str) -> Error {
        Error::Ended { id: self.state[agent].id, status: self.state[agent].status, remedy: remedy.into() }
    }

    /// Parents come before their children.
    fn with_descendants(&self, first: Siblings) -> Vec<Siblings> {
        let mut levels = Vec::new();
        let mut next = VecDeque::from([first]);
        while let Some(siblings) = next.pop_front() {
            for &parent in &siblings.agents {
                let agents = self.to_retry_with(parent);
                if !agents.is_empty() {
                    next.push_back(Siblings { parent: Some(parent), agents });
                }
            }
            levels.push(siblings);
        }
        levels
    }

    /// The children that go on with an unfinished turn: those whose endings it has built nothing on.
    fn to_retry_with(&self, parent: Index) -> Vec<Index> {
        let Some(unfinished) = self.state[parent].unfinished_turn() else { return Vec::new() };
        let mut endings = BTreeMap::new();
        if let Some(setbacks) = unfinished.turn.as_ref().and_then(|turn| turn.setbacks()) {
            endings.clone_from(&setbacks.endings);
        }
        for unread in &unfinished.unread_endings {
            let child = unread.child;
            let reason = self.state[child].ending().map(|ending| ending.stop_reason);
            let was_called_off = matches!(reason, Some(StopReason::Cancelled | StopReason::Closed));
            if !was_called_off {
                endings.insert(unread.id, child);
            }
        }
        // A child that has moved on since that ending is left alone.
        endings.retain(|&id, &mut child| self.state[child].status_position == id && self.did_not_complete(child));
        let mut children: Vec<Index> = endings.into_values().collect();
        children.sort_unstable();
        children
    }

    fn awaited_limit(&self, agent: Index) -> Option<&LimitWait> {
        self.state[agent].turn_details()?.limit.as_deref()
    }

    /// Those among the agent and its descendants that wait for a rate or usage limit.
    fn waiting_for_a_limit(&self, top: Index) -> Vec<Index> {
        let mut found = Vec::new();
        let mut next = vec![top];
        while let Some(agent) = next.pop() {
            if self.awaited_limit(agent).is_some() {
                found.push(agent);
            }
            next.extend(self.state[agent].working_children().rev());
        }
        found
    }

    /// Those among the agent and its descendants that are blocked.
    fn blocked_from(&self, top: Index) -> Vec<Index> {
        let blocked = self.state.blocked.iter().copied();
        blocked.filter(|&agent| agent == top || self.state.is_below(agent, top)).collect()
    }

    fn admit_retry(&self, levels: &[Siblings]) -> Result<()> {
        let Some(first) = levels.first().filter(|first| !first.agents.is_empty()) else { return Ok(()) };
        if self.state.budget_is_spent() {
            return Err(Error::BudgetExhausted);
        }
        let Some(parent) = first.parent else { return Ok(()) };
        let all = levels.iter().flat_map(|siblings| &siblings.agents);
        let replacements = all.filter(|&&agent| self.state[agent].status.is_final()).count();
        let composed = first.agents.iter().filter(|&&agent| self.state.profile(agent).origin == Origin::Composed);
        let composed = composed.count();
        self.admit(parent, &NewChildren { all: replacements, delegated: 0, composed, needing_budget: replacements })
    }

    /// Gives the ids of the first siblings. An agent that is final is replaced if `tasks` has its task, and left if not.
    fn carry_on(&mut self, levels: Vec<Siblings>, tasks: &BTreeMap<AgentId, Text>) -> Result<Vec<AgentId>> {
        let mut topmost = Vec::new();
        let mut may_lack_input = Vec::new();
        for (place, Siblings { parent, mut agents }) in levels.into_iter().enumerate() {
            let is_topmost = place == 0;
            agents.retain(|&agent| !self.state[agent].status.is_final() || tasks.contains_key(&self.state[agent].id));

            // A parent that is retried forgets these endings. A parent that was at work all along keeps what it has read.
            let children = agents.iter().map(|&child| &self.state[child]);
            let withdrawn = children.filter(|child| !is_topmost || child.is_ending_unread);
            let messages: Vec<u64> = withdrawn.map(|child| child.status_position).collect();
            if let Some(parent) = parent
                && !messages.is_empty()
            {
                self.emit(parent, Event::Withdrawn { messages })?;
                may_lack_input.push(parent);
            }

            for agent in agents {
                let mut id = self.state[agent].id;
                if self.state[agent].status.is_final()
                    && let Some(task) = tasks.get(&id)
                    && let Some(parent) = parent
                {
                    id = self.replace(parent, agent, task)?;
                } else {
                    self.give_to_caller(agent)?;
                    self.emit(agent, Event::Retried {})?;
                    may_lack_input.push(agent);
                }
                if is_topmost {
                    topmost.push(id);
                }
            }
        }
        for agent in may_lack_input {
            self.suspend_if_it_has_no_input(agent)?;
        }
        Ok(topmost)
    }

    fn suspend_if_it_has_no_input(&mut self, index: Index) -> Result<()> {
        let agent = &self.state[index];
        let has_input = agent.oldest_unread().is_some() || agent.has_input();
        if has_input || !self.state.awaits_slot(index) {
            return Ok(());
        }
        let reason = if self.state.expects_answer(index) { QueueReason::Ask } else { QueueReason::Children };
        self.emit(index, Event::Resuspended { reason })
    }

    /// Spawns a new agent like the old one, which takes over the old one's task and key.
    fn replace(&mut self, parent: Index, old: Index, task: &Text) -> Result<AgentId> {
        let profile = self.state.profile(old).clone();
        let pinned = profile.pinned.as_ref().ok_or_else(|| self.state.contradiction("a child has no spec"))?;
        let extras = self.state[old].extras.as_deref().cloned().unwrap_or_default();
        let mut location = extras.location.unwrap_or_default();
        if let Some(checkout) = &mut location.checkout {
            checkout.moved_from = None;
        }
        let details = SpawnDetails {
            priority: Some(extras.priority),
            labels: extras.labels,
            group: extras.group,
            cwd: location.cwd,
            replaces: Some(self.state[old].id),
            env: location.env,
            checkout: location.checkout,
            trace: None,
            needs_no_budget: extras.needs_no_budget,
        };
        let after = self.state[old].predecessors().to_vec();
        let request = Spawn {
            agent: pinned.spec.name.clone(),
            brief: None,
            name: extras.name,
            input: Input { text: task.clone(), key: extras.key, timeout_ms: extras.timeout_ms },
            origin: profile.origin,
            details: Some(Box::new(details)),
            references: Some(Box::new(References { after, ..References::default() })),
        };
        self.create(parent, request, pinned)
    }
}
