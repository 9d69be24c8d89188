//! A user who changes course: during a merge, after one, or between two runs.

use super::*;
use crate::hosts::Host;

fn kill_a_merge_in_its_check(project: &Project) -> String {
    let check = wait_for_go(project);
    let merge = project.start_with("merge r --check", &[&check]);
    eventually("the check runs", || project.log().len() == 1);
    drop(merge);
    project.expect_no_process();
    project.write("go", "");
    check
}

#[test]
fn a_merge_that_was_killed_does_not_land_a_task_that_is_closed_since() {
    let project = project();
    run(&project, &[task("kept", "touch kept"), task("dropped", "touch dropped")], "").exits(0, &[]);
    let check = kill_a_merge_in_its_check(&project);
    project.run("close r/dropped").exits(0, &[]);
    project.start_with("merge r --check", &[&check]).finish().exits(0, &["1 merged."]);
    assert_eq!(titles(&project), ["kept"]);
}

#[test]
fn a_merge_that_was_killed_gives_way_to_another_request() {
    let project = project();
    run(&project, &[task("a", "touch a"), task("b", "touch b")], "").exits(0, &[]);
    kill_a_merge_in_its_check(&project);
    std::fs::remove_file(project.path("go")).unwrap();
    project.run("merge r b").exits(0, &["1 merged."]);
    assert_eq!(titles(&project), ["b"]);
    project.run("merge r").exits(0, &["2 merged."]);
    assert_nothing_is_left(&project);
}

#[test]
fn a_follow_up_to_the_attempt_that_is_being_merged_leaves_one_winner() {
    let project = project();
    run(&project, &[task("t", "touch $SUBAGENTS_AGENT_ID")], "--best-of 2").exits(0, &[]);
    let merge = project.start_with("merge r --check", &[&wait_for_go(&project)]);
    eventually("the check runs", || project.log().len() == 1);
    project.start_with("send r/t.1 --wait", &["$ seq 9 > more"]).finish().exits(0, &[]);
    project.write("go", "");
    merge.finish().exits(0, &[]);
    assert_eq!(states(&project), "t.1:ready t.2:merged");
    assert_eq!(project.sh("git ls-files '0*' more | wc -l"), "1");
}

#[test]
fn a_task_counts_as_merged_only_where_its_work_is() {
    let project = project();
    project.sh("git branch release");
    run(&project, &[task("a", "touch a"), after(task("b", "touch b"), &["a"]), task("c", "touch c")], "").exits(0, &[]);
    project.run("merge r a --into release").exits(0, &[]);
    assert_eq!((&row(&project, "a")["state"], &row(&project, "a")["target"]), (&json!("merged"), &json!("release")));
    project.run("merge r").exits(1, &["b is left out: it comes after a", "1 merged, 1 left out"]);
    project.run("merge r a").exits(1, &["which main does not have"]);

    project.sh("git commit -q --amend -m reworded");
    assert_eq!(states(&project), "a:merged b:ready c:merged");
    project.sh("git reset -q --hard HEAD~");
    assert_eq!(states(&project), "a:merged b:ready c:failed");
    project.run("merge r c").exits(1, &["git cherry-pick"]);
}

#[test]
fn a_resolved_conflict_brings_nothing_of_the_branch_that_the_task_started_from() {
    let project = project();
    project.sh("git switch -qc release; echo theirs >> file; git commit -qam theirs; git switch -q main");
    project.sh("touch unreleased; git add unreleased; git commit -qm unreleased");
    run(&project, &[task("fix", "echo ours >> file")], "").exits(0, &[]);
    project.run("merge r --into release").exits(0, &["1 merged."]);
    assert_eq!(
        project.sh("git diff --name-only release~ release; git show release:file | sort | xargs"),
        "file\none ours theirs"
    );
}

#[test]
fn a_task_that_starts_with_the_words_of_an_earlier_one_is_a_task_of_its_own() {
    let project = project();
    let run = |what: &str, flags: &str| {
        project.write("tasks.md", format!("- [ ] Add a test for the {what}\n  $ touch {what}\n"));
        project.run(&format!("run fixer --tasks tasks.md --root r {flags}")).exits(0, &[]);
    };
    run("parser", "--merge");
    run("lexer", "--detach");
    run("lexer", "--merge");
    run("parser", "--merge");
    assert_eq!(states(&project), "add-a-test-for-the:merged add-a-test-for-the-lexer:merged");
}

