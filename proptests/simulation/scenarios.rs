//! Faults that the random simulation has found, each written out as the situation in which it arose.
//!
//! These tests use no seed. Each one asserts that its situation has arisen, and that the outcome is right.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    task::yield_now,
    time::{Instant, sleep, timeout},
};

use super::link::{LEASE, Link, Outage};
use crate::{
    AgentSpec, Child, Gate, Limits, MemoryStore, Runner, Runtime, RuntimeBuilder, Source, Spawn, Status, Turn,
    TurnResult, Wait, lifecycle::Event,
};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
/// The timeout of a lead's wait. It is longer than the work of any leaf here.
const WAIT_TIMEOUT: Duration = Duration::from_secs(15);
/// An outage that would use up that timeout several times over.
const LONG_OUTAGE: Duration = Duration::from_secs(60);
/// After any reload a wait gets two more seconds. A leaf works on for longer, so that a wait that is used up shows.
const WORK_AFTER_OUTAGE: Duration = Duration::from_secs(5);

fn builder(link: &Link) -> RuntimeBuilder {
    Runtime::builder().store(link.clone())
}

fn spec(name: &str) -> AgentSpec {
    AgentSpec::new(name, "Plays its part in a scenario")
}

/// Makes a runner of a function that also needs the link, so that it can begin an outage at an exact point of its work.
fn runner_with<F>(link: &Link, run: fn(Turn, Link) -> F) -> impl Runner
where
    F: Future<Output = TurnResult> + Send + 'static,
{
    let link = link.clone();
    move |turn: Turn| run(turn, link.clone())
}

async fn run_one_child(builder: RuntimeBuilder, agent: &str) -> Child {
    let runtime = builder.start().await.unwrap();
    let session = runtime.session("scenario").await.unwrap();
    let child = session.spawn(Spawn::new(agent, "task")).await.unwrap();
    // A host that waited would make commits of its own, and they would meet the outages.
    sleep(10 * LONG_OUTAGE).await;
    session.status(child).await.unwrap()
}

