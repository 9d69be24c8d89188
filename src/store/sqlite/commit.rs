//! The statements of a commit.

use rusqlite::{Connection, OptionalExtension, params};

use super::{fault::Fault, indexes::Additions, locks::Locks};
use crate::{AgentId, store::Write};

/// Gives the roots whose writes were refused.
pub(super) fn write_all(db: &Connection, locks: &Locks, writes: &[Write]) -> Result<Vec<AgentId>, Fault> {
    let mut advance = db.prepare_cached(
        "UPDATE roots SET position = ?4, updated = ?5, at_rest = ?6, summary = ?7 WHERE id = ?1 AND owner = ?2 AND generation = ?3",
    )?;
    let mut find = db.prepare_cached("SELECT tree FROM roots WHERE id = ?1")?;
    let mut add_page = db.prepare_cached("INSERT INTO pages (tree, first, body) VALUES (?1, ?2, ?3)")?;
    let mut refused = Vec::new();
    for write in writes {
        let lease = write.lease;
        let demand = &write.demand;
        let root = write.lease.root.as_bytes();
        let generation = lease.generation as i64;
        let position = demand.position as i64;
        let updated = demand.updated.as_millis() as i64;
        let is_held = locks.is_alive(db, lease.worker)?
            && advance.execute(params![
                root,
                lease.worker.as_bytes(),
                generation,
                position,
                updated,
                demand.at_rest,
                write.summary()
            ])? == 1;
        let Some(tree) = find.query_row([root], |row| row.get::<_, i64>(0)).optional()?.filter(|_| is_held) else {
            refused.push(lease.root);
            continue;
        };
        let mut additions = Additions::new(db, tree)?;
        for (page, journals) in write.pages() {
            let page = add_page.insert(params![tree, page.first as i64, page.body])?;
            for (agent, last) in journals {
                additions.mark(agent, last, page)?;
            }
        }
        for (agent, row) in write.rows() {
            additions.row(agent, &row)?;
        }
        additions.finish()?;
        for (part, body) in write.snapshot() {
            let sql = "INSERT INTO snapshots VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET body = excluded.body";
            db.prepare_cached(sql)?.execute(params![tree, part as i64, body])?;
        }
        for &id in &write.answered {
            db.prepare_cached("DELETE FROM mail WHERE id = ?1")?.execute([id as i64])?;
        }
        for (worker, body) in &write.letters {
            db.prepare_cached(ADD_MAIL)?.execute(params![root, worker.as_bytes(), false, body])?;
        }
    }
    Ok(refused)
}

pub(super) const ADD_MAIL: &str = "INSERT INTO mail (root, worker, is_call, body) VALUES (?1, ?2, ?3, ?4)";
