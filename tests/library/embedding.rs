//! The Runtime among a host's own actors, and Managers that die.

use subagents::{
    Status::*,
    ractor::{self, ActorProcessingErr, ActorRef, ActorRuntime, ActorStatus, SupervisionEvent},
    *,
};
use tokio::sync::mpsc;

use crate::rig::*;

struct Host(mpsc::UnboundedSender<ractor::ActorId>);

#[ractor::actor(message = ())]
impl Host {
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        _: &mut (),
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorTerminated(child, ..) = event {
            self.0.send(child.get_id())?;
        }
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_linked_runtime_outlives_its_handles_and_is_tied_to_its_host() {
    let (gone, mut deaths) = mpsc::unbounded_channel();
    let (host, _) = ActorRuntime::spawn(None, Host(gone), ()).await.unwrap();
    let store = MemoryStore::new();
    let start = || {
        Runtime::builder().store(store.clone()).agent(spec("worker"), scripted()).supervisor(host.get_cell()).start()
    };

    let runtime = start().await.unwrap();
    let id = runtime.session("test").await.unwrap().spawn(job("slow")).await.unwrap();
    let actor = runtime.actor();
    drop(runtime);
    pass(secs(2)).await;
    assert_eq!(observe::Observer::new(store.clone()).tree_status(id).await.unwrap().top().status, Completed);
    actor.kill();
    assert_eq!(deaths.recv().await, Some(actor.get_id()));

    let runtime = start().await.unwrap();
    let session = runtime.session("test").await.unwrap();
    session.spawn(job("long")).await.unwrap();
    let (waited, ()) = tokio::join!(session.wait(Wait::all()), async { host.stop(None) });
    assert_eq!(waited, Err(Error::Stopped));
    pass(secs(1)).await;
    assert_eq!(runtime.actor().get_status(), ActorStatus::Stopped);
}

#[tokio::test(start_paused = true)]
async fn a_dead_manager_is_rebuilt_and_other_parents_notice_nothing() {
    let rig = Rig::limited(scripted(), Limits::new().max_running(2)).await;
    rig.spawn_all([job("long"), Spawn::new("resumer", "long"), job("queued")]).await.unwrap();
    pass(ms(1)).await;
    let manager = rig.runtime.actor().get_children().pop().unwrap();
    assert_eq!(manager.get_children().len(), 2, "each running turn is linked to its Manager");
    let other = rig.runtime.session("other").await.unwrap();
    other.spawn(job("long")).await.unwrap();

    let (children, ()) = tokio::join!(rig.all(), async { manager.kill() });
    assert_eq!(statuses(&children), [Detached, Completed, Completed]);
    assert_eq!(statuses(&other.wait(Wait::all()).await.unwrap()), [Completed]);
    pass(ms(1)).await;
    assert!(rig.runtime.actor().get_children().is_empty(), "a Manager with nothing to do stops");
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_frees_the_tree() {
    let Rig { store, runtime, session, root, builder } = Rig::new(scripted()).await;
    session.spawn(job("long")).await.unwrap();
    drop((runtime, session));
    assert_eq!(Rig::start(store, builder, root).await.now().await, [Detached]);
}

#[tokio::test]
async fn a_bad_setup_names_its_cause() {
    let builder = || Runtime::builder().store(MemoryStore::new());
    says(Runtime::builder().start().await.unwrap_err(), &["no store"]);
    says(builder().declare(spec("a")).declare(spec("a")).start().await.unwrap_err(), &["registered twice"]);
    says(builder().limits(Limits::new().max_running(0)).start().await.unwrap_err(), &["max_running", "at least 1"]);
    says(builder().start().await.unwrap().session(" ").await.unwrap_err(), &["cannot name a root"]);
}
