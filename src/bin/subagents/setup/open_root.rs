//! Opening a root alone if it is free, and beside its owner if it is not.

use subagents::{Enclosing, Error, Runtime, Session, observe::Observer};

use super::{
    runtime::{RuntimePlan, Trees},
    store::Mode,
};
use crate::{Failure, args::Options, terminal::outage};

/// Starts a Runtime, and gives it with a lean session of the root, which `open_session` must open.
pub async fn start_and_open(
    plan: &RuntimePlan<'_>,
    root_name: &str,
    open_session: impl AsyncFn(&Runtime) -> Result<Session, Error>,
) -> Result<(Runtime, Session), Failure> {
    if is_root_of_enclosing_agent(plan.options, root_name).await {
        // The agent would have the rights of the root's host there.
        return Err("an agent may not open its own root; leave out --root to spawn from its roster".into());
    }
    let mut trees = if must_join_owner(plan.options, root_name).await { Trees::OwnShared } else { Trees::OwnAlone };
    loop {
        let runtime = plan.start(trees).await?;
        let error = match outage::retry_at_start(async || open_session(&runtime).await).await {
            Ok(session) => return Ok((runtime, session.lean())),
            Err(error) => error,
        };
        let _ = runtime.shutdown().await;
        let was_taken_meanwhile = trees == Trees::OwnAlone && matches!(error, Error::Owned { .. });
        if !was_taken_meanwhile {
            return Err(error.into());
        }
        trees = Trees::OwnShared;
    }
}

async fn is_root_of_enclosing_agent(options: &Options, root_name: &str) -> bool {
    let Some(agent) = Enclosing::agent_id().and_then(|id| id.parse().ok()) else { return false };
    let Ok(store) = options.open(Mode::ReadOnly).await else { return false };
    Observer::shared(store).root_of(agent).await.is_ok_and(|root| root.name == root_name)
}

async fn must_join_owner(options: &Options, root_name: &str) -> bool {
    // On PostgreSQL any process can call any tree, whoever owns it.
    if options.is_postgres() {
        return false;
    }
    let Ok(store) = options.open(Mode::ReadOnly).await else { return false };
    let roots = Observer::shared(store).roots().await.unwrap_or_default();
    roots.iter().any(|root| root.name == root_name && root.owner.is_some())
}
