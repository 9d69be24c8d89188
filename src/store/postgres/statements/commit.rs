//! Storing the writes of a commit, with one call of the function that `commit.sql` defines.

use std::{collections::BTreeSet, sync::LazyLock};

use uuid::Uuid;

use crate::{
    AgentId,
    store::{
        StoreResult, Write,
        postgres::{
            columns::{Param, agent_uuid, get, worker_uuid},
            connection::{
                pool::{StatementKind, TimeLimit},
                transactions::MAKE_DURABLE,
            },
            server::Server,
        },
    },
};

/// The statement makes itself durable, since the database's default can change while we are connected.
static STATEMENT: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT *, {MAKE_DURABLE} FROM subagents.commit_writes(
            $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24,
            $25, $26)"
    )
});

/// Returns the roots whose writes were refused.
pub async fn write_all(server: &Server, writes: Vec<Write>) -> StoreResult<Vec<AgentId>> {
    let mut roots: Vec<AgentId> = writes.iter().map(|write| write.lease.root).collect();
    let mut arrays = CommitArrays::default();
    for write in writes {
        arrays.add(write);
    }
    let limit = TimeLimit::Growing { kind: StatementKind::Commit, bytes: arrays.bytes() };
    let rows = server.write(limit, &STATEMENT, &arrays.params()).await?;

    let written: Vec<Uuid> = match rows.first() {
        Some(row) => get(row, 0)?,
        None => Vec::new(),
    };
    let written = BTreeSet::from_iter(written);
    roots.retain(|&root| !written.contains(&agent_uuid(root)));
    Ok(roots)
}

/// The function's arguments. It takes the new rows of each table as one array for each column.
#[derive(Default)]
struct CommitArrays {
    roots: RootArrays,
    pages: BodyArrays<i64>,
    marks: MarkArrays,
    status_rows: BodyArrays<Uuid>,
    snapshot_parts: BodyArrays<i64>,
    answered_calls: Vec<i64>,
    messages: BodyArrays<Uuid>,
}

#[derive(Default)]
struct RootArrays {
    id: Vec<Uuid>,
    owner: Vec<Uuid>,
    generation: Vec<i64>,
    position: Vec<i64>,
    updated: Vec<i64>,
    at_rest: Vec<bool>,
    wake_at: Vec<Option<i64>>,
    wanted: Vec<String>,
    summary: Vec<Vec<u8>>,
}

/// A mark says that the page which begins at `first` has records of an agent's journal, up to the number `last`.
#[derive(Default)]
struct MarkArrays {
    root: Vec<Uuid>,
    agent: Vec<Uuid>,
    last: Vec<i64>,
    first: Vec<i64>,
}

/// Rows of bytes that belong to a tree. The key is a page's first position, a status row's agent, a snapshot part's
/// number, or the worker that a message is for.
#[derive(Default)]
struct BodyArrays<Key> {
    root: Vec<Uuid>,
    key: Vec<Key>,
    body: Vec<Vec<u8>>,
}

impl CommitArrays {
    fn add(&mut self, write: Write) {
        let root = agent_uuid(write.lease.root);
        self.roots.push(&write);
        for (page, journals) in write.pages() {
            let first = page.first as i64;
            for (agent, last) in journals {
                self.marks.root.push(root);
                self.marks.agent.push(agent_uuid(agent));
                self.marks.last.push(last as i64);
                self.marks.first.push(first);
            }
            self.pages.push(root, first, page.body);
        }
        for (agent, row) in write.rows() {
            self.status_rows.push(root, agent_uuid(agent), row);
        }
        for stored in write.snapshot {
            self.snapshot_parts.push(root, stored.part.number() as i64, stored.body);
        }
        for id in write.answered {
            self.answered_calls.push(id as i64);
        }
        for (worker, body) in write.letters {
            self.messages.push(root, worker_uuid(worker), body);
        }
    }

    /// Roughly how much the server has to write.
    fn bytes(&self) -> usize {
        self.pages.bytes() + self.status_rows.bytes() + self.messages.bytes() + self.snapshot_parts.bytes()
    }

    /// The arrays in the order of the function's parameters.
    #[rustfmt::skip]
    fn params(&self) -> [&dyn Param; 26] {
        let Self { roots, pages, marks, status_rows, snapshot_parts, answered_calls, messages } = self;
        [
            &roots.id, &roots.owner, &roots.generation,
            &roots.position, &roots.updated, &roots.at_rest, &roots.wake_at, &roots.wanted,
            &pages.root, &pages.key, &pages.body,
            &marks.root, &marks.agent, &marks.last, &marks.first,
            &status_rows.root, &status_rows.key, &status_rows.body,
            answered_calls,
            &messages.root, &messages.key, &messages.body,
            &roots.summary,
            &snapshot_parts.root, &snapshot_parts.key, &snapshot_parts.body,
        ]
    }
}

impl RootArrays {
    fn push(&mut self, write: &Write) {
        let demand = &write.demand;
        self.id.push(agent_uuid(write.lease.root));
        self.owner.push(worker_uuid(write.lease.worker));
        self.generation.push(write.lease.generation as i64);
        self.position.push(demand.position as i64);
        self.updated.push(demand.updated.as_millis() as i64);
        self.at_rest.push(demand.at_rest);
        self.wake_at.push(demand.wake_at.map(|time| time.as_millis() as i64));
        // The function splits this again. That is safe, since a runner's name holds no control character.
        self.wanted.push(demand.wanted.join("\n"));
        self.summary.push(write.summary());
    }
}

impl<Key> BodyArrays<Key> {
    fn push(&mut self, root: Uuid, key: Key, body: Vec<u8>) {
        self.root.push(root);
        self.key.push(key);
        self.body.push(body);
    }

    fn bytes(&self) -> usize {
        self.body.iter().map(Vec::len).sum()
    }
}
