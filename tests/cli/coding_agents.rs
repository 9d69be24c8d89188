//! `AcpRunner`, with the scripted agent of `tests/support/acp_agent.rs`.

use std::{
    io::{Read, Write},
    path::PathBuf,
    process::Stdio,
    sync::LazyLock,
    time::Duration,
};

use serde_json::{Value, json};
use subagents::{AcpRunner, AgentSpec, MemoryStore, Runtime, Spawn};

use crate::project::*;

static AGENT: LazyLock<PathBuf> = LazyLock::new(|| example("scripted-acp-agent"));

pub fn add(project: &Project, name: &str, quirk: &str, keys: &str) {
    let words = json!([*AGENT, project.path("sessions"), quirk]);
    project.write(
        &format!("agents/{name}.toml"),
        format!("description = 'Follows the script in its input'\nacp = {words}\n{keys}"),
    );
}

pub fn project(keys: &str) -> Project {
    let project = Project::new().with_repository();
    project.sh("mkdir sessions");
    add(&project, "coder", "junk", keys);
    project
}

pub fn run(project: &Project, flags: &str, script: &str) -> Ran {
    project.start_with(format!("run coder --json {flags}").trim(), &[script]).finish()
}

pub fn first_ask(project: &Project, root: &str) -> Value {
    eventually("it asks", || project.run(&format!("asks {root}")).out.contains("Ask "));
    project.json(&format!("asks {root}"))[0].clone()
}

#[test]
fn the_output_is_the_last_message_and_a_follow_up_remembers() {
    let project = project("instructions = 'Be brief.'\nmodel = 'large'");
    let child =
        run(&project, "--root r --worktree", "say looking ;; write a ;; say done").json()["completed"][0].clone();
    assert_eq!((&child["output"], &child["workspace"]["files_changed"]), (&"done".into(), &1.into()));
    assert_eq!(
        child["usage"],
        json!({"input_tokens": 1000, "output_tokens": 50, "calls": 1, "unpriced_calls": 0, "cost_usd": 0.25, "cached_tokens": 100})
    );
    project.run("events r --tree").exits(0, &["[Write: completed]", "[completed] all of it"]);

    project.run(&format!("send {} recall", child["id"].as_str().unwrap())).exits(0, &[]);
    let again = project.json("resume r")["completed"][0].clone();
    assert_eq!(again["output"], "Be brief.  ---  say looking ;; write a ;; say done | recall");
    assert_eq!(
        (&again["usage"]["cost_usd"], &project.json("report r")["subtree"]["cost_usd"]),
        (&0.25.into(), &0.5.into())
    );
}

#[test]
fn after_a_kill_no_process_is_left_and_the_resume_does_nothing_twice() {
    let project = project("on_crash = 'resume'");
    let script = format!(
        "sh echo edit >> file ;; sh echo in > {}; sleep 1000 ;; sh echo last >> file ;; recall",
        project.path("log").display()
    );
    let run = project.start_with("run coder --root r --worktree --approve all", &[&script]);
    eventually("it is in its command", || project.log() == ["in"]);
    drop(run);
    project.expect_no_process();
    let child = project.json("resume r --approve all")["completed"][0].clone();
    assert!(child["output"].as_str().unwrap().contains("recall | Your process was stopped"), "{child}");
    assert_eq!(project.sh(&format!("git show {}:file | xargs", child["workspace"]["branch"])), "one edit last");
    project.run("report r").exits(0, &["over 1000", "1 unpriced"]);
}

#[test]
fn a_deadline_asks_first_keeps_the_text_and_the_cost_and_ends_its_commands() {
    let project = project("");
    let outcome = run(&project, "--root r --approve all --timeout 2s", "sh sleep 1000 & ;; say half ;; hang").json();
    assert_eq!(
        (&outcome["timed_out"][0]["output"], &project.json("report r")["subtree"]["cost_usd"]),
        (&"half".into(), &0.25.into())
    );
    run(&project, "--approve all --timeout 2s", "sh sleep 1000").exits(1, &["timed_out"]);
    run(&project, "--approve all", "sh sleep 1000 & ;; say done").exits(0, &[]);
    project.expect_no_process();
}

