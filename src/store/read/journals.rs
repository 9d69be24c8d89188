//! Reading one agent's journal, which is the records of its tree that concern it, numbered from 1.

use std::ops::Range;

use super::history::MOST_PAGES_IN_A_READ;
use crate::{AgentId, Cursor, Error, Result, lifecycle::Record, store::Store};

/// All of an agent's journal after number `after`.
pub(crate) async fn journal(store: &dyn Store, root: AgentId, agent: AgentId, after: u64) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    loop {
        let last_read = after.saturating_add(records.len() as u64);
        let part = journal_part(store, root, agent, last_read).await?;
        if part.is_empty() {
            return Ok(records);
        }
        records.extend(part);
    }
}

/// The next records of an agent's journal after number `after`. An empty list means that there are no more for now.
pub(crate) async fn journal_part(store: &dyn Store, root: AgentId, agent: AgentId, after: u64) -> Result<Vec<Record>> {
    read_pages(store, root, agent, after, MOST_PAGES_IN_A_READ).await
}

/// The records with these numbers in the agent's journal, without those of its children. Each number must be written.
pub(crate) async fn journal_stretches(
    store: &dyn Store,
    root: AgentId,
    agent: AgentId,
    stretches: &[Range<u64>],
) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for stretch in stretches {
        let mut next = stretch.start;
        // A page can have one of the records or hundreds, so the reads start small.
        let mut most_pages = 1;
        while next < stretch.end {
            let mut part = read_pages(store, root, agent, next.saturating_sub(1), most_pages).await?;
            if part.is_empty() {
                return Err(missing(agent, next));
            }
            if let Ok(still_wanted) = usize::try_from(stretch.end - next) {
                part.truncate(still_wanted);
            }
            next += part.len() as u64;
            most_pages = MOST_PAGES_IN_A_READ.min(most_pages * 2);
            records.extend(part.into_iter().filter(|record| record.agent == agent));
        }
    }
    Ok(records)
}

/// The journal's records after number `after`, from at most `most_pages` pages. A gap in their numbers is an error.
async fn read_pages(
    store: &dyn Store,
    root: AgentId,
    agent: AgentId,
    after: u64,
    most_pages: usize,
) -> Result<Vec<Record>> {
    let pages = store.journal(root, agent, after, most_pages).await?;
    let is_new = |record: &Record| record.number_in(agent).is_some_and(|number| number.get() > after);
    let mut records = Vec::new();
    for page in &pages {
        let decoded = page.decode(root, Some(agent))?;
        records.extend(decoded.into_iter().filter(is_new));
    }
    if records.is_empty() && !pages.is_empty() {
        return Err(missing(agent, after.saturating_add(1)));
    }

    let mut expected = after;
    for record in &records {
        expected = expected.saturating_add(1);
        if record.number_in(agent) != Some(Cursor::from(expected)) {
            return Err(missing(agent, expected));
        }
    }
    Ok(records)
}

fn missing(agent: AgentId, number: u64) -> Error {
    Error::Damaged { agent, number, reason: "it is missing".into() }
}
