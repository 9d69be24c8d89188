//! Checks a tree's history against the promises of the lifecycle. It keeps books of its own, and asks the core's
//! state only for an agent's limits and runner.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::{
    AgentId, Ending, Limit, QueueReason, Status, StopReason, Text,
    lifecycle::{Event, Record, TreeState, ticket},
};

/// The first broken promise in a history.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at position {position}, agent {agent}: {rule}")]
#[non_exhaustive]
pub struct Violation {
    /// The position of the record, or of the last record if it is the final state that is wrong.
    pub position: u64,
    /// The agent.
    pub agent: AgentId,
    /// What is wrong.
    pub rule: String,
}

/// Checks a whole history, as [`Observer::history`](crate::observe::Observer::history) gives it.
///
/// - Positions and journal numbers have no gap, and every change of status is in the table.
/// - Each turn ends once, and once more for each retry. An agent has one runner at a time.
/// - No start passes a cap, or a sibling of its type that is ahead in the queue by priority and age.
/// - Each message is consumed once and in order, or is counted as discarded. Each ending is delivered at most once.
/// - Nothing spawns or starts below an agent that has ended.
/// - At the end, nothing works below an ended agent, no agent at rest has unread input, and no agent is suspended
///   with nothing to wake it.
///
/// # Errors
/// The first violation.
pub fn check_history(history: &[Record]) -> Result<(), Violation> {
    let mut books = Books::default();
    for record in history {
        books.enter(record).map_err(|rule| Violation { position: record.position, agent: record.agent, rule })?;
    }
    for (&agent, account) in &books.accounts {
        books.audit(agent, account).map_err(|rule| Violation { position: books.state.position(), agent, rule })?;
    }
    Ok(())
}

#[derive(Default)]
struct Books {
    state: TreeState,
    accounts: BTreeMap<AgentId, Account>,
    /// The tickets of those that wait for a slot, by parent and runner.
    queues: HashMap<(Option<AgentId>, Text), BTreeMap<u64, AgentId>>,
    seats: HashMap<Option<AgentId>, u64>,
    slots: u64,
}

#[derive(Default)]
struct Account {
    parent: Option<AgentId>,
    /// Host code drives it.
    is_host: bool,
    status: Option<Status>,
    reason: Option<QueueReason>,
    ticket: Option<u64>,
    priority: i16,
    turns_ended: u32,
    is_parked: bool,
    has_runner: bool,
    has_slot: bool,
    working_children: usize,
    messages: BTreeSet<u64>,
    notices: BTreeSet<u64>,
    /// What its last ending dropped of those two.
    dropped_messages: BTreeSet<u64>,
    dropped_notices: BTreeSet<u64>,
    /// The position of its last ending.
    ended_at: u64,
}

impl Account {
    fn is_working(&self) -> bool {
        self.status.is_some_and(|status| !status.is_terminal())
    }
}

fn require(holds: bool, rule: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(rule.into()) }
}

impl Books {
    fn account(&mut self, agent: AgentId) -> &mut Account {
        self.accounts.entry(agent).or_default()
    }

    fn enter(&mut self, record: &Record) -> Result<(), String> {
        self.state.apply(record).map_err(|error| error.to_string())?;
        let id = record.agent;
        let position = record.position;
        let account = self.account(id);
        let before = (account.has_runner, account.has_slot);
        match &record.event {
            Event::Opened { spec, .. } => account.is_host = spec.is_none(),
            Event::Spawned { details, .. } => {
                account.parent = record.parent();
                account.messages.insert(position);
                let inherited = record.parent().map_or(0, |parent| self.account(parent).priority);
                self.account(id).priority = details.as_ref().and_then(|details| details.priority).unwrap_or(inherited);
                self.check_parent_lives(id)?;
            }
            Event::Sent { .. } | Event::Received { .. } | Event::Answered { .. } => {
                require(account.status.is_some_and(|status| !status.is_final()), "a message reached a final agent")?;
                account.messages.insert(position);
            }
            Event::Started { turn_id, took, .. } => {
                require(!account.has_runner, "a runner started beside another")?;
                require(turn_id.get() == account.turns_ended + 1, "a turn started that is not the next")?;
                (account.has_runner, account.has_slot) = (true, true);
                took.iter().try_for_each(|&message| account.take(message))?;
                self.check_parent_lives(id)?;
                self.check_start(id)?;
            }
            Event::Took { messages, .. } => messages.iter().try_for_each(|&message| account.take(message))?,
            Event::Delivered { messages, .. } => {
                for &message in messages {
                    if !account.notices.remove(&message) {
                        account.take(message)?;
                    }
                }
            }
            Event::Retried {} => {
                account.turns_ended -= 1;
                account.messages.append(&mut account.dropped_messages);
                account.notices.append(&mut account.dropped_notices);
                self.check_parent_lives(id)?;
                self.check_ending_is_withdrawn(id)?;
            }
            Event::Withdrawn { messages } => {
                for message in messages {
                    account.notices.remove(message);
                }
            }
            Event::Blocked {} => account.has_slot = false,
            Event::Unblocked {} => account.has_slot = account.has_runner,
            Event::Suspended { .. }
            | Event::Parked { .. }
            | Event::Retrying { .. }
            | Event::Interrupted { .. }
            | Event::Stopped { .. }
            | Event::Ended { stopping: false, .. } => (account.has_runner, account.has_slot) = (false, false),
            _ => {}
        }
        let &mut Account { parent, has_runner, has_slot, .. } = self.account(id);
        let seats = self.seats.entry(parent).or_default();
        *seats = *seats + u64::from(has_runner) - u64::from(before.0);
        self.slots = self.slots + u64::from(has_slot) - u64::from(before.1);
        if let Some(ending) = record.event.ending() {
            self.end(record, ending)?;
        }
        record.event.status().map_or(Ok(()), |status| self.change(record, status))
    }

