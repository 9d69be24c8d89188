//! The store that many machines share.

mod columns;
mod commit;
mod connections;
mod error;
mod keys;
mod listener;
mod schema;
mod tls;
mod transactions;
mod url;

use std::{
    collections::BTreeSet,
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_postgres::Row;
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use self::{
    columns::{agent_at, agent_uuid, bound, get, number_at, page, worker_uuid},
    connections::{Connections, Kind, Param, Patience},
    error::{pool_error, sql_error},
    listener::Listener,
    schema::Mode,
};
use super::{
    FORMAT, Lease, Letter, Mail, Page, Poll, RootEntry, Store, StoreResult, StoredGate, Write, async_trait,
    no_such_root,
};
use crate::{AgentId, StoreError, StoreErrorKind, Timestamp, WorkerId, secrets::password_in, time::millis};

const NOW_MS: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

/// How to connect a [`PostgresStore`].
#[derive(Clone, Debug)]
pub struct PostgresOptions {
    lease: Duration,
    connections: usize,
    mode: Mode,
}

impl Default for PostgresOptions {
    fn default() -> Self {
        Self { lease: Duration::from_secs(30), connections: 8, mode: Mode::Create }
    }
}

impl PostgresOptions {
    /// How long a silent worker keeps its trees and turns, from 1 second to 1 day. Default: 30 seconds.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: lease.clamp(Duration::from_secs(1), Duration::from_secs(86_400)), ..self }
    }

    /// The size of the pool, at least 4. One more connection listens. Default: 8.
    #[must_use]
    pub fn connections(self, connections: usize) -> Self {
        Self { connections: connections.max(4), ..self }
    }

    /// Makes a missing schema an error, instead of creating it.
    #[must_use]
    pub fn existing(self) -> Self {
        Self { mode: if self.mode == Mode::ReadOnly { Mode::ReadOnly } else { Mode::Existing }, ..self }
    }

    /// Opens an existing schema for an [`Observer`](crate::observe::Observer). Every write fails.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { mode: Mode::ReadOnly, ..self }
    }

    /// Connects to `url`, such as `postgres://user:password@host/database?sslmode=verify-full&sslrootcert=ca.pem`.
    /// What it leaves out comes from the `PG*` variables. A schema of an older format is upgraded, unless it is
    /// opened [read-only](Self::read_only).
    ///
    /// # Errors
    /// The server is unreachable or refuses the login, or its schema is newer, is in use by an older release, or is
    /// not ours.
    pub async fn connect(self, url: &str) -> Result<PostgresStore, StoreError> {
        let (config, trust) = url::read(url)?;
        let tls = tls::connector(trust)?;
        let connections = Arc::new(Connections::new(config.clone(), tls.clone(), self.connections, self.lease)?);
        schema::prepare(&connections.pool, self.mode).await?;
        connections.check_defaults().await?;

        let server = Server {
            connections: connections.clone(),
            passwords: config
                .get_password()
                .map(String::from_utf8_lossy)
                .into_iter()
                .chain(password_in(url).map(Into::into))
                .map(String::from)
                .collect(),
            is_read_only: self.mode == Mode::ReadOnly,
            lease: self.lease,
            bell: watch::Sender::new(()),
            workers: Arc::default(),
            clock: Mutex::new(ClockReading { time: Timestamp::default(), read_at: Instant::now() }),
            closed: CancellationToken::new().drop_guard(),
        };
        if !server.is_read_only {
            let listener =
                Listener { config, tls, connections, bell: server.bell.clone(), workers: server.workers.clone() };
            tokio::spawn(server.closed.token().clone().run_until_cancelled_owned(listener.run()));
        }
        let store = PostgresStore { server: Arc::new(server) };
        store.set_clock(&store.read(&format!("SELECT {NOW_MS}"), &[]).await?)?;
        Ok(store)
    }
}

