//! Setting a Runtime up, and starting it.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64},
    },
    time::Duration,
};

use parking_lot::Mutex;
use ractor::{ActorCell, ActorRuntime};
use tokio::{
    sync::{Notify, OnceCell, mpsc, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::{
    handle::Runtime,
    shutdown::{HaltOnDrop, RuntimeActor},
};
use crate::{
    AgentSpec, Error, Gate, Limits, Result, Runner, Text,
    ownership::Role,
    runtime::{
        background::{self, Inboxes},
        shared::{Capacity, Context, Membership, Runners},
    },
    session::Common,
    spec::Pinned,
    store::{Store, gates},
    text::quote,
};

/// The turns that one worker of a shared store runs at once, unless it is told otherwise.
const WORKER_CAPACITY: usize = 32;
const LONGEST_LEASE: Duration = Duration::from_secs(86_400);

/// Gathers a [`Runtime`]'s store, agent types and limits.
#[derive(Default)]
#[must_use]
pub struct RuntimeBuilder {
    store: Option<Arc<dyn Store>>,
    specs: Vec<AgentSpec>,
    runners: Runners,
    limits: Limits,
    capacity: Option<usize>,
    allowed_hosts: Vec<String>,
    guarded: Vec<PathBuf>,
    gates: BTreeMap<String, Gate>,
    supervisor: Option<ActorCell>,
    only_own_roots: bool,
    shares_roots: bool,
    recovers_all: bool,
    is_operator: bool,
}

impl fmt::Debug for RuntimeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuntimeBuilder").field("specs", &self.specs).finish_non_exhaustive()
    }
}

impl Runtime {
    /// A builder with no store and no agent types.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }
}

impl RuntimeBuilder {
    /// Where journals live. Required.
    pub fn store(self, store: impl Store) -> Self {
        self.shared_store(Arc::new(store))
    }

    /// Like [`store`](Self::store), for a store that is chosen at run time.
    pub fn shared_store(self, store: Arc<dyn Store>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Registers an agent type, and the runner that does its turns.
    pub fn agent(self, spec: AgentSpec, runner: impl Runner) -> Self {
        self.runner(spec.name(), runner).declare(spec)
    }

    /// Registers an agent type without a runner of its own: the default runner, or another worker, runs it.
    pub fn declare(mut self, spec: AgentSpec) -> Self {
        self.specs.push(spec);
        self
    }

    /// Registers only a runner, for a type that is in a roster or is declared elsewhere. It replaces an earlier one.
    pub fn runner(mut self, agent: &str, runner: impl Runner) -> Self {
        self.runners.by_type.insert(Text::new(agent), Arc::new(runner));
        self
    }

    /// The runner of every type that has none of its own.
    pub fn default_runner(mut self, runner: impl Runner) -> Self {
        self.runners.default = Some(Arc::new(runner));
        self
    }

    /// The limits of each root that this runtime opens. A root keeps each stored limit that they do not name.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The turns that this runtime works on at once, over all trees. Default: 32 on PostgreSQL, else no limit.
    /// With 0 it only makes calls, and leaves every turn to other workers.
    pub fn capacity(self, turns: usize) -> Self {
        Self { capacity: Some(turns), ..self }
    }

    /// Lets every [confined](AgentSpec::sandbox) turn that this runtime runs reach one more host, whatever policy the agent
    /// has pinned. The host is written as for [`Sandbox::host`](crate::Sandbox::host).
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.allowed_hosts.push(host.into());
        self
    }

    /// Names a file or a folder that says what this process runs, such as that of its agent files. No confined agent can write
    /// there, and a coding agent's edit there is never granted by an [always](crate::Session::grant_always).
    pub fn guard(mut self, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        self.guarded.push(path.canonicalize().unwrap_or_else(|_| path.into()));
        self
    }

    /// Defines a gate, which turns [`enter`](crate::Turn::enter). The definition is stored when the runtime starts, for
    /// all who use the store, and replaces an earlier one of that name.
    pub fn gate(mut self, name: impl Into<String>, gate: Gate) -> Self {
        self.gates.insert(name.into(), gate);
        self
    }

    /// The name of this machine among the workers of a store. An agent with a worktree or a coding agent's session runs
    /// all its turns on one. Default: the variable `SUBAGENTS_MACHINE`, or else the host's name.
    pub fn machine(mut self, name: impl AsRef<str>) -> Self {
        self.runners.machine = Some(Text::new(name));
        self
    }

    /// Runs turns only of the roots that this runtime opens. Set it in a program that ends with its own job: on a store
    /// that workers share, it would otherwise take on other trees' turns too, and cut them short when it ends.
    pub fn only_own_roots(self) -> Self {
        Self { only_own_roots: true, ..self }
    }

    /// Makes the runtime one of several hosts that have the same root open, on any store. This implies
    /// [`only_own_roots`](Self::only_own_roots).
    ///
    /// A child's turns run in the process that last spawned it or sent to it, and in any other once that one is gone.
    /// All hosts see all children. A wait for any child gives a host its own children first.
    pub fn share_roots(self) -> Self {
        Self { shares_roots: true, ..self.only_own_roots() }
    }

    /// Has [`start`](Self::start) recover every tree that has work owed and no owner, so that a service need not
    /// remember its roots' names. A damaged tree is logged, and the others are still recovered. The
    /// [blocked](crate::QueueReason::Blocked) leads of those trees get a try with this program's code.
    ///
    /// The runtime goes on doing so while it lives, so it also runs a lead that another process has answered or signalled.
    pub fn recover_all(self) -> Self {
        Self { recovers_all: true, ..self }
    }

