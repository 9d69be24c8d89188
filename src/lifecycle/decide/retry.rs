//! Carrying on turns that did not complete.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Decider;
use crate::{
    AgentId, Error, Input, QueueReason, Result, Spawn, Status, StopReason, Text,
    lifecycle::{
        Event, Origin, SpawnDetails,
        agent::Index,
        command::{Caller, Reply},
    },
};

/// Siblings that are retried together.
struct Batch {
    /// `None` for the root.
    parent: Option<Index>,
    agents: Vec<Index>,
}

impl Decider<'_> {
    pub(super) fn describe_retry(&self, me: Index, caller: Caller, id: AgentId) -> Result<Reply> {
        let target = self.retry_target(me, caller, id)?;
        let batches = self.with_descendants(self.first_batch(target, caller)?);
        let agents = batches.iter().flat_map(|batch| &batch.agents).map(|&agent| &self.state[agent]);
        let to_replace = agents.filter(|agent| agent.status.is_final()).map(|agent| agent.id).collect();
        let limits = self.limited_from(target).into_iter().filter_map(|agent| self.state[agent].lead()?.limit.as_ref());
        let gates: BTreeSet<Text> = limits.map(|limit| limit.gate.clone()).collect();
        Ok(Reply::RetryPlan { to_replace, gates: gates.into_iter().collect() })
    }

    /// Gives the topmost agents that go on, with each replacement in place of the agent that it replaces.
    pub(super) fn retry(
        &mut self,
        me: Index,
        caller: Caller,
        id: AgentId,
        tasks: &BTreeMap<AgentId, Text>,
    ) -> Result<Vec<AgentId>> {
        let target = self.retry_target(me, caller, id)?;
        let batches = self.with_descendants(self.first_batch(target, caller)?);
        self.admit_retry(&batches)?;
        let carried_on = self.carry_on(batches, tasks)?;
        for agent in self.limited_from(target) {
            if self.state[agent].is_parked() {
                self.emit(agent, Event::Queued {})?;
            }
        }
        Ok(carried_on)
    }

    pub(super) fn retry_what_the_budget_stopped(&mut self) -> Result<()> {
        let mut firsts = Vec::new();
        if self.was_stopped_by_budget(Index::ROOT) {
            firsts.push(Batch { parent: None, agents: vec![Index::ROOT] });
        }
        for parent in self.state.indexes() {
            let mut agents: Vec<Index> = if parent == Index::ROOT && self.is_driven_by_host() {
                self.state.all_children(parent).collect()
            } else if self.state[parent].is_working() {
                self.state.unreported_of(parent).collect()
            } else {
                continue;
            };
            agents.retain(|&child| self.was_stopped_by_budget(child));
            firsts.push(Batch { parent: Some(parent), agents });
        }
        for first in firsts {
            self.carry_on(self.with_descendants(first), &BTreeMap::new())?;
        }
        Ok(())
    }

    /// A parent may have failed only since a child had.
    fn was_stopped_by_budget(&self, index: Index) -> bool {
        let agent = &self.state[index];
        if agent.unfinished().is_none() {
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

    fn retry_target(&self, me: Index, caller: Caller, id: AgentId) -> Result<Index> {
        match caller {
            Caller::Turn(_) if self.state[me].id != id => self.state.child_of(me, id),
            _ => self.state.find(id),
        }
    }

    /// Whether the root's children are its host's, and not those of a turn of its own.
    fn is_driven_by_host(&self) -> bool {
        self.state[Index::ROOT].turn.get() == 0
    }

    fn did_not_complete(&self, agent: Index) -> bool {
        self.state[agent].outcome().is_some_and(|outcome| outcome != Status::Completed)
    }

    fn first_batch(&self, target: Index, caller: Caller) -> Result<Batch> {
        let agent = &self.state[target];
        let is_caller = matches!(caller, Caller::Turn(run) if run.agent == agent.id);
        let mut batch = if is_caller || (target == Index::ROOT && self.is_driven_by_host()) {
            Batch { parent: Some(target), agents: self.state.all_children(target).collect() }
        } else {
            Batch { parent: agent.parent, agents: vec![target] }
        };
        batch.agents.retain(|&agent| self.did_not_complete(agent));

        let above = &self.state[batch.parent.unwrap_or(Index::ROOT)];
        let has_ended = above.status.is_final() || (above.parent.is_some() && !above.is_working());
        if has_ended && !batch.agents.is_empty() {
            let remedy = match above.parent {
                Some(_) => "nothing starts below an agent that has ended, so retry that agent instead",
                None => "use another root",
            };
            return Err(Error::Ended { id: above.id, status: above.status, remedy: remedy.into() });
        }
        // Its turn may hold the child's id.
        let is_parents_call = matches!(caller, Caller::Turn(run) if run.agent == above.id);
        if above.is_working() && !is_parents_call && agent.status.is_final() && !batch.agents.is_empty() {
            let remedy = "its parent is at work, and only that can replace it".into();
            return Err(Error::Ended { id: agent.id, status: agent.status, remedy });
        }
        Ok(batch)
    }

    /// Parents come before their children.
    fn with_descendants(&self, first: Batch) -> Vec<Batch> {
        let mut batches = Vec::new();
        let mut next = VecDeque::from([first]);
        while let Some(batch) = next.pop_front() {
            for &parent in &batch.agents {
                let agents = self.to_retry_with(parent);
                if !agents.is_empty() {
                    next.push_back(Batch { parent: Some(parent), agents });
                }
            }
            batches.push(batch);
        }
        batches
    }

    /// The children that go on with an unfinished turn: those whose endings it has built nothing on.
    fn to_retry_with(&self, parent: Index) -> Vec<Index> {
        let Some(unfinished) = self.state[parent].unfinished() else { return Vec::new() };
        let mut endings = BTreeMap::new();
        if let Some(setbacks) = unfinished.work.as_ref().and_then(|work| work.lead.as_ref()?.setbacks.as_ref()) {
            endings.clone_from(&setbacks.endings);
        }
        for notice in &unfinished.notices {
            let Some(child) = notice.child() else { continue };
            let reason = self.state[child].ending().map(|ending| ending.stop_reason);
            let was_called_off = matches!(reason, Some(StopReason::Cancelled | StopReason::Closed));
            if !was_called_off {
                endings.insert(notice.id(), child);
            }
        }
        endings.retain(|&position, &mut child| self.state[child].mark == position && self.did_not_complete(child));
        let mut children: Vec<Index> = endings.into_values().collect();
        children.sort_unstable();
        children
    }

    /// The agent and its descendants, as far as they wait for a limit.
    fn limited_from(&self, top: Index) -> Vec<Index> {
        let mut found = Vec::new();
        let mut next = vec![top];
        while let Some(agent) = next.pop() {
            if self.state[agent].lead().is_some_and(|lead| lead.limit.is_some()) {
                found.push(agent);
            }
            next.extend(self.state[agent].working_ones().rev());
        }
        found
    }

    fn admit_retry(&self, batches: &[Batch]) -> Result<()> {
        let Some(first) = batches.first().filter(|first| !first.agents.is_empty()) else { return Ok(()) };
        if self.state.budget_is_spent() {
            return Err(Error::BudgetExhausted);
        }
        let Some(parent) = first.parent else { return Ok(()) };
        let all = batches.iter().flat_map(|batch| &batch.agents);
        let new = all.filter(|&&agent| self.state[agent].status.is_final()).count();
        let composed = first.agents.iter().filter(|&&agent| self.state.profile(agent).origin == Origin::Composed);
        self.admit(parent, new, 0, composed.count())
    }

    fn carry_on(&mut self, batches: Vec<Batch>, tasks: &BTreeMap<AgentId, Text>) -> Result<Vec<AgentId>> {
        let mut topmost = None;
        let mut to_check = Vec::new();
        for Batch { parent, mut agents } in batches {
            agents.retain(|&agent| !self.state[agent].status.is_final() || tasks.contains_key(&self.state[agent].id));
            if let Some(parent) = parent.filter(|_| !agents.is_empty()) {
                // A parent that was at work all along has seen what it has read.
                let is_retried_too = topmost.is_some();
                let withdrawn =
                    agents.iter().map(|&child| &self.state[child]).filter(|child| is_retried_too || child.unreported);
                let messages: Vec<u64> = withdrawn.map(|child| child.mark).collect();
                if !messages.is_empty() {
                    self.emit(parent, Event::Withdrawn { messages })?;
                    to_check.push(parent);
                }
            }

            let mut ids = Vec::new();
            for agent in agents {
                let id = self.state[agent].id;
                match (tasks.get(&id), parent) {
                    (Some(task), Some(parent)) if self.state[agent].status.is_final() => {
                        ids.push(self.replace(parent, agent, task)?);
                    }
                    _ => {
                        self.give_to_caller(agent)?;
                        self.emit(agent, Event::Retried {})?;
                        to_check.push(agent);
                        ids.push(id);
                    }
                }
            }
            topmost.get_or_insert(ids);
        }
        to_check.into_iter().try_for_each(|agent| self.suspend_if_it_has_no_input(agent))?;
        Ok(topmost.unwrap_or_default())
    }

    fn suspend_if_it_has_no_input(&mut self, index: Index) -> Result<()> {
        let agent = &self.state[index];
        let has_input = agent.next_unread().is_some() || agent.work.as_ref().is_some_and(|work| !work.input.is_empty());
        if has_input || !self.state.awaits_slot(index) {
            return Ok(());
        }
        let reason = if self.state.expects_answer(index) { QueueReason::Ask } else { QueueReason::Children };
        self.emit(index, Event::Resuspended { reason })
    }

    /// Spawns the agent's like, which takes over its key.
    fn replace(&mut self, parent: Index, old: Index, task: &Text) -> Result<AgentId> {
        let profile = self.state.profile(old).clone();
        let pinned = profile.pinned.as_ref().ok_or_else(|| self.state.contradiction("a child has no spec"))?;
        let options = self.state[old].options.as_deref().cloned().unwrap_or_default();
        let mut location = options.location.unwrap_or_default();
        if let Some(checkout) = &mut location.checkout {
            checkout.moved_from = None;
        }
        let details = SpawnDetails {
            priority: Some(options.priority),
            labels: options.labels,
            group: options.group,
            cwd: location.cwd,
            replaces: Some(self.state[old].id),
            env: location.env,
            checkout: location.checkout,
        };
        let request = Spawn {
            agent: pinned.spec.name.clone(),
            brief: None,
            name: options.name,
            input: Input { text: task.clone(), key: options.key, timeout_ms: options.timeout_ms },
            origin: profile.origin,
            details: Some(Box::new(details)),
        };
        self.create(parent, request, pinned)
    }
}
