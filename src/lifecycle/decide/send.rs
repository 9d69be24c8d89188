//! Messages: down, up, and between a root and a person.

use super::decider::Decider;
use crate::{
    AgentId, Error, Input, Limit, Result, Status,
    lifecycle::{
        calls::Caller,
        events::Event,
        state::{Index, send_fingerprint},
        values::Origin,
    },
    spec::limits::check,
};

impl Decider<'_> {
    /// Gives the receiver's status after the send.
    pub(super) fn send(&mut self, agent: Index, caller: Caller, to: AgentId, input: Input) -> Result<Status> {
        if let Some(parent) = self.state[agent].parent
            && self.state[parent].id == to
        {
            return self.send_up(agent, parent, input);
        }
        let receiver = self.target(agent, caller, to)?;
        match self.state[receiver].parent {
            Some(parent) => self.send_down(parent, receiver, caller, input),
            // Only an operator can name the root.
            None => self.tell(input),
        }
    }

    fn send_up(&mut self, child: Index, parent: Index, input: Input) -> Result<Status> {
        if self.is_new(child, parent, &input)? {
            let from = Some(self.state[child].id);
            self.emit(parent, Event::Received { text: input.text, from, key: input.key, trace: None })?;
        }
        Ok(self.state.shown_status(parent))
    }

    fn send_down(&mut self, parent: Index, child: Index, caller: Caller, input: Input) -> Result<Status> {
        if !self.is_new(parent, child, &input)? {
            return Ok(self.state[child].status);
        }
        if self.nothing_starts_below(parent) {
            let remedy = "nothing starts below an agent that has ended, so send to that agent instead".into();
            return Err(Error::Ended { id: self.state[parent].id, status: self.state[parent].status, remedy });
        }
        if self.state.profile(child).origin == Origin::Composed {
            self.check_send_to_composed(parent, child, caller)?;
        }
        if caller != Caller::Operator {
            self.give_to_caller(child)?;
        }
        // A new turn would begin with this message, and the task would be lost.
        if self.was_kept_from_starting(child) {
            self.retry_alone(child)?;
        }
        let trace = self.trace.clone();
        self.emit(child, Event::Sent { text: input.text, key: input.key, timeout_ms: input.timeout_ms, trace })?;
        self.start_on_input(child)
    }

    /// Whether the agent has ended. A root that is merely at rest has not, since its host may still use its children.
    pub(super) fn nothing_starts_below(&self, parent: Index) -> bool {
        let agent = &self.state[parent];
        if parent == Index::ROOT { agent.status.is_final() } else { !agent.is_working() }
    }

    fn check_send_to_composed(&self, parent: Index, child: Index, caller: Caller) -> Result<()> {
        let envelope = self.state.spec(parent).and_then(|spec| spec.envelope.as_ref());
        if caller != Caller::Operator && envelope.is_some_and(|envelope| !envelope.allows_messages()) {
            return Err(Error::not_allowed(
                "this envelope allows no messages to a composed child; spawn a new one with a fuller brief",
            ));
        }
        let more_at_work = if self.state[child].is_working() { 0 } else { 1 };
        self.check_alive(parent, more_at_work)
    }

    /// A person's message to the root.
    pub(super) fn tell(&mut self, input: Input) -> Result<Status> {
        if !self.is_new(Index::ROOT, Index::ROOT, &input)? {
            return Ok(self.state.shown_status(Index::ROOT));
        }
        let trace = self.trace.clone();
        self.emit(Index::ROOT, Event::Received { text: input.text, from: None, key: input.key, trace })?;
        self.start_on_input(Index::ROOT)
    }

    /// Input from above starts an agent that is at rest or suspended.
    fn start_on_input(&mut self, agent: Index) -> Result<Status> {
        let is_idle = !self.state[agent].is_working() || self.state[agent].wakes_on_inbox();
        if is_idle && self.state.spec(agent).is_some() {
            self.start_or_queue(agent)?;
        }
        Ok(self.state.shown_status(agent))
    }

    /// False if the key says that this message was sent before. An error if the message cannot be sent.
    fn is_new(&self, sender: Index, to: Index, input: &Input) -> Result<bool> {
        if let Some(key) = &input.key {
            self.check_text(sender, key)?;
            match self.state.use_of_key(sender, key) {
                Some(used) if used.fingerprint == send_fingerprint(to, &input.text) => return Ok(false),
                Some(_) => return Err(Error::KeyConflict { key: key.to_string() }),
                None => {}
            }
        }
        self.check_deliverable(to, &input.text)?;
        Ok(true)
    }

    pub(super) fn check_deliverable(&self, to: Index, text: &str) -> Result<()> {
        let agent = &self.state[to];
        if agent.status.is_final() {
            let remedy = "it takes no more input, so spawn a new agent".into();
            return Err(Error::Ended { id: agent.id, status: agent.status, remedy });
        }
        self.check_text(to, text)?;
        check(Limit::MaxUnread, self.state.limit(to, Limit::MaxUnread), agent.messages.len() + 1)
    }
}
