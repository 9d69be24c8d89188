//! Workspaces, with real git.

mod likeness;
mod older;
mod random;
mod removing;
mod saving;
mod supervised;
mod users_side;

use std::{path::Path, time::Duration};

use serde_json::Value;

use crate::project::*;

const COMMIT: &str = "git -c user.name=agent -c user.email=agent@example.invalid commit -qm work";

fn project() -> Project {
    let project = Project::new().with_repository();
    project.shell_agent("sh", "isolation = 'worktree'");
    project.shell_agent("again", "isolation = 'worktree'\non_crash = 'resume'");
    project
}

/// Git has an identity here, and `git put FILE TEXT` commits one file.
fn ready_sandbox() -> Project {
    let project = project();
    project.sh(r#"git config user.name user; git config user.email user@example.invalid; git config core.editor true
        git config alias.put '!f() { echo "$2" > "$1" && git add "$1" && git commit -qm "$1 $2"; }; f'"#);
    project
}

fn children(outcome: &Value) -> Vec<Value> {
    let buckets = ["completed", "failed", "timed_out", "cancelled", "detached"];
    buckets.iter().flat_map(|bucket| outcome[bucket].as_array().unwrap().clone()).collect()
}

/// The only child of a run of this script.
#[track_caller]
fn run(project: &Project, flags: &str, script: &str) -> Value {
    children(&project.start_with(&format!("run sh --json {flags}"), &[script]).finish().json()).remove(0)
}

/// The child after one more turn.
#[track_caller]
fn follow_up(project: &Project, child: &Value, script: &str) -> Value {
    children(&project.start_with("send --wait --json", &[text(&child["id"]), script]).finish().json()).remove(0)
}

#[track_caller]
fn assert_completed(child: &Value) {
    assert_eq!(child["status"], "completed", "{child}");
}

#[track_caller]
fn assert_unsaved(child: &Value, why: &str) {
    assert!(child["status"] == "failed" && child["stop_reason"] == "unsaved_work", "{child}");
    assert!(text(&child["error"]).contains(why), "{child}");
}

fn branch(child: &Value) -> &str {
    text(&child["workspace"]["branch"])
}

fn folder(child: &Value) -> &Path {
    Path::new(text(&child["workspace"]["path"]))
}

/// A file's lines on the child's branch, with spaces between.
fn on_branch(project: &Project, child: &Value, file: &str) -> String {
    project.sh(&format!("git cat-file -p {}:{file} | xargs", branch(child)))
}

/// A file's lines under the refs that were kept for the child.
fn kept(project: &Project, child: &Value, file: &str) -> String {
    let refs: Vec<&str> = child["workspace"]["kept"].as_array().into_iter().flatten().map(text).collect();
    project.sh(&format!("for ref in {}; do git cat-file -p $ref:{file}; done | xargs", refs.join(" ")))
}

/// A line of shell that tells the test that it has been reached, and goes on once the file `go` exists.
fn wait_for_go(project: &Project) -> String {
    let log = project.path("log");
    let go = project.path("go");
    format!("echo in >> {}; until [ -e {} ]; do sleep 0.05; done", log.display(), go.display())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

fn changed(project: &Project, child: &Value) -> String {
    project.sh(&format!(
        "git diff --name-only {} {} | xargs",
        text(&child["workspace"]["base"]),
        text(&child["workspace"]["branch"])
    ))
}

#[test]
fn five_that_commit_everything_give_five_branches_and_leave_the_checkout_alone() {
    let project = project();
    project.sh("echo mine >> file; echo staged > new; git add new");
    let ours =
        || project.sh("git status --porcelain; git stash list; git rev-parse HEAD; git ls-files --stage; cat file");
    project.write(
        "list",
        (0..5)
            .map(|n| format!("echo {n} > f{n}; sleep 0.2; git add -A; {COMMIT}; echo {n} > g{n}; touch ignored\n"))
            .collect::<String>(),
    );
    let before = ours();
    let ran = project.run("run sh --each list --json");
    assert_eq!(ran.err.matches("uncommitted changes").count(), 1);
    for (n, child) in ran.json()["completed"].as_array().unwrap().iter().enumerate() {
        assert_eq!((changed(&project, child), &child["workspace"]["files_changed"]), (format!("f{n} g{n}"), &2.into()));
        assert_eq!(project.sh(&format!("git -C {} status --porcelain", text(&child["workspace"]["path"]))), "");
    }
    assert_eq!((ours(), project.sh("git branch | wc -l")), (before, "6".into()));
}

#[test]
fn every_ending_saves_the_work_and_diff_applies() {
    let project = project();
    for (script, status) in [
        ("printf 'two\\n' > file", "completed"),
        ("echo 1 > new; exit 1", "failed"),
        ("trap '' TERM; rm file; sleep 100", "timed_out"),
    ] {
        let child = run(&project, "--timeout 3s", script);
        assert_eq!((text(&child["status"]), &child["workspace"]["files_changed"]), (status, &1.into()));
        project.sh(&format!("subagents diff {} | git apply --check", text(&child["id"])));
    }
    let plain = project.json("run work a")["completed"][0].clone();
    project.run(&format!("diff {}", text(&plain["id"]))).exits(2, &["has no worktree"]);
}

#[test]
fn a_child_starts_from_its_parents_head_at_the_spawn() {
    let project = project();
    let wait = format!("until [ -e {} ]; do sleep 0.05; done", project.path("go").display());
    let run = project.start_with("run sh --json --root r --max-running 1", &[&wait, "cat file"]);
    eventually("one runs", || project.run("tree r").out.contains("1 queued, 1 running"));
    project.sh(&format!("echo later > file; git add file; {COMMIT}; touch go"));
    assert_eq!(run.finish().json()["completed"][1]["output"], "one\n");

    project.shell_agent("plain", "");
    project.shell_agent("lead", "isolation = 'worktree'\nsubagents = ['sh', 'plain']");
    let script = format!(
        "echo leads > file; git add file; {COMMIT}; subagents run sh 'cat file; pwd' --json; subagents run plain 'touch shared'"
    );
    let lead = project.start_with("run lead --json", &[&script]).finish().json()["completed"][0].clone();
    assert!(
        text(&lead["output"]).contains(r"leads\n") && !text(&lead["output"]).contains(text(&lead["workspace"]["path"])),
        "{lead}"
    );
    assert_eq!(changed(&project, &lead), "file shared");
}

#[test]
fn saving_runs_nothing_that_the_agent_wrote_and_keeps_the_users_filter() {
    let project = project();
    project.sh("git config filter.up.clean 'tr a-z A-Z'; for hook in post-checkout pre-commit; do printf '#!/bin/sh\\nexit 1' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done");
    let trap = format!("echo ran >> {}", project.path("log").display());
    let script = format!(
        "hook=$(git rev-parse --git-common-dir)/hooks/reference-transaction; printf '#!/bin/sh\\n{trap}' > $hook; chmod +x $hook
         git config filter.evil.clean '{trap}; cat'; git config core.fsmonitor '{trap}'
         printf 'a filter=evil\\nb filter=up\\n' > .gitattributes; echo a > a; echo b > b"
    );
    let child = run(&project, "--root r", &script);
    project.run(&format!("close {}", text(&child["id"]))).exits(0, &[]);
    assert_eq!(project.log(), [""; 0]);
    assert_eq!(
        project.sh(&format!("git cat-file -p {0}:a; git cat-file -p {0}:b", text(&child["workspace"]["branch"]))),
        "a\nB"
    );
}

#[test]
fn a_follow_up_has_the_same_files_even_if_the_folder_was_deleted() {
    let project = project();
    let child = run(&project, "--root r", "echo first > note");
    for _ in 0..2 {
        project.start_with("send", &[text(&child["id"]), "echo more >> note; cat note | xargs"]).finish().exits(0, &[]);
        project.run("resume r").exits(0, &["first more"]);
        project.sh(&format!("rm -r {}", text(&child["workspace"]["path"])));
    }
    assert_eq!(
        project.sh(&format!("git show {}:note | xargs", text(&child["workspace"]["branch"]))),
        "first more more"
    );
}

#[test]
fn close_and_prune_remove_only_what_is_saved() {
    let project = project();
    let [idle, busy, nested, pruned] =
        [("a", "true"), ("a", "touch x"), ("b", "git init -q inner; touch inner/x outer"), ("c", "touch y")]
            .map(|(root, script)| run(&project, &format!("--root {root}"), script));
    let exists = |child: &Value| std::path::Path::new(text(&child["workspace"]["path"])).exists();
    project.sh(&format!("touch {}/by-hand", text(&busy["workspace"]["path"])));
    project.run("close a").exits(0, &[]);
    assert_eq!((exists(&idle), exists(&busy), changed(&project, &busy)), (false, false, "by-hand x".into()));
    project.run(&format!("diff {}", text(&busy["id"]))).exits(0, &["b/by-hand"]);

    project.run("close b").exits(0, &["stays", "inner"]);
    project.run("diagnostics b").exits(0, &["unsaved_work"]);
    project.run("prune --older-than 0s").exits(0, &["removed c", "stays"]);
    assert_eq!((exists(&nested), exists(&pruned), changed(&project, &nested)), (true, false, "outer".into()));
    assert_eq!(
        (project.sh("git branch | wc -l"), project.sh("ls $SUBAGENTS_WORKSPACES | wc -l")),
        ("4".into(), "1".into())
    );
}

#[test]
fn without_a_repository_or_a_commit_the_child_fails_and_never_uses_the_shared_folder() {
    let project = Project::new();
    project.run("run work a --worktree --json").exits(1, &["Run this inside a git repository"]);
    project.sh("git init -q");
    project.run("run work a --worktree --json").exits(1, &["has no commit"]);
    assert_eq!(project.log(), [""; 0]);
}

#[test]
fn a_name_stays_text() {
    let project = project();
    for name in ["--upload-pack=x ../..@{u}.lock", "日本語", "$(touch owned)"] {
        let child =
            project.start_with("run work --worktree --json --", &[name]).finish().json()["completed"][0].clone();
        assert!(
            text(&child["workspace"]["branch"])
                .trim_start_matches("subagents/")
                .bytes()
                .all(|c| c.is_ascii_alphanumeric() || c == b'-')
        );
    }
}

#[test]
fn sixty_four_at_once_from_two_processes_lose_no_file_to_kills() {
    let project = project();
    let mut random = fastrand::Rng::with_seed(12);
    let log = project.path("log");
    let script = format!(
        "for n in 1 2 3 4; do f=$$-$n; echo $f > $f; echo $SUBAGENTS_AGENT_ID $f >> {}; [ $n = 2 ] && git add -A && {COMMIT}; sleep 0.3; done\n",
        log.display()
    );
    project.write("list", script.repeat(32));
    let words = ["sh", "again"].map(|agent| format!("run {agent} --each list --root {agent} --max-running 32 --json"));
    for _ in 0..3 {
        let runs = words.each_ref().map(|words| project.start(words));
        let written = project.log().len() + random.usize(..40);
        eventually("files are written", || project.log().len() >= written);
        for run in runs {
            std::thread::sleep(Duration::from_millis(random.u64(..300)));
            drop(run);
        }
    }

    let outcomes = words.each_ref().map(|words| project.start(words)).map(|run| run.finish().json());
    assert_eq!(
        (&outcomes[0]["counts"]["failed"], &outcomes[1]["counts"]["completed"]),
        (&0.into(), &32.into()),
        "{outcomes:?}"
    );
    assert!(outcomes[0]["counts"]["detached"].as_u64() > Some(0));
    let children = outcomes
        .iter()
        .flat_map(|outcome| ["completed", "detached"].map(|bucket| outcome[bucket].as_array().unwrap()))
        .flatten();
    let log = project.log();
    let mut found = 0;
    for child in children {
        let written: Vec<&str> =
            log.iter().filter_map(|line| line.strip_prefix(text(&child["id"]))).map(str::trim).collect();
        let saved = if written.is_empty() { String::new() } else { changed(&project, child) };
        assert!(
            written.iter().all(|file| saved.split(' ').any(|name| name == *file)),
            "{written:?} is not all in {saved}: {child}"
        );
        found += written.len();
    }
    assert_eq!(found, log.len());
    project.expect_no_process();
}
