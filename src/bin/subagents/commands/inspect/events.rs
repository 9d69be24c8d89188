//! `events`: an agent's journal, or a whole tree's history.

use futures_util::TryStreamExt;
use serde_json::{Value, json};
use subagents::{AgentId, Cursor, lifecycle::Record};

use crate::{
    Failure,
    args::Options,
    terminal::{describe, output},
};

const DETAIL_WIDTH: usize = 120;

/// Whether to stop at the latest record, or to keep printing new ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    SoFar,
    Follow,
}

pub async fn of_agent(options: &Options, agent: &str, after: u64, extent: Extent) -> Result<(), Failure> {
    let (observer, id) = options.observe(agent).await?;
    if extent == Extent::SoFar {
        for record in observer.journal(id, after.into()).await? {
            print(options, &record, Some(id))?;
        }
        return Ok(());
    }
    let mut records = observer.events(id, after.into());
    while let Some(record) = records.try_next().await? {
        print(options, &record, Some(id))?;
    }
    Ok(())
}

pub async fn of_tree(options: &Options, agent: &str, mut after: u64, extent: Extent) -> Result<(), Failure> {
    let (observer, id) = options.observe(agent).await?;
    let latest = observer.root_of(id).await?.position;
    let mut records = observer.tree_events(id, after);
    while extent == Extent::Follow || after < latest {
        let Some(record) = records.try_next().await? else { break };
        print(options, &record, None)?;
        after = record.position();
    }
    Ok(())
}

/// A record is numbered within the journal that it is shown in, or else within its tree.
fn print(options: &Options, record: &Record, journal_of: Option<AgentId>) -> Result<(), Failure> {
    let number_in_journal = journal_of.and_then(|agent| record.number_in(agent));
    let number = number_in_journal.map_or(record.position(), Cursor::get);
    if options.json {
        return Ok(output::json(&to_json(record, number))?);
    }
    let description = describe::record(record, journal_of, DETAIL_WIDTH);
    Ok(output::line(format!("{number:>4}  {}  {description}", record.at()))?)
}

pub fn to_json(record: &Record, number: u64) -> Value {
    let name = record.event().name();
    let data = serde_json::to_value(record.event()).unwrap_or_default()[name].take();
    json!({"number": number, "at": record.at(), "agent": record.agent(), "event": name, "data": data})
}
