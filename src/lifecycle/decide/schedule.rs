//! Waking suspended agents, and starting turns.

use super::{decider::Decider, end::End};
use crate::{
    AgentId, Error, Result, Status, StopReason, TurnId, WorkerId,
    id::RunId,
    lifecycle::{
        blocked::Waiters,
        calls::{Decision, EarlierRuns, Effect, Env, TurnRequest},
        events::Event,
        state::{Agent, Index, Past, TreeState, TurnDetails, WorkerInfo},
    },
    time::millis,
};

/// Starts another run of the agent's open turn, whatever the turn waits for. It is for a copy of a state, in a replay.
pub(crate) fn start_again(state: &mut TreeState, agent: AgentId, env: &Env<'_>) -> Result<TurnRequest> {
    let agent = state.find(agent)?;
    let mut waiters = Waiters::default();
    let mut decision = Decision::default();
    let mut decider = Decider::new(state, &mut waiters, env, &mut decision);
    decider.end_waits_that_are_due(agent)?;
    if decider.state[agent].status == Status::Running {
        decider.emit(agent, Event::Interrupted { crashed: false })?;
    }
    decider.emit_start(agent, env.worker)
}

impl Decider<'_> {
    /// Wakes the agents that got something. If the budget is spent, fails all that need some of it to start.
    pub(super) fn wake(&mut self) -> Result<()> {
        while let Some(agent) = self.with_news_for_waits.pop() {
            // What comes after a wait's deadline does not end that wait, even if no timer has fired yet.
            self.end_waits_that_are_due(agent)?;
            self.give_to_waits(agent)?;
        }
        self.unpark()?;
        // Each failure is an ending, which may wake a parent in turn.
        loop {
            self.put_dependents_in_order()?;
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
            if self.state[agent].needs_budget_to_start() {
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
            && !state[agent].depends_on_siblings()
            && self.free_slots > 0
            && state.has_free_slot()
            && state.child_queue(parent).is_some_and(|queue| queue.has_room(state.max_running(parent)))
            && state.ready.next(self.env.can_run).is_none()
            && (self.env.can_run)(&state.queue_name(agent))
            && (!state.budget_is_spent() || state[agent].wakes_for_free())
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
        let request = self.emit_start(index, worker)?;
        self.out.effects.push(Effect::Start(worker, Box::new(request)));
        Ok(())
    }

    fn emit_start(&mut self, index: Index, worker: WorkerId) -> Result<TurnRequest> {
        let agent = &self.state[index];
        // A repeated run has the same input again, and takes nothing new.
        let took = if agent.has_input() { None } else { agent.next_input() };
        let turn_id = if agent.is_working() { agent.turn_id } else { TurnId(agent.turn_id.0.saturating_add(1)) };
        let queued_ms = if self.state.awaits_slot(index) { millis(self.now.since(agent.since)) } else { 0 };
        self.emit(index, Event::Started { turn_id, worker, took })?;
        self.turn_request(index, queued_ms)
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
            earlier_runs: turn.details.as_deref().map(|details| earlier_runs(agent, details)),
            trace: turn.details.as_ref().and_then(|details| details.trace.clone()),
            priority: agent.priority(),
            location: agent.location().cloned().map(Box::new),
            workspace_context: state.workspace_context(index, self.now),
        })
    }
}

fn earlier_runs(agent: &Agent, details: &TurnDetails) -> Box<EarlierRuns> {
    Box::new(EarlierRuns {
        past: if details.past.is_of_a_lead() { details.past.clone() } else { Past::default() },
        is_over_budget: agent.runner().is_some_and(|run| run.started_over_budget),
        task: details.task.clone(),
        times_retried: details.times_retried,
        unsaved: details.unsaved.clone(),
    })
}
