//! Questions to a person, and how each ends.

use serde_json::Value;

use super::decider::Decider;
use crate::{
    Ask, AskId, Error, Limit, Result, Text, json,
    lifecycle::{
        events::Event,
        state::{Index, PendingAsk, Saved},
    },
    text::listing,
};

impl Decider<'_> {
    /// An ask whose answer is a message.
    pub(super) fn ask(&mut self, agent: Index, ask: &Ask) -> Result<AskId> {
        // A resumed attempt may ask again what is still open.
        let is_the_same = |open: &PendingAsk| open.name.is_none() && open.ask == *ask;
        if let Some((id, _)) = self.state.asks_of(agent).find(|(_, open)| is_the_same(open)) {
            return Ok(id);
        }
        self.open_ask(agent, ask.clone(), None, false)
    }

    /// An ask with a `name` has its answer saved under that name. An ask `in_place` ends with the run that asked.
    pub(super) fn open_ask(&mut self, agent: Index, ask: Ask, name: Option<Text>, in_place: bool) -> Result<AskId> {
        if !self.state.profile(agent).may_ask() {
            return Err(Error::not_allowed(
                "only a root can ask a person; `send` the question to your parent instead, or set `escalate` in the \
                 spec of this agent or an ancestor",
            ));
        }
        self.check_text(agent, ask.prompt())?;
        json::compile(ask.schema())?;

        let timeout_ms = self.state.limit(agent, Limit::AskTimeoutMs);
        let waits_for_ever = timeout_ms == u64::MAX || (agent == Index::ROOT && name.is_none());
        let until = (!waits_for_ever).then(|| self.now.plus(timeout_ms));
        self.emit(agent, Event::Asked { ask: Box::new(ask), name, in_place, until })?;
        Ok(AskId(self.state.position))
    }

    pub(super) fn open_ask_named(&self, agent: Index, name: &str) -> Option<AskId> {
        match self.saved(agent, name) {
            Some(Saved::Ask(id)) if self.state.asks.contains_key(id) => Some(*id),
            _ => None,
        }
    }

    pub(super) fn answer_ask(&mut self, id: AskId, answer: Value) -> Result<()> {
        let Some(pending) = self.state.asks.get(&id) else {
            return Err(Error::invalid(format!(
                "ask {id} is not open; the open asks are: {}. An ask ends with its answer, its timeout or its turn",
                listing(&Vec::from_iter(self.state.asks.keys()))
            )));
        };
        json::check_depth("the answer", &answer)?;
        json::check_schema(pending.ask.schema(), &answer)?;
        let json = json::canonical(answer);
        self.check_text(pending.agent, &json)?;
        self.end_ask(id, Some(json.into()))
    }

    pub(super) fn withdraw_ask(&mut self, agent: Index, name: &str) -> Result<()> {
        match self.open_ask_named(agent, name) {
            Some(id) => self.end_ask(id, None),
            None => Ok(()),
        }
    }

    pub(super) fn expire_asks(&mut self, agent: Index) -> Result<()> {
        let overdue = self.state.asks_of(agent).filter(|(_, ask)| ask.until.is_some_and(|until| until <= self.now));
        let overdue: Vec<AskId> = overdue.map(|(id, _)| id).collect();
        for id in overdue {
            self.end_ask(id, None)?;
        }
        Ok(())
    }

    /// `json` is the answer, or `None` if the ask ran out of time or was withdrawn.
    fn end_ask(&mut self, ask: AskId, json: Option<Text>) -> Result<()> {
        let Some(pending) = self.state.asks.get(&ask) else { return Ok(()) };
        let agent = pending.agent;
        if pending.name.is_none() {
            return self.emit(agent, Event::Answered { ask, json: json.unwrap_or_else(|| "null".into()) });
        }
        self.emit(agent, Event::Resolved { ask, json })?;
        self.waiters.check(agent);
        if self.state[agent].is_parked() {
            self.start_or_queue(agent)?;
        }
        Ok(())
    }
}
