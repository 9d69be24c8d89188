//! The entries that an agent saves in its journal for itself: its notes and its transcript.

use serde::{Serialize, de::DeserializeOwned};

use super::{
    definition::Turn,
    entry_reader::{EntryKind, EntryReader},
};
use crate::Result;

/// # Notes and the transcript
///
/// These methods save values in the agent's journal, and read them back in any later run, attempt or turn of that agent.
/// The notes and the transcript are two separate lists.
impl Turn {
    /// Adds a value to the agent's [`notes`](Self::notes).
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if the value is not JSON that could be read back, or
    /// [`Error::OverLimit`](crate::Error::OverLimit) if its JSON is longer than four times the limit on a text.
    pub fn note<T: Serialize + ?Sized>(&self, value: &T) -> impl Future<Output = Result<()>> + Send + use<'_, T> {
        self.save_entry(EntryKind::Note, value)
    }

    /// The agent's notes from all its turns, oldest first. A note that does not read as a `T` is left out.
    ///
    /// This also works after the turn has ended.
    pub async fn notes<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.reader_of(EntryKind::Note).all().await
    }

    /// Adds an entry of a model's conversation to the agent's [`transcript`](Self::transcript).
    ///
    /// # Errors
    /// As for [`note`](Self::note).
    pub fn transcribe<T: Serialize + ?Sized>(&self, entry: &T) -> impl Future<Output = Result<()>> + Send + use<'_, T> {
        self.save_entry(EntryKind::Transcript, entry)
    }

    /// All that the agent has [transcribed](Self::transcribe) in all its turns, oldest first.
    ///
    /// This also works after the turn has ended.
    ///
    /// # Errors
    /// [`Error::Damaged`](crate::Error::Damaged) if an entry is no `T`, since to skip it could have a finished call made
    /// again.
    pub async fn transcript<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.reader_of(EntryKind::Transcript).all().await
    }

    /// The end of the [transcript](Self::transcript), starting with the last entry for which `is_start` holds. If there is
    /// no such entry, this gives the whole transcript. The cost depends on what is given, however long the past is.
    ///
    /// # Errors
    /// As for `transcript`, or [`Error::TurnEnded`](crate::Error::TurnEnded) once the turn has ended.
    pub async fn transcript_from<T: DeserializeOwned>(&self, is_start: impl Fn(&T) -> bool) -> Result<Vec<T>> {
        self.reader_of(EntryKind::Transcript).back_to(is_start).await
    }

    /// The value is written as JSON at once, so that the future does not borrow it.
    fn save_entry<T: Serialize + ?Sized>(
        &self,
        kind: EntryKind,
        value: &T,
    ) -> impl Future<Output = Result<()>> + Send + use<'_, T> {
        let json = self.to_json("the note", value);
        async move { self.perform(kind.verb_to_save(json?)).await }
    }

    fn reader_of(&self, kind: EntryKind) -> EntryReader<'_> {
        EntryReader { caller: &self.session.caller, kind }
    }
}
