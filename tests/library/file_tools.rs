//! `Read`, `Grep` and `Glob`, as a model calls them.

#![cfg(all(unix, feature = "sqlite"))]

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};
use subagents::*;

use crate::{model::runner, model_server::*, rig::*};

#[tokio::test]
async fn they_read_the_folder_and_nothing_else() {
    let top = tempfile::tempdir().unwrap();
    let path = |name: &str| top.path().join(name);
    fs::create_dir_all(path("in/src")).unwrap();
    fs::create_dir(path("in/.git")).unwrap();
    let many: String = (1..=5000).map(|n| format!("line {n}\n")).collect();
    for (name, content) in [
        ("secret", "needle outside"),
        ("in/src/a.rs", "\u{feff}one\r\nNeedle\r\nthree\r\n"),
        ("in/b.md", "needle\nneedle\n"),
        ("in/.gitignore", "built\n"),
        ("in/built", "needle"),
        ("in/binary", "needle\0"),
        ("in/many", &many),
        ("in/.env", "KEY=my-own-key-123"),
    ] {
        fs::write(path(name), content).unwrap();
    }
    fs::File::create(path("in/src/huge")).unwrap().set_len(1 << 32).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(path("in/pipe")).status().unwrap().success());
    let store = SqliteStore::open(path("in/store.db")).unwrap();
    fs::hard_link(path("in/store.db"), path("in/src/hard")).unwrap();
    for (target, link) in [("../secret", "in/out"), ("..", "in/up"), ("store.db-wal", "in/log"), ("b.md", "in/same")] {
        symlink(target, path(link)).unwrap();
    }

    let read = |path: &str| ("Read", json!({"file_path": path}));
    let cases = [
        (read("src/a.rs"), "1\tone\n2\tNeedle\n3\tthree\n"),
        (read(path("in/same").to_str().unwrap()), "1\tneedle\n2"),
        (
            ("Read", json!({"file_path": "many", "offset": 7, "limit": "1"})),
            "7\tline 7\n[the file has 5000 lines; go on with offset 8]",
        ),
        (read("many"), "go on with offset 1"),
        (read(".env"), "KEY=[secret]"),
        (read("../secret"), "outside your folder"),
        (read(path("secret").to_str().unwrap()), "outside your folder"),
        (read("out"), "outside your folder"),
        (read("up/secret"), "outside your folder"),
        (read("./store.db"), "belongs to the store"),
        (read("log"), "belongs to the store"),
        (read("src/hard"), "belongs to the store"),
        (read("binary"), "binary"),
        (read("src/huge"), "16 MiB"),
        (read("pipe"), "no plain file"),
        (read("src"), "a folder"),
        (read("missing"), "No such file"),
        (("Grep", json!({"pattern": "needle", "-i": true})), "b.md\nsrc/a.rs\n\n[2 files were too large"),
        (
            ("Grep", json!({"pattern": "^Needle$", "type": "rust", "output_mode": "content", "-B": 1})),
            "src/a.rs-1-one\nsrc/a.rs:2:Needle\n",
        ),
        (("Grep", json!({"pattern": "needle", "glob": "*.{md,txt}", "output_mode": "count"})), "b.md:2\n"),
        (("Grep", json!({"pattern": "one.*three", "path": "src/a.rs", "multiline": true})), "src/a.rs\n"),
        (
            (
                "Grep",
                json!({"pattern": "line", "path": "many", "output_mode": "content", "head_limit": 1, "offset": 1}),
            ),
            "many:2:line 2\n[there is more",
        ),
        (("Grep", json!({"pattern": "needle", "path": "up"})), "outside your folder"),
        (("Grep", json!({"pattern": "(((a{100}){100}){100})"})), "size limit"),
        (("Grep", json!({"pattern": "("})), "unclosed group"),
        (("Glob", json!({"pattern": "**/*.rs"})), "src/a.rs\n"),
        (("Glob", json!({"pattern": "{store*,secret}"})), "Nothing was found"),
        (("Glob", json!({"pattern": "../*"})), "outside your folder"),
    ];
    let all = cases.clone().map(|(call, _)| call);
    let server =
        ModelServer::start(move |request| if request.step() == 0 { calls(all.clone()) } else { text("done") }).await;
    let runner =
        [HostTool::read(), HostTool::grep(), HostTool::glob()].into_iter().fold(runner(&server), ModelRunner::tool);
    let reader = spec("a").cwd(path("in"));
    let runtime =
        Runtime::builder().store(store).agent(reader, runner.api_key("my-own-key-123")).start().await.unwrap();
    runtime.session("test").await.unwrap().delegate(Spawn::new("a", "go")).await.unwrap();

    let results: Vec<Value> = server.requests()[1].results();
    for ((call, expected), result) in cases.iter().zip(&results) {
        assert!(result.as_str().or(result["error"].as_str()).unwrap().contains(expected), "{call:?} gave {result}");
    }
    assert_eq!(results.len(), cases.len());
}
