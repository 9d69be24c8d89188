//! Reading a tree's history, which is all of its records in the order of their positions.

use std::collections::VecDeque;

use tokio::task::JoinHandle;

use crate::{
    AgentId, Error, Result,
    lifecycle::{Record, TreeState},
    store::{Page, Store, encoding::page},
};

const PAGES_IN_FIRST_READ: usize = 4;
pub(super) const MOST_PAGES_IN_A_READ: usize = 16;
/// One long text makes a page of any size, so a read asks for fewer pages after it has met large ones.
const BYTES_IN_A_READ: usize = 1 << 20;
const MOST_READS_AHEAD: usize = 4;

/// Gives a tree's records in order. Decoding is the larger part of the work, so other tasks decode a few reads ahead.
pub(in crate::store) struct HistoryReader<'a> {
    store: &'a dyn Store,
    root: AgentId,
    /// The next read asks for the pages that begin after this position.
    after: u64,
    /// How many pages the next read asks for. It is `None` once the store has no more.
    limit: Option<usize>,
    decoding: VecDeque<JoinHandle<Result<Vec<Record>>>>,
}

impl<'a> HistoryReader<'a> {
    /// `position` must be the end of a commit.
    pub fn after(store: &'a dyn Store, root: AgentId, position: u64) -> Self {
        Self { store, root, after: position, limit: Some(PAGES_IN_FIRST_READ), decoding: VecDeque::new() }
    }

    /// The next records, or `None` at the end of the history.
    pub async fn next(&mut self) -> Result<Option<Vec<Record>>> {
        while self.decoding.len() < MOST_READS_AHEAD
            && let Some(limit) = self.limit
        {
            self.read_ahead(limit).await?;
        }
        let Some(task) = self.decoding.pop_front() else { return Ok(None) };
        let records = task.await.map_err(|_| Error::Stopped)??;
        Ok(Some(records))
    }

    async fn read_ahead(&mut self, limit: usize) -> Result<()> {
        let root = self.root;
        let pages = self.store.pages(root, self.after, limit).await?;
        self.limit = if pages.len() == limit { Some(next_limit(&pages)) } else { None };
        if let Some(last) = pages.last() {
            self.after = last.first;
        }
        self.decoding.push_back(tokio::spawn(async move { decode_all(root, pages) }));
        Ok(())
    }
}

fn decode_all(root: AgentId, pages: Vec<Page>) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for page in pages {
        records.append(&mut page.decode(root, None)?);
    }
    Ok(records)
}

/// How many pages to ask for after `last_read`: up to twice as many, as far as pages of that size fit in a read.
fn next_limit(last_read: &[Page]) -> usize {
    let largest_page = last_read.iter().map(|page| page.body.len()).max().unwrap_or(0);
    let pages_that_fit = BYTES_IN_A_READ / largest_page.max(1);
    let doubled = 2 * last_read.len().max(1);
    pages_that_fit.clamp(1, doubled.min(MOST_PAGES_IN_A_READ))
}

/// Passes each record of the tree after position `after` to `visit`. `after` must be the end of a commit.
pub(crate) async fn replay(
    store: &dyn Store,
    root: AgentId,
    after: u64,
    mut visit: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let mut history = HistoryReader::after(store, root, after);
    while let Some(records) = history.next().await? {
        for record in records {
            visit(record)?;
        }
    }
    Ok(())
}

/// Passes each record of the tree that is not damaged to `visit`.
pub(crate) async fn replay_sound_records(
    store: &dyn Store,
    root: AgentId,
    mut visit: impl FnMut(Record),
) -> Result<()> {
    let mut after = 0;
    let mut limit = 1;
    loop {
        let pages = store.pages(root, after, limit).await?;
        match pages.last() {
            Some(last) if last.first > after => after = last.first,
            _ => return Ok(()),
        }
        limit = next_limit(&pages);
        for page in &pages {
            for record in page.sound_records(root, None) {
                visit(record);
            }
        }
    }
}

/// The position of the last record that was written to the tree.
pub(in crate::store) async fn last_position(store: &dyn Store, root: AgentId) -> Result<u64> {
    let entries = store.roots(Some(root)).await?;
    Ok(entries.first().map_or(0, |entry| entry.position))
}

/// Fails if the state stops before the position `written`, which means that the last pages are lost.
pub(in crate::store) fn check_complete(root: AgentId, state: &TreeState, written: u64) -> Result<()> {
    if state.position() >= written {
        return Ok(());
    }
    let reason = format!("the tree's history stops before this position, and {written} records were written");
    Err(Error::Damaged { agent: root, number: state.position() + 1, reason })
}

/// The state that the tree's whole history gives, with every output.
pub(crate) async fn whole_state(store: &dyn Store, root: AgentId) -> Result<TreeState> {
    let written = last_position(store, root).await?;
    let mut state = TreeState::default();
    replay(store, root, 0, |record| state.apply(&record)).await?;
    check_complete(root, &state, written)?;
    Ok(state)
}

/// Some of the records that follow position `after`, which may be anywhere before the tree's last position.
pub(crate) async fn history_part(store: &dyn Store, root: AgentId, after: u64) -> Result<Vec<Record>> {
    let mut pages = store.pages(root, after, MOST_PAGES_IN_A_READ).await?;
    let next_record_begins_a_page = pages.first().is_some_and(|page| page.first == after + 1);
    if !next_record_begins_a_page {
        pages = match page_containing(store, root, after + 1).await? {
            Some(page) => vec![page],
            None => Vec::new(),
        };
    }

    let mut records = Vec::new();
    for page in pages {
        let decoded = page.decode(root, None)?;
        records.extend(decoded.into_iter().filter(|record| record.position > after));
    }
    let has_gap = records.iter().zip(after + 1..).any(|(record, expected)| record.position != expected);
    if records.is_empty() || has_gap {
        return Err(Error::Damaged { agent: root, number: after + 1, reason: "the tree's history has a gap".into() });
    }
    Ok(records)
}

/// The last page that begins at `position` or a little earlier.
async fn page_containing(store: &dyn Store, root: AgentId, position: u64) -> Result<Option<Page>> {
    let mut after = position.saturating_sub(page::MOST_RECORDS_IN_A_PAGE + 1);
    let mut limit = PAGES_IN_FIRST_READ;
    let mut found = None;
    loop {
        let pages = store.pages(root, after, limit).await?;
        let Some(last) = pages.last() else { return Ok(found) };
        let may_be_in_a_later_page = last.first < position && pages.len() == limit;
        after = last.first;
        limit = next_limit(&pages);
        if let Some(page) = pages.into_iter().rfind(|page| page.first <= position) {
            found = Some(page);
        }
        if !may_be_in_a_later_page {
            return Ok(found);
        }
    }
}
