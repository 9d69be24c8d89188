//! What every store must do.

use std::fmt::Debug;

use super::history::check_history;
use crate::{
    AgentId, AgentSpec, Child, Cursor, Runtime, Spawn, StoreErrorKind, Turn, Wait, WorkerId,
    lifecycle::{Part, Stored},
    observe::Observer,
    store::{
        Demand, Lease, Letter, Poll, Store, StoredGate, Write,
        summary::{StoredSummary, Summary},
    },
};

/// Runs every check of the [`Store`] contract. The store need not be empty; some trees are left in it.
///
/// # Panics
/// At the first thing that the store gets wrong, as a test does.
pub async fn store_conformance(store: impl Store + Clone) {
    workers_and_roots(&store).await;
    ownership(&store).await;
    mail(&store).await;
    journals(&store).await;
    gates(&store).await;
    snapshots(&store).await;
}

#[track_caller]
fn ok<T>(result: Result<T, impl Debug>) -> T {
    result.expect("the store failed")
}

/// A name that no earlier run has used, with characters that a store must quote.
fn unique(name: &str) -> String {
    format!("{name} 'é\"; {}", AgentId::generate())
}

/// A write that only moves the tree to `position`.
fn write(lease: Lease, position: u64) -> Write {
    let demand = Demand { position, at_rest: true, ..Demand::default() };
    Write {
        lease,
        demand,
        answered: Vec::new(),
        letters: Vec::new(),
        records: Vec::new(),
        rows: Vec::new(),
        summary: Summary::default(),
        snapshot: Vec::new(),
    }
}

async fn claim(store: &dyn Store, root: AgentId, worker: WorkerId) -> Lease {
    ok(store.claim(root, worker).await).expect("a free tree can be claimed")
}

async fn workers_and_roots(store: &dyn Store) {
    let worker = ok(store.join().await);
    let stranger = WorkerId::generate();
    assert_eq!(ok(store.dead(vec![worker, stranger]).await), [stranger], "only a worker that joined is alive");
    assert!(ok(store.renew(worker).await), "a live worker renews");
    let missing = store.claim(AgentId::generate(), worker).await.map_err(|error| error.kind());
    assert_eq!(missing, Err(StoreErrorKind::NotFound), "a claim creates no root");
    ok(store.leave(worker).await);
    assert!(!ok(store.renew(worker).await), "a worker that left stays dead");

    let name = unique("root");
    let first = ok(store.create_root(&name).await);
    let second = ok(store.create_root(&unique("other")).await);
    assert_eq!(ok(store.create_root(&name).await), first, "a name has one root");
    let mut listed: Vec<AgentId> = ok(store.roots(None).await).iter().map(|root| root.id).collect();
    listed.retain(|&id| id == first || id == second);
    assert_eq!(listed, [first, second], "roots are listed oldest first");
    let entry = &ok(store.roots(Some(first)).await)[0];
    assert_eq!(entry.name, name, "a root's name is stored whole");
    assert_eq!(entry.owner, None, "a new root has no owner");
    assert_eq!(entry.position, 0, "a new root has no record");
    assert!(entry.at_rest, "a new root is at rest");
}

async fn ownership(store: &dyn Store) {
    let one = ok(store.join().await);
    let two = ok(store.join().await);
    let root = ok(store.create_root(&unique("a")).await);
    let other = ok(store.create_root(&unique("b")).await);
    let stale = claim(store, root, one).await;
    assert_eq!(ok(store.claim(root, two).await), None, "a tree has one owner");
    let lease = claim(store, root, one).await;
    assert!(lease.generation > stale.generation, "each claim has a new generation");
    let other_lease = claim(store, other, one).await;
    let refused = ok(store.commit(vec![write(stale, 9), write(other_lease, 3)]).await);
    assert_eq!(refused, [root], "only a stale write is refused");
    ok(store.release(stale).await);
    let entry = ok(store.roots(Some(root)).await).remove(0);
    assert_eq!(entry.position, 0, "a stale lease does not write");
    assert_eq!(entry.owner, Some(one), "a stale lease does not release");
    assert!(!ok(store.remove(other, 3).await), "an owned tree is not removed");

    ok(store.release(other_lease).await);
    assert!(!ok(store.remove(other, 2).await), "a tree that has moved on is not removed");
    assert!(ok(store.remove(other, 3).await), "a tree with no owner is removed");
    assert!(ok(store.roots(Some(other)).await).is_empty(), "a removed tree is not listed");

    ok(store.leave(one).await);
    assert_eq!(ok(store.commit(vec![write(lease, 1)]).await), [root], "a dead worker cannot write");
    assert_eq!(ok(store.claim(root, one).await), None, "a dead worker cannot claim");
    assert!(claim(store, root, two).await.generation > lease.generation, "a dead owner's tree is free");
    ok(store.leave(two).await);
}

