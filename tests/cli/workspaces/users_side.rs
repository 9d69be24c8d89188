//! What the user does to an agent's branch and repository meanwhile.

use super::*;

fn commit_to_branch(sandbox: &Sandbox, name: &str, line: &str) {
    sandbox.sh(&format!("git switch -q {name} && {line} && git switch -q main"));
}

/// Runs a turn that ends only after the user has acted.
fn during_a_turn(sandbox: &Sandbox, child: &Value, script: &str, meanwhile: impl FnOnce()) -> Value {
    sandbox.sh("rm -f log go");
    let script = format!("{script}; {}", wait_for_go(sandbox));
    let host = sandbox.start_with("send --wait --json", &[text(&child["id"]), &script]);
    eventually("it waits", || !sandbox.log().is_empty());
    meanwhile();
    sandbox.write("go", "");
    children(&host.finish().json()).remove(0)
}

#[test]
fn the_users_commits_reach_the_next_turn_or_are_merged_with_this_one() {
    let sandbox = ready_sandbox();
    let child = run(&sandbox, "--root r", "echo 1 > a");
    commit_to_branch(&sandbox, branch(&child), "git put b user");
    assert_eq!(follow_up(&sandbox, &child, "cat b")["output"], "user\n");

    let child =
        during_a_turn(&sandbox, &child, "echo 2 > a", || commit_to_branch(&sandbox, branch(&child), "git put c user"));
    assert_completed(&child);
    assert_eq!((changed(&sandbox, &child), on_branch(&sandbox, &child, "a")), ("a b c".into(), "2".into()));
    assert_eq!(follow_up(&sandbox, &child, "cat c; git status -s")["output"], "user\n");
}

#[test]
fn a_conflict_with_the_user_fails_the_turn_and_the_advice_mends_it() {
    for users_change in ["git put a user", "echo user > a && git commit -qa --amend --no-edit"] {
        let sandbox = ready_sandbox();
        let child = run(&sandbox, "--root r", "echo 1 > a");
        let child =
            during_a_turn(&sandbox, &child, "echo 2 > a", || commit_to_branch(&sandbox, branch(&child), users_change));
        assert_unsaved(&child, "have it merge ");
        assert_eq!((on_branch(&sandbox, &child, "a"), kept(&sandbox, &child, "a")), ("user".into(), "2".into()));

        let commit = &text(&child["error"]).split_once("have it merge ").unwrap().1[..12];
        let child = follow_up(&sandbox, &child, &format!("git merge {commit}; echo both > a; git add a"));
        assert_completed(&child);
        assert_eq!(on_branch(&sandbox, &child, "a"), "both");
    }
}

#[test]
fn a_commit_that_the_user_took_back_stays_out() {
    let sandbox = ready_sandbox();
    let child = run(&sandbox, "--root r", "git put a a; git put unwanted 1");
    let take_back = || {
        sandbox.sh(&format!("git branch -f {0} {0}~", branch(&child)));
    };
    assert_eq!(changed(&sandbox, &during_a_turn(&sandbox, &child, "touch b", take_back)), "a b");
}

#[test]
fn an_agent_can_rebase_the_users_commit_but_not_drop_it() {
    let sandbox = ready_sandbox();
    let child = run(&sandbox, "--root r", "git put a a");
    commit_to_branch(&sandbox, branch(&child), "git put b user");
    sandbox.sh("git put newer 1");
    assert_completed(&follow_up(&sandbox, &child, "git rebase -q main"));
    assert_unsaved(&follow_up(&sandbox, &child, "git reset -q --hard HEAD~"), "without your commit");
    assert_eq!(changed(&sandbox, &child), "a b newer");
}

#[test]
fn if_the_user_has_the_branch_out_their_files_follow_and_their_changes_stay() {
    let sandbox = ready_sandbox();
    let child = run(&sandbox, "--root r", "echo 1 > a");
    sandbox.sh(&format!("git switch -q {}; echo mine > file", branch(&child)));
    assert_completed(&follow_up(&sandbox, &child, "echo 2 > a"));
    assert_eq!(sandbox.sh("cat a; git status -s"), "2\n M file");

    assert_unsaved(&follow_up(&sandbox, &child, "echo theirs > file"), "changes in the way");
    assert_eq!(sandbox.sh("cat file; git status -s; git restore file"), "mine\n M file");
    assert_completed(&follow_up(&sandbox, &child, "true"));
    assert_eq!(sandbox.sh("cat file"), "theirs");

    sandbox.write("ignored", "mine");
    assert_unsaved(&follow_up(&sandbox, &child, "touch ignored; git add -f ignored"), "changes in the way");
    assert_eq!(sandbox.sh("cat ignored"), "mine");

    sandbox.sh("git rebase --exec false main || true");
    assert_unsaved(&follow_up(&sandbox, &child, "echo 3 > a"), "in the middle of a rebase");
}

#[test]
fn a_user_may_have_a_branch_named_subagents() {
    let sandbox = ready_sandbox();
    sandbox.sh("git branch subagents");
    let child = run(&sandbox, "--root r", "touch a");
    assert!(branch(&child).starts_with("subagents-touch-a-"));
    assert_eq!(changed(&sandbox, &child), "a");
}

#[test]
fn no_branch_is_lost_to_a_gc_that_never_rests() {
    let sandbox = ready_sandbox();
    let count: usize = std::env::var("SUBAGENTS_CHILDREN").map_or(40, |count| count.parse().unwrap());
    sandbox.write("ignored", (0..count).map(|n| format!("git put a {n}; echo {n} > b\n")).collect::<String>());
    let gc =
        Process::of(sandbox.program("sh").args(["-c", "until [ -e go ]; do git gc -q --prune=now 2>/dev/null; done"]));
    let ran = sandbox.run("run sh --each ignored --root r --json");
    ran.exits(0, &[]);
    sandbox.run("delete r").exits(0, &[]);
    sandbox.write("go", "");
    gc.finish();

    sandbox.sh("git fsck --no-dangling");
    for (n, child) in children(&ran.json()).iter().enumerate() {
        assert_eq!(sandbox.sh(&format!("git show {0}:a {0}:b | xargs", branch(child))), format!("{n} {n}"));
    }
}

#[test]
fn a_workspace_outlasts_the_pruning_of_what_it_has_merged() {
    let sandbox = ready_sandbox();
    sandbox.sh("git switch -qc topic; git put topic 1; git switch -q main");
    let child = run(&sandbox, "--root r", "true");
    let prune = || {
        sandbox.sh("git branch -D topic; git reflog expire --expire=now --all; git gc -q --prune=now");
    };
    let child = during_a_turn(&sandbox, &child, "git merge -q topic", prune);
    assert_completed(&child);
    assert_eq!(on_branch(&sandbox, &child, "topic"), "1");
    assert_eq!(follow_up(&sandbox, &child, "git branch --list topic")["output"], "");
}

#[test]
fn the_users_files_follow_also_if_their_git_folder_lies_apart() {
    let sandbox = ready_sandbox();
    sandbox.sh("git init -q --separate-git-dir $SUBAGENTS_WORKSPACES/apart");
    let child = run(&sandbox, "--root r", "echo 1 > a");
    sandbox.sh(&format!("git switch -q {}", branch(&child)));
    assert_completed(&follow_up(&sandbox, &child, "echo 2 > a"));
    assert_eq!(sandbox.sh("cat a; git status -s"), "2");
}
