//! What a save makes of each state that an agent can leave its repository in.

use super::*;

/// The agent's `file` and the user's then conflict.
const DIVERGE: &str = "git put file mine; git switch -qc theirs HEAD~; git put file theirs; git switch -q -";

#[test]
fn two_that_stash_at_once_each_get_their_own_back() {
    let project = ready_sandbox();
    let log = project.path("log").display().to_string();
    let until = |lines: u32| format!("until [ $(cat {log} | wc -l) -ge {lines} ]; do sleep 0.02; done");
    // The first to stash is the first to pop, which from a shared stash would take the other's.
    let first = format!("echo first > file; git stash -q; echo >> {log}; {}; git stash pop; echo >> {log}", until(2));
    let second = format!("{}; echo second > file; git stash -q; echo >> {log}; {}; git stash pop", until(1), until(3));
    let both = children(&project.start_with("run sh --json", &[&first, &second]).finish().json());
    for child in &both {
        assert_completed(child);
    }
    assert_eq!([0, 1].map(|n| on_branch(&project, &both[n], "file")), ["first", "second"]);
}

#[test]
fn what_is_uncommitted_is_committed_under_the_tasks_first_line() {
    let project = ready_sandbox();
    let child = run(&project, "--root r", "\n# --Fix it; $(now)\necho two > file; touch .git/index.lock");
    assert_eq!(project.sh(&format!("git log -1 --format='%an: %B' {}", branch(&child))), "user: # --Fix it; $(now)");
    assert_eq!(follow_up(&project, &child, "git status --porcelain; git put a a")["output"], "");
}

#[test]
fn an_edit_that_keeps_a_files_size_and_its_second_is_saved() {
    let project = ready_sandbox();
    let child = run(&project, "--root r", "echo aaa > file; git commit -qam a; echo bbb > file; sleep 1.1");
    assert_eq!(on_branch(&project, &child, "file"), "bbb");
}

#[test]
fn files_of_every_kind_are_saved() {
    let project = ready_sandbox();
    project.sh("mkdir d e; touch d/x e/x f hidden skipped; git add -A; git commit -qm more");
    let script = r#"rm -r d e f; touch d; ln -s d e; mkdir f; touch f/x "$(printf 'a\nb\377')" ':(top)*'; chmod +x file
        git update-index --assume-unchanged hidden; git update-index --skip-worktree skipped; echo 1 | tee hidden > skipped
        echo own >> .git/info/exclude; touch own"#;
    let child = run(&project, "--root r", script);
    assert_completed(&child);
    assert_eq!(
        project.sh(&format!("git diff --no-renames --name-status main {} | tr '\\t\\n' ' ,'", branch(&child))),
        r#"A :(top)*,A "a\nb\377",A d,D d/x,A e,D e/x,D f,A f/x,M file,M hidden,M skipped,"#
    );
}

#[test]
fn with_an_older_commit_out_the_branch_keeps_the_fix() {
    let project = ready_sandbox();
    let looked = run(&project, "--root a", "git put file fixed; git checkout -q HEAD~");
    assert_completed(&looked);
    assert_eq!(
        (on_branch(&project, &looked, "file"), &looked["workspace"]["files_changed"]),
        ("fixed".into(), &1.into())
    );

    let edited = run(&project, "--root b", "git put file fixed; git checkout -q HEAD~; echo new > other");
    assert_unsaved(&edited, "in place of its own work");
    assert_eq!((changed(&project, &edited), kept(&project, &edited, "other")), ("file".into(), "new".into()));
    let mended = follow_up(&project, &edited, "git checkout -q -");
    assert_completed(&mended);
    assert_eq!(changed(&project, &mended), "file other");

    let forked = run(&project, "--root c", "git put a a; git checkout -q HEAD~; git put b b");
    assert_unsaved(&forked, "does not carry its branch on");
    assert_eq!((changed(&project, &forked), kept(&project, &forked, "b")), ("a".into(), "b".into()));
}

#[test]
fn a_kill_never_has_the_fix_undone() {
    // The second and third are what a `git checkout HEAD~` that is killed leaves.
    for state in ["git checkout -q HEAD~", "git checkout -q HEAD~ -- .", "echo on > file; touch .git/index.lock"] {
        let project = ready_sandbox();
        let script = format!("git put file fixed; {state}; {}", wait_for_go(&project));
        let host = project.start_with("run sh --root r", &[&script]);
        eventually("it waits", || !project.log().is_empty());
        drop(host);
        project.expect_no_process();
        let child = project.json("resume r")["detached"][0].clone();
        assert_eq!(on_branch(&project, &child, "file"), "fixed", "{state}");
        project.run("delete r").exits(0, &[]);
        assert_eq!(on_branch(&project, &child, "file"), "fixed", "{state}");
    }
}

