//! The Manager, which supervises one parent's running children, and the actor that is one turn.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use ractor::{ActorCell, ActorId, ActorProcessingErr, ActorRef, ActorRuntime, ActorStatus, SupervisionEvent};
use tokio::time::Instant;
use tracing::Instrument;

use super::{LiveTurn, Session, tree::Tree};
use crate::{StopReason, Turn, id::RunId, lifecycle::command::Exit};

pub(super) enum Job {
    Start(Arc<LiveTurn>),
    /// Kill it if it is still there after this long.
    Stop(Arc<LiveTurn>, Duration),
}

/// Where jobs are left for a Manager.
///
/// The actor's own message is only a bell. That lets its successor take over what a dead Manager had not begun, and
/// needs no message type that would have to change with ractor's `cluster` feature.
pub(super) struct Desk {
    actor: OnceLock<ActorRef<()>>,
    /// `None` once the Manager is gone.
    jobs: Mutex<Option<Vec<Job>>>,
}

impl Desk {
    pub fn open(tree: &Arc<Tree>) -> Arc<Self> {
        let desk = Arc::new(Self { actor: OnceLock::new(), jobs: Mutex::new(Some(Vec::new())) });
        // If it cannot start it is dropped, and that deals with its jobs.
        let manager = Manager { tree: tree.clone(), desk: desk.clone() };
        if let Some(runtime) = tree.shared.actor.get()
            && let Ok((actor, _)) = ActorRuntime::spawn_linked_instant(None, manager, (), runtime.clone())
        {
            desk.actor.get_or_init(|| actor);
        }
        desk
    }

    pub fn give(&self, job: Job) {
        let mut jobs = self.jobs.lock();
        let Some(jobs) = jobs.as_mut() else { return };
        jobs.push(job);
        if let (1, Some(actor)) = (jobs.len(), self.actor.get()) {
            let _ = actor.send_message(());
        }
    }

    pub fn is_closed(&self) -> bool {
        self.jobs.lock().is_none() || self.actor.get().is_none_or(|actor| actor.get_status() > ActorStatus::Running)
    }

    /// Takes no more jobs, and gives the turns that were never started.
    pub fn close(&self) -> Vec<RunId> {
        let jobs = self.jobs.lock().take().into_iter().flatten();
        jobs.filter_map(|job| if let Job::Start(turn) = job { Some(turn.order.run) } else { None }).collect()
    }

    pub fn stop(&self) {
        self.actor.get().inspect(|actor| actor.stop(None));
    }
}

struct Manager {
    tree: Arc<Tree>,
    desk: Arc<Desk>,
}

#[derive(Default)]
struct Supervised {
    turns: HashMap<ActorId, Arc<LiveTurn>>,
    actors: HashMap<RunId, ActorCell>,
    /// The turns that were asked to stop, by when their grace is over.
    stopping: BTreeMap<(Instant, RunId), Arc<LiveTurn>>,
}

/// Longer than any real grace period, and short enough to add to an `Instant`.
const LONGEST_GRACE: Duration = Duration::from_secs(86_400 * 365);

#[ractor::actor(message = (), state = Supervised)]
impl Manager {
    async fn pre_start(&self, _myself: ActorRef<()>, _arguments: ()) -> Result<Supervised, ActorProcessingErr> {
        Ok(Supervised::default())
    }

    async fn handle(&self, myself: ActorRef<()>, _bell: (), state: &mut Supervised) -> Result<(), ActorProcessingErr> {
        let jobs = self.desk.jobs.lock().as_mut().map(std::mem::take).unwrap_or_default();
        for job in jobs {
            match job {
                Job::Start(turn) => self.start(&myself, turn, state).await,
                Job::Stop(turn, grace) => {
                    let grace = grace.min(LONGEST_GRACE);
                    state.stopping.insert((Instant::now() + grace, turn.order.run), turn);
                    myself.send_after(grace, || ());
                }
            }
        }
        while let Some(due) = state.stopping.first_entry().filter(|first| first.key().0 <= Instant::now()) {
            self.kill(&due.remove(), state);
        }
        Ok(())
    }

    /// A turn that returns reports that itself. This is the path for every other way to go, and never stops the Manager.
    async fn handle_supervisor_evt(
        &self,
        _myself: ActorRef<()>,
        event: SupervisionEvent,
        state: &mut Supervised,
    ) -> Result<(), ActorProcessingErr> {
        let (actor, exit) = match event {
            SupervisionEvent::ActorTerminated(actor, ..) => (actor, Exit::Lost),
            SupervisionEvent::ActorFailed(actor, panic) => {
                let error = format!("the runner panicked: {panic}").into();
                (actor, Exit::Failed { error, reason: StopReason::Panic, transient: false, partial: None })
            }
            _ => return Ok(()),
        };
        if let Some(turn) = state.turns.remove(&actor.get_id()) {
            state.actors.remove(&turn.order.run);
            self.tree.exit_turn(&turn, exit);
            // Tasks that the turn left behind can stop too.
            turn.token.cancel();
        }
        Ok(())
    }
}

impl Manager {
    async fn start(&self, myself: &ActorRef<()>, turn: Arc<LiveTurn>, state: &mut Supervised) {
        let actor = TurnActor { tree: self.tree.clone(), turn: turn.clone() };
        match ActorRuntime::spawn_linked(None, actor, (), myself.get_cell()).await {
            Ok((actor, _)) => {
                state.actors.insert(turn.order.run, actor.get_cell());
                state.turns.insert(actor.get_id(), turn);
            }
            Err(_) => self.tree.exit_turn(&turn, Exit::Lost),
        }
    }

    /// A kill cannot interrupt blocking code, so the exit is recorded without waiting for the actor.
    fn kill(&self, turn: &Arc<LiveTurn>, state: &mut Supervised) {
        if let Some(actor) = state.actors.remove(&turn.order.run) {
            self.tree.exit_turn(turn, Exit::Killed);
            actor.kill();
            self.tree.abandon(turn.order.run.agent, actor);
        }
    }
}

/// However a Manager goes, this runs. It may run under the crew's lock, hence the task.
impl Drop for Manager {
    fn drop(&mut self) {
        let (tree, desk) = (self.tree.clone(), self.desk.clone());
        self.tree.shared.background(async move { tree.replace_manager(&desk) });
    }
}

struct TurnActor {
    tree: Arc<Tree>,
    turn: Arc<LiveTurn>,
}

#[ractor::actor(message = ())]
impl TurnActor {
    /// The turn is the actor's whole life. Here, unlike in `pre_start`, a panic reaches the Manager.
    async fn post_start(&self, myself: ActorRef<()>, _state: &mut ()) -> Result<(), ActorProcessingErr> {
        let runner = self.tree.shared.registry.runner(&self.turn.order.profile.runner);
        let turn = Turn::new(self.turn.clone(), Session::in_turn(self.tree.clone(), self.turn.clone()));
        // A turn that was stopped before it began never enters its runner.
        let exit = match runner.zip(turn).filter(|_| !self.turn.token.is_cancelled()) {
            Some((runner, turn)) => match runner.run(turn).instrument(self.turn.span.clone()).await {
                Ok(output) => Exit::Returned(output.into()),
                Err(error) => error.into_exit(),
            },
            None => Exit::Lost,
        };
        self.tree.exit_turn(&self.turn, exit);
        myself.stop(None);
        Ok(())
    }
}
