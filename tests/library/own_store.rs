//! A `Store` and a `Runner` as a user writes them, on the public API alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use subagents::{store::*, testing::store_conformance, *};
use tokio::sync::watch;

use crate::rig::*;

#[derive(Clone, Default)]
pub struct OwnStore(Arc<Mutex<Tables>>);

#[derive(Default)]
struct Tables {
    workers: BTreeSet<WorkerId>,
    roots: BTreeMap<AgentId, (RootEntry, u64)>,
    pages: BTreeMap<(AgentId, u64), Page>,
    marks: BTreeMap<(AgentId, AgentId, u64), u64>,
    rows: BTreeMap<(AgentId, AgentId), Vec<u8>>,
    summaries: BTreeMap<AgentId, Vec<u8>>,
    snapshots: BTreeMap<(AgentId, u64), Vec<u8>>,
    gates: BTreeMap<String, StoredGate>,
    mail: Vec<(Letter, Route)>,
    last_message_id: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    CallFrom(WorkerId),
    To(WorkerId),
}

impl Tables {
    fn send(&mut self, root: AgentId, body: Vec<u8>, route: Route) {
        self.last_message_id += 1;
        self.mail.push((Letter::new(self.last_message_id, root, body), route));
    }

    fn held(&mut self, lease: Lease) -> Option<&mut RootEntry> {
        let (entry, generation) = self.roots.get_mut(&lease.root)?;
        (entry.owner == Some(lease.worker) && *generation == lease.generation).then_some(entry)
    }
}

