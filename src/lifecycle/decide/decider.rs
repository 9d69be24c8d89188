//! One decision in progress, and how it records an event.

use std::{collections::VecDeque, num::NonZeroU64, sync::Arc};

use crate::{
    AgentId, Limit, Result, Text, Timestamp, WorkerId,
    lifecycle::{
        blocked::Waiters,
        calls::{CallId, Caller, Decision, Effect, Env, Reply},
        events::{Event, Record, Row, Tells},
        state::{Index, TreeState, WorkerInfo},
    },
    spec::limits::check,
};

pub(super) struct Decider<'a> {
    pub state: &'a mut TreeState,
    pub waiters: &'a mut Waiters,
    pub env: &'a Env<'a>,
    pub out: &'a mut Decision,
    /// Never earlier than the last record, whatever this worker's clock says.
    pub now: Timestamp,
    /// How many more turns the deciding worker can start itself.
    pub free_slots: usize,
    /// Agents that got a message or an ending. They wake last, since the same decision may yet end them.
    pub to_wake: Vec<Index>,
    /// Agents that have a wait, and got a signal or a message.
    pub with_news_for_waits: Vec<Index>,
    /// Parked agents whose wait has ended. They start last, so that their runs hear of all that this decision ends.
    pub to_unpark: Vec<Index>,
    /// Agents whose predecessors may stand otherwise than they did.
    pub to_put_in_order: VecDeque<Index>,
    /// Workers that are known to be gone.
    pub dead: Vec<WorkerId>,
    /// The caller, if it is a host that shares the root.
    pub host: Option<Arc<WorkerInfo>>,
    /// The step or the round that the call comes from.
    pub scope: Option<Text>,
    /// The W3C `traceparent` of the span that the call comes from.
    pub trace: Option<Text>,
}

impl<'a> Decider<'a> {
    pub fn new(state: &'a mut TreeState, waiters: &'a mut Waiters, env: &'a Env<'a>, out: &'a mut Decision) -> Self {
        Self {
            now: env.now.max(state.updated),
            state,
            waiters,
            env,
            out,
            free_slots: env.free_slots,
            to_wake: Vec::new(),
            with_news_for_waits: Vec::new(),
            to_unpark: Vec::new(),
            to_put_in_order: VecDeque::new(),
            dead: Vec::new(),
            host: None,
            scope: None,
            trace: None,
        }
    }

    /// The agent with this id. An operator may name any agent, and others only their own children.
    pub fn target(&self, agent: Index, caller: Caller, id: AgentId) -> Result<Index> {
        if caller == Caller::Operator { self.state.find(id) } else { self.state.child_of(agent, id) }
    }

    /// Like [`target`](Self::target), but an agent may also name itself, and a host any agent.
    pub fn target_or_self(&self, agent: Index, caller: Caller, id: AgentId) -> Result<Index> {
        match caller {
            Caller::Turn(_) if self.state[agent].id != id => self.state.child_of(agent, id),
            _ => self.state.find(id),
        }
    }

    pub fn check_text(&self, agent: Index, text: &str) -> Result<()> {
        check(Limit::MaxTextBytes, self.state.limit(agent, Limit::MaxTextBytes), text.len())
    }

    pub fn answer(&mut self, call: CallId, answer: Result<Reply>) {
        self.out.effects.push(Effect::Answer(call, answer));
    }

    /// Records an event of an agent that exists.
    pub fn emit(&mut self, agent: Index, event: Event) -> Result<()> {
        self.record(Some(agent), self.state[agent].id, self.state[agent].parent, event)?;
        Ok(())
    }

    /// Records the event that creates an agent, and gives the agent.
    pub fn emit_first(&mut self, id: AgentId, parent: Option<Index>, event: Event) -> Result<Index> {
        self.record(None, id, parent, event)
    }

    fn record(&mut self, known: Option<Index>, id: AgentId, parent: Option<Index>, event: Event) -> Result<Index> {
        let in_parents_journal = match parent {
            Some(parent) if event.concerns_parent() => {
                let parent = &self.state[parent];
                Some((parent.id, NonZeroU64::MIN.saturating_add(parent.journal_length)))
            }
            _ => None,
        };
        let record = Record {
            position: self.state.position + 1,
            at: self.now,
            agent: id,
            number: known.map_or(0, |agent| self.state[agent].journal_length) + 1,
            parent: in_parents_journal,
            event,
        };
        let was_working = known.is_some_and(|agent| self.state[agent].is_working());
        let agent = self.state.apply_to(known, &record)?;
        self.spread_news(agent, &record.event, was_working);
        self.out.records.push(record);
        Ok(agent)
    }

    /// Marks the rows, the blocked calls and the suspended agents that an applied event concerns.
    fn spread_news(&mut self, agent: Index, event: &Event, was_working: bool) {
        let rules = event.rules();
        let has_new_status = rules.status.new_status().is_some();
        if has_new_status || rules.row == Row::Changed {
            self.out.changed.push(agent);
        }
        if has_new_status || rules.is_message() {
            self.waiters.check(agent);
        }
        if rules.is_message() {
            self.wake_later(agent);
        }
        if rules.tells == Tells::Waits {
            // A message that is given back can end a blocked call too.
            self.waiters.check(agent);
        }
        if (rules.is_message() || rules.tells == Tells::Waits) && !self.state[agent].waits().is_empty() {
            self.with_news_for_waits.push(agent);
        }
        if rules.tells == Tells::Root {
            self.waiters.check(Index::ROOT);
        }

        let Some(parent) = self.state[agent].parent else { return };
        let is_working = self.state[agent].is_working();
        if is_working != was_working {
            self.waiters.child_changed(parent, agent, !is_working);
            self.to_put_in_order.extend(self.state.dependents_of(agent));
            if is_working && self.state[agent].depends_on_siblings() {
                self.to_put_in_order.push_back(agent);
            }
        }
        if rules.tells == Tells::Parent {
            self.waiters.check(parent);
        }
        if rules.status.ending().is_some() {
            self.wake_later(parent);
        }
    }

    fn wake_later(&mut self, agent: Index) {
        if self.state[agent].wakes_on_inbox() {
            self.to_wake.push(agent);
        }
    }
}
