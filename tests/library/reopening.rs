//! Opening a root again, and looking at one that has a runner.

use futures_util::TryStreamExt;
use subagents::{Status::*, observe::FindingKind, *};

use crate::rig::*;

/// Spawns as many children as its task says, and is woken by each ending.
async fn lead(turn: Turn) -> TurnResult {
    match (turn.message().source(), turn.input().parse::<u32>()) {
        (Source::Person, Ok(count)) => drop(turn.session().spawn_all((0..count).map(|n| job(&n.to_string()))).await?),
        (Source::Task, Ok(n)) => pass(ms(100 + u64::from(n % 3) * 50)).await,
        _ => turn.progress(turn.input()).await?,
    }
    Ok(String::new())
}

#[tokio::test(start_paused = true)]
async fn a_host_that_looks_takes_nothing_from_the_roots_runner() {
    for way in ["endings", "any", "count", "all", "recv"] {
        let rig = Rig::of(lead, [], Root::new("test").agent("worker")).await;
        rig.tell("20").await.unwrap();
        pass(ms(120)).await;
        let mut seen: Vec<Child> = Vec::new();
        match way {
            "endings" => seen = rig.endings().try_collect().await.unwrap(),
            "all" => seen = rig.all().await,
            "recv" => assert_eq!(rig.recv(secs(5)).await, Ok(None)),
            _ => loop {
                let children = rig.wait(Wait::count(if way == "any" { 1 } else { 3 })).await.unwrap();
                if children.is_empty() {
                    break;
                }
                seen.extend(children.into_iter().filter(|child| child.ending().is_some()));
            },
        }
        assert_eq!(rig.settled(secs(60)).await.unwrap().status(), Completed, "{way}");
        assert_eq!(rig.now().await, [Completed; 20], "{way}");
        let heard = rig.history().await.iter().filter(|record| record.event().name() == "progressed").count();
        let distinct = seen.iter().map(Child::id).collect::<std::collections::BTreeSet<_>>().len();
        let expected = if way == "recv" { 0 } else { 20 };
        assert_eq!((heard, seen.len(), distinct), (20, expected, expected), "{way}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_keeps_what_it_spawned_itself_under_a_root_at_rest() {
    let runner = scripted();
    let rig = Rig::of(runner.clone(), [], Root::new("test").agent("worker")).await;
    rig.delegate(job("slow")).await.unwrap();
    assert_eq!(rig.wait(Wait::any()).await, Ok(vec![]));
    rig.tell("hello").await.unwrap();
    rig.settled(secs(1)).await.unwrap();
    assert_eq!(runner.runs(), ["slow", "hello"]);
}

#[tokio::test(start_paused = true)]
async fn opening_keeps_each_limit_that_it_does_not_name() {
    let runner = scripted().on("spend", script().usage(Usage::call(1, 1)));
    let mut rig = Rig::limited(runner, Limits::new().budget_calls(1).max_running(1)).await;
    rig.delegate(job("spend")).await.unwrap();
    rig.root = Root::new("test").limits(Limits::new().max_running(2));
    rig.crash().await;
    assert_eq!(rig.spawn(job("a")).await, Err(Error::BudgetExhausted));

    rig.root = Root::new("test").limits(Limits::new().budget_calls(2));
    rig.crash().await;
    rig.jobs(["long"; 3]).await;
    assert_eq!(rig.now().await, [Completed, Running, Running, Queued]);
}

#[tokio::test(start_paused = true)]
async fn resumes_are_counted_since_the_last_progress() {
    let runner = async |turn: Turn| {
        match turn.input() {
            _ if turn.attempt() == 6 => return Ok("done".into()),
            "note" => turn.note(&turn.attempt()).await?,
            "spawn" => drop(turn.session().delegate(Spawn::new("worker", "leaf")).await),
            "leaf" => return Ok(String::new()),
            _ => {}
        }
        std::future::pending().await
    };
    for (input, limits, fate) in [
        ("note", Limits::new(), Completed),
        ("spawn", Limits::new().max_delegations(9), Completed),
        ("nothing", Limits::new(), Detached),
        ("nothing", Limits::new().max_resumes(5), Completed),
        ("note", Limits::new().max_resumes(0), Detached),
    ] {
        let mut rig = Rig::limited(runner, limits).await;
        rig.spawn(Spawn::new("resumer", input)).await.unwrap();
        for _ in 0..5 {
            rig.crash().await;
        }
        assert_eq!(statuses(&rig.all().await), [fate], "{input}");
    }
}

#[tokio::test(start_paused = true)]
async fn closing_a_parent_frees_the_room_of_all_below_it() {
    let four = (0..4).fold(script(), |script, _| script.spawn(job("long")));
    for (input, crashes) in [("suspends", false), ("hangs", true)] {
        let runner = scripted().on("suspends", four.clone()).on("hangs", four.clone().hang());
        let mut rig = Rig::limited(runner, Limits::new().max_agents(5)).await;
        let [parent] = rig.jobs([input]).await;
        pass(ms(1)).await;
        if crashes {
            rig.crash().await;
        }
        rig.close(parent).await.unwrap();
        assert_eq!(rig.tree().await[1..], [Closed; 4]);
        rig.jobs(["a"; 5]).await;
        rig.all().await;
    }
}

#[tokio::test(start_paused = true)]
async fn every_wait_gives_a_childs_key() {
    let rig = Rig::new(scripted()).await;
    let id = rig.spawn(job("slow").key("k")).await.unwrap();
    for wait in [Wait::all().timeout(ms(1)), Wait::any(), Wait::all(), Wait::all().ids([id])] {
        assert_eq!(rig.wait(wait).await.unwrap()[0].key(), Some("k"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tree_that_is_owned_already_detaches_its_queue_when_asked() {
    let rig = Rig::limited(scripted(), Limits::new().max_running(1)).await;
    rig.jobs(["long", "a"]).await;
    rig.runtime.session(Root::new("test").detach_queued()).await.unwrap();
    assert_eq!(statuses(&rig.all().await), [Completed, Detached]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_hangs_beside_a_wait_is_named() {
    let rig = Rig::new(async |turn: Turn| {
        if turn.input() == "parent" {
            turn.session().delegate(job("child")).await?;
        }
        tokio::select! { _ = turn.session().recv(secs(86_400)) => {}, () = std::future::pending() => {} }
        Ok(String::new())
    })
    .await;
    let [parent] = rig.jobs(["parent"]).await;
    pass(secs(3600)).await;
    let findings = rig.diagnostics().await.unwrap().findings;
    assert_eq!(findings.iter().map(|finding| finding.kind).collect::<Vec<_>>(), [FindingKind::SilentTurn]);
    assert_ne!(findings[0].agent, Some(parent), "a wait for a child at work is no finding");
    says(&findings[0].detail, &["in a wait", "no deadline"]);
}
