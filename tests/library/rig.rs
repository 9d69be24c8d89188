//! A Runtime on a store that outlives it, so that a test can crash and restart it.

use std::{sync::Arc, time::Duration};

use subagents::{lifecycle::Record, testing::*, *};

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Moves the paused clock, after everything that can happen before then has.
pub async fn pass(time: Duration) {
    tokio::time::sleep(time).await;
}

pub fn spec(name: &str) -> AgentSpec {
    AgentSpec::new(name, "Does whatever the test says")
}

pub fn job(input: &str) -> Spawn {
    Spawn::new("worker", input)
}

pub fn script() -> Script {
    Script::new()
}

/// Knows `slow` (a second), `long` (a minute), `hang`, `fail` and `panic`, and echoes the rest.
pub fn scripted() -> ScriptedRunner {
    ScriptedRunner::new()
        .on("slow", script().sleep(secs(1)))
        .on("long", script().sleep(secs(60)))
        .on("hang", script().hang())
        .on("fail", script().fail("it broke"))
        .on("panic", script().panic("it blew up"))
}

pub fn statuses(children: &[Child]) -> Vec<Status> {
    children.iter().map(Child::status).collect()
}

#[track_caller]
pub fn says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

pub struct Rig {
    pub store: FaultyStore,
    pub runtime: Runtime,
    pub session: Session,
    pub root: Root,
    pub builder: Arc<dyn Fn() -> RuntimeBuilder>,
}

impl std::ops::Deref for Rig {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Rig {
    pub async fn new(runner: impl Runner + Clone) -> Self {
        Self::limited(runner, Limits::new()).await
    }

    pub async fn limited(runner: impl Runner + Clone, limits: Limits) -> Self {
        Self::of(runner, [], Root::new("test").limits(limits)).await
    }

    /// Has the types `worker` and `resumer` beside `specs`.
    pub async fn of(runner: impl Runner + Clone, specs: impl IntoIterator<Item = AgentSpec>, root: Root) -> Self {
        let specs: Vec<_> =
            specs.into_iter().chain([spec("worker"), spec("resumer").on_crash(OnCrash::Resume)]).collect();
        let builder = move || {
            specs.iter().cloned().fold(Runtime::builder(), RuntimeBuilder::declare).default_runner(runner.clone())
        };
        Self::start(FaultyStore::new(MemoryStore::new()), Arc::new(builder), root).await
    }

    pub async fn start(store: FaultyStore, builder: Arc<dyn Fn() -> RuntimeBuilder>, root: Root) -> Self {
        let runtime = builder().store(store.clone()).start().await.unwrap();
        let session = runtime.session(root.clone()).await.unwrap();
        Self { store, runtime, session, root, builder }
    }

    pub async fn kill(&self) {
        self.runtime.actor().kill_and_wait(None).await.unwrap();
        pass(ms(1)).await;
        self.store.mend();
    }

    pub async fn restart(&mut self) {
        *self = Self::start(self.store.clone(), self.builder.clone(), self.root.clone()).await;
    }

    pub async fn crash(&mut self) {
        pass(ms(1)).await;
        self.kill().await;
        self.restart().await;
    }

    pub async fn jobs<const N: usize>(&self, inputs: [&str; N]) -> [AgentId; N] {
        self.spawn_all(inputs.map(job)).await.unwrap().try_into().unwrap()
    }

    /// Waits for every child, and checks the history.
    pub async fn all(&self) -> Vec<Child> {
        let children = self.wait(Wait::all().timeout(secs(3600))).await.unwrap();
        self.history().await;
        children
    }

    pub async fn now(&self) -> Vec<Status> {
        statuses(&self.list().await.unwrap())
    }

    /// The statuses of all below the root, each agent before its descendants.
    pub async fn tree(&self) -> Vec<Status> {
        self.observer().tree_status(self.id()).await.unwrap().agents()[1..].iter().map(|agent| agent.status).collect()
    }

    pub async fn history(&self) -> Vec<Record> {
        let history = self.observer().history(self.id()).await.unwrap();
        check_history(&history).unwrap();
        history
    }

    pub async fn endings_of(&self, id: AgentId) -> Vec<Ending> {
        let history = self.history().await;
        history
            .iter()
            .filter(|record| record.agent() == id)
            .filter_map(|record| record.event().ending().cloned())
            .collect()
    }

    pub async fn inbox(&self) -> Vec<String> {
        let mut texts = Vec::new();
        while let Some(message) = self.recv(Duration::ZERO).await.unwrap() {
            texts.push(message.text().to_owned());
        }
        texts
    }

    /// The call's error, after checking that it wrote nothing.
    pub async fn refusal<T: std::fmt::Debug>(&self, call: impl Future<Output = Result<T>>) -> Error {
        let before = self.history().await.len();
        let error = call.await.unwrap_err();
        assert_eq!(self.history().await.len(), before, "a refusal wrote something: {error}");
        error
    }
}
