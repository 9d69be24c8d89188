//! Checks a tree's history against the promises of the lifecycle.
//!
//! The checker tracks each agent by itself, so that it does not share a mistake with the core. It asks the core's state
//! only for an agent's limits, its queue and what it waits for.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::{
    AgentId, Ending, Limit, QueueReason, Status, StopReason, Text,
    lifecycle::{Event, Record, TreeState, WokenBy, ticket},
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
/// - Each message is consumed once and in order, unless it is given back, or is counted as discarded. Each ending is delivered at most once.
/// - Nothing spawns or starts below an agent that has ended, or starts before its predecessors have completed.
/// - At the end, nothing works below an ended agent, no agent at rest has unread input, and no agent is suspended
///   with nothing to wake it.
///
/// # Errors
/// The first violation.
pub fn check_history(history: &[Record]) -> Result<(), Violation> {
    let mut checker = HistoryChecker::default();
    for record in history {
        let violation = |rule| Violation { position: record.position, agent: record.agent, rule };
        checker.check_record(record).map_err(violation)?;
    }
    for (&agent, tracked) in &checker.agents {
        let violation = |rule| Violation { position: checker.state.position(), agent, rule };
        checker.check_final_state(agent, tracked).map_err(violation)?;
    }
    Ok(())
}

/// The error says which rule is broken.
type Checked<T = ()> = Result<T, String>;

fn require(holds: bool, rule: &str) -> Checked {
    if holds { Ok(()) } else { Err(rule.into()) }
}

#[derive(Default)]
struct HistoryChecker {
    state: TreeState,
    agents: BTreeMap<AgentId, TrackedAgent>,
    /// The agents that wait for a slot, by their tickets. The lowest ticket of a queue is the next to start.
    queues: HashMap<QueueKey, BTreeMap<u64, AgentId>>,
    /// How many children of each parent have a runner. The root's own runner is counted under `None`.
    runners_by_parent: HashMap<Option<AgentId>, u64>,
    /// How many runners of the tree are not blocked in a wait.
    slots_taken: u64,
}

/// Siblings stand in one queue if they need the same runner.
#[derive(PartialEq, Eq, Hash)]
struct QueueKey {
    parent: Option<AgentId>,
    name: Text,
}

#[derive(Default)]
struct TrackedAgent {
    parent: Option<AgentId>,
    is_driven_by_host: bool,
    status: Option<Status>,
    reason: Option<QueueReason>,
    /// The agent's place in its queue, while it waits for a slot.
    ticket: Option<u64>,
    priority: i16,
    turns_ended: u32,
    is_parked: bool,
    has_runner: bool,
    has_slot: bool,
    working_children: usize,
    /// The positions of the messages that the agent has not read.
    messages: BTreeSet<u64>,
    /// The positions of its children's endings that the agent has not read.
    notices: BTreeSet<u64>,
    /// The messages and notices that the agent's last ending dropped. A retry brings them back.
    dropped_messages: BTreeSet<u64>,
    dropped_notices: BTreeSet<u64>,
    last_ending_position: u64,
    last_outcome: Option<Status>,
    /// The siblings that must have completed by the agent's first start.
    awaited_predecessors: Vec<AgentId>,
}

impl TrackedAgent {
    fn is_working(&self) -> bool {
        self.status.is_some_and(|status| !status.is_terminal())
    }

    /// Marks a message or a notice as read. It must be the oldest unread one of both kinds.
    fn consume(&mut self, position: u64) -> Checked {
        let was_unread = self.messages.remove(&position) || self.notices.remove(&position);
        require(was_unread, "a message was consumed twice, or never sent")?;
        let has_older = |unread: &BTreeSet<u64>| unread.first().is_some_and(|&oldest| oldest < position);
        require(!has_older(&self.messages) && !has_older(&self.notices), "a message was consumed out of order")
    }
}