fn plain_poll(worker: WorkerId) -> Poll {
    Poll { worker, read: Vec::new(), in_hand: Vec::new(), runners: None }
}

fn bodies(messages: &[Letter]) -> Vec<Vec<u8>> {
    messages.iter().map(|message| message.body.clone()).collect()
}

async fn mail(store: &dyn Store) {
    let owner = ok(store.join().await);
    let caller = ok(store.join().await);
    let root = ok(store.create_root(&unique("mail")).await);
    let owners_calls = async || ok(store.poll(plain_poll(owner)).await).calls;
    ok(store.post(caller, vec![(root, vec![0, 255]), (root, vec![2])]).await);
    assert!(owners_calls().await.is_empty(), "only the owner gets a call");

    let lease = claim(store, root, owner).await;
    let calls = owners_calls().await;
    assert_eq!(bodies(&calls), [vec![0, 255], vec![2]], "calls arrive whole and in order");
    let with_first_in_hand = Poll { in_hand: vec![calls[0].id], ..plain_poll(owner) };
    assert_eq!(ok(store.poll(with_first_in_hand).await).calls, calls[1..], "a call in hand is left out");

    let letters = vec![(caller, vec![7]), (caller, vec![8])];
    ok(store.commit(vec![Write { answered: vec![calls[0].id], letters, ..write(lease, 0) }]).await);
    assert_eq!(owners_calls().await, calls[1..], "an answered call is gone");
    let messages = ok(store.poll(plain_poll(caller)).await).letters;
    assert_eq!(bodies(&messages), [[7], [8]], "messages arrive in order");
    let with_first_read = Poll { read: vec![messages[0].id], ..plain_poll(caller) };
    assert_eq!(ok(store.poll(with_first_read).await).letters, messages[1..], "a message that was read is gone");

    ok(store.leave(caller).await);
    assert!(owners_calls().await.is_empty(), "a dead worker's calls are dropped");
    ok(store.leave(owner).await);
}

async fn gates(store: &dyn Store) {
    let name = unique("gate");
    assert_eq!(ok(store.gate(&name).await), None, "a gate is not there before it is written");
    let swap = async |version: u64, byte: u8| ok(store.swap_gate(&name, version, vec![0, 255, byte]).await);
    assert!(!swap(1, 1).await, "a gate that is not there has no version but 0");
    assert!(swap(0, 2).await, "a gate is created at the version 0");
    assert!(!swap(0, 3).await, "a gate is created only once");
    assert!(!swap(2, 4).await, "a gate is not swapped at a later version");
    assert!(swap(1, 5).await, "a gate is swapped at its current version");
    assert!(!swap(1, 6).await, "a gate is not swapped at an earlier version");
    assert_eq!(ok(store.gate(&name).await), Some(StoredGate::new(2, vec![0, 255, 5])));
}

async fn snapshots(store: &dyn Store) {
    let worker = ok(store.join().await);
    let root = ok(store.create_root(&unique("snapshots")).await);
    let stale = claim(store, root, worker).await;
    let lease = claim(store, root, worker).await;
    let head = Part::Head;
    let keys = Part::Keys(u32::MAX);
    let store_part = async |lease: Lease, part: Part, byte: u8| {
        let snapshot = vec![Stored { part, body: vec![0, 255, byte] }];
        ok(store.commit(vec![Write { snapshot, ..write(lease, 0) }]).await);
    };
    store_part(lease, head, 1).await;
    store_part(lease, keys, 2).await;
    store_part(lease, head, 3).await;
    store_part(stale, keys, 4).await;

    let mut found = ok(store.snapshot(root, vec![keys.number(), 1, head.number()]).await);
    found.sort_unstable();
    let expected = [(head.number(), vec![0, 255, 3]), (keys.number(), vec![0, 255, 2])];
    assert_eq!(found, expected, "each part is as the current lease last wrote it");
    assert!(ok(store.snapshot(AgentId::generate(), vec![head.number()]).await).is_empty(), "a part has one tree");

    ok(store.leave(worker).await);
    assert!(ok(store.remove(root, 0).await));
    assert!(ok(store.snapshot(root, vec![head.number()]).await).is_empty(), "a snapshot goes with its tree");
}

/// A tree that has run to its end.
struct FinishedFanOut {
    root: AgentId,
    inputs: Vec<String>,
    /// The children as the Runtime gave them, in spawn order.
    children: Vec<Child>,
}

