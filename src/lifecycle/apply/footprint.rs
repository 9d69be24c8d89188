//! Keeps the tree's counters, queues and timers in step with its agents.
//!
//! An agent's footprint is all that the agent contributes to them. The footprint is taken before and after each event,
//! and the difference is booked. So no event has bookkeeping of its own to forget.

use std::collections::BTreeSet;

use crate::{
    Limit, Limits, QueueReason, Status, Timestamp, WorkerId,
    lifecycle::{
        state::{Family, Index, TreeState, ticket},
        values::Origin,
    },
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Footprint {
    is_working: bool,
    is_startable: bool,
    is_open: bool,
    has_unread_ending: bool,
    has_run: bool,
    has_slot: bool,
    waits_for_person: bool,
    is_blocked: bool,
    is_dependent: bool,
    has_workspace_job: bool,
    /// The root's own status is not counted.
    status: Option<Status>,
    /// Only the root's children count here.
    outcome: Option<Status>,
    /// An agent counts for its host only while it is at work, or its ending is unread.
    host: Option<WorkerId>,
    closable_since: Option<u64>,
    ticket: Option<u64>,
    timer: Option<Timestamp>,
}

fn recount(counter: &mut usize, counted_before: bool, counts_now: bool) {
    *counter = *counter + usize::from(counts_now) - usize::from(counted_before);
}

fn update_set(set: &mut BTreeSet<Index>, agent: Index, was_in: bool, is_in: bool) {
    if is_in && !was_in {
        set.insert(agent);
    } else if was_in && !is_in {
        set.remove(&agent);
    }
}

impl TreeState {
    pub(super) fn footprint(&self, index: Index) -> Footprint {
        let agent = &self[index];
        let is_child = agent.parent.is_some();
        // The next turn waits until the runner of the last turn is gone.
        let is_in_queue = self.awaits_slot(index) && agent.run.is_none();
        Footprint {
            is_working: agent.is_working(),
            is_startable: agent.needs_budget_to_start(),
            is_open: is_child && !agent.status.is_final(),
            has_unread_ending: agent.rests_with_unread_ending(),
            has_run: agent.run.is_some(),
            has_slot: agent.has_slot(),
            waits_for_person: agent.waits_for_person(),
            is_blocked: agent.reason == Some(QueueReason::Blocked),
            is_dependent: agent.depends_on_siblings(),
            has_workspace_job: agent.workspace_job().is_some(),
            status: is_child.then_some(agent.status),
            outcome: if agent.parent == Some(Index::ROOT) { agent.outcome() } else { None },
            host: if agent.is_working() || agent.is_ending_unread { agent.host() } else { None },
            closable_since: self.closable_since(index),
            ticket: is_in_queue.then(|| ticket(agent.priority(), agent.status_position)),
            timer: self.earliest_timer(index),
        }
    }

    fn earliest_timer(&self, index: Index) -> Option<Timestamp> {
        let of_waits = self[index].waits().iter().filter_map(|wait| wait.until).min();
        [self.deadline(index), self[index].wake_at(), of_waits].into_iter().flatten().min()
    }

    /// The id of the agent's ending, if `keep_ended` may close the agent. The ending must be delivered, and the runner
    /// must have left all that it will.
    fn closable_since(&self, index: Index) -> Option<u64> {
        let agent = &self[index];
        let is_done =
            !agent.is_working() && !agent.is_ending_unread && agent.run.is_none() && agent.workspace_job().is_none();
        let may_close = is_done && agent.parent.is_some() && !agent.status.is_final();
        (may_close && self.limits.named(Limit::KeepEnded).is_some()).then_some(agent.status_position)
    }

    /// Books the difference between the agent's footprint now and `before`.
    pub(super) fn update_totals(&mut self, index: Index, before: Footprint) {
        let after = self.footprint(index);
        if after == before {
            return;
        }
        self.update_counters(&before, &after);
        self.update_indexes(index, &before, &after);
        self.update_families(index, &before, &after);
        self.update_queue(index, &before, &after);
    }

    fn update_counters(&mut self, before: &Footprint, after: &Footprint) {
        recount(&mut self.working_agents, before.is_working, after.is_working);
        recount(&mut self.startable_agents, before.is_startable, after.is_startable);
        recount(&mut self.open_agents, before.is_open, after.is_open);
        recount(&mut self.slots_taken, before.has_slot, after.has_slot);
        recount(&mut self.agents_with_unread_ending, before.has_unread_ending, after.has_unread_ending);
        self.root_outcomes.change(before.outcome, after.outcome);
        if before.host != after.host {
            if let Some(host) = before.host {
                *self.hosts.entry(host).or_default() -= 1;
            }
            if let Some(host) = after.host {
                *self.hosts.entry(host).or_default() += 1;
            }
            self.hosts.retain(|_, agents| *agents > 0);
        }
    }

    fn update_indexes(&mut self, index: Index, before: &Footprint, after: &Footprint) {
        update_set(&mut self.runs, index, before.has_run, after.has_run);
        update_set(&mut self.blocked, index, before.is_blocked, after.is_blocked);
        update_set(&mut self.workspace_jobs, index, before.has_workspace_job, after.has_workspace_job);
        if before.is_dependent && !after.is_dependent {
            self.unlist_as_dependent(index);
        }
        if before.closable_since != after.closable_since {
            if let Some(since) = before.closable_since {
                self.closable.remove(&since);
            }
            if let Some(since) = after.closable_since {
                self.closable.insert(since, index);
            }
        }
        if before.timer != after.timer {
            if let Some(due) = before.timer {
                self.timers.remove(&(due, index));
            }
            if let Some(due) = after.timer {
                self.timers.insert((due, index));
            }
        }
    }

    fn update_families(&mut self, index: Index, before: &Footprint, after: &Footprint) {
        let Some(parent) = self[index].parent else { return };
        let has_new_status = before.status != after.status;
        let has_moved = has_new_status && !self.awaits_slot(index);
        let since = self[index].since;
        let is_composed = self.profile(index).origin == Origin::Composed;

        if has_new_status {
            self.change_ancestors(index, |family| family.descendants.change(before.status, after.status));
        }
        let family = self.agent_mut(parent).family_mut();
        family.children.change(before.status, after.status);
        if has_moved {
            family.last_moved = since;
        }
        update_set(&mut family.working, index, before.is_working, after.is_working);
        recount(&mut family.children_with_unread_ending, before.has_unread_ending, after.has_unread_ending);
        if is_composed {
            recount(&mut family.composed_working, before.is_working, after.is_working);
        }
    }

    fn update_queue(&mut self, index: Index, before: &Footprint, after: &Footprint) {
        // Only a running agent is tied to a machine, so only a new host changes the queue of an agent that has a ticket.
        let mut place_to_leave = None;
        let mut place_to_join = None;
        if before.ticket != after.ticket || before.host != after.host {
            place_to_leave = before.ticket.map(|ticket| (self.queue_name_under(index, before.host), ticket));
            place_to_join = after.ticket.map(|ticket| (self.queue_name(index), ticket));
        }

        let parent = self[index].parent;
        let max_running = self.max_running(parent);
        let queue = match parent {
            Some(parent) => &mut self.agents.get_mut(parent).family_mut().queue,
            None => &mut self.root_queue,
        };
        recount(&mut queue.slots_taken, before.has_run, after.has_run);
        recount(&mut queue.slots_lent, before.waits_for_person, after.waits_for_person);
        if let Some((name, ticket)) = place_to_leave {
            queue.leave(&name, ticket);
        }
        if let Some((name, ticket)) = place_to_join {
            queue.join(&name, ticket, index);
        }
        queue.update_ready(max_running, &mut self.ready);
    }

    pub(super) fn change_ancestors(&mut self, agent: Index, mut change: impl FnMut(&mut Family)) {
        let mut next = self[agent].parent;
        while let Some(ancestor) = next {
            let ancestor = self.agent_mut(ancestor);
            change(ancestor.family_mut());
            next = ancestor.parent;
        }
    }

    /// Sets the tree's limits, on which every timer and every parent's room depend.
    pub(super) fn configure(&mut self, limits: &Limits) {
        let runs: Vec<(Index, Footprint)> = self.runs.iter().map(|&agent| (agent, self.footprint(agent))).collect();
        self.limits = limits.clone().into();
        self.closable = self.indexes().filter_map(|index| Some((self.closable_since(index)?, index))).collect();
        for (agent, before) in runs {
            self.update_totals(agent, before);
        }
        for parent in self.indexes() {
            if self[parent].working_child_count() > 0 {
                self.update_ready_children(parent);
            }
        }
    }

    /// The parent's `max_running` may have changed.
    pub(super) fn update_ready_children(&mut self, parent: Index) {
        let max_running = self.max_running(Some(parent));
        if let Some(family) = &mut self.agents.get_mut(parent).family {
            family.queue.update_ready(max_running, &mut self.ready);
        }
    }
}
