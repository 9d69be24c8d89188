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
        self.begin_scopes()?;
        match what {
            Save::Step { json, reads, usage, in_step } => {
                self.add_usage_of_steps(agent, saved_name::usage_scope(&name), usage)?;
                if self.state.saved(agent, &name).is_none() {
                    self.drop_waits_inside(agent, &name)?;
                    self.emit(agent, Event::Stepped { name: name.clone(), json, reads: unless_empty(reads), in_step })?;
                }
            }
            Save::Round { round, json, is_last, reads, usage, in_step } => {
                self.add_usage_of_steps(agent, saved_name::usage_scope(&name), usage)?;
                if self.is_next_round(agent, &name, round) {
                    self.drop_waits_inside(agent, &name)?;
                    self.close_members_of_round(agent, &name)?;
                    let reads = unless_empty(reads);
                    self.emit(agent, Event::Repeated { name: name.clone(), round, json, is_last, reads, in_step })?;
                }
            }
        }
        self.state.saved(agent, &name).cloned().ok_or_else(Reply::mismatch)
    }

    /// Gives the position of the failure's record.
    pub(super) fn save_failure(&mut self, agent: Index, failed: FailedTry) -> Result<u64> {
        let FailedTry { name, number, failure, messages, usage, mut ended_by } = failed;
        self.add_usage_of_steps(agent, saved_name::usage_scope(&name), usage)?;
        let failures = self.state[agent].past().and_then(|past| past.failures.get(&name));
        if let Some(saved_already) = failures.and_then(|failures| failures.tries.get(number)) {
            return Ok(saved_already.position);
        }
        self.drop_waits_inside(agent, &name)?;
        // Nobody would read what these children go on to do.
        for group in self.state.groups_at_work_inside(agent, &name) {
            self.cancel_group(agent, &group)?;
            ended_by.push(group);
        }
        self.forget_failures(agent, ended_by)?;
        self.emit(agent, Event::StepFailed { name, failure: Box::new(failure), messages })?;
        Ok(self.state.position)
    }

    pub(super) fn forget_failures(&mut self, agent: Index, names: Vec<Text>) -> Result<()> {
        if names.is_empty() { Ok(()) } else { self.emit(agent, Event::Forgotten { names }) }
    }

    /// A suspended runner's next run has news from its children or a person, so it tries again what it could not do.
    pub(super) fn return_after(&mut self, agent: Index, mut failures: Vec<Text>) -> Result<()> {
        // A wait that ran out of time stays over, or each run would wait again.
        failures.retain(|name| self.state[agent].past().is_some_and(|past| past.failures.contains_key(name)));
        let will_be_suspended = self.state[agent].expects_more() || self.state.expects_answer(agent);
        if will_be_suspended { self.forget_failures(agent, failures) } else { Ok(()) }
    }

    /// What a step used is always new, so its `scope` must be one that no report of the lead's own can have.
    pub(super) fn add_usage_of_steps(&mut self, agent: Index, scope: Text, usage: Usage) -> Result<()> {
        if usage == Usage::default() {
            return Ok(());
        }
        self.emit(agent, Event::Used { usage: Box::new(usage), scope: Some(scope) })
    }

    /// Comes before anything is saved under a name, to set this format's names apart from older ones.
    pub(super) fn begin_scopes(&mut self) -> Result<()> {
        if self.state.has_scopes { Ok(()) } else { self.emit(Index::ROOT, Event::Scoped {}) }
    }

    fn is_next_round(&self, agent: Index, name: &str, round: u64) -> bool {
        match self.state.saved(agent, name) {
            None => true,
            Some(Saved::Loop(saved)) => !saved.is_last && saved.round < round,
            Some(Saved::Step { .. } | Saved::Wait(_)) => false,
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
