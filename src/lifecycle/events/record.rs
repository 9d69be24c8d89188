//! An event with its place in the history.

use super::Event;
use crate::{AgentId, Cursor, Timestamp};

/// An [`Event`] with its place in the tree's history.
///
/// It is in its agent's journal. One that changes a child's status, or sends it a message, is in the parent's too.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub(crate) position: u64,
    pub(crate) at: Timestamp,
    pub(crate) agent: AgentId,
    /// The record's number in its agent's journal.
    pub(crate) number: u64,
    /// The parent, and the record's number in the parent's journal.
    pub(crate) parent: Option<(AgentId, std::num::NonZeroU64)>,
    pub(crate) event: Event,
}

impl Record {
    /// Its place among all the records of the tree, from 1.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// When it was decided.
    pub fn at(&self) -> Timestamp {
        self.at
    }

    /// The agent that it is about.
    pub fn agent(&self) -> AgentId {
        self.agent
    }

    /// That agent's parent, if the record is in the parent's journal too.
    pub fn parent(&self) -> Option<AgentId> {
        self.parent.map(|(parent, _)| parent)
    }

    /// Its number in the journal of `agent`, from 1, if it is in that journal.
    pub fn number_in(&self, agent: AgentId) -> Option<Cursor> {
        self.journals().find(|&(owner, _)| owner == agent).map(|(_, number)| Cursor::from(number))
    }

    /// What happened.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// The journals that hold it, with its number in each.
    pub(crate) fn journals(&self) -> impl Iterator<Item = (AgentId, u64)> {
        let own = (self.agent, self.number);
        let parents = self.parent.map(|(parent, number)| (parent, number.get()));
        std::iter::once(own).chain(parents)
    }

    pub(crate) fn damaged(&self, reason: impl Into<String>) -> crate::Error {
        crate::Error::Damaged { agent: self.agent, number: self.number, reason: reason.into() }
    }
}