    /// Links the runtime's actor under the host's own. It then runs until it, or that supervisor, is stopped.
    pub fn supervisor(self, supervisor: ActorCell) -> Self {
        Self { supervisor: Some(supervisor), ..self }
    }

    /// Checks the specs, joins the store and starts the runtime. It needs a tokio runtime with timers enabled.
    /// Dropping the future starts nothing.
    ///
    /// # Errors
    /// There is no store, a spec, a limit or a gate is not valid, a type is registered twice, or the store failed.
    pub async fn start(mut self) -> Result<Runtime> {
        let store = self.store.ok_or_else(|| Error::invalid("the runtime has no store; give it one with `store`"))?;
        self.limits.validate()?;
        let types = validate_and_pin(self.specs)?;
        let tokio = tokio::runtime::Handle::try_current().map_err(|error| Error::setup(error.to_string()))?;
        let lease_term = store.lease();
        if lease_term.is_some_and(|term| term.is_zero() || term > LONGEST_LEASE) {
            return Err(Error::setup("the store's lease must be above zero and at most a day"));
        }
        let has_leases = lease_term.is_some();
        let role = if self.is_operator {
            Role::Operator
        } else if has_leases {
            Role::SharingWorker
        } else if self.shares_roots {
            Role::SharingHost
        } else {
            Role::SoleOwner
        };

        for (name, gate) in &self.gates {
            gates::define(&*store, name, gate).await?;
        }

        // All the processes of a store without leases are on one machine, so the machine needs no name.
        self.runners.machine = if has_leases { Some(machine_name(self.runners.machine.take())) } else { None };
        let default_capacity = if has_leases { Some(WORKER_CAPACITY) } else { None };
        let runs_own_children = self.shares_roots && self.capacity != Some(0);

        let joined_at = Instant::now();
        let worker = store.join().await?;
        let (commits, commit_inbox) = mpsc::unbounded_channel();
        let (posts, post_inbox) = mpsc::unbounded_channel();
        let (gatekeeper, gate_inbox) = mpsc::unbounded_channel();
        let context = Arc::new(Context {
            common: Arc::new(Common {
                store,
                types,
                limits: self.limits,
                allowed_hosts: self.allowed_hosts,
                guarded: self.guarded,
                machine: self.runners.machine.clone(),
                host: runs_own_children.then(|| Mutex::new(self.runners.worker_info(worker))),
                counter: AtomicU64::new(0),
                gatekeeper,
            }),
            runners: self.runners,
            role,
            capacity: Arc::new(Capacity::new(self.capacity.or(default_capacity))),
            own_roots: self.only_own_roots.then(Mutex::default),
            membership: Mutex::new(Membership { worker, is_valid: true }),
            trees: Mutex::default(),
            commits,
            posts,
            poll_now: Notify::new(),
            busy: watch::Sender::new(0),
            is_draining: AtomicBool::new(false),
            stopped: CancellationToken::new(),
            shutdown_result: OnceCell::new(),
            actor: OnceLock::new(),
            tokio,
        });
        let runtime = start_actor(&context, self.supervisor).await?;

        let inboxes = Inboxes { commits: commit_inbox, posts: post_inbox, gates: gate_inbox };
        background::start(&context, inboxes, lease_term, joined_at);

        if self.recovers_all
            && let Err(error) = background::recover_all(&context).await
        {
            let _ = runtime.shutdown().await;
            return Err(error);
        }
        Ok(runtime)
    }

    pub(super) fn for_operator(store: Arc<dyn Store>) -> Self {
        Self { store: Some(store), is_operator: true, ..Self::default() }
    }
}

fn machine_name(given: Option<Text>) -> Text {
    let name = if let Some(name) = given {
        name.to_string()
    } else if let Ok(name) = std::env::var("SUBAGENTS_MACHINE") {
        name
    } else {
        hostname::get().unwrap_or_default().to_string_lossy().into_owned()
    };
    name.replace(char::is_control, "").into()
}

fn validate_and_pin(specs: Vec<AgentSpec>) -> Result<BTreeMap<Text, Pinned>> {
    let mut types = BTreeMap::new();
    for spec in specs {
        spec.validate()?;
        if let Some(earlier) = types.insert(spec.name.clone(), Pinned::new(Arc::new(spec))) {
            return Err(Error::invalid(format!("the agent type {} is registered twice", quote(earlier.spec.name()))));
        }
    }
    Ok(types)
}

/// Starts the Runtime's actor, under the host's `supervisor` if there is one.
async fn start_actor(context: &Arc<Context>, supervisor: Option<ActorCell>) -> Result<Runtime> {
    let runtime_actor = RuntimeActor { context: context.clone() };
    let halt_on_drop = supervisor.is_none().then(|| Arc::new(HaltOnDrop { context: context.clone() }));
    let started = match supervisor {
        Some(supervisor) => ActorRuntime::spawn_linked(None, runtime_actor, (), supervisor).await,
        None => ActorRuntime::spawn(None, runtime_actor, ()).await,
    };
    let (actor, _) = started.map_err(|error| Error::setup(format!("the runtime cannot start: {error}")))?;
    let actor = context.actor.get_or_init(|| actor.get_cell()).clone();
    Ok(Runtime { context: context.clone(), halt_on_drop, actor })
}
