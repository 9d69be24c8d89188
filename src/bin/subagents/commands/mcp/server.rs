//! Serving the manager tools to an MCP host, over stdin and stdout.

use subagents::{AgentSpec, Limit, Root, Runtime, Session, tools::McpServer};

use crate::{
    Failure,
    args::{Mcp, Options},
    notify::{self, Finish},
    process::{detach, signals},
    setup::{
        agent_files,
        kept_flags::KeptFlags,
        roots,
        runtime::{self, Purpose, RuntimePlan, Trees},
        spec_warnings,
    },
    terminal::{hints, outage, output},
};

pub async fn serve(options: &Options, mut args: Mcp) -> Result<(), Failure> {
    let name = &args.root.clone().unwrap_or_else(|| roots::new_name("mcp"));
    let mut own_flags = KeptFlags::given(&args.turn_flags);
    // This server has its own models, but it must not erase the flags that a stored root has kept, or leave its sandbox.
    let with_kept = KeptFlags::added_to_kept(options, name, &args.turn_flags).await?;
    let to_keep = &with_kept.unwrap_or_else(|| own_flags.clone());
    args.turn_flags.sandbox = to_keep.sandbox;
    own_flags.allowed_hosts.clone_from(&to_keep.allowed_hosts);

    let turn_flags = &args.turn_flags;
    let folder = &agent_files::load_at_least_one(options)?;
    let specs: Vec<AgentSpec> = folder.agents().iter().map(|file| turn_flags.spec_of(file)).collect();
    spec_warnings::warn_of_budget(&specs, &args.budget);

    let stop = signals::log_and_listen()?;
    let plan = RuntimePlan { options, folder, turn_flags, kept_flags: &own_flags, purpose: Purpose::ServeAllTypes };
    let runtime = plan.start(Trees::OwnShared).await?;
    let root = root_for(name, &args, to_keep);
    let serving = async {
        let session = outage::retry_at_start(async || runtime.session(root.clone()).await).await?;
        notify::during(&session, to_keep, Finish::AtEachRest, serve_root(&runtime, &session, &args)).await
    };
    let served = signals::until_stopped(&stop, runtime::while_alive(&runtime, serving)).await;
    runtime.shutdown().await?;
    served.unwrap_or(Ok(()))
}

fn root_for(name: &str, args: &Mcp, kept_flags: &KeptFlags) -> Root {
    let limits = args.budget.add_to(args.turn_flags.limits(args.max_running));
    let keep_ended = args.keep_ended.unwrap_or(limits.get(Limit::MaxAgents) as usize);
    let root = kept_flags.keep_in(roots::with_limits(name, limits.keep_ended(keep_ended)));
    if args.detach { detach::mark(root) } else { root }
}

async fn serve_root(runtime: &Runtime, session: &Session, args: &Mcp) -> Result<(), Failure> {
    let mut server = McpServer::new(session).program(hints::program()).merges();
    if args.detach {
        server = server.outlives_host();
    }
    let served = server.serve(tokio::io::stdin(), tokio::io::stdout()).await;
    if args.detach {
        // After the release our stderr is the log, so an error is printed now, for the host to see.
        if let Err(error) = &served {
            output::note(format_args!("error: {error}"));
        }
        detach::release_foreground(session)?;
        detach::until_at_rest(runtime, session).await?;
    }
    Ok(served?)
}
