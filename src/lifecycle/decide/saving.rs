//! Saving a step, a sleep or an ask under a name.

use super::decider::Decider;
use crate::{
    Result, Text,
    lifecycle::{
        calls::{Reply, Save},
        events::{Event, Reads},
        state::{Index, Saved},
    },
};

impl Decider<'_> {
    pub(super) fn saved(&self, agent: Index, name: &str) -> Option<&Saved> {
        self.state[agent].turn_details()?.saved.get(name)
    }

    /// The first thing that is saved under a name stands.
    pub(super) fn save(&mut self, agent: Index, name: Text, what: Save) -> Result<Saved> {
        if let Some(saved) = self.saved(agent, &name) {
            return Ok(saved.clone());
        }
        match what {
            Save::Step { json, reads } => {
                let reads = (reads != Reads::default()).then(|| Box::new(reads));
                self.emit(agent, Event::Stepped { name: name.clone(), json, reads })?;
            }
            Save::Timer { ms } => self.emit(agent, Event::TimerSet { name: name.clone(), until: self.now.plus(ms) })?,
            Save::Ask { ask, in_place } => {
                self.open_ask(agent, ask, Some(name.clone()), in_place)?;
            }
        }
        self.saved(agent, &name).cloned().ok_or_else(Reply::mismatch)
    }
}
