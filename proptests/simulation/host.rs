//! The program that embeds the Runtime, and the faults that it meets.

use std::time::Duration;

use ractor::ActorCell;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{Crash, RunSummary, Weather, World, audit, runner::specs, workers::Workers};
use crate::{
    Child, Gate, Limits, MemoryStore, Operator, QueueReason, Result, Root, Runtime, RuntimeBuilder, Session,
    StoreErrorKind, Wait,
    store::gates,
    testing::{Fault, FaultyStore},
};

struct Host {
    world: World,
    store: FaultyStore,
    root: Root,
    /// Whether the root has a runner.
    is_agent: bool,
    /// Whether it takes endings with a wait for any, and calls `recv` only at the end.
    waits_for_any: bool,
    capacity: Option<usize>,
}

pub async fn live(world: World, weather: Weather) -> RunSummary {
    let limits = Limits::new()
        .max_running(1 + world.below(4))
        .max_tree_running(1 + world.below(6))
        .turn_timeout(Duration::from_secs(3))
        .grace(world.time())
        .ask_timeout(world.time() * 3)
        .budget_calls(2 + world.below(12) as u64);
    let limits = if world.below(4) == 0 { limits.keep_ended(world.below(4)) } else { limits };
    let is_agent = world.below(3) == 0;
    let capacity = world.pick([None, None, Some(1), Some(3)]).flatten();
    let root = Root::new("simulation").limits(limits);
    let root = if is_agent { root.agent("resumes") } else { root };
    let mut workers = if matches!(weather, Weather::StormyCluster) { Some(Workers::start(&world).await) } else { None };
    let store = match &workers {
        Some(workers) => FaultyStore::new(workers.hosts_link.clone()),
        None => FaultyStore::new(MemoryStore::new()),
    };
    let waits_for_any = !is_agent && matches!(weather, Weather::StormyCluster) && world.seed.is_multiple_of(2);
    let host = Host { world, store, root, is_agent, waits_for_any, capacity };

    let (mut runtime, mut session) = host.start().await;
    let before = host.store.commits();
    if let Weather::Calm(Some(Crash { commit, fault })) = weather {
        host.store.cue(commit, fault);
    }
    let play = async {
        for _ in 0..20 {
            if matches!(weather, Weather::Stormy) && host.storm(&runtime).await {
                (runtime, session) = host.start().await;
            }
            if let Some(workers) = &mut workers {
                workers.storm().await;
            }
            let _ = host.act(&session).await;
        }
        if let Some(workers) = &workers {
            workers.calm_down().await;
        }
        host.wind_down(&session).await;
    };
    let has_stalled = tokio::select! { biased; () = host.store.stalled() => true, () = play => false };
    if has_stalled {
        kill(&runtime.actor());
        sleep(Duration::from_millis(1)).await;
        host.store.mend();
        (runtime, session) = host.start().await;
        host.wind_down(&session).await;
    }
    if let Some(workers) = workers {
        sleep(Duration::from_secs(10)).await;
        workers.stop().await;
    }
    let commits = host.store.commits() - before;
    let host_read_all = !host.is_agent && !has_stalled;
    let history_lines = audit::audit(&host.world, runtime, session, host_read_all).await;
    RunSummary { commits, history_lines }
}

fn children(actor: &ActorCell) -> Vec<ActorCell> {
    let mut children = actor.get_children();
    children.sort_by_key(|child| child.get_id().pid());
    children
}

/// ractor would kill the descendants itself, but in an order that no seed decides.
pub fn kill(actor: &ActorCell) {
    actor.kill();
    for child in children(actor) {
        kill(&child);
    }
}

impl Host {
    async fn start(&self) -> (Runtime, Session) {
        gates::define(&self.store, "gate", &Gate::new().at_once(1).per(3, Duration::from_secs(1))).await.unwrap();
        let mut builder = Runtime::builder().store(self.store.clone()).default_runner(self.world.clone());
        if let Some(capacity) = self.capacity {
            builder = builder.capacity(capacity);
        }
        let runtime = specs().into_iter().fold(builder, RuntimeBuilder::declare).start().await.unwrap();
        loop {
            match runtime.session(self.root.clone()).await {
                Ok(session) => return (runtime, session),
                Err(error) => assert!(matches!(error, crate::Error::Store(_) | crate::Error::Owned { .. }), "{error}"),
            }
        }
    }