impl HistoryChecker {
    fn agent(&mut self, id: AgentId) -> &mut TrackedAgent {
        self.agents.entry(id).or_default()
    }

    fn check_record(&mut self, record: &Record) -> Checked {
        let moves_from =
            if let Event::Hosted { .. } = record.event { Some(self.queue_key(record.agent)?) } else { None };
        self.state.apply(record).map_err(|error| error.to_string())?;
        if let Some(old_queue) = moves_from {
            self.move_ticket(record.agent, &old_queue)?;
        }
        let before = self.agent(record.agent);
        let had_runner = before.has_runner;
        let had_slot = before.has_slot;
        self.check_event(record)?;

        let after = &self.agents[&record.agent];
        let runners = self.runners_by_parent.entry(after.parent).or_default();
        *runners = *runners + u64::from(after.has_runner) - u64::from(had_runner);
        self.slots_taken = self.slots_taken + u64::from(after.has_slot) - u64::from(had_slot);

        if let Some(ending) = record.event.ending() {
            self.check_ending(record, ending)?;
        }
        if let Some(status) = record.event.status() {
            self.check_status_change(record, status)?;
        }
        Ok(())
    }

    /// Checks and tracks what is particular to each kind of event.
    fn check_event(&mut self, record: &Record) -> Checked {
        let id = record.agent;
        let agent = self.agent(id);
        match &record.event {
            Event::Opened { spec, .. } => agent.is_driven_by_host = spec.is_none(),
            Event::Spawned { details, .. } => {
                agent.parent = record.parent();
                agent.messages.insert(record.position);
                let own_priority = details.as_ref().and_then(|details| details.priority);
                let parents_priority = record.parent().map_or(0, |parent| self.agent(parent).priority);
                self.agent(id).priority = own_priority.unwrap_or(parents_priority);
                self.check_parent_lives(id)?;
            }
            Event::Sent { .. } | Event::Received { .. } | Event::Answered { .. } | Event::SentBack { .. } => {
                require(agent.status.is_some_and(|status| !status.is_final()), "a message reached a final agent")?;
                agent.messages.insert(record.position);
            }
            Event::Started { turn_id, took, .. } => {
                require(!agent.has_runner, "a runner started beside another")?;
                require(turn_id.get() == agent.turns_ended + 1, "a turn started that is not the next")?;
                agent.has_runner = true;
                agent.has_slot = true;
                if let Some(position) = *took {
                    agent.consume(position)?;
                }
                self.check_parent_lives(id)?;
                self.check_start(id)?;
                self.check_predecessors_completed(id)?;
            }
            Event::Ordered { after } => agent.awaited_predecessors.clone_from(after),
            Event::Took { messages, .. } => {
                for &position in messages {
                    agent.consume(position)?;
                }
            }
            Event::Delivered { messages, .. } => {
                for &position in messages {
                    // A wait can give endings in any order.
                    let was_a_notice = agent.notices.remove(&position);
                    if !was_a_notice {
                        agent.consume(position)?;
                    }
                }
            }
            Event::Woken { by: WokenBy::Message { id }, .. } => {
                require(agent.messages.pop_first() == Some(*id), "a wait took a message that is not the oldest")?;
            }
            Event::StepFailed { .. } | Event::Dropped { .. } => self.take_back_messages(id)?,
            Event::Retried {} => {
                agent.turns_ended -= 1;
                agent.messages.append(&mut agent.dropped_messages);
                agent.notices.append(&mut agent.dropped_notices);
                self.check_parent_lives(id)?;
                self.check_ending_is_withdrawn(id)?;
            }
            Event::Withdrawn { messages } => {
                for position in messages {
                    agent.notices.remove(position);
                }
            }
            Event::Blocked {} => agent.has_slot = false,
            Event::Unblocked {} => agent.has_slot = agent.has_runner,
            Event::Suspended { .. }
            | Event::Parked { .. }
            | Event::Retrying { .. }
            | Event::Interrupted { .. }
            | Event::Stopped { .. }
            | Event::Ended { stopping: false, .. } => {
                agent.has_runner = false;
                agent.has_slot = false;
            }
            _ => {}
        }
        Ok(())
    }

