//! The table `roots`, which has one row for each tree, with the tree's owner and its summary.

use uuid::Uuid;

use crate::{
    AgentId, Timestamp, WorkerId,
    store::{
        Lease, RootEntry, StoreResult,
        errors::no_such_root,
        postgres::{
            columns::{agent_and_body, agent_at, agent_uuid, get, number_at, to_bigint, worker_uuid},
            connection::pool::TimeLimit,
            error::{pool_error, sql_error},
            server::Server,
        },
    },
};

/// The id of the root of this name, which is created if there is none.
pub async fn create(server: &Server, name: &str) -> StoreResult<AgentId> {
    // The update changes nothing. It is there so that the id of an existing root is returned.
    let sql = "INSERT INTO subagents.roots (id, name, updated) VALUES ($1, $2, $3)
               ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id";
    let new_id = AgentId::generate();
    let now = to_bigint(server.now().as_millis());
    let rows = server.write(TimeLimit::Long, sql, &[&agent_uuid(new_id), &name, &now]).await?;
    let row = rows.first().ok_or_else(|| no_such_root(new_id))?;
    agent_at(row, 0)
}

/// All roots, or `only` one. An owner that has died is left out of its entry.
pub async fn list(server: &Server, only: Option<AgentId>) -> StoreResult<Vec<RootEntry>> {
    let (lowest, highest) = lowest_and_highest_id(only);
    let sql = "SELECT r.id, name, live.id, position, updated, at_rest
               FROM subagents.roots AS r LEFT JOIN subagents.live ON live.id = owner
               WHERE r.id BETWEEN $1 AND $2 ORDER BY r.id";
    server.select(sql, &[&lowest, &highest], entry_from).await
}

fn entry_from(row: &tokio_postgres::Row) -> StoreResult<RootEntry> {
    let owner: Option<Uuid> = get(row, 2)?;
    Ok(RootEntry {
        id: agent_at(row, 0)?,
        name: get(row, 1)?,
        owner: owner.map(|id| WorkerId::from_bytes(id.into_bytes())),
        position: number_at(row, 3)?,
        updated: Timestamp::from_millis(number_at(row, 4)?),
        at_rest: get(row, 5)?,
    })
}

pub async fn summaries(server: &Server, only: Option<AgentId>) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
    let (lowest, highest) = lowest_and_highest_id(only);
    let sql = "SELECT id, summary FROM subagents.roots WHERE id BETWEEN $1 AND $2 AND summary IS NOT NULL";
    server.select(sql, &[&lowest, &highest], agent_and_body).await
}

/// The two parameters of a `BETWEEN` that matches `only` this id, or else every id.
fn lowest_and_highest_id(only: Option<AgentId>) -> (Uuid, Uuid) {
    match only {
        Some(id) => (agent_uuid(id), agent_uuid(id)),
        None => (Uuid::nil(), Uuid::max()),
    }
}

pub async fn claim(server: &Server, root: AgentId, worker: WorkerId) -> StoreResult<Option<Lease>> {
    // The generation is compared too: a rival that joined after this statement began is not in its view of `live`.
    let sql = "WITH seen AS (SELECT generation FROM subagents.roots WHERE id = $1), won AS (
                   UPDATE subagents.roots SET owner = $2, generation = generation + 1
                   WHERE id = $1 AND generation = (SELECT generation FROM seen)
                       AND $2 IN (SELECT id FROM subagents.live)
                       AND (owner IS NULL OR owner = $2 OR owner NOT IN (SELECT id FROM subagents.live))
                   RETURNING generation)
               SELECT (SELECT generation FROM won) FROM seen";
    let rows = server.write(TimeLimit::Short, sql, &[&agent_uuid(root), &worker_uuid(worker)]).await?;
    let row = rows.first().ok_or_else(|| no_such_root(root))?;
    let new_generation: Option<i64> = get(row, 0)?;
    Ok(new_generation.map(|generation| Lease::new(root, worker, generation.cast_unsigned())))
}

/// Frees the tree. If it still has work or a call waiting, all workers are told.
pub async fn release(server: &Server, lease: Lease) -> StoreResult<()> {
    let sql = "WITH freed AS (
                   UPDATE subagents.roots SET owner = NULL WHERE id = $1 AND generation = $2 RETURNING at_rest)
               SELECT pg_notify('subagents', '') FROM freed
               WHERE NOT at_rest OR EXISTS (SELECT FROM subagents.mail WHERE root = $1 AND is_call)";
    server.write(TimeLimit::Short, sql, &[&agent_uuid(lease.root), &to_bigint(lease.generation)]).await?;
    Ok(())
}

/// Deletes the tree from every table, if it has no live owner and is still at `position`. Says whether it did.
pub async fn remove(server: &Server, root: AgentId, position: u64) -> StoreResult<bool> {
    let sql = "WITH seen AS (SELECT generation FROM subagents.roots WHERE id = $1), gone AS (
                   DELETE FROM subagents.roots
                   WHERE id = $1 AND position = $2 AND generation = (SELECT generation FROM seen)
                       AND (owner IS NULL OR owner NOT IN (SELECT id FROM subagents.live))
                   RETURNING id
               ), pages AS (DELETE FROM subagents.pages WHERE root IN (SELECT id FROM gone)
               ), snapshots AS (DELETE FROM subagents.snapshots WHERE root IN (SELECT id FROM gone)
               ), mail AS (DELETE FROM subagents.mail WHERE root IN (SELECT id FROM gone)
               ), agents AS (DELETE FROM subagents.agents WHERE root IN (SELECT id FROM gone) RETURNING agent
               ), marks AS (DELETE FROM subagents.marks WHERE agent IN (SELECT agent FROM agents))
               SELECT id FROM gone";
    let removed = server.write(TimeLimit::Long, sql, &[&agent_uuid(root), &to_bigint(position)]).await?;
    Ok(!removed.is_empty())
}

/// Frees the space of removed trees for reuse, and gives back what lies at the end of a table.
pub async fn vacuum(server: &Server) -> StoreResult<()> {
    // Without `FULL`, this blocks no worker.
    let sql = "VACUUM subagents.pages, subagents.marks, subagents.agents, subagents.snapshots, subagents.mail,
                      subagents.roots";
    server.check_writable()?;
    let client = server.connections.pool.get().await.map_err(pool_error)?;
    client.batch_execute(sql).await.map_err(sql_error)
}
