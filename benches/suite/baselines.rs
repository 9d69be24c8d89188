//! What SQLite and ractor do with none of this crate's code in the way.

use std::{path::Path, time::Instant};

use ractor::{ActorProcessingErr, ActorRef, ActorRuntime};
use rusqlite::{Connection, params_from_iter, types::Value as Cell};
use serde_json::{Value, json};
use subagents::SqliteStore;

use crate::{
    Fallible,
    rig::{CAP, scratch},
};

pub fn durable(path: &Path) -> Fallible<Connection> {
    let db = Connection::open(path)?;
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    Ok(db)
}

/// The seconds to insert the rows that a store ended with into an empty one, in key order, ready encoded.
pub fn copy_rows(from: &Path, transactions: usize) -> Fallible<f64> {
    let source = Connection::open(from)?;
    let (_folder, to) = scratch()?;
    SqliteStore::open(&to)?;
    let mut tables = Vec::new();
    for table in ["pages", "marks", "agents", "recent"] {
        let mut select = source.prepare(&format!("SELECT * FROM {table}"))?;
        let width = select.column_count();
        let rows = select.query_map([], |row| (0..width).map(|column| row.get(column)).collect())?;
        let insert = format!("INSERT INTO {table} VALUES ({})", vec!["?"; width].join(", "));
        tables.push((insert, rows.collect::<Result<Vec<Vec<Cell>>, _>>()?));
    }
    let mut db = durable(&to)?;
    let started = Instant::now();
    for part in 0..transactions {
        let tx = db.transaction()?;
        for (insert, rows) in &tables {
            let mut insert = tx.prepare_cached(insert)?;
            for row in &rows[rows.len() * part / transactions..rows.len() * (part + 1) / transactions] {
                insert.execute(params_from_iter(row))?;
            }
        }
        tx.commit()?;
    }
    Ok(started.elapsed().as_secs_f64())
}

struct Bare;

#[ractor::actor(message = ())]
impl Bare {
    async fn handle(&self, myself: ActorRef<()>, _message: (), _state: &mut ()) -> Result<(), ActorProcessingErr> {
        myself.stop(None);
        Ok(())
    }
}

/// Spawns, messages and stops actors, as many at a time as the cap allows.
pub async fn actors(count: usize) -> Fallible<Value> {
    let started = Instant::now();
    for _ in 0..count / CAP {
        let mut tasks = Vec::with_capacity(CAP);
        for _ in 0..CAP {
            let (actor, task) = ActorRuntime::spawn(None, Bare, ()).await?;
            actor.send_message(())?;
            tasks.push(task);
        }
        for task in tasks {
            task.await?;
        }
    }
    Ok(json!({"children_per_second": (count / CAP * CAP) as f64 / started.elapsed().as_secs_f64()}))
}
