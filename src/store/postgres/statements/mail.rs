//! The table `mail`. A row is a call from its `worker` to a tree's owner, or a message from that owner to its `worker`.

use uuid::Uuid;

use crate::{
    AgentId, WorkerId,
    store::{
        Letter, Mail, Poll, StoreResult,
        postgres::{
            columns::{agent_at, agent_uuid, get, number_at, to_bigints, worker_uuid},
            connection::pool::{StatementKind, TimeLimit},
            server::Server,
        },
    },
};

/// Stores the calls, and tells each tree's owner. For a tree that has no owner, all workers are told.
pub async fn post_calls(server: &Server, from: WorkerId, calls: Vec<(AgentId, Vec<u8>)>) -> StoreResult<()> {
    let (roots, bodies): (Vec<Uuid>, Vec<Vec<u8>>) =
        calls.into_iter().map(|(root, body)| (agent_uuid(root), body)).unzip();
    let sql = "WITH posted AS (
                   INSERT INTO subagents.mail (root, worker, is_call, body)
                   SELECT root, $1, true, body FROM unnest($2::uuid[], $3::bytea[]) WITH ORDINALITY AS c (root, body, place)
                   WHERE $1 IN (SELECT id FROM subagents.live) ORDER BY place)
               SELECT pg_notify('subagents', coalesce(live.id::text, ''))
               FROM subagents.roots AS r LEFT JOIN subagents.live ON live.id = owner WHERE r.id = ANY ($2)";
    let limit = TimeLimit::Growing { kind: StatementKind::Post, bytes: bodies.iter().map(Vec::len).sum() };
    server.write(limit, sql, &[&worker_uuid(from), &roots, &bodies]).await?;
    Ok(())
}

/// Calls the function that `poll.sql` defines.
pub async fn poll(server: &Server, poll: Poll) -> StoreResult<Mail> {
    let sql = "SELECT * FROM subagents.poll_mail($1, $2, $3, $4)";
    let worker = worker_uuid(poll.worker);
    let read = to_bigints(&poll.read);
    let in_hand = to_bigints(&poll.in_hand);
    let runners: Option<Vec<&str>> = poll.runners.as_ref().map(|names| names.iter().map(|name| &**name).collect());
    let limit = TimeLimit::Growing { kind: StatementKind::Poll, bytes: 0 };
    let rows = server.write(limit, sql, &[&worker, &read, &in_hand, &runners]).await?;

    let mut mail = Mail::default();
    for row in rows {
        let kind: String = get(&row, 0)?;
        let message = Letter::new(number_at(&row, 1)?, agent_at(&row, 2)?, get(&row, 3)?);
        // These words are part of the stored format, since the function is kept in the database.
        match kind.as_str() {
            "call" => mail.calls.push(message),
            "letter" => mail.letters.push(message),
            "orphan" => mail.trees_without_owner.push(message.root),
            _ => mail.trees_with_work_for_us.push(message.root),
        }
    }
    Ok(mail)
}
