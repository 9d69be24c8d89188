//! Reading a tree's pages, status rows and snapshot.

use tokio_postgres::Row;

use crate::{
    AgentId,
    store::{
        Page, StoreResult,
        postgres::{
            columns::{agent_and_body, agent_at, agent_uuid, get, number_at, to_bigint, to_bigints},
            server::Server,
        },
    },
};

pub async fn pages(server: &Server, root: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
    let sql = "SELECT first, body FROM subagents.pages WHERE root = $1 AND first > $2 ORDER BY first LIMIT $3";
    server.select(sql, &[&agent_uuid(root), &to_bigint(after), &to_bigint(limit)], page_from).await
}

pub async fn journal(
    server: &Server,
    root: AgentId,
    agent: AgentId,
    after: u64,
    limit: usize,
) -> StoreResult<Vec<Page>> {
    let sql = "SELECT first, body FROM subagents.marks JOIN subagents.pages USING (first)
               WHERE root = $1 AND agent = $2 AND last > $3 ORDER BY last LIMIT $4";
    server.select(sql, &[&agent_uuid(root), &agent_uuid(agent), &to_bigint(after), &to_bigint(limit)], page_from).await
}

fn page_from(row: &Row) -> StoreResult<Page> {
    Ok(Page::new(number_at(row, 0)?, get(row, 1)?))
}

pub async fn status_rows(
    server: &Server,
    root: AgentId,
    from: AgentId,
    limit: usize,
) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
    let sql = "SELECT agent, body FROM subagents.agents WHERE root = $1 AND agent >= $2 ORDER BY agent LIMIT $3";
    server.select(sql, &[&agent_uuid(root), &agent_uuid(from), &to_bigint(limit)], agent_and_body).await
}

pub async fn snapshot(server: &Server, root: AgentId, parts: Vec<u64>) -> StoreResult<Vec<(u64, Vec<u8>)>> {
    let sql = "SELECT part, body FROM subagents.snapshots WHERE root = $1 AND part = ANY ($2)";
    server.select(sql, &[&agent_uuid(root), &to_bigints(&parts)], |row| Ok((number_at(row, 0)?, get(row, 1)?))).await
}

/// The agents whose ids start or end with `digits`, each after its root.
pub async fn search(server: &Server, digits: &str, limit: usize) -> StoreResult<Vec<(AgentId, AgentId)>> {
    let is_whole_id = digits.len() == uuid::fmt::Simple::LENGTH;
    let sql = if is_whole_id {
        "SELECT root, agent FROM subagents.agents WHERE agent = $1::text::uuid LIMIT $2"
    } else {
        "SELECT root, agent FROM subagents.agents, replace(agent::text, '-', '') AS hex
         WHERE $1::text IN (left(hex, length($1)), right(hex, length($1))) LIMIT $2"
    };
    server.select(sql, &[&digits, &to_bigint(limit)], |row| Ok((agent_at(row, 0)?, agent_at(row, 1)?))).await
}
