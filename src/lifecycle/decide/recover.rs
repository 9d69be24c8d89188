//! Turns that were lost, and calls that must not be decided any more.

use super::{decider::Decider, end::End};
use crate::{
    Limit, OnCrash, Result, Status, StopReason, WorkerId,
    lifecycle::{events::Event, state::Index},
};

impl Decider<'_> {
    /// `crashed` is false if these workers shut down in good order.
    pub(super) fn recover(&mut self, dead: Vec<WorkerId>, crashed: bool, detach_queued: bool) -> Result<()> {
        self.dead = dead;
        self.free_children_of_dead_hosts()?;
        if !self.state.is_at_rest() {
            for agent in self.state.indexes() {
                self.recover_turn(agent, crashed)?;
                if detach_queued {
                    self.detach_if_queued(agent)?;
                }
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

    fn recover_turn(&mut self, agent: Index, crashed: bool) -> Result<()> {
        let is_running = self.state[agent].status == Status::Running;
        if is_running && !self.is_on_dead_worker(agent) {
            // That runner may have returned in time, which is for a tick to find out.
            return Ok(());
        }
        if self.state[agent].own_deadline().is_some_and(|deadline| deadline <= self.now) {
            self.time_out(agent)
        } else if !is_running {
            Ok(())
        } else if crashed {
            self.lose_in_crash(agent)
        } else {
            self.lose_in_shutdown(agent)
        }
    }

    pub(super) fn detach_if_queued(&mut self, agent: Index) -> Result<()> {
        if self.state[agent].status != Status::Queued {
            return Ok(());
        }
        // A detached root could never be used again.
        let outcome = if agent == Index::ROOT { Status::Cancelled } else { Status::Detached };
        let error = "it was queued when its root was opened with nothing allowed to start";
        self.end(agent, End::new(outcome, StopReason::Crash).error(error))
    }

    fn is_on_dead_worker(&self, agent: Index) -> bool {
        self.state[agent].runner().is_some_and(|run| self.dead.contains(&run.worker))
    }

    /// Applies the crash policy to a running agent whose runner is gone without a result.
    pub(super) fn lose_in_crash(&mut self, agent: Index) -> Result<()> {
        if !self.resumes(agent) {
            return self.give_up(agent, StopReason::Crash, "it was running when its process or Manager died");
        }
        let resumes = self.state[agent].open_turn.as_ref().map_or(0, |turn| turn.resumes_since_progress);
        if u64::from(resumes) >= self.state.limit(agent, Limit::MaxResumes) {
            let error =
                format!("it was lost in a crash after {resumes} resumes with no progress, the limit `max_resumes`");
            return self.give_up(agent, StopReason::Crash, &error);
        }
        self.emit(agent, Event::Interrupted { crashed: true })
    }

    fn lose_in_shutdown(&mut self, agent: Index) -> Result<()> {
        if !self.resumes(agent) {
            return self.give_up(agent, StopReason::Shutdown, "it was still running when its runtime shut down");
        }
        self.emit(agent, Event::Interrupted { crashed: false })
    }

    fn resumes(&self, agent: Index) -> bool {
        agent == Index::ROOT || self.state.spec(agent).is_some_and(|spec| spec.on_crash == OnCrash::Resume)
    }

    fn give_up(&mut self, agent: Index, reason: StopReason, error: &str) -> Result<()> {
        let outcome = if agent == Index::ROOT { Status::Failed } else { Status::Detached };
        self.end(agent, End::new(outcome, reason).error(error).runner_is_gone())
    }

    pub(super) fn fence(&mut self, worker: WorkerId, token: u64) -> Result<()> {
        if self.state.agents.is_empty() || self.state.is_fenced(worker, token) {
            return Ok(());
        }
        self.emit(Index::ROOT, Event::Fenced { worker, token })
    }
}
