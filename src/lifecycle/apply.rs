//! `apply`: the only way in which a tree's state changes. Live decisions and recovery both go through it.

use std::{collections::VecDeque, sync::Arc};

use super::{
    Ending, Event, Message, Origin, Record, Source, Status, TreeState,
    agent::{Agent, InboxItem, Index, Options, Run, Work},
    footprint::Footprint,
    keys::{KeyHash, KeyUse, send_print, spawn_print},
    profile::Profile,
};
use crate::{AgentId, Isolation, Result, Text, Timestamp, TurnId, Version, spec::Pinned, time::millis};

/// How many killed runners diagnostics remember.
const KILLED_KEPT: usize = 16;
/// How many agents are remembered as the latest in trouble, and as the latest that a parent was given.
const LATEST_KEPT: usize = 10;
/// How many of an agent's deliveries can be given again.
const RECEIPTS_KEPT: usize = 64;

/// The state that a tree's history, or any prefix of it, implies.
///
/// # Errors
/// [`Error::Damaged`](crate::Error::Damaged) at the first record that cannot follow those before it.
pub fn reconstruct<'a>(history: impl IntoIterator<Item = &'a Record>) -> Result<TreeState> {
    let mut state = TreeState::default();
    history.into_iter().try_for_each(|record| state.apply(record))?;
    Ok(state)
}

/// The children of `parent` and their statuses, in spawn order, from that parent's journal alone.
pub fn reconstruct_children<'a>(
    parent: AgentId,
    journal: impl IntoIterator<Item = &'a Record>,
) -> Vec<(AgentId, Status)> {
    let mut places = foldhash::HashMap::default();
    let mut children: Vec<(AgentId, Status)> = Vec::new();
    for record in journal.into_iter().filter(|record| record.parent() == Some(parent)) {
        let Some(status) = record.event.status() else { continue };
        let place = *places.entry(record.agent).or_insert(children.len());
        match children.get_mut(place) {
            Some(child) => child.1 = status,
            None => children.push((record.agent, status)),
        }
    }
    children
}

fn put_first(latest: &mut VecDeque<Index>, agent: Index) {
    if latest.contains(&agent) {
        latest.retain(|&other| other != agent);
    }
    latest.truncate(LATEST_KEPT - 1);
    latest.push_front(agent);
}

impl TreeState {
    /// Applies the next record of the tree's history.
    ///
    /// # Errors
    /// [`Error::Damaged`](crate::Error::Damaged) if the record cannot follow this state. Discard the state then.
    pub fn apply(&mut self, record: &Record) -> Result<()> {
        self.apply_to(self.by_id.get(&record.agent).copied(), record).map(drop)
    }

    /// `known` is the record's agent, unless the record creates it.
    pub(super) fn apply_to(&mut self, known: Option<Index>, record: &Record) -> Result<Index> {
        if record.position != self.position + 1 {
            return Err(record.damaged(format!("it is at position {}, after {}", record.position, self.position)));
        }
        let (index, before) = match known {
            Some(index) => (index, self.footprint(index)),
            None => (self.create(record)?, Footprint::default()),
        };
        self.number(index, record)?;
        if let Some(status) = record.event.status() {
            self.change_status(index, known.is_none(), status, record)?;
        }
        self.take_effect(index, record)?;
        if let Event::Configured { limits } = &record.event {
            self.configure(limits);
        } else {
            self.rebook(index, before);
        }
        self.position = record.position;
        self.at = record.at;
        self.weight += record.event.weight();
        if self.agents.take_miss() { Err(record.damaged("it needs an agent that is not in memory")) } else { Ok(index) }
    }

