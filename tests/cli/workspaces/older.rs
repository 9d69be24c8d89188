//! Agents that release 0.2 left in git's own worktrees. `scripts/test-upgrade` builds that release.

use super::*;
use crate::upgrading::released;

fn run_released(sandbox: &Sandbox, root: &str, script: &str) -> Value {
    let mut command = released(sandbox, "0.2.0", &format!("run sh --json --root {root}"));
    children(&Process::of(command.arg(script)).finish().json()).remove(0)
}

#[test]
#[ignore = "needs release 0.2.0: run scripts/test-upgrade"]
fn one_that_was_killed_in_a_rebase_moves_out_of_the_checkout_and_goes_on() {
    let sandbox = ready_sandbox();
    let add = "git -c protocol.file.allow=always submodule -q";
    sandbox.sh(&format!(
        "{add} add \"$PWD\" sub; {COMMIT}; git switch -qc theirs; git put file theirs; git switch -q main"
    ));
    let script = format!(
        "if [ ! -e ignored ]; then {add} update --init; echo built > ignored; git put file mine; git rebase theirs; fi >&2
         {}; echo both > file; git add file; git rebase --continue >&2; cat ignored; git -C sub status -s; pwd",
        wait_for_go(&sandbox)
    );
    let host = Process::of(released(&sandbox, "0.2.0", "run again --root r").arg(script));
    eventually("it waits", || !sandbox.log().is_empty());
    sandbox.run("resume r").exits(2, &["subagents 0.2 is using it"]);
    drop(host);
    sandbox.expect_no_process();

    sandbox.write("go", "");
    let child = children(&sandbox.json("resume r")).remove(0);
    assert_completed(&child);
    assert_eq!(text(&child["output"]), format!("built\n{}\n", folder(&child).display()));
    assert!(folder(&child).starts_with(sandbox.workspaces.path()) && !sandbox.path(".subagents").exists());
    assert_eq!(
        (on_branch(&sandbox, &child, "file"), sandbox.sh("git worktree list | wc -l")),
        ("both".into(), "1".into())
    );
}

#[test]
#[ignore = "needs release 0.2.0: run scripts/test-upgrade"]
fn one_at_rest_can_be_read_followed_up_closed_or_deleted() {
    let sandbox = ready_sandbox();
    let all = ["a", "b", "c"].map(|root| run_released(&sandbox, root, "touch a"));
    let on_another_branch = run_released(&sandbox, "d", "git switch -qc mine; touch a");
    assert_completed(&follow_up(&sandbox, &on_another_branch, "touch b"));
    assert_eq!(changed(&sandbox, &on_another_branch), "a b");
    for child in &all {
        std::fs::write(folder(child).join("by-hand"), "edit").unwrap();
    }
    sandbox.run(&format!("diff {}", text(&all[0]["id"]))).exits(0, &["b/a", "b/by-hand"]);
    assert_completed(&follow_up(&sandbox, &all[0], "true"));
    sandbox.sh("subagents close b; subagents delete c");
    assert!(all.iter().all(|child| changed(&sandbox, child) == "a by-hand"));
    assert!(!sandbox.path(".subagents").exists());
}