#[async_trait]
impl Store for OwnStore {
    fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }

    fn lease(&self) -> Option<Duration> {
        None
    }

    fn doorbell(&self) -> Option<watch::Receiver<()>> {
        None
    }

    fn is_in_process(&self) -> bool {
        false
    }

    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    fn file(&self) -> Option<&Path> {
        None
    }

    fn room(&self) -> Option<u64> {
        None
    }

    async fn join(&self) -> StoreResult<WorkerId> {
        let worker = WorkerId::generate();
        self.0.lock().unwrap().workers.insert(worker);
        Ok(worker)
    }

    async fn renew(&self, worker: WorkerId) -> StoreResult<bool> {
        Ok(self.dead(vec![worker]).await?.is_empty())
    }

    async fn leave(&self, worker: WorkerId) -> StoreResult<()> {
        let mut db = self.0.lock().unwrap();
        db.workers.remove(&worker);
        db.mail.retain(|&(_, route)| route != Route::CallFrom(worker) && route != Route::To(worker));
        for (entry, _) in db.roots.values_mut() {
            entry.owner.take_if(|owner| *owner == worker);
        }
        Ok(())
    }

    async fn dead(&self, workers: Vec<WorkerId>) -> StoreResult<Vec<WorkerId>> {
        let db = self.0.lock().unwrap();
        Ok(workers.into_iter().filter(|worker| !db.workers.contains(worker)).collect())
    }

    async fn create_root(&self, name: &str) -> StoreResult<AgentId> {
        let mut db = self.0.lock().unwrap();
        let known = db.roots.values().find(|(entry, _)| entry.name == name);
        let id = known.map_or_else(AgentId::generate, |(entry, _)| entry.id);
        db.roots.entry(id).or_insert((RootEntry::new(id, name, self.now()), 0));
        Ok(id)
    }

    async fn roots(&self, only: Option<AgentId>) -> StoreResult<Vec<RootEntry>> {
        let db = self.0.lock().unwrap();
        let entries = db.roots.values().map(|(entry, _)| entry.clone());
        Ok(entries.filter(|entry| only.is_none_or(|id| id == entry.id)).collect())
    }

    async fn claim(&self, root: AgentId, worker: WorkerId) -> StoreResult<Option<Lease>> {
        let mut db = self.0.lock().unwrap();
        let is_alive = db.workers.contains(&worker);
        let (entry, generation) = db.roots.get_mut(&root).ok_or(StoreError::new(StoreErrorKind::NotFound, root))?;
        if !is_alive || entry.owner.is_some_and(|owner| owner != worker) {
            return Ok(None);
        }
        entry.owner = Some(worker);
        *generation += 1;
        Ok(Some(Lease::new(root, worker, *generation)))
    }

    async fn release(&self, lease: Lease) -> StoreResult<()> {
        if let Some(entry) = self.0.lock().unwrap().held(lease) {
            entry.owner = None;
        }
        Ok(())
    }

    async fn commit(&self, writes: Vec<Write>) -> StoreResult<Vec<AgentId>> {
        let mut db = self.0.lock().unwrap();
        let mut refused = Vec::new();
        for write in writes {
            let root = write.lease.root;
            let Some(entry) = db.held(write.lease) else {
                refused.push(root);
                continue;
            };
            entry.position = write.demand.position;
            entry.updated = write.demand.updated;
            entry.at_rest = write.demand.at_rest;
            for (page, journals) in write.pages() {
                db.marks.extend(journals.into_iter().map(|(agent, last)| ((root, agent, last), page.first)));
                db.pages.insert((root, page.first), page);
            }
            db.rows.extend(write.rows().map(|(agent, row)| ((root, agent), row)));
            db.summaries.insert(root, write.summary());
            db.snapshots.extend(write.snapshot().map(|(part, body)| ((root, part), body.to_vec())));
            db.mail.retain(|(letter, ..)| !write.answered.contains(&letter.id));
            for (worker, body) in write.letters {
                db.send(root, body, Route::To(worker));
            }
        }
        Ok(refused)
    }

    async fn pages(&self, root: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        let db = self.0.lock().unwrap();
        Ok(db.pages.range((root, after + 1)..(root, u64::MAX)).take(limit).map(|(_, page)| page.clone()).collect())
    }

    async fn journal(&self, root: AgentId, agent: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        let db = self.0.lock().unwrap();
        let marks = db.marks.range((root, agent, after + 1)..(root, agent, u64::MAX));
        Ok(marks.take(limit).map(|(_, &first)| db.pages[&(root, first)].clone()).collect())
    }

    async fn rows_from(&self, root: AgentId, from: AgentId, limit: usize) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        let db = self.0.lock().unwrap();
        let rows = db.rows.range((root, from)..).take_while(|(key, _)| key.0 == root);
        Ok(rows.take(limit).map(|(key, row)| (key.1, row.clone())).collect())
    }

    async fn summaries(&self, only: Option<AgentId>) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        let db = self.0.lock().unwrap();
        Ok(db.summaries.clone().into_iter().filter(|(root, _)| only.is_none_or(|id| id == *root)).collect())
    }

    async fn snapshot(&self, root: AgentId, parts: Vec<u64>) -> StoreResult<Vec<(u64, Vec<u8>)>> {
        let db = self.0.lock().unwrap();
        Ok(parts.into_iter().filter_map(|part| Some((part, db.snapshots.get(&(root, part))?.clone()))).collect())
    }

    async fn search(&self, digits: &str, limit: usize) -> StoreResult<Vec<(AgentId, AgentId)>> {
        let fits = |(_, agent): &(AgentId, AgentId)| {
            let hex = agent.to_string().replace('-', "");
            hex.starts_with(digits) || hex.ends_with(digits)
        };
        Ok(self.0.lock().unwrap().rows.keys().copied().filter(fits).take(limit).collect())
    }

    async fn post(&self, from: WorkerId, calls: Vec<(AgentId, Vec<u8>)>) -> StoreResult<()> {
        let mut db = self.0.lock().unwrap();
        for (root, body) in calls {
            db.send(root, body, Route::CallFrom(from));
        }
        Ok(())
    }

    async fn poll(&self, poll: Poll) -> StoreResult<Mail> {
        let mut db = self.0.lock().unwrap();
        let mut mail = Mail::default();
        db.mail.retain(|(letter, ..)| !poll.read.contains(&letter.id));
        for (letter, route) in &db.mail {
            let is_ours = db.roots[&letter.root].0.owner == Some(poll.worker);
            if matches!(route, Route::CallFrom(_)) && is_ours && !poll.in_hand.contains(&letter.id) {
                mail.calls.push(letter.clone());
            } else if *route == Route::To(poll.worker) {
                mail.letters.push(letter.clone());
            }
        }
        Ok(mail)
    }

    async fn remove(&self, root: AgentId, position: u64) -> StoreResult<bool> {
        let mut db = self.0.lock().unwrap();
        if !db.roots.get(&root).is_some_and(|(entry, _)| entry.owner.is_none() && entry.position == position) {
            return Ok(false);
        }
        db.roots.remove(&root);
        db.pages.retain(|key, _| key.0 != root);
        db.marks.retain(|key, _| key.0 != root);
        db.rows.retain(|key, _| key.0 != root);
        db.summaries.remove(&root);
        db.snapshots.retain(|key, _| key.0 != root);
        db.mail.retain(|(letter, ..)| letter.root != root);
        Ok(true)
    }

    async fn compact(&self) -> StoreResult<()> {
        Ok(())
    }

    async fn gate(&self, name: &str) -> StoreResult<Option<StoredGate>> {
        Ok(self.0.lock().unwrap().gates.get(name).cloned())
    }

    async fn swap_gate(&self, name: &str, version: u64, body: Vec<u8>) -> StoreResult<bool> {
        let mut db = self.0.lock().unwrap();
        if db.gates.get(name).map_or(0, |gate| gate.version) != version {
            return Ok(false);
        }
        db.gates.insert(name.to_owned(), StoredGate::new(version + 1, body));
        Ok(true)
    }
}

