//! The real Runtime, with its Manager and actors, on a paused clock.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::{against_the_model::System, model::Act};
use crate::{
    AgentId, AgentSpec, Limits, MemoryStore, Result, Root, Runtime, RuntimeBuilder, Session, Turn, TurnError,
    TurnResult, Usage,
    lifecycle::{Record, Reply, Verb},
};

type Puppets = Arc<Mutex<BTreeMap<AgentId, (String, mpsc::UnboundedSender<Act>)>>>;

pub struct Running {
    builder: Box<dyn Fn() -> RuntimeBuilder>,
    puppets: Puppets,
    runtime: Runtime,
    session: Session,
}

async fn puppet(turn: Turn, puppets: Puppets) -> TurnResult {
    let (strings, mut acts) = mpsc::unbounded_channel();
    puppets.lock().insert(turn.agent_id(), (turn.input().into(), strings));
    loop {
        match acts.recv().await.unwrap() {
            // Each call differs, as real ones do. A lead that is run again does not record the same usage twice.
            Act::SpendTheBudget => drop(turn.record_usage(Usage::call(turn.tree().common().next_number(), 1)).await),
            Act::Sleep => drop(turn.sleep("nap", Duration::from_secs(2)).await),
            Act::Return => return Ok(turn.input().into()),
            Act::Fail => return Err(TurnError::new("it broke")),
            Act::FailForNow => return Err(TurnError::transient("it broke")),
            Act::Panic => std::panic::resume_unwind(Box::new("it blew up")),
        }
    }
}

/// Lets every task run as far as it can, without moving the clock.
async fn settle() {
    for _ in 0..20 {
        tokio::task::yield_now().await;
    }
}

impl System for Running {
    async fn open(specs: Vec<AgentSpec>, limits: Limits) -> Self {
        let store = MemoryStore::new();
        let puppets = Puppets::default();
        let runner = {
            let puppets = puppets.clone();
            move |turn| puppet(turn, puppets.clone())
        };
        let builder = move || {
            let builder = Runtime::builder().store(store.clone()).limits(limits.clone()).default_runner(runner.clone());
            specs.iter().cloned().fold(builder, RuntimeBuilder::declare)
        };
        let runtime = builder().start().await.unwrap();
        Self { session: runtime.session("test").await.unwrap(), runtime, puppets, builder: Box::new(builder) }
    }

    async fn call(&mut self, verb: Verb) -> Result<Reply> {
        let reply = self.session.act(verb).await;
        settle().await;
        reply
    }

    async fn runner(&mut self, child: AgentId, act: Act) {
        self.puppets.lock()[&child].1.send(act).unwrap();
        settle().await;
    }

    async fn pass_a_second(&mut self) {
        tokio::time::advance(Duration::from_secs(1)).await;
        settle().await;
    }

    async fn crash(&mut self, detach_queued: bool) {
        self.runtime.actor().kill_and_wait(None).await.unwrap();
        settle().await;
        self.runtime = (self.builder)().start().await.unwrap();
        let root = if detach_queued { Root::new("test").detach_queued() } else { Root::new("test") };
        self.session = self.runtime.session(root).await.unwrap();
        settle().await;
    }

    fn runners(&self) -> BTreeMap<AgentId, String> {
        let puppets = self.puppets.lock();
        puppets
            .iter()
            .filter(|(_, (_, strings))| !strings.is_closed())
            .map(|(&id, (input, _))| (id, input.clone()))
            .collect()
    }

    async fn position(&self) -> u64 {
        self.runtime.observer().root_of(self.session.id()).await.unwrap().position
    }

    async fn history(&self) -> Vec<Record> {
        self.runtime.observer().history(self.session.id()).await.unwrap()
    }
}