    fn create(&mut self, record: &Record) -> Result<Index> {
        let index = Index(self.agents.count());
        if index.0 == u32::MAX {
            return Err(record.damaged("too many agents"));
        }
        let agent = match (&record.event, record.parent().and_then(|parent| self.by_id.get(&parent).copied())) {
            (Event::Opened { name, version, spec }, None) if index == Index::ROOT => {
                let pinned = version.clone().zip(spec.clone()).map(|(version, spec)| Pinned { version, spec });
                self.profiles.push(Arc::new(Profile::root(pinned)));
                let options = Some(Box::new(Options { name: Some(name.clone()), ..Options::default() }));
                Agent { options, ..Agent::new(record.agent, None, 0) }
            }
            (Event::Spawned { version, input, name, key, timeout_ms, origin, details }, Some(parent)) => {
                let profile = self.intern(parent, version, *origin).ok_or_else(|| record.damaged("unknown Version"))?;
                if let (Some(key), Some(pinned)) = (key, &self.profiles[profile as usize].pinned) {
                    let print = spawn_print(pinned, *origin, input, name.as_deref());
                    self.keys.insert(KeyHash::new(parent, key), KeyUse { print, to: index });
                }
                self.unread_bytes += input.len() as u64;
                let above = self.agent_mut(parent);
                above.made_progress();
                above.add_child(index);
                if let (Origin::Delegated, Some(work)) = (origin, &mut above.work) {
                    work.delegations += 1;
                }
                let details = details.as_deref().cloned().unwrap_or_default();
                if let Some(name) = &details.group {
                    let lead = above.lead_mut().ok_or_else(|| record.damaged("only a turn has groups"))?;
                    lead.groups.entry(name.clone()).or_default().members.push(index);
                }
                let location = above.location_of_child(&details);
                let options = Options {
                    name: name.clone(),
                    key: key.clone(),
                    timeout_ms: *timeout_ms,
                    priority: details.priority.unwrap_or(above.priority()),
                    labels: details.labels,
                    group: details.group,
                    location,
                    ..Options::default()
                };
                Agent {
                    options: (options != Options::default()).then(|| Box::new(options)),
                    inbox: VecDeque::from([Message { id: record.position, source: Source::Task, text: input.clone() }]),
                    ..Agent::new(record.agent, Some(parent), profile)
                }
            }
            _ => return Err(record.damaged("the agent, or its parent, was never created")),
        };
        self.agents.push(agent);
        self.by_id.insert(record.agent, index);
        Ok(index)
    }

    fn intern(&mut self, parent: Index, version: &Version, origin: Origin) -> Option<u32> {
        let key = (self[parent].profile, version.clone(), origin);
        if let Some(&known) = self.profile_of.get(&key) {
            return Some(known);
        }
        let pinned = Pinned { version: version.clone(), spec: self.versions.get(version)?.clone() };
        let number = self.profiles.len() as u32;
        self.profiles.push(Arc::new(self.profile(parent).child(pinned, origin)));
        self.profile_of.insert(key, number);
        Some(number)
    }

    /// Counts the record into the journals that hold it.
    fn number(&mut self, index: Index, record: &Record) -> Result<()> {
        let parent = self[index].parent.filter(|_| record.event.concerns_parent());
        let expected = std::iter::once(index).chain(parent).map(|agent| (self[agent].id, self[agent].journal + 1));
        if !record.journals().eq(expected) {
            return Err(record.damaged("its number does not follow the one before"));
        }
        for agent in std::iter::once(index).chain(parent) {
            self.agent_mut(agent).journal += 1;
        }
        Ok(())
    }

    fn change_status(&mut self, index: Index, is_new: bool, status: Status, record: &Record) -> Result<()> {
        let agent = self.agent_mut(index);
        let allowed = match record.event {
            Event::Opened { .. } | Event::Spawned { .. } => is_new,
            // Waking changes only what a queued agent waits for.
            Event::Queued {} => agent.status != Status::Running && !agent.status.is_final(),
            Event::Resuspended { .. } => agent.status == Status::Queued,
            Event::Retried {} => agent.unfinished().is_some(),
            Event::Ended { .. } => agent.is_working() && status.is_terminal() && agent.status.can_become(status),
            _ => agent.status.can_become(status),
        };
        if !allowed {
            return Err(record.damaged(format!(
                "`{}` cannot make a {} agent {status}",
                record.event.name(),
                agent.status
            )));
        }
        let is_new_turn = !agent.is_working() && !status.is_terminal() && record.event != (Event::Retried {});
        if is_new_turn {
            agent.turn = TurnId(agent.turn.0.saturating_add(1));
        }
        if let Some(options) = &mut agent.options {
            options.is_replaced &= !is_new_turn;
            if is_new_turn || status.is_final() {
                options.unfinished = None;
            }
        }
        if agent.status == Status::Running
            && let Some(unsaved) = agent.work.as_mut().and_then(|work| work.lead.as_mut()?.unsaved.as_mut())
        {
            // Its runner may have changed the work that this output was for.
            unsaved.output = None;
        }
        // Closing an agent that is at rest leaves its ending, and the notice of it, as they are.
        if agent.is_working() || status != Status::Closed {
            agent.mark = record.position;
        }
        agent.status = status;
        agent.reason = record.event.queue_reason();
        agent.since = record.at;
        // A child's receipts are its runner's. The root's may be the host's.
        if let Some(family) = agent.family.as_mut().filter(|_| agent.parent.is_some()) {
            family.receipts = VecDeque::new();
        }
        self.reset_lead(index);
        Ok(())
    }

