//! The turns of one tree that run in this process, and the Managers that supervise them.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use ractor::{ActorCell, ActorStatus};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{
    manager::{Desk, Job},
    ownership::backoff,
    slots::Slot,
    telemetry,
    tree::{Asker, Tree},
};
use crate::{
    AgentId, Child, Error, Limit, Message, Timestamp,
    id::RunId,
    lifecycle::command::{Command, Exit, Order},
};

#[derive(Default)]
pub(super) struct Crew {
    /// By parent, with the number of its turns. A root's own turn has no parent.
    desks: HashMap<Option<AgentId>, (Arc<Desk>, usize)>,
    /// From a turn's start until its exit is recorded.
    pub turns: BTreeMap<RunId, (Arc<LiveTurn>, Arc<Desk>)>,
    /// Killed actors that may still be stuck in blocking code.
    pub abandoned: Vec<(AgentId, ActorCell)>,
    /// The spans of suspended parents, under which their children's turns still belong.
    spans: HashMap<AgentId, Span>,
}

/// One start of a runner.
pub(crate) struct LiveTurn {
    pub order: Order,
    pub token: CancellationToken,
    pub span: Span,
    /// What an earlier attempt had taken after its first message, and this one has not yet been given.
    pub replay: Mutex<Vec<Message>>,
    pub(super) replay_endings: Mutex<VecDeque<Child>>,
    pub(super) seen: AtomicU64,
    pub(super) has_exited: AtomicBool,
    /// Its worker is leaving or has lost its lease, so whatever it says or returns no longer counts.
    pub(super) is_disowned: AtomicBool,
    started: Instant,
    /// Its share of the worker's capacity, and the number of its calls that are blocked.
    slot: Mutex<(Option<Slot>, usize)>,
}

impl LiveTurn {
    pub fn limit(&self, limit: Limit) -> u64 {
        self.order.limits.under(&self.order.profile.limits, limit)
    }

    pub fn touch(&self, now: Timestamp) {
        self.seen.fetch_max(now.as_millis(), SeqCst);
    }

    /// Lends the worker's slot until the guard is dropped.
    pub(super) fn lend<'a>(&'a self, tree: &'a Tree) -> impl Drop + 'a {
        struct Lent<'a>(&'a LiveTurn, &'a Tree);
        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                let mut slot = self.0.slot.lock();
                slot.1 -= 1;
                if slot.1 == 0 && !self.0.has_exited.load(SeqCst) {
                    slot.0 = Some(self.1.shared.slots.take());
                }
            }
        }
        let mut slot = self.slot.lock();
        *slot = (None, slot.1 + 1);
        Lent(self, tree)
    }
}

impl Tree {
    pub fn start_turn(self: &Arc<Self>, mut order: Order, slot: Option<Slot>) {
        let mut crew = self.crew.lock();
        let above = order.parent.and_then(|parent| crew.span_of(parent));
        let span = telemetry::turn_span(self.root, &order, above.as_ref());
        let turn = Arc::new(LiveTurn {
            token: CancellationToken::new(),
            span,
            replay: Mutex::new(order.input.iter().skip(1).cloned().collect()),
            replay_endings: Mutex::new(std::mem::take(&mut order.endings).into()),
            seen: AtomicU64::new(0),
            has_exited: AtomicBool::new(false),
            is_disowned: AtomicBool::new(false),
            started: Instant::now(),
            slot: Mutex::new((Some(slot.unwrap_or_else(|| self.shared.slots.take())), 0)),
            order,
        });
        // Only zero is waited for, so nobody needs waking.
        self.shared.live_turns.send_if_modified(|turns| {
            *turns += 1;
            false
        });
        self.assign(&mut crew, turn);
    }

    /// Gives the turn to its parent's Manager, which is started if there is none.
    fn assign(self: &Arc<Self>, crew: &mut Crew, turn: Arc<LiveTurn>) {
        let parent = turn.order.parent;
        if crew.desks.get(&parent).is_some_and(|(desk, _)| desk.is_closed()) {
            crew.desks.remove(&parent);
        }
        let (desk, turns) = crew.desks.entry(parent).or_insert_with(|| (Desk::open(self), 0));
        *turns += 1;
        let desk = desk.clone();
        desk.give(Job::Start(turn.clone()));
        crew.turns.insert(turn.order.run, (turn, desk));
    }

    /// Asks a turn to stop. Its Manager kills it if it outlasts its grace period.
    pub fn stop_turn(&self, run: RunId) {
        if let Some((turn, desk)) = self.crew.lock().turns.get(&run) {
            turn.token.cancel();
            desk.give(Job::Stop(turn.clone(), Duration::from_millis(turn.limit(Limit::GraceMs))));
        }
    }

    /// Stops every turn here without recording anything. Says whether there were any.
    pub fn disown_turns(&self, at_once: bool) -> bool {
        let crew = self.crew.lock();
        crew.turns.values().for_each(|(turn, _)| turn.is_disowned.store(true, SeqCst));
        for (turn, desk) in crew.turns.values() {
            turn.token.cancel();
            desk.give(Job::Stop(
                turn.clone(),
                Duration::from_millis(if at_once { 0 } else { turn.limit(Limit::GraceMs) }),
            ));
        }
        !crew.turns.is_empty()
    }

