//! The merge queue.

use super::*;

fn separate_tasks(count: usize) -> Vec<Value> {
    (0..count).map(|n| task(&format!("t{n}"), &format!("touch f{n}"))).collect()
}

fn write_hook(project: &Project, name: &str, script: &str) {
    project.write(&format!(".git/hooks/{name}"), format!("#!/bin/sh\n{script}\n"));
    project.sh(&format!("chmod +x .git/hooks/{name}"));
}

#[test]
fn twenty_tasks_are_merged_with_one_check_and_a_repeat_does_nothing() {
    let project = project();
    run(&project, &separate_tasks(20), "").exits(0, &["20 ready"]);
    project.sh("echo mine >> file");
    project.run("merge r").exits(0, &["20 merged."]);
    assert_eq!(checks_run(&project), 21);
    assert_eq!(titles(&project), (0..20).map(|n| format!("t{n}")).collect::<Vec<_>>());
    assert_eq!(project.sh("tail -1 log.checks"), format!("check {}", project.sh("git rev-parse main")));
    assert_eq!(project.sh("ls f19; git status --porcelain; git checkout -q file"), "f19\n M file");
    assert_nothing_is_left(&project);

    project.run("merge r").exits(0, &["20 merged."]);
    project.run("resume r").exits(0, &["20 merged. Root: r"]);
    assert_eq!((checks_run(&project), titles(&project).len()), (21, 20));
}

#[test]
fn one_bad_task_among_twenty_is_found_with_at_most_twelve_checks_and_left_out() {
    let project = project();
    write_fixer(&project, "");
    let mut tasks = separate_tasks(19);
    tasks.insert(7, task("oil", "touch oil"));
    run(&project, &tasks, "").exits(0, &[]);
    project.sh("touch water; git add water; git commit -qm water");
    project
        .run("merge r")
        .exits(1, &["oil is left out: the check fails when it is merged into main", "19 merged, 1 left out"]);
    assert!(checks_run(&project) - 20 <= 12, "{}", checks_run(&project));
    assert_eq!((titles(&project).len(), row(&project, "oil")["state"].as_str()), (20, Some("ready")));
    assert_eq!(project.sh(&format!("git ls-tree --name-only {} oil", row(&project, "oil")["branch"])), "oil");
}

#[test]
fn conflicts_in_one_file_go_back_one_at_a_time_so_that_each_agent_resolves_once() {
    let project = project();
    let mut tasks: Vec<Value> = (0..5).map(|n| task(&format!("t{n}"), &format!("echo {n} >> file"))).collect();
    tasks.push(after(task("last", "echo 5 >> file; touch last"), &["t2"]));
    run(&project, &tasks, "").exits(0, &[]);
    project.run("merge r").exits(0, &["6 merged."]);
    assert_eq!(project.log()[..4], ["back t1", "back t2", "back t3", "back t4"]);
    assert_eq!(project.sh("sort -u file | xargs; git rev-list --merges main"), "0 1 2 3 4 5 one");
    assert_eq!(titles(&project).len(), 6);
    assert_nothing_is_left(&project);
}

