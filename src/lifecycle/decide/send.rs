//! Messages: down, up, and between a root and a person.

use super::Decider;
use crate::{
    AgentId, Error, Input, Limit, Message, Result, Status,
    id::RunId,
    lifecycle::{
        Event, Origin,
        agent::Index,
        command::{Caller, Receipt},
        keys::send_print,
    },
    spec::limits::check,
};

impl Decider<'_> {
    /// Gives the receiver's status after the send.
    pub(super) fn send(&mut self, me: Index, caller: Caller, to: AgentId, input: Input) -> Result<Status> {
        if let Some(parent) = self.state[me].parent.filter(|&parent| self.state[parent].id == to) {
            return self.send_up(me, parent, input);
        }
        let child = self.target(me, caller, to)?;
        match self.state[child].parent {
            Some(parent) => self.send_down(parent, child, caller, input),
            None => self.tell(caller, input),
        }
    }

    fn send_up(&mut self, child: Index, parent: Index, input: Input) -> Result<Status> {
        if self.is_new(child, parent, &input)? {
            self.emit(parent, Event::Received { text: input.text, from: Some(self.state[child].id), key: input.key })?;
        }
        Ok(self.state.shown_status(parent))
    }

    fn send_down(&mut self, parent: Index, child: Index, caller: Caller, input: Input) -> Result<Status> {
        if !self.is_new(parent, child, &input)? {
            return Ok(self.state[child].status);
        }
        let above = &self.state[parent];
        let revives = !self.state[child].is_working();
        if !above.is_working() && (above.parent.is_some() || above.status.is_final()) {
            let remedy = "nothing starts below an agent that has ended, so send to that agent instead".into();
            return Err(Error::Ended { id: above.id, status: above.status, remedy });
        }
        if self.state.profile(child).origin == Origin::Composed {
            let envelope = self.state.profile(parent).spec().and_then(|spec| spec.envelope.as_ref());
            if caller != Caller::Operator && envelope.is_some_and(|envelope| !envelope.allows_messages()) {
                return Err(Error::not_allowed(
                    "this envelope allows no messages to a composed child; spawn a new one with a fuller brief",
                ));
            }
            self.check_alive(parent, usize::from(revives))?;
        }
        if caller != Caller::Operator {
            self.give_to_caller(child)?;
        }
        self.emit(child, Event::Sent { text: input.text, key: input.key, timeout_ms: input.timeout_ms })?;
        self.rouse(child)
    }

    /// A person's message to the root.
    pub(super) fn tell(&mut self, caller: Caller, input: Input) -> Result<Status> {
        self.as_person(caller)?;
        if !self.is_new(Index::ROOT, Index::ROOT, &input)? {
            return Ok(self.state.shown_status(Index::ROOT));
        }
        self.emit(Index::ROOT, Event::Received { text: input.text, from: None, key: input.key })?;
        self.rouse(Index::ROOT)
    }

    /// Input from above starts an agent that is at rest or suspended.
    fn rouse(&mut self, agent: Index) -> Result<Status> {
        let is_idle = !self.state[agent].is_working() || self.state[agent].wakes_on_mail();
        if is_idle && self.state.profile(agent).pinned.is_some() {
            self.start_or_queue(agent)?;
        }
        Ok(self.state.shown_status(agent))
    }

    /// False if the key says that this was sent before; an error if it cannot be sent.
    fn is_new(&self, sender: Index, to: Index, input: &Input) -> Result<bool> {
        if let Some(key) = &input.key {
            self.check_text(sender, key)?;
            match self.state.keyed(sender, key) {
                Some(used) if used.print == send_print(to, &input.text) => return Ok(false),
                Some(_) => return Err(Error::KeyConflict { key: key.to_string() }),
                None => {}
            }
        }
        self.check_deliverable(to, &input.text).map(|()| true)
    }

    pub(super) fn check_deliverable(&self, to: Index, text: &str) -> Result<()> {
        let agent = &self.state[to];
        if agent.status.is_final() {
            let remedy = "it takes no more input, so spawn a new agent".into();
            return Err(Error::Ended { id: agent.id, status: agent.status, remedy });
        }
        self.check_text(to, text)?;
        check(Limit::MaxUnread, self.state.limit(to, Limit::MaxUnread), agent.inbox.len() + 1)
    }

    /// Takes the oldest unread messages and endings, at most `most`.
    pub(super) fn take(
        &mut self,
        agent: Index,
        run: Option<RunId>,
        most: usize,
        receipt: Receipt,
    ) -> Result<Vec<Message>> {
        let inbox = &self.state[agent];
        if let Some(given) = inbox.given(receipt) {
            return Ok(given.iter().map(|item| self.state.read(item)).collect());
        }
        let notices = inbox.notices().map(|(id, ..)| id).take(most);
        let mut ids: Vec<u64> = inbox.inbox.iter().map(Message::id).take(most).chain(notices).collect();
        ids.sort_unstable();
        ids.truncate(most);
        let taken =
            ids.iter().filter_map(|&id| self.state.unread(agent, id)).map(|item| self.state.read(&item)).collect();
        match run {
            _ if ids.is_empty() => {}
            Some(_) => self.emit(agent, Event::Took { messages: ids, receipt })?,
            None => self.emit(agent, Event::Delivered { messages: ids, key: None, receipt })?,
        }
        Ok(taken)
    }

    pub(super) fn dismiss_child_messages(&mut self, agent: Index) -> Result<()> {
        let from_below = self.state[agent].inbox.iter().filter(|message| !message.is_from_above());
        let messages: Vec<u64> = from_below.map(Message::id).collect();
        if messages.is_empty() {
            return Ok(());
        }
        self.emit(agent, Event::Took { messages, receipt: None })
    }

    pub(super) fn as_person(&self, caller: Caller) -> Result<()> {
        match caller {
            Caller::Turn(_) => Err(Error::not_allowed("only the host can act for a person; use `send` inside a turn")),
            Caller::Host | Caller::Operator => Ok(()),
        }
    }
}