    /// Takes the first word of how a runner went, and ignores any later one.
    pub fn exit_turn(self: &Arc<Self>, turn: &Arc<LiveTurn>, exit: Exit) {
        if turn.has_exited.swap(true, SeqCst) {
            return;
        }
        telemetry::turn_exited(turn, &exit, turn.started.elapsed());
        let mut slot = turn.slot.lock().0.take();
        if turn.is_disowned.load(SeqCst) {
            return self.dismiss(turn);
        }
        self.keep_span(turn);
        if self.inner.lock().owned.is_some() {
            slot.take().into_iter().for_each(Slot::hand_over);
            let command = Command::Exit { run: turn.order.run, exit: exit.clone() };
            if self.submit(command, Some(Asker::Exiting(turn.clone(), exit.clone()))).is_ok() {
                return;
            }
        }
        self.report_and_dismiss(turn.clone(), exit, slot);
    }

    /// The slow way, for a tree that is another worker's or is being reloaded.
    pub fn report_and_dismiss(self: &Arc<Self>, turn: Arc<LiveTurn>, exit: Exit, slot: Option<Slot>) {
        let tree = self.clone();
        self.shared.background(async move {
            tree.clone().report(turn.order.run, exit, slot).await;
            tree.dismiss(&turn);
        });
    }

    /// A result is never dropped because the store is in trouble: it is offered until it is recorded.
    pub async fn report(self: Arc<Self>, run: RunId, exit: Exit, mut slot: Option<Slot>) {
        for pause in backoff() {
            match self.call_freeing(Command::Exit { run, exit: exit.clone() }, slot.take()).await {
                Err(Error::Store(error)) if error.kind() != crate::StoreErrorKind::NotFound => {
                    tokio::time::sleep(pause).await
                }
                _ => return,
            }
        }
    }

    pub fn dismiss(&self, turn: &LiveTurn) {
        let mut crew = self.crew.lock();
        if let Some((_, desk)) = crew.turns.remove(&turn.order.run) {
            crew.release_desk(turn.order.parent, &desk);
            self.shared.live_turns.send_if_modified(|turns| {
                *turns -= 1;
                *turns == 0
            });
        }
    }

    /// A Manager is gone. The turns that it had started went with it; the others go to its successor.
    pub fn replace_manager(self: &Arc<Self>, dead: &Arc<Desk>) {
        let unstarted = dead.close();
        let is_supervised = self.shared.actor.get().is_some_and(|actor| actor.get_status() <= ActorStatus::Running);
        let mut crew = self.crew.lock();
        let theirs = crew.turns.values().filter(|(_, desk)| Arc::ptr_eq(desk, dead));
        let (waiting, lost): (Vec<Arc<LiveTurn>>, Vec<_>) = theirs
            .map(|(turn, _)| turn.clone())
            .partition(|turn| is_supervised && unstarted.contains(&turn.order.run) && !turn.token.is_cancelled());
        waiting.into_iter().for_each(|turn| self.assign(&mut crew, turn));
        drop(crew);
        for turn in lost {
            self.exit_turn(&turn, Exit::Lost);
            turn.token.cancel();
        }
    }

    pub fn abandon(&self, agent: AgentId, actor: ActorCell) {
        let mut crew = self.crew.lock();
        crew.abandoned.retain(|(_, actor)| actor.get_status() != ActorStatus::Stopped);
        crew.abandoned.push((agent, actor));
    }

    /// Keeps the span of a turn that is about to be suspended.
    fn keep_span(&self, turn: &LiveTurn) {
        if turn.span.is_disabled() {
            return;
        }
        let inner = self.inner.lock();
        let state = inner.owned.as_ref().map(|owned| &owned.state);
        if state
            .is_some_and(|state| state.running(turn.order.run).is_some_and(|agent| state[agent].working_children() > 0))
        {
            self.crew.lock().spans.insert(turn.order.run.agent, turn.span.clone());
        }
    }

    pub fn close_spans(&self, ended: &[AgentId]) {
        for agent in ended {
            self.crew.lock().spans.remove(agent);
        }
    }
}

impl Crew {
    fn span_of(&self, agent: AgentId) -> Option<Span> {
        let runs = RunId { agent, start: 0 }..=RunId { agent, start: u64::MAX };
        self.turns.range(runs).next_back().map(|(_, (turn, _))| &turn.span).or(self.spans.get(&agent)).cloned()
    }

    /// A Manager with nothing to do stops.
    fn release_desk(&mut self, parent: Option<AgentId>, desk: &Arc<Desk>) {
        if let Some((current, turns)) = self.desks.get_mut(&parent).filter(|(current, _)| Arc::ptr_eq(current, desk)) {
            *turns -= 1;
            if *turns == 0 {
                current.stop();
                self.desks.remove(&parent);
            }
        }
    }
}
