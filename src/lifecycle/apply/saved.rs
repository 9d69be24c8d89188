//! What a turn saves, and the line that says what it last did.
//!
//! A value that is saved under a name, such as a step, is kept in the state, since a run looks it up by that name. An
//! entry, which is a note or a part of the transcript, is only read back in order. So it stays in the journal, and the
//! state keeps only where the entries are.

use std::sync::Arc;

use super::{Applied, NOT_OPEN};
use crate::{
    Message, Source, Text,
    lifecycle::{
        events::Reads,
        state::{Agent, Borrowed, Index, Past, Report, Saved, SavedFailure, SavedLoop, TreeState, WaitEnd},
        values::saved_name,
    },
    text::head,
};

/// The most bytes of the line that says what an agent last did.
const ACTIVITY_BYTES: usize = 200;
/// A turn that has saved no name is most likely no lead's, so only this many of its reports are remembered.
const REPORTS_BEFORE_A_NAME: usize = 64;
/// To read past this many records costs less than another read of the store does.
const SHORT_GAP: u64 = 256;

/// The value of a step, or of a round, on its way into a turn's past.
pub(super) struct NewValue<'a> {
    pub name: &'a Text,
    pub reads: Option<&'a Reads>,
    /// Another step is around it, and may yet fail.
    pub in_step: bool,
}

impl TreeState {
    pub(super) fn save_step(&mut self, index: Index, new: NewValue<'_>, saved: Saved) -> Applied {
        self.save_value(index, &new, saved)?;
        self.agent_mut(index).show_activity(&format!("step {}", saved_name::shown(new.name)))
    }

    pub(super) fn save_round(&mut self, index: Index, new: NewValue<'_>, saved: SavedLoop) -> Applied {
        let line = format!("{} has finished round {}", saved_name::shown(new.name), saved.round);
        self.save_value(index, &new, Saved::Loop(Arc::new(saved)))?;
        let agent = self.agent_mut(index);
        // A step keeps its groups, so that the round around the step can close their members.
        saved_name::remove_inside(&mut agent.past_mut()?.groups, new.name);
        agent.open_turn.as_mut().ok_or(NOT_OPEN)?.delegations = 0;
        agent.show_activity(&line)
    }

    /// No run looks inside a step or a round that has its value, so the values that were saved there go.
    fn save_value(&mut self, index: Index, new: &NewValue<'_>, value: Saved) -> Applied {
        let name = new.name;
        let mut taken = self.agent_mut(index).past_mut()?.take_what_was_taken_inside(name);
        if let Some(reads) = new.reads {
            self.forget_endings(index, reads);
            taken.messages.extend(self.agent_mut(index).remove_input(|message| reads.messages.contains(&message.id)));
        }

        let past = self.agent_mut(index).past_mut()?;
        saved_name::remove_inside(&mut past.saved, name);
        saved_name::remove_inside(&mut past.failures, name);
        saved_name::remove_inside(&mut past.reports, name);
        past.saved.insert(name.clone(), value);
        taken.messages.retain(can_be_unread_again);
        if new.in_step && taken != Borrowed::default() {
            let borrowed = past.borrowed.entry(name.clone()).or_default();
            borrowed.messages.append(&mut taken.messages);
            borrowed.signals.append(&mut taken.signals);
        }
        self.note_saved(index, name)
    }

    /// What the try had read is unread again: these messages, and whatever the calls inside the try took.
    pub(super) fn save_failure(&mut self, index: Index, name: &Text, saved: SavedFailure, read: &[u64]) -> Applied {
        let agent = self.agent_mut(index);
        let mut taken = agent.past_mut()?.take_what_was_taken_inside(name);
        if taken == Borrowed::default() {
            agent.past_mut()?.forget_drops_inside(name);
        } else {
            agent.forget_all_inside(name, saved.position)?;
        }
        if !saved.failure.dropped {
            agent.past_mut()?.last_saved = Some(name.clone());
            agent.show_activity(&format!("step {} failed", saved_name::shown(name)))?;
        }
        Arc::make_mut(agent.past_mut()?.failures.entry(name.clone()).or_default()).tries.push(saved);
        let goes_back = |message: &Message| read.binary_search(&message.id).is_ok() && can_be_unread_again(message);
        taken.messages.extend(agent.remove_input(goes_back));
        self.make_unread(index, taken);
        Ok(())
    }

    /// A value, a wait or a group has just been saved under this name.
    pub(super) fn note_saved(&mut self, index: Index, name: &Text) -> Applied {
        let has_scopes = self.has_scopes;
        let past = self.agent_mut(index).past_mut()?;
        past.last_saved = Some(name.clone());
        if !has_scopes {
            past.unscoped.insert(name.clone());
        }
        Ok(())
    }

    /// A later run skips the step, so that run must not be given again the endings that the step read.
    fn forget_endings(&mut self, index: Index, reads: &Reads) {
        let Some(mut turn) = self.agent_mut(index).open_turn.take() else { return };
        turn.endings.retain(|read| !reads.endings.contains(&(self[read.child].id, read.ending.turn_id)));
        self.agent_mut(index).open_turn = Some(turn);
    }
}

/// The notice of an ending cannot become an ending again.
fn can_be_unread_again(message: &Message) -> bool {
    !matches!(message.source, Source::Ending(_))
}