#[test]
fn a_grandchilds_request_reaches_a_person_whatever_the_flag_says() {
    let project = project("permissions = { ask = ['Bash'] }");
    add(&project, "lead", "", "subagents = ['coder']\ntools = ['Bash']");
    let script = r#"spawn_agent {"agent": "coder", "task": "sh touch no \u003b; sh touch yes \u003b; say fine"} ;; wait_agent {}"#;
    let run = project.start_with("run lead --root r --approve all --json", &[script]);
    for (file, answer) in [("no", false), ("yes", true)] {
        let ask = first_ask(&project, "r");
        assert_eq!(ask["agent"], project.json("tree r")["children"][0]["children"][0]["id"]);
        assert_eq!(ask["prompt"], format!("Allow \"coder\" to run: touch {file}"));
        project.run(&format!("answer r {} {answer}", ask["id"])).exits(0, &[]);
    }
    run.finish().exits(0, &["fine"]);
    assert_eq!((project.path("no").exists(), project.path("yes").exists()), (false, true));
}

#[test]
fn an_ask_is_put_on_the_terminal_or_else_printed_and_refused_in_time() {
    let project = project("");
    run(&project, "--ask-timeout 2s", "sh touch made")
        .exits(1, &["to run: touch made", "subagents.db answer", "refused"]);

    let mut terminal = Process::of(
        project
            .program("script")
            .args(["-qec", "subagents run coder 'sh touch made ;; say ok'", "/dev/null"])
            .stdin(Stdio::piped()),
    );
    let mut screen = terminal.child().stdout.take().unwrap();
    let mut shown = Vec::new();
    while !shown.ends_with(b"perhaps a reason?") {
        screen.read_exact(std::slice::from_mut(shown.push_mut(0))).unwrap();
    }
    terminal.child().stdin.as_mut().unwrap().write_all(b"y\n").unwrap();
    assert!(std::io::read_to_string(screen).unwrap().contains("1 completed") && project.path("made").exists());
}

#[test]
fn each_way_to_go_wrong_fails_that_child_with_its_cause() {
    let project = project("");
    for (script, words) in [
        ("say half ;; die out of memory", &["ended before it had answered", "exit status: 9", "out of memory"][..]),
        ("say no ;; stop refusal", &["refused the task"]),
        ("say half ;; stop max_tokens", &[r#""stop_reason":"max_tokens""#, r#""output":"half""#]),
        ("stop something_new", &["something_new"]),
        ("error", &["the model answered 400", r#""uncounted_calls":1"#]),
    ] {
        run(&project, "", script).exits(1, words);
    }
    add(&project, "out", "logged-out", "");
    project.run("run out x --json").exits(1, &["not logged in", "log in"]);
    add(&project, "picky", "", "model = 'huge'");
    project.run("run picky x --json").exits(1, &["refuses the model", "small, Large"]);

    add(&project, "forgetful", "forgetful", "");
    let id = project.json("run forgetful recall --root r")["completed"][0]["id"].clone();
    project.run(&format!("send {} recall", id.as_str().unwrap())).exits(0, &[]);
    project.run("resume r --json").exits(1, &["cannot be loaded", "`retry` goes on"]);
    project.run(&format!("retry r {} --json", id.as_str().unwrap())).exits(0, &["You replied: recall"]);

    project.write("agents/thinker.md", "---\ndescription: Thinks, wherever it is run\n---\nThink.");
    let missing = Process::of(project.command("run thinker x --via Claude --json").env("PATH", "/nowhere"));
    missing.finish().exits(1, &["npm install -g @agentclientprotocol/claude-agent-acp"]);
}

#[tokio::test]
async fn an_agent_that_never_answers_is_given_up() {
    let spec = AgentSpec::new("mute", "Never answers the greeting").acp([AGENT.to_str().unwrap(), "", "mute"]);
    let builder = Runtime::builder()
        .store(MemoryStore::new())
        .agent(spec, AcpRunner::new().start_timeout(Duration::from_millis(200)));
    let child =
        builder.start().await.unwrap().session("test").await.unwrap().delegate(Spawn::new("mute", "")).await.unwrap();
    assert!(child.error().unwrap().contains("gave no session within 200ms"), "{child:?}");
}

#[test]
fn a_secret_that_comes_in_pieces_is_masked_in_activity() {
    let project = project("");
    let mut run = project.command("run coder --root r --approve all");
    Process::of(run.arg("say it is sk-0123456789 ;; sh sleep 0.5 ;; say done").env("MY_TOKEN", "sk-0123456789"))
        .finish()
        .exits(0, &[]);
    project.run("events r --tree").exits(0, &["acted it is [secret]"]);
}
