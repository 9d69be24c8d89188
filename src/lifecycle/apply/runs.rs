//! Runs: how each starts and stops, and the clocks of its turn's deadline.

use super::{Applied, NOT_OPEN};
use crate::{
    Isolation, LimitWait, Text, Timestamp, Usage, WorkerId,
    lifecycle::{
        events::Record,
        state::{Agent, Index, Mismatch, OpenTurn, Run, TreeState},
    },
    time::millis,
};

/// How many killed runners diagnostics remember.
const KILLED_KEPT: usize = 16;

impl TreeState {
    /// `took` is the id of the item that the run takes as its input.
    pub(super) fn start_run(&mut self, index: Index, worker: WorkerId, took: Option<u64>, record: &Record) -> Applied {
        let now = record.at;
        let is_preparing = self.spec(index).is_some_and(|spec| spec.isolation == Isolation::Worktree);
        let deadline = self.timeout_ms(index).map(|timeout| now.plus(timeout));
        let started_over_budget = self.budget_is_spent();
        let agent = self.agent_mut(index);
        agent.hand_workspace_to_runner();
        if let Some(extras) = &mut agent.extras
            && let Some(order) = &mut extras.order
        {
            order.has_started = true;
        }
        let is_new_turn = agent.open_turn.is_none();
        let turn = agent.open_turn.get_or_insert_with(|| Box::new(OpenTurn { deadline, ..OpenTurn::default() }));
        turn.wake_at = None;
        turn.release_deadline(now);
        if !started_over_budget && let Some(details) = &mut turn.details {
            details.has_overspent = false;
        }
        agent.run = Some(Box::new(Run {
            start: record.position,
            turn: agent.turn_id,
            worker,
            started: now,
            seen: now,
            worked_before_ms: turn.worked_ms,
            deadline_at_start_ms: turn.deadline.map(|deadline| millis(deadline.since(now))),
            working_since: Some(now),
            is_preparing,
            started_over_budget,
            is_checked: false,
        }));
        if is_new_turn && let Some(message) = took {
            agent.join_trace_of(message);
        }
        self.take_as_input(index, took.as_slice(), None)
    }

    pub(super) fn forget_stopped_run(&mut self, index: Index, was_killed: bool, now: Timestamp) -> Applied {
        if self.agent_mut(index).run.take().is_none() {
            return Err("the agent has no runner to stop".into());
        }
        if was_killed {
            self.killed.push_back((index, now));
        }
        if self.killed.len() > KILLED_KEPT {
            self.killed.pop_front();
        }
        Ok(())
    }

    pub(super) fn add_usage(&mut self, index: Index, usage: Usage) {
        let agent = self.agent_mut(index);
        **agent.usage.get_or_insert_default() += usage;
        if let Some(turn) = &mut agent.open_turn {
            turn.usage += usage;
            if agent.run.as_ref().is_some_and(|run| run.started_over_budget) {
                turn.details_mut().has_overspent = true;
            }
        }
        self.usage += usage;
        self.change_ancestors(index, |family| family.usage += usage);
    }
}

/// The ways in which a run ends and its turn stays open.
impl Agent {
    pub(super) fn suspend(&mut self, now: Timestamp) {
        self.stop_work_clock(now);
        self.run = None;
        let Some(turn) = &mut self.open_turn else { return };
        // The runner has returned, so the next run is not given the same again.
        turn.endings = Vec::new();
        let input = std::mem::take(&mut turn.input);
        if let Some(first) = input.into_iter().next() {
            turn.details_mut().task.get_or_insert(first.text);
        }
        if let Some(details) = &mut turn.details {
            details.unsaved = None;
            // The next run has another input, so whatever it reports is new.
            details.past.reports.clear();
        }
    }

    pub(super) fn park(
        &mut self,
        until: Option<Timestamp>,
        limit: &Option<Box<LimitWait>>,
        was_in_vain: bool,
        now: Timestamp,
    ) -> Applied {
        self.stop_work_clock(now);
        let run = self.run.take().ok_or(NOT_OPEN)?;
        let turn = self.open_turn.as_mut().ok_or(NOT_OPEN)?;
        turn.wake_at = until;
        if limit.is_some() {
            turn.hold_deadline(now);
        }
        if was_in_vain {
            // Both clocks go back to where they stood when the run started.
            turn.worked_ms = run.worked_before_ms;
            turn.details_mut().held_deadline_ms = run.deadline_at_start_ms;
        }
        let details = turn.details_mut();
        details.is_parked = true;
        details.limit = limit.clone();
        Ok(())
    }

