//! From flags to a store, a Runtime, and the signals that stop it.

use std::{io, num::NonZeroUsize, sync::Arc, time::Duration};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use subagents::{
    AgentId, AgentSpec, Enclosing, Isolation, Limits, Operator, Root, Runtime, SqliteStore,
    files::{AgentFile, Folder},
    observe::Observer,
    store::{PostgresOptions, Store},
};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    Failure, agents,
    args::{Budget, Options, Work},
    detach::Stage,
    gaps, output,
    remembered::Remembered,
    runners,
};

#[derive(Clone, Copy)]
pub enum Mode {
    Create,
    Existing,
    ReadOnly,
}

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
    /// Whether this process is the one that `--detach` leaves behind.
    pub fn is_back(&self) -> bool {
        self.stage == Some(Stage::Back)
    }

    pub fn is_postgres(&self) -> bool {
        self.store.starts_with("postgres://") || self.store.starts_with("postgresql://")
    }

    pub async fn open(&self, mode: Mode) -> Result<Arc<dyn Store>, Failure> {
        let (place, postgres) = (&self.store, PostgresOptions::default().lease(self.lease));
        Ok(match mode {
            Mode::Create if self.is_postgres() => Arc::new(postgres.connect(place).await?),
            Mode::Existing if self.is_postgres() => Arc::new(postgres.existing().connect(place).await?),
            Mode::ReadOnly if self.is_postgres() => Arc::new(postgres.read_only().connect(place).await?),
            // Taken for a path, it would be quoted with its password.
            _ if place.contains("://") || place.contains("password=") => {
                return Err("--store takes the path of a SQLite file, or a URL that starts with postgres://".into());
            }
            Mode::Create => Arc::new(SqliteStore::open(place)?),
            Mode::Existing => Arc::new(SqliteStore::open_existing(place)?),
            Mode::ReadOnly => Arc::new(SqliteStore::open_read_only(place)?),
        })
    }

    /// For a command that acts for a person. This is a guard rail: an agent with a shell can unset the variable.
    pub async fn operator(&self) -> Result<Operator, Failure> {
        log_warnings();
        let operator = Operator::shared(self.open(Mode::Existing).await?);
        let Some(agent) = Enclosing::agent_id() else { return Ok(operator) };
        // An agent may well keep a store of its own.
        if let Ok(id) = agent.parse()
            && let Err(subagents::Error::UnknownAgent { .. }) = operator.observer().root_of(id).await
        {
            return Ok(operator);
        }
        Err("this command acts for a person, so an agent may not use it; report to your parent instead".into())
    }

    /// A reader of the store, and the agent that a person named.
    pub async fn observe(&self, agent: &str) -> Result<(Observer, AgentId), Failure> {
        let observer = Observer::shared(self.open(Mode::ReadOnly).await?);
        let id = observer.resolve(agent).await?;
        Ok((observer, id))
    }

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
        for file in
            folder.agents().iter().filter(|file| !is_any_type && only.is_none_or(|name| name == file.spec().name()))
        {
            let spec = work.spec_of(file);
            agents::warn_of_lacking_tools(folder, &spec, None, &tools);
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

impl Work {
    /// The file's spec with `--via` and `--worktree` in it, so that they are pinned with each child.
    pub fn spec_of(&self, file: &AgentFile) -> AgentSpec {
        file.spec().clone().map_all(|mut spec: AgentSpec| {
            if let Some(via) = self.via.as_ref().filter(|_| spec.get_command().is_empty() && spec.get_acp().is_empty())
            {
                let named = spec.get_model().filter(|model| !model.eq_ignore_ascii_case("inherit"));
                let alias =
                    self.alias.iter().find(|(alias, _)| named.is_some_and(|named| alias.eq_ignore_ascii_case(named)));
                if let Some(model) = alias
                    .map(|(_, model)| model)
                    .or(self.model.as_ref().filter(|model| named.is_none() && !model.is_empty()))
                {
                    spec = spec.model(model);
                }
                spec = spec.acp([via.to_lowercase()]);
            }
            if self.worktree { spec.isolation(Isolation::Worktree) } else { spec }
        })
    }

    /// The limits that the flags name. `--max-running` sets both caps.
    pub fn limits(&self, max_running: Option<NonZeroUsize>) -> Limits {
        let mut limits = Limits::new();
        if let Some(cap) = max_running {
            limits = limits.max_running(cap.get()).max_tree_running(cap.get());
        }
        if let Some(timeout) = self.ask_timeout {
            limits = limits.ask_timeout(timeout);
        }
        if let Some(timeout) = self.workspace_timeout {
            limits = limits.workspace_timeout(timeout);
        }
        limits
    }
}

impl Budget {
    pub fn add_to(&self, mut limits: Limits) -> Limits {
        if let Some(usd) = self.budget_usd {
            limits = limits.budget_usd(usd);
        }
        if let Some(tokens) = self.budget_tokens {
            limits = limits.budget_tokens(tokens);
        }
        self.max_agents.map_or(limits.clone(), |most| limits.max_agents(most.get()))
    }
}

/// The root of `run` or `mcp`. Its asks get an hour, unless it has a timeout for them or is given one.
pub fn root(name: &str, limits: Limits) -> Root {
    Root::new(name).limits(limits).default_limits(Limits::new().ask_timeout(Duration::from_secs(3600)))
}

/// Each running command takes a few. Some programs close every possible one when they start, so it is not raised far.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(65_536);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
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

/// Sends warnings, such as a failing store, to stderr, and gives the [`stop_signal`].
pub fn log_and_listen() -> io::Result<CancellationToken> {
    log_warnings();
    stop_signal()
}

/// Only ours: the libraries below say the same in their own words, and may quote an agent.
pub fn log_warnings() {
    let ours = Targets::new().with_target("subagents", tracing::Level::WARN);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(io::stderr);
    let _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
}

/// Fires on the first Ctrl-C or SIGTERM. A second one ends the process at once, which the store takes as a crash.
pub fn stop_signal() -> io::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = CancellationToken::new();
    let fired = stop.clone();
    tokio::spawn(async move {
        loop {
            let code = tokio::select! { _ = interrupt.recv() => 130, _ = terminate.recv() => 143 };
            if fired.is_cancelled() {
                std::process::exit(code);
            }
            fired.cancel();
        }
    });
    Ok(stop)
}

/// `None` if `stop` fired first. That is said only once `work` is gone, or its progress bar would draw over it.
pub async fn until_stopped<T>(stop: &CancellationToken, work: impl Future<Output = T>) -> Option<T> {
    let done = stop.run_until_cancelled(work).await;
    if done.is_none() {
        output::note("stopping; Ctrl-C again stops at once");
    }
    done
}
