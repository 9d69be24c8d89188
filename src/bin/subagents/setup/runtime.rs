//! Starting the Runtime that the flags describe, and waiting on it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures_util::future::try_join_all;
use subagents::{AgentSpec, Runtime, RuntimeBuilder, Sandbox, backlog::Backlog, files::Folder, store::Store};

use super::{host_tools, kept_flags::KeptFlags, runners::RunnerBySpec, spec_warnings::SpecChecker, store::Mode};
use crate::{Failure, args::Options, shared_flags::TurnFlags, terminal::output};

/// How long [`finish_started_turns`] waits before it tells the user why.
const SILENT_WAIT: Duration = Duration::from_secs(1);

/// What a command starts a Runtime for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose<'a> {
    /// It spawns agents of this one type.
    RunType(&'a str),
    /// It gives tasks to agents of these specs.
    RunTasks(&'a [AgentSpec]),
    /// It offers every type that has an agent file.
    ServeAllTypes,
    /// It offers those types beside a program's own. Any other type may be the code of another program.
    ServeProgram,
    /// It runs what a stored tree is owed, of whatever types the tree has pinned.
    CarryOn,
    /// It leaves the turns of a tree to the program whose code they are.
    LeaveToProgram,
}

/// The trees whose turns a Runtime runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Trees {
    /// It takes turns of any tree in the store.
    All,
    /// It takes those of the roots that it opens, which no other process may own.
    OwnAlone,
    /// It takes those of the roots that it opens, which other processes may have open too.
    OwnShared,
}

/// All that a command knows of the Runtime that it needs.
pub struct RuntimePlan<'a> {
    pub options: &'a Options,
    pub folder: &'a Folder,
    pub turn_flags: &'a TurnFlags,
    pub kept_flags: &'a KeptFlags,
    pub purpose: Purpose<'a>,
}

impl RuntimePlan<'_> {
    /// Starts the Runtime, after warning of what the agents that it may spawn will lack.
    pub async fn start(&self, trees: Trees) -> Result<Runtime, Failure> {
        self.check().await?;
        let store = self.options.open(Mode::Create).await?;
        Ok(self.builder(trees, store, |spec| spec).await?.start().await?)
    }

    /// Refuses flags that cannot work together or on this machine.
    pub async fn check(&self) -> Result<(), Failure> {
        let Self { options, turn_flags, purpose, .. } = *self;
        if turn_flags.capacity == Some(0) && !options.is_postgres() {
            return Err("--capacity 0 leaves every turn to workers, and only a PostgreSQL store has those".into());
        }
        if turn_flags.via.len() > 1 && !matches!(purpose, Purpose::RunTasks(_)) {
            return Err(
                "only tasks are dealt out over several coding agents; add --tasks or --best-of, or name one".into()
            );
        }
        self.check_sandboxes(&self.specs_to_spawn()).await
    }

    /// `change` is applied to the spec of each agent file.
    pub async fn builder(
        &self,
        trees: Trees,
        store: Arc<dyn Store>,
        change: impl Fn(AgentSpec) -> AgentSpec,
    ) -> Result<RuntimeBuilder, Failure> {
        let Self { options, folder, turn_flags, kept_flags, purpose } = *self;
        let tools = host_tools::load(&kept_flags.mcp_configs, Some(&*store)).await?;
        let checker = SpecChecker { folder, turn_flags, tools: &tools };
        for spec in &self.specs_to_spawn() {
            checker.warn_about(spec);
        }

        let mut runner = RunnerBySpec::new(turn_flags, kept_flags, tools)?;
        if trees == Trees::All {
            runner = runner.approve(turn_flags.approve);
        }
        let mut builder = Runtime::builder().shared_store(store);
        for file in folder.agents() {
            builder = builder.agent(change(turn_flags.spec_of(file)), runner.clone());
        }
        // A lone owner runs whatever its tree has pinned. A worker takes only the types that it was given.
        let runs_any_type = match purpose {
            Purpose::CarryOn => true,
            Purpose::LeaveToProgram | Purpose::ServeProgram => false,
            Purpose::RunType(_) | Purpose::RunTasks(_) | Purpose::ServeAllTypes => !options.is_postgres(),
        };
        if runs_any_type {
            builder = builder.default_runner(runner);
        }
        builder = match trees {
            // A merge must run beside the user's repository, and a worker may be on any machine.
            Trees::All => builder,
            Trees::OwnAlone => Backlog::register(builder).only_own_roots(),
            Trees::OwnShared => Backlog::register(builder).share_roots(),
        };
        if let Some(turns) = turn_flags.capacity {
            builder = builder.capacity(turns);
        }
        for (name, gate) in &turn_flags.gate {
            builder = builder.gate(name, gate.clone());
        }
        let agent_folders: BTreeSet<&Path> = folder.agents().iter().filter_map(|file| file.path().parent()).collect();
        for path in agent_folders.into_iter().chain(kept_flags.mcp_configs.iter().map(PathBuf::as_path)) {
            builder = builder.guard(path);
        }
        for host in &kept_flags.allowed_hosts {
            builder = builder.allow_host(host);
        }
        Ok(builder)
    }

    fn specs_to_spawn(&self) -> Vec<AgentSpec> {
        if let Purpose::RunTasks(specs) = self.purpose {
            return specs.to_vec();
        }
        let offers_all = matches!(self.purpose, Purpose::ServeAllTypes | Purpose::ServeProgram);
        let is_spawned = |name: &str| offers_all || self.purpose == Purpose::RunType(name);
        let files = self.folder.agents().iter().filter(|file| is_spawned(file.spec().name()));
        files.map(|file| self.turn_flags.spec_of(file)).collect()
    }

    /// Refuses to start if an agent is to be confined, and its sandbox does not work here.
    async fn check_sandboxes(&self, specs: &[AgentSpec]) -> Result<(), Failure> {
        let mut policies = Vec::new();
        for spec in specs {
            collect_policies(spec, &mut policies);
        }
        if policies.is_empty() && self.kept_flags.sandbox {
            policies.push(Sandbox::new());
        }
        let is_run = matches!(self.purpose, Purpose::RunType(_) | Purpose::RunTasks(_));
        if policies.is_empty() && is_run && !self.turn_flags.allow_host.is_empty() {
            return Err("--allow-host widens a sandbox, and no agent here is confined; add --sandbox".into());
        }
        let runs_turns = self.turn_flags.capacity != Some(0);
        if runs_turns {
            try_join_all(policies.iter().map(Sandbox::try_out)).await?;
        }
        Ok(())
    }
}

/// Adds the policies of the agent and its roster, each once.
fn collect_policies(spec: &AgentSpec, policies: &mut Vec<Sandbox>) {
    if let Some(policy) = spec.get_sandbox()
        && !policies.contains(policy)
    {
        policies.push(policy.clone());
    }
    for member in spec.roster() {
        collect_policies(member, policies);
    }
}

/// Waits until no turn runs here. Opening a root also starts what earlier runs left queued in it, and leaving now
/// would cut those turns short.
pub async fn finish_started_turns(runtime: &Runtime) {
    if tokio::time::timeout(SILENT_WAIT, runtime.idle()).await.is_err() {
        output::note("finishing other work of this root that has started here; Ctrl-C stops it");
        runtime.idle().await;
    }
}

/// Runs `work`, and fails if the Runtime stops first. A Runtime does that if its store is deleted, and logs why.
pub async fn while_alive(runtime: &Runtime, work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let actor = runtime.actor();
    tokio::select! {
        done = work => done,
        _ = actor.wait(None) => Err(subagents::Error::Stopped.into()),
    }
}
