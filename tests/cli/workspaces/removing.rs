//! Removing loses nothing, and can be repeated.

use super::*;
use crate::failing_disks::with_a_small_disk;

#[test]
fn a_delete_that_is_killed_is_finished_by_a_repeat() {
    let project = ready_sandbox();
    project.write("ignored", (0..20).map(|n| format!("echo {n} > a\n")).collect::<String>());
    let all = children(&project.json("run sh --each ignored --root r"));
    for child in &all {
        std::fs::write(folder(child).join("by-hand"), "edit").unwrap();
    }
    let left = || all.iter().filter(|child| folder(child).exists()).count();
    for _ in 0..3 {
        let before = left();
        let delete = project.start("delete r");
        eventually("a folder has gone", || left() < before);
        drop(delete);
        project.expect_no_process();
    }
    assert!(left() > 0);
    project.run("delete r").exits(0, &["removed r"]);
    assert_eq!(project.sh("ls -A $SUBAGENTS_WORKSPACES"), "");
    assert!(all.iter().all(|child| changed(&project, child) == "a by-hand"));
}

#[test]
fn a_full_disk_fails_the_save_and_does_not_stop_a_delete() {
    let script = r#"cd disk; git init -q -b main repository; cd repository; git commit -qm first --allow-empty
        export SUBAGENTS_WORKSPACES=$PWD/../workspaces SUBAGENTS_STORE=$PWD/../../a.db SUBAGENTS_AGENTS=../../agents
        fill="cat /dev/zero > $PWD/../filler 2>/dev/null"
        subagents run sh "echo work > a; $fill; true" --root full --json | grep -o unsaved_work
        subagents run sh true --root unmade --json | grep -o 'cannot be made'
        rm ../filler; subagents run sh 'echo 1 > b' 'echo 2 > b' true --root saved >/dev/null; eval "$fill"
        subagents delete saved | cut -c1-13; ls $SUBAGENTS_WORKSPACES | wc -l
        subagents delete full; git show $(git branch --list '*/echo-work*'):a"#;
    let project = project();
    project.sh("git config -f identity user.name user; git config -f identity user.email user@example.invalid");
    if let Some(ran) = with_a_small_disk(&project, &format!("export GIT_CONFIG_GLOBAL=$PWD/identity\n{script}")) {
        ran.exits(0, &["unsaved_work\ncannot be made\nremoved saved\n1\nremoved full", ")\nwork\n"]);
    }
}

#[test]
fn workspaces_can_be_on_another_disk() {
    let project = ready_sandbox();
    let script = r#"export SUBAGENTS_WORKSPACES=$PWD/disk SUBAGENTS_STORE=subagents.db; git gc -q; git put loose 1
        subagents run sh 'cat file loose > both' --root r >&2 && subagents delete r >&2 && git fsck --no-dangling
        ls -A disk; git show $(git branch --list 'subagents/*'):both | xargs"#;
    if let Some(ran) = with_a_small_disk(&project, script) {
        assert_eq!(ran.out, "one 1\n", "{ran:?}");
    }
}

#[test]
fn a_repository_with_commits_of_its_own_keeps_the_folder_and_one_without_does_not() {
    let project = ready_sandbox();
    project.sh("git tag v1");
    let clone = "git clone -q . ignored/copy";
    let commit = format!("{clone}; cd ignored/copy; {COMMIT} --allow-empty");
    for (root, script, stays) in [
        ("a", &*commit, true),
        ("b", &format!("{commit}; git tag own; git reset -q HEAD~"), true),
        (
            "c",
            &format!(
                "git init -q --bare ignored/copy; {COMMIT} --allow-empty; git push -q ignored/copy HEAD; git reset HEAD~"
            ),
            true,
        ),
        ("d", clone, false),
        ("e", r#"git clone -q --depth 1 --branch v1 "file://$PWD" ignored/copy"#, false),
    ] {
        let child = run(&project, &format!("--root {root}"), script);
        let deleted = project.run(&format!("delete {root}"));
        let is_named = deleted.err.contains("`ignored/copy` in it has commits");
        assert_eq!((deleted.code, is_named, folder(&child).exists()), (Some(0), stays, stays), "{script}");
    }
}

#[test]
fn an_edit_in_a_worktree_that_the_user_put_in_its_place_is_kept() {
    for verb in ["close ID", "delete r", "send ID true --wait"] {
        let project = ready_sandbox();
        let child = run(&project, "--root r", "touch a");
        let path = folder(&child).display();
        let name = branch(&child);
        project.sh(&format!("rm -rf {path}; git worktree add -q {path} {name}; echo edit > {path}/file"));
        project.run(&verb.replace("ID", text(&child["id"]))).exits(0, &[]);
        assert_eq!(changed(&project, &child), "a file", "{verb}");
    }
}

#[test]
fn an_empty_branch_that_the_user_has_out_stays_and_one_that_they_deleted_stays_deleted() {
    let project = ready_sandbox();
    let [empty, merged] = ["true", "touch a"].map(|script| run(&project, "--root r", script));
    project.sh(&format!("git merge -q {0}; git branch -d {0}; git switch -q {1}", branch(&merged), branch(&empty)));
    project.run("delete r").exits(0, &[]);
    assert_eq!(project.sh("git branch --format='%(refname:short)' | xargs"), format!("main {}", branch(&empty)));
}

#[test]
fn the_folder_stays_if_its_commits_cannot_be_read_back() {
    let project = ready_sandbox();
    let child = run(&project, "--root r", "touch a");
    project.sh("mkdir ignored; mv .git/objects/pack/* ignored");
    project.run("delete r").exits(2, &["stays"]);
    assert!(folder(&child).join("a").exists());
}
