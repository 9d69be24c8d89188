//! The handle on a parent's tasks.

use super::{
    adding::{self, Added, Plan},
    ledger::{CHECKER, MERGER},
    list::TaskList,
    merge::{self, MergeOutcome},
    request::Merge,
};
use crate::{Result, RuntimeBuilder, Session};

/// The tasks of one session. Those are all its children that have a workspace, however they were spawned.
///
/// A backlog keeps nothing of its own, so each of its calls can be dropped, or repeated after a crash.
#[derive(Clone, Debug)]
pub struct Backlog {
    session: Session,
}

impl Backlog {
    /// Adds the runners of the merge queue's own agents. Without them, a [`merge`](Self::merge) waits for ever.
    pub fn register(builder: RuntimeBuilder) -> RuntimeBuilder {
        builder.runner(MERGER, merge::run_merger).runner(CHECKER, merge::run_checker)
    }

    /// Whether this is the type of one of the merge queue's own agents. The queue closes each when it is done with it.
    pub fn is_own_type(name: &str) -> bool {
        name == MERGER || name == CHECKER
    }

    /// The tasks of this session.
    pub fn new(session: &Session) -> Self {
        Self { session: session.lean() }
    }

    /// Spawns a child for each new task, all in one commit, and does not wait for them. A task is known by its name. If its
    /// text, its agent or its `after` has changed, and it has not completed with a change, a new child replaces the old.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) for an unknown name in `after`, an unknown agent or an unknown base. No
    /// child is spawned then. Otherwise as for [`Session::spawn`].
    pub async fn add(&self, tasks: &TaskList, plan: &Plan) -> Result<Added> {
        adding::add(&self.session, tasks, plan).await
    }

    /// Merges the tasks that are ready, and then each that becomes ready, until none is at work.
    ///
    /// Each task becomes one commit, with the user's hooks and signing. Ready tasks are checked together, in a new workspace,
    /// and are split only if that fails. A conflict or a failure goes back to the task's agent, which has as many
    /// [attempts](crate::AgentSpec::check_attempts) as for its check. A merged task is [closed](Session::close_merged).
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) for an unknown task or branch. A task that cannot be merged is no error.
    pub async fn merge(&self, request: &Merge) -> Result<MergeOutcome> {
        merge::run_queue(&self.session, request).await
    }
}
