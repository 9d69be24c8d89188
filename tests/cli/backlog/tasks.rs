//! `run --tasks` and `status`.

use super::*;
use crate::coding_agents;

#[test]
fn status_tells_every_way_in_which_a_task_can_end() {
    let sandbox = sandbox();
    let tasks = [
        task("good", "seq 2 > file"),
        mending(task("second-try", "touch bad; echo 1 > mended"), "rm bad"),
        task("idle", "true"),
        task("broken", "touch bad"),
        task("crashed", "echo no luck >&2; exit 3"),
        after(task("orphan", "touch orphan"), &["Broken"]),
    ];
    run(&sandbox, &tasks, "").exits(1, &["2 ready, 1 empty, 1 red, 2 failed. Root: r", "no luck", " merge r\n"]);
    assert_eq!(states(&sandbox), "good:ready second-try:ready idle:empty broken:red crashed:failed orphan:failed");
    let good = row(&sandbox, "good");
    assert_eq!(
        [&good["lines_added"], &good["lines_removed"], &good["merges_cleanly"]],
        [&json!(2), &json!(1), &json!(true)]
    );
    assert_eq!(row(&sandbox, "second-try")["check"]["attempts"], 2);
    assert_eq!(row(&sandbox, "broken")["check"]["attempts"], 3);
    assert_eq!(row(&sandbox, "orphan")["error"], "it comes after \"broken\", which did not complete");

    sandbox.sh("echo mine > file; git commit -qam mine");
    sandbox.run("status r").exits(0, &["conflict"]);
    sandbox.sh(&format!("git merge -q --no-edit {}", row(&sandbox, "second-try")["branch"]));
    assert_eq!(row(&sandbox, "second-try")["state"], "merged");
    sandbox.sh(&format!("git branch -qD {}", good["branch"]));
    assert!(row(&sandbox, "good")["error"].as_str().unwrap().contains("its branch is gone"));
}

#[test]
fn an_empty_task_alone_makes_the_exit_code_1() {
    let sandbox = sandbox();
    let ran = run(&sandbox, &[task("idle", "true")], "--json");
    ran.exits(1, &[]);
    assert_eq!((&ran.json()["tasks"][0]["state"], &ran.json()["counts"]["completed"]), (&json!("empty"), &json!(1)));
}

#[test]
fn status_shows_who_works_waits_and_asks_and_that_the_owner_is_gone() {
    let sandbox = sandbox();
    sandbox.sh("mkdir sessions");
    coding_agents::add(&sandbox, "coder", "", "permissions = { deny = ['Bash(rm:*)'] }");
    let asker = json!({"name": "asker", "body": "sh rm file ;; sh touch a ;; say done", "agent": "Coder"});
    let run =
        start(&sandbox, &[task("slow", &wait_for_go(&sandbox)), after(task("next", "true"), &["slow"]), asker], "");
    eventually("all three states show", || {
        sandbox.run("status r").code == Some(0) && states(&sandbox) == "slow:working next:waiting asker:asking"
    });
    eventually("the refusal is counted", || row(&sandbox, "asker")["refused"] == 1);
    sandbox.run("status r").exits(0, &["waiting (after)", " asks r\n"]);
    drop(run);
    sandbox.run("status r").exits(0, &["No process runs this root. To carry on: ", " resume r\n"]);
}

#[test]
fn a_task_starts_from_the_merged_work_of_those_before_it_and_shows_only_its_own() {
    let sandbox = sandbox();
    let both = after(task("both", "cat a b > both"), &["a", "idle"]);
    let tasks = [both, task("a", "echo a > a"), task("b", "echo b > b"), after(task("idle", "true"), &["b"])];
    run(&sandbox, &tasks, "").exits(1, &["3 ready, 1 empty"]);
    assert_eq!(sandbox.sh("subagents diff r/both | grep '^[+d]' | xargs"), "diff --git a/both b/both +++ b/both +a +b");
    sandbox.run("merge r both a").exits(1, &["both is left out: it comes after idle, which is not merged"]);
    sandbox.run("merge r").exits(0, &["3 merged"]);
    assert_eq!(titles(&sandbox), ["a", "b", "both"]);
}

#[test]
fn a_task_after_two_that_conflict_fails_until_those_are_merged() {
    let sandbox = sandbox();
    let tasks =
        [task("a", "echo a >> file"), task("b", "echo b >> file"), after(task("c", "cp file copy"), &["a", "b"])];
    run(&sandbox, &tasks, "").exits(1, &["whose work conflicts"]);
    sandbox.run("merge r").exits(1, &["2 merged, 1 left out"]);
    sandbox.sh("git gc -q --prune=now");
    sandbox.run("retry r").exits(0, &["2 merged, 1 ready"]);
    sandbox.run("merge r").exits(0, &[]);
    assert_eq!(sandbox.sh("sort copy | xargs"), "a b one");
}