#[test]
fn a_check_that_fails_only_with_the_others_goes_back_and_an_agent_that_cannot_mend_it_is_left_out() {
    let project = project();
    let tasks = [
        task("water", "touch water"),
        mending(task("able", "touch oil"), "git mv oil vinegar"),
        task("unable", "touch oil unable"),
        after(task("later", "touch later"), &["unable"]),
        task("fine", "touch fine"),
    ];
    run(&project, &tasks, "").exits(0, &[]);
    let outcome = project.run("merge r --json");
    outcome.exits(1, &[]);
    let left_out: Vec<Value> =
        outcome.json()["left_out"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect();
    assert_eq!(left_out, ["unable", "later"]);
    assert_eq!(states(&project), "water:merged able:merged unable:red later:ready fine:merged");
    assert_eq!(project.sh("git ls-files | xargs"), ".gitignore file fine vinegar water");
}

#[test]
fn an_agent_that_leaves_its_conflict_is_asked_only_as_often_as_it_has_attempts() {
    let project = project();
    run(&project, &[mending(task("stubborn", "echo theirs > file"), "git reset -q --hard HEAD~")], "").exits(0, &[]);
    project.sh("echo mine > file; git commit -qam mine");
    for _ in 0..2 {
        project.run("merge r").exits(1, &["stubborn is left out: it conflicts with main"]);
        assert_eq!(project.log().len(), 2);
    }
}

#[test]
fn no_task_is_blamed_for_a_target_that_is_red_by_itself() {
    let project = project();
    run(&project, &separate_tasks(3), "").exits(0, &[]);
    project.sh("touch bad; git add bad; git commit -qm bad");
    project.run("merge r").exits(1, &["main fails the check by itself", "0 merged, 3 left out"]);
    assert!(project.log().is_empty());
    project.run("merge r --check true").exits(0, &["3 merged."]);
}

#[test]
fn what_the_user_has_not_committed_is_never_overwritten() {
    let project = project();
    let tasks = [task("edit", "echo theirs > file"), task("add", "echo theirs > ignored; git add -f ignored")];
    run(&project, &tasks, "").exits(0, &[]);
    project.sh("echo mine > file; echo mine > ignored; git config merge.autostash true");
    project.run("merge r edit").exits(1, &["would be overwritten"]);
    project.run("merge r/add").exits(1, &["would be overwritten"]);
    assert_eq!((project.sh("cat file ignored; git stash list"), titles(&project).len()), ("mine\nmine".into(), 0));

    project.sh("git branch other");
    project.run("merge r --into nowhere").exits(2, &["there is no branch \"nowhere\""]);
    project.run("merge r nobody").exits(2, &["the tasks are: edit, add"]);
    project.run("merge r --into other").exits(0, &["2 merged."]);
    assert_eq!(project.sh("git show other:file; cat file"), "theirs\nmine");
}

#[test]
fn a_hook_finds_what_the_set_up_made_though_nothing_ignores_it() {
    let project = project();
    write_hook(&project, "pre-commit", "sh ./tool");
    project.write("tasks.json", json!([task("a", "touch a")]).to_string());
    project
        .start_with("run fixer --tasks tasks.json --merge --setup", &["echo true > tool"])
        .finish()
        .exits(0, &["1 merged"]);
}

#[test]
fn the_users_hooks_and_signing_apply() {
    let project = project();
    project.sh("printf '#!/bin/sh\\ncat >/dev/null; printf \"\\\\n[GNUPG:] SIG_CREATED \\\\n\" >&2; echo signed-by-test\\n' > .git/sign");
    project.sh("chmod +x .git/sign; git config gpg.program $PWD/.git/sign; git config commit.gpgsign true");
    let format = "if grep -q untidy notes; then echo tidy > notes; exit 1; fi";
    write_hook(&project, "pre-commit", &format!("[ -e ignored ] || exit 9; {format}; ! ls lint 2>/dev/null"));
    write_hook(&project, "commit-msg", "! grep -q '^wip' $1 && echo 'Reviewed: yes' >> $1");
    let tasks = [
        task("untidy", "echo untidy > notes"),
        mending(task("linted", "touch lint"), "git mv lint clean"),
        task("wip", "touch wip"),
    ];
    project.write("tasks.json", json!(tasks).to_string());
    let ran = project.start_with("run fixer --tasks tasks.json --root r --merge --setup", &["touch ignored"]).finish();
    ran.exits(1, &["wip: the last merge left it out: `git commit` failed"]);
    assert_eq!(project.log(), ["back linted"]);
    assert_eq!(project.sh("cat notes; ls clean"), "tidy\nclean");
    assert_eq!(project.sh("git cat-file commit main | grep -c 'signed-by-test\\|Reviewed: yes'"), "2");
}

#[test]
fn a_commit_of_the_users_during_the_check_is_checked_with_the_tasks() {
    let project = project();
    run(&project, &separate_tasks(2), "").exits(0, &[]);
    let merge = project.start_with("merge r --check", &[&format!("{}; {CHECK}", wait_for_go(&project))]);
    eventually("the check runs", || project.log().len() == 1);
    project.sh("touch mine; git add mine; git commit -qm mine; touch go");
    merge.finish().exits(0, &[]);
    assert_eq!(titles(&project), ["mine", "t0", "t1"]);
    assert_eq!(project.sh("tail -1 log.checks"), format!("check {}", project.sh("git rev-parse main")));
}

#[test]
fn a_follow_up_during_the_check_is_not_lost() {
    let project = project();
    run(&project, &[task("a", "echo 1 > a")], "").exits(0, &[]);
    let merge = project.start_with("merge r --check", &[&wait_for_go(&project)]);
    eventually("the check runs", || project.log().len() == 1);
    project.start_with("send r/a --wait", &["$ echo 2 > a"]).finish().exits(0, &[]);
    project.write("go", "");
    merge.finish().exits(0, &[]);
    assert_eq!(project.sh("cat a"), "2");
    assert_nothing_is_left(&project);
}

#[test]
fn after_a_kill_the_same_command_carries_on_and_two_at_once_merge_nothing_twice() {
    let project = project();
    run(&project, &separate_tasks(3), "").exits(0, &[]);
    let check = wait_for_go(&project);
    let merge = project.start_with("merge r --check", &[&check]);
    eventually("the check runs", || project.log().len() == 1);
    drop(merge);
    project.expect_no_process();
    let both = [(); 2].map(|()| project.start_with("merge r --check", &[&check]));
    eventually("the check runs again", || project.log().len() == 2);
    project.write("go", "");
    for merge in both {
        merge.finish().exits(0, &["3 merged."]);
    }
    assert_eq!(titles(&project), ["t0", "t1", "t2"]);
    assert_nothing_is_left(&project);
}

#[test]
fn run_with_merge_feeds_the_queue_as_tasks_pass_and_resume_goes_on_doing_so() {
    let project = project();
    let tasks = [task("quick", "touch quick"), task("slow", &format!("{}; touch slow", wait_for_go(&project)))];
    let run = start(&project, &tasks, "--merge");
    eventually("the quick one is in", || titles(&project) == ["quick"]);
    drop(run);
    project.write("go", "");
    project.run("resume r").exits(0, &["2 merged."]);
    assert_eq!(titles(&project), ["quick", "slow"]);
}

#[test]
fn best_of_merges_the_smallest_change_that_passed_or_the_one_that_is_named() {
    let project = project();
    // An attempt reads its number from its branch's name.
    let number = "n=$(git branch --show-current | cut -d- -f2)";
    let tasks = [
        task("a", &format!("{number}; seq $((4 - n)) > a; [ $n != 3 ] || touch bad")),
        after(task("b", &format!("{number}; cp a seen; seq $((n * 5)) > b")), &["a"]),
        task("c", &format!("{number}; seq $n > c")),
    ];
    run(&project, &tasks, "--best-of 3").exits(0, &["7 ready, 1 red, 1 failed"]);
    project.run("merge r c.3").exits(0, &["1 merged."]);
    project.run("merge r c.1").exits(1, &["c.3 is merged already"]);
    let merged = project.json("merge r")["merged"].clone();
    assert_eq!(merged.as_array().unwrap().iter().map(|task| &task["name"]).collect::<Vec<_>>(), ["a.2", "b.2", "c.3"]);
    assert_eq!(project.sh("xargs < a; xargs < seen; xargs < c; ls -A $SUBAGENTS_WORKSPACES"), "1 2\n1 2\n1 2 3");
    project.run("status r").exits(0, &["3 merged, 6 closed."]);
    project.run("retry r").exits(0, &["3 merged"]);
    assert_eq!(project.sh("ls -A $SUBAGENTS_WORKSPACES"), "");
}

#[test]
fn tasks_are_merged_from_a_subfolder_and_when_the_budget_is_spent() {
    let mut project = project();
    project.store = String::new();
    project.sh("mkdir sessions app; touch app/marker; git add app; git commit -qm app");
    crate::coding_agents::add(&project, "coder", "", "check = 'ls marker'");
    project.sh("cd app; subagents --agents ../agents run coder 'write a ;; say done' --best-of 1 --root r --approve all --budget-tokens 1");
    project.run("merge r").exits(0, &["1 merged."]);
    assert!(project.path("app/a").exists());
}

#[test]
fn a_commit_that_fails_after_it_was_made_is_not_built_on() {
    let project = project();
    run(&project, &separate_tasks(2), "").exits(0, &[]);
    write_hook(&project, "post-commit", "[ -e f1 ] || kill -9 $PPID");
    project.run("merge r").exits(1, &["t0 is left out: `git commit` failed", "1 merged"]);
    assert_eq!((titles(&project), states(&project)), (vec!["t1".into()], "t0:ready t1:merged".into()));
}

#[test]
fn work_that_is_red_or_was_thrown_away_is_named_as_left_out() {
    let project = project();
    let mixed = task("mixed", "! mkdir $LOG.first || touch bad");
    run(&project, &[mixed], "--best-of 2").exits(1, &["1 empty, 1 red"]);
    project.run("merge r").exits(1, &["its check failed"]);

    let undone = mending(task("undone", "echo ours >> file"), "git reset -q --hard main");
    run(&project, &[undone], "").exits(0, &[]);
    project.sh("echo theirs >> file; git commit -qam theirs");
    project.run("merge r undone").exits(1, &["it has no change left"]);
}

#[test]
fn a_set_up_that_fails_once_is_blamed_on_no_task_and_the_queue_needs_no_room() {
    let project = project();
    run(&project, &[task("merge", "touch a")], "--max-agents 1").exits(0, &[]);
    project.start_with("merge r --setup", &["! mkdir $LOG.once"]).finish().exits(0, &["1 merged."]);
    assert!(project.log().is_empty());
    project.run("diff r/merge").exits(0, &[]);
}

#[test]
fn a_task_starts_from_a_merged_task_and_from_one_that_has_changed_the_same_lines_since() {
    let project = project();
    let mut tasks = vec![task("a", "echo two > file"), after(task("b", "echo three > file"), &["a"])];
    run(&project, &tasks, "").exits(0, &[]);
    project.run("merge r a").exits(0, &[]);
    tasks.push(after(task("c", "cp file copy"), &["b", "a"]));
    run(&project, &tasks, "--merge").exits(0, &["3 merged"]);
    assert_eq!(project.sh("cat copy"), "three");
}

#[test]
fn a_resolved_conflict_does_not_undo_what_another_task_did_to_their_predecessors_work() {
    let project = project();
    let tasks = [
        task("a", "touch old; echo a >> file"),
        after(task("b", "rm old; sed -i s/a/b/ file"), &["a"]),
        mending(after(task("c", "echo c >> file"), &["a"]), "sed -i /a/d file"),
    ];
    run(&project, &tasks, "--merge").exits(0, &["3 merged"]);
    assert_eq!(project.sh("git ls-files | xargs; sort file | xargs"), ".gitignore file\nb c one");
}

#[test]
fn status_keeps_the_reason_until_the_task_gets_more_tries_or_another_title() {
    let project = project();
    write_fixer(&project, "");
    run(&project, &[task("a", "echo a >> file")], "").exits(0, &[]);
    project.sh("echo theirs >> file; git commit -qam theirs");
    project.run("merge r").exits(1, &["more check attempts"]);
    project.run("status r").exits(0, &["a: the last merge left it out: it conflicts with main"]);

    write_hook(&project, "commit-msg", "grep -q ^fix: $1");
    project.run("merge r --check-attempts 2").exits(1, &["`git commit` failed"]);
    project.start_with("send r/a --wait", &["$ git commit -q --allow-empty -m 'fix: a'"]).finish().exits(0, &[]);
    project.run("merge r").exits(0, &[]);
    assert_eq!(titles(&project), ["theirs", "fix: a"]);
}
