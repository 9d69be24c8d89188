//! Group commit: one task takes what every tree has decided, writes it in one transaction, and only then lets the
//! effects happen. Whatever is decided meanwhile forms the next group, so batching needs no delay.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    courier::{Forwarded, Notice},
    lease,
    shared::Shared,
    slots::Slot,
    telemetry::Tally,
    tree::{Asker, Batch, Owned, Tree},
};
use crate::{
    AgentId, Error, Result, StoreError, StoreErrorKind, Timestamp,
    lifecycle::{
        TreeState,
        command::{Decision, Effect},
    },
    store::{Demand, Write, row::Row},
};

#[derive(Default)]
pub(super) struct Committer {
    waiting: Mutex<Vec<Arc<Tree>>>,
    bell: Notify,
}

impl Committer {
    pub fn enqueue(&self, tree: &Arc<Tree>) {
        self.waiting.lock().push(tree.clone());
        self.bell.notify_one();
    }

    pub fn take(&self) -> Vec<Arc<Tree>> {
        std::mem::take(&mut self.waiting.lock())
    }
}

/// One tree's batch while its commit is in flight.
struct Flight {
    tree: Arc<Tree>,
    epoch: u64,
    position: u64,
    wrote: bool,
    effects: Vec<Effect>,
    slots: Vec<Slot>,
    ended: Vec<AgentId>,
    /// Kept until the store has deleted them, so that no poll brings them again.
    _answered: Vec<Forwarded>,
}

pub(super) async fn run(shared: Arc<Shared>) {
    let mut durable: Vec<Flight> = Vec::new();
    loop {
        if durable.is_empty() {
            shared.committer.bell.notified().await;
        }
        let mut writes = Vec::new();
        let flights: Vec<Flight> =
            shared.committer.take().into_iter().filter_map(|tree| take_off(tree, &mut writes)).collect();
        // The store is the bottleneck, so it gets the next group before the last one's effects are carried out.
        let effects = async { durable.drain(..).for_each(|flight| land(flight, Ok(()))) };
        let (refused, ()) = tokio::join!(biased; commit(&shared, writes), effects);
        for flight in flights {
            match &refused {
                Err(error) if flight.wrote => land(flight, Err(error.clone())),
                Ok(roots) if roots.contains(&flight.tree.root) => land(flight, Err(lease::lost())),
                _ => durable.push(flight),
            }
        }
    }
}

async fn commit(shared: &Shared, writes: Vec<Write>) -> Result<Vec<AgentId>> {
    if writes.is_empty() {
        return Ok(Vec::new());
    }
    let (tally, started) = (Tally::of(writes.iter().flat_map(Write::records)), Instant::now());
    // A store that panics must not take the only committer with it.
    let committed = AssertUnwindSafe(shared.store.commit(writes)).catch_unwind().await;
    let committed = committed.unwrap_or_else(|_| Err(StoreError::new(StoreErrorKind::Other, "it panicked")));
    tally.publish(committed.as_ref().is_ok_and(Vec::is_empty), started.elapsed());
    committed.map_err(Error::from)
}

fn take_off(tree: Arc<Tree>, writes: &mut Vec<Write>) -> Option<Flight> {
    let mut inner = tree.inner.lock();
    let owned = inner.owned.as_deref_mut().filter(|owned| owned.open.since.is_some())?;
    let Batch { decision: Decision { records, mut changed, effects }, slots, since } = std::mem::take(&mut owned.open);
    owned.in_flight.extend(since);
    changed.sort_unstable();
    changed.dedup();
    let state = &owned.state;
    let ended =
        changed.iter().map(|&agent| &state[agent]).filter(|agent| !agent.is_working() && !agent.children().is_empty());
    let ended = ended.map(|agent| agent.id).collect();
    let rows = changed.into_iter().map(|agent| Row::of(state, agent)).collect();
    let mut write =
        Write { lease: owned.lease, demand: demand(state), answered: Vec::new(), letters: Vec::new(), records, rows };
    let (effects, answered) = post_remote(owned, effects, &mut write);
    let wrote = !(write.records.is_empty() && write.letters.is_empty());
    writes.extend(wrote.then_some(write));
    let (epoch, position) = (owned.epoch, owned.state.position);
    drop(inner);
    Some(Flight { tree, epoch, position, wrote, effects, slots, ended, _answered: answered })
}

fn demand(state: &TreeState) -> Demand {
    Demand {
        position: state.position,
        updated: state.at,
        at_rest: state.working == 0,
        // A tree with a runner anywhere needs an owner at all times.
        wake_at: if state.runs.is_empty() { state.next_timer() } else { Some(Timestamp::default()) },
        wanted: state.wanted(),
    }
}

/// Turns the effects that are for other workers into letters of the same transaction, and gives back the rest.
fn post_remote(owned: &mut Owned, effects: Vec<Effect>, write: &mut Write) -> (Vec<Effect>, Vec<Forwarded>) {
    let (mut local, mut answered) = (Vec::with_capacity(effects.len()), Vec::new());
    for effect in effects {
        let (worker, notice) = match effect {
            Effect::Start(worker, order) if worker != owned.lease.worker => (worker, Notice::Start(order)),
            Effect::Stop(worker, run) if worker != owned.lease.worker => (worker, Notice::Stop(run)),
            Effect::Answer(call, answer) if matches!(owned.callers.get(&call), Some(Asker::Remote(_))) => {
                let Some(Asker::Remote(call)) = owned.callers.remove(&call) else { continue };
                write.answered.push(call.letter);
                let letter = (call.from, Notice::Answer(call.token, answer));
                answered.push(call);
                letter
            }
            other => {
                local.push(other);
                continue;
            }
        };
        write.letters.push((worker, notice.encode()));
    }
    (local, answered)
}

fn land(flight: Flight, result: Result<()>) {
    let tree = flight.tree;
    let mut inner = tree.inner.lock();
    match (inner.owned_in(flight.epoch), result) {
        (Some(owned), Ok(())) => {
            owned.in_flight.pop_front();
            owned.durable = flight.position;
            owned.setback.take_if(|_| flight.wrote);
            tree.carry_out(owned, flight.effects, flight.slots);
            tree.close_spans(&flight.ended);
        }
        (Some(_), Err(error)) => {
            Tree::doubt(&mut inner, flight.effects);
            tree.lose(&mut inner, error);
        }
        (None, _) => Tree::doubt(&mut inner, flight.effects),
    }
}
