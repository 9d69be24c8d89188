//! The store that many machines share.

mod commit;
mod connect;

use std::{
    collections::BTreeSet,
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use deadpool_postgres::{Object, Pool};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_postgres::{
    Row,
    types::{FromSqlOwned, ToSql},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use self::connect::{pool_error, sql_error};
use super::{Lease, Letter, Mail, Page, Poll, RootEntry, Store, StoreResult, Write, async_trait, no_such_root};
use crate::{AgentId, StoreError, StoreErrorKind, Timestamp, WorkerId, time::millis};

const NOW_MS: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

/// How to connect a [`PostgresStore`].
#[derive(Clone, Debug)]
pub struct PostgresOptions {
    lease: Duration,
    connections: usize,
    create: bool,
    read_only: bool,
}

impl Default for PostgresOptions {
    fn default() -> Self {
        Self { lease: Duration::from_secs(30), connections: 8, create: true, read_only: false }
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
        Self { create: false, ..self }
    }

    /// Opens an existing schema for an [`Observer`](crate::observe::Observer). Every write fails.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { create: false, read_only: true, ..self }
    }

    /// Connects to `url`, such as `postgres://user:password@host/database`.
    ///
    /// # Errors
    /// The server is unreachable or refuses the login, or its schema is newer or is not ours.
    pub async fn connect(self, url: &str) -> Result<PostgresStore, StoreError> {
        let (config, tls) = connect::configure(url, self.read_only)?;
        let pool = connect::pool(config.clone(), tls.clone(), self.connections)?;
        connect::migrate(&pool, self.create).await?;
        let (bell, workers, closed) = (watch::Sender::new(()), Arc::default(), CancellationToken::new());
        if !self.read_only {
            let listen = connect::listen(config, tls, bell.clone(), Arc::downgrade(&workers));
            tokio::spawn(closed.clone().run_until_cancelled_owned(listen));
        }
        let clock = Mutex::new((Timestamp::default(), Instant::now()));
        let server = Server { pool, lease: self.lease, bell, workers, clock, _closed: closed.drop_guard() };
        let store = PostgresStore(Arc::new(server));
        store.set_clock(store.column(&format!("SELECT {NOW_MS}"), &[]).await?);
        Ok(store)
    }
}

/// A store in the schema `subagents` of a PostgreSQL database.
///
/// Every Runtime on it is a worker: it runs turns of any tree for which it has the runner, and takes over the
/// trees of workers that die.
#[derive(Clone)]
pub struct PostgresStore(Arc<Server>);

struct Server {
    pool: Pool,
    lease: Duration,
    bell: watch::Sender<()>,
    /// The workers that joined through this store.
    workers: Arc<Mutex<BTreeSet<WorkerId>>>,
    /// The database's time, and when it was read.
    clock: Mutex<(Timestamp, Instant)>,
    _closed: DropGuard,
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").field("lease", &self.0.lease).finish_non_exhaustive()
    }
}

fn agent_uuid(id: AgentId) -> Uuid {
    Uuid::from_bytes(*id.as_bytes())
}

fn worker_uuid(id: WorkerId) -> Uuid {
    Uuid::from_bytes(*id.as_bytes())
}

fn get<T: FromSqlOwned>(row: &Row, column: usize) -> StoreResult<T> {
    row.try_get(column).map_err(|error| StoreError::new(StoreErrorKind::Corrupt, error))
}

fn agent_at(row: &Row, column: usize) -> StoreResult<AgentId> {
    get(row, column).map(|id: Uuid| AgentId::from_bytes(id.into_bytes()))
}

fn number_at(row: &Row, column: usize) -> StoreResult<u64> {
    get(row, column).map(i64::cast_unsigned)
}

fn page(row: &Row) -> StoreResult<Page> {
    Ok(Page::new(number_at(row, 0)?, get(row, 1)?))
}

