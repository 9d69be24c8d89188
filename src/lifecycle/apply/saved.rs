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
        events::{Reads, StepFailure},
        state::{Agent, Index, Past, Report, Saved, SavedLoop, TreeState},
        values::saved_name,
    },
    text::head,
};

/// The most bytes of the line that says what an agent last did.
const ACTIVITY_BYTES: usize = 200;
/// To read past this many records costs less than another read of the store does.
const SHORT_GAP: u64 = 256;

impl TreeState {
    pub(super) fn save_step(&mut self, index: Index, name: &Text, json: &Text, reads: Option<&Reads>) -> Applied {
        self.save_value(index, name, Saved::Step(json.clone()), reads)?;
        self.agent_mut(index).show_activity(&format!("step {}", saved_name::shown(name)))
    }

    pub(super) fn save_round(&mut self, index: Index, name: &Text, saved: SavedLoop, reads: Option<&Reads>) -> Applied {
        let line = format!("{} has finished round {}", saved_name::shown(name), saved.round);
        self.save_value(index, name, Saved::Loop(Arc::new(saved)), reads)?;
        let agent = self.agent_mut(index);
        // A step keeps its groups, so that the round around the step can close their members.
        saved_name::remove_inside(&mut agent.past_mut()?.groups, name);
        agent.open_turn.as_mut().ok_or(NOT_OPEN)?.delegations = 0;
        agent.show_activity(&line)
    }

    /// No run looks inside a step or a round that has its value, so the values that were saved there go.
    fn save_value(&mut self, index: Index, name: &Text, value: Saved, reads: Option<&Reads>) -> Applied {
        let past = self.agent_mut(index).past_mut()?;
        saved_name::remove_inside(&mut past.saved, name);
        saved_name::remove_inside(&mut past.failures, name);
        saved_name::remove_inside(&mut past.reports, name);
        past.saved.insert(name.clone(), value);
        past.last_saved = Some(name.clone());
        if let Some(reads) = reads {
            self.forget_reads(index, reads);
        }
        Ok(())
    }

    /// What the try had read is unread again: these messages, and whatever its waits took.
    pub(super) fn save_failure(&mut self, index: Index, name: &Text, failure: &StepFailure, read: &[u64]) -> Applied {
        let agent = self.agent_mut(index);
        agent.show_activity(&format!("step {} failed", saved_name::shown(name)))?;
        let past = agent.past_mut()?;
        Arc::make_mut(past.failures.entry(name.clone()).or_default()).tries.push(failure.clone());
        past.last_saved = Some(name.clone());
        for inner in saved_name::inside(&past.saved, name) {
            self.undo_if_it_took(index, &inner);
        }

        let input = &mut self.agent_mut(index).open_turn.as_mut().ok_or(NOT_OPEN)?.input;
        // The first input is the run's own, and the notice of an ending cannot become an ending again.
        let after_own_input = input.len().min(1)..;
        let goes_back = |message: &mut Message| {
            read.binary_search(&message.id).is_ok() && !matches!(message.source, Source::Ending(_))
        };
        let messages: Vec<Message> = input.extract_if(after_own_input, goes_back).collect();
        for message in messages {
            self.give_back(index, message);
        }
        Ok(())
    }

    /// A later run skips the step, so that run must not be given again what the step read.
    fn forget_reads(&mut self, index: Index, reads: &Reads) {
        let Some(mut turn) = self.agent_mut(index).open_turn.take() else { return };
        turn.endings.retain(|read| !reads.endings.contains(&(self[read.child].id, read.ending.turn_id)));
        let own_input = turn.input.first().map(Message::id);
        turn.input.retain(|message| Some(message.id) == own_input || !reads.messages.contains(&message.id));
        self.agent_mut(index).open_turn = Some(turn);
    }
}

impl Agent {
    pub(super) fn past_mut(&mut self) -> Applied<&mut Past> {
        Ok(&mut self.turn_details_mut().ok_or(NOT_OPEN)?.past)
    }

    /// The name is that of a step whose last try failed, or of a wait whose value the lead could not read.
    pub(super) fn forget_failure(&mut self, name: &str) -> Applied {
        let past = self.past_mut()?;
        if past.wait(name).is_some_and(|saved| saved.end.is_some()) {
            past.saved.remove(name);
        } else if let Some(failures) = past.failures.get_mut(name) {
            let failures = Arc::make_mut(failures);
            failures.tries.pop();
            failures.forgiven = failures.tries.len();
        }
        Ok(())
    }

    /// A runner that is being stopped may still report, when its turn is no longer open.
    pub(super) fn count_report(&mut self, report: Report<'_>, scope: &Option<Text>) {
        if let Some(details) = self.turn_details_mut() {
            let count = details.past.reports.entry(report.name_in(scope.as_deref().unwrap_or_default())).or_default();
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
