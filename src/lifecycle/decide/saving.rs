//! Saving a step's value, a step's failure or a round under a name.

use super::decider::Decider;
use crate::{
    Result, Text, Usage,
    lifecycle::{
        calls::{FailedTry, Reply, Save},
        events::{Event, Reads},
        state::{Index, Saved},
        values::saved_name,
    },
};

fn unless_empty(reads: Reads) -> Option<Box<Reads>> {
    if reads == Reads::default() { None } else { Some(Box::new(reads)) }
}

impl Decider<'_> {
    /// Gives what the name stands for afterwards. The first value of a step, and of each round, stands.
    pub(super) fn save(&mut self, agent: Index, name: Text, what: Save) -> Result<Saved> {
        match what {
            Save::Step { json, reads, usage } => {
                self.add_usage_of_step(agent, &name, usage)?;
                if self.state.saved(agent, &name).is_none() {
                    self.drop_waits_inside(agent, &name)?;
                    self.emit(agent, Event::Stepped { name: name.clone(), json, reads: unless_empty(reads) })?;
                }
            }
            Save::Round { round, json, is_last, reads } => {
                if self.is_next_round(agent, &name, round) {
                    self.drop_waits_inside(agent, &name)?;
                    self.close_members_of_round(agent, &name)?;
                    let reads = unless_empty(reads);
                    self.emit(agent, Event::Repeated { name: name.clone(), round, json, is_last, reads })?;
                }
            }
        }
        self.state.saved(agent, &name).cloned().ok_or_else(Reply::mismatch)
    }

    pub(super) fn save_failure(&mut self, agent: Index, failed: FailedTry) -> Result<()> {
        let FailedTry { name, number, failure, messages, usage, ended_by } = failed;
        self.add_usage_of_step(agent, &name, usage)?;
        let failures = self.state[agent].past().and_then(|past| past.failures.get(&name));
        let is_saved_already = failures.is_some_and(|failures| number < failures.tries.len());
        if is_saved_already {
            return Ok(());
        }
        self.drop_waits_inside(agent, &name)?;
        self.forget_failures(agent, ended_by)?;
        self.emit(agent, Event::StepFailed { name, failure: Box::new(failure), messages })
    }

    pub(super) fn forget_failures(&mut self, agent: Index, names: Vec<Text>) -> Result<()> {
        if names.is_empty() { Ok(()) } else { self.emit(agent, Event::Forgotten { names }) }
    }

    /// What a step used is always new, so its scope is one that no report of the lead's own can have.
    pub(super) fn add_usage_of_step(&mut self, agent: Index, step: &str, usage: Usage) -> Result<()> {
        if usage == Usage::default() {
            return Ok(());
        }
        self.emit(agent, Event::Used { usage: Box::new(usage), scope: Some(saved_name::usage_scope(step)) })
    }

    fn is_next_round(&self, agent: Index, name: &str, round: u64) -> bool {
        match self.state.saved(agent, name) {
            None => true,
            Some(Saved::Loop(saved)) => !saved.is_last && saved.round < round,
            Some(Saved::Step(_) | Saved::Wait(_)) => false,
        }
    }

    /// The children that a round has finished with would otherwise count against `max_agents` for ever.
    fn close_members_of_round(&mut self, lead: Index, name: &str) -> Result<()> {
        for member in self.state.members_inside(lead, name) {
            if !self.state[member].is_working() && !self.state[member].is_ending_unread {
                self.close(member)?;
            }
        }
        Ok(())
    }
}