/// Fans its input out, saves a note, and sums up. Its first attempt hangs after the note.
struct OwnRunner;

#[async_trait]
impl Runner for OwnRunner {
    async fn run(&self, turn: Turn) -> TurnResult {
        let session = turn.session();
        if !turn.input().contains(' ') {
            turn.record_usage(Usage::call(1, 2)).await?;
            return Ok(turn.input().parse::<u32>().map_err(TurnError::new)?.pow(2).to_string());
        }
        session.spawn_all(turn.input().split(' ').map(|part| job(part).key(part))).await?;
        let outcome = session.wait_outcome(Wait::all().forever()).await?;
        if turn.notes::<String>().await?.is_empty() {
            turn.note(&outcome.tally()).await?;
            std::future::pending::<()>().await;
        }
        let sum: u32 = outcome.completed().iter().map(|child| child.output().unwrap().parse::<u32>().unwrap()).sum();
        Ok(format!("{sum} from {} in attempt {}", turn.notes::<String>().await?[0], turn.attempt()))
    }
}

#[tokio::test]
async fn a_users_store_conforms_also_inside_a_faulty_store() {
    store_conformance(OwnStore::default()).await;
    store_conformance(testing::FaultyStore::new(OwnStore::default())).await;
}

#[tokio::test(start_paused = true)]
async fn a_users_runner_on_a_users_store_outlasts_a_crash() {
    let builder = Arc::new(|| Runtime::builder().agent(spec("worker").on_crash(OnCrash::Resume), OwnRunner));
    let mut rig = Rig::start(testing::FaultyStore::new(OwnStore::default()), builder, Root::new("test")).await;
    let [lead] = rig.jobs(["3 4 x"]).await;
    pass(secs(1)).await;
    rig.crash().await;
    assert_eq!(rig.all().await[0].output(), Some("25 from 2 completed, 1 failed in attempt 2"));
    assert_eq!(Operator::new(rig.store.clone()).close(lead).await, Ok(Status::Closed));
    assert_eq!(rig.observer().report(rig.id(), 1).await.unwrap().subtree.usage.tokens(), 9);
}
