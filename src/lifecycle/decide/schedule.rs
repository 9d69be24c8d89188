//! Waking suspended agents, and starting turns.

use super::{Decider, end::End};
use crate::{
    Error, Result, Status, StopReason, WorkerId,
    id::RunId,
    lifecycle::{
        Event,
        agent::Index,
        command::{Effect, Reply, TurnRequest},
        hosts::WorkerInfo,
    },
    time::millis,
};

impl Decider<'_> {
    pub(super) fn wake(&mut self) -> Result<()> {
        loop {
            for agent in std::mem::take(&mut self.to_wake) {
                if self.state[agent].wakes_on_mail() && self.state[agent].next_unread().is_some() {
                    self.start_or_queue(agent)?;
                }
            }
            if self.state.startable == 0 || !self.state.budget_is_spent() {
                return Ok(());
            }
            for agent in self.state.indexes() {
                if self.state[agent].status == Status::Queued && !self.state[agent].is_suspended() {
                    let error = Error::BudgetExhausted.to_string();
                    self.end(agent, End::new(Status::Failed, StopReason::BudgetExhausted).error(error))?;
                }
            }
        }
    }

    /// Starts the agent here if that passes nobody and fits every cap; otherwise puts it at the back of the queue.
    pub(super) fn start_or_queue(&mut self, agent: Index) -> Result<()> {
        let state = &*self.state;
        let parent = self.state[agent].parent;
        let starts = state[agent].run.is_none()
            && self.free_slots > 0
            && state.has_free_slot()
            && state.seats(parent).is_some_and(|seats| (seats.taken as u64) < state.seat_cap(parent))
            && state.ready.next(self.env.can_run).is_none()
            && (self.env.can_run)(&state.queue_name(agent))
            && !state.budget_is_spent();
        if !starts {
            return self.emit(agent, Event::Queued {});
        }
        self.free_slots -= 1;
        self.start(agent, self.env.worker)
    }

    pub(super) fn schedule(&mut self) -> Result<()> {
        self.start_ready(self.env.worker, self.free_slots, self.env.can_run).map(drop)
    }

    pub(super) fn take_offer(&mut self, worker_info: &WorkerInfo, count: usize) -> Result<Reply> {
        self.start_ready(worker_info.worker, count, &|queue_name| worker_info.can_run(queue_name)).map(Reply::Started)
    }

    fn start_ready(&mut self, worker: WorkerId, most: usize, can_run: &dyn Fn(&str) -> bool) -> Result<usize> {
        let mut started = 0;
        while started < most && self.state.has_free_slot() {
            let Some(agent) = self.state.ready.next(can_run) else { break };
            self.start(agent, worker)?;
            started += 1;
        }
        Ok(started)
    }

    fn start(&mut self, index: Index, worker: WorkerId) -> Result<()> {
        let agent = &self.state[index];
        let is_repeat = agent.work.as_ref().is_some_and(|work| !work.input.is_empty());
        let took = agent.next_unread().filter(|_| !is_repeat);
        let turn_id = crate::TurnId(agent.turn.0.saturating_add(u32::from(!agent.is_working())));
        let queued_ms = if self.state.awaits_slot(index) { millis(self.now.since(agent.since)) } else { 0 };
        self.emit(index, Event::Started { turn_id, worker, took })?;

        let agent = &self.state[index];
        let request = TurnRequest {
            run: RunId { agent: agent.id, start: self.state.position },
            parent: agent.parent.map(|parent| self.state[parent].id),
            name: agent.name().cloned(),
            turn: turn_id,
            attempt: agent.work.as_ref().map_or(0, |work| work.retries.saturating_add(work.resumes)).saturating_add(1),
            at: self.now,
            queued_ms,
            profile: self.state.profile(index).clone(),
            limits: self.state.limits.clone(),
            input: agent.work.as_ref().map(|work| work.input.clone()).unwrap_or_default(),
            endings: agent
                .work
                .iter()
                .flat_map(|work| &work.endings)
                .filter_map(|item| self.state.ended(item))
                .collect(),
            carried: agent.lead().map(|lead| Box::new(lead.carried())),
            priority: agent.priority(),
            location: agent.location().cloned().map(Box::new),
            workspace_context: self.state.workspace_context(index, self.now),
        };
        self.out.effects.push(Effect::Start(worker, Box::new(request)));
        Ok(())
    }
}
