//! A person's answers.

use serde_json::Value;

use super::decider::Decider;
use crate::{AskId, Error, Result, Text, Timestamp, json, lifecycle::events::Event, text::listing};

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
            return self.emit(agent, Event::Answered { ask: id, json });
        }
        // A time that was up before this answer comes before it, however late its timer fires.
        self.end_waits_that_are_due(agent)?;
        self.end_wait(agent, Event::Resolved { ask: id, json: Some(json), why })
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