    /// Parks the agent until other code runs it. Its own deadline stands meanwhile, so that nothing below is cancelled.
    pub(super) fn block(&mut self, why: &Text, now: Timestamp) -> Applied {
        let worker = self.run.as_ref().ok_or(NOT_OPEN)?.worker;
        self.park(None, &None, false, now)?;
        let turn = self.open_turn.as_mut().ok_or(NOT_OPEN)?;
        turn.hold_deadline(now);
        turn.details_mut().mismatch = Some(Box::new(Mismatch { why: why.clone(), worker }));
        Ok(())
    }

    pub(super) fn pause_before_retry(&mut self, until: Timestamp, now: Timestamp) {
        self.stop_work_clock(now);
        self.run = None;
        let turn = self.open_turn.get_or_insert_default();
        turn.retries = turn.retries.saturating_add(1);
        turn.wake_at = Some(until);
    }

    pub(super) fn interrupt(&mut self, crashed: bool) {
        // Nobody knows how much of the time since the run's start was work, so none of it is counted.
        self.run = None;
        let turn = self.open_turn.get_or_insert_default();
        if crashed {
            turn.resumes = turn.resumes.saturating_add(1);
            turn.resumes_since_progress = turn.resumes_since_progress.saturating_add(1);
        }
    }

    pub(super) fn forget_wake_up(&mut self) {
        if let Some(turn) = &mut self.open_turn {
            turn.wake_at = None;
        }
    }

    /// Earlier crashes no longer count against `max_resumes`.
    pub(super) fn forget_crashes(&mut self) {
        if let Some(turn) = &mut self.open_turn {
            turn.resumes_since_progress = 0;
        }
    }

    /// The turn has got further, so earlier crashes no longer count against it, and a retry undoes nothing before now.
    pub(super) fn note_progress(&mut self) {
        self.forget_crashes();
        let Some(turn) = &mut self.open_turn else { return };
        if let Some(details) = &mut turn.details {
            details.setbacks = None;
        }
    }

    /// Gives the turn all its retries again.
    pub(super) fn renew_retries(&mut self) {
        if let Some(turn) = &mut self.open_turn {
            // The number of an attempt is the sum of these counts, and stays as it is.
            turn.resumes = turn.resumes.saturating_add(std::mem::take(&mut turn.retries));
        }
    }

    /// Notes progress, and gives the turn its whole default deadline again.
    pub(super) fn note_advance(&mut self, now: Timestamp) {
        self.note_progress();
        let Some(turn) = &mut self.open_turn else { return };
        turn.worked_ms = 0;
        let Some(run) = &mut self.run else { return };
        run.worked_before_ms = 0;
        if run.working_since.is_some() {
            run.working_since = Some(now);
        }
    }
}

/// The clock of the default deadline, which runs only while the agent works.
impl Agent {
    pub(super) fn start_work_clock(&mut self, now: Timestamp) {
        if let Some(run) = &mut self.run {
            run.working_since = Some(now);
        }
    }

    pub(super) fn stop_work_clock(&mut self, now: Timestamp) {
        if let Some(run) = &mut self.run
            && let Some(since) = run.working_since.take()
            && let Some(turn) = &mut self.open_turn
        {
            turn.worked_ms = turn.worked_ms.saturating_add(millis(now.since(since)));
        }
    }

    /// The store held the runner up for this long, which was counted as work.
    pub(super) fn take_back_work(&mut self, stalled_ms: u64, now: Timestamp) {
        let Some(run) = &mut self.run else { return };
        let Some(turn) = &mut self.open_turn else { return };
        if let Some(since) = &mut run.working_since {
            turn.worked_ms = turn.worked_ms.saturating_add(millis(now.since(*since)));
            *since = now;
        }
        turn.worked_ms = turn.worked_ms.saturating_sub(stalled_ms);
    }

    pub(super) fn wait_at_gate(
        &mut self,
        gate: &Option<Text>,
        limit: &Option<Box<LimitWait>>,
        now: Timestamp,
    ) -> Applied {
        let turn = self.open_turn.as_mut().ok_or(NOT_OPEN)?;
        if limit.is_some() {
            turn.hold_deadline(now);
        } else {
            turn.release_deadline(now);
        }
        let details = turn.details_mut();
        details.gate = gate.clone();
        details.limit = limit.clone();
        Ok(())
    }
}

/// The clock of a turn's own deadline, which stops only for a rate or usage limit, and while the agent is blocked.
impl OpenTurn {
    fn hold_deadline(&mut self, now: Timestamp) {
        if let Some(deadline) = self.deadline.take() {
            self.details_mut().held_deadline_ms = Some(millis(deadline.since(now)));
        }
    }

    fn release_deadline(&mut self, now: Timestamp) {
        if let Some(details) = &mut self.details
            && let Some(left_ms) = details.held_deadline_ms.take()
        {
            self.deadline = Some(now.plus(left_ms));
        }
    }
}
