//! A person's answers.

use serde_json::Value;

use super::decider::Decider;
use crate::{
    AskId, Error, Result, Text, Timestamp, json,
    lifecycle::{events::Event, state::Index},
    text::listing,
};

impl Decider<'_> {
    /// `why` is the person's reason for a no.
    pub(super) fn answer_ask(&mut self, id: AskId, answer: Value, why: Option<Text>) -> Result<()> {
        let Some((agent, wait)) = self.state.wait_of_ask(id) else { return Err(self.not_open(id)) };
        // The ask may still be open only because no process was there to fire its timer.
        if let Some(until) = wait.until
            && until <= self.now
        {
            return Err(too_late(id, until));
        }
        json::check_depth("the answer", &answer)?;
        if let Some(ask) = &wait.ask {
            json::check_schema(ask.schema(), &answer)?;
        }
        let json: Text = json::canonical(answer).into();
        self.check_text(agent, &json)?;
        if let Some(why) = &why {
            self.check_text(agent, why)?;
        }

        if wait.name.is_none() {
            return self.emit(agent, Event::Answered { ask: id, json, why });
        }
        // A time that was up before this answer comes before it, however late its timer fires.
        self.end_waits_that_are_due(agent)?;
        self.end_wait(agent, Event::Resolved { ask: id, json: Some(json), why })
    }

    /// Grants the ask, adds its rules to the tree, and grants the other open asks that those cover.
    pub(super) fn grant_always(&mut self, id: AskId) -> Result<()> {
        let Some((_, wait)) = self.state.wait_of_ask(id) else { return Err(self.not_open(id)) };
        let rules = wait.ask.as_ref().map(|ask| ask.rules().to_vec()).unwrap_or_default();
        if rules.is_empty() {
            return Err(Error::invalid(format!("ask {id} has no rule for its like, so it cannot be granted always")));
        }
        self.answer_ask(id, true.into(), None)?;
        self.emit(Index::ROOT, Event::Granted { rules })?;
        for open in self.state.asks() {
            let is_in_time = open.until.is_none_or(|until| until > self.now);
            if is_in_time && self.state.is_always_granted(&open.ask) {
                self.answer_ask(open.id, true.into(), None)?;
            }
        }
        Ok(())
    }

    fn not_open(&self, id: AskId) -> Error {
        if let Some(&(_, until)) = self.state.expired_asks.iter().find(|(expired, _)| *expired == id) {
            return too_late(id, until);
        }
        Error::invalid(format!(
            "ask {id} is not open; the open asks are: {}. An ask ends with its answer, its deadline or its turn, or when \
             its agent stops waiting for it",
            listing(&Vec::from_iter(self.state.asks.keys()))
        ))
    }
}

fn too_late(id: AskId, deadline: Timestamp) -> Error {
    Error::invalid(format!(
        "ask {id} is not open, since its deadline passed at {deadline}; the answer was not recorded"
    ))
}
