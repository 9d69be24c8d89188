//! The table `roots`, which has one row for each tree, with the tree's owner and its summary.

use rusqlite::{Connection, OptionalExtension, params};

use crate::{
    AgentId, Timestamp, WorkerId,
    store::{
        Lease, RootEntry,
        errors::no_such_root,
        sqlite::{
            columns::{agent_and_body, agent_at, number_at, select, to_integer},
            error::DbResult,
            locks::WorkerLocks,
        },
    },
};

/// The id of the root of this name, which is created if there is none.
pub fn create(db: &Connection, name: &str, now: Timestamp) -> DbResult<AgentId> {
    // A removed tree keeps its number until all of its rows are deleted.
    let insert = "INSERT INTO roots (tree, id, name, updated)
                  VALUES (1 + max(coalesce((SELECT max(tree) FROM roots), 0), coalesce((SELECT max(tree) FROM removed), 0)), ?1, ?2, ?3)
                  ON CONFLICT (name) DO NOTHING";
    let new_id = AgentId::generate();
    db.prepare_cached(insert)?.execute(params![new_id.as_bytes(), name, to_integer(now.as_millis())])?;
    let id = db.prepare_cached("SELECT id FROM roots WHERE name = ?1")?.query_row([name], |row| agent_at(row, 0))?;
    Ok(id)
}

/// The number by which the other tables refer to this root's tree.
pub fn tree_number(db: &Connection, root: AgentId) -> DbResult<Option<i64>> {
    let mut find = db.prepare_cached("SELECT tree FROM roots WHERE id = ?1")?;
    Ok(find.query_row([root.as_bytes()], |row| row.get(0)).optional()?)
}

/// All roots, or `only` one. An owner that has died is left out of its entry.
pub fn list(db: &Connection, locks: &WorkerLocks, only: Option<AgentId>) -> DbResult<Vec<RootEntry>> {
    let sql = "SELECT id, name, owner, position, updated, at_rest FROM roots WHERE id BETWEEN ?1 AND ?2 ORDER BY tree";
    let mut roots = select(db, sql, lowest_and_highest_id(only), |row| {
        let owner: Option<[u8; 16]> = row.get(2)?;
        Ok(RootEntry {
            id: agent_at(row, 0)?,
            name: row.get(1)?,
            owner: owner.map(WorkerId::from_bytes),
            position: number_at(row, 3)?,
            updated: Timestamp::from_millis(number_at(row, 4)?),
            at_rest: row.get(5)?,
        })
    })?;
    for root in &mut roots {
        if let Some(owner) = root.owner
            && !locks.is_alive(db, owner)?
        {
            root.owner = None;
        }
    }
    Ok(roots)
}

pub fn summaries(db: &Connection, only: Option<AgentId>) -> DbResult<Vec<(AgentId, Vec<u8>)>> {
    let sql = "SELECT id, summary FROM roots WHERE id BETWEEN ?1 AND ?2 AND summary IS NOT NULL";
    select(db, sql, lowest_and_highest_id(only), agent_and_body)
}

/// The two parameters of a `BETWEEN` that matches `only` this id, or else every id.
fn lowest_and_highest_id(only: Option<AgentId>) -> [[u8; 16]; 2] {
    match only {
        Some(id) => [*id.as_bytes(), *id.as_bytes()],
        None => [[0; 16], [0xff; 16]],
    }
}

pub fn claim(db: &Connection, locks: &WorkerLocks, root: AgentId, worker: WorkerId) -> DbResult<Option<Lease>> {
    let entry = list(db, locks, Some(root))?.pop().ok_or_else(|| no_such_root(root))?;
    let has_other_owner = entry.owner.is_some_and(|owner| owner != worker);
    if has_other_owner || !locks.is_alive(db, worker)? {
        return Ok(None);
    }
    let sql = "UPDATE roots SET owner = ?2, generation = generation + 1 WHERE id = ?1 RETURNING generation";
    let mut update = db.prepare_cached(sql)?;
    let generation = update.query_row([root.as_bytes(), worker.as_bytes()], |row| number_at(row, 0)).optional()?;
    Ok(generation.map(|generation| Lease::new(root, worker, generation)))
}

pub fn release(db: &Connection, lease: Lease) -> DbResult<()> {
    let sql = "UPDATE roots SET owner = NULL WHERE id = ?1 AND generation = ?2";
    db.prepare_cached(sql)?.execute(params![lease.root.as_bytes(), to_integer(lease.generation)])?;
    Ok(())
}

/// Deletes the root, if it has no live owner and is still at `position`. Says whether it did.
///
/// The tree's other rows may be too many for one transaction, so they are left to `space::delete_removed_trees`.
pub fn remove(db: &Connection, locks: &WorkerLocks, root: AgentId, position: u64) -> DbResult<bool> {
    let Some(entry) = list(db, locks, Some(root))?.pop() else { return Ok(false) };
    if entry.owner.is_some() || entry.position != position {
        return Ok(false);
    }
    db.execute("INSERT INTO removed SELECT tree FROM roots WHERE id = ?1", [root.as_bytes()])?;
    db.execute("DELETE FROM roots WHERE id = ?1", [root.as_bytes()])?;
    db.execute("DELETE FROM mail WHERE root = ?1", [root.as_bytes()])?;
    Ok(true)
}
