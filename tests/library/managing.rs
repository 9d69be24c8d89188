//! Priority, labels, deleting a tree and upgrading a root.

use subagents::{testing::*, *};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn an_urgent_job_starts_next_and_equals_keep_their_order_through_a_crash() {
    let runner = ScriptedRunner::new().otherwise(script().sleep(secs(1)));
    let mut rig = Rig::limited(runner.clone(), Limits::new().max_running(1)).await;
    rig.spawn_all((0..400).map(|n| job(&n.to_string()))).await.unwrap();
    let late = [job("last").priority(-1), job("urgent").priority(9), job("also urgent").priority(9)];
    rig.spawn_all(late).await.unwrap();
    rig.crash().await;
    rig.all().await;
    assert_eq!(runner.runs()[..5], ["0", "urgent", "also urgent", "1", "2"]);
    assert_eq!(runner.runs()[402], "last");
}

#[tokio::test(start_paused = true)]
async fn the_children_of_an_urgent_job_are_urgent() {
    let runner = scripted().on("lead", script().spawn(job("part")));
    let rig = Rig::limited(runner.clone(), Limits::new().max_tree_running(1)).await;
    rig.spawn_all([job("slow"), job("other"), job("lead").priority(1)]).await.unwrap();
    rig.all().await;
    assert_eq!(runner.runs()[..2], ["lead", "part"]);
}

#[tokio::test(start_paused = true)]
async fn labels_find_roots_and_are_no_part_of_a_key() {
    let rig = Rig::of(scripted(), [], Root::new("test").label("user", "ada").label("plan", "free")).await;
    let first = rig.spawn(job("a").key("k").label("ticket", "7")).await.unwrap();
    assert_eq!(rig.spawn(job("a").key("k").label("ticket", "8").priority(3)).await.unwrap(), first);
    rig.runtime.session(Root::new("other").label("user", "bo")).await.unwrap();
    rig.runtime.session(Root::new("test").label("plan", "paid")).await.unwrap();

    let found = async |labels: &[(&str, &str)]| {
        let roots = rig.observer().roots_labelled(&labels.iter().copied().collect()).await.unwrap();
        roots.into_iter().map(|root| root.name).collect::<Vec<_>>()
    };
    assert_eq!(found(&[("user", "ada"), ("plan", "paid")]).await, ["test"]);
    assert_eq!(found(&[("ticket", "7")]).await, ["test"]);
    assert_eq!(found(&[("user", "bo")]).await, ["other"]);
    assert!(found(&[("plan", "free")]).await.is_empty());
    assert_eq!(rig.observer().list(rig.id()).await.unwrap()[0].labels.get("ticket"), Some("7"));
}

#[tokio::test(start_paused = true)]
async fn oversized_labels_are_refused_whole() {
    let rig = Rig::new(scripted()).await;
    let long = rig.spawn_all([job("fine"), job("a").label("note", "x".repeat(257))]);
    says(rig.refusal(long).await, &["\"note\"", "at most 256", "put longer text in the input"]);
    let many = (0..17).fold(job("a"), |job, n| job.label(n.to_string(), ""));
    says(rig.refusal(rig.spawn(many)).await, &["at most 16"]);
    says(rig.refusal(rig.runtime.session(Root::new("test").label("", "x"))).await, &["a key of 1 to 64 bytes"]);
}

#[tokio::test(start_paused = true)]
async fn one_tree_is_deleted_only_when_nothing_needs_it() {
    let rig = Rig::new(scripted()).await;
    let operator = Operator::new(rig.store.clone());
    let doomed = rig.runtime.session("doomed").await.unwrap();
    let root = doomed.id();
    let child = doomed.spawn(job("long")).await.unwrap();
    says(operator.delete(child).await.unwrap_err(), &["whole tree", &root.to_string()]);
    says(operator.delete(root).await.unwrap_err(), &["cancel it first"]);
    doomed.cancel(child).await.unwrap();
    assert!(matches!(operator.delete(root).await, Err(Error::Owned { .. })));
    drop(doomed);
    assert_eq!(operator.delete(root).await.unwrap().name, "doomed");
    assert_eq!(rig.observer().roots().await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_root_takes_a_new_spec_only_when_it_is_upgraded() {
    let store = MemoryStore::new();
    let ask = async |instructions: &str, root: Root| {
        let tell = async |turn: Turn| Ok(turn.spec().get_instructions().to_owned());
        let builder = Runtime::builder().store(store.clone()).agent(spec("lead").instructions(instructions), tell);
        let runtime = builder.start().await.unwrap();
        let session = runtime.session(root).await.unwrap();
        session.tell("which?").await.unwrap();
        let answer = session.settled(secs(1)).await.unwrap();
        check_history(&session.observer().history(session.id()).await.unwrap()).unwrap();
        says(runtime.session(Root::new("chat").upgrade()).await.unwrap_err(), &["Root::agent"]);
        runtime.shutdown().await.unwrap();
        answer.output().unwrap().to_owned()
    };
    let root = Root::new("chat").agent("lead");
    assert_eq!(ask("one", root.clone()).await, "one");
    assert_eq!(ask("two", root.clone()).await, "one");
    assert_eq!(ask("two", root.clone().upgrade()).await, "two");
    assert_eq!(ask("three", root).await, "two");
}
