//! The part of `apply` that keeps a turn's saved names, groups and asks.

use super::{
    AskId, Event, Message, Record, Source, TreeState,
    agent::{InboxItem, Index, Run, Work},
    lead::{Lead, PendingAsk, Reads, Saved},
};
use crate::{Text, Timestamp, text::head, time::millis};

/// Of the line that says what an agent last did.
const LINE_BYTES: usize = 200;

impl TreeState {
    /// `None` if the record needs an open turn or an open ask, and there is none.
    pub(super) fn apply_to_lead(&mut self, index: Index, record: &Record) -> Option<()> {
        let agent = self.agent_mut(index);
        match &record.event {
            Event::Stepped { name, json, reads } => {
                agent.made_progress();
                let lead = agent.lead_mut()?;
                lead.saved.insert(name.clone(), Saved::Step(json.clone()));
                lead.show(&format!("step {name}"));
                if let Some(reads) = reads {
                    self.forget_reads(index, reads)?;
                }
            }
            Event::TimerSet { name, until } => drop(agent.lead_mut()?.saved.insert(name.clone(), Saved::Timer(*until))),
            Event::Progressed { text } => agent.lead_mut()?.show(text),
            Event::Acted { pieces } => {
                let lead = agent.lead_mut()?;
                pieces.iter().for_each(|piece| lead.show(&piece.to_string()));
            }
            Event::AtGate { gate, limit } => {
                let work = agent.work.as_mut()?;
                if limit.is_some() {
                    work.hold_deadline(record.at);
                } else {
                    work.release_deadline(record.at);
                }
                let lead = agent.lead_mut()?;
                lead.gate = gate.clone();
                lead.limit = limit.clone();
            }
            Event::Parked { until, limit, was_in_vain, .. } => {
                agent.pause(record.at);
                let run = agent.run.take()?;
                agent.made_progress();
                let work = agent.work.as_mut()?;
                work.wake_at = *until;
                if limit.is_some() {
                    work.hold_deadline(record.at);
                }
                if *was_in_vain {
                    work.take_back_run(&run);
                }
                let lead = agent.lead_mut()?;
                lead.is_parked = true;
                lead.limit = limit.clone();
            }
            Event::Asked { ask, name, in_place, until } => {
                let id = AskId(record.position);
                let lead = agent.lead_mut()?;
                lead.asks.push(id);
                if let Some(name) = name {
                    lead.saved.insert(name.clone(), Saved::Ask(id));
                }
                let ask = (**ask).clone();
                let name = name.clone();
                self.asks.insert(id, PendingAsk { agent: index, ask, name, in_place: *in_place, until: *until });
            }
            Event::Answered { ask, json } => {
                let answer = Message { id: record.position, source: Source::Answer(*ask), text: json.clone() };
                self.receive(index, answer, None, &None);
                self.close_ask(*ask);
            }
            Event::Resolved { ask, json } => {
                let name = self.close_ask(*ask)?.name?;
                let lead = self.agent_mut(index).lead_mut()?;
                if json.is_none() {
                    lead.setbacks.get_or_insert_default().unanswered.push(name.clone());
                }
                lead.saved.insert(name, Saved::Answer(json.clone()));
            }
            _ => {}
        }
        Some(())
    }

    fn forget_reads(&mut self, index: Index, reads: &Reads) -> Option<()> {
        let mut endings = std::mem::take(&mut self.agent_mut(index).work.as_mut()?.endings);
        endings.retain(|item| !matches!(item, InboxItem::Ending(_, child, ending) if reads.endings.contains(&(self[*child].id, ending.turn_id))));
        let work = self.agent_mut(index).work.as_mut()?;
        let own_input = work.input.first().map(Message::id);
        work.input.retain(|message| Some(message.id) == own_input || !reads.messages.contains(&message.id));
        work.endings = endings;
        Some(())
    }

    fn close_ask(&mut self, id: AskId) -> Option<PendingAsk> {
        let pending = self.asks.remove(&id)?;
        self.agent_mut(pending.agent).lead_mut()?.asks.retain(|&other| other != id);
        Some(pending)
    }

    /// Drops what lasts only as long as the agent's status does.
    pub(super) fn reset_lead(&mut self, index: Index) {
        let agent = self.agents.get_mut(index);
        let Some(lead) = agent.work.as_mut().and_then(|work| work.lead.as_mut()) else { return };
        lead.is_parked = false;
        lead.gate = None;
        lead.limit = None;
        let ends = |id: &mut AskId| self.asks.get(id).is_some_and(|pending| pending.in_place);
        for id in lead.asks.extract_if(.., ends).collect::<Vec<AskId>>() {
            self.asks.remove(&id);
        }
    }

    /// Tells the child's group of its first ending.
    pub(super) fn end_in_group(&mut self, child: Index, parent: Index, position: u64) -> Option<()> {
        let name = self.agent_mut(child).options.as_mut()?.group.take()?;
        let ending = InboxItem::Ending(position, child, self[child].last.clone()?).lean();
        let group = self.agent_mut(parent).lead_mut()?.groups.get_mut(&name)?;
        group.endings.push(ending);
        Some(())
    }
}

impl Lead {
    fn show(&mut self, text: &str) {
        if let Some(line) = text.lines().map(str::trim).rfind(|line| !line.is_empty()) {
            self.did = Some(Text::new(head(line, LINE_BYTES)));
        }
    }
}

impl Work {
    /// Stops the clock of its own deadline, if it has one.
    fn hold_deadline(&mut self, at: Timestamp) {
        if let Some(deadline) = self.deadline.take() {
            self.lead.get_or_insert_default().held_deadline_ms = Some(millis(deadline.since(at)));
        }
    }

    pub(super) fn release_deadline(&mut self, at: Timestamp) {
        if let Some(left_ms) = self.lead.as_mut().and_then(|lead| lead.held_deadline_ms.take()) {
            self.deadline = Some(at.plus(left_ms));
        }
    }

    /// Sets both clocks back to where they stood when the run started.
    fn take_back_run(&mut self, run: &Run) {
        self.worked_ms = run.worked_before_ms;
        self.lead.get_or_insert_default().held_deadline_ms = run.deadline_at_start_ms;
    }
}
