//! The Runtime under a host's own ractor supervisor, which starts a new one when it dies.
//!
//!     cargo run --example supervised

use std::time::Duration;

use ractor::{ActorProcessingErr, ActorRef, ActorRuntime, SupervisionEvent};
use subagents::{AgentSpec, MemoryStore, OnCrash, Runtime, Spawn, Turn, TurnResult, Wait};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

async fn nap(turn: Turn) -> TurnResult {
    tokio::time::sleep(Duration::from_millis(200)).await;
    Ok(format!("done in attempt {}", turn.attempt()))
}

struct Host {
    store: MemoryStore,
    started: UnboundedSender<Runtime>,
}

#[ractor::actor(message = ())]
impl Host {
    async fn post_start(&self, myself: ActorRef<()>, _state: &mut ()) -> Result<(), ActorProcessingErr> {
        self.start_runtime(&myself).await
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<()>,
        event: SupervisionEvent,
        _state: &mut (),
    ) -> Result<(), ActorProcessingErr> {
        if matches!(event, SupervisionEvent::ActorTerminated(..) | SupervisionEvent::ActorFailed(..)) {
            println!("the runtime died, so the host starts another");
            self.start_runtime(&myself).await?;
        }
        Ok(())
    }
}

impl Host {
    async fn start_runtime(&self, myself: &ActorRef<()>) -> Result<(), ActorProcessingErr> {
        let spec = AgentSpec::new("napper", "Sleeps for a moment, then answers").on_crash(OnCrash::Resume);
        let builder = Runtime::builder().store(self.store.clone()).agent(spec, nap);
        Ok(self.started.send(builder.supervisor(myself.get_cell()).start().await?)?)
    }
}

#[tokio::main]
async fn main() -> Result<(), ActorProcessingErr> {
    let (started, mut runtimes) = unbounded_channel();
    let (host, _) = ActorRuntime::spawn(None, Host { store: MemoryStore::new(), started }, ()).await?;

    let first = runtimes.recv().await.ok_or("the host stopped")?;
    first.session("demo").await?.spawn(Spawn::new("napper", "")).await?;
    first.actor().kill();

    let second = runtimes.recv().await.ok_or("the host stopped")?;
    for child in second.session("demo").await?.wait(Wait::all()).await? {
        println!("{}: {}", child.status(), child.output().unwrap_or_default());
    }

    // A supervisor that stops kills its children. For a graceful end, unlink the runtime and shut it down first.
    second.actor().unlink(host.get_cell());
    second.shutdown().await?;
    Ok(host.stop_and_wait(None, None).await?)
}
