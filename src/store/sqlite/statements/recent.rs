//! The table `recent`, which holds the newest marks and status rows until they move to their own tables in bulk.
//!
//! A write packs all of its marks and status rows into one row of `recent`. So most commits leave the B-trees of `marks`
//! and `agents` alone, and a status that is soon replaced never reaches them. `format-2.sql` gives the layout of the bytes.

use std::{collections::BTreeMap, mem::take};

use rusqlite::{Connection, ToSql, params, params_from_iter};

use crate::{
    AgentId,
    store::sqlite::{
        columns::{select, to_integer},
        error::DbResult,
    },
};

/// The weight at which `recent` is emptied. It is low, because reads look through the whole table, and because emptying
/// it holds one commit up. The weight of a row is its bytes and `ROW_WEIGHT`.
const MOST_WEIGHT: usize = 512 << 10;
const ROW_WEIGHT: usize = 1 << 10;
const ROWS_IN_A_LARGE_INSERT: usize = 64;

/// A mark says that a page has records of an agent's journal, up to the number `last`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct JournalMark {
    pub agent: AgentId,
    pub last: i64,
    pub page_id: i64,
}

/// One row of `recent`.
struct RecentRow {
    tree: i64,
    marks: Vec<u8>,
    status_rows: Vec<u8>,
}

/// Gathers the marks and status rows of one write.
pub struct RecentWriter<'a> {
    db: &'a Connection,
    /// The weight of the rows that `recent` already has.
    stored_weight: usize,
    new_row: RecentRow,
}

impl<'a> RecentWriter<'a> {
    pub fn new(db: &'a Connection, tree: i64) -> DbResult<Self> {
        // The column `weight` is a running total.
        let mut select_weight = db.prepare_cached("SELECT max(weight) FROM recent")?;
        let stored_weight: Option<u32> = select_weight.query_row([], |row| row.get(0))?;
        let new_row = RecentRow { tree, marks: Vec::new(), status_rows: Vec::new() };
        Ok(Self { db, stored_weight: stored_weight.unwrap_or(0) as usize, new_row })
    }

    pub fn add_mark(&mut self, agent: AgentId, last: u64, page_id: i64) -> DbResult<()> {
        let bytes = &mut self.new_row.marks;
        bytes.extend_from_slice(agent.as_bytes());
        bytes.extend_from_slice(&last.to_le_bytes());
        bytes.extend_from_slice(&page_id.to_le_bytes());
        self.empty_table_if_heavy()
    }

    pub fn add_status_row(&mut self, agent: AgentId, body: &[u8]) -> DbResult<()> {
        let bytes = &mut self.new_row.status_rows;
        bytes.extend_from_slice(agent.as_bytes());
        bytes.extend_from_slice(&(body.len() as u32).to_le_bytes());
        bytes.extend_from_slice(body);
        self.empty_table_if_heavy()
    }

    /// Stores what has been gathered.
    pub fn finish(self) -> DbResult<()> {
        let row = &self.new_row;
        if row.marks.is_empty() && row.status_rows.is_empty() {
            return Ok(());
        }
        let mut insert = self.db.prepare_cached("INSERT INTO recent VALUES (?1, ?2, ?3, ?4)")?;
        insert.execute(params![to_integer(self.total_weight()), row.tree, row.marks, row.status_rows])?;
        Ok(())
    }

    fn total_weight(&self) -> usize {
        self.stored_weight + ROW_WEIGHT + self.new_row.marks.len() + self.new_row.status_rows.len()
    }

    /// Moves all of `recent`, and all that has been gathered so far, to `marks` and `agents`.
    fn empty_table_if_heavy(&mut self) -> DbResult<()> {
        if self.total_weight() <= MOST_WEIGHT {
            return Ok(());
        }
        let sql = "SELECT tree, marks, rows FROM recent ORDER BY weight";
        let mut rows = select(self.db, sql, [], |row| {
            Ok(RecentRow { tree: row.get(0)?, marks: row.get(1)?, status_rows: row.get(2)? })
        })?;
        rows.push(RecentRow {
            tree: self.new_row.tree,
            marks: take(&mut self.new_row.marks),
            status_rows: take(&mut self.new_row.status_rows),
        });
        move_marks(self.db, &rows)?;
        move_status_rows(self.db, &rows)?;
        self.db.prepare_cached("DELETE FROM recent")?.execute([])?;
        self.stored_weight = 0;
        Ok(())
    }
}

