//! Where each agent's time went.

use foldhash::HashMap;
use serde::Serialize;

use crate::{AgentId, QueueReason, Status, Timestamp, lifecycle::Record};

/// What an agent with work owed was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, Serialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// Waiting for a slot or a retry.
    Queued,
    /// In a turn.
    Running,
    /// Waiting for its children, a timer or a person, with no actor.
    Suspended,
}

/// An unbroken time in one [`Phase`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stretch {
    /// What the agent was doing.
    pub phase: Phase,
    /// When it began.
    pub from: Timestamp,
    /// When it ended, unless it is still going on.
    pub until: Option<Timestamp>,
}

/// The stretches of every agent of a tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timeline(HashMap<AgentId, Vec<Stretch>>);

impl Timeline {
    /// One agent's stretches, in order.
    pub fn of(&self, agent: AgentId) -> &[Stretch] {
        self.0.get(&agent).map_or(&[], Vec::as_slice)
    }

    pub(super) fn add(&mut self, record: &Record) {
        let phase = match (record.event().status(), record.event().queue_reason()) {
            (None, _) => return,
            (_, Some(QueueReason::Children | QueueReason::Ask | QueueReason::Timer)) => Some(Phase::Suspended),
            (_, Some(_)) => Some(Phase::Queued),
            (Some(status), None) => (status == Status::Running).then_some(Phase::Running),
        };
        let stretches = self.0.entry(record.agent()).or_default();
        if let Some(last) = stretches.last_mut() {
            last.until.get_or_insert(record.at());
        }
        if let Some(phase) = phase {
            stretches.push(Stretch { phase, from: record.at(), until: None });
        }
    }
}