    fn take_effect(&mut self, index: Index, record: &Record) -> Result<()> {
        let id = record.position;
        let at = record.at;
        let missing = || record.damaged("it names a message that is not in the inbox");
        let agent = self.agent_mut(index);
        match &record.event {
            Event::Opened { .. } | Event::Spawned { .. } | Event::Configured { .. } => {}
            Event::Pinned { version, spec } => drop(self.versions.insert(version.clone(), spec.clone())),
            Event::Sent { text, key, timeout_ms } => {
                if timeout_ms.is_some() {
                    agent.options.get_or_insert_default().timeout_ms = *timeout_ms;
                }
                let sender = agent.parent;
                self.receive(index, Message { id, source: Source::Parent, text: text.clone() }, sender, key);
            }
            Event::Received { text, from, key } => {
                // A person's keys are kept with the root's.
                let sender = from.map_or(Some(index), |child| self.by_id.get(&child).copied());
                let source = from.map_or(Source::Person, Source::Child);
                self.receive(index, Message { id, source, text: text.clone() }, sender, key);
            }
            Event::Queued {} => {
                if let Some(work) = &mut agent.work {
                    work.wake_at = None;
                }
            }
            Event::Suspended { .. } => {
                agent.pause(at);
                agent.run = None;
                agent.made_progress();
                if let Some(work) = &mut agent.work {
                    if let Some(first) = work.input.first() {
                        work.lead.get_or_insert_default().task.get_or_insert_with(|| first.text.clone());
                    }
                    work.input = Vec::new();
                    work.endings = Vec::new();
                    if let Some(lead) = &mut work.lead {
                        lead.unsaved = None;
                    }
                }
            }
            Event::Retrying { until, .. } => {
                agent.pause(at);
                agent.run = None;
                let work = agent.work.get_or_insert_default();
                work.retries = work.retries.saturating_add(1);
                work.wake_at = Some(*until);
            }
            Event::Interrupted { crashed } => {
                // Nobody knows how much of the time since its start was work, so none of it is counted.
                agent.run = None;
                let work = agent.work.get_or_insert_default();
                work.resumes = work.resumes.saturating_add(u32::from(*crashed));
                work.fruitless_resumes = work.fruitless_resumes.saturating_add(u32::from(*crashed));
            }
            Event::Left { output: Some(_), .. } => {
                agent.apply_to_location(&record.event);
                self.place_output(index);
            }
            Event::Placed { .. } | Event::Left { .. } => agent.apply_to_location(&record.event),
            Event::Started { worker, took, .. } => {
                let is_preparing = self.profile(index).spec().is_some_and(|spec| spec.isolation == Isolation::Worktree);
                let deadline = self.timeout_ms(index).map(|timeout| at.plus(timeout));
                let agent = self.agent_mut(index);
                agent.apply_to_location(&record.event);
                let work = agent.work.get_or_insert_with(|| Box::new(Work { deadline, ..Work::default() }));
                work.wake_at = None;
                work.release_deadline(at);
                agent.run = Some(Box::new(Run {
                    start: id,
                    turn: agent.turn,
                    worker: *worker,
                    started: at,
                    seen: at,
                    worked_before_ms: work.worked_ms,
                    deadline_at_start_ms: work.deadline.map(|deadline| millis(deadline.since(at))),
                    working_since: Some(at),
                    is_preparing,
                }));
                self.take(index, took.as_slice(), None).ok_or_else(missing)?;
            }
            Event::Took { messages, receipt } => self.take(index, messages, *receipt).ok_or_else(missing)?,
            Event::Delivered { messages, key, receipt } => {
                let mut given = Vec::new();
                for &message in messages {
                    let item = self.consume(index, message).ok_or_else(missing)?;
                    if let Some(child) = item.child() {
                        put_first(&mut self.agent_mut(index).family_mut().last_delivered, child);
                    }
                    if key.is_none() {
                        self.note_if_setback(index, &item);
                    }
                    if key.is_some() || receipt.is_some() {
                        given.push(item);
                    }
                }
                match (key, &mut self.agent_mut(index).work) {
                    (Some(key), Some(work)) => {
                        work.waits.insert(key.clone(), given.iter().filter_map(InboxItem::child).collect());
                    }
                    (None, Some(work)) => work.endings.extend(given.iter().cloned().map(InboxItem::lean)),
                    (_, None) => {}
                }
                self.keep_receipt(index, *receipt, given);
            }
            Event::Prepared {} => agent.end_preparing(at),
            Event::Blocked {} => agent.pause(at),
            Event::Unblocked {} => {
                if let Some(run) = &mut agent.run {
                    run.working_since = Some(at);
                }
            }
            Event::Said { text } => {
                if let Some(work) = &mut agent.work {
                    work.said = Some(text.clone());
                }
            }
            Event::Noted { .. } | Event::Transcribed { .. } => agent.has_saved(),
            Event::Used { usage } => {
                **agent.usage.get_or_insert_default() += **usage;
                if let Some(work) = &mut agent.work {
                    work.usage += **usage;
                }
                self.usage += **usage;
                self.for_each_ancestor(index, |family| family.usage += **usage);
            }
            Event::Asked { .. }
            | Event::Answered { .. }
            | Event::Resolved { .. }
            | Event::Progressed { .. }
            | Event::Acted { .. }
            | Event::AtGate { .. }
            | Event::Stepped { .. }
            | Event::TimerSet { .. }
            | Event::Parked { .. } => {
                self.apply_to_lead(index, record).ok_or_else(|| record.damaged("its turn or its ask is not open"))?;
            }
            Event::Ended { ending, stopping } => {
                agent.run.take_if(|_| !stopping);
                self.end(index, ending, id);
            }
            Event::Stopped { killed } => {
                agent.run.take().ok_or_else(|| record.damaged("the agent has no runner to stop"))?;
                if *killed {
                    self.killed.push_back((index, at));
                }
                self.killed.drain(..self.killed.len().saturating_sub(KILLED_KEPT));
            }
            Event::Closed { ending: Some(ending) } => self.end(index, ending, id),
            Event::Closed { ending: None } | Event::Resuspended { .. } => {}
            Event::Retried {} => {
                self.reopen_turn(index, at).ok_or_else(|| record.damaged("it has no turn to retry"))?
            }
            Event::Withdrawn { messages } => self.withdraw(index, messages),
            Event::Replaced { .. } => self.mark_replaced(index),
            Event::Labelled { labels } => agent.options.get_or_insert_default().labels = labels.clone(),
            Event::Upgraded { version, spec } => {
                if agent.parent.is_some() || self.profile(index).spec().is_none_or(|old| old.name != spec.name) {
                    return Err(record.damaged("only a root can be upgraded, and only within its type"));
                }
                self.agent_mut(index).profile = self.profiles.len() as u32;
                let pinned = Pinned { version: version.clone(), spec: spec.clone() };
                self.profiles.push(Arc::new(Profile::root(Some(pinned))));
                self.relist(index);
            }
            Event::Hosted { worker } => agent.options.get_or_insert_default().host = *worker,
            Event::Stalled { ms } => agent.take_back_work(*ms, at),
            Event::Fenced { worker, token } => drop(self.fences.insert(*worker, *token)),
        }
        let is_own_doing = !matches!(
            record.event,
            Event::Sent { .. }
                | Event::Received { .. }
                | Event::Configured { .. }
                | Event::Labelled { .. }
                | Event::Upgraded { .. }
                | Event::Hosted { .. }
                | Event::Stalled { .. }
                | Event::Fenced { .. }
        );
        if let Some(run) = self.agent_mut(index).run.as_mut().filter(|_| is_own_doing) {
            run.seen = at;
        }
        Ok(())
    }

