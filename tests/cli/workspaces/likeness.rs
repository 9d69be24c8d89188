//! A workspace behaves like the user's repository, and lies outside it.

use super::*;

#[test]
fn it_lies_in_the_users_state_folder_and_cannot_load_the_checkouts_packages() {
    let project = ready_sandbox();
    let home = project.workspaces.path().display().to_string();
    project.sh("mkdir node_modules; touch node_modules/x");
    let script = "until [ $PWD = / ]; do cd ..; ls node_modules/x; done 2>/dev/null; true";
    for (variable, place) in [("HOME", ".local/state/subagents/workspaces"), ("XDG_STATE_HOME", "subagents/workspaces")]
    {
        let mut command = project.command("run sh --json");
        command.arg(script).env_remove("SUBAGENTS_WORKSPACES").env(variable, &home);
        let child = children(&Process::of(&mut command).finish().json()).remove(0);
        assert_eq!((folder(&child).parent().unwrap(), text(&child["output"])), (&*Path::new(&home).join(place), ""));
        assert_eq!(project.sh(&format!("stat -c %a {home}/{place}")), "700");
    }
}

#[test]
fn it_has_the_users_identity_hooks_remotes_branches_and_tags() {
    let project = project();
    let home = project.workspaces.path().join("home");
    project.sh(&format!(
        r#"mkdir {0}; git config -f {0}/work user.name worker; git config -f {0}/work user.email worker@example.invalid
        git config -f {0}/.gitconfig "includeIf.gitdir:$PWD/.path" {0}/work
        git init -q --bare ignored; git remote add origin ./ignored; git push -q origin main; git remote set-head origin main
        git branch topic; git tag v1
        printf '#!/bin/sh\necho hooked >> "$1"' > .git/hooks/commit-msg; chmod +x .git/hooks/commit-msg"#,
        home.display()
    ));
    let script = "git commit -qm own --allow-empty; git log -1 --format='%an %B' | xargs; git push -q origin HEAD:refs/heads/sent
        git remote get-url --all origin | wc -l; git rev-parse topic v1 origin/HEAD | uniq | wc -l; git config user.name other";
    let ran = Process::of(project.command("run sh --json").arg(script).env("HOME", home)).finish();
    assert_eq!(children(&ran.json())[0]["output"], "worker own hooked\n1\n1\n", "{ran:?}");
    assert_eq!(project.sh("git -C ignored log -1 --format=%an sent; git config user.name || true"), "worker");
}

#[test]
fn hooks_in_an_ignored_folder_run_too() {
    let project = ready_sandbox();
    project.sh("mkdir ignored; git config core.hooksPath ignored; printf '#!/bin/sh\\nexit 1' > ignored/pre-commit; chmod +x ignored/*");
    assert_eq!(run(&project, "--root r", "git put a a || echo refused")["output"], "refused\n");
}

#[test]
fn each_turn_has_the_users_branches_as_they_are_then() {
    let project = ready_sandbox();
    project.sh("git branch old");
    let child = run(&project, "--root r", "git branch own");
    project.sh("git put file two; git branch -m old old/new; git branch own/clash; git gc -q");
    let child = follow_up(&project, &child, "git show main:file old/new:file");
    assert_eq!(child["output"], "two\none\n", "{child}");
}

