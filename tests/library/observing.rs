//! Looking at a tree from the store, and acting on it from outside.

use futures_util::{StreamExt, TryStreamExt};
use subagents::{Status::*, observe::*, testing::*, *};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_status_of_ten_thousand_agents_reads_no_journal_and_wakes_nobody() {
    let runner = scripted();
    let rig = Rig::new(runner.clone()).await;
    rig.spawn_all((0..10_000).map(|_| job("long"))).await.unwrap();
    pass(ms(1)).await;
    let activity = || (rig.store.journal_reads(), rig.store.commits(), runner.runs().len());
    let before = activity();
    assert_eq!(rig.tree().await.len(), 10_000);
    assert_eq!(rig.observer().report(rig.id(), 0).await.unwrap().subtree.statuses[&Queued], 9_994);
    let snapshot = Operator::new(rig.store.clone()).diagnostics(rig.id()).await.unwrap();
    assert_eq!((snapshot.live, snapshot.queue.waiting), (true, 9_994));
    assert_eq!(activity(), (before.0, before.1 + 1, before.2), "the one commit is the owner's answer");
}

#[tokio::test(start_paused = true)]
async fn events_have_no_gap_or_repeat_between_stored_and_live() {
    let talks = (0..200).fold(script(), |script, n| script.say(n.to_string().repeat(500)).sleep(ms(7)));
    let rig = Rig::new(scripted().on("talks", talks)).await;
    let [id] = rig.jobs(["talks"]).await;
    pass(ms(700)).await;
    let followed: Vec<_> = rig.observer().events(id, 3.into()).take(200).try_collect().await.unwrap();
    assert!(followed.iter().map(|record| record.number_in(id).unwrap().get()).eq(4..=203));
    assert_eq!(followed, rig.observer().journal(id, 3.into()).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn one_parents_journal_gives_its_children_and_none_of_their_transcripts() {
    let rig = Rig::new(scripted().on("talks", script().say("aside").spawn(job("below")).wait(Wait::all()))).await;
    rig.jobs(["talks", "fail", "long"]).await;
    pass(secs(1)).await;
    let journal = rig.observer().journal(rig.id(), Cursor::START).await.unwrap();
    let live: Vec<_> = rig.list().await.unwrap().iter().map(|child| (child.id(), child.status())).collect();
    assert_eq!(lifecycle::reconstruct_children(rig.id(), &journal), live);
    assert!(journal.iter().all(|record| record.event().name() != "said"));
}

#[tokio::test(start_paused = true)]
async fn a_slow_watcher_skips_to_the_newest_snapshot() {
    let rig = Rig::new(scripted()).await;
    let mut watch = rig.observer().watch_tree(rig.id());
    assert_eq!(watch.try_next().await.unwrap().unwrap().agents().len(), 1);
    rig.jobs(["a", "slow"]).await;
    rig.all().await;
    let newest = watch.try_next().await.unwrap().unwrap();
    assert_eq!(newest.children(rig.id()).map(|child| child.status).collect::<Vec<_>>(), [Completed; 2]);
    assert!(tokio::time::timeout(secs(5), watch.next()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_report_counts_roster_composed_and_host_spawned_children() {
    let brief = Brief::new("p".repeat(20), "t".repeat(40), "d".repeat(15));
    let lead = script()
        .usage(Usage::call(100, 0).cost(1.0))
        .spawn(Spawn::new("member", "a"))
        .spawn(Spawn::composed(brief))
        .wait(Wait::all());
    let runner = ScriptedRunner::new().on("lead", lead).otherwise(script().usage(Usage::call(10, 1)));
    let rig = Rig::of(runner, [spec("lead").member(spec("member")).envelope(Envelope::new())], Root::new("test")).await;
    rig.spawn_all([Spawn::new("lead", "lead"), job("b")]).await.unwrap();
    rig.all().await;

    let report = rig.observer().report(rig.id(), 1).await.unwrap();
    let used = report.subtree.usage;
    assert_eq!((report.subtree.agents, used.tokens(), used.cost_usd(), used.unpriced_calls()), (5, 133, 1.0, 3));
    let lead = &report.children[0];
    assert_eq!((lead.totals.usage.tokens(), lead.subtree.usage.tokens(), lead.children.len()), (100, 122, 0));
    assert_eq!((report.truncated, lead.truncated, report.children[1].truncated), (true, true, false));
    assert!(!rig.observer().report(rig.id(), 2).await.unwrap().truncated);
}

#[tokio::test(start_paused = true)]
async fn a_timeline_tells_queued_running_and_suspended_apart() {
    let runner = scripted().on("parent", script().sleep(secs(2)).spawn(job("long")));
    let rig = Rig::limited(runner, Limits::new().max_running(1)).await;
    let [_, id] = rig.jobs(["slow", "parent"]).await;
    rig.all().await;
    let timeline = rig.observer().timeline(id).await.unwrap();
    let seen: Vec<_> =
        timeline.of(id).iter().map(|part| (part.phase, part.until.unwrap().since(part.from).as_secs())).collect();
    assert_eq!(seen, [(Phase::Queued, 1), (Phase::Running, 2), (Phase::Suspended, 60), (Phase::Running, 0)]);
}

#[tokio::test(start_paused = true)]
async fn the_owner_answers_an_operator() {
    let rig = Rig::new(scripted()).await;
    let [id] = rig.jobs(["long"]).await;
    let operator = Operator::new(rig.store.clone());
    let (waited, cancelled) = tokio::join!(rig.all(), operator.cancel(id));
    assert_eq!((statuses(&waited), cancelled), (vec![Cancelled], Ok(Cancelled)));
    operator.send_input(id, "again").await.unwrap();
    assert_eq!(rig.all().await[0].output(), Some("again"));
    operator.send_input(rig.id(), "from a person").await.unwrap();
    assert_eq!(rig.inbox().await.pop().unwrap(), "from a person");
}

#[tokio::test(start_paused = true)]
async fn with_no_owner_an_operator_records_one_call_and_recovers_nothing() {
    let runner = scripted();
    let mut rig = Rig::new(runner.clone()).await;
    let [done, doomed, _] = rig.jobs(["a", "long", "long"]).await;
    pass(ms(1)).await;
    rig.kill().await;
    let operator = Operator::new(rig.store.clone());
    assert_eq!([operator.send_input(done, "more").await, operator.cancel(doomed).await], [Ok(Queued), Ok(Cancelled)]);
    pass(secs(3600)).await;
    assert_eq!((rig.tree().await, runner.runs().len()), (vec![Queued, Cancelled, Running], 3));
    rig.restart().await;
    assert_eq!(statuses(&rig.all().await), [Completed, Cancelled, Detached]);
}

#[tokio::test(start_paused = true)]
async fn prune_removes_only_old_trees_at_rest_that_nobody_holds() {
    let rig = Rig::new(scripted()).await;
    let open = async |name: &str, input: &str| {
        rig.runtime.session(name).await.unwrap().spawn(job(input).timeout(secs(9999))).await.unwrap()
    };
    let gone = open("old", "a").await;
    open("busy", "hang").await;
    pass(secs(100)).await;
    open("young", "a").await;
    pass(secs(1)).await;
    let names = |roots: Vec<store::RootEntry>| roots.into_iter().map(|root| root.name).collect::<Vec<_>>();
    assert_eq!(names(rig.observer().prunable(secs(50)).await.unwrap()), ["old"]);
    assert_eq!(names(Operator::new(rig.store.clone()).prune(secs(50)).await.unwrap()), ["old"]);
    assert_eq!(names(rig.observer().roots().await.unwrap()), ["test", "busy", "young"]);
    assert!(matches!(rig.observer().journal(gone, Cursor::START).await, Err(Error::UnknownAgent { .. })));
    assert_eq!(rig.runtime.session("old").await.unwrap().list().await, Ok(vec![]));
}

#[tokio::test(start_paused = true)]
async fn numbered_pages_have_each_agent_once_and_a_row_has_both_ends_of_a_long_error() {
    let error = format!("what happened\n{}why it did", "a warning\n".repeat(40));
    let rig = Rig::new(scripted().on("noisy", script().fail(&error))).await;
    let ids = rig.spawn_all((0..450).map(|n| job(if n % 2 == 0 { "noisy" } else { "fine" }))).await.unwrap();
    rig.all().await;
    let all: Vec<AgentId> = [rig.id()].into_iter().chain(ids.clone()).collect();
    let failed: Vec<AgentId> = ids.into_iter().step_by(2).collect();

    for (status, expected, pages) in [(None, all, 3), (Some(Failed), failed, 2)] {
        let mut listed = Vec::new();
        for number in 1..=pages + 1 {
            let page = rig.observer().numbered_page(rig.id(), status, number).await.unwrap();
            assert_eq!((page.page_count(), page.next.is_some()), (pages, number < pages));
            listed.extend(page.agents);
        }
        assert!(listed.iter().map(|agent| agent.id).eq(expected));
        let error = listed[1].error.as_deref().unwrap();
        assert!(error.starts_with("what happened\n…\na warning") && error.ends_with("why it did"), "{error}");
        assert!(error.len() <= 200);
    }
}
