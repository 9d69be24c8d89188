//! Deadlines, and turns that were lost.

use super::{Decider, end::End};
use crate::{
    Limit, OnCrash, Result, Status, StopReason, WorkerId,
    lifecycle::{Event, agent::Index},
    time::words,
};

impl Decider<'_> {
    pub(super) fn tick(&mut self) -> Result<()> {
        let mut due: Vec<Index> =
            self.state.timers.iter().take_while(|&&(at, _)| at <= self.now).map(|&(_, agent)| agent).collect();
        // Ancestors come first in spawn order, so their endings apply first.
        due.sort_unstable();
        for &agent in &due {
            if self.state.deadline(agent).is_some_and(|deadline| deadline <= self.now) {
                self.time_out(agent)?;
            }
        }
        for agent in due {
            if self.state[agent].work.as_ref().and_then(|work| work.retry_at).is_some() {
                self.start_or_queue(agent)?;
            }
        }
        self.waiters.check_due(self.now);
        Ok(())
    }

    pub(super) fn recover(&mut self, dead: Vec<WorkerId>, crashed: bool, detach_queued: bool) -> Result<()> {
        self.dead = dead;
        let agents = if self.state.working == 0 { 0 } else { self.state.agents.len() };
        for index in self.state.indexes().take(agents) {
            let agent = &self.state[index];
            if agent.work.as_ref().and_then(|work| work.deadline).is_some_and(|deadline| deadline <= self.now) {
                self.time_out(index)?;
            } else if agent.status == Status::Running && self.is_orphan(index) {
                self.lose(index, crashed)?;
            }
            if detach_queued {
                self.detach_if_queued(index)?;
            }
        }
        for agent in self.state.runs.clone() {
            if self.is_orphan(agent) {
                self.emit(agent, Event::Stopped { killed: false })?;
            } else {
                // Waits do not outlive the owner that held them.
                self.unblock(agent)?;
            }
        }
        Ok(())
    }

    pub(super) fn detach_if_queued(&mut self, agent: Index) -> Result<()> {
        if self.state[agent].status != Status::Queued {
            return Ok(());
        }
        let outcome = if agent == Index::ROOT { Status::Cancelled } else { Status::Detached };
        let error = "it was queued when its root was opened with nothing allowed to start";
        self.end(agent, End::new(outcome, StopReason::Crash).error(error))
    }

    fn is_orphan(&self, agent: Index) -> bool {
        self.state[agent].run.as_ref().is_some_and(|run| self.dead.contains(&run.worker))
    }

    /// Applies the crash policy to a running agent whose runner is gone without a result.
    pub(super) fn lose(&mut self, agent: Index, crashed: bool) -> Result<()> {
        let is_root = agent == Index::ROOT;
        let resumes = is_root || self.state.profile(agent).spec().is_some_and(|spec| spec.on_crash == OnCrash::Resume);
        let fruitless = self.state[agent].work.as_ref().map_or(0, |work| work.fruitless_resumes);
        let is_spent = crashed && u64::from(fruitless) >= self.state.limit(agent, Limit::MaxResumes);
        if resumes && !is_spent {
            return self.emit(agent, Event::Interrupted { crashed });
        }
        let (reason, error) = match (crashed, resumes) {
            (false, _) => (StopReason::Shutdown, "it was still running when its runtime shut down".into()),
            (true, false) => (StopReason::Crash, "it was running when its process or Manager died".into()),
            (true, true) => (
                StopReason::Crash,
                format!("it was lost in a crash after {fruitless} resumes with no progress, the limit `max_resumes`"),
            ),
        };
        let outcome = if is_root { Status::Failed } else { Status::Detached };
        self.end(agent, End::new(outcome, reason).error(error).runner_is_gone())
    }

    fn time_out(&mut self, agent: Index) -> Result<()> {
        let error = match self.state[agent].work.as_ref().and_then(|work| work.deadline) {
            Some(deadline) => format!("it had not ended by its deadline, {deadline}"),
            None => {
                format!("it worked for {}, the limit for a turn", words(self.state.limit(agent, Limit::TurnTimeoutMs)))
            }
        };
        self.end(agent, End::new(Status::TimedOut, StopReason::Deadline).error(error))
    }
}
