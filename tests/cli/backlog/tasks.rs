//! `run --tasks` and `status`.

use super::*;
use crate::coding_agents;

#[test]
fn status_tells_every_way_in_which_a_task_can_end() {
    let project = project();
    let tasks = [
        task("good", "seq 2 > file"),
        mending(task("second-try", "touch bad; echo 1 > mended"), "rm bad"),
        task("idle", "true"),
        task("broken", "touch bad"),
        task("crashed", "echo no luck >&2; exit 3"),
        after(task("orphan", "touch orphan"), &["Broken"]),
    ];
    run(&project, &tasks, "").exits(1, &["2 ready, 1 empty, 1 red, 2 failed. Root: r", "no luck", " merge r\n"]);
    assert_eq!(states(&project), "good:ready second-try:ready idle:empty broken:red crashed:failed orphan:failed");
    let good = row(&project, "good");
    assert_eq!(
        [&good["lines_added"], &good["lines_removed"], &good["merges_cleanly"]],
        [&json!(2), &json!(1), &json!(true)]
    );
    assert_eq!(row(&project, "second-try")["check"]["attempts"], 2);
    assert_eq!(row(&project, "broken")["check"]["attempts"], 3);
    assert_eq!(row(&project, "orphan")["error"], "it comes after \"broken\", which did not complete");

    project.sh("echo mine > file; git commit -qam mine");
    project.run("status r").exits(0, &["conflict"]);
    project.sh(&format!("git merge -q --no-edit {}", row(&project, "second-try")["branch"]));
    assert_eq!(row(&project, "second-try")["state"], "merged");
    project.sh(&format!("git branch -qD {}", good["branch"]));
    assert!(row(&project, "good")["error"].as_str().unwrap().contains("its branch is gone"));
}

#[test]
fn an_empty_task_alone_makes_the_exit_code_1() {
    let project = project();
    let ran = run(&project, &[task("idle", "true")], "--json");
    ran.exits(1, &[]);
    assert_eq!((&ran.json()["tasks"][0]["state"], &ran.json()["counts"]["completed"]), (&json!("empty"), &json!(1)));
}

#[test]
fn status_shows_who_works_waits_and_asks_and_that_the_owner_is_gone() {
    let project = project();
    project.sh("mkdir sessions");
    coding_agents::add(&project, "coder", "", "permissions = { deny = ['Bash(rm:*)'] }");
    let asker = json!({"name": "asker", "body": "sh rm file ;; sh touch a ;; say done", "agent": "Coder"});
    let run =
        start(&project, &[task("slow", &wait_for_go(&project)), after(task("next", "true"), &["slow"]), asker], "");
    eventually("all three states show", || {
        project.run("status r").code == Some(0) && states(&project) == "slow:working next:waiting asker:asking"
    });
    eventually("the refusal is counted", || row(&project, "asker")["refused"] == 1);
    project.run("status r").exits(0, &["waiting (after)", " asks r\n"]);
    drop(run);
    project.run("status r").exits(0, &["No process runs this root. To carry on: ", " resume r\n"]);
}

#[test]
fn a_task_starts_from_the_merged_work_of_those_before_it_and_shows_only_its_own() {
    let project = project();
    let both = after(task("both", "cat a b > both"), &["a", "idle"]);
    let tasks = [both, task("a", "echo a > a"), task("b", "echo b > b"), after(task("idle", "true"), &["b"])];
    run(&project, &tasks, "").exits(1, &["3 ready, 1 empty"]);
    assert_eq!(project.sh("subagents diff r/both | grep '^[+d]' | xargs"), "diff --git a/both b/both +++ b/both +a +b");
    project.run("merge r both a").exits(1, &["both is left out: it comes after idle, which is not merged"]);
    project.run("merge r").exits(0, &["3 merged"]);
    assert_eq!(titles(&project), ["a", "b", "both"]);
}

#[test]
fn a_task_after_two_that_conflict_fails_until_those_are_merged() {
    let project = project();
    let tasks =
        [task("a", "echo a >> file"), task("b", "echo b >> file"), after(task("c", "cp file copy"), &["a", "b"])];
    run(&project, &tasks, "").exits(1, &["whose work conflicts"]);
    project.run("merge r").exits(1, &["2 merged, 1 left out"]);
    project.sh("git gc -q --prune=now");
    project.run("retry r").exits(0, &["2 merged, 1 ready"]);
    project.run("merge r").exits(0, &[]);
    assert_eq!(project.sh("sort copy | xargs"), "a b one");
}

