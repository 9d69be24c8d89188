//! The ways to name an agent, and hints that work when they are pasted.

use crate::project::*;

#[test]
fn an_agent_is_named_by_its_root_and_its_name() {
    let project = Project::new();
    project.run("run work src/lib.rs Twin twin same same --root team/night").exits(0, &[]);
    let ids = project.children("team/night", "id");
    let root = project.json("tree team/night")["id"].as_str().unwrap().to_owned();
    for (name, place) in [("src/lib.rs", 0), ("SRC/lib.rs", 0), ("Twin", 1), ("twin", 2)] {
        assert_eq!(project.json(&format!("tree team/night/{name}"))["id"], ids[place]);
        assert_eq!(project.json(&format!("tree {}/{name}", &root[28..]))["id"], ids[place]);
    }
    project.run("send team/night/twin more --wait").exits(0, &["did more"]);
    project.run("close team/night/same").exits(2, &["more than one", &ids[3], &ids[4]]);
    project.run("close team/night/other").exits(2, &["no agent matches", "src/lib.rs"]);
    project.run("close team/night/").exits(2, &["no agent matches"]);
}

#[test]
fn an_agent_is_named_by_its_branch() {
    let project = Project::new().with_repository();
    project.shell_agent("sh", "isolation = 'worktree'");
    let outcome = project.start_with("run sh --json", &["echo two > file"]).finish().json();
    let branch = outcome["completed"][0]["workspace"]["branch"].as_str().unwrap();
    project.run(&format!("diff {branch}")).exits(0, &["+two"]);
    project.run(&format!("diff refs/heads/{branch}")).exits(0, &["+two"]);
    project.run(&format!("diff x{branch}")).exits(2, &["no agent matches"]);
}

/// The command at the end of the line that has `words`.
fn hint(ran: &Ran, words: &str) -> String {
    let line = ran.out.lines().chain(ran.err.lines()).find(|line| line.contains(words));
    let line = line.unwrap_or_else(|| panic!("{words:?} is not in {ran:?}"));
    line[line.rfind("subagents ").unwrap()..].into()
}

#[test]
fn hints_name_the_store() {
    let mut project = Project::new();
    project.store = String::new();
    let with_store = |words: &str| project.start_with(words, &["--store", "my store.db"]);
    let run = with_store("run work block fail --root r");
    eventually("both have begun", || project.log().len() == 2);
    drop(run);

    let diagnostics = hint(&with_store("tree r").finish(), "No process owns");
    let cancel = project.sh(&diagnostics).lines().find(|line| line.contains("give the work up")).unwrap().to_owned();
    project.sh(&cancel[cancel.rfind("subagents ").unwrap()..]);
    let retry = hint(&with_store("resume r").finish(), "To carry on");
    project.write("go", "");
    assert!(project.sh(&retry).contains("2 completed"));
}
