//! Reading back the entries that an agent has saved in its journal: its notes and its transcript.
//!
//! A parent's journal is mostly about its children. So the tree is asked which stretches of the journal have entries, and
//! only those are read.

use std::ops::Range;

use serde::de::DeserializeOwned;

use crate::{
    Error, Result, Text,
    lifecycle::{Event, Record, Verb},
    session::caller::SessionCaller,
};

/// How many records are read first from the end of a journal. Each further read takes twice as many.
const FIRST_WINDOW: u64 = 32;

/// The two lists of entries that an agent has.
#[derive(Clone, Copy)]
pub(super) enum EntryKind {
    Note,
    Transcript,
}

impl EntryKind {
    /// The verb that adds an entry to this list.
    pub fn verb_to_save(self, json: Text) -> Verb {
        match self {
            Self::Note => Verb::Note(json),
            Self::Transcript => Verb::Transcribe(json),
        }
    }

    /// Decodes the record's entry. Gives `None` if the record has no entry of this list, or if its entry is skipped.
    fn decode<T: DeserializeOwned>(self, record: &Record) -> Result<Option<T>> {
        let json = match (self, record.event()) {
            (Self::Note, Event::Noted { json }) => json,
            (Self::Transcript, Event::Transcribed { json }) => json,
            _ => return Ok(None),
        };
        match (serde_json::from_str(json), self) {
            (Ok(entry), _) => Ok(Some(entry)),
            // An agent may save notes of several types, and read each type by itself.
            (Err(_), Self::Note) => Ok(None),
            // To skip a part of a conversation could have a finished call made again.
            (Err(error), Self::Transcript) => Err(record.damaged(error.to_string())),
        }
    }
}

/// Reads one list of entries of the caller's agent. Both of its methods give the entries oldest first.
pub(super) struct EntryReader<'a> {
    pub caller: &'a SessionCaller,
    pub kind: EntryKind,
}

impl EntryReader<'_> {
    /// Reads every entry. This also works after the turn has ended.
    pub async fn all<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        let records = match self.stretches().await {
            Ok(stretches) => self.caller.records_in(&stretches).await?,
            // A turn that has ended can make no call of its tree, but it can still read the store.
            Err(Error::TurnEnded) => self.caller.journal().await?,
            Err(error) => return Err(error),
        };
        let mut entries = Vec::new();
        for record in &records {
            if let Some(entry) = self.kind.decode(record)? {
                entries.push(entry);
            }
        }
        Ok(entries)
    }

    /// Reads backwards, as far as the last entry for which `is_start` holds.
    pub async fn back_to<T: DeserializeOwned>(self, is_start: impl Fn(&T) -> bool) -> Result<Vec<T>> {
        let mut windows = WindowsFromEnd { unread: self.stretches().await?, size: FIRST_WINDOW };
        let mut newest_first = Vec::new();
        'reading: while let Some(window) = windows.take_last() {
            let records = self.caller.records_in(&[window]).await?;
            for record in records.iter().rev() {
                let Some(entry) = self.kind.decode(record)? else { continue };
                let is_last_to_read = is_start(&entry);
                newest_first.push(entry);
                if is_last_to_read {
                    break 'reading;
                }
            }
        }
        newest_first.reverse();
        Ok(newest_first)
    }

    /// Ranges of record numbers in the agent's journal, in order, that between them have all its entries.
    async fn stretches(&self) -> Result<Vec<Range<u64>>> {
        self.caller.act(Verb::WhereSaved).await?.stretches()
    }
}

/// Cuts stretches of a journal into windows that double in size, starting from the end.
struct WindowsFromEnd {
    unread: Vec<Range<u64>>,
    /// The most records that the next window has.
    size: u64,
}

impl WindowsFromEnd {
    fn take_last(&mut self) -> Option<Range<u64>> {
        let stretch = self.unread.pop()?;
        let start = stretch.end.saturating_sub(self.size).max(stretch.start);
        if start > stretch.start {
            self.unread.push(stretch.start..start);
        }
        self.size = self.size.saturating_mul(2);
        Some(start..stretch.end)
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use crate::{AgentSpec, Error, MemoryStore, Runtime, Spawn, Status, Turn};

    /// The entries fill more than the first two windows.
    const ENTRIES: u32 = 100;

    #[tokio::test(start_paused = true)]
    async fn both_lists_are_read_during_their_turn_and_after_it() {
        let (hand_over, mut handed_over) = mpsc::unbounded_channel();
        let runner = move |turn: Turn| {
            let hand_over = hand_over.clone();
            async move {
                turn.note(&7).await?;
                turn.note("no number").await?;
                for entry in 0..ENTRIES {
                    turn.transcribe(&entry).await?;
                }
                assert_eq!(turn.notes::<u32>().await?, [7]);
                assert_eq!(turn.transcript_from(|entry: &u32| entry.is_multiple_of(49)).await?, [98, 99]);
                assert_eq!(turn.transcript_from(|_: &u32| false).await?, Vec::from_iter(0..ENTRIES));
                assert!(matches!(turn.transcript::<String>().await, Err(Error::Damaged { .. })));
                hand_over.send(turn).unwrap();
                Ok(String::new())
            }
        };
        let spec = AgentSpec::new("writer", "Saves notes and a transcript");
        let runtime = Runtime::builder().store(MemoryStore::new()).agent(spec, runner).start().await.unwrap();
        let session = runtime.session("test").await.unwrap();
        let child = session.delegate(Spawn::new("writer", "task")).await.unwrap();
        assert_eq!(child.status(), Status::Completed);

        let ended = handed_over.recv().await.unwrap();
        assert_eq!(ended.notes::<u32>().await, Ok(vec![7]));
        assert_eq!(ended.transcript::<u32>().await, Ok(Vec::from_iter(0..ENTRIES)));
        assert_eq!(ended.transcript_from(|_: &u32| true).await, Err(Error::TurnEnded));
    }
}