#[test]
fn a_run_that_merges_shows_the_tasks_of_earlier_runs_too() {
    let project = project();
    run(&project, &[task("old", "false")], "").exits(1, &[]);
    run(&project, &[task("new", "touch new")], "--merge").exits(1, &["old: exit status: 1"]);
    project.run("close r/old").exits(0, &[]);
    run(&project, &[task("new", "touch new")], "--merge").exits(0, &[]);
    run(&project, &[], "--detach").exits(0, &[]);
}

#[test]
fn a_host_that_merges_again_is_not_given_an_outcome_from_before_its_newest_child() {
    let project = project();
    let mut host = Host::start(&project, "host", "--worktree");
    host.call("spawn_agent", json!({"agent": "fixer", "task": "a\n$ touch a"}));
    assert_eq!(host.call("merge_agents", json!({"timeout_ms": 0}))["status"], "incomplete");
    eventually("the merge has ended", || {
        project.sh("ls $SUBAGENTS_WORKSPACES || true").is_empty() && titles(&project) == ["a"]
    });
    host.call("spawn_agent", json!({"agent": "fixer", "task": "b\n$ touch b"}));
    let refused = host.request("tools/call", json!({"name": "merge_agents", "arguments": {"ids": []}}));
    assert_eq!(refused["result"]["isError"], true);
    assert_eq!(host.call("merge_agents", json!({"timeout_ms": 60_000}))["counts"]["merged"], 2);
}

#[test]
fn a_hint_to_a_task_that_could_not_start_comes_after_the_task() {
    let project = project();
    let a = task("a", &format!("cat {}; touch a", project.path("go").display()));
    run(&project, &[a, after(task("b", "touch b"), &["a"])], "").exits(1, &[]);
    project.start_with("send r/b", &["$ touch hint"]).finish().exits(0, &[]);
    project.write("go", "");
    project.run("retry r").exits(0, &[]);
    assert_eq!(row(&project, "b")["files_changed"], 2);
}

#[test]
fn a_task_that_has_no_workspace_yet_never_starts_from_red_work() {
    let project = project();
    let tasks = [task("a", "echo a >> file"), task("b", "echo b >> file"), after(task("c", "touch c"), &["a", "b"])];
    run(&project, &tasks, "").exits(1, &["whose work conflicts"]);
    project.start_with("send r/b --wait", &["$ git checkout -q main file; touch bad"]).finish().exits(1, &[]);
    project.run("retry r c").exits(1, &["c: it comes after \"b\", which did not complete"]);
}

#[test]
fn a_follow_up_waits_until_the_work_before_it_has_passed_its_check() {
    let project = project();
    let first = mending(task("a", &format!("touch bad; {}", wait_for_go(&project))), "mv bad mended");
    let run = start(&project, &[first], "");
    eventually("the task runs", || project.log().len() == 1);
    project.start_with("send r/a", &["$ cp mended copy"]).finish().exits(0, &[]);
    project.write("go", "");
    run.finish().exits(0, &[]);
    assert_eq!(project.sh("subagents diff r/a | grep -c '^diff'"), "2");
}

#[test]
fn a_dependent_that_is_sent_back_keeps_what_it_has_undone_of_its_predecessors_work() {
    let project = project();
    let a = task("a", r"touch junk; printf '\0a' > binary");
    run(&project, &[a, after(task("b", "rm junk; echo b >> file"), &["a"])], "").exits(0, &[]);
    project.run("merge r a").exits(0, &[]);
    project.sh(r"echo theirs >> file; printf '\0u' > binary; git commit -qam theirs");
    project.run("merge r").exits(0, &["2 merged."]);
    assert_eq!(project.sh("git diff --name-status HEAD~ | xargs; sort file | xargs"), "M file D junk\nb one theirs");
}

#[test]
fn a_merged_task_outlasts_a_rebase_and_a_squash() {
    let project = project();
    let mut tasks = vec![task("a", "echo a > file"), task("b", "touch b")];
    run(&project, &tasks, "--merge").exits(0, &["in main"]);
    project.sh("git rebase -qf --ignore-date --signoff HEAD~2; echo later > file; git commit -qam later");
    tasks.push(after(task("c", "cp file copy"), &["a"]));
    run(&project, &tasks, "--merge").exits(0, &["3 merged"]);
    assert_eq!(project.sh("cat copy"), "later");
    project.sh("git reset -q --soft HEAD~4; git commit -qm squashed");
    assert_eq!(row(&project, "b")["state"], "merged");
}

