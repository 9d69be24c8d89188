//! Worker processes on a real server. `scripts/test-postgres` starts one, and runs these one at a time.

mod as_deployed;
mod outages;

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader},
    time::Duration,
};

use futures_util::TryStreamExt;
use subagents::{
    lifecycle::{Event, Record},
    observe::Observer,
    store::PostgresOptions,
    testing::*,
    *,
};

use crate::project::*;

const LEASE: Duration = Duration::from_secs(3);
const TIME_LIMIT: Duration = Duration::from_secs(90);

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run scripts/test-postgres"))
}

fn control(verb: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/with-postgres");
    assert!(std::process::Command::new(script).arg(verb).status().unwrap().success());
}

async fn sql(url: &str, statement: &str) -> Vec<tokio_postgres::Row> {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client.query(statement, &[]).await.unwrap()
}

/// A project whose store is a new, empty database.
pub async fn database() -> Project {
    let server = setting("SUBAGENTS_TEST_POSTGRES");
    let name = format!("test_{}", AgentId::generate().short());
    sql(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}")).await;
    let mut project = Project::new();
    project.store = format!("{server}/{name}?sslmode=disable");
    project
}

async fn store(project: &Project) -> PostgresStore {
    PostgresOptions::default().lease(LEASE).connect(&project.store).await.unwrap()
}

/// A process that calls, and has no runner.
async fn caller(project: &Project) -> (Runtime, Session) {
    let folder = files::load(project.path("agents")).unwrap();
    let builder =
        folder.agents().iter().map(|file| file.spec().clone()).fold(Runtime::builder(), RuntimeBuilder::declare);
    let limits = Limits::new().max_running(64).max_tree_running(64);
    let runtime = builder.store(store(project).await).limits(limits).start().await.unwrap();
    let session = runtime.session("r").await.unwrap();
    (runtime, session)
}

