//! `worker`: running turns of any tree in a PostgreSQL store, until it is stopped.

use std::time::Duration;

use crate::{
    Failure,
    args::Options,
    process::signals,
    setup::{
        agent_files,
        kept_flags::KeptFlags,
        runtime::{self, Purpose, RuntimePlan, Trees},
    },
    shared_flags::TurnFlags,
    terminal::output,
};

pub async fn serve(options: &Options, turn_flags: &TurnFlags, drain: Duration) -> Result<(), Failure> {
    if !options.is_postgres() {
        return Err("a worker needs a store that machines share; give --store postgres://…".into());
    }
    if turn_flags.sandbox {
        return Err("a worker runs each agent as it was spawned; give --sandbox to `run` or to `mcp`".into());
    }
    if turn_flags.notify.is_some() {
        return Err("a worker follows no root; give --notify to the command that opens one, such as `run`".into());
    }
    let folder = &agent_files::load_at_least_one(options)?;
    let stop = signals::log_and_listen()?;
    let kept_flags = &KeptFlags::given(turn_flags);
    let plan = RuntimePlan { options, folder, turn_flags, kept_flags, purpose: Purpose::ServeAllTypes };
    let runtime = plan.start(Trees::All).await?;
    if options.json {
        output::json(&serde_json::json!({"worker": runtime.worker()}))?;
    } else {
        output::note(format_args!("worker {} is ready, with {} agent types", runtime.worker(), folder.agents().len()));
    }

    let forever = runtime::while_alive(&runtime, std::future::pending());
    if let Some(Err(error)) = signals::until_stopped(&stop, forever).await {
        return Err(error);
    }
    Ok(runtime.shutdown_within(drain).await?)
}
