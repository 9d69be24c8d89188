//! What each command prints, on a tree that an embedding of the library left behind.

use std::{process::Stdio, time::Duration};

use subagents::{testing::*, *};

use crate::project::*;

const HOSTILE: &str = "<script>alert(1)</script>\x1b[2J\u{9b}31m\u{202e}";

/// The root `release` was lost in a crash with one child running and one queued. The root `chat` has an open ask.
pub fn left_behind() -> Project {
    let project = Project::new();
    let lead = Script::new()
        .usage(Usage::call(1000, 200).cost(0.25))
        .spawn(Spawn::new("reader", "read").name("lib.rs"))
        .wait(Wait::all());
    let runner = ScriptedRunner::new()
        .on("lead", lead.say("One file is read").reply("All good"))
        .on("read", Script::new().usage(Usage::call(300, 20)))
        .on(HOSTILE, Script::new().fail(HOSTILE))
        .on("hang", Script::new().hang());
    let asker = async |turn: Turn| Ok(turn.ask(Ask::choice("Which branch?", ["main", "next"])).await?.to_string());
    let spec = |name: &str| AgentSpec::new(name, "Does whatever the test says");
    let store = SqliteStore::open(project.path("subagents.db")).unwrap();
    let builder =
        Runtime::builder().store(store).declare(spec("lead")).declare(spec("reader")).agent(spec("asker"), asker);

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let runtime = builder.default_runner(runner).start().await.unwrap();
        let session = runtime.session(Root::new("release").limits(Limits::new().max_running(1))).await.unwrap();
        session.delegate(Spawn::new("lead", "lead")).await.unwrap();
        session.delegate(Spawn::new("reader", HOSTILE).name(HOSTILE)).await.unwrap();
        session.spawn_all([Spawn::new("reader", "hang"), Spawn::new("reader", "read")]).await.unwrap();
        let chat = runtime.session(Root::new("chat").agent("asker")).await.unwrap();
        chat.tell("Make a release").await.unwrap();
        chat.settled(Duration::from_secs(60)).await.unwrap();
    });
    project
}

