//! Reading records back from a store: a tree's whole history, or one agent's journal.

mod history;
mod journals;

pub(super) use self::history::{HistoryReader, check_complete, last_position};
pub(crate) use self::{
    history::{history_part, replay, replay_sound_records, whole_state},
    journals::{journal, journal_part, journal_stretches},
};
