//! Starting the Runtime that the flags describe, and naming its root.

use std::time::Duration;

use subagents::{AgentId, Limits, Root, Runtime, files::Folder};

use super::{gaps, offer, remembered::Remembered, runners, store::Mode};
use crate::{
    Failure,
    args::{Options, Work},
    terminal::output,
};

/// Whose turns a process runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    AnyTree,
    OwnRoot,
    /// Its own root's, of whatever type.
    Resume,
    /// Its own root's, which other hosts may have open too.
    Host,
    /// As `Resume`, on a root that others may have open.
    Helper,
}

impl Options {
    /// It warns of each tool that an agent will lack: `only` that one and its roster, or any.
    pub async fn start(
        &self,
        folder: &Folder,
        work: &Work,
        flags: &Remembered,
        scope: Scope,
        only: Option<&str>,
    ) -> Result<Runtime, Failure> {
        let is_any_type = matches!(scope, Scope::Resume | Scope::Helper);
        if work.capacity == Some(0) && !self.is_postgres() {
            return Err("--capacity 0 leaves every turn to workers, and only a PostgreSQL store has those".into());
        }
        let store = self.open(Mode::Create).await?;
        let tools = runners::host_tools_for(&flags.mcp_configs, Some(&*store)).await?;
        for file in folder.agents() {
            if is_any_type || only.is_some_and(|name| name != file.spec().name()) {
                continue;
            }
            let spec = work.spec_of(file);
            offer::warn_of_lacking_tools(folder, &spec, None, &tools);
            gaps::warn(folder, &spec, work);
        }
        let runner = runners::BySpec::new(work, flags, tools)?;
        let mut builder = Runtime::builder().shared_store(store);
        for file in folder.agents() {
            builder = builder.agent(work.spec_of(file), runner.clone());
        }
        // A lone owner runs whatever its tree has pinned. A worker takes only the types that it was given.
        if !self.is_postgres() || is_any_type {
            builder = builder.default_runner(runner);
        }
        builder = match scope {
            Scope::AnyTree => builder,
            Scope::OwnRoot | Scope::Resume => builder.only_own_roots(),
            Scope::Host | Scope::Helper => builder.share_roots(),
        };
        if let Some(turns) = work.capacity {
            builder = builder.capacity(turns);
        }
        for (name, gate) in &work.gate {
            builder = builder.gate(name, gate.clone());
        }
        Ok(builder.start().await?)
    }
}

/// The root of `run` or `mcp`. Its asks get an hour, unless it has a timeout for them or is given one.
pub fn root(name: &str, limits: Limits) -> Root {
    Root::new(name).limits(limits).default_limits(Limits::new().ask_timeout(Duration::from_secs(3600)))
}

pub fn new_root_name(command: &str) -> String {
    format!("{command}-{}", AgentId::generate().short())
}

/// Opening a root also starts what earlier runs left queued in it. Leaving now would cut those turns short.
pub async fn see_turns_through(runtime: &Runtime) {
    if tokio::time::timeout(Duration::from_secs(1), runtime.idle()).await.is_err() {
        output::note("finishing other work of this root that has started here; Ctrl-C stops it");
        runtime.idle().await;
    }
}
