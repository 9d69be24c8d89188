//! The actor that runs one turn's runner.

use std::sync::Arc;

use futures_util::future::join_all;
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

/// Frees the turn's workspace. However the runner ends, that must wait until its future and its processes have gone.
struct FreeWorkspaceOnDrop<'a>(&'a LiveTurn);

impl Drop for FreeWorkspaceOnDrop<'_> {
    fn drop(&mut self) {
        self.0.workspace_lock.let_go();
    }
}

struct EndOfRun {
    exit: Exit,
    /// What the tree must be told before the exit.
    last_calls: Vec<Verb>,
}

impl TurnActor {
    /// Prepares the turn's workspace. Gives the run's exit if the runner is not to start.
    async fn enter_workspace(&self, turn: &Turn) -> Option<Exit> {
        let unsaved_output = turn.unsaved_output();
        let entered = turn.enter_workspace().await;
        if self.turn.cancellation.is_cancelled() {
            return Some(Exit::Lost);
        }
        if let Err(error) = entered {
            return Some(error.into_exit());
        }
        // An earlier run returned this output, and only its save failed. If the save works now, no runner is needed.
        let output = unsaved_output?;
        match turn.try_saving().await {
            Ok(true) => Some(self.checked(Exit::Returned(output)).await),
            Ok(false) => None,
            Err(error) => Some(error.into_exit()),
        }
    }

    /// Runs the agent's check if its runner has returned, and gives the run's exit.
    async fn checked(&self, exit: Exit) -> Exit {
        let Exit::Returned(output) = &exit else { return exit };
        let Some(turn) = Turn::new(self.tree.clone(), self.turn.clone()) else { return exit };
        if turn.spec().get_check().is_none() || self.turn.cancellation.is_cancelled() {
            return exit;
        }
        match Box::pin(turn.check_before_returning()).await {
            Ok(()) => exit,
            Err(error) => error.partial_output(output).into_exit(),
        }
    }

    /// This completes while the runner still exists, so the waits that go with the runner do not count as dropped.
    async fn until_parked(&self) -> EndOfRun {
        let mut exit = self.turn.parking.ready().await;
        let last_calls = if let Exit::Parked(park) = &mut exit { self.turn.prepare_to_park(park) } else { Vec::new() };
        EndOfRun { exit, last_calls }
    }

    /// The exit could otherwise overtake these calls on its way to another process.
    async fn make_last_calls(&self, verbs: Vec<Verb>) {
        let call = |verb| self.tree.call(Command::Act(Caller::Turn(self.turn.request.run), verb));
        join_all(verbs.into_iter().map(call)).await;
    }

    async fn run(&self) -> Exit {
        let Some(turn) = Turn::new(self.tree.clone(), self.turn.clone()) else { return Exit::Lost };
        if turn.sandbox().is_none() {
            return self.run_turn(turn).await;
        }
        let exit = Box::pin(turn.watch_sandbox(self.run_turn(turn.clone()))).await;
        self.record_last_activity();
        exit
    }

    /// The last activity is just ahead of the exit in the tree's mailbox, so the two share a commit.
    fn record_last_activity(&self) {
        if let Some(pieces) = self.turn.unrecorded.take_rest(|| self.turn.secrets(&self.tree)) {
            self.tree.cast(Command::Act(Caller::Turn(self.turn.request.run), Verb::Emit(pieces)));
        }
    }

    async fn run_turn(&self, turn: Turn) -> Exit {
        let Some(runner) = &self.runner else { return Exit::Lost };
        // A turn that was stopped before it began never enters its runner.
        if self.turn.cancellation.is_cancelled() {
            return Exit::Lost;
        }
        let _in_workspace = FreeWorkspaceOnDrop(&self.turn);
        // The future is boxed, since most turns have no workspace and should not pay for its size.
        if self.turn.request.workspace_context.is_some()
            && let Some(exit) = Box::pin(self.enter_workspace(&turn)).await
        {
            return exit;
        }

        let secrets = || self.turn.secrets(&self.tree);
        let record = |pieces: Vec<Activity>| Command::Act(Caller::Turn(self.turn.request.run), Verb::Emit(pieces));
        let record_now = |pieces| self.tree.call(record(pieces));
        let EndOfRun { exit, last_calls } = tokio::select! {
            biased;
            result = runner.run(turn).instrument(self.turn.span.clone()) => match result {
                Ok(output) => EndOfRun { exit: Exit::Returned(output.into()), last_calls: self.turn.calls_after_return() },
                Err(error) => EndOfRun { exit: error.into_exit(), last_calls: Vec::new() },
            },
            parked = self.until_parked() => parked,
            never = self.turn.keep_results_coming() => match never {},
            never = self.turn.unrecorded.record_with(secrets, record_now) => match never {},
        };
        if !last_calls.is_empty() {
            Box::pin(self.make_last_calls(last_calls)).await;
        }
        self.record_last_activity();
        self.checked(exit).await
    }
}
