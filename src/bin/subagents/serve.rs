//! The commands that run until they are stopped: `mcp` and `worker`.

use std::{num::NonZeroUsize, time::Duration};

use subagents::tools::serve_mcp;

use crate::{
    Failure, agents,
    args::{Budget, Options, Work},
    outage, output,
    setup::{self, Scope},
};

/// A host that restarts its server may start the new one while the old one is still shutting down.
const PREDECESSOR: Duration = Duration::from_secs(8);

pub async fn mcp(
    options: &Options,
    work: &Work,
    budget: &Budget,
    root: Option<String>,
    max_running: Option<NonZeroUsize>,
) -> Result<(), Failure> {
    let folder = agents::load_some(options)?;
    let stop = setup::log_and_listen()?;
    let runtime = options.start(&folder, work, Scope::OwnRoot, None).await?;
    budget.warn_if_unpriced(work);
    let root = root.unwrap_or_else(|| setup::new_root_name("mcp"));
    let root = setup::root(&root, budget.add_to(work.limits(max_running))).wait_for_owner(PREDECESSOR);
    let session = outage::while_starting(async || runtime.session(root.clone()).await);
    let served = setup::until_stopped(&stop, async { serve_mcp(&session.await?).await }).await;
    runtime.shutdown().await?;
    Ok(served.unwrap_or(Ok(()))?)
}

pub async fn worker(options: &Options, work: &Work, drain: Duration) -> Result<(), Failure> {
    if !options.is_postgres() {
        return Err("a worker needs a store that machines share; give --store postgres://…".into());
    }
    let folder = agents::load_some(options)?;
    let stop = setup::log_and_listen()?;
    let runtime = options.start(&folder, work, Scope::AnyTree, None).await?;
    if options.json {
        output::json(&serde_json::json!({"worker": runtime.worker()}))?;
    } else {
        output::note(format_args!("worker {} is ready, with {} agent types", runtime.worker(), folder.agents().len()));
    }
    setup::until_stopped(&stop, std::future::pending::<()>()).await;
    Ok(runtime.shutdown_within(drain).await?)
}
