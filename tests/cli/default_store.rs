//! Where the store is when nobody names one, who can read it, and what happens when it is deleted.

use std::process::Stdio;

use crate::project::*;

fn project() -> Project {
    let mut project = Project::new();
    project.store.clear();
    project
}

#[test]
fn in_a_repository_it_is_found_from_any_subfolder_and_outlasts_git_clean() {
    let project = project().with_repository();
    project.sh("git rm -q .gitignore; git add agents");
    let run = project.start("run work block --root r");
    eventually("it is at work", || !project.log().is_empty());
    assert_eq!(project.sh("git clean -fdx"), "Removing log");
    project.write("go", "");
    run.finish().exits(0, &["1 completed"]);
    assert!(project.sh("mkdir below; cd below; subagents tree r").contains("completed"));
    assert!(project.path(".git/subagents.db").exists());
}

#[test]
fn a_folders_own_store_comes_first() {
    let project = project();
    project.run("run work a --root earlier").exits(0, &[]);
    let project = project.with_repository();
    project.run("tree").exits(0, &["earlier"]);
    assert!(!project.path(".git/subagents.db").exists());
}

#[test]
fn a_new_stores_files_are_its_owners_alone_and_an_old_one_keeps_its_mode() {
    let project = project();
    project.shell_agent("sh", "");
    let modes =
        || project.sh("umask 022; subagents run sh 'stat -c %a subagents.db* > modes' >/dev/null; xargs < modes");
    assert_eq!(modes(), "600 600 600 600");
    project.sh("chmod 660 subagents.db");
    assert_eq!(modes(), "660 660 660 660");
}

#[test]
fn a_run_whose_store_is_deleted_says_so_and_fails() {
    let project = project();
    project.shell_agent("sh", "");
    for script in ["rm subagents.db*", "rm subagents.db*; sleep 100", "cp subagents.db copy; mv copy subagents.db"] {
        project.start_with("run sh", &[script]).finish().exits(2, &["was deleted or moved"]);
        project.expect_no_process();
    }
}

#[test]
fn a_server_whose_store_is_deleted_says_so_and_fails() {
    let project = project();
    let mut server = Process::of(project.command("mcp --root r").stdin(Stdio::piped()));
    let _open = server.child().stdin.take();
    eventually("it has opened its root", || project.run("tree r").code == Some(0));
    project.sh("rm subagents.db*");
    server.finish().exits(2, &["was deleted or moved"]);
}

#[test]
fn a_retry_from_another_folder_works_where_the_run_did() {
    let mut project = Project::new().with_repository();
    project.store.clear();
    project.run("run work fail --root r").exits(1, &[]);
    project.write("go", "");
    assert!(project.sh("mkdir below; cd below; subagents retry r").contains("did fail"));
}
