//! The actor that is one turn.

use std::sync::Arc;

use ractor::{ActorProcessingErr, ActorRef};
use tracing::Instrument;

use crate::{
    Activity, Runner, Turn,
    lifecycle::{Caller, Command, Exit, Verb},
    session::{LiveTurn, TreeHandle},
};

pub(super) struct TurnActor {
    pub tree: TreeHandle,
    pub turn: Arc<LiveTurn>,
    pub runner: Option<Arc<dyn Runner>>,
}

#[ractor::actor(message = ())]
impl TurnActor {
    /// The turn is the actor's whole life. Here, unlike in `pre_start`, a panic reaches the Manager.
    async fn post_start(&self, myself: ActorRef<()>, _state: &mut ()) -> Result<(), ActorProcessingErr> {
        self.turn.exit(&self.tree, self.run().await);
        myself.stop(None);
        Ok(())
    }
}

/// However the runner goes, its workspace is free only once its future, and so its processes, have gone.
struct LetGoOnDrop<'a>(&'a LiveTurn);

impl Drop for LetGoOnDrop<'_> {
    fn drop(&mut self) {
        self.0.hold.let_go();
    }
}

impl TurnActor {
    /// Gives the exit if the runner is not to start.
    async fn enter_workspace(&self, turn: &Turn) -> Option<Exit> {
        let unsaved_output = turn.unsaved_output();
        let entered = turn.enter_workspace().await;
        if self.turn.cancellation.is_cancelled() {
            return Some(Exit::Lost);
        }
        if let Err(error) = entered {
            return Some(error.into_exit());
        }
        let output = unsaved_output?;
        match turn.try_saving().await {
            Ok(true) => Some(Exit::Returned(output)),
            Ok(false) => None,
            Err(error) => Some(error.into_exit()),
        }
    }

    async fn run(&self) -> Exit {
        let (Some(runner), Some(turn)) = (&self.runner, Turn::new(self.tree.clone(), self.turn.clone())) else {
            return Exit::Lost;
        };
        // A turn that was stopped before it began never enters its runner.
        if self.turn.cancellation.is_cancelled() {
            return Exit::Lost;
        }
        let _in_workspace = LetGoOnDrop(&self.turn);
        // Boxed, since most turns have no workspace and should not carry its room.
        if self.turn.request.workspace_context.is_some()
            && let Some(exit) = Box::pin(self.enter_workspace(&turn)).await
        {
            return exit;
        }

        let secrets = || self.turn.secrets(&self.tree);
        let record = |pieces: Vec<Activity>| Command::Act(Caller::Turn(self.turn.request.run), Verb::Emit(pieces));
        let exit = tokio::select! {
            biased;
            result = runner.run(turn).instrument(self.turn.span.clone()) => match result {
                Ok(output) => Exit::Returned(output.into()),
                Err(error) => error.into_exit(),
            },
            parked = self.turn.parking.ready() => parked,
            never = self.turn.unrecorded.record_with(secrets, |pieces| self.tree.call(record(pieces))) => match never {},
        };
        // It is just ahead of the exit in the tree's mailbox, so the two share a commit.
        if let Some(pieces) = self.turn.unrecorded.take_rest(secrets) {
            self.tree.cast(record(pieces));
        }
        exit
    }
}
