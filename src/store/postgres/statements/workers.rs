//! The table `workers`. A worker is alive until its row expires, by the server's clock.

use uuid::Uuid;

use crate::{
    WorkerId,
    store::{
        FORMAT, StoreResult,
        postgres::{
            columns::{worker_at, worker_uuid},
            connection::pool::TimeLimit,
            server::{NOW_MS, Server},
        },
    },
};

pub async fn join(server: &Server) -> StoreResult<WorkerId> {
    let worker = WorkerId::generate();
    let sql = format!(
        "INSERT INTO subagents.workers VALUES ($1, clock_timestamp() + make_interval(secs => $2), {FORMAT}) RETURNING {NOW_MS}"
    );
    let rows = server.write(TimeLimit::Long, &sql, &[&worker_uuid(worker), &server.lease.as_secs_f64()]).await?;
    server.set_clock(&rows)?;
    server.workers.lock().insert(worker);
    Ok(worker)
}

/// Extends the worker's lease, and clears away dead workers and their mail. Returns false if the worker itself is dead.
pub async fn renew(server: &Server, worker: WorkerId) -> StoreResult<bool> {
    let sql = format!(
        "WITH gone AS (
             DELETE FROM subagents.workers WHERE id IN (
                 SELECT id FROM subagents.workers WHERE expires <= clock_timestamp() AND id <> $1
                 FOR UPDATE SKIP LOCKED)
         ), stale AS (
             DELETE FROM subagents.mail WHERE id IN (
                 SELECT id FROM subagents.mail WHERE worker NOT IN (SELECT id FROM subagents.workers)
                 FOR UPDATE SKIP LOCKED)
         )
         UPDATE subagents.workers SET expires = clock_timestamp() + make_interval(secs => $2)
         WHERE id = $1 AND expires > clock_timestamp() RETURNING {NOW_MS}"
    );
    let renewed = server.write(TimeLimit::Short, &sql, &[&worker_uuid(worker), &server.lease.as_secs_f64()]).await?;
    server.set_clock(&renewed)?;
    Ok(!renewed.is_empty())
}

pub async fn leave(server: &Server, worker: WorkerId) -> StoreResult<()> {
    server.workers.lock().remove(&worker);
    let sql = "WITH gone AS (DELETE FROM subagents.workers WHERE id = $1),
                    mail AS (DELETE FROM subagents.mail WHERE worker = $1)
               SELECT pg_notify('subagents', '')";
    server.write(TimeLimit::Short, sql, &[&worker_uuid(worker)]).await?;
    Ok(())
}

pub async fn dead(server: &Server, workers: Vec<WorkerId>) -> StoreResult<Vec<WorkerId>> {
    let workers: Vec<Uuid> = workers.into_iter().map(worker_uuid).collect();
    let sql = "SELECT w FROM unnest($1::uuid[]) AS w WHERE w NOT IN (SELECT id FROM subagents.live)";
    server.select(sql, &[&workers], |row| worker_at(row, 0)).await
}
