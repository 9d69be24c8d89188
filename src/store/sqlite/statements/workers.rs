//! The table `workers`. A row does not show that its worker is alive: only the worker's lock file does.

use rusqlite::{Connection, params};

use crate::{
    WorkerId,
    store::{
        FORMAT,
        sqlite::{
            columns::{select, worker_at},
            error::DbResult,
            locks::WorkerLocks,
        },
    },
};

/// Adds a worker, and clears up after the dead ones.
pub fn join(db: &Connection, locks: &WorkerLocks, worker: WorkerId) -> DbResult<()> {
    // The transaction lets only one worker join at a time. So a file that is not locked is not one that is about to be.
    locks.remove_unlocked_files();
    let descriptor = locks.lock(worker)?;
    for other in select(db, "SELECT id FROM workers", [], |row| worker_at(row, 0))? {
        if !locks.is_alive(db, other)? {
            remove(db, locks, other)?;
        }
    }
    db.execute("INSERT INTO workers VALUES (?1, ?2, ?3)", params![worker.as_bytes(), descriptor, FORMAT])?;
    Ok(())
}

/// Removes a worker, with its lock file and the mail from it and to it.
pub fn remove(db: &Connection, locks: &WorkerLocks, worker: WorkerId) -> DbResult<()> {
    locks.remove(worker);
    db.execute("DELETE FROM workers WHERE id = ?1", [worker.as_bytes()])?;
    db.execute("DELETE FROM mail WHERE worker = ?1", [worker.as_bytes()])?;
    Ok(())
}

pub fn dead(db: &Connection, locks: &WorkerLocks, workers: Vec<WorkerId>) -> DbResult<Vec<WorkerId>> {
    let mut dead = Vec::new();
    for worker in workers {
        if !locks.is_alive(db, worker)? {
            dead.push(worker);
        }
    }
    Ok(dead)
}