#[test]
fn a_reset_in_the_middle_of_a_run_keeps_out_the_tasks_that_need_what_was_dropped() {
    let project = project();
    let last = task("last", &format!("touch last; {}", wait_for_go(&project)));
    let tasks = [task("a", "touch a"), after(task("b", "touch b"), &["a"]), after(last, &["a"])];
    let run = start(&project, &tasks, "--merge");
    eventually("two are merged", || {
        titles(&project).len() == 2 && states(&project) == "a:merged b:merged last:working"
    });
    project.sh("git reset -q --hard HEAD~2; touch go");
    run.finish().exits(1, &["last is left out: it comes after a"]);
}

fn as_read(project: &Project, name: &str) -> String {
    format!("{name}@{}", project.sh(&format!("git rev-parse --short {}", row(project, name)["branch"])))
}

fn commit_by_hand(project: &Project, name: &str) {
    let branch = &row(project, name)["branch"];
    project.sh(&format!(
        "git worktree add -q log.hand {branch} && cd log.hand && touch unread && git add . && git commit -qm hand"
    ));
    project.sh("git worktree remove log.hand");
}

#[test]
fn a_task_that_is_named_with_its_commit_is_merged_only_as_it_was_read() {
    let project = project();
    let names = ["a", "conflicting", "changed", "asked", "closed"];
    let scripts = ["echo a > same", "echo b > same", "touch c", "touch d", "touch e"];
    let tasks: Vec<Value> = names.iter().zip(scripts).map(|(name, script)| task(name, script)).collect();
    run(&project, &tasks, "").exits(0, &[]);
    let words = format!("merge r {} --check", names.map(|name| as_read(&project, name)).join(" "));
    let merge = project.start_with(&words, &[&wait_for_go(&project)]);
    eventually("the check runs", || !project.log().is_empty());
    project.start_with("send r/changed --wait", &["$ touch unread"]).finish().exits(0, &[]);
    project.start_with("send r/asked --wait", &["Why did you do this?"]).finish().exits(0, &[]);
    project.run("close r/closed").exits(0, &[]);
    project.write("go", "");
    merge.finish().exits(1, &["changed is left out", "asked is left out", "closed is left out"]);
    assert_eq!(titles(&project), ["a", "conflicting"]);
}

#[test]
fn a_commit_by_hand_is_not_merged_under_the_commit_that_was_read() {
    let project = project();
    run(&project, &[task("a", "touch a")], "").exits(0, &[]);
    let named = as_read(&project, "a");
    let check = format!("{}; ! test -e a || test -e unread", wait_for_go(&project));
    let merge = project.start_with(&format!("merge r {named} --check"), &[&check]);
    eventually("the check runs", || !project.log().is_empty());
    commit_by_hand(&project, "a");
    project.write("go", "");
    merge.finish().exits(1, &["its work has changed"]);
    assert!(project.log().contains(&"back a".into()));

    project.run(&format!("merge r/a {named} a")).exits(1, &["its work has changed"]);
    assert_eq!(titles(&project), [""; 0]);
}

/// Leaves the task `a` out after one repair, which adds a line to its file. Gives the name that it was read with before that.
fn send_back_once(project: &Project) -> String {
    run(project, &[mending(task("a", "echo 1 > a"), "echo more >> a")], "").exits(0, &[]);
    let named = as_read(project, "a");
    let words = format!("merge r {named} --check-attempts 2 --check");
    project.start_with(&words, &["! test -e a"]).finish().exits(1, &["a is left out"]);
    assert_eq!(project.log(), ["back a"]);
    named
}

#[test]
fn a_commit_by_hand_after_a_repair_does_not_pass_as_the_repair() {
    let project = project();
    let named = send_back_once(&project);
    commit_by_hand(&project, "a");
    project.run(&format!("merge r {named}")).exits(1, &["its work has changed"]);

    // Nor does a later repair, which starts from that commit.
    project.start_with("merge r a --check", &["! test -e a"]).finish().exits(1, &[]);
    assert_eq!(project.log(), ["back a"; 2]);
    project.run(&format!("merge r {named}")).exits(1, &["its work has changed"]);
    assert_eq!(titles(&project), [""; 0]);
}

#[test]
fn a_commit_by_hand_does_not_pass_as_the_repair_once_the_task_is_closed() {
    let project = project();
    let named = send_back_once(&project);
    commit_by_hand(&project, "a");
    project.run("close r/a").exits(0, &[]);
    project.run(&format!("merge r {named}")).exits(1, &["its work has changed"]);
}

