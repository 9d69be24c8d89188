//! Where each agent works, and how its workspace stands.

use super::Applied;
use crate::{
    Merged, Text, Timestamp, Workspace,
    lifecycle::{
        state::{Agent, Location},
        values::{Checkout, SpawnDetails},
    },
    time::millis,
};

impl Agent {
    fn location_mut(&mut self) -> &mut Location {
        self.extras_mut().location.get_or_insert_default()
    }

    pub(super) fn location_of_child(&self, details: &SpawnDetails) -> Option<Box<Location>> {
        let mut location = Location {
            cwd: details.cwd.clone(),
            env: details.env.clone(),
            checkout: details.checkout.clone(),
            ..Location::default()
        };
        // A child that shares a workspace must run on the machine that has the workspace.
        if let Some(own) = self.location()
            && let Some(dir) = own.dir()
        {
            location.inherited_dir = Some(dir);
            location.machine = own.machine.clone();
        }
        (location != Location::default()).then(|| Box::new(location))
    }

    pub(super) fn place(&mut self, machine: &Option<Text>, checkout: Option<&Checkout>, workspace: Option<&Workspace>) {
        let location = self.location_mut();
        location.machine = machine.clone();
        if let Some(checkout) = checkout {
            location.checkout = Some(checkout.clone());
        }
        if let Some(workspace) = workspace {
            location.workspace = Some(workspace.clone());
            location.is_unsaved = true;
        }
    }

    pub(super) fn hand_workspace_to_runner(&mut self) {
        if self.location().is_some_and(|location| location.workspace.is_some()) {
            self.location_mut().is_unsaved = true;
        }
    }

    /// Starts the clocks of the deadline, which stood while the workspace was being made.
    pub(super) fn end_preparing(&mut self, now: Timestamp) {
        self.location_mut().is_in_use = true;
        let Some(run) = &mut self.run else { return };
        let Some(turn) = &mut self.open_turn else { return };
        run.is_preparing = false;
        if let Some(since) = &mut run.working_since {
            *since = now;
        }
        if let Some(deadline) = &mut turn.deadline {
            *deadline = deadline.plus(millis(now.since(run.started)));
        }
    }

    pub(super) fn note_merge(&mut self, merged: &Merged) -> Applied {
        let location = self.location_mut();
        location.workspace.as_mut().ok_or("it has no workspace")?.merged = Some(merged.clone());
        // If the agent was closed earlier, its branch is still to be removed.
        location.is_put_away = false;
        Ok(())
    }

    /// The workspace has just been saved or removed.
    pub(super) fn update_workspace(&mut self, workspace: &Workspace, is_put_away: bool) {
        let has_children_at_work = self.working_child_count() > 0;
        let location = self.location_mut();
        // The save may have begun before the merge was recorded.
        let merged = location.workspace.take().and_then(|before| before.merged);
        location.workspace = Some(Workspace { merged, ..workspace.clone() });
        location.is_unsaved = has_children_at_work;
        location.is_in_use = false;
        location.is_put_away = is_put_away;
    }
}
