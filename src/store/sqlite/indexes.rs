//! Marks and status rows. A commit adds its own to `recent` as one row, and they move to their tables in bulk.
//!
//! So most commits leave those two B-trees alone, and a status that is soon replaced never reaches them. Every read
//! looks in both places, in one transaction.

use std::{collections::BTreeMap, mem::take};

use rusqlite::{Connection, OptionalExtension, ToSql, params, params_from_iter};

use super::{agent_at, bound, fault::Fault, keyed_body, page, select};
use crate::{AgentId, store::Page};

/// What `recent` may weigh. Reads look through all of it, and moving it holds one commit up.
const MOST_WEIGHT: usize = 512 << 10;
/// What a row of it weighs apart from its bytes.
const ROW_WEIGHT: usize = 1 << 10;

/// The page of a tree in which an agent's journal reaches the number `last`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Mark {
    agent: AgentId,
    last: i64,
    page: i64,
}

/// One row of `recent`.
struct Entries {
    tree: i64,
    marks: Vec<u8>,
    rows: Vec<u8>,
}

/// What one write adds.
pub(super) struct Additions<'a> {
    db: &'a Connection,
    weight_before: usize,
    new: Entries,
}

impl<'a> Additions<'a> {
    pub fn new(db: &'a Connection, tree: i64) -> Result<Self, Fault> {
        let weight: Option<u32> =
            db.prepare_cached("SELECT max(weight) FROM recent")?.query_row([], |row| row.get(0))?;
        let new = Entries { tree, marks: Vec::new(), rows: Vec::new() };
        Ok(Self { db, weight_before: weight.unwrap_or(0) as usize, new })
    }

    pub fn mark(&mut self, agent: AgentId, last: u64, page: i64) -> Result<(), Fault> {
        for field in [&agent.as_bytes()[..], &last.to_le_bytes(), &page.to_le_bytes()] {
            self.new.marks.extend_from_slice(field);
        }
        self.move_if_heavy()
    }

    pub fn row(&mut self, agent: AgentId, body: &[u8]) -> Result<(), Fault> {
        for field in [&agent.as_bytes()[..], &(body.len() as u32).to_le_bytes(), body] {
            self.new.rows.extend_from_slice(field);
        }
        self.move_if_heavy()
    }

    pub fn finish(self) -> Result<(), Fault> {
        if !self.new.marks.is_empty() || !self.new.rows.is_empty() {
            let values = params![bound(self.weight()), self.new.tree, self.new.marks, self.new.rows];
            self.db.prepare_cached("INSERT INTO recent VALUES (?1, ?2, ?3, ?4)")?.execute(values)?;
        }
        Ok(())
    }

    fn weight(&self) -> usize {
        self.weight_before + ROW_WEIGHT + self.new.marks.len() + self.new.rows.len()
    }

    fn move_if_heavy(&mut self) -> Result<(), Fault> {
        if self.weight() <= MOST_WEIGHT {
            return Ok(());
        }
        let sql = "SELECT tree, marks, rows FROM recent ORDER BY weight";
        let mut all: Vec<Entries> =
            select(self.db, sql, [], |row| Ok(Entries { tree: row.get(0)?, marks: row.get(1)?, rows: row.get(2)? }))?;
        all.push(Entries { marks: take(&mut self.new.marks), rows: take(&mut self.new.rows), ..self.new });
        write_in_key_order(self.db, &all)?;
        self.db.prepare_cached("DELETE FROM recent")?.execute([])?;
        self.weight_before = 0;
        Ok(())
    }
}

/// `all` is oldest first.
fn write_in_key_order(db: &Connection, all: &[Entries]) -> Result<(), Fault> {
    let mut marks = Vec::new();
    let mut latest = BTreeMap::new();
    for entries in all {
        marks.extend(marks_in(&entries.marks).map(|mark| (entries.tree, mark)));
        latest.extend(rows_in(&entries.rows).map(|(agent, body)| ((entries.tree, agent), body)));
    }
    marks.sort_unstable();
    let marks = marks.iter().map(|(tree, mark)| [tree as &dyn ToSql, mark.agent.as_bytes(), &mark.last, &mark.page]);
    insert_all(db, "INSERT OR IGNORE INTO marks", marks)?;
    let rows = latest.iter().map(|((tree, agent), body)| [tree as &dyn ToSql, agent.as_bytes(), body]);
    insert_all(db, "REPLACE INTO agents", rows)
}

/// A statement of many rows keeps its place in the B-tree from one to the next.
fn insert_all<'a, const N: usize>(
    db: &Connection,
    insert: &str,
    mut rows: impl ExactSizeIterator<Item = [&'a dyn ToSql; N]>,
) -> Result<(), Fault> {
    let row = format!("({})", ["?"; N].join(","));
    for at_once in [64, 1] {
        let mut statement = db.prepare_cached(&format!("{insert} VALUES {}", vec![&*row; at_once].join(",")))?;
        while rows.len() >= at_once {
            statement.execute(params_from_iter(rows.by_ref().take(at_once).flatten()))?;
        }
    }
    Ok(())
}

/// Bytes that are cut short give less, and no error: one tree's damage must not fail every tree's commits.
fn marks_in(mut bytes: &[u8]) -> impl Iterator<Item = Mark> {
    std::iter::from_fn(move || {
        let agent = AgentId::from_bytes(next(&mut bytes)?);
        Some(Mark { agent, last: i64::from_le_bytes(next(&mut bytes)?), page: i64::from_le_bytes(next(&mut bytes)?) })
    })
}

