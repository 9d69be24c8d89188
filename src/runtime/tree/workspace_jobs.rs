//! Saving the worktrees of runs that were lost, and removing those of closed agents.
//!
//! The tree's state says what is owed, so a job that a crash cuts short is found again by the next owner.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;

use crate::{
    AgentId, Limit, Workspace,
    lifecycle::{Command, Index, LateResults, TreeState, WorkspaceJob},
    runtime::shared::Context,
    session::TreeHandle,
    worktree::{Occasion, Worktree, after},
};

const JOBS_AT_ONCE: usize = 8;
/// The command line waits for these jobs before it exits, so a save is kept short. A save that needs longer is tried
/// again when the agent is closed.
const LONGEST_SAVE: Duration = Duration::from_secs(60);
/// A job waits for others to leave the workspace for as long as its own time limit allows.
const WAIT_FOR_OTHERS: Duration = Duration::MAX;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct WorkspaceJobs {
    /// The agents whose jobs are running.
    under_way: Arc<Mutex<BTreeSet<AgentId>>>,
}

impl WorkspaceJobs {
    /// Begins the jobs that the state owes on this machine, unless they are under way.
    pub fn start(&self, state: &TreeState, tree: &TreeHandle, context: &Arc<Context>) {
        if !cfg!(feature = "workspaces") {
            // The jobs stay owed, for a build that can do them.
            return;
        }
        for (agent, job) in state.workspace_jobs() {
            if self.under_way.lock().len() >= JOBS_AT_ONCE {
                return;
            }
            let Some(location) = agent.location() else { continue };
            if location.machine.is_some() && location.machine != context.common.machine {
                continue;
            }
            let Some(worktree) = Worktree::of(location) else { continue };
            let agent = agent.id();
            let is_new = self.under_way.lock().insert(agent);
            if !is_new {
                continue;
            }

            let tree = tree.clone();
            let under_way = self.under_way.clone();
            let busy = context.busy();
            let time_limit = Duration::from_millis(state.limit(Index::ROOT, Limit::WorkspaceTimeoutMs));
            context.spawn_until_stopped(async move {
                let workspace = carry_out(job, worktree, time_limit).await;
                record_result(&tree, agent, job, workspace).await;
                under_way.lock().remove(&agent);
                // The tree looks for the next job before this one stops counting as work.
                let _ = tree.call(Command::Schedule).await;
                drop(busy);
            });
        }
    }
}

/// If the result cannot be recorded, the job is still owed. The pause keeps it from being repeated at once.
async fn record_result(tree: &TreeHandle, agent: AgentId, job: WorkspaceJob, workspace: Workspace) {
    let results = LateResults {
        agent,
        start: None,
        output: None,
        stderr: None,
        usage: Default::default(),
        workspace: Some(Box::new(workspace)),
        put_away: job == WorkspaceJob::Remove,
    };
    if tree.call(Command::HandIn(Box::new(results))).await.is_err() {
        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
    }
}

/// A failure becomes the workspace's `problem`. `delete` tries a removal again.
async fn carry_out(job: WorkspaceJob, worktree: Worktree, time_limit: Duration) -> Workspace {
    let before = worktree.workspace.clone();
    match job {
        WorkspaceJob::Save => {
            let stop = after(time_limit.min(LONGEST_SAVE));
            worktree.save(Occasion::Stopped, WAIT_FOR_OTHERS, stop).await.unwrap_or(before)
        }
        WorkspaceJob::Remove => worktree.remove(WAIT_FOR_OTHERS, after(time_limit)).await.unwrap_or_else(|error| {
            tracing::warn!("the workspace {} stays: {error}", before.path);
            Workspace { problem: Some(error.to_string()), ..before }
        }),
    }
}