    /// A step that failed, or a wait that was dropped, gives back the messages that it had taken.
    fn take_back_messages(&mut self, id: AgentId) -> Checked {
        let index = self.state.find(id).map_err(|error| error.to_string())?;
        let unread: BTreeSet<u64> = self.state[index].unread_message_ids().collect();
        let agent = self.agent(id);
        require(unread.is_superset(&agent.messages), "an unread message was lost")?;
        agent.messages = unread;
        Ok(())
    }

    fn check_status_change(&mut self, record: &Record, status: Status) -> Checked {
        let queue_key = self.queue_key(record.agent)?;
        let agent = self.agents.entry(record.agent).or_default();
        if let Some(old_status) = agent.status {
            let stays_queued = old_status == Status::Queued && status == Status::Queued;
            require(old_status.can_become(status) || stays_queued, "the table does not allow this change")?;
        }
        let was_working = agent.is_working();
        let is_working = !status.is_terminal();
        if was_working && !is_working {
            require(record.event.ending().is_some(), "a turn has no ending")?;
        }
        agent.status = Some(status);
        agent.reason = record.event.queue_reason();
        agent.is_parked = matches!(record.event, Event::Parked { .. });

        let queue = self.queues.entry(queue_key).or_default();
        if let Some(old_ticket) = agent.ticket.take() {
            queue.remove(&old_ticket);
        }
        if agent.reason == Some(QueueReason::Slot) {
            let new_ticket = ticket(agent.priority, record.position);
            agent.ticket = Some(new_ticket);
            queue.insert(new_ticket, record.agent);
        }

        if let Some(parent) = agent.parent {
            let working_children = &mut self.agent(parent).working_children;
            *working_children = *working_children + usize::from(is_working) - usize::from(was_working);
        }
        Ok(())
    }

    /// An agent that gets a new host keeps its ticket, in that host's queue.
    fn move_ticket(&mut self, id: AgentId, old_queue: &QueueKey) -> Checked {
        let Some(ticket) = self.agent(id).ticket else { return Ok(()) };
        if let Some(queue) = self.queues.get_mut(old_queue) {
            queue.remove(&ticket);
        }
        let new_queue = self.queue_key(id)?;
        self.queues.entry(new_queue).or_default().insert(ticket, id);
        Ok(())
    }

    fn check_ending(&mut self, record: &Record, ending: &Ending) -> Checked {
        let agent = self.agent(record.agent);
        agent.turns_ended += 1;
        agent.last_ending_position = record.position;
        agent.last_outcome = Some(ending.outcome);
        require(agent.is_working() && ending.turn_id.get() == agent.turns_ended, "a turn ended twice")?;
        if ending.stop_reason == StopReason::EndTurn {
            require(agent.notices.is_empty(), "a turn completed with a child's ending unread")?;
        } else {
            require(ending.discarded() == agent.messages.len(), "unread input was dropped and not counted")?;
            agent.dropped_messages = std::mem::take(&mut agent.messages);
            agent.dropped_notices = std::mem::take(&mut agent.notices);
        }
        require(agent.working_children == 0, "a turn ended above children at work")?;
        if let Some(parent) = agent.parent {
            self.agent(parent).notices.insert(record.position);
        }
        Ok(())
    }

    fn queue_key(&self, id: AgentId) -> Checked<QueueKey> {
        let index = self.state.find(id).map_err(|error| error.to_string())?;
        Ok(QueueKey { parent: self.agents[&id].parent, name: self.state.queue_name(index) })
    }

