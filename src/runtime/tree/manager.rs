//! The Manager, which supervises one parent's running children in this process.
//!
//! It holds nothing that its tree lacks, so it stops when it is idle and can die at any time.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use ractor::{ActorCell, ActorId, ActorProcessingErr, ActorRef, ActorRuntime, SupervisionEvent};

use super::turn_actor::TurnActor;
use crate::{
    StopReason, TurnError,
    id::RunId,
    lifecycle::Exit,
    runtime::shared::Context,
    session::{LiveTurn, TreeHandle, TreeMessage},
};

/// Longer than any real grace period, and short enough to add to an `Instant`.
const LONGEST_GRACE: Duration = Duration::from_secs(86_400 * 365);

pub(super) enum ManagerMessage {
    Start(Arc<LiveTurn>),
    /// The turn's token has fired. Kill the turn if it is still there after `grace`.
    Stop {
        run: RunId,
        grace: Duration,
    },
    Kill(RunId),
    /// This is never sent. It exists only for `BytesConvertable::from_bytes` below to return.
    #[allow(dead_code, reason = "only made under ractor's `cluster` feature")]
    FromAnotherNode,
}

// A host may turn on ractor's `cluster` feature, under which only a `BytesConvertable` type is a message. Without the
// feature that trait does not exist. So the name below is ractor's trait if it has one, and otherwise this stand-in.
#[allow(dead_code, reason = "a stand-in")]
trait BytesConvertable {
    fn into_bytes(self) -> Vec<u8>;
    fn from_bytes(bytes: Vec<u8>) -> Self;
}

const _: () = {
    #[allow(unused_imports, reason = "it has the trait only under `cluster`")]
    use ractor::*;

    impl BytesConvertable for ManagerMessage {
        fn into_bytes(self) -> Vec<u8> {
            Vec::new()
        }

        fn from_bytes(_: Vec<u8>) -> Self {
            Self::FromAnotherNode
        }
    }
};

pub(super) struct Manager {
    pub id: u64,
    pub tree: TreeHandle,
    pub context: Arc<Context>,
}

#[derive(Default)]
pub(super) struct ManagerState {
    turns: HashMap<ActorId, Arc<LiveTurn>>,
    /// The actors of those turns that have not been killed.
    actors: HashMap<RunId, ActorCell>,
}

#[ractor::actor(message = ManagerMessage, state = ManagerState)]
impl Manager {
    async fn pre_start(
        &self,
        _myself: ActorRef<ManagerMessage>,
        _arguments: (),
    ) -> Result<ManagerState, ActorProcessingErr> {
        Ok(ManagerState::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<ManagerMessage>,
        message: ManagerMessage,
        state: &mut ManagerState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ManagerMessage::Start(turn) => self.start(myself.get_cell(), turn, state).await,
            ManagerMessage::Stop { run, grace: Duration::ZERO } | ManagerMessage::Kill(run) => self.kill(run, state),
            ManagerMessage::Stop { run, grace } => {
                myself.send_after(grace.min(LONGEST_GRACE), move || ManagerMessage::Kill(run));
            }
            ManagerMessage::FromAnotherNode => {}
        }
        Ok(())
    }

    /// Reports a turn that panicked or was killed. A turn that returns reports that itself. No event stops the Manager.
    async fn handle_supervisor_evt(
        &self,
        _myself: ActorRef<ManagerMessage>,
        event: SupervisionEvent,
        state: &mut ManagerState,
    ) -> Result<(), ActorProcessingErr> {
        let (actor, exit) = match event {
            SupervisionEvent::ActorTerminated(actor, ..) => (actor, Exit::Lost),
            SupervisionEvent::ActorFailed(actor, panic) => {
                let error = format!("the runner panicked: {panic}");
                (actor, TurnError::new(error).with_reason(StopReason::Panic).into_exit())
            }
            _ => return Ok(()),
        };
        if let Some(turn) = state.turns.remove(&actor.get_id()) {
            state.actors.remove(&turn.request.run);
            turn.exit(&self.tree, exit);
            // Tasks that the turn left behind can stop too.
            turn.cancellation.cancel();
        }
        Ok(())
    }
}

impl Manager {
    async fn start(&self, myself: ActorCell, turn: Arc<LiveTurn>, state: &mut ManagerState) {
        turn.begin();
        let runner = self.context.runners.get(&turn.request.profile.runner).cloned();
        let actor = TurnActor { tree: self.tree.clone(), turn: turn.clone(), runner };
        match ActorRuntime::spawn_linked(None, actor, (), myself).await {
            Ok((actor, _)) => {
                state.actors.insert(turn.request.run, actor.get_cell());
                state.turns.insert(actor.get_id(), turn);
            }
            Err(_) => turn.exit(&self.tree, Exit::Lost),
        }
    }

    /// A kill cannot interrupt blocking code, so the exit is reported without waiting for the actor.
    fn kill(&self, run: RunId, state: &mut ManagerState) {
        let Some(actor) = state.actors.remove(&run) else { return };
        self.tree.send(TreeMessage::TurnKilled { agent: run.agent, actor: actor.clone() });
        if let Some(turn) = state.turns.get(&actor.get_id()) {
            turn.exit(&self.tree, Exit::Killed);
        }
        actor.kill();
    }
}

/// The tree hears of the Manager's end however that comes, even if the Manager never started.
impl Drop for Manager {
    fn drop(&mut self) {
        self.tree.send(TreeMessage::ManagerGone { manager: self.id });
    }
}
