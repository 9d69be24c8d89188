//! Reading a tree's pages, status rows and snapshot.
//!
//! The newest marks and status rows are still in the table `recent`. So a read of those looks in two tables, in one
//! transaction.

use std::collections::BTreeMap;

use rusqlite::{Connection, Row, params};

use super::{
    recent::{unpack_marks, unpack_status_rows},
    roots::tree_number,
};
use crate::{
    AgentId,
    store::{
        Page,
        data::id_matches,
        sqlite::{
            columns::{agent_and_body, agent_at, number_at, select, to_integer},
            error::DbResult,
        },
    },
};

pub fn pages(db: &Connection, root: AgentId, after: u64, limit: usize) -> DbResult<Vec<Page>> {
    let sql = "SELECT first, body FROM pages WHERE tree = (SELECT tree FROM roots WHERE id = ?1) AND first > ?2
               ORDER BY first LIMIT ?3";
    select(db, sql, params![root.as_bytes(), to_integer(after), to_integer(limit)], page_from)
}

pub fn journal(db: &Connection, root: AgentId, agent: AgentId, after: u64, limit: usize) -> DbResult<Vec<Page>> {
    let db = &db.unchecked_transaction()?;
    let tree = tree_number(db, root)?;
    let after = to_integer(after);
    let sql = "SELECT page FROM marks WHERE tree = ?1 AND agent = ?2 AND last > ?3 ORDER BY last LIMIT ?4";
    let mut page_ids: Vec<i64> =
        select(db, sql, params![tree, agent.as_bytes(), after, to_integer(limit)], |row| row.get(0))?;

    if page_ids.len() < limit {
        let mut statement = db.prepare_cached("SELECT marks FROM recent WHERE tree = ?1 ORDER BY weight")?;
        let mut recent = statement.query([tree])?;
        while let Some(row) = recent.next()? {
            for mark in unpack_marks(bytes_at(row, 0)?) {
                if mark.agent == agent && mark.last > after {
                    page_ids.push(mark.page_id);
                }
            }
        }
    }
    page_ids.truncate(limit);

    let mut pages = Vec::new();
    for page_id in page_ids {
        pages.extend(select(db, "SELECT first, body FROM pages WHERE page = ?1", [page_id], page_from)?);
    }
    Ok(pages)
}

/// The first `limit` status rows from the id `from` on, in the order of their ids.
pub fn status_rows(db: &Connection, root: AgentId, from: AgentId, limit: usize) -> DbResult<Vec<(AgentId, Vec<u8>)>> {
    let db = &db.unchecked_transaction()?;
    let tree = tree_number(db, root)?;
    let sql = "SELECT agent, body FROM agents WHERE tree = ?1 AND agent >= ?2 ORDER BY agent LIMIT ?3";
    let mut rows = select(db, sql, params![tree, from.as_bytes(), to_integer(limit)], agent_and_body)?;
    // If those rows fill the answer, no higher id can be in it.
    let highest_wanted = match rows.last() {
        Some(&(last, _)) if rows.len() == limit => last,
        _ => AgentId::from_bytes([0xff; 16]),
    };

    let mut newer_rows = BTreeMap::new();
    let mut statement = db.prepare_cached("SELECT rows FROM recent WHERE tree = ?1 ORDER BY weight")?;
    let mut recent = statement.query([tree])?;
    while let Some(row) = recent.next()? {
        for (agent, body) in unpack_status_rows(bytes_at(row, 0)?) {
            if from <= agent && agent <= highest_wanted {
                newer_rows.insert(agent, body.to_vec());
            }
        }
    }

    rows.retain(|(agent, _)| !newer_rows.contains_key(agent));
    rows.extend(newer_rows);
    rows.sort_by_key(|&(agent, _)| agent);
    rows.truncate(limit);
    Ok(rows)
}

pub fn snapshot(db: &Connection, root: AgentId, parts: Vec<u64>) -> DbResult<Vec<(u64, Vec<u8>)>> {
    let sql = "SELECT part, body FROM snapshots WHERE tree = (SELECT tree FROM roots WHERE id = ?1) AND part = ?2";
    let number_and_body = |row: &Row<'_>| Ok((number_at(row, 0)?, row.get(1)?));
    let mut found = Vec::new();
    for part in parts {
        found.extend(select(db, sql, params![root.as_bytes(), to_integer(part)], number_and_body)?);
    }
    Ok(found)
}

/// The agents whose ids start or end with `digits`, each after its root.
pub fn search(db: &Connection, digits: &str, limit: usize) -> DbResult<Vec<(AgentId, AgentId)>> {
    let db = &db.unchecked_transaction()?;
    let is_whole_id = digits.len() == uuid::fmt::Simple::LENGTH;
    let sql = if is_whole_id {
        "SELECT id, agent FROM roots CROSS JOIN agents USING (tree) WHERE agent = unhex(?1) LIMIT ?2"
    } else {
        "SELECT id, agent FROM agents JOIN roots USING (tree)
         WHERE ?1 IN (substr(hex(agent), 1, length(?1)), substr(hex(agent), -length(?1))) LIMIT ?2"
    };
    let values = params![digits.to_ascii_uppercase(), to_integer(limit)];
    let mut found = select(db, sql, values, |row| Ok((agent_at(row, 0)?, agent_at(row, 1)?)))?;

    let mut statement = db.prepare_cached("SELECT id, rows FROM recent CROSS JOIN roots USING (tree)")?;
    let mut recent = statement.query([])?;
    while let Some(row) = recent.next()? {
        let root = agent_at(row, 0)?;
        for (agent, _) in unpack_status_rows(bytes_at(row, 1)?) {
            if found.len() < limit && id_matches(agent, digits) && !found.contains(&(root, agent)) {
                found.push((root, agent));
            }
        }
    }
    Ok(found)
}

fn page_from(row: &Row<'_>) -> rusqlite::Result<Page> {
    Ok(Page::new(number_at(row, 0)?, bytes_at(row, 1)?.to_vec()))
}

fn bytes_at<'row>(row: &'row Row<'_>, column: usize) -> rusqlite::Result<&'row [u8]> {
    Ok(row.get_ref(column)?.as_bytes()?)
}