    fn check_parent_lives(&self, id: AgentId) -> Checked {
        let Some(parent) = self.agents[&id].parent.and_then(|parent| self.agents.get(&parent)) else { return Ok(()) };
        let is_open_root = parent.parent.is_none() && parent.status != Some(Status::Closed);
        require(parent.is_working() || is_open_root, "work began below an agent that has ended")
    }

    fn check_predecessors_completed(&mut self, id: AgentId) -> Checked {
        for predecessor in std::mem::take(&mut self.agent(id).awaited_predecessors) {
            let predecessor = self.agent(predecessor);
            let has_completed = !predecessor.is_working() && predecessor.last_outcome == Some(Status::Completed);
            require(has_completed, "an agent started before a predecessor had completed")?;
        }
        Ok(())
    }

    fn check_ending_is_withdrawn(&mut self, id: AgentId) -> Checked {
        let agent = self.agent(id);
        let last_ending_position = agent.last_ending_position;
        let Some(parent) = agent.parent else { return Ok(()) };
        let parent = self.agent(parent);
        parent.dropped_notices.remove(&last_ending_position);
        require(!parent.notices.contains(&last_ending_position), "a turn was retried with its ending still to be read")
    }

    /// How many children have lent their slots while they wait for a person.
    fn asking_children(&self, parent: Option<AgentId>) -> u64 {
        let askers: BTreeSet<AgentId> = self.state.asks().iter().map(|open| open.agent).collect();
        let is_blocked_child = |agent: &&TrackedAgent| agent.parent == parent && agent.has_runner && !agent.has_slot;
        askers.iter().filter_map(|id| self.agents.get(id)).filter(is_blocked_child).count() as u64
    }

    /// Checks a start against the caps and the queue. The runner that starts has not been counted yet.
    fn check_start(&self, id: AgentId) -> Checked {
        let agent = &self.agents[&id];
        let parent_index = agent.parent.and_then(|parent| self.state.find(parent).ok());
        let cap = parent_index.map_or(1, |parent| self.state.limit(parent, Limit::MaxRunning));
        let runners = self.runners_by_parent.get(&agent.parent).copied().unwrap_or(0);
        let has_room = runners < cap || (runners < 2 * cap && runners - self.asking_children(agent.parent) < cap);
        require(has_room, "the parent's cap was passed")?;
        require(self.slots_taken < self.state.tree_limit(Limit::MaxTreeRunning), "the tree's cap was passed")?;

        let Some(queue) = self.queues.get(&self.queue_key(id)?) else { return Ok(()) };
        let siblings_ahead = match agent.ticket {
            Some(own_ticket) => queue.range(..own_ticket),
            None => queue.range(..),
        };
        for (_, sibling) in siblings_ahead {
            // A sibling whose last runner is still stopping cannot start yet, so it may be passed.
            require(self.agents[sibling].has_runner, "it passed a sibling in the queue")?;
        }
        Ok(())
    }

    fn check_final_state(&self, id: AgentId, agent: &TrackedAgent) -> Checked {
        let is_at_rest = !agent.is_working();
        if is_at_rest && agent.parent.is_some() {
            require(agent.working_children == 0, "it has ended above work")?;
            require(agent.is_driven_by_host || agent.messages.is_empty(), "it is at rest with input unread")?;
        }
        let index = self.state.find(id).map_err(|error| error.to_string())?;
        if is_at_rest {
            require(self.state.waits_for(index).is_none(), "its ask outlasted its turn")?;
        }
        if agent.is_parked {
            require(self.state.waits_for(index).is_some(), "it is parked with nothing to wait for")?;
        } else if matches!(agent.reason, Some(QueueReason::Children | QueueReason::Ask)) {
            require(agent.messages.is_empty() && agent.notices.is_empty(), "it is suspended with input unread")?;
            let can_be_woken = agent.working_children > 0 || self.state.expects_answer(index);
            require(can_be_woken, "it is suspended with nothing working below it")?;
        }
        Ok(())
    }
}