#[test]
fn a_repair_that_was_read_can_be_repaired_again() {
    let project = project();
    send_back_once(&project);
    let words = format!("merge r {} --check", as_read(&project, "a"));
    project.start_with(&words, &["! test -e a || test $(wc -l < a) = 3"]).finish().exits(0, &["1 merged."]);
}

#[test]
fn a_named_task_whose_branch_moves_during_its_check_is_not_said_to_be_closed() {
    let merge_beside_a_commit = |name_of: fn(&Project) -> String| {
        let project = project();
        run(&project, &[task("a", "touch a")], "").exits(0, &[]);
        let merge = project.start_with(&format!("merge r {} --check", name_of(&project)), &[&wait_for_go(&project)]);
        eventually("the check runs", || !project.log().is_empty());
        commit_by_hand(&project, "a");
        project.write("go", "");
        (merge.finish(), project.sh("git ls-files a unread | xargs"))
    };
    let (merge, files) = merge_beside_a_commit(|_| "a".into());
    merge.exits(0, &["1 merged."]);
    assert_eq!(files, "a unread");

    let (merge, files) = merge_beside_a_commit(|project| as_read(project, "a"));
    merge.exits(1, &["its earlier work is merged"]);
    assert_eq!(files, "a");
}

#[test]
fn a_merge_that_was_killed_leaves_out_the_named_tasks_that_were_withdrawn() {
    let project = project();
    let names = ["kept", "closed", "asked"];
    run(&project, &names.map(|name| task(name, &format!("touch {name}"))), "").exits(0, &[]);
    let words = format!("merge r {} --check", names.map(|name| as_read(&project, name)).join(" "));
    let check = wait_for_go(&project);
    let merge = project.start_with(&words, &[&check]);
    eventually("the check runs", || project.log().len() == 1);
    project.run("close r/closed").exits(0, &[]);
    project.start_with("send r/asked --wait", &["Why did you do this?"]).finish().exits(0, &[]);
    drop(merge);
    project.expect_no_process();

    project.write("go", "");
    project.start_with(&words, &[&check]).finish().exits(1, &["closed is left out", "asked is left out"]);
    assert_eq!(titles(&project), ["kept"]);
    project.start_with(&words, &[&check]).finish().exits(0, &["3 merged."]);
}

#[test]
fn a_merge_that_was_killed_in_a_later_batch_still_leaves_out_a_task_that_was_closed() {
    let project = project();
    run(&project, &[task("kept", "touch kept"), task("closed", "touch closed")], "").exits(0, &[]);
    let in_second_batch = format!("until [ -e {} ]; do sleep 0.05; done", project.path("log.again").display());
    let check = format!("{}; test -e closed || {in_second_batch}", wait_for_go(&project));
    let merge = project.start_with("merge r kept closed --check", &[&check]);
    eventually("the check runs", || project.log().len() == 1);
    project.run("close r/closed").exits(0, &[]);
    project.write("go", "");
    eventually("the second check runs", || project.log().len() == 2);
    drop(merge);
    project.expect_no_process();

    project.write("log.again", "");
    project.start_with("merge r kept closed --check", &[&check]).finish().exits(1, &["closed is left out"]);
    assert_eq!(titles(&project), ["kept"]);
}

#[test]
fn a_forgotten_coding_agent_or_check_and_a_cancel_are_named() {
    let project = project();
    project.write("agents/fixer.md", "---\ndescription: Does a task\n---\nDo it.");
    project.sh("rm agents/fixer.toml");
    run(&project, &[task("a", "touch a")], "").exits(2, &["nothing says what runs", "--via claude"]);

    project.sh("rm agents/fixer.md");
    project
        .write("agents/fixer.toml", "description = 'Does a task'\ncommand = ['sh', '-c', 'tail -1 | cut -c3- | sh']");
    let wait = format!("touch {}; sleep 1000", project.path("log").display());
    let running = start(&project, &[task("a", "touch a"), task("c", "touch c"), task("b", &wait)], "--max-running 1");
    eventually("the last is at work", || project.path("log").exists());
    project.run("cancel r").exits(0, &[]);
    running.finish().exits(1, &["b: it was cancelled"]);
    project.run("cancel r").exits(0, &["nothing to cancel"]);
    project.run("merge r c --check true").exits(0, &["1 merged."]);
    project.run("merge r a").exits(0, &["1 merged.", "no check"]);
}
