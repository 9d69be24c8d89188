//! TLS, variables, roles, poolers and older schemas, as people have them.

use std::net::{TcpListener, TcpStream};

use subagents::{PostgresStore, store::PostgresOptions, testing::store_conformance};

use super::{control, database, setting, sql, workers};
use crate::project::*;

fn port() -> String {
    setting("SUBAGENTS_TEST_POSTGRES").rsplit_once(':').unwrap().1.into()
}

fn name_of(project: &Project) -> String {
    project.store.rsplit_once('/').unwrap().1.split('?').next().unwrap().into()
}

async fn set_default(project: &Project, setting: &str, value: &str) {
    sql(&project.store, &format!("ALTER DATABASE {} SET {setting} = '{value}'", name_of(project))).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn a_self_signed_certificate_is_verified_as_far_as_the_mode_says() {
    let project = database().await;
    let folder = setting("SUBAGENTS_TEST_POSTGRES_FOLDER");
    // As in PostgreSQL's manual: marked as an authority, and named by its subject alone.
    let make = format!(
        "for name in other own; do openssl req -new -x509 -nodes -subj /CN=localhost -out $name.crt -keyout $name.key; done
         cp {folder}/server.crt {folder}/server.key . && cat own.crt > {folder}/server.crt && cat own.key > {folder}/server.key"
    );
    let shell = |script: &str| {
        Process::of(project.program("sh").args(["-c", script])).finish().exits(0, &[]);
        control("--crash");
        control("--start");
    };
    shell(&make);
    let run = |host: &str, query: &str| {
        project.run(&format!(
            "run work a --store postgres://test:secret@{host}:{}/{}?{query}",
            port(),
            name_of(&project)
        ))
    };
    let accepted = [
        run("localhost", "sslmode=verify-full&sslrootcert=own.crt"),
        run("localhost", "sslrootcert=own.crt"),
        run("127.0.0.1", "sslmode=verify-ca&sslrootcert=own.crt"),
        run("127.0.0.1", "sslmode=no-verify"),
    ];
    let refused = [
        run("127.0.0.1", "sslmode=verify-full&sslrootcert=own.crt"),
        run("localhost", "sslmode=verify-ca&sslrootcert=other.crt"),
        run("localhost", "sslmode=require"),
        run("localhost", ""),
    ];
    run("localhost", "sslrootcert=missing.crt").exits(2, &["sslrootcert=missing.crt cannot be used"]);
    shell(&format!("cat server.crt > {folder}/server.crt && cat server.key > {folder}/server.key"));
    for ran in accepted {
        ran.exits(0, &["1 completed"]);
    }
    for ran in refused {
        ran.exits(2, &["certificate", "sslrootcert=", "sslmode=no-verify"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn the_pg_variables_fill_in_what_the_url_leaves_out() {
    let project = database().await;
    let certificate = setting("SUBAGENTS_TEST_POSTGRES_FOLDER") + "/server.crt";
    for (url, password) in [("postgres://", "secret"), ("postgres://test:secret@127.0.0.1", "wrong")] {
        let mut command = project.command(&format!("run work a --store {url}"));
        command.envs([
            ("PGHOST", "127.0.0.1"),
            ("PGUSER", "test"),
            ("PGPASSWORD", password),
            ("PGSSLMODE", "verify-full"),
        ]);
        command.envs([("PGPORT", port()), ("PGDATABASE", name_of(&project)), ("PGSSLROOTCERT", certificate.clone())]);
        Process::of(&mut command).finish().exits(0, &["1 completed"]);
    }
    assert_eq!(project.json("tree").as_array().unwrap().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn a_coding_agent_does_not_inherit_the_password() {
    let project = database().await;
    project.sh("mkdir sessions");
    crate::coding_agents::add(&project, "coder", "junk", "");
    let mut command = project.command("run coder --approve all");
    command.arg("sh env > variables ;; say done").envs([
        ("PGPASSWORD", "secret"),
        ("DATABASE_URL", &project.store),
        ("KEPT", "yes"),
    ]);
    Process::of(&mut command).finish().exits(0, &["1 completed"]);
    let variables = project.sh("cat variables");
    assert!(variables.contains("KEPT=yes") && !variables.contains("secret"), "{variables}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn a_role_needs_only_its_own_schema() {
    let mut project = database().await;
    let admin = project.store.clone();
    let role = name_of(&project);
    sql(&admin, &format!("CREATE ROLE {role} LOGIN PASSWORD 'secret'")).await;
    project.store = admin.replace("test:", &format!("{role}:"));
    project.run("run work a").exits(2, &["CREATE SCHEMA subagents AUTHORIZATION"]);
    sql(&admin, &format!("CREATE SCHEMA subagents AUTHORIZATION {role}")).await;
    project.run("run work a").exits(0, &["1 completed"]);
    project.run("prune --older-than 0s").exits(0, &["removed"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn everything_works_through_pgbouncer_in_both_modes() {
    for (mode, pool, isolation) in
        [("session", 60, "read committed"), ("transaction", 2, "read committed"), ("transaction", 2, "serializable")]
    {
        let mut project = database().await;
        set_default(&project, "default_transaction_isolation", isolation).await;
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=test password=secret\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {}\nunix_socket_dir =\nauth_type = any\npool_mode = {mode}\ndefault_pool_size = {pool}\n",
            port(),
            address.port()
        );
        project.write("pgbouncer.ini", settings);
        // It refuses to run as root.
        let start = r#"PATH=$PATH:/usr/sbin; [ "$(id -u)" != 0 ] || set -- -u nobody; chmod a+rx .; exec pgbouncer -q "$@" pgbouncer.ini"#;
        let _pooler = Process::of(project.program("sh").args(["-c", start]));
        eventually("the pooler listens", || TcpStream::connect(address).is_ok());
        project.store = project.store.replace(&format!(":{}/", port()), &format!(":{}/", address.port()));
        project.store += "&pgbouncer=true&gssencmode=disable";

        store_conformance(PostgresStore::connect(&project.store).await.unwrap()).await;
        let _workers = workers::<2>(&project);
        project.write("list", (0..40).map(|n| format!("{n}\n")).collect::<String>());
        project.run("run work --each list --root r --capacity 0").exits(0, &["40 completed"]);
        for words in ["tree r", "diagnostics r", "events r", "close r", "prune --older-than 0s"] {
            project.run(words).exits(0, &[]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn format_1_is_read_only_after_its_upgrade_which_waits_until_the_old_release_has_gone() {
    let project = database().await;
    project.run("run work a fail --root r").exits(1, &[]);
    let url = &project.store;
    sql(url, "DROP TABLE subagents.gates, subagents.snapshots").await;
    sql(url, "ALTER TABLE subagents.workers DROP format").await;
    sql(url, "ALTER TABLE subagents.roots DROP summary").await;
    sql(url, "DROP INDEX subagents.agents_root_agent_idx").await;
    sql(url, "CREATE INDEX ON subagents.agents (root)").await;
    sql(url, "UPDATE subagents.format SET version = 1").await;
    // This is how that release joins a store.
    let join = "INSERT INTO subagents.workers VALUES (gen_random_uuid(), clock_timestamp() + interval '1 hour')";
    let format = async || sql(url, "SELECT version FROM subagents.format").await[0].get::<_, i64>(0);
    sql(url, join).await;
    let refusal = PostgresOptions::default().read_only().connect(url).await.unwrap_err();
    assert!(refusal.to_string().contains("has format 1 and must be upgraded"), "{refusal}");
    for words in ["tree r", "resume r"] {
        project.run(words).exits(2, &["subagents 0.1 is using it", "stop every"]);
    }
    assert_eq!(format().await, 1);

    sql(url, "UPDATE subagents.workers SET expires = clock_timestamp()").await;
    project.run("tree r").exits(0, &["1 completed, 1 failed"]);
    assert_eq!(format().await, 3);
    project.run("resume r").exits(1, &["1 completed, 1 failed"]);
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    assert!(client.execute(join, &[]).await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn a_snapshot_is_kept_rebuilt_and_pruned() {
    let project = database().await;
    let words = "run work wordy1 wordy2 wordy3 wordy4 wordy5 wordy6 --root r --json";
    let parts = async || sql(&project.store, "SELECT 1 FROM subagents.snapshots WHERE length(body) > 1").await.len();
    let first = project.run(words).json();
    assert_eq!(parts().await, 3);
    sql(&project.store, "UPDATE subagents.snapshots SET body = 'x'").await;
    assert!(project.run(words).json() == first);
    assert_eq!(parts().await, 3);
    sql(&project.store, "UPDATE subagents.pages SET body = 'x' WHERE first = 1").await;
    assert!(project.run(words).json() == first);
    project.run("delete r").exits(0, &[]);
    assert_eq!(parts().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn a_crash_loses_no_run_though_the_database_does_not_wait_for_its_disk() {
    let project = database().await;
    set_default(&project, "synchronous_commit", "off").await;
    // The server would otherwise write its log by itself within a fifth of a second.
    sql(&project.store, "ALTER SYSTEM SET wal_writer_delay = '10s'").await;
    sql(&project.store, "SELECT pg_reload_conf()").await;
    let run = project.run("run work a b --root r");
    control("--crash");
    control("--start");
    sql(&project.store, "ALTER SYSTEM RESET wal_writer_delay").await;
    sql(&project.store, "SELECT pg_reload_conf()").await;

    run.exits(0, &["2 completed"]);
    project.run("tree r").exits(0, &["2 completed"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run scripts/test-postgres"]
async fn first_starts_at_once_all_work_where_the_default_is_serializable() {
    let project = database().await;
    set_default(&project, "default_transaction_isolation", "serializable").await;
    let runs: Vec<Process> = (0..4).map(|n| project.start(&format!("run work a b c d e f --root r{n}"))).collect();
    for run in runs {
        let ran = run.finish();
        ran.exits(0, &["6 completed"]);
        assert!(!ran.err.contains("serialize"), "{ran:?}");
    }
}
