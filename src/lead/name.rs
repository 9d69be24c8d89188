//! The name of a step, a sleep, an ask or a group, which a run may use once.

use crate::{
    Error, Result, Text, Turn,
    lifecycle::{Save, Saved, Verb},
    text::quote,
};

const MAX_BYTES: usize = 200;

/// Dropped before it is [kept](Self::keep), it is free again, so that a step that failed can be tried in a loop.
pub(super) struct Name<'a> {
    turn: &'a Turn,
    pub text: Text,
    is_kept: bool,
}

impl<'a> Name<'a> {
    pub fn claim(turn: &'a Turn, name: &str) -> Result<Self> {
        if name.is_empty() || name.len() > MAX_BYTES || name.contains(char::is_control) {
            let rule = format!("needs 1 to {MAX_BYTES} bytes, with no control character");
            return Err(Error::invalid(format!(
                "{} cannot name a step, a sleep, an ask or a group, which {rule}",
                quote(name)
            )));
        }
        let text = Text::new(name);
        if !turn.live.names.lock().insert(text.clone()) {
            return Err(Error::NameReused { name: name.into() });
        }
        Ok(Self { turn, text, is_kept: false })
    }

    /// What an earlier run saved under it.
    pub fn earlier(&self) -> Option<Saved> {
        self.turn.live.request.carried.as_ref()?.saved.get(&self.text).cloned()
    }

    /// Gives what the name stands for afterwards. That is not `what` if it was saved before.
    pub async fn save(&self, what: Save) -> Result<Saved> {
        match self.earlier() {
            Some(saved) => Ok(saved),
            None => self.turn.session().act(Verb::Save { name: self.text.clone(), what }).await?.saved(),
        }
    }

    pub fn keep(mut self) {
        self.is_kept = true;
    }

    /// An earlier run used it for another kind of thing.
    pub fn reused(&self) -> Error {
        Error::NameReused { name: self.text.to_string() }
    }
}

impl Drop for Name<'_> {
    fn drop(&mut self) {
        if !self.is_kept {
            self.turn.live.names.lock().remove(&self.text);
        }
    }
}
