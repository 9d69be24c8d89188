//! What must hold once a run has come to rest.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::sleep;

use super::World;
use crate::{
    AgentId, Runtime, Session,
    lifecycle::{Event, Record, reconstruct},
    testing::check_history,
};

/// `host_read_all` says that the host has emptied the root's inbox, and was never killed inside a `recv`.
pub async fn audit(world: &World, runtime: Runtime, session: Session, host_read_all: bool) -> Vec<String> {
    sleep(Duration::from_secs(10)).await;
    let root = session.id();
    let observer = session.observer();
    let history = observer.history(root).await.unwrap();
    check_history(&history).unwrap();
    let state = reconstruct(&history).unwrap();
    assert!(state.is_at_rest() && !state.has_runs(), "work is left");
    assert_eq!(session.list().await.unwrap(), state.children(root), "the live state is not the history's");
    let from_snapshot = observer.lean_children(root).await.unwrap();
    assert_eq!(from_snapshot, session.lean().list().await.unwrap(), "the snapshot and its tail are not the live state");
    for row in observer.tree_status(root).await.unwrap().agents() {
        assert_eq!(row.status, state.agent(row.id).unwrap().status(), "a status row is stale");
    }
    let live = session.diagnostics().await.unwrap();
    assert_eq!((live.waiters, live.slots.running, live.slots.tree_running), (0, 0, 0), "a waiter or a slot is left");
    assert_eq!(runtime.held_slots_and_guards(), 0, "a call or a share of the capacity is left");
    assert_eq!((runtime.actor().get_children().len(), world.observed.lock().runners), (0, 0), "an actor is left");
    compare_with_what_was_seen(world, &history, host_read_all);

    let _ = runtime.shutdown().await;
    drop((runtime, session));
    sleep(Duration::from_secs(10)).await;
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0, "a task is left");
    let line = |record: &Record| {
        let since = record.at().since(history[0].at());
        format!("{since:?} {:?} {}", state.find(record.agent()).unwrap(), record.event().name())
    };
    let lines = history.iter().map(line).collect();
    world.observed.lock().history = history;
    lines
}

fn compare_with_what_was_seen(world: &World, history: &[Record], host_read_all: bool) {
    let observed = world.observed.lock();
    let root = history[0].agent();
    let mut texts: BTreeMap<&str, usize> = BTreeMap::new();
    let mut spawned: Vec<AgentId> = Vec::new();
    let mut received: Vec<u64> = Vec::new();
    let mut unread: Vec<u64> = Vec::new();
    for record in history {
        match record.event() {
            Event::Spawned { .. } => spawned.push(record.agent()),
            Event::Sent { text, .. } | Event::Received { text, .. } => *texts.entry(text).or_default() += 1,
            Event::Delivered { messages, receipt, .. } if record.agent() == root => {
                if receipt.is_some() {
                    received.extend(messages);
                }
                unread.retain(|ending| !messages.contains(ending));
            }
            event if event.ending().is_some() && record.parent() == Some(root) => unread.push(record.position()),
            _ => {}
        }
    }
    assert!(
        observed.spawned.iter().chain(observed.ran.keys()).all(|id| *id == root || spawned.contains(id)),
        "a child was lost"
    );
    assert!(observed.sent.iter().all(|text| texts.contains_key(&**text)), "an accepted message was lost");
    assert!(texts.values().all(|&count| count == 1), "a message was sent twice");
    if host_read_all {
        let (waited, received) = received.split_at_checked(observed.waited.len()).expect("an ending was given twice");
        for (ending, shown) in waited.iter().zip(&observed.waited) {
            let ended = history.iter().find(|record| record.position() == *ending).unwrap().agent();
            assert!(shown.contains(&ended), "a wait did not show the ending that it took");
        }
        assert_eq!(observed.received, received, "the host did not get each delivery once");
        assert!(unread.is_empty(), "an ending never reached the host");
    }
    for agent in observed.ran.values() {
        let parent = agent.parent.and_then(|parent| observed.ran.get(&parent));
        assert!(
            parent.is_none_or(|parent| agent.tools.is_subset(&parent.tools)),
            "an agent held a tool that its parent lacks"
        );
    }
}
