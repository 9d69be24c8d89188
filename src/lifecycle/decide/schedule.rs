//! Waking suspended agents, and starting turns.

use super::{decider::Decider, end::End};
use crate::{
    Error, Result, Status, StopReason, TurnId, WorkerId,
    id::RunId,
    lifecycle::{
        calls::{EarlierRuns, Effect, TurnRequest},
        events::Event,
        state::{Index, TurnDetails, WorkerInfo},
    },
    time::millis,
};

impl Decider<'_> {
    /// Wakes the agents whose inbox got something. If the budget is spent, fails all that could start.
    pub(super) fn wake(&mut self) -> Result<()> {
        // Each failure is an ending, which may wake a parent in turn.
        loop {
            for agent in std::mem::take(&mut self.to_wake) {
                if self.state[agent].wakes_on_inbox() && self.state[agent].oldest_unread().is_some() {
                    self.start_or_queue(agent)?;
                }
            }
            if self.state.startable_agents == 0 || !self.state.budget_is_spent() {
                return Ok(());
            }
            self.fail_startable_agents()?;
        }
    }

    fn fail_startable_agents(&mut self) -> Result<()> {
        for agent in self.state.indexes() {
            if self.state[agent].status == Status::Queued && !self.state[agent].is_suspended() {
                let error = Error::BudgetExhausted.to_string();
                self.end(agent, End::new(Status::Failed, StopReason::BudgetExhausted).error(error))?;
            }
        }
        Ok(())
    }

    /// Starts the agent here if that passes nobody and fits every cap. Otherwise puts it at the back of its queue.
    pub(super) fn start_or_queue(&mut self, agent: Index) -> Result<()> {
        if !self.can_start_at_once(agent) {
            return self.emit(agent, Event::Queued {});
        }
        self.free_slots -= 1;
        self.start(agent, self.env.worker)
    }

    fn can_start_at_once(&self, agent: Index) -> bool {
        let state = &*self.state;
        let parent = state[agent].parent;
        state[agent].run.is_none()
            && self.free_slots > 0
            && state.has_free_slot()
            && state.child_queue(parent).is_some_and(|queue| queue.has_room(state.max_running(parent)))
            && state.ready.next(self.env.can_run).is_none()
            && (self.env.can_run)(&state.queue_name(agent))
            && !state.budget_is_spent()
    }

    pub(super) fn start_what_can_start(&mut self) -> Result<()> {
        self.start_ready(self.env.worker, self.free_slots, self.env.can_run)?;
        Ok(())
    }

    /// Gives how many turns were started on the offering worker.
    pub(super) fn take_offer(&mut self, offering: &WorkerInfo, count: usize) -> Result<usize> {
        self.start_ready(offering.worker, count, &|queue_name| offering.can_run(queue_name))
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
        // A repeated run has the same input again, and takes nothing new.
        let took = if agent.has_input() { None } else { agent.oldest_unread() };
        let turn_id = if agent.is_working() { agent.turn_id } else { TurnId(agent.turn_id.0.saturating_add(1)) };
        let queued_ms = if self.state.awaits_slot(index) { millis(self.now.since(agent.since)) } else { 0 };
        self.emit(index, Event::Started { turn_id, worker, took })?;

        let request = self.turn_request(index, queued_ms)?;
        self.out.effects.push(Effect::Start(worker, Box::new(request)));
        Ok(())
    }

    /// The request for the run whose `Started` is the last record.
    fn turn_request(&self, index: Index, queued_ms: u64) -> Result<TurnRequest> {
        let state = &*self.state;
        let agent = &state[index];
        let turn = agent.open_turn.as_ref().ok_or_else(|| state.contradiction("a run has no open turn"))?;
        Ok(TurnRequest {
            run: RunId { agent: agent.id, start: state.position },
            parent: agent.parent.map(|parent| state[parent].id),
            name: agent.name().cloned(),
            turn: agent.turn_id,
            attempt: turn.retries.saturating_add(turn.resumes).saturating_add(1),
            at: self.now,
            queued_ms,
            profile: state.profile(index).clone(),
            limits: state.limits.clone(),
            input: turn.input.clone(),
            endings: turn.endings.iter().map(|ending| state.show_at_ending(ending)).collect(),
            earlier_runs: turn.details.as_deref().map(earlier_runs),
            priority: agent.priority(),
            location: agent.location().cloned().map(Box::new),
            workspace_context: state.workspace_context(index, self.now),
        })
    }
}

fn earlier_runs(details: &TurnDetails) -> Box<EarlierRuns> {
    Box::new(EarlierRuns {
        saved: details.saved.clone(),
        task: details.task.clone(),
        times_retried: details.times_retried,
        unsaved: details.unsaved.clone(),
    })
}
