//! What a turn saves, and the line that says what it last did.
//!
//! A value that is saved under a name, such as a step, is kept in the state, since a run looks it up by that name. An
//! entry, which is a note or a part of the transcript, is only read back in order. So it stays in the journal, and the
//! state keeps only where the entries are.

use super::{Applied, NOT_OPEN};
use crate::{
    Message, Text, Timestamp,
    lifecycle::{
        events::Reads,
        state::{Agent, Index, Saved, TreeState},
    },
    text::head,
};

/// The most bytes of the line that says what an agent last did.
const ACTIVITY_BYTES: usize = 200;
/// To read past this many records costs less than another read of the store does.
const SHORT_GAP: u64 = 256;

impl TreeState {
    pub(super) fn save_step(&mut self, index: Index, name: &Text, json: &Text, reads: Option<&Reads>) -> Applied {
        let agent = self.agent_mut(index);
        agent.turn_details_mut().ok_or(NOT_OPEN)?.saved.insert(name.clone(), Saved::Step(json.clone()));
        agent.show_activity(&format!("step {name}"))?;
        if let Some(reads) = reads {
            self.forget_reads(index, reads);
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
    pub(super) fn save_timer(&mut self, name: &Text, until: Timestamp) -> Applied {
        self.turn_details_mut().ok_or(NOT_OPEN)?.saved.insert(name.clone(), Saved::Timer(until));
        Ok(())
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