fn move_marks(db: &Connection, rows: &[RecentRow]) -> DbResult<()> {
    let mut marks = Vec::new();
    for row in rows {
        marks.extend(unpack_marks(&row.marks).map(|mark| (row.tree, mark)));
    }
    marks.sort_unstable();
    let values =
        marks.iter().map(|(tree, mark)| [tree as &dyn ToSql, mark.agent.as_bytes(), &mark.last, &mark.page_id]);
    insert_all(db, "INSERT OR IGNORE INTO marks", values)
}

/// `rows` must be oldest first, so that each agent's latest status row is the one that stays.
fn move_status_rows(db: &Connection, rows: &[RecentRow]) -> DbResult<()> {
    let mut latest = BTreeMap::new();
    for row in rows {
        for (agent, body) in unpack_status_rows(&row.status_rows) {
            latest.insert((row.tree, agent), body);
        }
    }
    let values = latest.iter().map(|((tree, agent), body)| [tree as &dyn ToSql, agent.as_bytes(), body]);
    insert_all(db, "REPLACE INTO agents", values)
}

/// Inserts many rows with each statement, and then the remainder one by one. For rows in the order of their keys that is
/// faster, because a statement keeps its place in the B-tree from one row to the next.
fn insert_all<'a, const COLUMNS: usize>(
    db: &Connection,
    insert: &str,
    mut rows: impl ExactSizeIterator<Item = [&'a dyn ToSql; COLUMNS]>,
) -> DbResult<()> {
    let one_row = format!("({})", ["?"; COLUMNS].join(","));
    for rows_at_once in [ROWS_IN_A_LARGE_INSERT, 1] {
        let placeholders = vec![one_row.as_str(); rows_at_once].join(",");
        let mut statement = db.prepare_cached(&format!("{insert} VALUES {placeholders}"))?;
        while rows.len() >= rows_at_once {
            let values = rows.by_ref().take(rows_at_once).flatten();
            statement.execute(params_from_iter(values))?;
        }
    }
    Ok(())
}

/// Bytes that are cut short give fewer marks, and no error: one tree's damage must not fail every tree's commits.
pub fn unpack_marks(mut bytes: &[u8]) -> impl Iterator<Item = JournalMark> {
    std::iter::from_fn(move || {
        let agent = AgentId::from_bytes(take_array(&mut bytes)?);
        let last = i64::from_le_bytes(take_array(&mut bytes)?);
        let page_id = i64::from_le_bytes(take_array(&mut bytes)?);
        Some(JournalMark { agent, last, page_id })
    })
}

/// Bytes that are cut short end with an empty row under an id of zeros. That row cannot be decoded, so readers learn
/// that rows were lost.
pub fn unpack_status_rows(mut bytes: &[u8]) -> impl Iterator<Item = (AgentId, &[u8])> {
    std::iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        if let Some(row) = take_status_row(&mut bytes) {
            return Some(row);
        }
        bytes = &[];
        Some((AgentId::LOWEST, &[]))
    })
}

fn take_status_row<'a>(bytes: &mut &'a [u8]) -> Option<(AgentId, &'a [u8])> {
    let agent = AgentId::from_bytes(take_array(bytes)?);
    let length = u32::from_le_bytes(take_array(bytes)?);
    let body = bytes.split_off(..length as usize)?;
    Some((agent, body))
}

fn take_array<const LENGTH: usize>(bytes: &mut &[u8]) -> Option<[u8; LENGTH]> {
    bytes.split_off(..LENGTH)?.try_into().ok()
}