    /// May cause one fault. Says whether that stopped the runtime.
    async fn storm(&self, runtime: &Runtime) -> bool {
        let world = &self.world;
        let store = &self.store;
        let fault = match world.below(20) {
            0 => Fault::Refuse(StoreErrorKind::Unavailable),
            1 => Fault::Refuse(StoreErrorKind::Full),
            2 | 3 => Fault::LoseAnswer,
            4 | 5 => Fault::Delay(world.time()),
            6 | 7 => {
                if let Some(manager) = world.pick(children(&runtime.actor())) {
                    kill(&manager);
                }
                return false;
            }
            8 => {
                kill(&runtime.actor());
                return runtime.actor().wait(None).await.is_ok();
            }
            9 if world.below(2) == 0 => {
                let _ = runtime.shutdown_within(world.time()).await;
                return true;
            }
            _ => return false,
        };
        for _ in 0..=world.below(2) {
            store.cue(world.below(4) as u64, fault);
        }
        false
    }

    async fn act(&self, session: &Session) -> Result<()> {
        let world = &self.world;
        match world.below(10) {
            0 | 1 => sleep(world.time()).await,
            2 => {
                let tree = session.observer().tree_status(session.id()).await?;
                let Some(agent) = world.pick(&tree.agents()[1..]) else { return Ok(()) };
                let operator = Operator::new(self.store.clone());
                let text = world.text();
                if world.below(4) == 0 {
                    operator.signal(agent.id, "paid", world.pick([json!(1), json!("wrong")])).await?;
                } else if world.below(2) == 0 {
                    operator.cancel(agent.id).await?;
                } else {
                    operator.send_input(agent.id, &text).await?;
                    world.observed.lock().sent.push(text);
                }
            }
            3..=5 if self.is_agent => {
                let text = world.text();
                session.tell(&text).await?;
                world.observed.lock().sent.push(text);
            }
            3 | 4 if self.waits_for_any => {
                self.wait_for_any(session, world.time()).await;
            }
            3 | 4 => {
                self.receive(session, world.time()).await;
            }
            6 if self.is_agent => {
                session.wait(Wait::any().timeout(world.time())).await?;
            }
            _ if self.is_agent => self.answer(session).await?,
            _ => world.verb(session).await?,
        }
        Ok(())
    }

    async fn answer(&self, session: &Session) -> Result<()> {
        for (ask, _) in session.asks().await? {
            session.answer(ask, json!(true)).await?;
        }
        // These runners take another path in each run, so they are often blocked.
        for agent in session.observer().tree_status(session.id()).await?.agents() {
            if agent.reason == Some(QueueReason::Blocked) {
                session.retry(agent.id).await?;
            }
        }
        sleep(Duration::from_millis(20)).await;
        Ok(())
    }

    /// Tries until it has an answer, and says whether that was a message.
    async fn receive(&self, session: &Session, longest_wait: Duration) -> bool {
        loop {
            if let Ok(message) = session.recv(longest_wait).await {
                self.world.observed.lock().received.extend(message.as_ref().map(|message| message.id()));
                return message.is_some();
            }
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// Tries until it has an answer, and says whether that had an ending. It gives up on some tries.
    async fn wait_for_any(&self, session: &Session, longest_wait: Duration) -> bool {
        loop {
            let bound = self.world.pick([self.world.time(), Duration::from_secs(600)]).unwrap();
            if let Ok(Ok(selection)) = timeout(bound, session.select(Wait::any().timeout(longest_wait))).await {
                if selection.used_receipt {
                    self.world.observed.lock().waited.push(selection.children.iter().map(Child::id).collect());
                }
                return selection.used_receipt;
            }
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// Waits, with no help but answers to asks and retries of what is blocked, until the whole tree is at rest.
    async fn wind_down(&self, session: &Session) {
        while !session.observer().root_of(session.id()).await.unwrap().at_rest
            || session.diagnostics().await.is_ok_and(|now| !now.turns.is_empty() || now.commit_lag_ms > 0)
        {
            let _ = self.answer(session).await;
            sleep(Duration::from_millis(500)).await;
        }
        while self.waits_for_any && self.wait_for_any(session, Duration::ZERO).await {}
        while !self.is_agent && self.receive(session, Duration::ZERO).await {}
    }
}
