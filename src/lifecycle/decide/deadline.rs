//! Timers and deadlines.
//!
//! The journal's clock for a running turn is only an upper bound: the store may have held the runner up, or the news
//! of its return. So the runner's own process has the last word before a running turn is timed out.
//!
//! A program goes on while that process is paused, and nobody can tell afterwards when it ended. So a program that has
//! ended by itself is never late. A program whose deadline is noticed late gets a short extension, to hand in its result.

use super::{decider::Decider, end::End};
use crate::{
    Limit, Result, Status, StopReason,
    id::RunId,
    lifecycle::{
        calls::{Effect, RunClock, RunReport, SLOW_MS},
        events::Event,
        state::Index,
    },
    time::{millis, words},
};

/// A timer that fires this long after its time shows that a process was paused.
const NOTICED_LATE_MS: u64 = 50;
/// Long enough for a process that has just woken to read its programs' pipes.
const EXTENSION_MS: u64 = 1_000;

impl Decider<'_> {
    pub(super) fn tick(&mut self) -> Result<()> {
        let state = &*self.state;
        self.waiters.deadline_checks.retain(|_, run| state.agent_of_live_run(*run).is_some());
        let mut due: Vec<Index> =
            state.timers.iter().take_while(|&&(due, _)| due <= self.now).map(|&(_, agent)| agent).collect();
        // Ancestors come first in spawn order, so their endings apply first.
        due.sort_unstable();

        for &agent in &due {
            let has_extension = self.waiters.extensions.get(&agent).is_some_and(|&until| until > self.now);
            if self.is_due(agent) && !has_extension {
                self.judge_deadline(agent)?;
            }
        }
        self.forget_spent_extensions();
        for agent in due {
            self.end_waits_that_are_due(agent)?;
            if self.state[agent].wake_at().is_some_and(|due| due <= self.now) {
                self.start_or_queue(agent)?;
            }
        }
        self.waiters.check_timed_out(self.now);
        Ok(())
    }

    /// An extension that is over stays while the turn's worker is asked again, so that the answer earns no second extension.
    fn forget_spent_extensions(&mut self) {
        let checks = &self.waiters.deadline_checks;
        self.waiters.extensions.retain(|agent, until| *until > self.now || checks.contains_key(agent));
    }

    fn is_program(&self, agent: Index) -> bool {
        let spec = self.state.spec(agent);
        spec.is_some_and(|spec| !spec.get_command().is_empty() || !spec.get_acp().is_empty())
    }

    fn is_due(&self, agent: Index) -> bool {
        self.state.deadline(agent).is_some_and(|deadline| deadline <= self.now)
    }

    fn judge_deadline(&mut self, agent: Index) -> Result<()> {
        let Some((worker, run)) = self.live_run(agent) else { return self.time_out(agent) };
        if worker == self.env.worker {
            let has_own_deadline = self.state[agent].own_deadline().is_some();
            match (self.env.report_on)(run) {
                RunReport::Working { worked_ms } => return self.overdue(run, worked_ms),
                RunReport::Unknown if has_own_deadline => return self.time_out(agent),
                RunReport::Unknown | RunReport::Exited => {}
            }
        }
        let was_asked = self.waiters.deadline_checks.insert(agent, run).is_some();
        if !was_asked {
            self.out.effects.push(Effect::CheckDeadline(worker, run));
        }
        Ok(())
    }

    /// The runner is still there, and has really worked for `worked_ms`.
    pub(super) fn overdue(&mut self, run: RunId, worked_ms: u64) -> Result<()> {
        let Some(agent) = self.state.agent_of_live_run(run) else { return Ok(()) };
        self.waiters.deadline_checks.remove(&agent);
        self.correct_clock(agent, worked_ms)?;
        let had_extension = self.waiters.extensions.remove(&agent).is_some();
        let Some(deadline) = self.state.deadline(agent).filter(|&deadline| deadline <= self.now) else { return Ok(()) };
        if !had_extension && self.is_program(agent) && millis(self.now.since(deadline)) >= NOTICED_LATE_MS {
            self.waiters.extensions.insert(agent, self.now.plus(EXTENSION_MS));
            return Ok(());
        }
        self.time_out(agent)
    }

    /// Records by how much the default deadline's clock is ahead of the runner's own, if that is worth a record.
    pub(super) fn correct_clock(&mut self, agent: Index, worked_ms: u64) -> Result<()> {
        let Some(turn) = &self.state[agent].open_turn else { return Ok(()) };
        let Some(run) = &self.state[agent].run else { return Ok(()) };
        let this_stretch_ms = run.working_since.map_or(0, |since| millis(self.now.since(since)));
        let counted_ms = turn.worked_ms.saturating_add(this_stretch_ms).saturating_sub(run.worked_before_ms);
        let ahead_ms = counted_ms.saturating_sub(worked_ms);
        if turn.deadline.is_none() && ahead_ms >= SLOW_MS {
            self.emit(agent, Event::Stalled { ms: ahead_ms })?;
        }
        Ok(())
    }

    /// Whether a runner that went at this moment had passed its deadline.
    pub(super) fn was_late(&self, agent: Index, clock: RunClock) -> bool {
        let Some(run) = self.state[agent].runner() else { return false };
        if self.state[agent].is_deadline_held() || self.is_program(agent) {
            return false;
        }
        match self.state[agent].own_deadline() {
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
        let error = match self.state[agent].own_deadline() {
            Some(deadline) => format!("it had not ended by its deadline, {deadline}"),
            None => {
                format!("it worked for {}, the limit for a turn", words(self.state.limit(agent, Limit::TurnTimeoutMs)))
            }
        };
        End::new(Status::TimedOut, StopReason::Deadline).error(error)
    }
}