    pub(super) fn receive(&mut self, to: Index, message: Message, sender: Option<Index>, key: &Option<Text>) {
        if let (Some(sender), Some(key)) = (sender, key) {
            self.keys.insert(KeyHash::new(sender, key), KeyUse { print: send_print(to, &message.text), to });
        }
        self.unread_bytes += message.text.len() as u64;
        self.agent_mut(to).inbox.push_back(message);
    }

    /// Moves messages from the inbox into the turn's input.
    fn take(&mut self, index: Index, ids: &[u64], receipt: Option<u64>) -> Option<()> {
        let mut given = Vec::new();
        for &id in ids {
            let item = self.consume(index, id)?;
            self.note_if_setback(index, &item);
            let message = self.read(&item);
            self.agent_mut(index).work.as_mut()?.input.push(message);
            if receipt.is_some() {
                given.push(item);
            }
        }
        self.keep_receipt(index, receipt, given);
        Some(())
    }

    fn keep_receipt(&mut self, index: Index, receipt: Option<u64>, given: Vec<InboxItem>) {
        if let Some(receipt) = receipt {
            let receipts = &mut self.agent_mut(index).family_mut().receipts;
            receipts.truncate(RECEIPTS_KEPT - 1);
            receipts.push_front((receipt, given));
        }
    }