#[test]
fn a_resumed_turn_finds_its_repository_as_it_left_it() {
    let project = ready_sandbox();
    let script = format!(
        "[ -e new ] || {{ echo two > file; git add file; touch new; }}; {}; git status -s",
        wait_for_go(&project)
    );
    let host = project.start_with("run again --root r", &[&script]);
    eventually("it waits", || !project.log().is_empty());
    drop(host);
    project.write("go", "");
    let child = project.json("resume r")["completed"][0].clone();
    assert_eq!((text(&child["output"]), changed(&project, &child)), ("M  file\n?? new\n", "file new".into()));
}

#[test]
fn a_resolved_merge_is_concluded_as_a_merge_and_the_diff_is_the_agents_own() {
    let project = ready_sandbox();
    let child = run(&project, "--root r", "git put file mine; git put own own");
    project.sh("git put file theirs; for n in 0 1 2 3 4 5 6 7 8 9; do git put main$n $n; done");
    let child = follow_up(&project, &child, "git merge main; echo both > file; git add file");
    assert_completed(&child);
    assert_eq!(project.sh(&format!("git rev-parse {}^2", branch(&child))), project.sh("git rev-parse main"));

    let names_in_diff =
        || project.sh(&format!("subagents diff {} | sed -n 's,^+++ b/,,p' | xargs", text(&child["id"])));
    assert_eq!((names_in_diff(), &child["workspace"]["files_changed"]), ("file own".into(), &2.into()));
    project.sh(&format!("git merge -q --ff-only {}; subagents close r", branch(&child)));
    assert_eq!(names_in_diff(), "file own");
}

#[test]
fn conflict_markers_are_never_committed() {
    let project = ready_sandbox();
    for (number, unfinished) in [
        "git merge theirs",
        "git merge theirs; git add -A",
        "git merge theirs; git reset -q",
        "git merge theirs; sed -i 1d file; git add -A",
        "git cherry-pick theirs; git add -A",
        "git switch -q theirs; echo x > file; git stash; git switch -q -; git stash pop",
    ]
    .iter()
    .enumerate()
    {
        let child = run(&project, &format!("--root r{number}"), &format!("{DIVERGE}; {unfinished}; true"));
        assert_unsaved(&child, "`file` has a conflict");
        assert_eq!(on_branch(&project, &child, "file"), "mine");
    }

    let markers = r"printf '<<<<<<< a\n=======\n>>>>>>> b\n'";
    project.sh(&format!("{markers} > sample; git add sample; git commit -qm sample"));
    assert_completed(&run(&project, "--root known", r"mv sample renamed; printf 'Title\n=======\n' > page.rst"));
}

#[test]
fn a_turn_that_ends_in_a_rebase_fails_and_the_next_goes_on() {
    let project = ready_sandbox();
    let child = run(&project, "--root r", "git put file mine");
    project.sh("git put file theirs");
    let child = follow_up(&project, &child, "git rebase main >/dev/null; echo said");
    assert_unsaved(&child, "in the middle of `git rebase`");
    assert_eq!((text(&child["output"]), on_branch(&project, &child, "file")), ("said\n", "mine".into()));
    project.run("diagnostics r").exits(0, &["unsaved_work"]);

    let before = project.sh(&format!("git rev-parse {}", branch(&child)));
    let child = follow_up(&project, &child, "echo both > file; git add file; git rebase --continue");
    assert_completed(&child);
    assert_eq!(project.sh(&format!("git log --format=%s main..{}", branch(&child))), "file mine");
    assert_eq!(on_branch(&project, &child, "file"), "both");
    assert!(project.sh(&format!("git for-each-ref --points-at {before}")).contains("refs/subagents/"));
}

#[test]
fn work_on_a_branch_of_the_agents_own_naming_is_its_work() {
    let project = ready_sandbox();
    project.sh("git init -q --bare ignored; git remote add origin ./ignored");
    let child = run(&project, "--root r", "git switch -qc fix; git put a a; git push -q origin fix; touch b");
    assert_completed(&child);
    let child = follow_up(&project, &child, "touch c; git add c; git commit -q --amend --no-edit");
    assert_completed(&child);
    assert_eq!(changed(&project, &child), "a b c");

    // To look at somebody else's branch is no work.
    let looker = run(&project, "--root s", &format!("git switch -q {}", branch(&child)));
    assert_completed(&looker);
    assert_eq!(changed(&project, &looker), "");
}

