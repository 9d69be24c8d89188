//! A server that restarts, turns read-only or goes silent, and processes that take only their own work.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    net::{TcpListener, TcpStream},
    time::sleep,
};

use super::{caller, control, database, history, setting, sql, started_on, workers};
use crate::{carrying_on::model_agents_outlast, project::*};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn model_agents_outlast_a_restart() {
    for flags in ["", "--capacity 0"] {
        let project = database().await;
        let restart = async |let_models_answer: &dyn Fn()| {
            control("--crash");
            let_models_answer();
            sleep(Duration::from_millis(1500)).await;
            control("--start");
        };
        model_agents_outlast(&project, flags, restart).await.exits(0, &["unavailable"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn model_agents_outlast_a_server_that_is_read_only() {
    let project = database().await;
    let admin = setting("SUBAGENTS_TEST_POSTGRES") + "/postgres";
    let set = async |value: &str| {
        sql(&admin, &format!("ALTER SYSTEM SET default_transaction_read_only = {value}")).await;
        sql(&admin, "SELECT pg_reload_conf()").await;
        while sql(&admin, "SHOW default_transaction_read_only").await[0].get::<_, &str>(0) != value {}
    };
    let read_only = async |let_models_answer: &dyn Fn()| {
        set("on").await;
        let_models_answer();
        sleep(Duration::from_secs(2)).await;
        set("off").await;
    };
    model_agents_outlast(&project, "", read_only).await.exits(0, &["read-only"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn connections_that_go_silent_are_replaced_inside_the_lease() {
    let mut project = database().await;
    let server = setting("SUBAGENTS_TEST_POSTGRES").rsplit_once('@').unwrap().1.to_owned();
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let era = tokio::sync::watch::Sender::new(());
    project.store = project.store.replace(&server, &proxy.local_addr().unwrap().to_string());
    let eras = era.clone();
    let silenced = Arc::new(AtomicU32::new(0));
    let count = silenced.clone();
    tokio::spawn(async move {
        loop {
            let mut near = proxy.accept().await.unwrap().0;
            let mut far = TcpStream::connect(&server).await.unwrap();
            let mut era = eras.subscribe();
            let count = count.clone();
            tokio::spawn(async move {
                tokio::select! {
                    _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                    _ = era.changed() => { count.fetch_add(1, SeqCst); std::future::pending().await }
                }
            });
        }
    });
    let silence = async |let_models_answer: &dyn Fn()| {
        era.send_replace(());
        eventually("they are silent", || silenced.load(SeqCst) > 1);
        let_models_answer();
    };
    let ran = model_agents_outlast(&project, "--lease 4s", silence).await;
    assert!(ran.err.contains("did not answer in time") && !ran.err.contains("lease"), "{ran:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn a_short_run_leaves_another_trees_queue_alone() {
    let project = database().await;
    let (_, session) = caller(&project).await;
    session.spawn_all((0..22).map(|n| subagents::Spawn::new("work", format!("block{n}")))).await.unwrap();
    project.run("run work nap1 nap2 nap3 nap4 nap5 nap6 nap7 nap8 nap9 --max-running 1").exits(0, &["9 completed"]);
    assert_eq!(project.children("r", "status"), ["queued"; 22]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn a_wide_run_spreads_over_idle_workers() {
    let project = database().await;
    let workers = workers::<2>(&project);
    project.write("list", (0..40).map(|n| format!("block{n}\n")).collect::<String>());
    let run = project.start("run work --each list --max-running 200 --root wide");
    eventually("all three processes are full", || project.log().len() == 32 + 2 + 2);
    project.write("go", "");
    run.finish().exits(0, &["40 completed"]);
    let observer = caller(&project).await.0.observer();
    let history = history(&observer, observer.resolve("wide").await.unwrap()).await;
    assert!(workers.iter().all(|(id, _)| started_on(&history, *id).len() >= 2));
}
