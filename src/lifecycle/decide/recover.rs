//! Turns that were lost.

use super::{Decider, end::End};
use crate::{
    Limit, OnCrash, Result, Status, StopReason, WorkerId,
    lifecycle::{Event, agent::Index},
};

impl Decider<'_> {
    pub(super) fn recover(&mut self, dead: Vec<WorkerId>, crashed: bool, detach_queued: bool) -> Result<()> {
        self.dead = dead;
        self.free_children_of_dead_hosts()?;
        let agents = if self.state.working == 0 { 0 } else { usize::MAX };
        for index in self.state.indexes().take(agents) {
            let agent = &self.state[index];
            let is_late =
                agent.work.as_ref().and_then(|work| work.deadline).is_some_and(|deadline| deadline <= self.now);
            // A runner on a live worker may have returned in time. That is for a tick to find out.
            if is_late && (agent.status != Status::Running || self.is_on_dead_worker(index)) {
                self.time_out(index)?;
            } else if agent.status == Status::Running && self.is_on_dead_worker(index) {
                self.lose(index, crashed)?;
            }
            if detach_queued {
                self.detach_if_queued(index)?;
            }
        }
        for agent in self.state.runs.clone() {
            if self.is_on_dead_worker(agent) {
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

    fn is_on_dead_worker(&self, agent: Index) -> bool {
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
}
