//! Git dies with its turn and its host, and making a workspace has a limit of its own.

use super::*;

/// The filter of `slow` waits until the file `go` exists.
fn with_a_slow_filter(direction: &str) -> Project {
    let project = ready_sandbox();
    project.sh("git put .gitattributes 'slow filter=slow'");
    if direction == "smudge" {
        project.sh("git put slow 1");
    }
    project.sh(&format!("git config filter.slow.{direction} '{}; cat'", wait_for_go(&project)));
    project
}

#[test]
fn a_filter_that_hangs_in_a_save_is_killed_at_the_deadline_and_nothing_is_lost() {
    let project = with_a_slow_filter("clean");
    let child = run(&project, "--root r --timeout 3s", "echo work > slow");
    assert_unsaved(&child, "deadline had passed");
    project.expect_no_process();
    project.write("go", "");
    assert_completed(&follow_up(&project, &child, "true"));
    assert_eq!(on_branch(&project, &child, "slow"), "work");
}

#[test]
fn a_slow_save_has_until_the_deadline() {
    let project = with_a_slow_filter("clean");
    let host = project.start_with("run sh", &["echo work > slow"]);
    eventually("the filter waits", || !project.log().is_empty());
    // Longer than a save has after a cancel.
    project.sh("sleep 11; touch go");
    host.finish().exits(0, &["1 file changed"]);
}

#[test]
fn a_filter_that_hangs_in_a_save_is_killed_after_a_cancel() {
    let project = with_a_slow_filter("clean");
    let host = project.start_with("run sh --root r", &["echo work > slow"]);
    eventually("the filter hangs", || !project.log().is_empty());
    project.run("cancel r").exits(0, &[]);
    host.finish().exits(1, &["cancelled", "its turn was stopped"]);
    project.expect_no_process();
}

#[test]
fn a_filter_that_hangs_in_the_making_dies_with_a_cancel_the_limit_or_the_host() {
    let project = with_a_slow_filter("smudge");
    let start = |words: &str| {
        project.sh("rm -f log");
        let host = project.start(words);
        eventually("the filter hangs", || !project.log().is_empty());
        host
    };
    let host = start("run sh true --root a");
    project.run("cancel a").exits(0, &[]);
    host.finish().exits(1, &["cancelled"]);
    project.expect_no_process();

    project.run("run sh true --workspace-timeout 1s --json").exits(1, &["cannot be made", "`workspace_timeout`"]);
    project.expect_no_process();

    drop(start("run again ls --root b"));
    project.expect_no_process();
    project.write("go", "");
    assert_eq!(project.json("resume b")["completed"][0]["output"], "file\nslow\n");
}

#[test]
fn sixteen_are_made_side_by_side_and_that_does_not_count_against_their_deadline() {
    let project = with_a_slow_filter("smudge");
    let host = project.start(&format!("run sh {}--timeout 2s --max-running 16", "true ".repeat(16)));
    eventually("all are being made", || project.log().len() == 16);
    project.sh("sleep 2.5; touch go");
    host.finish().exits(0, &["16 completed"]);
}

#[test]
fn taking_in_the_users_commit_can_be_cut_short_and_undoes_nothing() {
    let project = with_a_slow_filter("smudge");
    project.write("go", "");
    let child = run(&project, "--root r", "touch a");
    project.sh(&format!("git switch -q {}; git put slow user; git switch -q main; rm go log", branch(&child)));
    let host = project.start_with("send --wait", &[text(&child["id"]), "true"]);
    eventually("the filter hangs", || !project.log().is_empty());
    drop(host);
    project.expect_no_process();
    project.sh("touch go; subagents resume r; subagents delete r");
    assert_eq!(on_branch(&project, &child, "slow"), "user");
}

#[test]
fn a_filter_that_hangs_leaves_the_users_checkout_as_it_was() {
    let project = with_a_slow_filter("smudge");
    project.write("go", "");
    let child = run(&project, "--root r --timeout 3s", "touch a");
    project.sh(&format!("git switch -q {}; rm go", branch(&child)));
    assert_unsaved(&follow_up(&project, &child, "echo new > slow"), "deadline had passed");
    project.expect_no_process();
    assert_eq!(project.sh("cat slow; git status -s; git commit -q --allow-empty -m unlocked"), "1");
}
