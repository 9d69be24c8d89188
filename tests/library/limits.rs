//! A service's rate or usage limit is a delay.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use subagents::{observe::FindingKind, *};
use tokio::time::Instant;

use crate::{leads::Log, rig::*};

/// Each call takes a second. Until `lifts` it is refused, and logs `no`.
#[derive(Clone)]
struct Service {
    lifts: Instant,
    names_its_end: bool,
    log: Log,
}

impl Service {
    fn limited_for(time: Duration) -> Self {
        Self { lifts: Instant::now() + time, names_its_end: false, log: Log::default() }
    }

    fn count(&self, line: &str) -> usize {
        self.log.all().iter().filter(|logged| *logged == line).count()
    }
}

#[async_trait]
impl Runner for Service {
    async fn run(&self, turn: Turn) -> TurnResult {
        let call = || async {
            loop {
                let permit = turn.enter_service("api").await?;
                pass(secs(1)).await;
                let left = self.lifts.saturating_duration_since(Instant::now());
                if left.is_zero() {
                    self.log.add("yes");
                    return Ok(turn.input().to_owned());
                }
                self.log.add("no");
                permit.limited(self.names_its_end.then_some(left), "out of quota");
            }
        };
        if turn.input() == "in a step" { turn.step("call", call).await } else { call().await }
    }
}

fn hurried(input: &str) -> Spawn {
    job(input).timeout(secs(3))
}

#[tokio::test(start_paused = true)]
async fn forty_tasks_wait_out_a_limit_with_no_deadline_running_and_through_a_crash() {
    let service = Service::limited_for(secs(3000));
    let mut rig = Rig::limited(service.clone(), Limits::new().turn_timeout(secs(3))).await;
    rig.spawn_all((0..40).map(|n| if n % 2 == 0 { hurried("a") } else { job("a") })).await.unwrap();
    pass(secs(1000)).await;
    for child in rig.observer().list(rig.id()).await.unwrap() {
        assert_eq!((child.status, child.reason), (Status::Queued, Some(QueueReason::Limit)));
        says(child.waits_for.unwrap(), &["the limit of api: out of quota"]);
    }
    let diagnostics = rig.diagnostics().await.unwrap();
    assert!(diagnostics.turns.is_empty());
    assert_eq!(Vec::from_iter(diagnostics.findings.iter().map(|found| found.kind)), [FindingKind::UsageLimit]);

    rig.crash().await;
    assert_eq!(summarize(rig.all().await).tally(), "40 completed");
    assert_eq!(service.count("yes"), 40);
    // Six had begun. Then one tries after 4, 8, … and 256 seconds, and every five minutes.
    assert_eq!(service.count("no"), 6 + 7 + 8);
}

#[tokio::test(start_paused = true)]
async fn nobody_tries_before_the_time_that_a_limit_names() {
    let service = Service { names_its_end: true, ..Service::limited_for(secs(1200)) };
    let rig = Rig::new(service.clone()).await;
    rig.spawn_all(["a", "a", "in a step"].map(hurried)).await.unwrap();
    pass(secs(1199)).await;
    assert_eq!(rig.now().await, [Status::Queued, Status::Queued, Status::Running]);
    pass(secs(4)).await;
    assert_eq!(rig.now().await, [Status::Completed; 3]);
    assert_eq!(service.count("no"), 3);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_goes_on_after_the_limit() {
    let runner = async |turn: Turn| {
        let permit = turn.enter_service("api").await?;
        permit.succeeded();
        pass(secs(2)).await;
        if turn.notes::<bool>().await?.is_empty() {
            turn.note(&true).await?;
            permit.limited(Some(secs(100)), "later");
            let _ = turn.enter_service("api").await?;
        }
        Ok(String::new())
    };
    let rig = Rig::new(runner).await;
    rig.spawn(hurried("a")).await.unwrap();
    pass(secs(102) + ms(900)).await;
    assert_eq!(rig.now().await, [Status::Running]);
    assert_eq!(statuses(&rig.all().await), [Status::TimedOut]);
}

#[tokio::test(start_paused = true)]
async fn another_tries_if_the_probe_is_cancelled_and_a_retry_tries_at_once() {
    let service = Service { names_its_end: true, ..Service::limited_for(secs(1200)) };
    let rig = Rig::new(service.clone()).await;
    let [first, _] = rig.jobs(["a", "b"]).await;
    pass(secs(10)).await;
    assert_eq!(rig.retry(rig.id()).await.unwrap(), []);
    pass(ms(500)).await;
    rig.cancel(first).await.unwrap();
    pass(secs(10)).await;
    assert_eq!(service.count("no"), 3, "the cancelled runner ignores its token, and ends its call");
    assert_eq!(statuses(&rig.all().await), [Status::Cancelled, Status::Completed]);
}

#[tokio::test(start_paused = true)]
async fn many_429s_lower_how_many_calls_run_at_once() {
    let at_once = Arc::new(AtomicU32::new(0));
    let refused = Arc::new(AtomicU32::new(0));
    let counters = (at_once, refused.clone());
    let runner = move |turn: Turn| {
        let (at_once, refused) = counters.clone();
        async move {
            loop {
                let permit = turn.enter_service("api").await?;
                if at_once.load(SeqCst) < 4 {
                    at_once.fetch_add(1, SeqCst);
                    pass(secs(1)).await;
                    at_once.fetch_sub(1, SeqCst);
                    return Ok(String::new());
                }
                refused.fetch_add(1, SeqCst);
                permit.throttled(None, "429");
            }
        }
    };
    let rig = Rig::limited(runner, Limits::new().max_running(64).max_tree_running(64)).await;
    rig.spawn_all((0..400).map(|_| job("a"))).await.unwrap();
    assert_eq!(summarize(rig.all().await).tally(), "400 completed");
    assert!(refused.load(SeqCst) < 200, "{refused:?} calls were refused");
}

#[tokio::test(start_paused = true)]
async fn a_failed_login_fails_the_others_without_a_call() {
    let log = Log::default();
    let calls = log.clone();
    let runner = move |turn: Turn| {
        let calls = calls.clone();
        async move {
            let permit = turn.enter_service("api").await?;
            calls.add("call");
            permit.refuse_all("log in first");
            Err(TurnError::new("log in first"))
        }
    };
    let rig = Rig::limited(runner, Limits::new().max_running(1)).await;
    rig.jobs(["a"; 5]).await;
    rig.all().await.iter().for_each(|child| says(child.error().unwrap(), &["log in first"]));
    assert_eq!(log.all().len(), 1);
    pass(secs(31)).await;
    rig.retry(rig.id()).await.unwrap();
    rig.all().await;
    assert_eq!(log.all().len(), 2);
}
