//! The steps that every record takes, and the one place that gives each event its effect.

use super::{Applied, NOT_OPEN, footprint::Footprint, saved::NewValue};
use crate::{
    AgentId, Message, Result, Source, Status,
    lifecycle::{
        events::{Doing, Event, Record, WaitCases},
        state::{DurableWait, Index, Report, Saved, SavedFailure, SavedLoop, Signal, TreeState, WaitEnd, signal_key},
    },
};

/// The state that a tree's history, or any prefix of it, implies.
///
/// # Errors
/// [`Error::Damaged`](crate::Error::Damaged) at the first record that cannot follow those before it.
pub fn reconstruct<'a>(history: impl IntoIterator<Item = &'a Record>) -> Result<TreeState> {
    let mut state = TreeState::default();
    for record in history {
        state.apply(record)?;
    }
    Ok(state)
}

/// The children of `parent` and their statuses, in spawn order, from that parent's journal alone.
pub fn reconstruct_children<'a>(
    parent: AgentId,
    journal: impl IntoIterator<Item = &'a Record>,
) -> Vec<(AgentId, Status)> {
    let mut places = foldhash::HashMap::default();
    let mut children = Vec::new();
    for record in journal.into_iter().filter(|record| record.parent() == Some(parent)) {
        let Some(status) = record.event.status() else { continue };
        let place = *places.entry(record.agent).or_insert(children.len());
        match children.get_mut(place) {
            Some(child) => *child = (record.agent, status),
            None => children.push((record.agent, status)),
        }
    }
    children
}

impl TreeState {
    /// Applies the next record of the tree's history.
    ///
    /// # Errors
    /// [`Error::Damaged`](crate::Error::Damaged) if the record cannot follow this state. Discard the state then.
    pub fn apply(&mut self, record: &Record) -> Result<()> {
        self.apply_to(self.lookup(record.agent), record)?;
        Ok(())
    }

    /// `known` is the record's agent, unless the record creates that agent. Gives the agent.
    pub(in crate::lifecycle) fn apply_to(&mut self, known: Option<Index>, record: &Record) -> Result<Index> {
        self.apply_steps(known, record).map_err(|misfit| record.damaged(misfit))
    }

    fn apply_steps(&mut self, known: Option<Index>, record: &Record) -> Applied<Index> {
        if record.position != self.position + 1 {
            return Err(format!("it is at position {}, after {}", record.position, self.position).into());
        }
        let rules = record.event.rules();
        let (index, before) = match known {
            Some(index) => (index, self.footprint(index)),
            None => (self.create(record)?, Footprint::default()),
        };
        let parents_journal = if rules.concerns_parent() { self[index].parent } else { None };
        self.count_into_journals(index, parents_journal, record)?;
        self.change_status(index, rules.status, record)?;
        self.take_effect(index, record)?;
        self.note_doing(index, rules.doing, record);
        match &record.event {
            // New limits change the footprint of other agents too.
            Event::Configured { limits } => self.configure(limits),
            _ => self.update_totals(index, before),
        }
        self.position = record.position;
        self.updated = record.at;
        self.history_bytes += rules.bytes();
        if self.agents.take_miss() {
            return Err("it needs an agent that is not in memory".into());
        }
        Ok(index)
    }

    fn count_into_journals(&mut self, index: Index, parent: Option<Index>, record: &Record) -> Applied {
        let holders = || std::iter::once(index).chain(parent);
        let expected = holders().map(|agent| (self[agent].id, self[agent].journal_length + 1));
        if !record.journals().eq(expected) {
            return Err("its number does not follow the one before".into());
        }
        for agent in holders() {
            self.agent_mut(agent).journal_length += 1;
        }
        Ok(())
    }

