//! The one durable wait, for any of an answer, a time, some signals and a message. The first to be recorded ends it.

use std::sync::Arc;

use super::decider::Decider;
use crate::{
    Ask, AskId, Error, Limit, Result, Text, Timestamp, json,
    lifecycle::{
        calls::{Reply, WaitRequest, WaitTime},
        events::{Event, WaitCases, WokenBy},
        state::{DurableWait, Index, Saved, SavedWait, WaitEnd},
        values::saved_name,
    },
};

impl Decider<'_> {
    /// Gives the wait as it then stands, or whatever else was saved under its name before.
    pub(super) fn begin_wait(&mut self, agent: Index, name: Option<Text>, request: WaitRequest) -> Result<Saved> {
        if let Some(saved) = self.same_wait(agent, name.as_deref(), request.ask.as_ref()) {
            return Ok(saved);
        }
        if let Some(ask) = &request.ask {
            self.check_ask(agent, ask)?;
        }
        for signal in &request.signals {
            saved_name::check(&signal.name, "a signal")?;
        }

        let ask = request.ask.clone();
        let is_a_leads = name.is_some() && !request.in_place;
        let event = self.beginning(agent, name.clone(), request)?;
        if is_a_leads {
            self.begin_scopes()?;
        }
        self.emit(agent, event)?;
        if let Some(ask) = &ask
            && self.state.is_always_granted(ask)
        {
            let id = AskId(self.state.position);
            let begun = self.same_wait(agent, name.as_deref(), Some(ask));
            self.answer_ask(id, true.into(), None)?;
            // An ask without a name leaves nothing saved.
            return self.same_wait(agent, name.as_deref(), None).or(begun).ok_or_else(Reply::mismatch);
        }
        // What came before the wait wins, even over a deadline that has already passed.
        self.give_to_waits(agent)?;
        self.end_waits_that_are_due(agent)?;
        self.same_wait(agent, name.as_deref(), ask.as_ref()).ok_or_else(Reply::mismatch)
    }

    /// A wait without a name is known by its ask, which a resumed attempt may make again while it is open.
    fn same_wait(&self, agent: Index, name: Option<&str>, ask: Option<&Ask>) -> Option<Saved> {
        if let Some(name) = name {
            return self.state.saved(agent, name).cloned();
        }
        let mut waits = self.state[agent].waits().iter();
        let wait = waits.find(|wait| wait.name.is_none() && wait.ask.as_deref() == ask)?;
        Some(Saved::Wait(Arc::new(SavedWait { wait: Some(wait.clone()), end: None, position: None })))
    }

    fn check_ask(&self, agent: Index, ask: &Ask) -> Result<()> {
        if !self.state.profile(agent).may_ask() {
            return Err(Error::not_allowed(
                "only a root can ask a person; `send` the question to your parent instead, or set `escalate` in the \
                 spec of this agent or an ancestor. A changed spec applies only to agents that are spawned after the change",
            ));
        }
        self.check_text(agent, ask.prompt())?;
        json::compile(ask.schema())?;
        if !ask.rules().is_empty() {
            self.check_text(agent, &ask.rules().concat())?;
            json::check_schema(ask.schema(), &true.into())?;
        }
        Ok(())
    }

    /// The event that begins the wait.
    fn beginning(&self, agent: Index, name: Option<Text>, request: WaitRequest) -> Result<Event> {
        let WaitRequest { ask, in_place, time, signals, message } = request;
        let until = time.map(|time| match time {
            WaitTime::AfterMs(millis) => self.now.plus(millis),
            WaitTime::At(time) => time,
        });
        let cases = WaitCases { until, signals, message };
        if let Some(ask) = ask {
            let until = until.or_else(|| self.end_of_ask_timeout(agent, name.is_some()));
            let or = if cases == WaitCases::default() { None } else { Some(Box::new(cases)) };
            return Ok(Event::Asked { ask: Box::new(ask), name, in_place, until, or });
        }
        let name = name.ok_or_else(Reply::mismatch)?;
        if cases.message || !cases.signals.is_empty() {
            return Ok(Event::Awaited { name, cases: Box::new(cases) });
        }
        match until {
            Some(until) => Ok(Event::TimerSet { name, until }),
            None => Err(Error::invalid("nothing could end this wait; give it a time, an ask, a signal or a message")),
        }
    }

    /// A root's ask whose answer is a message has no time limit, since a person talks to that root anyway.
    fn end_of_ask_timeout(&self, agent: Index, has_name: bool) -> Option<Timestamp> {
        let timeout_ms = self.state.limit(agent, Limit::AskTimeoutMs);
        let waits_for_ever = timeout_ms == u64::MAX || (agent == Index::ROOT && !has_name);
        if waits_for_ever { None } else { Some(self.now.plus(timeout_ms)) }
    }

    /// Records an event that ends a wait with a name, and tells whoever waits.
    pub(super) fn end_wait(&mut self, agent: Index, event: Event) -> Result<()> {
        self.emit(agent, event)?;
        self.waiters.check(agent);
        if self.state[agent].is_parked() {
            self.to_unpark.push(agent);
        }
        Ok(())
    }

    pub(super) fn end_waits_that_are_due(&mut self, agent: Index) -> Result<()> {
        let due = self.state[agent].waits().iter().filter(|wait| wait.is_due(self.now));
        let mut due = Vec::from_iter(due.cloned());
        due.sort_by_key(|wait| wait.until);
        for wait in due {
            match (wait.name.clone(), wait.ask_id()) {
                (None, Some(ask)) => self.emit(agent, Event::Answered { ask, json: "null".into(), why: None })?,
                (Some(_), Some(ask)) => self.end_wait(agent, Event::Resolved { ask, json: None, why: None })?,
                (Some(name), None) if wait.is_only_a_timer() => {
                    // An agent that is parked for this sleep has its own time to wake. Format 2 never recorded the end of
                    // a sleep, so this may be one that the agent left long ago.
                    self.emit(agent, Event::Woken { name, by: WokenBy::Time })?;
                    self.waiters.check(agent);
                }
                (Some(name), None) => self.end_wait(agent, Event::Woken { name, by: WokenBy::Time })?,
                (None, None) => {}
            }
        }
        Ok(())
    }

    /// Gives the agent's unread signals and messages to the waits that take them. Older waits choose first.
    pub(super) fn give_to_waits(&mut self, agent: Index) -> Result<()> {
        let takers = self.state[agent].waits().iter().filter(|wait| wait.takes_signals_or_messages());
        for wait in Vec::from_iter(takers.cloned()) {
            if let Some(name) = wait.name.clone()
                && let Some(by) = self.oldest_for(agent, &wait)
            {
                self.end_wait(agent, Event::Woken { name, by })?;
            }
        }
        Ok(())
    }

    fn oldest_for(&self, agent: Index, wait: &DurableWait) -> Option<WokenBy> {
        let message = if wait.cases.message { self.state[agent].unread_message_ids().next() } else { None };
        match (self.signal_for(agent, wait), message) {
            (Some(WokenBy::Signal { id }), Some(message)) if id < message => Some(WokenBy::Signal { id }),
            (_, Some(id)) => Some(WokenBy::Message { id }),
            (signal, None) => signal,
        }
    }

    pub(super) fn drop_wait(&mut self, agent: Index, name: Text) -> Result<()> {
        let is_needed = match self.state.saved(agent, &name) {
            Some(Saved::Wait(saved)) => saved.end != Some(WaitEnd::Dropped),
            Some(Saved::Step { .. } | Saved::Loop(_)) => false,
            None => true,
        };
        if is_needed { self.end_wait(agent, Event::Dropped { name }) } else { Ok(()) }
    }

    /// Drops the waits that are still open inside a step or a round which is over.
    pub(super) fn drop_waits_inside(&mut self, agent: Index, outer: &str) -> Result<()> {
        let names = self.state[agent].waits().iter().filter_map(|wait| wait.name.clone());
        for name in Vec::from_iter(names.filter(|name| saved_name::is_inside(name, outer))) {
            self.drop_wait(agent, name)?;
        }
        Ok(())
    }
}
