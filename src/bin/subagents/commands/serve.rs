//! The commands that run until they are stopped: `mcp` and `worker`.

use std::time::Duration;

use subagents::{AgentSpec, Limit, Runtime, tools::McpServer};

use crate::{
    Failure,
    args::{Mcp, Options, Work},
    process::{detach, signals},
    setup::{
        agent_files, gaps,
        remembered::Remembered,
        runtime::{self, Scope},
    },
    terminal::{hints, outage, output},
};

pub async fn mcp(options: &Options, mcp: Mcp) -> Result<(), Failure> {
    let folder = agent_files::load_some(options)?;
    let specs: Vec<AgentSpec> = folder.agents().iter().map(|file| mcp.work.spec_of(file)).collect();
    gaps::warn_of_budget(&specs, &mcp.budget);
    let stop = signals::log_and_listen()?;
    let flags = Remembered::given(&mcp.work);
    let runtime = options.start(&folder, &mcp.work, &flags, Scope::Host, None).await?;
    let name = mcp.root.unwrap_or_else(|| runtime::new_root_name("mcp"));
    let limits = mcp.budget.add_to(mcp.work.limits(mcp.max_running));
    let keep_ended = mcp.keep_ended.unwrap_or(limits.get(Limit::MaxAgents) as usize);
    let root = flags.keep_in(runtime::root(&name, limits.keep_ended(keep_ended)));
    let root = if mcp.detach { detach::mark(root) } else { root };
    let serve = async {
        let session = outage::while_starting(async || runtime.session(root.clone()).await).await?;
        let server = McpServer::new(&session).program(hints::program());
        let server = if mcp.detach { server.outlives_host() } else { server };
        let served = server.serve(tokio::io::stdin(), tokio::io::stdout()).await;
        if mcp.detach {
            if let Err(error) = &served {
                output::note(format_args!("error: {error}"));
            }
            detach::let_go()?;
            detach::until_at_rest(&runtime, &session).await?;
        }
        Ok::<_, Failure>(served?)
    };
    let served = signals::until_stopped(&stop, while_alive(&runtime, serve)).await;
    runtime.shutdown().await?;
    served.unwrap_or(Ok(()))
}

pub async fn worker(options: &Options, work: &Work, drain: Duration) -> Result<(), Failure> {
    if !options.is_postgres() {
        return Err("a worker needs a store that machines share; give --store postgres://…".into());
    }
    let folder = agent_files::load_some(options)?;
    let stop = signals::log_and_listen()?;
    let runtime = options.start(&folder, work, &Remembered::given(work), Scope::AnyTree, None).await?;
    if options.json {
        output::json(&serde_json::json!({"worker": runtime.worker()}))?;
    } else {
        output::note(format_args!("worker {} is ready, with {} agent types", runtime.worker(), folder.agents().len()));
    }
    signals::until_stopped(&stop, while_alive(&runtime, std::future::pending())).await.unwrap_or(Ok(()))?;
    Ok(runtime.shutdown_within(drain).await?)
}

/// A Runtime stops by itself if its store is deleted, and has then said so.
async fn while_alive(runtime: &Runtime, work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let actor = runtime.actor();
    tokio::select! {
        done = work => done,
        _ = actor.wait(None) => Err(subagents::Error::Stopped.into()),
    }
}
