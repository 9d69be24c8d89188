//! Agents that release 0.2 left in git's own worktrees. `scripts/test-upgrade` builds that release.

use super::*;
use crate::upgrading::released;

fn run_released(project: &Project, root: &str, script: &str) -> Value {
    let mut command = released(project, "0.2.0", &format!("run sh --json --root {root}"));
    children(&Process::of(command.arg(script)).finish().json()).remove(0)
}

#[test]
#[ignore = "needs release 0.2.0: run scripts/test-upgrade"]
fn one_that_was_killed_in_a_rebase_moves_out_of_the_checkout_and_goes_on() {
    let project = ready_sandbox();
    let add = "git -c protocol.file.allow=always submodule -q";
    project.sh(&format!(
        "{add} add \"$PWD\" sub; {COMMIT}; git switch -qc theirs; git put file theirs; git switch -q main"
    ));
    let script = format!(
        "if [ ! -e ignored ]; then {add} update --init; echo built > ignored; git put file mine; git rebase theirs; fi >&2
         {}; echo both > file; git add file; git rebase --continue >&2; cat ignored; git -C sub status -s; pwd",
        wait_for_go(&project)
    );
    let host = Process::of(released(&project, "0.2.0", "run again --root r").arg(script));
    eventually("it waits", || !project.log().is_empty());
    project.run("resume r").exits(2, &["subagents 0.2 is using it"]);
    drop(host);
    project.expect_no_process();

    project.write("go", "");
    let child = children(&project.json("resume r")).remove(0);
    assert_completed(&child);
    assert_eq!(text(&child["output"]), format!("built\n{}\n", folder(&child).display()));
    assert!(folder(&child).starts_with(project.workspaces.path()) && !project.path(".subagents").exists());
    assert_eq!(
        (on_branch(&project, &child, "file"), project.sh("git worktree list | wc -l")),
        ("both".into(), "1".into())
    );
}

#[test]
#[ignore = "needs release 0.2.0: run scripts/test-upgrade"]
fn one_at_rest_can_be_read_followed_up_closed_or_deleted() {
    let project = ready_sandbox();
    let all = ["a", "b", "c"].map(|root| run_released(&project, root, "touch a"));
    let on_another_branch = run_released(&project, "d", "git switch -qc mine; touch a");
    assert_completed(&follow_up(&project, &on_another_branch, "touch b"));
    assert_eq!(changed(&project, &on_another_branch), "a b");
    for child in &all {
        std::fs::write(folder(child).join("by-hand"), "edit").unwrap();
    }
    project.run(&format!("diff {}", text(&all[0]["id"]))).exits(0, &["b/a", "b/by-hand"]);
    assert_completed(&follow_up(&project, &all[0], "true"));
    project.sh("subagents close b; subagents delete c");
    assert!(all.iter().all(|child| changed(&project, child) == "a by-hand"));
    assert!(!project.path(".subagents").exists());
}
