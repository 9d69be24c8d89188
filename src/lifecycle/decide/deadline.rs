//! Timers and deadlines.
//!
//! The journal's clock for a running turn is only an upper bound: the store may have held the runner up, or the news
//! of its return. So the runner's own process has the last word before a running turn is timed out.
//!
//! A program goes on while that process is paused, and nobody can tell afterwards when it ended. So one that has ended
//! by itself is never late, and one whose deadline is noticed late gets a moment in which to hand in its result.

use super::{Decider, end::End};
use crate::{
    Limit, Result, Status, StopReason,
    id::RunId,
    lifecycle::{
        Event,
        agent::Index,
        command::{Effect, RunClock, RunReport, SLOW_MS},
    },
    time::{millis, words},
};

/// A timer that fires this long after its time shows that a process was paused.
const NOTICED_LATE_MS: u64 = 50;
/// Long enough for a process that has just woken to read its programs' pipes.
const REPRIEVE_MS: u64 = 1_000;

impl Decider<'_> {
    pub(super) fn tick(&mut self) -> Result<()> {
        let state = &*self.state;
        self.waiters.deadline_checks.retain(|_, run| state.running(*run).is_some());
        let mut due: Vec<Index> =
            state.timers.iter().take_while(|&&(at, _)| at <= self.now).map(|&(_, agent)| agent).collect();
        // Ancestors come first in spawn order, so their endings apply first.
        due.sort_unstable();

        for &agent in &due {
            let is_reprieved = self.waiters.reprieves.get(&agent).is_some_and(|&until| until > self.now);
            if self.is_due(agent) && !is_reprieved {
                self.judge_deadline(agent)?;
            }
        }
        self.forget_spent_reprieves();
        for agent in due {
            self.expire_asks(agent)?;
            if self.state[agent].work.as_ref().and_then(|work| work.wake_at).is_some_and(|at| at <= self.now) {
                self.start_or_queue(agent)?;
            }
        }
        self.waiters.check_due(self.now);
        Ok(())
    }

    /// One that is over stays while the turn's worker is asked again, so that its answer earns no second one.
    fn forget_spent_reprieves(&mut self) {
        let checks = &self.waiters.deadline_checks;
        self.waiters.reprieves.retain(|agent, until| *until > self.now || checks.contains_key(agent));
    }

    fn is_program(&self, agent: Index) -> bool {
        let spec = self.state.profile(agent).spec();
        spec.is_some_and(|spec| !spec.get_command().is_empty() || !spec.get_acp().is_empty())
    }

    fn is_due(&self, agent: Index) -> bool {
        self.state.deadline(agent).is_some_and(|deadline| deadline <= self.now)
    }

    fn judge_deadline(&mut self, agent: Index) -> Result<()> {
        let live = self.state[agent].run.as_ref().filter(|_| self.state[agent].status == Status::Running);
        let (Some(worker), Some(run)) = (live.map(|run| run.worker), self.state.run_id(agent)) else {
            return self.time_out(agent);
        };
        if worker == self.env.worker {
            let is_explicit = self.state[agent].work.as_ref().is_some_and(|work| work.deadline.is_some());
            match (self.env.report_on)(run) {
                RunReport::Working { worked_ms } => return self.overdue(run, worked_ms),
                RunReport::Unknown if is_explicit => return self.time_out(agent),
                RunReport::Unknown | RunReport::Exited => {}
            }
        }
        if self.waiters.deadline_checks.insert(agent, run).is_none() {
            self.out.effects.push(Effect::CheckDeadline(worker, run));
        }
        Ok(())
    }

    /// The runner is still there, and has really worked for `worked_ms`.
    pub(super) fn overdue(&mut self, run: RunId, worked_ms: u64) -> Result<()> {
        let Some(agent) = self.state.running(run) else { return Ok(()) };
        self.waiters.deadline_checks.remove(&agent);
        self.correct_clock(agent, worked_ms)?;
        let had_reprieve = self.waiters.reprieves.remove(&agent).is_some();
        let Some(deadline) = self.state.deadline(agent).filter(|&deadline| deadline <= self.now) else { return Ok(()) };
        if !had_reprieve && self.is_program(agent) && millis(self.now.since(deadline)) >= NOTICED_LATE_MS {
            self.waiters.reprieves.insert(agent, self.now.plus(REPRIEVE_MS));
            return Ok(());
        }
        self.time_out(agent)
    }

    /// Records by how much the default deadline's clock is ahead of the runner's own, if that is worth a record.
    pub(super) fn correct_clock(&mut self, agent: Index, worked_ms: u64) -> Result<()> {
        let (Some(work), Some(run)) = (&self.state[agent].work, &self.state[agent].run) else { return Ok(()) };
        let this_stretch_ms = run.working_since.map_or(0, |since| millis(self.now.since(since)));
        let counted_ms = work.worked_ms.saturating_add(this_stretch_ms).saturating_sub(run.worked_before_ms);
        let ms = counted_ms.saturating_sub(worked_ms);
        if work.deadline.is_none() && ms >= SLOW_MS { self.emit(agent, Event::Stalled { ms }) } else { Ok(()) }
    }

    /// Whether a runner that went at this moment had passed its deadline.
    pub(super) fn was_late(&self, agent: Index, clock: RunClock) -> bool {
        let (Some(work), Some(run)) = (&self.state[agent].work, &self.state[agent].run) else { return false };
        match work.deadline {
            _ if self.state[agent].is_deadline_held() || self.is_program(agent) => false,
            Some(deadline) => clock.at > deadline,
            None => {
                run.worked_before_ms.saturating_add(clock.worked_ms) > self.state.limit(agent, Limit::TurnTimeoutMs)
            }
        }
    }

    pub(super) fn time_out(&mut self, agent: Index) -> Result<()> {
        self.end(agent, self.timed_out(agent))
    }

    pub(super) fn timed_out(&self, agent: Index) -> End {
        let error = match self.state[agent].work.as_ref().and_then(|work| work.deadline) {
            Some(deadline) => format!("it had not ended by its deadline, {deadline}"),
            None => {
                format!("it worked for {}, the limit for a turn", words(self.state.limit(agent, Limit::TurnTimeoutMs)))
            }
        };
        End::new(Status::TimedOut, StopReason::Deadline).error(error)
    }
}
