//! Making, saving and removing workspaces in a large repository, beside git's own worktrees.

use std::{fs, path::Path, time::Instant};

use serde_json::{Value, json};
use subagents::{Isolation, Limits, ProcessRunner, Spawn, SqliteStore, Wait};

use crate::{
    Fallible,
    rig::{builder, median, scratch, sh, spec},
};

const FOLDERS: usize = 200;
const FILES_IN_EACH: usize = 100;
const EDIT: &str = "echo more >> 0/0; echo new > new";

fn make_repository(top: &Path) -> Fallible<()> {
    for folder in 0..FOLDERS {
        fs::create_dir_all(top.join(folder.to_string()))?;
        for file in 0..FILES_IN_EACH {
            fs::write(top.join(format!("{folder}/{file}")), format!("line {file} of {folder}\n").repeat(100))?;
        }
    }
    sh(
        top,
        "git init -q; git config user.name bench; git config user.email bench@example.invalid; git config gc.auto 0",
    )?;
    sh(top, "git add -A; git commit -qm first; git gc -q")
}

/// The two take turns, with `at_once` in each round.
pub async fn beside_git(at_once: usize) -> Fallible<Value> {
    let (folder, store) = scratch()?;
    let top = folder.path().join("repository");
    make_repository(&top)?;
    let editor = spec("editor").command(["sh", "-c", EDIT]).isolation(Isolation::Worktree).cwd(&top);
    let builder = builder(SqliteStore::open(store)?).agent(editor, ProcessRunner::new());
    let runtime = builder.limits(Limits::new().max_running(at_once)).start().await?;

    let mut seconds = Vec::new();
    let mut ratios = Vec::new();
    for round in 0..if at_once == 1 { 9 } else { 3 } {
        sh(&top, "sync")?;
        let started = Instant::now();
        let session = runtime.session(format!("round-{round}")).await?;
        let children = session.spawn_all((0..at_once).map(|_| Spawn::new("editor", ""))).await?;
        session.wait_outcome(Wait::all().forever()).await?.into_result()?;
        for child in children {
            session.close(child).await?;
        }
        runtime.idle().await;
        let ours = started.elapsed().as_secs_f64();
        for child in session.list().await? {
            assert!(child.workspace().is_some_and(|workspace| workspace.removed && workspace.files_changed == 2));
        }

        sh(&top, "sync")?;
        let started = Instant::now();
        // Git fails now and then if two worktrees are added at once, so each is tried until it works.
        let one = format!(
            "until git worktree add -q -B w{round}-$0 ../$0; do :; done; (cd ../$0; {EDIT}; git add -A; git commit -qm work)
             until git worktree remove ../$0; do :; done"
        );
        sh(&top, &format!("seq {at_once} | xargs -n1 -P{at_once} sh -ec '{one}'"))?;
        seconds.push(ours);
        ratios.push(ours / started.elapsed().as_secs_f64());
    }
    Ok(json!({"seconds": median(seconds), "ratio": median(ratios)}))
}