impl Past {
    /// Removes the waits, steps and loops inside `outer` that have taken a message or a signal, and gives what they took.
    fn take_what_was_taken_inside(&mut self, outer: &str) -> Borrowed {
        let mut taken = Borrowed::default();
        for name in saved_name::inside(&self.saved, outer) {
            if let Some(mut borrowed) = self.borrowed.remove(&name) {
                taken.messages.append(&mut borrowed.messages);
                taken.signals.append(&mut borrowed.signals);
                self.saved.remove(&name);
            } else if taken.add_what_a_wait_took(self.saved.get(&name)) {
                self.saved.remove(&name);
            }
        }
        taken
    }

    /// A retry of the turn may go through a failed try again, and must then make the calls that the failure cut short.
    fn forget_drops_inside(&mut self, outer: &str) {
        for name in saved_name::inside(&self.saved, outer) {
            if self.wait(&name).is_some_and(|saved| saved.end == Some(WaitEnd::Dropped)) {
                self.saved.remove(&name);
            }
        }
        for name in saved_name::inside(&self.failures, outer) {
            if let Some(failures) = self.failures.get_mut(&name) {
                Arc::make_mut(failures).tries.pop_if(|last| last.failure.dropped);
            }
        }
    }
}

impl Agent {
    pub(super) fn past_mut(&mut self) -> Applied<&mut Past> {
        Ok(&mut self.turn_details_mut().ok_or(NOT_OPEN)?.past)
    }

    /// A run has returned or parked, so the messages and signals that the turn's waits have taken now count as read.
    pub(super) fn note_leaving(&mut self, position: u64) {
        let details = self.open_turn.as_mut().and_then(|turn| turn.details.as_mut());
        if let Some(details) = details
            && details.past.is_of_a_lead()
        {
            details.past.last_left_at = position;
        }
    }

    /// Takes these messages from those that a later run is given again. The first of those is the run's own, and stays.
    fn remove_input(&mut self, is_meant: impl Fn(&Message) -> bool) -> Vec<Message> {
        let Some(turn) = &mut self.open_turn else { return Vec::new() };
        let after_own_input = turn.input.len().min(1)..;
        turn.input.extract_if(after_own_input, |message| is_meant(message)).collect()
    }

    /// The name is that of a wait that gave the lead nothing to use, of a step whose last try failed, or of a group that
    /// was cancelled. `position` is that of the record.
    pub(super) fn forget(&mut self, name: &Text, position: u64) -> Applied {
        let past = self.past_mut()?;
        if past.wait(name).is_some_and(|saved| saved.end.is_some()) {
            past.saved.remove(name);
        } else if past.groups.contains_key(name) {
            self.forget_group(name, position)?;
        } else if let Some(failures) = past.failures.get_mut(name) {
            let failures = Arc::make_mut(failures);
            failures.tries.pop_if(|last| !last.failure.dropped);
            failures.forgiven = failures.tries.len();
        }
        Ok(())
    }

    /// What a try has saved may follow from a signal or a message that it has given back, so none of that stands.
    fn forget_all_inside(&mut self, step: &str, position: u64) -> Applied {
        let past = self.past_mut()?;
        saved_name::remove_inside(&mut past.saved, step);
        saved_name::remove_inside(&mut past.failures, step);
        for group in saved_name::inside(&past.groups, step) {
            self.forget_group(&group, position)?;
        }
        Ok(())
    }

    /// The group stays under a name that no run uses, so that the round around it still closes its members.
    fn forget_group(&mut self, name: &Text, position: u64) -> Applied {
        let details = self.turn_details_mut().ok_or(NOT_OPEN)?;
        let Some(mut group) = details.past.groups.remove(name) else { return Ok(()) };
        // A retry of the turn makes the group anew, and must not retry these members as well.
        if let Some(setbacks) = &mut details.setbacks {
            for ending in &group.endings {
                setbacks.endings.remove(&ending.id);
            }
        }
        Arc::make_mut(&mut group).reads.clear();
        details.past.groups.insert(saved_name::numbered(name, position as usize), group);
        Ok(())
    }

    pub(super) fn note_group_read(&mut self, name: &Text, position: u64) -> Applied {
        let group = self.past_mut()?.groups.get_mut(name).ok_or("it reads a group that the turn does not have")?;
        Arc::make_mut(group).reads.push(position);
        Ok(())
    }

    /// A runner that is being stopped may still report, when its turn is no longer open.
    pub(super) fn count_report(&mut self, report: Report<'_>, scope: &Option<Text>) {
        let Ok(past) = self.past_mut() else { return };
        if past.is_of_a_lead() || past.reports.len() < REPORTS_BEFORE_A_NAME {
            let count = past.reports.entry(report.name_in(scope.as_deref().unwrap_or_default())).or_default();
            *count = count.saturating_add(1);
        }
    }

    /// The last record of the agent's journal is an entry.
    pub(super) fn note_entry(&mut self) {
        // Without children, the whole journal is one stretch.
        if !self.has_children() {
            return;
        }
        let number = self.journal_length;
        let stretches = &mut self.family_mut().entry_stretches;
        match stretches.last_mut() {
            Some(last) if number < last.end + SHORT_GAP => last.end = number + 1,
            _ => stretches.push(number..number + 1),
        }
    }

    /// Keeps the last line of the text that is not blank.
    pub(super) fn show_activity(&mut self, text: &str) -> Applied {
        let details = self.turn_details_mut().ok_or(NOT_OPEN)?;
        if let Some(line) = text.lines().map(str::trim).rfind(|line| !line.is_empty()) {
            details.last_activity = Some(Text::new(head(line, ACTIVITY_BYTES)));
        }
        Ok(())
    }
}
