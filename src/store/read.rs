//! Reading records back from a store.

use std::{collections::VecDeque, ops::Range};

use tokio::task::JoinHandle;

use super::{Page, Store, codec};
use crate::{
    AgentId, Error, Result,
    lifecycle::{Record, TreeState},
};

const PAGES_AT_ONCE: usize = 16;
/// One long text makes a page of any size, so reads shrink when they meet large ones.
const BYTES_AT_ONCE: usize = 1 << 20;
const STEPS_AHEAD: usize = 4;

/// A tree's records, in order. Decoding is the larger part of the work, so other tasks do it, a few steps ahead.
pub(super) struct History<'a> {
    store: &'a dyn Store,
    root: AgentId,
    after: u64,
    /// How many pages to ask for next. `None` once there are no more.
    limit: Option<usize>,
    decoding: VecDeque<JoinHandle<Result<Vec<Record>>>>,
}

impl<'a> History<'a> {
    /// `position` must be the end of a commit.
    pub fn after(store: &'a dyn Store, root: AgentId, position: u64) -> Self {
        Self { store, root, after: position, limit: Some(PAGES_AT_ONCE / 4), decoding: VecDeque::new() }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Record>>> {
        while let Some(limit) = self.limit.filter(|_| self.decoding.len() < STEPS_AHEAD) {
            let root = self.root;
            let pages = self.store.pages(self.root, self.after, limit).await?;
            self.limit = (pages.len() == limit).then(|| next_limit(&pages));
            self.after = pages.last().map_or(self.after, |page| page.first);
            self.decoding.push_back(tokio::spawn(async move {
                let mut records = Vec::new();
                for page in pages {
                    records.append(&mut codec::decode(root, &page, None)?);
                }
                Ok(records)
            }));
        }
        let Some(step) = self.decoding.pop_front() else { return Ok(None) };
        step.await.map_err(|_| Error::Stopped)?.map(Some)
    }
}

fn next_limit(last_read: &[Page]) -> usize {
    let largest = last_read.iter().map(|page| page.body.len()).max().unwrap_or(0);
    (BYTES_AT_ONCE / largest.max(1)).clamp(1, PAGES_AT_ONCE.min(2 * last_read.len().max(1)))
}

/// Passes each record of the tree after position `after` to `visit`. `after` must be the end of a commit.
pub(crate) async fn replay(
    store: &dyn Store,
    root: AgentId,
    after: u64,
    mut visit: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let mut history = History::after(store, root, after);
    while let Some(records) = history.next().await? {
        records.into_iter().try_for_each(&mut visit)?;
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
        let Some(last) = pages.last().filter(|last| last.first > after) else { return Ok(()) };
        after = last.first;
        limit = next_limit(&pages);
        for page in &pages {
            codec::decode_each(root, page, None).flatten().for_each(&mut visit);
        }
    }
}

/// The position of the tree's last record.
pub(super) async fn written(store: &dyn Store, root: AgentId) -> Result<u64> {
    Ok(store.roots(Some(root)).await?.first().map_or(0, |entry| entry.position))
}

pub(super) fn check_complete(root: AgentId, state: &TreeState, written: u64) -> Result<()> {
    if state.position() >= written {
        return Ok(());
    }
    let reason = format!("the tree's history stops before this position, and {written} records were written");
    Err(Error::Damaged { agent: root, number: state.position() + 1, reason })
}

/// The fold of the tree's whole history, with every output.
pub(crate) async fn whole_state(store: &dyn Store, root: AgentId) -> Result<TreeState> {
    let written = written(store, root).await?;
    let mut state = TreeState::default();
    replay(store, root, 0, |record| state.apply(&record)).await?;
    check_complete(root, &state, written).map(|()| state)
}

/// Some records after position `after`, which may be anywhere before the tree's last.
pub(crate) async fn history_part(store: &dyn Store, root: AgentId, after: u64) -> Result<Vec<Record>> {
    let mut pages = store.pages(root, after, PAGES_AT_ONCE).await?;
    if pages.first().is_none_or(|page| page.first != after + 1) {
        pages = Vec::from_iter(page_around(store, root, after + 1).await?);
    }
    let mut records = Vec::new();
    for page in pages {
        records.extend(codec::decode(root, &page, None)?.into_iter().filter(|record| record.position > after));
    }
    if records.is_empty() || records.iter().zip(after + 1..).any(|(record, expected)| record.position != expected) {
        return Err(Error::Damaged { agent: root, number: after + 1, reason: "the tree's history has a gap".into() });
    }
    Ok(records)
}

/// The last page that begins at `position` or a little earlier.
async fn page_around(store: &dyn Store, root: AgentId, position: u64) -> Result<Option<Page>> {
    let mut after = position.saturating_sub(codec::MOST_RECORDS_IN_A_PAGE + 1);
    let mut limit = PAGES_AT_ONCE / 4;
    let mut found = None;
    loop {
        let pages = store.pages(root, after, limit).await?;
        let next = pages.last().map(|last| last.first).filter(|&first| first < position && pages.len() == limit);
        limit = next_limit(&pages);
        found = pages.into_iter().rfind(|page| page.first <= position).or(found);
        let Some(next) = next else { return Ok(found) };
        after = next;
    }
}

/// The next records of an agent's journal after number `after`. None means that there are no more for now.
pub(crate) async fn journal_part(store: &dyn Store, root: AgentId, agent: AgentId, after: u64) -> Result<Vec<Record>> {
    journal_pages(store, root, agent, after, PAGES_AT_ONCE).await
}

async fn journal_pages(
    store: &dyn Store,
    root: AgentId,
    agent: AgentId,
    after: u64,
    most_pages: usize,
) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    let pages = store.journal(root, agent, after, most_pages).await?;
    for page in &pages {
        let found = codec::decode(root, page, Some(agent))?;
        records.extend(found.into_iter().filter(|record| record.number_in(agent) > Some(after.into())));
    }
    let in_order = records
        .iter()
        .zip(1..)
        .take_while(|&(record, n)| record.number_in(agent) == after.checked_add(n).map(Into::into))
        .count();
    if in_order < records.len() || (records.is_empty() && !pages.is_empty()) {
        return Err(Error::Damaged { agent, number: after + 1 + in_order as u64, reason: "it is missing".into() });
    }
    Ok(records)
}

/// All of an agent's journal after number `after`.
pub(crate) async fn journal(store: &dyn Store, root: AgentId, agent: AgentId, after: u64) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    loop {
        let part = journal_part(store, root, agent, after.saturating_add(records.len() as u64)).await?;
        if part.is_empty() {
            return Ok(records);
        }
        records.extend(part);
    }
}

/// The agent's own records among those of its journal that have these numbers, all of which are written.
pub(crate) async fn journal_stretches(
    store: &dyn Store,
    root: AgentId,
    agent: AgentId,
    stretches: &[Range<u64>],
) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for stretch in stretches {
        // A page can have one of the records or hundreds, so the reads start small.
        let mut next = stretch.start;
        let mut most_pages = 1;
        while next < stretch.end {
            let mut part = journal_pages(store, root, agent, next.saturating_sub(1), most_pages).await?;
            if part.is_empty() {
                return Err(Error::Damaged { agent, number: next, reason: "it is missing".into() });
            }
            part.truncate(usize::try_from(stretch.end - next).unwrap_or(usize::MAX));
            (next, most_pages) = (next + part.len() as u64, PAGES_AT_ONCE.min(most_pages * 2));
            records.extend(part.into_iter().filter(|record| record.agent == agent));
        }
    }
    Ok(records)
}
