//! The ways to name an agent, and hints that work when they are pasted.

use crate::sandbox::*;

#[test]
fn an_agent_is_named_by_its_root_and_its_name() {
    let sandbox = Sandbox::new();
    sandbox.run("run work src/lib.rs Twin twin same same --root team/night").exits(0, &[]);
    let ids = sandbox.children("team/night", "id");
    let root = sandbox.json("tree team/night")["id"].as_str().unwrap().to_owned();
    for (name, place) in [("src/lib.rs", 0), ("SRC/lib.rs", 0), ("Twin", 1), ("twin", 2)] {
        assert_eq!(sandbox.json(&format!("tree team/night/{name}"))["id"], ids[place]);
        assert_eq!(sandbox.json(&format!("tree {}/{name}", &root[28..]))["id"], ids[place]);
    }
    sandbox.run("send team/night/twin more --wait").exits(0, &["did more"]);
    sandbox.run("close team/night/same").exits(2, &["more than one", &ids[3], &ids[4]]);
    sandbox.run("close team/night/other").exits(2, &["no agent matches", "src/lib.rs"]);
    sandbox.run("close team/night/").exits(2, &["no agent matches"]);
}

#[test]
fn an_agent_is_named_by_its_branch() {
    let sandbox = Sandbox::new().with_repository();
    sandbox.shell_agent("sh", "isolation = 'worktree'");
    let outcome = sandbox.start_with("run sh --json", &["echo two > file"]).finish().json();
    let branch = outcome["completed"][0]["workspace"]["branch"].as_str().unwrap();
    sandbox.run(&format!("diff {branch}")).exits(0, &["+two"]);
    sandbox.run(&format!("diff refs/heads/{branch}")).exits(0, &["+two"]);
    sandbox.run(&format!("diff x{branch}")).exits(2, &["no agent matches"]);
}

/// The command at the end of the line that has `words`.
fn hint(ran: &Ran, words: &str) -> String {
    let line = ran.out.lines().chain(ran.err.lines()).find(|line| line.contains(words));
    let line = line.unwrap_or_else(|| panic!("{words:?} is not in {ran:?}"));
    line[line.rfind("subagents ").unwrap()..].into()
}

#[test]
fn hints_name_the_store() {
    let mut sandbox = Sandbox::new();
    sandbox.store = String::new();
    let with_store = |words: &str| sandbox.start_with(words, &["--store", "my store.db"]);
    let run = with_store("run work block fail --root r");
    eventually("both have begun", || sandbox.log().len() == 2);
    drop(run);

    let diagnostics = hint(&with_store("tree r").finish(), "No process owns");
    let cancel = sandbox.sh(&diagnostics).lines().find(|line| line.contains("give the work up")).unwrap().to_owned();
    sandbox.sh(&cancel[cancel.rfind("subagents ").unwrap()..]);
    let retry = hint(&with_store("resume r").finish(), "To carry on");
    sandbox.write("go", "");
    assert!(sandbox.sh(&retry).contains("2 completed"));
}