/// Runs a lead that waits for `leaf`, and checks that the wait outlasted its timeout and still saw the leaf complete.
async fn assert_that_a_wait_outlasts(leaf: impl Runner, link: &Link) {
    let lead = async |turn: Turn| {
        turn.session().spawn(Spawn::new("leaf", "task")).await?;
        let began = Instant::now();
        let outcome = turn.session().wait_outcome(Wait::all().timeout(WAIT_TIMEOUT)).await?;
        assert!(began.elapsed() > LONG_OUTAGE, "the wait did not live through the outage");
        assert_eq!(outcome.tally(), "1 completed", "the wait ended before the leaf");
        Ok(String::new())
    };
    let builder =
        builder(link).gate("gate", Gate::new().at_once(1)).agent(spec("lead"), lead).agent(spec("leaf"), leaf);
    let lead = run_one_child(builder, "lead").await;
    assert_eq!(lead.status(), Status::Completed, "{lead:?}");
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_only_a_read_of_notes_meets_does_not_use_up_a_wait() {
    async fn leaf(turn: Turn, link: Link) -> TurnResult {
        turn.note("a note").await?;
        sleep(SECOND).await;
        link.break_for(Outage::Away, LONG_OUTAGE);
        assert_eq!(turn.notes::<String>().await?, ["a note"]);
        sleep(WORK_AFTER_OUTAGE).await;
        Ok(String::new())
    }

    let link = Link::steady(&MemoryStore::new());
    assert_that_a_wait_outlasts(runner_with(&link, leaf), &link).await;
    assert_eq!(link.traffic().records_sent_in_outages, 0, "an ordinary commit met the outage");
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_only_a_gate_meets_does_not_use_up_a_wait() {
    async fn leaf(turn: Turn, link: Link) -> TurnResult {
        let only_permit = turn.enter("gate").await?;
        let leave_during_an_outage = async {
            // By then the second call's wait at the gate is on record, so it needs no commit during the outage.
            sleep(2 * SECOND).await;
            link.break_for(Outage::Away, LONG_OUTAGE);
            drop(only_permit);
        };
        let (second_permit, ()) = tokio::join!(turn.enter("gate"), leave_during_an_outage);
        let _second_permit = second_permit?;
        sleep(WORK_AFTER_OUTAGE).await;
        Ok(String::new())
    }

    let link = Link::steady(&MemoryStore::new());
    assert_that_a_wait_outlasts(runner_with(&link, leaf), &link).await;
    assert_eq!(link.traffic().records_sent_in_outages, 0, "an ordinary commit met the outage");
}

/// Begins an outage and makes a call, whose commit fails. The tree is reloaded before the call is answered.
async fn note_during_an_outage(turn: &Turn, link: &Link, length: Duration) {
    let began = Instant::now();
    link.break_for(Outage::Away, length);
    turn.note("a note").await.unwrap();
    assert!(began.elapsed() >= length, "the outage did not hold the call up");
}

/// Each reload decides the wait anew. It must leave out the outages that have ended, as well as the present one.
#[tokio::test(start_paused = true)]
async fn an_earlier_outage_does_not_use_up_a_wait() {
    async fn leaf(turn: Turn, link: Link) -> TurnResult {
        for length in [LONG_OUTAGE, SECOND / 10, SECOND / 10, SECOND / 10] {
            sleep(SECOND).await;
            note_during_an_outage(&turn, &link, length).await;
        }
        sleep(WORK_AFTER_OUTAGE).await;
        Ok(String::new())
    }

    let link = Link::steady(&MemoryStore::new());
    assert_that_a_wait_outlasts(runner_with(&link, leaf), &link).await;
    assert_eq!(link.traffic().records_sent_in_outages, 4, "each outage should fail the commit of one note");
}

/// A call counts as held up once it has taken a quarter of a second. Those quarters alone would pass the deadline here.
#[tokio::test(start_paused = true)]
async fn many_held_up_calls_do_not_use_up_a_deadline() {
    const CALLS: usize = 16;

    async fn worker(turn: Turn, link: Link) -> TurnResult {
        for _ in 0..CALLS {
            sleep(SECOND / 10).await;
            note_during_an_outage(&turn, &link, SECOND).await;
        }
        Ok(String::new())
    }

    let link = Link::steady(&MemoryStore::new());
    let limits = Limits::new().turn_timeout(3 * SECOND);
    let builder = builder(&link).limits(limits).agent(spec("worker"), runner_with(&link, worker));
    assert_eq!(run_one_child(builder, "worker").await.status(), Status::Completed);
    assert!(link.traffic().records_sent_in_outages >= CALLS, "each outage should fail a commit");
}

/// No turn can start while snapshot parts are being loaded. If the tree still asked for the free slot, it would be
/// offered the slot again and again.
#[tokio::test(start_paused = true)]
async fn a_tree_that_waits_for_snapshot_parts_does_not_spin() {
    let link = Link::steady(&MemoryStore::new());
    let may_return = Arc::new(Notify::new());
    let holder = {
        let may_return = may_return.clone();
        move |_: Turn| {
            let may_return = may_return.clone();
            async move {
                may_return.notified().await;
                TurnResult::Ok(String::new())
            }
        }
    };
    let quick = async |_: Turn| Ok(String::new());
    let builder = builder(&link).capacity(1).agent(spec("holder"), holder).agent(spec("quick"), quick);
    let runtime = builder.start().await.unwrap();
    let session = runtime.session("scenario").await.unwrap();

    // The early ones of these children are unloaded as the tree grows.
    let mut ended = Vec::new();
    for _ in 0..20 {
        ended.push(session.delegate(Spawn::new("quick", "task")).await.unwrap().id());
    }
    session.spawn(Spawn::new("holder", "task")).await.unwrap();
    let queued = session.spawn(Spawn::new("quick", "task")).await.unwrap();
    sleep(SECOND).await;
    assert_eq!(session.status(queued).await.unwrap().status(), Status::Queued);

    let reads_before = link.traffic().snapshot_reads;
    link.break_for(Outage::Paused, 5 * SECOND);
    let free_the_slot_during_the_load = async {
        sleep(SECOND).await;
        assert_eq!(link.traffic().snapshot_reads, reads_before + 1, "no snapshot part is being loaded");
        let clock_reads_before = link.traffic().clock_reads;
        may_return.notify_one();
        // A paused clock stands still while any task spins, so a sleep here would never end.
        for _ in 0..100 {
            yield_now().await;
        }
        // The tree reads the clock for each of its inputs.
        let clock_reads = link.traffic().clock_reads - clock_reads_before;
        assert!(clock_reads > 0, "the tree has not heard that the slot is free");
        assert!(clock_reads < 20, "the tree spins: it read the clock {clock_reads} times");
    };
    let (unloaded, ()) = tokio::join!(session.status(ended[2]), free_the_slot_during_the_load);

    assert_eq!(unloaded.unwrap().status(), Status::Completed);
    sleep(SECOND).await;
    assert_eq!(session.status(queued).await.unwrap().status(), Status::Completed);
}

/// The host gives up a `recv`, but cannot tell the tree's owner so. The repeat of the call comes back empty, and only
/// then does the first try take a message.
#[tokio::test(start_paused = true)]
async fn a_message_that_an_abandoned_call_takes_still_reaches_the_host() {
    let store = MemoryStore::with_lease(LEASE);
    let worker = async |_: Turn| {
        sleep(3 * SECOND).await;
        Ok(String::new())
    };
    let owner = Runtime::builder().store(store.clone()).agent(spec("worker"), worker).start().await.unwrap();
    let owners_session = owner.session("scenario").await.unwrap();
    let child = owners_session.spawn(Spawn::new("worker", "task")).await.unwrap();
    let deliveries = async || {
        let history = owner.observer().history(owners_session.id()).await.unwrap();
        history.iter().filter(|record| matches!(record.event(), Event::Delivered { .. })).count()
    };

    let link = Link::steady(&store);
    let host = builder(&link).capacity(0).only_own_roots().start().await.unwrap();
    let session = host.session("scenario").await.unwrap();
    timeout(SECOND, session.recv(LONG_OUTAGE)).await.unwrap_err();

    // The letter that would withdraw the first try is lost. A fence, which would void that try, is due 10 ms later.
    link.break_for(Outage::RefusesPosts, 2 * MILLISECOND);
    sleep(2 * MILLISECOND).await;
    let keep_back_the_fence = async {
        // The repeat is in the mail by then.
        sleep(6 * MILLISECOND).await;
        link.break_for(Outage::RefusesPosts, 4 * SECOND);
    };
    let (repeat, ()) = tokio::join!(session.recv(Duration::ZERO), keep_back_the_fence);
    assert_eq!(repeat, Ok(None));

    assert_eq!(deliveries().await, 0);
    sleep(3 * SECOND).await;
    assert_eq!(deliveries().await, 1, "the abandoned try did not take the child's ending");

    sleep(5 * SECOND).await;
    let message = session.recv(SECOND).await.unwrap();
    assert_eq!(message.map(|message| message.source()), Some(Source::Ending(child)));
}
