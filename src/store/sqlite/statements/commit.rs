//! Storing the writes of a commit.

use rusqlite::{Connection, params};

use super::{mail, recent::RecentWriter, roots};
use crate::{
    AgentId,
    store::{
        Write,
        sqlite::{error::DbResult, locks::WorkerLocks},
    },
};

/// Returns the roots whose writes were refused.
pub fn write_all(db: &Connection, locks: &WorkerLocks, writes: &[Write]) -> DbResult<Vec<AgentId>> {
    let mut refused = Vec::new();
    for write in writes {
        if locks.is_alive(db, write.lease.worker)?
            && update_root(db, write)?
            && let Some(tree) = roots::tree_number(db, write.lease.root)?
        {
            write_contents(db, tree, write)?;
        } else {
            refused.push(write.lease.root);
        }
    }
    Ok(refused)
}

/// Updates the root's row, if the write's lease is still the current one. Says whether it did.
fn update_root(db: &Connection, write: &Write) -> DbResult<bool> {
    let sql = "UPDATE roots SET position = ?4, updated = ?5, at_rest = ?6, summary = ?7
               WHERE id = ?1 AND owner = ?2 AND generation = ?3";
    let changed_rows = db.prepare_cached(sql)?.execute(params![
        write.lease.root.as_bytes(),
        write.lease.worker.as_bytes(),
        write.lease.generation as i64,
        write.demand.position as i64,
        write.demand.updated.as_millis() as i64,
        write.demand.at_rest,
        write.summary()
    ])?;
    Ok(changed_rows == 1)
}

fn write_contents(db: &Connection, tree: i64, write: &Write) -> DbResult<()> {
    let mut recent = RecentWriter::new(db, tree)?;
    let mut insert_page = db.prepare_cached("INSERT INTO pages (tree, first, body) VALUES (?1, ?2, ?3)")?;
    for (page, journals) in write.pages() {
        let page_id = insert_page.insert(params![tree, page.first as i64, page.body])?;
        for (agent, last_number) in journals {
            recent.add_mark(agent, last_number, page_id)?;
        }
    }
    for (agent, row) in write.rows() {
        recent.add_status_row(agent, &row)?;
    }
    recent.finish()?;

    for (part, body) in write.snapshot() {
        let sql = "INSERT INTO snapshots VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET body = excluded.body";
        db.prepare_cached(sql)?.execute(params![tree, part as i64, body])?;
    }
    mail::delete(db, &write.answered)?;
    for (worker, body) in &write.letters {
        mail::send_to_worker(db, write.lease.root, *worker, body)?;
    }
    Ok(())
}