#[test]
fn work_that_is_left_beside_the_branch_is_kept_and_fails_the_turn() {
    let project = ready_sandbox();
    for (number, (script, why)) in [
        ("echo lost > x; git stash -qu", "in the stash"),
        ("git switch -qc side; git put x lost; git switch -q -", "on `side`"),
        ("git switch -q main; git put x lost; git switch -q -", "on `main`"),
        ("git switch -q --detach; git put x lost; git switch -q -", "on no branch"),
        ("git worktree add -q .claude/worktrees/w; echo lost > .claude/worktrees/w/x", "worktrees/w"),
    ]
    .iter()
    .enumerate()
    {
        let child = run(&project, &format!("--root r{number}"), &format!("git put a a; {script}"));
        assert_unsaved(&child, why);
        project.run(&format!("delete r{number}")).exits(0, &[]);
        assert_eq!((changed(&project, &child), folder(&child).exists()), ("a".into(), false));
        let kept = child["workspace"]["kept"][0].as_str().unwrap();
        assert_eq!(project.sh(&format!("git show {kept}:x || git show {kept}^3:x")), "lost");
    }

    project.sh("seq 20 > long; git add long; git commit -qm long");
    assert_unsaved(&run(&project, "--root t", "sed -i 1d long; git stash -q; sed -i '$d' long"), "in the stash");

    let earlier_try = run(&project, "--root s", "echo first > file; git stash -q; echo second > file");
    assert_completed(&earlier_try);
    assert_eq!(kept(&project, &earlier_try, "file"), "first");
}

#[test]
fn a_folder_that_vanishes_or_loses_its_repository_is_no_success() {
    let project = ready_sandbox();
    let child = run(&project, "--root a", "touch x; rm -rf \"$PWD\"");
    assert_unsaved(&child, "vanished");
    assert_completed(&follow_up(&project, &child, "touch y"));

    for (root, script) in [("b", "rm -rf .git"), ("c", "rm -rf .git; echo 'gitdir: /nowhere' > .git")] {
        let child = run(&project, &format!("--root {root}"), &format!("touch x; {script}"));
        assert_unsaved(&child, "no longer a git repository");
        project.run(&format!("delete {root}")).exits(0, &["stays"]);
        assert!(folder(&child).join("x").exists());
    }

    let host = project.start_with("run again --root d", &[&format!("touch x; {}", wait_for_go(&project))]);
    eventually("it waits", || !project.log().is_empty());
    drop(host);
    project.expect_no_process();
    project.sh("find $SUBAGENTS_WORKSPACES -mindepth 1 -delete; touch go");
    assert_unsaved(&children(&project.json("resume d"))[0], "vanished");
}

#[test]
fn a_lead_can_merge_its_childs_branch_in_the_same_turn() {
    let project = ready_sandbox();
    project.shell_agent("lead", "isolation = 'worktree'\nsubagents = ['sh']");
    let script = "git switch -qc feature; git put leads 1; subagents run sh 'cp leads childs' && git merge $(git branch --list '*/cp-leads*')";
    let lead = children(&project.start_with("run lead --root r --json", &[script]).finish().json()).remove(0);
    assert_completed(&lead);
    assert_eq!(changed(&project, &lead), "childs leads");
    assert_eq!(project.json("tree r")["children"][0]["children"][0]["workspace"]["files_changed"], 1);
}

#[test]
fn the_last_write_of_a_child_that_shares_the_folder_is_saved_at_a_cancel() {
    let project = ready_sandbox();
    project.shell_agent("plain", "");
    project.shell_agent("lead", "isolation = 'worktree'\nsubagents = ['plain']");
    project
        .write("ignored", format!("trap 'sleep 1.5; touch last; exit' TERM; touch first; {}", wait_for_go(&project)));
    let script = format!("subagents run plain '. {}'", project.path("ignored").display());
    let host = project.start_with("run lead --root r --json", &[&script]);
    eventually("the child waits", || !project.log().is_empty());
    project.run(&format!("cancel {}", project.children("r", "id")[0])).exits(0, &[]);
    assert_eq!(changed(&project, &host.finish().json()["cancelled"][0]), "first last");
}

#[test]
fn a_commit_is_the_agents_own_though_it_is_pushed_and_a_fetched_one_is_not() {
    let project = ready_sandbox();
    project.sh("git switch -qc feat; git put feat 1; git switch -q main; git clone -q --bare . ignored; git remote add origin ./ignored
        git -C ignored tag v9 $(git -C ignored -c user.name=a -c user.email=a@example.invalid commit-tree -m v9 feat^{tree})");
    for (root, script, files) in [
        ("a", "git switch -qc a; git put x 1; git put y 1; git revert --no-edit HEAD; git push -q origin a", "x"),
        ("b", "git switch -qc b; git merge -q feat", "feat"),
        ("c", "git fetch -q --tags; touch x", "x"),
    ] {
        let child = run(&project, &format!("--root {root}"), script);
        assert_completed(&child);
        assert_eq!(changed(&project, &child), files, "{script}");
    }
    let left = run(&project, "--root d", "git switch -qc d; git put x 1; git push -q origin d; git switch -q main");
    assert_unsaved(&left, "on `d`");
    let older =
        run(&project, "--root e", "git switch -qc e; git put x 1; git put x 2; git checkout -q HEAD~; echo 3 > x");
    assert_unsaved(&older, "in place of its own work");
}

#[test]
fn finish_is_refused_until_the_work_is_on_the_branch() {
    let project = ready_sandbox();
    let program = example("finishing-agent");
    Process::of(&mut project.program(program.to_str().unwrap())).finish().exits(0, &["in the stash", "finished: 1"]);
}
