//! Keeps the tree's counters, queue and timers in step with its agents.
//!
//! An agent's footprint is all that it contributes to them. `apply` takes it before and after each event and books
//! the difference, so no event has bookkeeping of its own to forget.

use super::{Origin, TreeState, agent::Index, queue::ticket};
use crate::{Limit, Status, Timestamp, WorkerId};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Footprint {
    working: bool,
    startable: bool,
    open: bool,
    unreported: bool,
    has_run: bool,
    has_slot: bool,
    has_workspace_job: bool,
    /// The root has none.
    status: Option<Status>,
    /// Only for a child of the root.
    outcome: Option<Status>,
    /// Only while it is at work, or its ending is unread.
    host: Option<WorkerId>,
    spare_since: Option<u64>,
    ticket: Option<u64>,
    timer: Option<Timestamp>,
}

fn book(counter: &mut usize, before: bool, after: bool) {
    *counter = *counter + usize::from(after) - usize::from(before);
}

impl TreeState {
    pub(super) fn footprint(&self, index: Index) -> Footprint {
        let agent = &self[index];
        let wake_at = agent.work.as_ref().and_then(|work| work.wake_at);
        Footprint {
            working: agent.is_working(),
            startable: agent.reason.is_some() && !agent.is_suspended(),
            open: agent.parent.is_some() && !agent.status.is_final(),
            unreported: agent.unreported && !agent.is_working(),
            has_run: agent.run.is_some(),
            has_slot: agent.run.as_ref().is_some_and(|run| run.working_since.is_some()),
            has_workspace_job: agent.workspace_job().is_some(),
            status: agent.parent.map(|_| agent.status),
            outcome: if agent.parent == Some(Index::ROOT) { agent.outcome() } else { None },
            host: agent.host().filter(|_| agent.is_working() || agent.unreported),
            spare_since: self.spare_since(index),
            // The next turn waits until the runner before it is gone.
            ticket: (self.awaits_slot(index) && agent.run.is_none()).then(|| ticket(agent.priority(), agent.mark)),
            timer: self
                .deadline(index)
                .into_iter()
                .chain(wake_at)
                .chain(self.asks_of(index).filter_map(|(_, ask)| ask.until))
                .min(),
        }
    }

    /// The position of its ending, if `keep_ended` may close it: that is delivered, and its runner has left all that it will.
    fn spare_since(&self, index: Index) -> Option<u64> {
        let agent = &self[index];
        let is_done =
            !agent.is_working() && !agent.unreported && agent.run.is_none() && agent.workspace_job().is_none();
        let may_close = is_done && agent.parent.is_some() && !agent.status.is_final();
        (may_close && self.limits.named(Limit::KeepEnded).is_some()).then_some(agent.mark)
    }

    pub(super) fn rebook(&mut self, index: Index, before: Footprint) {
        let after = self.footprint(index);
        if after == before {
            return;
        }
        book(&mut self.working, before.working, after.working);
        book(&mut self.startable, before.startable, after.startable);
        book(&mut self.open, before.open, after.open);
        book(&mut self.slots_taken, before.has_slot, after.has_slot);
        book(&mut self.unreported, before.unreported, after.unreported);
        self.root_outcomes.change(before.outcome, after.outcome);
        let new_status = after.status.filter(|_| before.status != after.status);
        if let Some(status) = new_status {
            self.for_each_ancestor(index, |family| family.descendants.change(before.status, Some(status)));
        }
        if before.host != after.host {
            for host in [before.host, after.host].into_iter().flatten() {
                book(self.hosts.entry(host).or_default(), before.host == Some(host), after.host == Some(host));
            }
            self.hosts.retain(|_, agents| *agents > 0);
        }
        if before.spare_since != after.spare_since {
            if let Some(since) = before.spare_since {
                self.spare.remove(&since);
            }
            self.spare.extend(after.spare_since.map(|since| (since, index)));
        }
        if before.timer != after.timer {
            if let Some(at) = before.timer {
                self.timers.remove(&(at, index));
            }
            if let Some(at) = after.timer {
                self.timers.insert((at, index));
            }
        }
        match (before.has_run, after.has_run) {
            (false, true) => drop(self.runs.insert(index)),
            (true, false) => drop(self.runs.remove(&index)),
            _ => {}
        }

        match (before.has_workspace_job, after.has_workspace_job) {
            (false, true) => drop(self.workspace_jobs.insert(index)),
            (true, false) => drop(self.workspace_jobs.remove(&index)),
            _ => {}
        }

        // Only a running agent is placed, so only a new host changes the lane under a ticket.
        let old_lane = self.queue_name_under(index, before.host);
        let queue_name = self.queue_name(index);
        let parent = self[index].parent;
        let cap = self.seat_cap(parent);
        let is_composed = self.profile(index).origin == Origin::Composed;
        let moved = new_status.filter(|_| !self.awaits_slot(index)).map(|_| self[index].since);
        let seats = match parent {
            Some(parent) => {
                let family = self.agents.get_mut(parent).family_mut();
                if let Some(status) = new_status {
                    family.children.change(before.status, Some(status));
                }
                family.moved = moved.unwrap_or(family.moved);
                match (before.working, after.working) {
                    (false, true) => drop(family.working.insert(index)),
                    (true, false) => drop(family.working.remove(&index)),
                    _ => {}
                }
                book(&mut family.unreported, before.unreported, after.unreported);
                if is_composed {
                    book(&mut family.composed_working, before.working, after.working);
                }
                &mut family.seats
            }
            None => &mut self.root_seat,
        };
        book(&mut seats.taken, before.has_run, after.has_run);
        if before.ticket != after.ticket || before.host != after.host {
            if let Some(ticket) = before.ticket {
                seats.leave(&old_lane, ticket);
            }
            if let Some(ticket) = after.ticket {
                seats.join(&queue_name, ticket, index);
            }
        }
        seats.relist(cap, &mut self.ready);
    }

    /// Sets the tree's limits, on which every timer and every parent's room depend.
    pub(super) fn configure(&mut self, limits: &crate::Limits) {
        let runs: Vec<(Index, Footprint)> = self.runs.iter().map(|&agent| (agent, self.footprint(agent))).collect();
        self.limits = limits.clone().into();
        self.spare = self.indexes().filter_map(|index| Some((self.spare_since(index)?, index))).collect();
        for (agent, before) in runs {
            self.rebook(agent, before);
        }
        for parent in self.indexes() {
            if self[parent].working_children() > 0 {
                self.relist(parent);
            }
        }
    }

    /// The parent's cap may have changed.
    pub(super) fn relist(&mut self, parent: Index) {
        let cap = self.seat_cap(Some(parent));
        if let Some(family) = &mut self.agents.get_mut(parent).family {
            family.seats.relist(cap, &mut self.ready);
        }
    }
}