/// Runs a real fan-out, and reads it back in every way.
async fn journals(store: &(impl Store + Clone)) {
    let fan_out = run_fan_out(store.clone()).await;
    let observer = Observer::new(store.clone());
    history_and_journals(&observer, &fan_out).await;
    status_rows(store, &observer, &fan_out).await;
    summaries(store, fan_out.root).await;
    search(store, fan_out.root, fan_out.children[7].id()).await;
    removal(store, &observer, &fan_out).await;
}

/// The inputs are awkward text, and long enough to fill many pages.
async fn run_fan_out(store: impl Store) -> FinishedFanOut {
    let agent = format!("echo-{}", AgentId::generate());
    let spec = AgentSpec::new(&agent, "Gives its input back unchanged");
    let echo = async |turn: Turn| Ok(turn.input().to_owned());
    let runtime = ok(Runtime::builder().store(store).agent(spec, echo).start().await);
    let session = ok(runtime.session(unique("journals")).await);
    let inputs: Vec<String> = (0..80).map(|n| format!("{n}\0\t\r\n'\"\\ é 🦀 {}", "x".repeat(n * n * 8))).collect();
    ok(session.spawn_all(inputs.iter().map(|input| Spawn::new(&agent, input).name(input))).await);
    let children = ok(session.wait(Wait::all().forever()).await);
    ok(runtime.shutdown().await);
    FinishedFanOut { root: session.id(), inputs, children }
}

async fn history_and_journals(observer: &Observer, fan_out: &FinishedFanOut) {
    let root = fan_out.root;
    let history = ok(observer.history(root).await);
    ok(check_history(&history));
    let stored = ok(observer.state(root).await).children(root);
    let live_endings = fan_out.children.iter().map(Child::ending);
    assert!(stored.iter().map(Child::ending).eq(live_endings), "history gives the state");
    assert!(stored.iter().filter_map(Child::output).eq(&fan_out.inputs), "text is stored whole");

    let first_child = fan_out.children[0].id();
    let last_child = fan_out.children[79].id();
    for (agent, after) in [(root, 0), (root, 100), (first_child, 0), (last_child, 1), (last_child, 1000)] {
        let after = Cursor::from(after);
        let expected = history.iter().filter(|record| record.number_in(agent) > Some(after));
        assert!(ok(observer.journal(agent, after).await).iter().eq(expected), "a journal is its part of the history");
    }
}

async fn status_rows(store: &dyn Store, observer: &Observer, fan_out: &FinishedFanOut) {
    let listed = ok(observer.list(fan_out.root).await);
    let live = fan_out.children.iter().map(|child| (child.id(), child.status()));
    assert!(listed.iter().map(|row| (row.id, row.status)).eq(live), "each row has its agent's latest status");

    let rows = ok(store.rows_from(fan_out.root, AgentId::LOWEST, usize::MAX).await);
    assert_eq!(rows.len(), fan_out.children.len() + 1, "each agent has one row");
    assert!(rows.is_sorted(), "rows are in the order of ids");
    let (from, _) = rows[10];
    assert_eq!(ok(store.rows_from(fan_out.root, from, 5).await), rows[10..15], "rows are read from any id on");
}

async fn summaries(store: &dyn Store, root: AgentId) {
    let summaries = ok(store.summaries(Some(root)).await);
    assert!(summaries.iter().map(|(id, _)| *id).eq([root]), "a tree's summary is kept");
    let (_, body) = &summaries[0];
    assert!(StoredSummary::decode(body).is_some(), "a summary is stored whole");
    assert!(ok(store.summaries(None).await).contains(&summaries[0]), "a tree's summary is among those of all");
}

async fn search(store: &dyn Store, root: AgentId, agent: AgentId) {
    let hex = hex_digits(agent);
    for digits in [&hex[..], &hex[..31], &hex[20..]] {
        assert!(ok(store.search(digits, 100).await).contains(&(root, agent)), "an id is found by either end");
    }
}

async fn removal(store: &dyn Store, observer: &Observer, fan_out: &FinishedFanOut) {
    let root = fan_out.root;
    let child = fan_out.children[0].id();
    let position = ok(observer.history(root).await).len() as u64;
    assert!(ok(store.remove(root, position).await), "a tree at rest is removed");
    ok(store.compact().await);
    assert!(ok(store.pages(root, 0, 1).await).is_empty(), "pages go with their tree");
    assert!(ok(store.rows_from(root, AgentId::LOWEST, 1).await).is_empty(), "rows go with their tree");
    assert!(ok(store.journal(root, child, 0, 1).await).is_empty(), "journals go with their tree");
    assert!(ok(store.search(&hex_digits(child), 1).await).is_empty(), "a removed agent is not found");
}

fn hex_digits(agent: AgentId) -> String {
    agent.to_string().replace('-', "")
}
