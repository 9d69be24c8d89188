//! Reading records back from a store.

use std::{collections::VecDeque, ops::Range};

use super::{Store, codec};
use crate::{
    AgentId, Error, Result,
    lifecycle::{Record, TreeState},
};

const PAGES_AT_ONCE: usize = 32;
const STEPS_AHEAD: usize = 4;

/// Passes each record of the tree after position `after` to `visit`. `after` must be the end of a commit.
pub(crate) async fn replay(
    store: &dyn Store,
    root: AgentId,
    mut after: u64,
    mut visit: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    // Decoding is the larger part of the work, so other tasks do it, a few steps ahead.
    let mut decoding = VecDeque::new();
    let mut has_more = true;
    loop {
        while has_more && decoding.len() < STEPS_AHEAD {
            let pages = store.pages(root, after, PAGES_AT_ONCE).await?;
            has_more = pages.len() == PAGES_AT_ONCE;
            after = pages.last().map_or(after, |page| page.first);
            let decode = move || Vec::from_iter(pages.iter().map(|page| codec::decode(root, page, None)));
            decoding.push_back(tokio::spawn(async move { decode() }));
        }
        let Some(step) = decoding.pop_front() else { return Ok(()) };
        for records in step.await.map_err(|_| Error::Stopped)? {
            records?.into_iter().try_for_each(&mut visit)?;
        }
    }
}

/// Brings `state`, which is empty or stood at the end of some commit, up to date.
pub(crate) async fn catch_up(store: &dyn Store, root: AgentId, mut state: TreeState) -> Result<TreeState> {
    let written = store.roots(Some(root)).await?.first().map_or(0, |entry| entry.position);
    replay(store, root, state.position(), |record| state.apply(&record)).await?;
    if state.position() < written {
        let reason = format!("the tree's history stops before this position, and {written} records were written");
        return Err(Error::Damaged { agent: root, number: state.position() + 1, reason });
    }
    Ok(state)
}

/// Some records after position `after`, which may be anywhere before the tree's last.
pub(crate) async fn history_part(store: &dyn Store, root: AgentId, after: u64) -> Result<Vec<Record>> {
    let mut pages = store.pages(root, after, PAGES_AT_ONCE).await?;
    if pages.first().is_none_or(|page| page.first != after + 1) {
        // The next record is inside a page, which begins a little earlier.
        let earliest = after.saturating_sub(codec::MOST_RECORDS_IN_A_PAGE);
        pages = store.pages(root, earliest, codec::MOST_RECORDS_IN_A_PAGE as usize).await?;
        pages = Vec::from_iter(pages.into_iter().rfind(|page| page.first <= after + 1));
    }
    let mut records = Vec::new();
    for page in &pages {
        records.extend(codec::decode(root, page, None)?.into_iter().filter(|record| record.position > after));
    }
    if records.is_empty() || records.iter().zip(after + 1..).any(|(record, expected)| record.position != expected) {
        return Err(Error::Damaged { agent: root, number: after + 1, reason: "the tree's history has a gap".into() });
    }
    Ok(records)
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

/// The records of an agent's journal that have these numbers, all of which are written.
pub(crate) async fn journal_stretches(
    store: &dyn Store,
    root: AgentId,
    agent: AgentId,
    stretches: &[Range<u64>],
) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for stretch in stretches {
        // A page can have one of the records or hundreds, so the reads start small.
        let (mut next, mut most_pages) = (stretch.start, 1);
        while next < stretch.end {
            let mut part = journal_pages(store, root, agent, next.saturating_sub(1), most_pages).await?;
            if part.is_empty() {
                return Err(Error::Damaged { agent, number: next, reason: "it is missing".into() });
            }
            part.truncate(usize::try_from(stretch.end - next).unwrap_or(usize::MAX));
            (next, most_pages) = (next + part.len() as u64, PAGES_AT_ONCE.min(most_pages * 2));
            records.extend(part);
        }
    }
    Ok(records)
}
