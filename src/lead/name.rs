//! The name of a step, a sleep, an ask or a group, which a run may use once.

use crate::{
    Error, Result, Text, Turn,
    lifecycle::{Save, Saved, Verb},
    text::quote,
};

const MAX_BYTES: usize = 200;

/// A name that is in use in this run.
///
/// If the claim is dropped before it is [kept](Self::keep), the name is free again. So a step that failed can be tried
/// again in a loop.
pub(super) struct ClaimedName<'a> {
    turn: &'a Turn,
    pub text: Text,
    is_kept: bool,
}

impl<'a> ClaimedName<'a> {
    /// Fails if the name is not valid, or if this run is already using it.
    pub fn claim(turn: &'a Turn, name: &str) -> Result<Self> {
        if name.is_empty() || name.len() > MAX_BYTES || name.contains(char::is_control) {
            let rule = format!("needs 1 to {MAX_BYTES} bytes, with no control character");
            return Err(Error::invalid(format!(
                "{} cannot name a step, a sleep, an ask or a group, which {rule}",
                quote(name)
            )));
        }
        let text = Text::new(name);
        let was_free = turn.live.names.lock().insert(text.clone());
        if !was_free {
            return Err(Error::NameReused { name: name.into() });
        }
        Ok(Self { turn, text, is_kept: false })
    }

    /// What an earlier run of the turn saved under this name.
    pub fn saved_earlier(&self) -> Option<Saved> {
        let earlier = self.turn.live.request.earlier_runs.as_ref()?;
        earlier.saved.get(&self.text).cloned()
    }

    /// Saves `what`, unless something was saved under this name before. Gives what the name stands for afterwards.
    pub async fn save(&self, what: Save) -> Result<Saved> {
        match self.saved_earlier() {
            Some(saved) => Ok(saved),
            None => self.turn.session().act(Verb::Save { name: self.text.clone(), what }).await?.saved(),
        }
    }

    /// Keeps the name in use for the rest of the run.
    pub fn keep(mut self) {
        self.is_kept = true;
    }

    /// The error for a name that an earlier run used for another kind of thing.
    pub fn reuse_error(&self) -> Error {
        Error::NameReused { name: self.text.to_string() }
    }
}

impl Drop for ClaimedName<'_> {
    fn drop(&mut self) {
        if !self.is_kept {
            self.turn.live.names.lock().remove(&self.text);
        }
    }
}