#[test]
fn a_required_filter_is_obeyed_as_it_is_now_or_the_turn_fails() {
    let project = ready_sandbox();
    project.sh("git config filter.seal.clean 'tr a-z b-za'; git config filter.seal.required true; git config filter.seal.smudge cat
        git put .gitattributes 'secret filter=seal'");
    let child = run(&project, "--root r", "true");
    project.sh("git config filter.seal.clean 'tr a-z A-Z'");
    assert_completed(&follow_up(&project, &child, "echo plain > secret"));
    assert_eq!(on_branch(&project, &child, "secret"), "PLAIN");

    project.sh("git config filter.seal.clean false");
    assert_unsaved(&follow_up(&project, &child, "echo other words > secret"), "filter");
    project.run("delete r").exits(2, &["stays", "filter"]);
    project.sh("git config filter.seal.clean 'tr a-z A-Z'; subagents delete r");
    assert_eq!(on_branch(&project, &child, "secret"), "OTHER WORDS");

    project.sh("git put secret x; git config filter.seal.smudge false");
    let child = run(&project, "--root s", "true");
    assert!(child["status"] == "failed" && text(&child["error"]).contains("smudge filter"), "{child}");
}

#[test]
#[ignore = "needs git-lfs and git-crypt: run scripts/test-git"]
fn large_and_encrypted_files_work_and_outlast_the_folder() {
    let project = ready_sandbox();
    project.sh("git lfs install --local; git lfs track '*.big'; git-crypt init; echo '*.key filter=git-crypt' >> .gitattributes
        git add .gitattributes; git put old.big large; git put old.key hidden");
    let child = run(
        &project,
        "--root r",
        "cat old.*; git put own.big 1; git put own.key 2; echo 3 > left.big; echo 4 > left.key",
    );
    assert_eq!((text(&child["status"]), text(&child["output"])), ("completed", "large\nhidden\n"), "{child}");
    project.run("delete r").exits(0, &[]);
    for name in ["own", "left"] {
        assert!(on_branch(&project, &child, &format!("{name}.big")).contains("sha256:"));
        project.sh(&format!("git cat-file -p {}:{name}.key | grep -qa GITCRYPT", branch(&child)));
    }
    assert_eq!(project.sh(&format!("git switch -q {}; cat own.* left.* | xargs", branch(&child))), "1 2 3 4");
}

#[test]
fn worktreeinclude_names_the_ignored_files_that_are_copied_and_never_committed() {
    let project = ready_sandbox();
    // The rules that ignore them are not committed.
    project.sh(r#"printf '.env\nnode_modules\nother\n' >> .gitignore; echo key > .env; touch other unignored
        mkdir node_modules; ln -s ../file node_modules/relative; ln -s "$PWD/file" 'node_modules/abso lute'"#);
    project.write(".worktreeinclude", "\u{feff}.env\r\n\r\n# packages\r\nnode_modules/\r\nunignored\r\n");
    let child = run(&project, "--root r", "git put file own; cat .env node_modules/*; ls; git add -A");
    assert_eq!(child["output"], "key\nown\nown\nfile\nnode_modules\n");
    assert_eq!(changed(&project, &child), "file");

    project.sh("git commit -qam rules");
    assert_eq!(changed(&project, &run(&project, "--root s", "rm .gitignore")), ".gitignore");
    assert_completed(&run(&project, "--root t", "touch other; git checkout -q HEAD~"));
}

#[test]
fn a_sparse_checkout_stays_sparse_and_a_file_outside_it_is_saved() {
    let project = ready_sandbox();
    project.sh("mkdir in out; git put in/a a; git put out/a a; git sparse-checkout set --sparse-index in");
    project.sh("mkdir -p agents");
    project.shell_agent("sh", "isolation = 'worktree'");
    let child = run(&project, "--root r", "ls; mkdir out; touch out/new");
    assert_eq!((text(&child["output"]), changed(&project, &child)), ("file\nin\n", "out/new".into()), "{child}");
}

#[test]
fn shallow_borrowing_linked_and_sha256_repositories_work() {
    let project = ready_sandbox();
    project.sh("git put file two; mkdir ignored");
    for make in [
        r#"git clone -q --depth 1 "file://$PWD" ignored/r"#,
        "git clone -q --shared . ignored/r",
        "git worktree add -q ignored/r",
        "git init -q --object-format=sha256 ignored/r; cd ignored/r; echo two > file; git add file; COMMIT; cd ../..",
    ] {
        let run = "subagents --agents ../../agents run sh 'git log >/dev/null && cat file > copy' >&2";
        let show = "git show $(git branch --list 'subagents/*'):copy";
        let make = make.replace("COMMIT", COMMIT);
        assert_eq!(project.sh(&format!("set -e; rm -rf ignored/r; {make}; cd ignored/r; {run}; {show}")), "two");
    }
}

/// The user has `sub`, which has `inner` in turn. The repositories that they came from are gone.
fn with_submodules() -> Project {
    let project = ready_sandbox();
    let add = "git -c protocol.file.allow=always submodule -q";
    project.sh(&format!(
        "set -e; git clone -q . ignored; cd ignored; {add} add \"$OLDPWD\" inner; {COMMIT}; cd ..
         {add} add ./ignored sub; {add} update --init --recursive; {COMMIT}; rm -rf ignored"
    ));
    project
}

#[test]
fn submodules_are_filled_from_the_users_copies_and_go_with_the_folder() {
    let project = with_submodules();
    let child = run(
        &project,
        "--root r",
        "cat sub/file sub/inner/file; git status -s; git submodule status --recursive | grep -c '^ '",
    );
    assert_eq!((text(&child["status"]), text(&child["output"])), ("completed", "one\none\n2\n"), "{child}");

    // The merge moves the submodule's commit and not its files. A save must not move it back.
    project.sh(&format!("cd sub; echo two > file; git add file; {COMMIT}; cd ..; git commit -qam bump"));
    assert_completed(&follow_up(
        &project,
        &child,
        "git submodule -q update --init --recursive; git merge -q main; touch x",
    ));
    assert_eq!(project.sh(&format!("git diff --name-only main {}", branch(&child))), "x");
    assert_eq!(follow_up(&project, &child, "cat sub/file")["output"], "two\n");
    project.run("close r").exits(0, &[]);
    assert!(!folder(&child).exists());
}

#[test]
fn a_submodules_work_stays_in_its_folder_and_its_settings_run_nothing() {
    let project = with_submodules();
    let trap = format!("git -C sub config core.fsmonitor 'echo ran >> {}'", project.path("log").display());
    for (root, work) in [("a", "true"), ("b", &*format!("git -C sub add file; (cd sub; {COMMIT})"))] {
        let child = run(&project, &format!("--root {root}"), &format!("touch x; echo edit > sub/file; {work}; {trap}"));
        assert_unsaved(&child, "`sub` is a submodule");
        project.run(&format!("close {root}")).exits(0, &["stays", "`sub` is a submodule"]);
        assert_eq!(std::fs::read_to_string(folder(&child).join("sub/file")).unwrap(), "edit\n");
        assert_eq!(changed(&project, &child), "x");
    }
    assert_eq!(project.log(), [""; 0]);
}

#[test]
fn a_submodule_that_the_user_lacks_is_named() {
    let project = with_submodules();
    project.sh("git submodule -q deinit -f sub");
    project.run("run sh true").exits(0, &["the submodule sub is empty"]);
}

#[test]
fn a_filter_of_the_users_own_worktree_is_obeyed() {
    let project = ready_sandbox();
    let shown = project.sh("git put .gitattributes 'secret filter=seal'; git config extensions.worktreeConfig true
        git worktree add -q ignored; cd ignored; git config --worktree filter.seal.clean 'tr a-z A-Z'
        subagents --agents ../agents run sh 'echo plain > secret' >&2; git show $(git branch --list 'subagents/*'):secret");
    assert_eq!(shown, "PLAIN");
}

#[test]
fn a_file_that_needs_the_agents_own_required_filter_is_not_saved_without_it() {
    let script = "git config filter.seal.clean 'tr a-z A-Z'; git config filter.seal.required true
        git put .gitattributes 'secret filter=seal'; echo plain > secret";
    assert_unsaved(&run(&ready_sandbox(), "--root r", script), "filter");
}

#[test]
#[ignore = "needs git-lfs and git-crypt: run scripts/test-git"]
fn an_agent_can_set_up_git_lfs_itself() {
    let project = ready_sandbox();
    let script = "git lfs install --local; git lfs track '*.big'; git put own.big 1; echo 2 > left.big";
    let mut command = project.command("run sh --json");
    let child = children(&Process::of(command.arg(script).env("GIT_CONFIG_NOSYSTEM", "1")).finish().json()).remove(0);
    assert!(["own.big", "left.big"].iter().all(|file| on_branch(&project, &child, file).contains("sha256:")));
}