    fn change(&mut self, record: &Record, status: Status) -> Result<(), String> {
        let lane = self.lane(record.agent)?;
        let account = self.accounts.entry(record.agent).or_default();
        let is_allowed = |from: Status| from.can_become(status) || (from, status) == (Status::Queued, Status::Queued);
        require(account.status.is_none_or(is_allowed), "the table does not allow this change")?;
        let was_working = account.is_working();
        require(!was_working || !status.is_terminal() || record.event.ending().is_some(), "a turn has no ending")?;
        (account.status, account.reason) = (Some(status), record.event.queue_reason());
        account.is_parked = matches!(record.event, Event::Parked { .. });
        let queue = self.queues.entry(lane).or_default();
        if let Some(ticket) = account.ticket.take() {
            queue.remove(&ticket);
        }
        account.ticket = (account.reason == Some(QueueReason::Slot)).then(|| ticket(account.priority, record.position));
        if let Some(ticket) = account.ticket {
            queue.insert(ticket, record.agent);
        }
        if let Some(parent) = account.parent {
            let working = &mut self.account(parent).working_children;
            *working = *working + usize::from(!status.is_terminal()) - usize::from(was_working);
        }
        Ok(())
    }

    fn end(&mut self, record: &Record, ending: &Ending) -> Result<(), String> {
        let account = self.account(record.agent);
        account.turns_ended += 1;
        account.ended_at = record.position;
        require(account.is_working() && ending.turn_id.get() == account.turns_ended, "a turn ended twice")?;
        if ending.stop_reason != StopReason::EndTurn {
            require(ending.discarded() == account.messages.len(), "unread input was dropped and not counted")?;
            account.dropped_messages = std::mem::take(&mut account.messages);
            account.dropped_notices = std::mem::take(&mut account.notices);
        } else {
            require(account.notices.is_empty(), "a turn completed with a child's ending unread")?;
        }
        require(account.working_children == 0, "a turn ended above children at work")?;
        if let Some(parent) = account.parent {
            self.account(parent).notices.insert(record.position);
        }
        Ok(())
    }

    fn lane(&self, agent: AgentId) -> Result<(Option<AgentId>, Text), String> {
        let index = self.state.find(agent).map_err(|error| error.to_string())?;
        Ok((self.accounts[&agent].parent, self.state.queue_name(index)))
    }

    fn check_parent_lives(&self, agent: AgentId) -> Result<(), String> {
        let parent = self.accounts[&agent].parent.and_then(|parent| self.accounts.get(&parent));
        let lives =
            |parent: &Account| parent.is_working() || parent.parent.is_none() && parent.status != Some(Status::Closed);
        require(parent.is_none_or(lives), "work began below an agent that has ended")
    }

    fn check_ending_is_withdrawn(&mut self, agent: AgentId) -> Result<(), String> {
        let &mut Account { parent, ended_at, .. } = self.account(agent);
        let Some(parent) = parent.map(|parent| self.account(parent)) else { return Ok(()) };
        parent.dropped_notices.remove(&ended_at);
        require(!parent.notices.contains(&ended_at), "a turn was retried with its ending still to be read")
    }

    /// The agent's own runner is not counted yet.
    fn check_start(&self, agent: AgentId) -> Result<(), String> {
        let account = &self.accounts[&agent];
        let state = &self.state;
        let above = account.parent.and_then(|parent| state.find(parent).ok());
        let cap = above.map_or(1, |parent| state.limit(parent, Limit::MaxRunning));
        require(self.seats.get(&account.parent).is_none_or(|&seats| seats < cap), "the parent's cap was passed")?;
        require(self.slots < state.tree_limit(Limit::MaxTreeRunning), "the tree's cap was passed")?;
        let queue = self.queues.get(&self.lane(agent)?);
        let mut ahead = queue.into_iter().flat_map(|queue| queue.range(..account.ticket.unwrap_or(u64::MAX)));
        // One whose last runner is still stopping cannot start yet.
        require(ahead.all(|(_, sibling)| self.accounts[sibling].has_runner), "it passed a sibling in the queue")
    }

    fn audit(&self, agent: AgentId, account: &Account) -> Result<(), String> {
        let is_idle = !account.is_working();
        require(!is_idle || account.parent.is_none() || account.working_children == 0, "it has ended above work")?;
        require(
            !is_idle || account.is_host || account.parent.is_none() || account.messages.is_empty(),
            "it is at rest with input unread",
        )?;
        let index = self.state.find(agent).map_err(|error| error.to_string())?;
        require(!is_idle || self.state.waits_for(index).is_none(), "its ask outlasted its turn")?;
        if account.is_parked {
            require(self.state.waits_for(index).is_some(), "it is parked with no timer and no ask")?;
        } else if matches!(account.reason, Some(QueueReason::Children | QueueReason::Ask)) {
            require(account.messages.is_empty() && account.notices.is_empty(), "it is suspended with input unread")?;
            let expects = account.working_children > 0 || self.state.expects_answer(index);
            require(expects, "it is suspended with nothing working below it")?;
        }
        Ok(())
    }
}

impl Account {
    fn take(&mut self, id: u64) -> Result<(), String> {
        let oldest = self.messages.first().into_iter().chain(self.notices.first()).min().copied();
        require(self.messages.remove(&id) || self.notices.remove(&id), "a message was consumed twice, or never sent")?;
        require(oldest == Some(id), "a message was consumed out of order")
    }
}