/// Ids and times differ from run to run, and so the widths of columns do.
fn snapshot(name: &str, project: &Project, commands: &[&str]) {
    let show = |words: &&str| {
        let Ran { code, out, err } = project.run(words);
        format!("$ subagents {words}\n{out}{err}[exit {}]\n\n", code.unwrap())
    };
    let filters = vec![
        ("[0-9a-f]{8}-[0-9a-f-]{27}", "[id]"),
        (r"\d{4}-\d\d-\d\dT[\d:.]+Z|\b\d{13}\b", "[time]"),
        ("sha256:[0-9a-f]+", "[version]"),
        (r"\b[0-9a-f]{8}\b", "[id]"),
        (r"\b(\d+m)?\d+m?s\b", "[age]"),
        (r#"_ms":\d+"#, r#"_ms":[age]"#),
        (r"(\S)  +", "$1  "),
    ];
    let text: String = commands.iter().map(show).collect();
    insta::with_settings!({filters => filters, omit_expression => true}, { insta::assert_snapshot!(name, text) });
}

#[test]
fn reading() {
    let project = left_behind();
    let lead = format!("events {}", project.children("release", "id")[0]);
    let stored =
        || ["subagents.db", "subagents.db-wal"].map(|name| std::fs::read(project.path(name)).unwrap_or_default());
    let before = stored();
    snapshot("tree", &project, &["tree", "tree --json", "tree release", "tree release --json"]);
    snapshot("events", &project, &[&lead, &format!("{lead} --after 9 --json")]);
    snapshot("report", &project, &["report release", "report release --depth 0 --json"]);
    snapshot("diagnostics", &project, &["diagnostics release", "diagnostics release --json", "diagnostics chat"]);
    assert!(stored() == before, "reading changed the store");
}

#[test]
fn acting() {
    let project = left_behind();
    let ids = project.children("release", "id");
    let send = format!("send {} more", ids[0]);
    let close = format!("close {} --json", ids[3]);
    snapshot("act", &project, &[&send, &close, &format!("send {} more", ids[3]), "tree release", "cancel release"]);
    snapshot(
        "asks",
        &project,
        &["asks chat", "asks chat --json", "answer chat 4 other", "answer chat 4 next", "asks chat"],
    );
    snapshot(
        "prune",
        &project,
        &[
            "prune --older-than 1d",
            "close release",
            "prune --older-than 0s --dry-run --json",
            "prune --older-than 0s",
            "tree",
        ],
    );
}

#[test]
fn running() {
    let project = Project::new();
    project.write("agents/bad.md", "---\nname: bad\ntools: [Read\n---\n");
    project.write("agents/good.md", "---\ndescription: Reviews one file for faults\ntools: Read, Grep\nmodel: sonnet\npermissionMode: plan\n---\nReview.");
    snapshot("agents", &project, &["agents", "agents --json"]);
    snapshot("run", &project, &["run work a fail --root r", "run work a fail --root r --json", "run good a --root m"]);
    snapshot("help", &project, &["--help", "run --help"]);
    project.run("completions bash").exits(0, &["--older-than"]);
}

#[test]
fn an_unknown_or_ambiguous_id_lists_the_candidates() {
    let project = left_behind();
    let ids = project.children("release", "id");
    project.run("tree relaese").exits(2, &["no agent matches", "release (", "chat ("]);
    project.run(&format!("cancel {}", &ids[0][..2])).exits(2, &["more than one", &ids[0], &ids[3]]);
    project.run(&format!("events {}", ids[0][28..].to_uppercase())).exits(0, &["All good"]);
}

#[test]
fn an_agents_text_stays_text() {
    let project = left_behind();
    for words in ["tree release", "events release", "report release", "tree release --json", "events release --json"] {
        let out = project.run(words).out;
        assert!(out.contains("<script>") && !out.contains(['\x1b', '\u{9b}', '\u{202e}']), "{out}");
    }
    project.run("report release --html page.html").exits(0, &[]);
    let page = std::fs::read_to_string(project.path("page.html")).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("http://"));
}

#[test]
fn a_closed_pipe_is_quiet() {
    let project = left_behind();
    for words in ["tree release", "events release --follow", "report release --json", "completions zsh", "run work a"] {
        let (_, closed) = std::io::pipe().unwrap();
        let ran = Process::of(project.command(words).stdout(Stdio::from(closed))).finish();
        assert_eq!((ran.code, &*ran.err), (Some(0), ""), "{words}");
    }
}

#[test]
fn labels_find_a_root_and_delete_removes_it_alone() {
    let project = Project::new();
    project.run("run work a --root one --label user=ada --label pr=7").exits(0, &[]);
    project.run("run work a --root two --label user=bo").exits(0, &[]);
    let found = project.json("tree --label user=ada");
    assert_eq!((found.as_array().unwrap().len(), &found[0]["labels"]["pr"]), (1, &"7".into()));
    project.run("tree --label user").exits(2, &["KEY=VALUE"]);
    project.run("delete one").exits(0, &["removed one"]);
    assert_eq!(project.json("tree").as_array().unwrap().len(), 1);
}

#[test]
fn a_command_that_has_ended_leaves_the_whole_store_in_its_one_file() {
    let project = Project::new();
    // Whether the store is closed before the process ends can be a race, so one round proves little.
    for round in 0..6 {
        for words in ["run work a b --root ROOT", "resume ROOT --budget-tokens 1000", "mcp --root ROOT"] {
            project.run(&words.replace("ROOT", &format!("r{round}"))).exits(0, &[]);
            let copy = tempfile::tempdir().unwrap();
            let copied = copy.path().join("copy.db");
            std::fs::copy(project.path("subagents.db"), &copied).unwrap();

            let events = format!("events r{round} --tree --json");
            let in_copy = project.run(&format!("{events} --store {}", copied.display()));
            in_copy.exits(0, &[]);
            assert_eq!(in_copy.out, project.run(&events).out, "after {words}");
        }
    }
}
