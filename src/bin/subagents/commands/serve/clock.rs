//! The clock of `--in-memory`. It runs as any clock does, and jumps to the next timer when everybody only waits.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use subagents::{Session, WaitsFor, observe::TurnState};
use tokio::time::{self, Instant};

use super::{job::ClientRunner, protocol::values::RequestId, run::Doing};

const TICK: Duration = Duration::from_millis(1);
/// How long nothing must have been said before a jump.
const QUIET: Duration = Duration::from_millis(2);
/// The same, while an agent may have other work beside its wait, or waits for an answer, a signal or a message, which the
/// test may be about to send.
const QUIET_IN_DOUBT: Duration = Duration::from_millis(300);

/// What the host's call means for the clock.
#[derive(Clone, Copy)]
pub enum HostCall {
    /// It ends by itself, and the clock does not jump meanwhile.
    Works,
    /// It waits for agents, at most until this time.
    Waits(Option<Instant>),
    /// It asks for the clock to be moved on to this time.
    Advances(Instant),
}

#[derive(Default)]
pub struct SkippingClock {
    /// Nothing else can run a tree in memory, so every root stays open.
    sessions: Mutex<HashMap<subagents::AgentId, Session>>,
    host_calls: Mutex<HashMap<RequestId, HostCall>>,
}

impl SkippingClock {
    pub fn follow(&self, session: &Session) {
        self.sessions.lock().insert(session.id(), session.clone());
    }

    pub fn begin_call(&self, id: RequestId, call: HostCall) {
        self.host_calls.lock().insert(id, call);
    }

    pub fn end_call(&self, id: &RequestId) {
        self.host_calls.lock().remove(id);
    }

    /// This needs a runtime with one thread.
    pub async fn keep_skipping(&self, runner: &ClientRunner) {
        let mut messages = runner.client.messages();
        let mut quiet_since = Instant::now();
        loop {
            time::sleep(TICK).await;
            let doing = runner.jobs.doing();
            let quiet_enough = if doing == Doing::MayWork { QUIET_IN_DOUBT } else { QUIET };
            if runner.client.messages() != messages || doing == Doing::Works {
                messages = runner.client.messages();
                quiet_since = Instant::now();
            } else if quiet_since.elapsed() >= quiet_enough
                && let Ok(Some(jump)) = self.next_jump(quiet_since.elapsed()).await
                && runner.client.messages() == messages
            {
                time::pause();
                time::advance(jump).await;
                time::resume();
                quiet_since = Instant::now();
            }
        }
    }

    /// Gives `None` if the clock must not jump now, or if there is nothing to jump to.
    async fn next_jump(&self, quiet_for: Duration) -> subagents::Result<Option<Duration>> {
        let host_calls: Vec<HostCall> = self.host_calls.lock().values().copied().collect();
        if host_calls.is_empty() {
            return Ok(None);
        }
        let mut jumps = Vec::new();
        let mut gives_time_to_answer = quiet_for < QUIET_IN_DOUBT;
        for call in host_calls {
            match call {
                HostCall::Works => return Ok(None),
                HostCall::Waits(until) => jumps.extend(until.map(|until| until - Instant::now())),
                HostCall::Advances(until) => {
                    jumps.push(until - Instant::now());
                    gives_time_to_answer = false;
                }
            }
        }

        let sessions: Vec<Session> = self.sessions.lock().values().cloned().collect();
        for session in sessions {
            // A tree that has been deleted has no timer.
            let Ok(diagnostics) = session.diagnostics().await else { continue };
            if diagnostics.turns.iter().any(|turn| turn.state != TurnState::Waiting) {
                return Ok(None);
            }
            if gives_time_to_answer && is_asking(&session).await? {
                return Ok(None);
            }
            jumps.extend(diagnostics.next_timer.map(|timer| timer.since(session.observer().now())));
        }
        Ok(jumps.into_iter().min())
    }
}

async fn is_asking(session: &Session) -> subagents::Result<bool> {
    let tree = session.observer().tree_status(session.id()).await?;
    Ok(tree.agents().iter().any(|agent| {
        matches!(agent.waits_for, Some(WaitsFor::Person { .. } | WaitsFor::Signal { .. } | WaitsFor::Message { .. }))
    }))
}
