//! An agent that keeps something on one machine.

use subagents::{observe::FindingKind, *};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn its_later_turns_run_there_and_diagnostics_say_when_that_is_gone() {
    let store = MemoryStore::with_lease(secs(20));
    let worker = async |machine: &'static str| {
        let stay = move |turn: Turn| async move { Ok(turn.stay_on_this_machine().await.map(|()| machine)?.into()) };
        Runtime::builder().store(store.clone()).machine(machine).agent(spec("worker"), stay).start().await.unwrap()
    };
    let first = worker("first").await;
    let id = first.session("test").await.unwrap().delegate(job("")).await.unwrap().id();
    first.shutdown().await.unwrap();

    let session = worker("second").await.session("test").await.unwrap();
    session.send_input(id, "more").await.unwrap();
    assert_eq!(session.delegate(job("")).await.unwrap().output(), Some("second"));
    pass(secs(10)).await;
    let findings = session.diagnostics().await.unwrap().findings;
    says(&findings.iter().find(|finding| finding.kind == FindingKind::MachineGone).unwrap().detail, &["\"first\""]);

    let _back = worker("first").await;
    assert_eq!(session.wait(Wait::all()).await.unwrap()[0].output(), Some("first"));
}