fn bound(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

impl PostgresStore {
    /// Connects with the default [`PostgresOptions`], and creates the schema if there is none.
    ///
    /// # Errors
    /// See [`PostgresOptions::connect`].
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        PostgresOptions::default().connect(url).await
    }

    /// Runs one statement as its own transaction. A server that is silent for a lease counts as gone.
    async fn query(&self, sql: &str, params: Params<'_>) -> StoreResult<Vec<Row>> {
        let client = self.0.pool.get().await.map_err(pool_error)?;
        let run = async { client.query(&client.prepare_cached(sql).await?, params).await };
        match tokio::time::timeout(self.0.lease.max(Duration::from_secs(30)), run).await {
            Ok(rows) => rows.map_err(sql_error),
            Err(_) => {
                drop(Object::take(client));
                Err(StoreError::new(StoreErrorKind::Unavailable, "PostgreSQL did not answer in time"))
            }
        }
    }

    async fn select<T>(&self, sql: &str, params: Params<'_>, read: fn(&Row) -> StoreResult<T>) -> StoreResult<Vec<T>> {
        self.query(sql, params).await?.iter().map(read).collect()
    }

    async fn column<T: FromSqlOwned>(&self, sql: &str, params: Params<'_>) -> StoreResult<Vec<T>> {
        self.select(sql, params, |row| get(row, 0)).await
    }

    /// Takes the time from a statement that returned it. False if the statement touched no row.
    fn set_clock(&self, rows: Vec<i64>) -> bool {
        let now = rows.first().map(|&now| Timestamp::from_millis(now.cast_unsigned()));
        now.map(|now| *self.0.clock.lock() = (now, Instant::now())).is_some()
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn now(&self) -> Timestamp {
        let (then, read) = *self.0.clock.lock();
        then.plus(millis(read.elapsed()))
    }

    fn lease(&self) -> Option<Duration> {
        Some(self.0.lease)
    }

    fn doorbell(&self) -> Option<watch::Receiver<()>> {
        Some(self.0.bell.subscribe())
    }

    async fn join(&self) -> StoreResult<WorkerId> {
        let worker = WorkerId::generate();
        let sql = format!(
            "INSERT INTO subagents.workers VALUES ($1, clock_timestamp() + make_interval(secs => $2)) RETURNING {NOW_MS}"
        );
        self.set_clock(self.column(&sql, &[&worker_uuid(worker), &self.0.lease.as_secs_f64()]).await?);
        self.0.workers.lock().insert(worker);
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
        Ok(self.set_clock(self.column(&sql, &[&worker_uuid(worker), &self.0.lease.as_secs_f64()]).await?))
    }

    async fn leave(&self, worker: WorkerId) -> StoreResult<()> {
        self.0.workers.lock().remove(&worker);
        let sql = "WITH gone AS (DELETE FROM subagents.workers WHERE id = $1),
                        mail AS (DELETE FROM subagents.mail WHERE worker = $1)
                   SELECT pg_notify('subagents', '')";
        self.query(sql, &[&worker_uuid(worker)]).await.map(drop)
    }

    async fn dead(&self, workers: Vec<WorkerId>) -> StoreResult<Vec<WorkerId>> {
        let workers: Vec<Uuid> = workers.into_iter().map(worker_uuid).collect();
        let sql = "SELECT w FROM unnest($1::uuid[]) AS w WHERE w NOT IN (SELECT id FROM subagents.live)";
        Ok(self
            .column(sql, &[&workers])
            .await?
            .into_iter()
            .map(|id: Uuid| WorkerId::from_bytes(id.into_bytes()))
            .collect())
    }

    async fn create_root(&self, name: &str) -> StoreResult<AgentId> {
        let sql = "INSERT INTO subagents.roots (id, name, updated) VALUES ($1, $2, $3)
                   ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id";
        let fresh = AgentId::generate();
        let ids = self
            .select(sql, &[&agent_uuid(fresh), &name, &bound(self.now().as_millis())], |row| agent_at(row, 0))
            .await?;
        ids.first().copied().ok_or_else(|| no_such_root(fresh))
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
        let found: Vec<Option<i64>> = self.column(sql, &[&agent_uuid(root), &worker_uuid(worker)]).await?;
        let won = found.first().ok_or_else(|| no_such_root(root))?;
        Ok(won.map(|generation| Lease::new(root, worker, generation.cast_unsigned())))
    }

    async fn release(&self, lease: Lease) -> StoreResult<()> {
        let sql = "WITH freed AS (
                       UPDATE subagents.roots SET owner = NULL WHERE id = $1 AND generation = $2 RETURNING at_rest)
                   SELECT pg_notify('subagents', '') FROM freed
                   WHERE NOT at_rest OR EXISTS (SELECT FROM subagents.mail WHERE root = $1 AND is_call)";
        self.query(sql, &[&agent_uuid(lease.root), &bound(lease.generation)]).await.map(drop)
    }

    async fn commit(&self, writes: Vec<Write>) -> StoreResult<Vec<AgentId>> {
        let mut roots: Vec<AgentId> = writes.iter().map(|write| write.lease.root).collect();
        let mut columns = commit::Columns::default();
        writes.into_iter().for_each(|write| columns.add(write));
        let held: Vec<Vec<Uuid>> = self.column(include_str!("commit.sql"), &columns.params()).await?;
        let held: BTreeSet<Uuid> = held.into_iter().flatten().collect();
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

    async fn rows(&self, root: AgentId) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        let sql = "SELECT agent, body FROM subagents.agents WHERE root = $1";
        self.select(sql, &[&agent_uuid(root)], |row| Ok((agent_at(row, 0)?, get(row, 1)?))).await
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
        self.query(sql, &[&worker_uuid(from), &roots, &bodies]).await.map(drop)
    }

    async fn poll(&self, poll: Poll) -> StoreResult<Mail> {
        let signed = |ids: &[u64]| ids.iter().map(|&id| bound(id)).collect::<Vec<i64>>();
        let runners: Option<Vec<&str>> = poll.runners.as_ref().map(|names| names.iter().map(|name| &**name).collect());
        let params: Params<'_> = &[&worker_uuid(poll.worker), &signed(&poll.read), &signed(&poll.in_hand), &runners];
        let mut mail = Mail::default();
        for row in self.query(include_str!("poll.sql"), params).await? {
            let letter = Letter::new(number_at(&row, 1)?, agent_at(&row, 2)?, get(&row, 3)?);
            match get::<String>(&row, 0)?.as_str() {
                "call" => mail.calls.push(letter),
                "letter" => mail.letters.push(letter),
                "orphan" => mail.orphans.push(letter.root),
                _ => mail.hiring.push(letter.root),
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
                   ), mail AS (DELETE FROM subagents.mail WHERE root IN (SELECT id FROM gone)
                   ), agents AS (DELETE FROM subagents.agents WHERE root IN (SELECT id FROM gone) RETURNING agent
                   ), marks AS (DELETE FROM subagents.marks WHERE agent IN (SELECT agent FROM agents))
                   SELECT id FROM gone";
        Ok(!self.query(sql, &[&agent_uuid(root), &bound(position)]).await?.is_empty())
    }

    async fn compact(&self) -> StoreResult<()> {
        // A plain VACUUM blocks no worker. It frees the space for reuse, and returns what is at the end of a table.
        let sql = "VACUUM subagents.pages, subagents.marks, subagents.agents, subagents.mail, subagents.roots";
        self.0.pool.get().await.map_err(pool_error)?.batch_execute(sql).await.map_err(sql_error)
    }
}