#[test]
fn running_again_adds_new_tasks_and_replaces_changed_ones_that_have_not_completed() {
    let project = project();
    let logged = |name: &str, script: &str| task(name, &format!("echo {name} >> $LOG; {script}"));
    let last = after(logged("last", "cp mended last"), &["broken"]);
    run(&project, &[logged("good", "touch good"), logged("broken", "false"), last.clone()], "").exits(1, &[]);
    run(&project, &[logged("good", "touch good"), logged("broken", "false"), last.clone()], "").exits(1, &[]);
    assert_eq!(project.log().len(), 2);

    let tasks = [logged("good", "touch other"), logged("broken", "touch mended"), last];
    run(&project, &tasks, "").exits(0, &["\"good\" has changed since it completed", "3 ready"]);
    run(&project, &[after(logged("new", "cp last new"), &["last"])], "").exits(0, &["1 ready"]);
    assert_eq!(project.log()[2..], ["broken", "last", "new"]);
    assert_eq!(states(&project), "good:ready last:ready broken:ready new:ready");
    project.run("merge r").exits(0, &[]);
    assert_eq!(titles(&project), ["good", "broken", "last", "new"]);
}

#[test]
fn retry_gives_a_mended_set_up_to_the_tasks_that_it_failed() {
    let project = project();
    let tasks = [task("a", "touch a"), after(task("b", "cp a b"), &["a"])];
    run(&project, &tasks, "--setup false").exits(1, &["its set-up failed"]);
    run(&project, &tasks, "--setup true --retry").exits(0, &["2 ready"]);
}

#[test]
fn a_base_is_where_tasks_start_and_where_they_are_merged() {
    let project = project();
    project.sh("git switch -qc release; touch only-there; git add -A; git commit -qm there; git switch -q main");
    run(&project, &[task("a", "cp only-there a")], "--base release --merge").exits(0, &["1 merged"]);
    assert_eq!((project.sh("git log -1 --format=%s release"), titles(&project).len()), ("a".into(), 0));
    project.start_with("run fixer --base release~1", &["$ ls only-there"]).finish().exits(0, &["only-there"]);
}

#[test]
fn what_is_wrong_with_a_run_refuses_it_and_leaves_no_root() {
    let project = project();
    let good = task("a", "echo ran >> $LOG");
    let other = task("b", "true");
    let for_agent = |name: &str| json!({"title": "c", "agent": name});
    project.write("agents/absent.toml", "description = 'Is not there'\ncommand = ['no-such-program']");
    run(&project, &[good.clone(), after(other.clone(), &["c"])], "").exits(2, &["no task has that name"]);
    run(&project, &[after(good.clone(), &["b"]), after(other, &["a"])], "").exits(2, &["cycle"]);
    run(&project, &[good.clone(), good.clone()], "--detach").exits(2, &["two tasks have the name"]);
    run(&project, &[good.clone(), for_agent("nobody")], "").exits(2, &["unknown agent type \"nobody\""]);
    run(&project, &[good.clone(), for_agent("absent")], "").exits(2, &["\"no-such-program\", which is not installed"]);
    run(&project, std::slice::from_ref(&good), "--base nowhere --detach")
        .exits(2, &["the base \"nowhere\" is no branch"]);
    run(&project, &[good], "--base=--help").exits(2, &["is no branch"]);
    project.run("run fixer x --base nowhere").exits(2, &["is no branch"]);
    project.run("run fixer --each tasks.json").exits(2, &["use --tasks"]);
    project.run("run fixer --each agents").exits(2, &["use --tasks"]);
    project.run("run fixer x --via claude,codex").exits(2, &["only tasks are dealt out"]);
    assert_eq!((project.log().len(), project.json("tree")), (0, json!([])));
}

#[test]
fn task_text_stays_text() {
    let project = project();
    let title = "--amend $(touch pwned) `id` \u{1b}[31m'\"; #1";
    let tasks = [json!({"name": "../-x y.lock", "title": title, "body": "$ touch new"})];
    let ran = run(&project, &tasks, "");
    let merged = project.run("merge r");
    merged.exits(0, &[]);
    assert!(!ran.out.contains('\u{1b}') && !merged.out.contains('\u{1b}'));
    assert_eq!(titles(&project), [title.replace('\u{1b}', " ")]);
    assert_eq!(project.sh("git ls-files | xargs; find . $SUBAGENTS_WORKSPACES -name pwned"), ".gitignore file new");
}

#[test]
fn a_detached_run_reads_stdin_and_merges_by_itself() {
    let project = project();
    project.write("tasks.md", "- [ ] First\n  $ touch a\n- [ ] Second\n  $ touch b\n");
    project.sh("subagents run fixer --tasks - --root r --merge --detach < tasks.md");
    eventually("both are merged", || states(&project) == "first:merged second:merged");
    project.expect_no_process();
    assert_nothing_is_left(&project);
}
