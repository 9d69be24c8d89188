//! `retry`, and joining a root that another process has.

use crate::project::*;

#[test]
fn retry_needs_no_inputs_and_runs_only_what_did_not_complete() {
    let project = Project::new();
    let run = project.start("run work done fail1 fail2 block waiting --max-running 1 --root r");
    eventually("the fourth is at work", || project.log().len() == 4);
    drop(run);
    project.run("retry r nobody").exits(2, &["no agent matches", "fail1"]);
    project.write("go", "");

    project.run("retry r fail2").exits(1, &["retrying 1 agent", "3 completed, 1 failed, 1 detached", " retry "]);
    assert_eq!(project.json("tree r")["status"], "failed");
    project.run("retry r").exits(0, &["retrying 2 agents", "5 completed."]);
    assert_eq!(project.json("tree r")["status"], "completed");
    project.run("retry r").exits(0, &["5 completed."]);
    project.run("run work done fail1 fail2 block waiting --root r").exits(0, &["5 completed."]);
    let mut started = project.log();
    started.sort();
    assert_eq!(started, ["block", "block", "done", "fail1", "fail1", "fail2", "fail2", "waiting"]);
}

#[test]
fn a_cancelled_root_says_so_and_is_retried_in_the_background() {
    let project = Project::new();
    let run = project.start("run work block --root r");
    eventually("it is at work", || project.log().len() == 1);
    project.run("cancel r").exits(0, &["is cancelled"]);
    run.finish().exits(1, &["1 cancelled"]);
    project.run("retry r --detach").exits(0, &["in the background"]);
    project.write("go", "");
    eventually("it has completed", || project.children("r", "status") == ["completed"]);
    project.expect_no_process();
}

#[test]
fn run_retry_and_resume_join_a_live_run() {
    let project = Project::new();
    project.shell_agent("sh", "");
    let owner = project.start("run work block --root r");
    eventually("it is at work", || project.log().len() == 1);
    project.run("run work added --root r").exits(0, &["did added"]);
    project.start_with("run sh --root r", &["test -e mended"]).finish().exits(1, &["1 failed"]);
    project.write("mended", "");
    let retry = project.start("retry r");
    eventually("it is retried", || project.children("r", "status") == ["running", "completed", "completed"]);
    let resume = project.start("resume r");

    project.write("go", "");
    owner.finish().exits(0, &["1 completed"]);
    retry.finish().exits(0, &["3 completed"]);
    resume.finish().exits(0, &["3 completed"]);
    assert_eq!(project.log(), ["block", "added"]);
}

#[test]
fn a_task_that_was_added_outlives_the_run_that_it_joined() {
    let project = Project::new();
    let owner = project.start("run work block1 --root r");
    eventually("it is at work", || project.log().len() == 1);
    let joiner = project.start("run work block2 --root r");
    eventually("both are at work", || project.log().len() == 2);
    drop(owner);
    eventually("the first is lost", || project.children("r", "status") == ["detached", "running"]);
    project.write("go", "");
    joiner.finish().exits(0, &["did block2"]);
}

fn with_workspaces() -> Project {
    let project = Project::new().with_repository();
    project.shell_agent("sh", "isolation = 'worktree'");
    project
}

/// It ends with a stash, which fails the save.
fn leave_a_stash(project: &Project) -> String {
    let log = project.path("log").display().to_string();
    let script = format!("echo ran >> {log}; git stash pop -q || {{ echo two > file; git stash -q; }}; echo said");
    let script = script.replace("git stash", "git -c user.name=a -c user.email=a@example.invalid stash");
    let failed = &project.start_with("run sh --root r --json", &[&script]).finish().json()["failed"][0];
    assert_eq!(failed["stop_reason"], "unsaved_work");
    failed["workspace"]["path"].as_str().unwrap().into()
}

#[test]
fn unsaved_work_is_saved_without_its_agent_once_the_cause_is_gone() {
    let project = with_workspaces();
    let folder = leave_a_stash(&project);
    project.sh(&format!("git -C {folder} stash pop"));
    let child = &project.json("retry r")["completed"][0];
    assert_eq!(child["output"].as_str().unwrap().trim(), "said");
    assert_eq!(project.sh(&format!("git show {}:file", child["workspace"]["branch"])), "two");
    assert_eq!(project.log(), ["ran"]);
}

#[test]
fn the_agent_runs_again_if_a_save_is_not_enough() {
    let project = with_workspaces();
    leave_a_stash(&project);
    assert_eq!(project.json("retry r")["completed"][0]["workspace"]["files_changed"], 1);
    assert_eq!(project.log(), ["ran", "ran"]);
}

#[test]
fn work_that_went_with_its_folder_is_never_taken_for_saved() {
    let project = with_workspaces();
    std::fs::remove_dir_all(leave_a_stash(&project)).unwrap();
    assert_eq!(project.json("retry r")["failed"][0]["stop_reason"], "unsaved_work");
    assert_eq!(project.log(), ["ran", "ran"]);
}