/// A store in the schema `subagents` of a PostgreSQL database.
///
/// Every Runtime on it is a worker: it runs turns of any tree for which it has the runner, and takes over the
/// trees of workers that die.
#[derive(Clone)]
pub struct PostgresStore {
    server: Arc<Server>,
}

struct Server {
    connections: Arc<Connections>,
    is_read_only: bool,
    /// As it is sent, and as the URL spells it.
    passwords: Vec<String>,
    lease: Duration,
    bell: watch::Sender<()>,
    /// The workers that joined through this store.
    workers: Arc<Mutex<BTreeSet<WorkerId>>>,
    clock: Mutex<ClockReading>,
    /// Ends the listener.
    closed: DropGuard,
}

/// The database's time, and when it was read.
#[derive(Clone, Copy)]
struct ClockReading {
    time: Timestamp,
    read_at: Instant,
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").field("lease", &self.server.lease).finish_non_exhaustive()
    }
}

type Params<'a> = &'a [&'a dyn Param];

impl PostgresStore {
    /// Connects with the default [`PostgresOptions`], and creates the schema if there is none.
    ///
    /// # Errors
    /// See [`PostgresOptions::connect`].
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        PostgresOptions::default().connect(url).await
    }

    async fn read(&self, sql: &str, params: Params<'_>) -> StoreResult<Vec<Row>> {
        self.server.connections.query(Patience::Long, sql, params).await
    }

    async fn select<T>(&self, sql: &str, params: Params<'_>, read: fn(&Row) -> StoreResult<T>) -> StoreResult<Vec<T>> {
        self.read(sql, params).await?.iter().map(read).collect()
    }

    /// A pooler refuses the setting that would have the server enforce this.
    fn check_writable(&self) -> StoreResult<()> {
        if self.server.is_read_only {
            Err(StoreError::new(StoreErrorKind::ReadOnly, "it was opened that way"))
        } else {
            Ok(())
        }
    }

    async fn write(&self, patience: Patience, sql: &str, params: Params<'_>) -> StoreResult<Vec<Row>> {
        self.check_writable()?;
        self.server.connections.query(patience, sql, params).await
    }

    /// Takes the time from a statement that returned it. False if the statement touched no row.
    fn set_clock(&self, rows: &[Row]) -> StoreResult<bool> {
        let Some(row) = rows.first() else { return Ok(false) };
        *self.server.clock.lock() =
            ClockReading { time: Timestamp::from_millis(number_at(row, 0)?), read_at: Instant::now() };
        Ok(true)
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn now(&self) -> Timestamp {
        let reading = *self.server.clock.lock();
        reading.time.plus(millis(reading.read_at.elapsed()))
    }

    fn lease(&self) -> Option<Duration> {
        Some(self.server.lease)
    }

    fn secrets(&self) -> Vec<String> {
        self.server.passwords.clone()
    }

    fn doorbell(&self) -> Option<watch::Receiver<()>> {
        Some(self.server.bell.subscribe())
    }

    fn file(&self) -> Option<&std::path::Path> {
        None
    }

    fn room(&self) -> Option<u64> {
        None
    }

    async fn join(&self) -> StoreResult<WorkerId> {
        let worker = WorkerId::generate();
        let sql = format!(
            "INSERT INTO subagents.workers VALUES ($1, clock_timestamp() + make_interval(secs => $2), {FORMAT}) RETURNING {NOW_MS}"
        );
        self.set_clock(
            &self.write(Patience::Long, &sql, &[&worker_uuid(worker), &self.server.lease.as_secs_f64()]).await?,
        )?;
        self.server.workers.lock().insert(worker);
        Ok(worker)
    }

    async fn renew(&self, worker: WorkerId) -> StoreResult<bool> {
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
        self.set_clock(
            &self.write(Patience::Short, &sql, &[&worker_uuid(worker), &self.server.lease.as_secs_f64()]).await?,
        )
    }

    async fn leave(&self, worker: WorkerId) -> StoreResult<()> {
        self.server.workers.lock().remove(&worker);
        let sql = "WITH gone AS (DELETE FROM subagents.workers WHERE id = $1),
                        mail AS (DELETE FROM subagents.mail WHERE worker = $1)
                   SELECT pg_notify('subagents', '')";
        self.write(Patience::Short, sql, &[&worker_uuid(worker)]).await.map(drop)
    }

    async fn dead(&self, workers: Vec<WorkerId>) -> StoreResult<Vec<WorkerId>> {
        let workers: Vec<Uuid> = workers.into_iter().map(worker_uuid).collect();
        let sql = "SELECT w FROM unnest($1::uuid[]) AS w WHERE w NOT IN (SELECT id FROM subagents.live)";
        self.select(sql, &[&workers], |row| get(row, 0).map(|id: Uuid| WorkerId::from_bytes(id.into_bytes()))).await
    }

    async fn create_root(&self, name: &str) -> StoreResult<AgentId> {
        let sql = "INSERT INTO subagents.roots (id, name, updated) VALUES ($1, $2, $3)
                   ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id";
        let fresh = AgentId::generate();
        let rows =
            self.write(Patience::Long, sql, &[&agent_uuid(fresh), &name, &bound(self.now().as_millis())]).await?;
        agent_at(rows.first().ok_or_else(|| no_such_root(fresh))?, 0)
    }

    async fn roots(&self, only: Option<AgentId>) -> StoreResult<Vec<RootEntry>> {
        let (low, high) = only.map(agent_uuid).map_or((Uuid::nil(), Uuid::max()), |id| (id, id));
        let sql = "SELECT r.id, name, live.id, position, updated, at_rest
                   FROM subagents.roots AS r LEFT JOIN subagents.live ON live.id = owner
                   WHERE r.id BETWEEN $1 AND $2 ORDER BY r.id";
        self.select(sql, &[&low, &high], |row| {
            Ok(RootEntry {
                id: agent_at(row, 0)?,
                name: get(row, 1)?,
                owner: get::<Option<Uuid>>(row, 2)?.map(|id| WorkerId::from_bytes(id.into_bytes())),
                position: number_at(row, 3)?,
                updated: Timestamp::from_millis(number_at(row, 4)?),
                at_rest: get(row, 5)?,
            })
        })
        .await
    }

    async fn claim(&self, root: AgentId, worker: WorkerId) -> StoreResult<Option<Lease>> {
        // The generation is compared too: a rival that joined after this statement began is not in its view of `live`.
        let sql = "WITH seen AS (SELECT generation FROM subagents.roots WHERE id = $1), won AS (
                       UPDATE subagents.roots SET owner = $2, generation = generation + 1
                       WHERE id = $1 AND generation = (SELECT generation FROM seen)
                           AND $2 IN (SELECT id FROM subagents.live)
                           AND (owner IS NULL OR owner = $2 OR owner NOT IN (SELECT id FROM subagents.live))
                       RETURNING generation)
                   SELECT (SELECT generation FROM won) FROM seen";
        let found = self.write(Patience::Short, sql, &[&agent_uuid(root), &worker_uuid(worker)]).await?;
        let won: Option<i64> = get(found.first().ok_or_else(|| no_such_root(root))?, 0)?;
        Ok(won.map(|generation| Lease::new(root, worker, generation.cast_unsigned())))
    }

    async fn release(&self, lease: Lease) -> StoreResult<()> {
        let sql = "WITH freed AS (
                       UPDATE subagents.roots SET owner = NULL WHERE id = $1 AND generation = $2 RETURNING at_rest)
                   SELECT pg_notify('subagents', '') FROM freed
                   WHERE NOT at_rest OR EXISTS (SELECT FROM subagents.mail WHERE root = $1 AND is_call)";
        self.write(Patience::Short, sql, &[&agent_uuid(lease.root), &bound(lease.generation)]).await.map(drop)
    }

    async fn commit(&self, writes: Vec<Write>) -> StoreResult<Vec<AgentId>> {
        let mut roots: Vec<AgentId> = writes.iter().map(|write| write.lease.root).collect();
        let mut columns = commit::Columns::default();
        writes.into_iter().for_each(|write| columns.add(write));
        let patience = Patience::Growing { kind: Kind::Commit, bytes: columns.bytes() };
        let rows = self.write(patience, &commit::CALL, &columns.params()).await?;
        let held: Vec<Uuid> = rows.first().map_or(Ok(Vec::new()), |row| get(row, 0))?;
        let held = BTreeSet::from_iter(held);
        roots.retain(|&root| !held.contains(&agent_uuid(root)));
        Ok(roots)
    }

    async fn pages(&self, root: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        let sql = "SELECT first, body FROM subagents.pages WHERE root = $1 AND first > $2 ORDER BY first LIMIT $3";
        self.select(sql, &[&agent_uuid(root), &bound(after), &bound(limit)], page).await
    }

    async fn journal(&self, root: AgentId, agent: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        let sql = "SELECT first, body FROM subagents.marks JOIN subagents.pages USING (first)
                   WHERE root = $1 AND agent = $2 AND last > $3 ORDER BY last LIMIT $4";
        self.select(sql, &[&agent_uuid(root), &agent_uuid(agent), &bound(after), &bound(limit)], page).await
    }

    async fn rows_from(&self, root: AgentId, from: AgentId, limit: usize) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        let sql = "SELECT agent, body FROM subagents.agents WHERE root = $1 AND agent >= $2 ORDER BY agent LIMIT $3";
        self.select(sql, &[&agent_uuid(root), &agent_uuid(from), &bound(limit)], |row| {
            Ok((agent_at(row, 0)?, get(row, 1)?))
        })
        .await
    }

    async fn summaries(&self, only: Option<AgentId>) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        let (low, high) = only.map(agent_uuid).map_or((Uuid::nil(), Uuid::max()), |id| (id, id));
        // Format 1 has no such column.
        let sql = "SELECT * FROM subagents.roots WHERE id BETWEEN $1 AND $2";
        self.select(sql, &[&low, &high], |row| Ok((agent_at(row, 0)?, row.try_get("summary").unwrap_or_default())))
            .await
    }

    async fn snapshot(&self, root: AgentId, parts: Vec<u64>) -> StoreResult<Vec<(u64, Vec<u8>)>> {
        // Only a store that is read-only can have format 1, which has no such table.
        let has_table = "SELECT FROM pg_tables WHERE schemaname = 'subagents' AND tablename = 'snapshots'";
        if self.server.is_read_only && self.read(has_table, &[]).await?.is_empty() {
            return Ok(Vec::new());
        }
        let parts: Vec<i64> = parts.into_iter().map(bound).collect();
        let sql = "SELECT part, body FROM subagents.snapshots WHERE root = $1 AND part = ANY ($2)";
        self.select(sql, &[&agent_uuid(root), &parts], |row| Ok((number_at(row, 0)?, get(row, 1)?))).await
    }

    async fn search(&self, digits: &str, limit: usize) -> StoreResult<Vec<(AgentId, AgentId)>> {
        let sql = if digits.len() == 32 {
            "SELECT root, agent FROM subagents.agents WHERE agent = $1::text::uuid LIMIT $2"
        } else {
            "SELECT root, agent FROM subagents.agents, replace(agent::text, '-', '') AS hex
             WHERE $1::text IN (left(hex, length($1)), right(hex, length($1))) LIMIT $2"
        };
        self.select(sql, &[&digits, &bound(limit)], |row| Ok((agent_at(row, 0)?, agent_at(row, 1)?))).await
    }

    async fn post(&self, from: WorkerId, calls: Vec<(AgentId, Vec<u8>)>) -> StoreResult<()> {
        let (roots, bodies): (Vec<Uuid>, Vec<Vec<u8>>) =
            calls.into_iter().map(|(root, body)| (agent_uuid(root), body)).unzip();
        let sql = "WITH posted AS (
                       INSERT INTO subagents.mail (root, worker, is_call, body)
                       SELECT root, $1, true, body FROM unnest($2::uuid[], $3::bytea[]) WITH ORDINALITY AS c (root, body, place)
                       WHERE $1 IN (SELECT id FROM subagents.live) ORDER BY place)
                   SELECT pg_notify('subagents', coalesce(live.id::text, ''))
                   FROM subagents.roots AS r LEFT JOIN subagents.live ON live.id = owner WHERE r.id = ANY ($2)";
        let patience = Patience::Growing { kind: Kind::Post, bytes: bodies.iter().map(Vec::len).sum() };
        self.write(patience, sql, &[&worker_uuid(from), &roots, &bodies]).await?;
        Ok(())
    }

    async fn poll(&self, poll: Poll) -> StoreResult<Mail> {
        let signed = |ids: &[u64]| ids.iter().map(|&id| bound(id)).collect::<Vec<i64>>();
        let runners: Option<Vec<&str>> = poll.runners.as_ref().map(|names| names.iter().map(|name| &**name).collect());
        let params: Params<'_> = &[&worker_uuid(poll.worker), &signed(&poll.read), &signed(&poll.in_hand), &runners];
        let mut mail = Mail::default();
        for row in self
            .write(
                Patience::Growing { kind: Kind::Poll, bytes: 0 },
                "SELECT * FROM subagents.poll_mail($1, $2, $3, $4)",
                params,
            )
            .await?
        {
            let letter = Letter::new(number_at(&row, 1)?, agent_at(&row, 2)?, get(&row, 3)?);
            match get::<String>(&row, 0)?.as_str() {
                "call" => mail.calls.push(letter),
                "letter" => mail.letters.push(letter),
                "orphan" => mail.trees_without_owner.push(letter.root),
                _ => mail.trees_with_work_for_us.push(letter.root),
            }
        }
        Ok(mail)
    }

    async fn remove(&self, root: AgentId, position: u64) -> StoreResult<bool> {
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
        Ok(!self.write(Patience::Long, sql, &[&agent_uuid(root), &bound(position)]).await?.is_empty())
    }

    async fn compact(&self) -> StoreResult<()> {
        // A plain VACUUM blocks no worker. It frees the space for reuse, and returns what is at the end of a table.
        let sql = "VACUUM subagents.pages, subagents.marks, subagents.agents, subagents.snapshots, subagents.mail,
                          subagents.roots";
        self.check_writable()?;
        self.server.connections.pool.get().await.map_err(pool_error)?.batch_execute(sql).await.map_err(sql_error)
    }

    async fn gate(&self, name: &str) -> StoreResult<Option<StoredGate>> {
        let sql = "SELECT version, body FROM subagents.gates WHERE name = $1";
        let rows = self.server.connections.query(Patience::Short, sql, &[&name]).await?;
        rows.first().map(|row| Ok(StoredGate::new(number_at(row, 0)?, get(row, 1)?))).transpose()
    }

    async fn swap_gate(&self, name: &str, version: u64, body: Vec<u8>) -> StoreResult<bool> {
        let sql = match version {
            0 => "INSERT INTO subagents.gates VALUES ($1, $2 + 1, $3) ON CONFLICT DO NOTHING RETURNING 1",
            _ => "UPDATE subagents.gates SET version = $2 + 1, body = $3 WHERE name = $1 AND version = $2 RETURNING 1",
        };
        Ok(!self.write(Patience::Short, sql, &[&name, &bound(version), &body]).await?.is_empty())
    }
}