#[test]
fn running_again_adds_new_tasks_and_replaces_changed_ones_that_have_not_completed() {
    let sandbox = sandbox();
    let logged = |name: &str, script: &str| task(name, &format!("echo {name} >> $LOG; {script}"));
    let last = after(logged("last", "cp mended last"), &["broken"]);
    run(&sandbox, &[logged("good", "touch good"), logged("broken", "false"), last.clone()], "").exits(1, &[]);
    run(&sandbox, &[logged("good", "touch good"), logged("broken", "false"), last.clone()], "").exits(1, &[]);
    assert_eq!(sandbox.log().len(), 2);

    let tasks = [logged("good", "touch other"), logged("broken", "touch mended"), last];
    run(&sandbox, &tasks, "").exits(0, &["\"good\" has changed since it completed", "3 ready"]);
    run(&sandbox, &[after(logged("new", "cp last new"), &["last"])], "").exits(0, &["1 ready"]);
    assert_eq!(sandbox.log()[2..], ["broken", "last", "new"]);
    assert_eq!(states(&sandbox), "good:ready last:ready broken:ready new:ready");
    sandbox.run("merge r").exits(0, &[]);
    assert_eq!(titles(&sandbox), ["good", "broken", "last", "new"]);
}

#[test]
fn retry_gives_a_mended_set_up_to_the_tasks_that_it_failed() {
    let sandbox = sandbox();
    let tasks = [task("a", "touch a"), after(task("b", "cp a b"), &["a"])];
    run(&sandbox, &tasks, "--setup false").exits(1, &["its set-up failed"]);
    run(&sandbox, &tasks, "--setup true --retry").exits(0, &["2 ready"]);
}

#[test]
fn a_base_is_where_tasks_start_and_where_they_are_merged() {
    let sandbox = sandbox();
    sandbox.sh("git switch -qc release; touch only-there; git add -A; git commit -qm there; git switch -q main");
    run(&sandbox, &[task("a", "cp only-there a")], "--base release --merge").exits(0, &["1 merged"]);
    assert_eq!((sandbox.sh("git log -1 --format=%s release"), titles(&sandbox).len()), ("a".into(), 0));
    sandbox.start_with("run fixer --base release~1", &["$ ls only-there"]).finish().exits(0, &["only-there"]);
}

#[test]
fn what_is_wrong_with_a_run_refuses_it_and_leaves_no_root() {
    let sandbox = sandbox();
    let good = task("a", "echo ran >> $LOG");
    let other = task("b", "true");
    let for_agent = |name: &str| json!({"title": "c", "agent": name});
    sandbox.write("agents/absent.toml", "description = 'Is not there'\ncommand = ['no-such-program']");
    run(&sandbox, &[good.clone(), after(other.clone(), &["c"])], "").exits(2, &["no task has that name"]);
    run(&sandbox, &[after(good.clone(), &["b"]), after(other, &["a"])], "").exits(2, &["cycle"]);
    run(&sandbox, &[good.clone(), good.clone()], "--detach").exits(2, &["two tasks have the name"]);
    run(&sandbox, &[good.clone(), for_agent("nobody")], "").exits(2, &["unknown agent type \"nobody\""]);
    run(&sandbox, &[good.clone(), for_agent("absent")], "").exits(2, &["\"no-such-program\", which is not installed"]);
    run(&sandbox, std::slice::from_ref(&good), "--base nowhere --detach")
        .exits(2, &["the base \"nowhere\" is no branch"]);
    run(&sandbox, &[good], "--base=--help").exits(2, &["is no branch"]);
    sandbox.run("run fixer x --base nowhere").exits(2, &["is no branch"]);
    sandbox.run("run fixer --each tasks.json").exits(2, &["use --tasks"]);
    sandbox.run("run fixer --each agents").exits(2, &["use --tasks"]);
    sandbox.run("run fixer x --via claude,codex").exits(2, &["only tasks are dealt out"]);
    assert_eq!((sandbox.log().len(), sandbox.json("tree")), (0, json!([])));
}

#[test]
fn task_text_stays_text() {
    let sandbox = sandbox();
    let title = "--amend $(touch pwned) `id` \u{1b}[31m'\"; #1";
    let tasks = [json!({"name": "../-x y.lock", "title": title, "body": "$ touch new"})];
    let ran = run(&sandbox, &tasks, "");
    let merged = sandbox.run("merge r");
    merged.exits(0, &[]);
    assert!(!ran.out.contains('\u{1b}') && !merged.out.contains('\u{1b}'));
    assert_eq!(titles(&sandbox), [title.replace('\u{1b}', " ")]);
    assert_eq!(sandbox.sh("git ls-files | xargs; find . $SUBAGENTS_WORKSPACES -name pwned"), ".gitignore file new");
}

#[test]
fn a_detached_run_reads_stdin_and_merges_by_itself() {
    let sandbox = sandbox();
    sandbox.write("tasks.md", "- [ ] First\n  $ touch a\n- [ ] Second\n  $ touch b\n");
    sandbox.sh("subagents run fixer --tasks - --root r --merge --detach < tasks.md");
    eventually("both are merged", || states(&sandbox) == "first:merged second:merged");
    sandbox.expect_no_process();
    assert_nothing_is_left(&sandbox);
}
