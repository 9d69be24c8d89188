//! What the user does to an agent's branch and repository meanwhile.

use super::*;

fn commit_to_branch(project: &Project, name: &str, line: &str) {
    project.sh(&format!("git switch -q {name} && {line} && git switch -q main"));
}

/// Runs a turn that ends only after the user has acted.
fn during_a_turn(project: &Project, child: &Value, script: &str, meanwhile: impl FnOnce()) -> Value {
    project.sh("rm -f log go");
    let script = format!("{script}; {}", wait_for_go(project));
    let host = project.start_with("send --wait --json", &[text(&child["id"]), &script]);
    eventually("it waits", || !project.log().is_empty());
    meanwhile();
    project.write("go", "");
    children(&host.finish().json()).remove(0)
}

#[test]
fn the_users_commits_reach_the_next_turn_or_are_merged_with_this_one() {
    let project = ready_sandbox();
    let child = run(&project, "--root r", "echo 1 > a");
    commit_to_branch(&project, branch(&child), "git put b user");
    assert_eq!(follow_up(&project, &child, "cat b")["output"], "user\n");

    let child =
        during_a_turn(&project, &child, "echo 2 > a", || commit_to_branch(&project, branch(&child), "git put c user"));
    assert_completed(&child);
    assert_eq!((changed(&project, &child), on_branch(&project, &child, "a")), ("a b c".into(), "2".into()));
    assert_eq!(follow_up(&project, &child, "cat c; git status -s")["output"], "user\n");
}

#[test]
fn a_conflict_with_the_user_fails_the_turn_and_the_advice_mends_it() {
    for users_change in ["git put a user", "echo user > a && git commit -qa --amend --no-edit"] {
        let project = ready_sandbox();
        let child = run(&project, "--root r", "echo 1 > a");
        let child =
            during_a_turn(&project, &child, "echo 2 > a", || commit_to_branch(&project, branch(&child), users_change));
        assert_unsaved(&child, "have it merge ");
        assert_eq!((on_branch(&project, &child, "a"), kept(&project, &child, "a")), ("user".into(), "2".into()));

        let commit = &text(&child["error"]).split_once("have it merge ").unwrap().1[..12];
        let child = follow_up(&project, &child, &format!("git merge {commit}; echo both > a; git add a"));
        assert_completed(&child);
        assert_eq!(on_branch(&project, &child, "a"), "both");
    }
}

#[test]
fn a_commit_that_the_user_took_back_stays_out() {
    let project = ready_sandbox();
    let child = run(&project, "--root r", "git put a a; git put unwanted 1");
    let take_back = || {
        project.sh(&format!("git branch -f {0} {0}~", branch(&child)));
    };
    assert_eq!(changed(&project, &during_a_turn(&project, &child, "touch b", take_back)), "a b");
}

#[test]
fn an_agent_can_rebase_the_users_commit_but_not_drop_it() {
    let project = ready_sandbox();
    let child = run(&project, "--root r", "git put a a");
    commit_to_branch(&project, branch(&child), "git put b user");
    project.sh("git put newer 1");
    assert_completed(&follow_up(&project, &child, "git rebase -q main"));
    assert_unsaved(&follow_up(&project, &child, "git reset -q --hard HEAD~"), "without your commit");
    assert_eq!(changed(&project, &child), "a b newer");
}

#[test]
fn if_the_user_has_the_branch_out_their_files_follow_and_their_changes_stay() {
    let project = ready_sandbox();
    let child = run(&project, "--root r", "echo 1 > a");
    project.sh(&format!("git switch -q {}; echo mine > file", branch(&child)));
    assert_completed(&follow_up(&project, &child, "echo 2 > a"));
    assert_eq!(project.sh("cat a; git status -s"), "2\n M file");

    assert_unsaved(&follow_up(&project, &child, "echo theirs > file"), "changes in the way");
    assert_eq!(project.sh("cat file; git status -s; git restore file"), "mine\n M file");
    assert_completed(&follow_up(&project, &child, "true"));
    assert_eq!(project.sh("cat file"), "theirs");

    project.write("ignored", "mine");
    assert_unsaved(&follow_up(&project, &child, "touch ignored; git add -f ignored"), "changes in the way");
    assert_eq!(project.sh("cat ignored"), "mine");

    project.sh("git rebase --exec false main || true");
    assert_unsaved(&follow_up(&project, &child, "echo 3 > a"), "in the middle of a rebase");
}

#[test]
fn a_user_may_have_a_branch_named_subagents() {
    let project = ready_sandbox();
    project.sh("git branch subagents");
    let child = run(&project, "--root r", "touch a");
    assert!(branch(&child).starts_with("subagents-touch-a-"));
    assert_eq!(changed(&project, &child), "a");
}

#[test]
fn no_branch_is_lost_to_a_gc_that_never_rests() {
    let project = ready_sandbox();
    let count: usize = std::env::var("SUBAGENTS_CHILDREN").map_or(40, |count| count.parse().unwrap());
    project.write("ignored", (0..count).map(|n| format!("git put a {n}; echo {n} > b\n")).collect::<String>());
    let gc =
        Process::of(project.program("sh").args(["-c", "until [ -e go ]; do git gc -q --prune=now 2>/dev/null; done"]));
    let ran = project.run("run sh --each ignored --root r --json");
    ran.exits(0, &[]);
    project.run("delete r").exits(0, &[]);
    project.write("go", "");
    gc.finish();

    project.sh("git fsck --no-dangling");
    for (n, child) in children(&ran.json()).iter().enumerate() {
        assert_eq!(project.sh(&format!("git show {0}:a {0}:b | xargs", branch(child))), format!("{n} {n}"));
    }
}

#[test]
fn a_workspace_outlasts_the_pruning_of_what_it_has_merged() {
    let project = ready_sandbox();
    project.sh("git switch -qc topic; git put topic 1; git switch -q main");
    let child = run(&project, "--root r", "true");
    let prune = || {
        project.sh("git branch -D topic; git reflog expire --expire=now --all; git gc -q --prune=now");
    };
    let child = during_a_turn(&project, &child, "git merge -q topic", prune);
    assert_completed(&child);
    assert_eq!(on_branch(&project, &child, "topic"), "1");
    assert_eq!(follow_up(&project, &child, "git branch --list topic")["output"], "");
}

#[test]
fn the_users_files_follow_also_if_their_git_folder_lies_apart() {
    let project = ready_sandbox();
    project.sh("git init -q --separate-git-dir $SUBAGENTS_WORKSPACES/apart");
    let child = run(&project, "--root r", "echo 1 > a");
    project.sh(&format!("git switch -q {}", branch(&child)));
    assert_completed(&follow_up(&project, &child, "echo 2 > a"));
    assert_eq!(project.sh("cat a; git status -s"), "2");
}
