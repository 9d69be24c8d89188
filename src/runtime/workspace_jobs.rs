//! Saving the worktrees of runs that were lost, and removing those of closed agents.
//!
//! The tree's state says what is owed, so a chore that a crash cuts short is found again by the next owner.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::context::Context;
use crate::{
    AgentId, Limit, Workspace,
    lifecycle::{Command, Index, LateResults, TreeState, WorkspaceJob},
    session::TreeHandle,
    worktree::{Occasion, Worktree, after},
};

const AT_ONCE: usize = 8;
/// A command waits for its chores before it ends. A save that needs longer is tried again when the agent is closed.
const LONGEST_SAVE: Duration = Duration::from_secs(60);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct WorkspaceJobs {
    under_way: Arc<Mutex<BTreeSet<AgentId>>>,
}

impl WorkspaceJobs {
    /// Begins those that are on this machine.
    pub fn start(&self, state: &TreeState, tree: &TreeHandle, context: &Arc<Context>) {
        for (agent, workspace_job) in state.workspace_jobs() {
            let mut under_way = self.under_way.lock();
            if under_way.len() >= AT_ONCE {
                return;
            }
            let location = agent
                .location()
                .filter(|location| location.machine.is_none() || location.machine == context.common.machine);
            let Some(worktree) = location.and_then(Worktree::of).filter(|_| under_way.insert(agent.id())) else {
                continue;
            };
            let agent = agent.id();
            let tree = tree.clone();
            let under_way = self.under_way.clone();
            let busy = context.busy();
            let limit = Duration::from_millis(state.limit(Index::ROOT, Limit::WorkspaceTimeoutMs));
            context.background(async move {
                let workspace = Some(Box::new(carry_out(workspace_job, worktree, limit).await));
                let left = LateResults {
                    agent,
                    start: None,
                    output: None,
                    stderr: None,
                    workspace,
                    put_away: workspace_job == WorkspaceJob::Remove,
                };
                if tree.call(Command::HandIn(Box::new(left))).await.is_err() {
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
                under_way.lock().remove(&agent);
                // The tree looks for the next chore before this one stops counting as work.
                let _ = tree.call(Command::Schedule).await;
                drop(busy);
            });
        }
    }
}

/// A failure becomes the workspace's `problem`. `delete` tries a removal again.
async fn carry_out(workspace_job: WorkspaceJob, worktree: Worktree, limit: Duration) -> Workspace {
    let before = worktree.workspace.clone();
    match workspace_job {
        WorkspaceJob::Save => {
            worktree.save(Occasion::Stopped, Duration::MAX, after(limit.min(LONGEST_SAVE))).await.unwrap_or(before)
        }
        WorkspaceJob::Remove => worktree.remove(Duration::MAX, after(limit)).await.unwrap_or_else(|error| {
            tracing::warn!("the workspace {} stays: {error}", before.path);
            Workspace { problem: Some(error.to_string()), ..before }
        }),
    }
}