    /// What each event does, apart from what its row in the table of events says.
    fn take_effect(&mut self, index: Index, record: &Record) -> Applied {
        let id = record.position;
        let now = record.at;
        let agent = self.agent_mut(index);
        match &record.event {
            // The tree
            Event::Opened { .. } | Event::Configured { .. } => {}
            Event::Labelled { labels } => agent.extras_mut().labels = labels.clone(),
            Event::Upgraded { version, spec } => self.upgrade(index, version, spec)?,
            Event::Pinned { version, spec } => {
                self.versions.insert(version.clone(), spec.clone());
            }
            Event::Scoped {} => self.has_scopes = true,
            Event::Fenced { worker, token } => {
                self.fences.insert(*worker, *token);
            }

            // An agent's status
            Event::Spawned { .. } => {}
            Event::Queued {} => agent.forget_wake_up(),
            Event::Started { worker, took, .. } => self.start_run(index, *worker, *took, record)?,
            Event::Suspended { .. } => {
                agent.suspend(now);
                agent.note_leaving(id);
            }
            Event::Parked { mismatch: Some(why), .. } => agent.block(why, now)?,
            Event::Parked { until, limit, was_in_vain, .. } => {
                agent.park(*until, limit, *was_in_vain, now)?;
                if limit.is_none() {
                    agent.note_leaving(id);
                }
            }
            Event::Retrying { until, .. } => agent.pause_before_retry(*until, now),
            Event::Interrupted { crashed } => agent.interrupt(*crashed),
            Event::Ended { ending, stopping } => {
                if !stopping {
                    agent.run = None;
                }
                self.end_turn(index, ending, id);
            }
            Event::Closed { ending: Some(ending) } => self.end_turn(index, ending, id),
            Event::Closed { ending: None } => {}

            // The order of siblings
            Event::Ordered { after } => self.set_predecessors(index, after),
            Event::Deferred {} => {}

            // Checks
            Event::Checked { check } => {
                agent.run.as_mut().ok_or(NOT_OPEN)?.is_checked = true;
                agent.extras_mut().check = Some(check.clone());
            }
            Event::SentBack { text } => self.receive(index, Message { id, source: Source::Check, text: text.clone() }),

            // A retry
            Event::Retried {} => self.reopen_turn(index, now)?,
            Event::Resuspended { .. } => {}
            Event::Withdrawn { messages } => self.withdraw_endings(index, messages),
            Event::Replaced { by } => self.mark_replaced(index, *by),

            // The inbox
            Event::Sent { text, key, timeout_ms, trace } => {
                agent.keep_trace(id, trace.as_ref());
                if timeout_ms.is_some() {
                    agent.extras_mut().timeout_ms = *timeout_ms;
                }
                let sender = agent.parent;
                self.use_send_key(sender, key.as_ref(), index, text);
                self.receive(index, Message { id, source: Source::Parent, text: text.clone() });
            }
            Event::Received { text, from: Some(child), key, .. } => {
                self.use_send_key(self.lookup(*child), key.as_ref(), index, text);
                self.receive(index, Message { id, source: Source::Child(*child), text: text.clone() });
            }
            Event::Received { text, from: None, key, trace } => {
                agent.keep_trace(id, trace.as_ref());
                // A person's keys are kept with the root's.
                self.use_send_key(Some(index), key.as_ref(), index, text);
                self.receive(index, Message { id, source: Source::Person, text: text.clone() });
            }
            Event::Took { messages, receipt } => self.take_as_input(index, messages, *receipt)?,
            Event::Delivered { messages, key, receipt, group } => {
                if let Some(name) = group {
                    agent.note_group_read(name, id)?;
                }
                self.deliver(index, messages, key.as_ref(), *receipt)?;
            }

            // Durable waits
            Event::Asked { ask, name, in_place, until, or } => {
                let cases = or.as_deref().cloned().unwrap_or_default();
                let ask = Some(ask.clone());
                let wait = DurableWait { id, name: name.clone(), ask, in_place: *in_place, until: *until, cases };
                self.begin_wait(index, wait)?;
            }
            Event::TimerSet { name, until } => {
                let cases = WaitCases { until: Some(*until), ..WaitCases::default() };
                self.begin_wait(index, DurableWait::without_ask(id, name, cases))?;
            }
            Event::Awaited { name, cases } => {
                self.begin_wait(index, DurableWait::without_ask(id, name, (**cases).clone()))?;
            }
            Event::Answered { ask, json, .. } => {
                self.receive(index, Message { id, source: Source::Answer(*ask), text: json.clone() });
                self.close_unnamed_ask(index, *ask, now)?;
            }
            Event::Resolved { ask, json: Some(json), why } => {
                self.end_wait(index, ask.0, WaitEnd::Answer { json: json.clone(), why: why.clone() }, record)?;
            }
            Event::Resolved { ask, json: None, .. } => self.end_wait(index, ask.0, WaitEnd::Time, record)?,
            Event::Woken { name, by } => self.wake_by(index, name, by, record)?,
            Event::Granted { rules } => self.granted_rules.extend(rules.iter().cloned()),
            Event::Dropped { name } => self.drop_wait(index, name)?,
            Event::Signalled { name, json, key } => {
                let key = key.as_ref().map(|key| signal_key(name, key));
                self.use_send_key(Some(index), key.as_ref(), index, json);
                self.keep_signal(index, Signal { id, name: name.clone(), json: json.clone(), was_wrong: false });
            }

            // What a turn saves
            Event::Noted { .. } | Event::Transcribed { .. } => agent.note_entry(),
            Event::Stepped { name, json, reads, in_step } => {
                let saved = Saved::Step { json: json.clone(), position: id };
                self.save_step(index, NewValue { name, reads: reads.as_deref(), in_step: *in_step }, saved)?;
            }
            Event::StepFailed { name, failure, messages } => {
                self.save_failure(index, name, SavedFailure { failure: (**failure).clone(), position: id }, messages)?;
            }
            Event::Forgotten { names } => {
                for name in names {
                    agent.forget(name, id)?;
                }
            }
            Event::Repeated { name, round, json, is_last, reads, in_step } => {
                let saved = SavedLoop { round: *round, json: json.clone(), is_last: *is_last, position: id };
                self.save_round(index, NewValue { name, reads: reads.as_deref(), in_step: *in_step }, saved)?;
            }

            // What a turn reports
            Event::Said { text, scope } => {
                agent.count_report(Report::Said(text), scope);
                if let Some(turn) = &mut agent.open_turn {
                    turn.last_said = Some(text.clone());
                }
            }
            Event::Progressed { text, scope } => {
                agent.count_report(Report::Progress(text), scope);
                agent.show_activity(text)?;
            }
            Event::Acted { pieces } => {
                for piece in pieces {
                    agent.show_activity(&piece.to_string())?;
                }
            }
            Event::Used { usage, scope } => {
                agent.count_report(Report::Used(**usage), scope);
                self.add_usage(index, **usage);
            }

            // A run's slot and clock
            Event::Blocked {} => agent.stop_work_clock(now),
            Event::Unblocked {} => agent.start_work_clock(now),
            Event::AtGate { gate, limit } => agent.wait_at_gate(gate, limit, now)?,
            Event::Stalled { ms } => agent.take_back_work(*ms, now),
            Event::Stopped { killed } => self.forget_stopped_run(index, *killed, now)?,

            // Where an agent works
            Event::Hosted { worker } => agent.extras_mut().host = *worker,
            Event::Placed { machine, checkout, workspace } => {
                agent.place(machine, checkout.as_deref(), workspace.as_deref());
            }
            Event::Prepared {} => agent.end_preparing(now),
            Event::Merged { merged } => agent.note_merge(merged)?,
            Event::Left { output, stderr, workspace, put_away } => {
                if let Some(workspace) = workspace {
                    agent.update_workspace(workspace, *put_away);
                }
                self.add_to_ending(index, output.as_ref(), stderr.as_ref());
            }
        }
        Ok(())
    }

    fn note_doing(&mut self, index: Index, doing: Doing, record: &Record) {
        let agent = self.agent_mut(index);
        if doing != Doing::Others
            && let Some(run) = &mut agent.run
        {
            run.seen = record.at;
        }
        match doing {
            Doing::Milestone => {
                agent.note_advance(record.at);
                agent.renew_retries();
            }
            Doing::Advance => agent.note_advance(record.at),
            Doing::Progress | Doing::Pause => agent.note_progress(),
            Doing::ParentsProgress => {
                if let Some(parent) = agent.parent {
                    self.agent_mut(parent).note_progress();
                }
            }
            Doing::Finish | Doing::Own | Doing::Others => {}
        }
        if doing.is_progress_for_those_above() {
            self.forget_crashes_above(index);
        }
    }

    /// A turn that waits for the work below it gets further with that work. To give the turn up would cancel the work.
    fn forget_crashes_above(&mut self, index: Index) {
        let mut next = self[index].parent;
        while let Some(above) = next {
            if self[above].open_turn.as_ref().is_some_and(|turn| turn.resumes_since_progress > 0) {
                self.agent_mut(above).forget_crashes();
            }
            next = self[above].parent;
        }
    }
}
