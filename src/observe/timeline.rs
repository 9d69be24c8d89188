//! Where each agent's time went.

use foldhash::HashMap;
use serde::Serialize;

use super::status::AgentStatus;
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
        if let Some(status) = record.event().status() {
            self.change_status(record.agent(), status, record.event().queue_reason(), record.at());
        }
    }

    /// Sets an agent's stretches from the start of its journal and from its present status. What lies between is left out.
    pub(super) fn set_outline(&mut self, agent: &AgentStatus, journal_start: &[Record]) {
        self.0.remove(&agent.id);
        for record in journal_start {
            if record.agent() == agent.id && record.at() < agent.since {
                self.add(record);
            }
        }
        if self.of(agent.id).is_empty() {
            self.change_status(agent.id, Status::Queued, Some(QueueReason::Slot), agent.since);
        }
        self.change_status(agent.id, agent.status, agent.reason, agent.since);
    }

    /// Ends the agent's open stretch, and begins the next one if the agent still has work owed.
    fn change_status(&mut self, agent: AgentId, status: Status, reason: Option<QueueReason>, time: Timestamp) {
        let phase = match reason {
            Some(reason) if reason.is_suspension() => Some(Phase::Suspended),
            Some(_) => Some(Phase::Queued),
            None if status == Status::Running => Some(Phase::Running),
            None => None,
        };
        let stretches = self.0.entry(agent).or_default();
        if let Some(last) = stretches.last_mut()
            && last.until.is_none()
        {
            last.until = Some(time);
        }
        if let Some(phase) = phase {
            stretches.push(Stretch { phase, from: time, until: None });
        }
    }
}
