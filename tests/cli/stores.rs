//! Stores in which one byte has changed.

use rusqlite::Connection;
use serde_json::Value;

use crate::project::*;

fn open(project: &Project) -> Connection {
    Connection::open(project.path("subagents.db")).unwrap()
}

/// Changes the last byte of `text`, in the latest row of the table that has it.
#[track_caller]
fn flip(project: &Project, table: &str, column: &str, text: &str) {
    let db = open(project);
    let select = format!("SELECT rowid, {column} FROM {table} WHERE instr({column}, ?1) ORDER BY rowid DESC");
    let (row, mut body): (i64, Vec<u8>) = db.query_row(&select, [text.as_bytes()], |row| row.try_into()).unwrap();
    let start = memchr::memmem::rfind(&body, text.as_bytes()).unwrap();
    body[start + text.len() - 1] ^= 1;
    db.execute(&format!("UPDATE {table} SET {column} = ?1 WHERE rowid = ?2"), (body, row)).unwrap();
}

#[test]
fn a_damaged_status_row_is_reported_and_the_history_stands_in() {
    let project = Project::new();
    project.run("run work apple fail --root r").exits(1, &[]);
    let before = project.json("tree r");
    flip(&project, "recent", "rows", r#""name":"apple"#);
    let tree = project.run("tree r --json");
    tree.exits(0, &["status rows are damaged", "checksum"]);
    assert_eq!(tree.json(), before);
}

#[tokio::test]
async fn no_flipped_byte_in_the_rows_or_the_summary_gives_a_wrong_tree() {
    let project = Project::new();
    project.run("run work a fail --root r").exits(1, &[]);
    let store = subagents::SqliteStore::open_read_only(project.path("subagents.db")).unwrap();
    let observer = subagents::observe::Observer::new(store);
    let root = observer.resolve("r").await.unwrap();
    let tree = observer.tree_status(root).await.unwrap();
    let overview = observer.overview(root).await.unwrap();

    let db = open(&project);
    db.execute_batch("PRAGMA synchronous = OFF").unwrap();
    for (table, column) in [("recent", "rows"), ("roots", "summary")] {
        let select = format!("SELECT rowid, {column} FROM {table} WHERE length({column}) > 0 ORDER BY rowid DESC");
        let (row, sound): (i64, Vec<u8>) = db.query_row(&select, [], |row| row.try_into()).unwrap();
        let update = format!("UPDATE {table} SET {column} = ?1 WHERE rowid = ?2");
        for place in 0..sound.len() {
            let mut body = sound.clone();
            body[place] ^= 1 << (place % 8);
            db.execute(&update, (body, row)).unwrap();
            assert_eq!(observer.tree_status(root).await.unwrap(), tree, "byte {place} of {column}");
            let now = observer.overview(root).await.unwrap();
            assert_eq!((now.status, &now.statuses), (overview.status, &overview.statuses), "byte {place} of {column}");
        }
        db.execute(&update, (sound, row)).unwrap();
    }
}

#[test]
fn a_damaged_output_is_named_and_the_others_are_printed() {
    let project = Project::new();
    let inputs: Vec<String> = (10..22).map(|n| format!("wordy{n}")).collect();
    let words = format!("run work {} --root r", inputs.join(" "));
    let sound = project.json(&words);
    let victim = sound["completed"][1]["id"].as_str().unwrap();
    flip(&project, "pages", "body", "0did wordy11");

    let ran = project.run(&format!("{words} --json"));
    ran.exits(2, &[&format!("has lost the output of: {victim}")]);
    let mut printed = ran.json()["completed"].as_array().unwrap().clone();
    let damaged = printed.remove(1);
    assert!(damaged["damaged"].as_str().unwrap().contains(victim), "{damaged}");
    assert_eq!(damaged["output"], Value::Null);
    let others = sound["completed"].as_array().unwrap().iter().filter(|child| child["id"] != victim);
    assert!(others.eq(&printed));
    project.run(&words).exits(2, &["12 completed", victim]);
}

#[test]
fn a_damaged_tree_is_pruned_with_its_workspaces_and_so_are_the_others() {
    let project = Project::new().with_repository();
    project.shell_agent("sh", "isolation = 'worktree'");
    let outcome = project.start_with("run sh --root damaged --json", &["echo two > file; echo needle"]).finish().json();
    let workspace = &outcome["completed"][0]["workspace"];
    project.run("run work a --root sound").exits(0, &[]);
    flip(&project, "pages", "body", r#""output":"needle"#);

    project.run("prune --older-than 0s").exits(0, &["removed damaged", "removed sound"]);
    assert!(!std::path::Path::new(workspace["path"].as_str().unwrap()).exists());
    assert_eq!(project.sh(&format!("git show {}:file", workspace["branch"].as_str().unwrap())), "two");
}

#[test]
fn a_tree_with_work_owed_is_deleted_only_if_it_cannot_be_cancelled() {
    let project = Project::new();
    let run = project.start("run work block --root r");
    eventually("it runs", || project.log().len() == 1);
    drop(run);
    project.expect_no_process();
    project.run("delete r").exits(2, &["cancel it first"]);

    flip(&project, "pages", "body", r#""input":"block"#);
    project.run("cancel r").exits(2, &["is damaged", "`delete`"]);
    project.run("delete r").exits(0, &["removed r"]);
}

#[test]
fn a_root_that_an_older_release_called_completed_shows_its_failures() {
    let project = Project::new();
    project.run("run work fail --root r").exits(1, &[]);
    let as_released = br#"{"status":"completed","statuses":{"failed":1}}"#;
    open(&project).execute("UPDATE roots SET summary = ?1", [&as_released[..]]).unwrap();
    assert_eq!(project.json("tree")[0]["status"], "failed");
}
