//! The table `mail`. A row is a call from its `worker` to a tree's owner, or a message from that owner to its `worker`.

use rusqlite::{Connection, params};

use crate::{
    AgentId, WorkerId,
    store::{
        Letter, Mail,
        sqlite::{
            columns::{agent_at, number_at, select, to_integer, worker_at},
            error::DbResult,
            locks::WorkerLocks,
        },
    },
};

pub fn post_calls(db: &Connection, from: WorkerId, calls: &[(AgentId, Vec<u8>)]) -> DbResult<()> {
    let mut insert = db.prepare_cached("INSERT INTO mail (root, worker, is_call, body) VALUES (?1, ?2, true, ?3)")?;
    for (root, body) in calls {
        insert.execute(params![root.as_bytes(), from.as_bytes(), body])?;
    }
    Ok(())
}

pub fn send_to_worker(db: &Connection, root: AgentId, worker: WorkerId, body: &[u8]) -> DbResult<()> {
    let mut insert = db.prepare_cached("INSERT INTO mail (root, worker, is_call, body) VALUES (?1, ?2, false, ?3)")?;
    insert.execute(params![root.as_bytes(), worker.as_bytes(), body])?;
    Ok(())
}

pub fn delete(db: &Connection, ids: &[u64]) -> DbResult<()> {
    for &id in ids {
        db.prepare_cached("DELETE FROM mail WHERE id = ?1")?.execute([to_integer(id)])?;
    }
    Ok(())
}

struct MailRow {
    message: Letter,
    worker: WorkerId,
    is_call: bool,
}

/// The messages to `worker`, and the calls of live workers on its trees, without the calls that it has `in_hand`.
pub fn read(db: &Connection, locks: &WorkerLocks, worker: WorkerId, in_hand: &[u64]) -> DbResult<Mail> {
    let sql = "SELECT id, root, body, worker, is_call FROM mail
               WHERE ?1 = iif(is_call, (SELECT owner FROM roots WHERE roots.id = root), worker) ORDER BY id";
    let rows = select(db, sql, [worker.as_bytes()], |row| {
        let message = Letter::new(number_at(row, 0)?, agent_at(row, 1)?, row.get(2)?);
        Ok(MailRow { message, worker: worker_at(row, 3)?, is_call: row.get(4)? })
    })?;

    let mut mail = Mail::default();
    for row in rows {
        if !row.is_call {
            mail.letters.push(row.message);
        } else if !in_hand.contains(&row.message.id) && locks.is_alive(db, row.worker)? {
            mail.calls.push(row.message);
        }
    }
    Ok(mail)
}
