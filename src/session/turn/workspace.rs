//! A turn's workspace while its run lasts: entering it before the runner starts, and saving it in the middle of the run.

use std::{path::Path, time::Duration};

use super::definition::Turn;
use crate::{
    Error, Isolation, Limit, Result, StopReason, Text, Workspace,
    lifecycle::Verb,
    session::turn_error::TurnError,
    worktree::{Entered, Entering, Occasion, Worktree, after, read_checkout, title_of},
};

impl Turn {
    /// Readies the workspace that the runner is to work in, which is the agent's own or an ancestor's. Nobody saves or
    /// removes the workspace until the run lets go of its lock.
    pub(crate) async fn enter_workspace(&self) -> Result<(), TurnError> {
        let _pause = self.pause_deadline();
        if self.spec.isolation != Isolation::Worktree {
            if let Some(shared) = self.live.inherited_worktree() {
                let lock = shared.join(self.preparing_must_stop()).await?;
                self.live.workspace_lock.set(lock);
            }
            return Ok(());
        }

        let worktree = self.place_worktree().await?;
        let worktree = self.live.worktree.get_or_init(|| Box::new(worktree));
        self.enter_own_worktree(worktree).await?;
        self.set_up(worktree).await?;
        self.perform(Verb::Prepared).await?;
        Ok(())
    }

    /// What the runner had returned, if this is a retried turn that may need no more than a save. Call this before the
    /// workspace is entered, since entering makes a lost folder anew.
    pub(crate) fn unsaved_output(&self) -> Option<Text> {
        let unsaved = self.live.request.earlier_runs.as_ref()?.unsaved.as_ref()?;
        let output = unsaved.output.clone()?;
        let workspace = self.location()?.workspace.as_ref()?;
        let still_has_its_folder = Path::new(&workspace.path).join(".git").exists();
        still_has_its_folder.then_some(output)
    }

    /// Saves the agent's own workspace, and gives whether its branch now has all its work.
    pub(crate) async fn try_saving(&self) -> Result<bool, TurnError> {
        let Some(worktree) = self.live.worktree.get() else { return Ok(false) };
        let saved = self.save_in_mid_run(worktree).await?;
        Ok(saved.is_some_and(|workspace| workspace.problem.is_none()))
    }

    /// A turn that calls `finish` ends while its runner is still there, so its work is saved and checked before the turn ends.
    pub(super) async fn prepare_to_finish(&self) -> Result<()> {
        self.save_before_finishing().await?;
        let as_error = |error: TurnError| Error::setup(error.to_string());
        let checked = self.check_work().await.map_err(as_error);
        if self.spec.get_check().is_some()
            && let Some(worktree) = self.live.worktree.get()
        {
            // The runner goes on if the check has failed.
            self.enter_own_worktree(worktree).await.map_err(as_error)?;
        }
        checked
    }

    async fn save_before_finishing(&self) -> Result<()> {
        let Some(worktree) = self.live.worktree.get() else { return Ok(()) };
        let saved = self.save_in_mid_run(worktree).await.map_err(|error| Error::setup(error.to_string()))?;
        let Some(workspace) = saved else {
            return Err(Error::not_allowed("cannot finish while a child is at work in this folder; wait for it"));
        };
        if let Some(problem) = workspace.problem {
            return Err(Error::not_allowed(format!(
                "cannot finish, since the work is not all on its branch: {problem}"
            )));
        }
        Ok(())
    }

    /// Gives `None`, and saves nothing, if a child is at work in the folder. A save needs the folder to itself, so the run
    /// lets go of its lock meanwhile.
    async fn save_in_mid_run(&self, worktree: &Worktree) -> Result<Option<Workspace>, TurnError> {
        self.live.workspace_lock.let_go();
        let saved = worktree.clone().save(Occasion::Done, Duration::ZERO, self.live.save_must_stop()).await;
        self.enter_own_worktree(worktree).await?;
        Ok(saved)
    }

    /// Makes the folder if it is not there yet, and locks it for this run.
    async fn enter_own_worktree(&self, worktree: &Worktree) -> Result<(), TurnError> {
        let title = title_of(&self.mask(self.task()));
        let entering = Entering { turn: self.id(), title, is_confined: self.sandbox().is_some() };
        let path = &worktree.workspace.path;
        match worktree.clone().enter(entering, self.preparing_must_stop()).await {
            Ok(Entered::Holding(lock)) => {
                self.live.workspace_lock.set(lock);
                Ok(())
            }
            Ok(Entered::WorkIsLost(why)) => Err(TurnError::new(why).with_reason(StopReason::UnsavedWork)),
            Err(error) => Err(TurnError::new(format!("its workspace {path} cannot be made: {error}"))),
        }
    }

    /// Decides where the agent's workspace is. A new place is recorded before the folder is made or moved there, so that no
    /// folder is forgotten.
    async fn place_worktree(&self) -> Result<Worktree, TurnError> {
        let worktree = match self.location().and_then(Worktree::of) {
            None => self.plan_worktree().await?,
            // The children have been told where the workspace is, so it must not move.
            Some(known) if self.live.has_children_at_work() => return Ok(known),
            Some(known) => match known.outside_the_checkout()? {
                Some(moved) => moved,
                None => return Ok(known),
            },
        };
        let place = Verb::Place {
            machine: self.tree().common().machine.clone(),
            checkout: Some(worktree.checkout.clone().into()),
            workspace: Some(worktree.workspace.clone().into()),
        };
        self.perform(place).await?;
        Ok(worktree)
    }

    /// Names a new workspace. It starts from the commit that was noted at the agent's spawn, or else from the HEAD now.
    async fn plan_worktree(&self) -> std::io::Result<Worktree> {
        let checkout = match self.location().and_then(|location| location.checkout.clone()) {
            Some(checkout) => checkout,
            None => {
                let folder = self.dir_without_worktree();
                read_checkout(folder, None, self.live.inherited_worktree(), self.preparing_must_stop()).await?
            }
        };
        let title = self.mask(self.name().unwrap_or(self.spec.name()));
        let context = self.live.request.workspace_context.as_ref();
        let predecessors = context.map(|context| context.of_predecessors.clone()).unwrap_or_default();
        Worktree::plan(checkout, self.agent_id(), title, predecessors, self.preparing_must_stop()).await
    }

    /// Completes when a job that begins now to prepare the workspace must be given up, and gives the reason.
    pub(super) async fn preparing_must_stop(&self) -> String {
        let limit = Duration::from_millis(self.limit(Limit::WorkspaceTimeoutMs));
        tokio::select! {
            () = self.cancelled() => "its turn was stopped".into(),
            late = after(limit) => format!("{late}, the limit `workspace_timeout`"),
        }
    }
}