    /// Removes a message or an ending from the inbox.
    pub(super) fn consume(&mut self, index: Index, id: u64) -> Option<InboxItem> {
        let agent = self.agent_mut(index);
        if let Ok(place) = agent.inbox.binary_search_by_key(&id, Message::id) {
            let message = agent.inbox.remove(place)?;
            if agent.inbox.is_empty() {
                agent.inbox = VecDeque::new();
            }
            self.unread_bytes -= message.text.len() as u64;
            return Some(InboxItem::Message(message));
        }
        let family = agent.family.as_mut()?;
        let (child, turn) = family.notices.remove(&id)?;
        if let Some(ending) = family.superseded.remove(&(child, turn)) {
            return Some(InboxItem::Ending(id, child, ending));
        }
        let before = self.footprint(child);
        self.agent_mut(child).unreported = false;
        self.rebook(child, before);
        let last = self.agent_mut(child).last.as_mut()?;
        let item = InboxItem::Ending(id, child, last.clone());
        last.drop_long_output();
        Some(item)
    }

    fn end(&mut self, index: Index, ending: &Ending, position: u64) {
        if ending.outcome != Status::Completed {
            put_first(&mut self.troubled, index);
        }
        self.put_turn_aside(index, ending);
        let agent = self.agent_mut(index);
        let unread = agent.last.replace(ending.clone()).filter(|_| agent.unreported);
        agent.unreported = agent.parent.is_some();
        self.place_output(index);
        let Some(parent) = self[index].parent else { return };
        self.end_in_group(index, parent, position);
        let family = self.agent_mut(parent).family_mut();
        family.notices.insert(position, (index, ending.turn_id));
        if let Some(earlier) = unread {
            family.superseded.insert((index, earlier.turn_id), earlier);
        }
        if parent == Index::ROOT && self.root_has_runner() {
            let earlier = self.agent_mut(index).options.get_or_insert_default().ended_at.replace(position);
            if let Some(earlier) = earlier {
                self.last_endings.remove(&earlier);
            }
            self.last_endings.insert(position, index);
        }
    }
}

impl Agent {
    fn take_back_work(&mut self, stalled_ms: u64, at: Timestamp) {
        let (Some(run), Some(work)) = (&mut self.run, &mut self.work) else { return };
        if let Some(since) = &mut run.working_since {
            work.worked_ms = work.worked_ms.saturating_add(millis(at.since(*since)));
            *since = at;
        }
        work.worked_ms = work.worked_ms.saturating_sub(stalled_ms);
    }

    /// Stops the clock of the default deadline.
    pub(super) fn pause(&mut self, at: Timestamp) {
        if let (Some(since), Some(work)) = (self.run.as_mut().and_then(|run| run.working_since.take()), &mut self.work)
        {
            work.worked_ms = work.worked_ms.saturating_add(millis(at.since(since)));
        }
    }
}
