//! The name that the answer to an ask is saved under.

use crate::{Ask, Text, lifecycle::Save};

/// All names of a turn are stored as strings in one table, so the two kinds must never give the same string.
pub(super) enum AskName {
    /// The runner chose the name, and a later run of the turn finds the answer under it.
    Chosen(Text),
    /// The ask of [`Turn::ask_in_place`](crate::Turn::ask_in_place), which ends with its run.
    InPlace {
        /// The position of the record that started the run.
        run_start: u64,
        /// This tells the asks of one run apart.
        number: u64,
    },
}

impl AskName {
    /// The result is a stored format. A chosen name has no control character, so the tab keeps the two kinds apart.
    pub fn to_stored(&self) -> Text {
        match self {
            Self::Chosen(name) => name.clone(),
            Self::InPlace { run_start, number } => format!("\t{run_start}.{number}").into(),
        }
    }

    /// What to save under this name in order to open `ask`.
    pub fn opening(&self, ask: Ask) -> Save {
        Save::Ask { ask, in_place: matches!(self, Self::InPlace { .. }) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_names_stay_as_they_are() {
        assert_eq!(AskName::Chosen(Text::new("12.3")).to_stored().as_str(), "12.3");
        assert_eq!(AskName::InPlace { run_start: 12, number: 3 }.to_stored().as_str(), "\t12.3");
    }
}
