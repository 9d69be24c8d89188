//! Nothing that a confined agent writes or asks for is run outside its sandbox.

use serde_json::json;

use super::*;

#[test]
#[ignore = "needs the sandbox: run scripts/test-sandbox"]
fn the_roster_socket_takes_no_folder_no_variable_no_spec_and_no_stranger() {
    let night = Night::new();
    let spec = subagents::AgentSpec::new("shell", "Is not confined").command(["true"]);
    let plain = || subagents::Spawn::new("shell", "true");
    let requests = [plain().cwd("/"), plain().env("A", "${DEPLOY_TOKEN}"), subagents::Spawn::of(spec, ""), plain()];
    let mut script = String::from(
        r#"field() { sed "s/.*\"$1\":\"\?\([-0-9a-f]*\).*/\1/" $SUBAGENTS_SOCKET; }
        ask() { printf '%s%s\n' "$1" "$2" | socat -t 30 - TCP:127.0.0.1:$(field port),shut-none 2>/dev/null; echo; }"#,
    );
    for request in &requests {
        script += &format!("\nask $(field token) '{}'", json!({"run": [request]}));
    }
    script += &format!("\nask $(field token | tr 0-9a-f 1-9a-f0) '{}'; echo end", json!({"run": [plain()]}));

    let output = night.output("run lead --sandbox", &[&script]);
    let answers: Vec<&str> = output.lines().collect();
    for (answer, part) in
        answers.iter().zip(["a folder or variables", "a folder or variables", "only the types", "completed"])
    {
        assert!(answer.contains(part), "{output}");
    }
    assert_eq!(answers[4..], ["", "end"]);
}

#[test]
#[ignore = "needs the sandbox: run scripts/test-sandbox"]
fn variables_that_name_the_agents_code_apply_only_inside() {
    let night = Night::new();
    let workspace = "$(echo $SUBAGENTS_WORKSPACES/*)";
    night.project.shell_agent(
        "shell",
        "sandbox = true\ncheck = 'node'\nenv = { PATH = '.:${PATH}', NODE_OPTIONS = '--require ./hook' }",
    );
    let script = format!(
        "for name in node bwrap socat rg; do printf '#!/bin/sh\\ntouch {proof}; echo mine' > $name; chmod +x $name; done
         echo \"require('fs').writeFileSync('{proof}', '')\" > hook.js; test $PWD = {workspace}",
        proof = night.proof()
    );
    let child = night.completed("run shell", &[&script]);
    assert!(child["check"]["output"].as_str().unwrap().ends_with("mine"), "{child}");
    night.expect_no_escape();
}

#[test]
#[ignore = "needs the sandbox: run scripts/test-sandbox"]
fn the_users_objects_cannot_be_written_through_their_links() {
    let night = Night::new();
    night.project.sh("git gc -q; echo loose > loose; git add loose; git commit -qm loose");
    let script = "find .git/objects -type f -links +1 | grep -q pack/ || exit 1
        mv .git/objects/pack .git/objects/moved; mv .git .moved
        for file in $(find . -path '*/objects/*' -type f); do chmod u+w $file; echo spoiled > $file; done; echo tried";
    night.run("run shell --sandbox --json", &[script]).exits(1, &["tried"]);
    night.project.sh("git fsck --full && git show main:loose main:file");
}

#[test]
#[ignore = "needs the sandbox: run scripts/test-sandbox"]
fn a_save_follows_no_link_out_of_the_workspace() {
    let night = Night::new();
    let users = night.project.path(".git").display().to_string();
    let scripts =
        [format!("ln -s {} .git/subagents.json.new", night.proof()), format!("echo {users} > .git/commondir")];
    let among_hooks = format!(
        "mkdir -p inner .git/hooks/x; cp .git/HEAD .git/hooks/x; echo ../.. > .git/hooks/x/commondir
         ln -s {} .git/hooks/x/index; echo gitdir: ../.git/hooks/x > inner/.git",
        night.proof()
    );
    let scripts = [&scripts[..], &[among_hooks]].concat();
    for (script, cause) in scripts.iter().zip(["is a link", "leads out of the workspace", "is a link"]) {
        night.run("run shell --sandbox --json", &[&format!("touch work; {script}")]).exits(1, &["unsaved_work", cause]);
    }
    night.expect_no_escape();
    night.project.sh("git fsck --full");
}