fn workers<const N: usize>(project: &Project) -> [(WorkerId, Process); N] {
    let started = [(); N].map(|()| project.start("worker --capacity 2 --lease 3s --json"));
    started.map(|mut worker| {
        let line = BufReader::new(worker.child().stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (serde_json::from_str::<serde_json::Value>(&line).unwrap()["worker"].as_str().unwrap().parse().unwrap(), worker)
    })
}

async fn history(observer: &Observer, root: AgentId) -> Vec<Record> {
    let history = observer.history(root).await.unwrap();
    check_history(&history).unwrap();
    history
}

fn started_on(history: &[Record], on: WorkerId) -> BTreeSet<AgentId> {
    let is_on = |record: &&Record| matches!(record.event(), Event::Started { worker, .. } if *worker == on);
    history.iter().filter(is_on).map(Record::agent).collect()
}

/// Three workers are each in two turns, four more children are queued, and one of the workers owns the tree.
struct FanOut {
    project: Project,
    victim: (WorkerId, Process),
    _others: Vec<(WorkerId, Process)>,
    session: Session,
    /// The children that the victim runs.
    hit: BTreeSet<AgentId>,
}

impl FanOut {
    async fn start(agent: &str, victim_owns: bool) -> Self {
        let project = database().await;
        let mut workers = Vec::from(workers::<3>(&project));
        let (first, session) = caller(&project).await;
        session.spawn_all((0..10).map(|n| Spawn::new(agent, format!("block{n}")))).await.unwrap();
        first.shutdown().await.unwrap();
        eventually("every worker is busy", || project.log().len() == 6);
        let (_, session) = caller(&project).await;
        let snapshot = session.diagnostics().await.unwrap();
        let victim =
            workers.remove(workers.iter().position(|(id, _)| (snapshot.owner == Some(*id)) == victim_owns).unwrap());
        let hit = started_on(&history(&session.observer(), session.id()).await, victim.0);
        assert_eq!(hit.len(), 2);
        Self { project, victim, _others: workers, session, hit }
    }

    /// Lets all end. The parent gets each ending once, and only the victim's turns are lost.
    async fn finish(&self, fate: Status) -> Vec<Record> {
        self.project.write("go", "");
        let ended =
            tokio::time::timeout(TIME_LIMIT, self.session.endings().try_collect::<Vec<_>>()).await.unwrap().unwrap();
        assert_eq!((ended.len(), ended.iter().map(Child::id).collect::<BTreeSet<_>>().len()), (10, 10));
        for child in ended {
            assert_eq!(child.status(), if self.hit.contains(&child.id()) { fate } else { Status::Completed });
        }
        assert_eq!(self.project.log().len(), if fate == Status::Detached { 10 } else { 12 });
        history(&self.session.observer(), self.session.id()).await
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn the_store_conforms() {
    store_conformance(PostgresStore::connect(&database().await.store).await.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn a_killed_workers_turns_follow_their_policy_and_the_others_go_on() {
    for (agent, fate, victim_owns) in
        [("work", Status::Detached, true), ("work", Status::Detached, false), ("resume", Status::Completed, true)]
    {
        let mut fan_out = FanOut::start(agent, victim_owns).await;
        fan_out.victim.1.signal("KILL");
        fan_out.finish(fate).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn no_write_lands_of_a_worker_that_was_paused_past_its_lease() {
    for victim_owns in [true, false] {
        let mut fan_out = FanOut::start("work", victim_owns).await;
        fan_out.victim.1.pause();
        let before = fan_out.finish(Status::Detached).await;
        // Its commands have ended meanwhile, so it wakes with results to write.
        fan_out.victim.1.signal("CONT");
        let mut warnings = BufReader::new(fan_out.victim.1.child().stderr.take().unwrap()).lines();
        assert!(warnings.any(|line| line.unwrap().contains("lease could not be renewed")));
        fan_out.victim.1.signal("TERM");
        fan_out.victim.1.child().wait().unwrap();
        assert_eq!(history(&fan_out.session.observer(), fan_out.session.id()).await, before);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn sigterm_drains_a_worker() {
    let mut fan_out = FanOut::start("work", true).await;
    fan_out.victim.1.signal("TERM");
    let mut notes = BufReader::new(fan_out.victim.1.child().stderr.take().unwrap()).lines();
    assert!(notes.next().unwrap().unwrap().starts_with("stopping"));
    fan_out.project.write("go", "");
    assert!(fan_out.victim.1.child().wait().unwrap().success());
    assert_eq!(fan_out.session.wait_outcome(Wait::all().timeout(TIME_LIMIT)).await.unwrap().tally(), "10 completed");
    assert_eq!(fan_out.project.log().len(), 10);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn nothing_is_lost_and_no_wait_hangs_when_the_server_restarts() {
    let project = database().await;
    let _workers = workers::<2>(&project);
    let (_, session) = caller(&project).await;
    let mut acknowledged = session.spawn_all((0..100).map(|n| Spawn::new("resume", format!("nap{n}")))).await.unwrap();
    let waiter = tokio::spawn({
        let session = session.clone();
        async move { session.wait(Wait::all().forever()).await }
    });

    for (started, outage) in [(10, Duration::ZERO), (30, LEASE * 2)] {
        eventually("the work goes on", || project.log().len() >= started);
        control("--crash");
        let request = Spawn::new("resume", "during").key(started.to_string());
        assert!(
            tokio::time::timeout(TIME_LIMIT, session.spawn(request.clone())).await.unwrap().unwrap_err().is_transient()
        );
        tokio::time::timeout(TIME_LIMIT, session.wait(Wait::all().timeout(Duration::from_millis(100))))
            .await
            .unwrap()
            .ok();
        tokio::time::sleep(outage).await;
        control("--start");
        let again = async {
            loop {
                if let Ok(id) = session.spawn(request.clone()).await {
                    break id;
                }
            }
        };
        acknowledged.push(tokio::time::timeout(TIME_LIMIT, again).await.unwrap());
    }
    let listeners = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query = 'LISTEN subagents'";
    while sql(&project.store, listeners).await.is_empty() {}

    let children = tokio::time::timeout(TIME_LIMIT, waiter).await.unwrap().unwrap().unwrap();
    assert!(children.iter().map(Child::id).eq(acknowledged));
    assert_eq!(summarize(children).tally(), "102 completed");
    history(&session.observer(), session.id()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn a_cancel_and_a_deadline_reach_another_worker_and_every_command_takes_the_url() {
    let project = database().await;
    let _workers = workers::<1>(&project);
    let run = project.start("run work block1 --root r --capacity 0");
    eventually("it runs", || project.log().len() == 1);
    for words in
        ["tree", "tree r", "events r", "report r", "diagnostics r", "asks r", "send r hello", "prune --older-than 0s"]
    {
        project.run(words).exits(0, &[]);
    }
    project.run(&format!("cancel {}", project.children("r", "id")[0])).exits(0, &["is cancelled"]);
    run.finish().exits(1, &["1 cancelled"]);
    project.run("run work block2 --capacity 0 --timeout 500ms").exits(1, &["1 timed out"]);
    project.run("run work a b c --capacity 0").exits(0, &["3 completed"]);
    eventually("the trees are pruned", || {
        project.run("prune --older-than 0s").code == Some(0) && project.json("tree") == serde_json::json!([])
    });
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn verbs_work_in_another_workers_turn_and_a_suspended_parent_holds_no_lease() {
    let project = database().await;
    let lead = Script::new()
        .spawn(Spawn::new("resume", "first"))
        .wait(Wait::all())
        .report("nul \0 inside")
        .spawn(Spawn::new("late", "x"));
    let spec = |name: &str| AgentSpec::new(name, "Does whatever the test says");
    let start = async |runs: &[&str]| {
        let builder = ["resume", "late"].map(spec).into_iter().fold(Runtime::builder(), RuntimeBuilder::declare);
        let builder = runs
            .iter()
            .fold(builder, |builder, name| builder.runner(name, ScriptedRunner::new().on("lead", lead.clone())));
        builder.store(store(&project).await).start().await.unwrap()
    };
    let first = start(&["resume"]).await;
    let (_, session) = caller(&project).await;
    let id = session.spawn(Spawn::new("resume", "lead")).await.unwrap();
    assert_eq!(session.recv(TIME_LIMIT).await.unwrap().unwrap().text(), "nul \0 inside");
    let mut trees = session.observer().watch_tree(id);
    let is_parked =
        |tree: observe::TreeStatus| tree.top().reason == Some(QueueReason::Children) && tree.owner().is_none();
    tokio::time::timeout(TIME_LIMIT, async { while !is_parked(trees.try_next().await.unwrap().unwrap()) {} })
        .await
        .unwrap();

    first.shutdown().await.unwrap();
    let second = start(&["resume", "late"]).await;
    assert!(session.wait_outcome(Wait::all().timeout(TIME_LIMIT)).await.unwrap().is_complete());
    assert!(started_on(&history(&session.observer(), id).await, second.worker()).contains(&id));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn a_bad_connection_names_its_cause_and_not_the_password() {
    let project = database().await;
    let refused = |url: &str, cause: &str| {
        let ran = project.run(&format!("run work a --store {url}"));
        ran.exits(2, &[cause]);
        assert!(!ran.err.contains("secret"), "{ran:?}");
    };
    project.run("tree").exits(2, &["does not exist"]);
    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    refused(&format!("postgres://test:secret@{unused}/test"), "refused");
    refused(&project.store.replace("secret", "wrong-secret"), "password authentication failed");
    refused(&project.store.replace("disable", "secret"), "malformed");

    let tls = project.store.replace("disable", "require");
    refused(&tls, "SSL_CERT_FILE");
    let mut trusting = project.command(&format!("run work a --store {tls}"));
    Process::of(trusting.env("SSL_CERT_FILE", setting("SUBAGENTS_TEST_POSTGRES_FOLDER") + "/server.crt"))
        .finish()
        .exits(0, &["1 completed"]);

    sql(&project.store, "UPDATE subagents.format SET version = version + 1").await;
    refused(&project.store, "newer format");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn three_workers_never_pass_a_gate_together() {
    let project = crate::gates::with_thinker(database().await);
    let run = project.start("run thinker --each inputs --root r1 --capacity 0 --max-running 12");
    let finish = |_workers: Vec<Process>| run.finish().exits(0, &["60 completed"]);
    crate::gates::three_share_a_gate(&project, |_| "worker --capacity 4 --lease 3s".into(), finish).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn hosts_share_a_root_and_children_outlive_them() {
    crate::hosts::check_that_hosts_share_a_root(&crate::hosts::with_shell(database().await));
    crate::hosts::check_that_children_outlive_their_host(&crate::hosts::with_shell(database().await));
}
