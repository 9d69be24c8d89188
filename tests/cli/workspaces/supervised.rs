//! Git dies with its turn and its host, and making a workspace has a limit of its own.

use super::*;

/// The filter of `slow` waits until the file `go` exists.
fn with_a_slow_filter(direction: &str) -> Sandbox {
    let sandbox = ready_sandbox();
    sandbox.sh("git put .gitattributes 'slow filter=slow'");
    if direction == "smudge" {
        sandbox.sh("git put slow 1");
    }
    sandbox.sh(&format!("git config filter.slow.{direction} '{}; cat'", wait_for_go(&sandbox)));
    sandbox
}

#[test]
fn a_filter_that_hangs_in_a_save_is_killed_at_the_deadline_and_nothing_is_lost() {
    let sandbox = with_a_slow_filter("clean");
    let child = run(&sandbox, "--root r --timeout 3s", "echo work > slow");
    assert_unsaved(&child, "deadline had passed");
    sandbox.expect_no_process();
    sandbox.write("go", "");
    assert_completed(&follow_up(&sandbox, &child, "true"));
    assert_eq!(on_branch(&sandbox, &child, "slow"), "work");
}

#[test]
fn a_slow_save_has_until_the_deadline() {
    let sandbox = with_a_slow_filter("clean");
    let host = sandbox.start_with("run sh", &["echo work > slow"]);
    eventually("the filter waits", || !sandbox.log().is_empty());
    // Longer than a save has after a cancel.
    sandbox.sh("sleep 11; touch go");
    host.finish().exits(0, &["1 file changed"]);
}

#[test]
fn a_filter_that_hangs_in_a_save_is_killed_after_a_cancel() {
    let sandbox = with_a_slow_filter("clean");
    let host = sandbox.start_with("run sh --root r", &["echo work > slow"]);
    eventually("the filter hangs", || !sandbox.log().is_empty());
    sandbox.run("cancel r").exits(0, &[]);
    host.finish().exits(1, &["cancelled", "its turn was stopped"]);
    sandbox.expect_no_process();
}

#[test]
fn a_filter_that_hangs_in_the_making_dies_with_a_cancel_the_limit_or_the_host() {
    let sandbox = with_a_slow_filter("smudge");
    let start = |words: &str| {
        sandbox.sh("rm -f log");
        let host = sandbox.start(words);
        eventually("the filter hangs", || !sandbox.log().is_empty());
        host
    };
    let host = start("run sh true --root a");
    sandbox.run("cancel a").exits(0, &[]);
    host.finish().exits(1, &["cancelled"]);
    sandbox.expect_no_process();

    sandbox.run("run sh true --workspace-timeout 1s --json").exits(1, &["cannot be made", "`workspace_timeout`"]);
    sandbox.expect_no_process();

    drop(start("run again ls --root b"));
    sandbox.expect_no_process();
    sandbox.write("go", "");
    assert_eq!(sandbox.json("resume b")["completed"][0]["output"], "file\nslow\n");
}

#[test]
fn sixteen_are_made_side_by_side_and_that_does_not_count_against_their_deadline() {
    let sandbox = with_a_slow_filter("smudge");
    let host = sandbox.start(&format!("run sh {}--timeout 2s --max-running 16", "true ".repeat(16)));
    eventually("all are being made", || sandbox.log().len() == 16);
    sandbox.sh("sleep 2.5; touch go");
    host.finish().exits(0, &["16 completed"]);
}

#[test]
fn taking_in_the_users_commit_can_be_cut_short_and_undoes_nothing() {
    let sandbox = with_a_slow_filter("smudge");
    sandbox.write("go", "");
    let child = run(&sandbox, "--root r", "touch a");
    sandbox.sh(&format!("git switch -q {}; git put slow user; git switch -q main; rm go log", branch(&child)));
    let host = sandbox.start_with("send --wait", &[text(&child["id"]), "true"]);
    eventually("the filter hangs", || !sandbox.log().is_empty());
    drop(host);
    sandbox.expect_no_process();
    sandbox.sh("touch go; subagents resume r; subagents delete r");
    assert_eq!(on_branch(&sandbox, &child, "slow"), "user");
}

#[test]
fn a_filter_that_hangs_leaves_the_users_checkout_as_it_was() {
    let sandbox = with_a_slow_filter("smudge");
    sandbox.write("go", "");
    let child = run(&sandbox, "--root r --timeout 3s", "touch a");
    sandbox.sh(&format!("git switch -q {}; rm go", branch(&child)));
    assert_unsaved(&follow_up(&sandbox, &child, "echo new > slow"), "deadline had passed");
    sandbox.expect_no_process();
    assert_eq!(sandbox.sh("cat slow; git status -s; git commit -q --allow-empty -m unlocked"), "1");
}
