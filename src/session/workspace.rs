//! A turn's workspace: entering it before the runner starts, and giving each new child the commit to start from.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::Path,
    time::Duration,
};

use super::{surroundings::within, turn::Turn, verbs::Session};
use crate::{
    AgentSpec, Error, Isolation, Limit, Result, Spawn, StopReason, Text, TurnError, Workspace,
    lifecycle::Verb,
    worktree::{Entered, Entering, Occasion, Worktree, after, read_checkout, title_of},
};

impl Turn {
    /// Readies the workspace that the runner is to work in, be it its own or an ancestor's. Nobody saves or removes
    /// that until the run lets go of its hold.
    pub(crate) async fn enter_workspace(&self) -> Result<(), TurnError> {
        let _pause = self.pause_deadline();
        if self.spec().isolation != Isolation::Worktree {
            if let Some(shared) = self.live.inherited_worktree() {
                self.live.hold.set(shared.join(self.stop_making()).await?);
            }
            return Ok(());
        }

        let worktree = self.place_worktree().await?;
        let worktree = self.live.worktree.get_or_init(|| Box::new(worktree));
        self.hold_own_worktree(worktree).await?;
        self.session().act(Verb::Prepared).await?;
        Ok(())
    }

    /// What the runner had returned, if a retried turn may need no more than a save. Ask before the workspace is entered,
    /// since that makes a lost folder anew.
    pub(crate) fn unsaved_output(&self) -> Option<Text> {
        let output = self.live.request.carried.as_ref()?.unsaved.as_ref()?.output.clone()?;
        let has_its_folder = Path::new(&self.location()?.workspace.as_ref()?.path).join(".git").exists();
        has_its_folder.then_some(output)
    }

    /// Whether its branch now has all its work.
    pub(crate) async fn try_saving(&self) -> Result<bool, TurnError> {
        let Some(worktree) = self.live.worktree.get() else { return Ok(false) };
        Ok(self.save_in_mid_run(worktree).await?.is_some_and(|workspace| workspace.problem.is_none()))
    }

    /// `None` if a child is at work in the folder.
    async fn save_in_mid_run(&self, worktree: &Worktree) -> Result<Option<Workspace>, TurnError> {
        self.live.hold.let_go();
        let saved = worktree.clone().save(Occasion::Done, Duration::ZERO, self.live.stop_saving()).await;
        self.hold_own_worktree(worktree).await?;
        Ok(saved)
    }

    /// A turn that calls `finish` ends while its runner is still there, so its work is saved before that.
    pub(super) async fn save_before_finishing(&self) -> Result<()> {
        let Some(worktree) = self.live.worktree.get() else { return Ok(()) };
        let saved = self.save_in_mid_run(worktree).await.map_err(|error| Error::setup(error.to_string()))?;
        match saved.map(|workspace| workspace.problem) {
            Some(None) => Ok(()),
            Some(Some(problem)) => {
                Err(Error::not_allowed(format!("cannot finish, since the work is not all on its branch: {problem}")))
            }
            None => Err(Error::not_allowed("cannot finish while a child is at work in this folder; wait for it")),
        }
    }

    async fn hold_own_worktree(&self, worktree: &Worktree) -> Result<(), TurnError> {
        let entering = Entering { turn: self.id(), title: title_of(&self.mask(self.task())) };
        let path = &worktree.workspace.path;
        match worktree.clone().enter(entering, self.stop_making()).await {
            Ok(Entered::Holding(lock)) => self.live.hold.set(lock),
            Ok(Entered::WorkIsLost(why)) => return Err(TurnError::new(why).with_reason(StopReason::UnsavedWork)),
            Err(error) => return Err(TurnError::new(format!("its workspace {path} cannot be made: {error}"))),
        }
        Ok(())
    }

    /// A workspace is recorded before it is made or moved, so that none is forgotten.
    async fn place_worktree(&self) -> Result<Worktree, TurnError> {
        let worktree = match self.location().and_then(Worktree::of) {
            None => self.plan_worktree().await?,
            // Its children have been told where it is.
            Some(known) if self.live.has_children_at_work() => return Ok(known),
            Some(known) => match known.outside_the_checkout()? {
                Some(moved) => moved,
                None => return Ok(known),
            },
        };
        let place = Verb::Place {
            machine: self.session().caller.tree.common().machine.clone(),
            checkout: Some(worktree.checkout.clone().into()),
            workspace: Some(worktree.workspace.clone().into()),
        };
        self.session().act(place).await?;
        Ok(worktree)
    }

    async fn plan_worktree(&self) -> std::io::Result<Worktree> {
        let checkout = match self.location().and_then(|location| location.checkout.clone()) {
            Some(checkout) => checkout,
            None => {
                read_checkout(self.dir_without_worktree(), self.live.inherited_worktree(), self.stop_making()).await?
            }
        };
        let title = self.mask(self.name().unwrap_or(self.spec().name()));
        Worktree::plan(checkout, self.agent_id(), title, self.stop_making()).await
    }

    async fn stop_making(&self) -> String {
        let limit = Duration::from_millis(self.limit(Limit::WorkspaceTimeoutMs));
        tokio::select! {
            () = self.cancelled() => "its turn was stopped".into(),
            late = after(limit) => format!("{late}, the limit `workspace_timeout`"),
        }
    }
}

impl Session {
    /// Gives each request for a child with a workspace its parent's HEAD as that is now. If that cannot be read, the
    /// child finds out when it starts, and fails alone.
    pub(super) async fn add_checkouts(&self, requests: &mut [Spawn]) {
        let common = self.caller.tree.common();
        let roster = self.turn().and_then(|turn| turn.request.profile.spec()).map_or(&[][..], |spec| &spec.roster);
        let mut isolated: Vec<&AgentSpec> = if roster.is_empty() {
            common.types.values().map(|pinned| &*pinned.spec).collect()
        } else {
            roster.iter().map(|spec| &**spec).collect()
        };
        isolated.retain(|spec| spec.isolation == Isolation::Worktree);
        if isolated.is_empty() {
            return;
        }

        let own_worktree = self.turn().and_then(|turn| turn.worktree_in_use());
        let own_dir = own_worktree.as_ref().map(Worktree::dir);
        let limit = Duration::from_millis(common.limits.get(Limit::WorkspaceTimeoutMs));
        let mut checkouts = BTreeMap::new();
        for request in requests {
            let Some(spec) = isolated.iter().find(|spec| spec.name == request.agent) else { continue };
            let details = request.details.get_or_insert_default();
            let dir = within(own_dir.clone(), details.cwd.as_deref().or(spec.cwd.as_deref()));
            details.checkout = match checkouts.entry(dir.clone()) {
                Entry::Occupied(known) => Option::clone(known.get()),
                Entry::Vacant(new) => {
                    new.insert(read_checkout(dir, own_worktree.clone(), after(limit)).await.ok()).clone()
                }
            };
        }
    }
}
