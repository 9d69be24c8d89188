//! Setting a Runtime up, and starting it.

use std::{fmt, sync::Arc};

use ractor::{ActorCell, ActorRuntime};

use super::{
    Runtime, commit, courier, lease,
    registry::Registry,
    shared::{KeepAlive, Role, Shared},
    shutdown::Supervisor,
};
use crate::{AgentSpec, Error, Limits, Result, Runner, Text, spec::Pinned, store::Store, text::quote};

/// The turns that one worker of a shared store runs at once, unless it is told otherwise.
const WORKER_CAPACITY: usize = 32;
const LONGEST_LEASE: std::time::Duration = std::time::Duration::from_secs(86_400);

/// Gathers a [`Runtime`]'s store, agent types and limits.
#[derive(Default)]
#[must_use]
pub struct RuntimeBuilder {
    pub(super) store: Option<Arc<dyn Store>>,
    specs: Vec<AgentSpec>,
    registry: Registry,
    limits: Option<Limits>,
    capacity: Option<usize>,
    supervisor: Option<ActorCell>,
    pub(super) role: Role,
}

impl fmt::Debug for RuntimeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuntimeBuilder").field("specs", &self.specs).finish_non_exhaustive()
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
        self.registry.runners.insert(Text::new(agent), Arc::new(runner));
        self
    }

    /// The runner of every type that has none of its own.
    pub fn default_runner(mut self, runner: impl Runner) -> Self {
        self.registry.fallback = Some(Arc::new(runner));
        self
    }

    /// The limits of each root that this runtime opens. A root keeps each stored limit that they do not name.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits: Some(limits), ..self }
    }

    /// The turns that this runtime works on at once, over all trees. Default: 32 on PostgreSQL, else no limit.
    /// With 0 it only makes calls, and leaves every turn to other workers.
    pub fn capacity(self, turns: usize) -> Self {
        Self { capacity: Some(turns), ..self }
    }

    /// Links the runtime's actor under the host's own. It then runs until it, or that supervisor, is stopped.
    pub fn supervisor(self, supervisor: ActorCell) -> Self {
        Self { supervisor: Some(supervisor), ..self }
    }

    /// Checks the specs, joins the store and starts the runtime. It needs a tokio runtime with timers enabled.
    /// Dropping the future starts nothing.
    ///
    /// # Errors
    /// There is no store, a spec or a limit is not valid, a type is registered twice, or the store failed.
    pub async fn start(mut self) -> Result<Runtime> {
        let store = self.store.ok_or_else(|| Error::invalid("the runtime has no store; give it one with `store`"))?;
        self.limits.iter().try_for_each(Limits::validate)?;
        for spec in self.specs {
            spec.validate()?;
            if let Some(twin) = self.registry.types.insert(spec.name.clone(), Pinned::new(Arc::new(spec))) {
                return Err(Error::invalid(format!("the agent type {} is registered twice", quote(twin.spec.name()))));
            }
        }
        let handle = tokio::runtime::Handle::try_current().map_err(|error| Error::setup(error.to_string()))?;
        if store.lease().is_some_and(|term| term.is_zero() || term > LONGEST_LEASE) {
            return Err(Error::setup("the store's lease must be above zero and at most a day"));
        }
        let capacity = self.capacity.or(store.lease().map(|_| WORKER_CAPACITY));
        let joined = tokio::time::Instant::now();
        let worker = store.join().await?;
        let shared = Arc::new(Shared::new(store, worker, self.registry, self.limits, capacity, self.role, handle));

        let supervisor = Supervisor(shared.clone());
        let keep_alive = Arc::new(KeepAlive(self.supervisor.is_none().then(|| shared.clone())));
        let started = match self.supervisor {
            Some(host) => ActorRuntime::spawn_linked(None, supervisor, (), host).await,
            None => ActorRuntime::spawn(None, supervisor, ()).await,
        };
        let actor = started.map_err(|error| Error::setup(format!("the runtime cannot start: {error}")))?.0.get_cell();
        shared.actor.get_or_init(|| actor.clone());

        shared.background(commit::run(shared.clone()));
        shared.background(courier::send(shared.clone()));
        shared.background(courier::receive(shared.clone()));
        if let Some(term) = shared.store.lease() {
            shared.background(lease::keep(shared.clone(), term, joined));
        }
        if capacity.is_some() {
            shared.background(super::slots::fill(shared.clone()));
        }
        Ok(Runtime { shared, keep_alive, actor })
    }
}
