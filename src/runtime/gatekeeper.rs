//! The task that gets permits for this Runtime's turns. One write to a gate serves all who wait there.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

use super::context::Context;
use crate::{
    AgentId, Permit, Result, Text, Timestamp, WorkerId,
    gate::{Claim, GateMessage, Want},
    ownership::{Input, backoff::Backoff},
    session::doubting,
    store::gates,
};

/// How often a gate is read while anybody here waits at it.
const POLL: Duration = Duration::from_millis(25);
/// How often, meanwhile, the other workers that it names are checked for life.
const CHECK_WORKERS: Duration = Duration::from_millis(500);

/// This Runtime's side of one gate.
#[derive(Default)]
struct Side {
    /// The `Permit`s that exist.
    held: u32,
    lines: BTreeMap<(AgentId, i16), Line>,
    paused_until: Timestamp,
    next_order: u64,
    /// When to go to the store next. `None` if it has all that we have to say.
    due: Option<Instant>,
    workers_checked: Option<Instant>,
    backoff: Option<Backoff>,
}

/// The waiters of one tree and priority, oldest first.
struct Line {
    waiters: VecDeque<oneshot::Sender<Result<Permit>>>,
    since: Timestamp,
    order: u64,
}

pub(super) async fn run(context: Arc<Context>, mut inbox: mpsc::UnboundedReceiver<GateMessage>) {
    let (mut sides, mut messages) = (BTreeMap::<Text, Side>::new(), Vec::new());
    loop {
        let due = sides.values().filter_map(|side| side.due).min();
        tokio::select! {
            biased;
            _ = inbox.recv_many(&mut messages, usize::MAX) => {}
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
        }
        for message in messages.drain(..) {
            let (GateMessage::Enter { gate, .. } | GateMessage::Leave { gate } | GateMessage::Pause { gate, .. }) =
                &message;
            sides.entry(gate.clone()).or_default().receive(message, context.store().now());
        }
        for (name, side) in sides.iter_mut().filter(|(_, side)| side.due.is_some_and(|due| due <= Instant::now())) {
            side.visit_store(name, &context).await;
        }
        sides.retain(|_, side| side.due.is_some() || side.held > 0);
    }
}

impl Side {
    fn receive(&mut self, message: GateMessage, now: Timestamp) {
        match message {
            GateMessage::Enter { tree, priority, reply, .. } => {
                let line = Line { waiters: VecDeque::new(), since: now, order: self.next_order };
                self.lines.entry((tree, priority)).or_insert(line).waiters.push_back(reply);
                self.next_order += 1;
            }
            GateMessage::Leave { .. } => self.held = self.held.saturating_sub(1),
            GateMessage::Pause { ms, .. } => self.paused_until = self.paused_until.max(now.plus(ms)),
        }
        if self.backoff.is_none() {
            self.due = Some(Instant::now());
        }
    }

    async fn visit_store(&mut self, name: &Text, context: &Context) {
        self.lines.values_mut().for_each(|line| line.waiters.retain(|waiter| !waiter.is_closed()));
        self.lines.retain(|_, line| !line.waiters.is_empty());
        let doubt = || context.living_trees().iter().for_each(|tree| tree.input(Input::StoreInDoubt));
        let pause = match doubting(self.update_ledger(name, context), doubt).await {
            Ok(pause) => pause,
            Err(error) if error.is_outage() => {
                self.due = Some(Instant::now() + self.backoff.get_or_insert_default().next_pause());
                return;
            }
            Err(error) => {
                for waiter in std::mem::take(&mut self.lines).into_values().flat_map(|line| line.waiters) {
                    let _ = waiter.send(Err(error.clone()));
                }
                None
            }
        };
        (self.due, self.backoff) = (pause.map(|pause| Instant::now() + pause), None);
    }

    /// Gives the pause before the next visit, if one is needed.
    async fn update_ledger(&mut self, name: &Text, context: &Context) -> Result<Option<Duration>> {
        let (store, worker) = (context.store(), context.worker());
        let (stored, version) = gates::read(store, name).await?;
        let (mut ledger, others) = (stored.clone(), stored.others(worker));
        let is_check_due = self.workers_checked.is_none_or(|at| at.elapsed() >= CHECK_WORKERS);
        if is_check_due && !self.lines.is_empty() && !others.is_empty() {
            for dead in store.dead(others).await? {
                ledger.close_account(dead, store.now());
            }
            self.workers_checked = Some(Instant::now());
        }

        let granted = ledger.enter(self.claim(worker), store.now());
        if ledger != stored && !gates::swap(store, name, version, &ledger).await? {
            return Ok(Some(Duration::ZERO));
        }
        // Others give a dead worker's permits away.
        context.check_lease(worker)?;
        let has_granted = !granted.is_empty();
        for want in granted {
            let Some(line) = self.lines.get_mut(&(want.tree, want.priority)) else { continue };
            (line.since, line.order, self.next_order) = (want.since, want.order, want.order + 1);
            self.held += 1;
            // If the waiter has gone, so does the permit, and it says so.
            let permit = Permit::new(name.clone(), context.common.gatekeeper.clone());
            if let Some(waiter) = line.waiters.pop_front() {
                let _ = waiter.send(Ok(permit));
            }
        }
        Ok(ledger.expects_word_from(worker).then_some(if has_granted { Duration::ZERO } else { POLL }))
    }

    fn claim(&self, worker: WorkerId) -> Claim {
        let want = |(&(tree, priority), line): (&(AgentId, i16), &Line)| Want {
            tree,
            priority,
            count: line.waiters.len() as u32,
            since: line.since,
            order: line.order,
        };
        let wants = self.lines.iter().map(want).collect();
        Claim { worker, held: self.held, wants, paused_until: self.paused_until, next_order: self.next_order }
    }
}