/// Bytes that are cut short end with an empty row of no agent, by which readers know that rows were lost.
fn rows_in(mut bytes: &[u8]) -> impl Iterator<Item = (AgentId, &[u8])> {
    std::iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        let row = next_row(&mut bytes);
        if row.is_none() {
            bytes = &[];
        }
        Some(row.unwrap_or((AgentId::from_bytes([0; 16]), &[])))
    })
}

fn next_row<'a>(bytes: &mut &'a [u8]) -> Option<(AgentId, &'a [u8])> {
    let agent = AgentId::from_bytes(next(bytes)?);
    let length = u32::from_le_bytes(next(bytes)?);
    Some((agent, bytes.split_off(..length as usize)?))
}

fn next<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// Passes each row that `sql` selects from `recent` to `visit`. Format 1 has no such table. Another statement of the
/// transaction must come first, which notices if the store has been upgraded since it was opened.
fn for_recent(
    db: &Connection,
    sql: &str,
    params: impl rusqlite::Params,
    visit: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<()>,
) -> Result<(), Fault> {
    if db.table_exists(None, "recent")? { select(db, sql, params, visit).map(drop) } else { Ok(()) }
}

fn tree_of(db: &Connection, root: AgentId) -> Result<Option<i64>, Fault> {
    let mut find = db.prepare_cached("SELECT tree FROM roots WHERE id = ?1")?;
    Ok(find.query_row([root.as_bytes()], |row| row.get(0)).optional()?)
}

pub(super) fn journal(
    db: &Connection,
    root: AgentId,
    agent: AgentId,
    after: u64,
    limit: usize,
) -> Result<Vec<Page>, Fault> {
    let db = &db.unchecked_transaction()?;
    let tree = tree_of(db, root)?;
    let after = bound(after);
    let sql = "SELECT page FROM marks WHERE tree = ?1 AND agent = ?2 AND last > ?3 ORDER BY last LIMIT ?4";
    let mut numbers: Vec<i64> =
        select(db, sql, params![tree, agent.as_bytes(), after, bound(limit)], |row| row.get(0))?;
    if numbers.len() < limit {
        for_recent(db, "SELECT marks FROM recent WHERE tree = ?1 ORDER BY weight", [tree], |row| {
            let marks = marks_in(row.get_ref(0)?.as_bytes()?);
            numbers.extend(marks.filter(|mark| mark.agent == agent && mark.last > after).map(|mark| mark.page));
            Ok(())
        })?;
    }
    let mut pages = Vec::new();
    for number in numbers.into_iter().take(limit) {
        pages.extend(select(db, "SELECT first, body FROM pages WHERE page = ?1", [number], page)?);
    }
    Ok(pages)
}

/// The first `limit` rows from this id on, by id.
pub(super) fn rows(
    db: &Connection,
    root: AgentId,
    from: AgentId,
    limit: usize,
) -> Result<Vec<(AgentId, Vec<u8>)>, Fault> {
    let db = &db.unchecked_transaction()?;
    let tree = tree_of(db, root)?;
    let mut newer = BTreeMap::new();
    let sql = "SELECT agent, body FROM agents WHERE tree = ?1 AND agent >= ?2 ORDER BY agent LIMIT ?3";
    let mut rows = select(db, sql, params![tree, from.as_bytes(), bound(limit)], keyed_body)?;
    let last = rows.last().filter(|_| rows.len() == limit).map(|&(last, _)| last);
    for_recent(db, "SELECT rows FROM recent WHERE tree = ?1 ORDER BY weight", [tree], |row| {
        for (agent, body) in rows_in(row.get_ref(0)?.as_bytes()?) {
            if agent >= from && last.is_none_or(|last| agent <= last) {
                newer.insert(agent, body.to_vec());
            }
        }
        Ok(())
    })?;
    rows.retain(|(agent, _)| !newer.contains_key(agent));
    rows.extend(newer);
    rows.sort_by_key(|&(agent, _)| agent);
    rows.truncate(limit);
    Ok(rows)
}

pub(super) fn search(db: &Connection, digits: &str, limit: usize) -> Result<Vec<(AgentId, AgentId)>, Fault> {
    let db = &db.unchecked_transaction()?;
    let sql = if digits.len() == 32 {
        "SELECT id, agent FROM roots CROSS JOIN agents USING (tree) WHERE agent = unhex(?1) LIMIT ?2"
    } else {
        "SELECT id, agent FROM agents JOIN roots USING (tree)
         WHERE ?1 IN (substr(hex(agent), 1, length(?1)), substr(hex(agent), -length(?1))) LIMIT ?2"
    };
    let values = params![digits.to_ascii_uppercase(), bound(limit)];
    let mut found = select(db, sql, values, |row| Ok((agent_at(row, 0)?, agent_at(row, 1)?)))?;
    for_recent(db, "SELECT id, rows FROM recent CROSS JOIN roots USING (tree)", [], |row| {
        let root = agent_at(row, 0)?;
        let mut buffer = [0; 32];
        for (agent, _) in rows_in(row.get_ref(1)?.as_bytes()?) {
            let hex = uuid::Uuid::from_bytes(*agent.as_bytes()).simple().encode_lower(&mut buffer);
            if found.len() < limit
                && (hex.starts_with(digits) || hex.ends_with(digits))
                && !found.contains(&(root, agent))
            {
                found.push((root, agent));
            }
        }
        Ok(())
    })?;
    Ok(found)
}