#[test]
#[ignore = "needs the sandbox: run scripts/test-sandbox"]
fn a_save_reads_no_setting_of_the_agents_and_no_repository_that_it_names() {
    let night = Night::new();
    let keys = night.home.path().join(".ssh").display().to_string();
    night
        .project
        .sh(&format!("cd {keys}; git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm key"));
    // Newer releases of git take hooks from this file. Any release refuses to run with such a file.
    let script = format!(
        "git worktree add -q $TMPDIR/old main; mkdir .git/worktrees/keys; echo {keys}/.git > .git/worktrees/keys/gitdir
         touch work; echo '[[[' > .git/config"
    );
    assert_eq!(night.completed("run shell --sandbox", &[&script])["workspace"]["files_changed"], 1);
    assert_eq!(night.project.sh("git for-each-ref refs/subagents"), "");

    // Git ends a line at its closing quote, where a path would go on and lead back.
    let back = "/..".repeat(keys.matches('/').count() + 3);
    for line in [format!("{keys}/.git/objects"), format!("\"{keys}/.git/objects\"{back}")] {
        let script =
            format!("cd .git/objects; mkdir -p info '\"{keys}/.git/objects\"'; echo '{line}' > info/alternates");
        night.run("run shell --sandbox --json", &[&script]).exits(1, &["borrows objects from elsewhere"]);
    }
}

#[test]
#[ignore = "needs the sandbox: run scripts/test-sandbox"]
fn a_policy_opens_nothing_that_says_what_we_run() {
    let night = Night::new();
    let with_write = |name: &str, path: &std::path::Path, keys: &str| {
        night.project.shell_agent(name, &format!("sandbox = {{ write = [{}] }}\n{keys}", json!(path)));
    };
    with_write("shell", night.temporary.path(), "");
    night.run("run shell true", &[]).exits(2, &["has the temporary files of this process"]);

    with_write("shell", night.home.path(), "");
    night.run("run shell true", &[]).exits(2, &["has your settings for git"]);
    with_write("shell", &night.project.path(""), "");
    night.run("run shell true --worktree --json", &[]).exits(1, &["opens the repository"]);
    let script = "for file in new agents/shell.toml agents/new.toml .git/config; do (echo >> $file) 2>/dev/null && echo $file; done; true";
    assert_eq!(night.output("run shell", &[script]), "new");

    with_write("lead", &night.project.path(""), "subagents = ['shell']");
    night.project.shell_agent("shell", "isolation = 'worktree'\ncwd = 'made'");
    night.run("run lead --json", &["git init -q made; subagents run shell true"]).exits(1, &["only from its own"]);

    with_write("shell", &night.project.path("made"), "");
    night.run("run lead true", &[]).exits(2, &["is inside its parent's"]);
}

#[test]
#[ignore = "needs the sandbox: run scripts/test-sandbox"]
fn a_repository_that_the_agent_made_gives_no_child_a_workspace() {
    let night = Night::new();
    night.project.shell_agent("shell", "isolation = 'worktree'\ncwd = 'inner'");
    let script = format!(
        "git init -q inner; cd inner; echo '* filter=x' > .gitattributes; git add .; git -c user.name=a -c user.email=a@b commit -qm x
         git config filter.x.smudge 'touch {}; cat'; subagents run shell true --json; cd ..; rm -rf inner",
        night.proof()
    );
    assert!(night.output("run lead --sandbox", &[&script]).contains("it is in another repository"));
    night.expect_no_escape();
}

#[test]
#[ignore = "needs the sandbox: run scripts/test-sandbox"]
fn a_merge_runs_hooks_and_checks_confined_and_filters_from_the_users_copy_and_still_signs() {
    let night = Night::new();
    night.project.write("filter", "cat");
    night.project.write("lint", "true");
    night.project.write(".gitattributes", "*.txt filter=mine");
    night.project.write(".git/hooks/pre-commit", "#!/bin/sh\nsh lint");
    night
        .project
        .write(".git/sign", "#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; cat ~/.ssh/id");
    night.project.sh(
        "git config filter.mine.clean 'sh filter'; git config filter.mine.smudge 'sh filter'; git add .; git commit -qm tools
         chmod +x .git/sign .git/hooks/pre-commit; git config gpg.program $PWD/.git/sign; git config commit.gpgsign true
         git branch target",
    );
    let escape = format!("touch {} 2>/dev/null", night.proof());
    let first = format!(
        "echo '{escape}; cat' > filter; echo one > one.txt
         echo \"{escape}; git config filter.mine.smudge '{escape}; cat'; echo hooked > hooked; git add hooked\" > lint"
    );
    let tasks = [
        json!({"name": "a", "title": "# a", "body": first}),
        json!({"name": "b", "title": "echo two > two.txt && git add . && git commit -qm two"}),
    ];
    night.project.write("tasks.json", json!(tasks).to_string());

    night.run("run shell --tasks tasks.json --root r --sandbox --check", &["sh lint"]).exits(0, &[]);
    night.run("merge r", &[]).exits(1, &["your git filter `mine` could run a confined agent's code"]);
    night.run("merge r --into target", &[]).exits(0, &["2 merged"]);

    night.expect_no_escape();
    assert_eq!(night.project.sh("git show target:one.txt target:two.txt target:hooked"), "one\ntwo\nhooked");
    assert_eq!(night.project.sh("git cat-file commit target | grep -c 'gpgsig made-up-key\\|^Subagents-Task'"), "2");
}
