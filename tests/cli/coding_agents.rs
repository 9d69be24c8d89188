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

use crate::sandbox::*;

static AGENT: LazyLock<PathBuf> = LazyLock::new(|| example("scripted-acp-agent"));

pub fn add(sandbox: &Sandbox, name: &str, quirk: &str, keys: &str) {
    let words = json!([*AGENT, sandbox.path("sessions"), quirk]);
    sandbox.write(
        &format!("agents/{name}.toml"),
        format!("description = 'Follows the script in its input'\nacp = {words}\n{keys}"),
    );
}

pub fn sandbox(keys: &str) -> Sandbox {
    let sandbox = Sandbox::new().with_repository();
    sandbox.sh("mkdir sessions");
    add(&sandbox, "coder", "junk", keys);
    sandbox
}

pub fn run(sandbox: &Sandbox, flags: &str, script: &str) -> Ran {
    sandbox.start_with(format!("run coder --json {flags}").trim(), &[script]).finish()
}

pub fn first_ask(sandbox: &Sandbox, root: &str) -> Value {
    eventually("it asks", || sandbox.run(&format!("asks {root}")).out.contains("Ask "));
    sandbox.json(&format!("asks {root}"))[0].clone()
}

#[test]
fn the_output_is_the_last_message_and_a_follow_up_remembers() {
    let sandbox = sandbox("instructions = 'Be brief.'\nmodel = 'large'");
    let child =
        run(&sandbox, "--root r --worktree", "say looking ;; write a ;; say done").json()["completed"][0].clone();
    assert_eq!((&child["output"], &child["workspace"]["files_changed"]), (&"done".into(), &1.into()));
    assert_eq!(
        child["usage"],
        json!({"input_tokens": 1000, "output_tokens": 50, "calls": 1, "unpriced_calls": 0, "cost_usd": 0.25, "cached_tokens": 100})
    );
    sandbox.run("events r --tree").exits(0, &["[Write: completed]", "[completed] all of it"]);

    sandbox.run(&format!("send {} recall", child["id"].as_str().unwrap())).exits(0, &[]);
    let again = sandbox.json("resume r")["completed"][0].clone();
    assert_eq!(again["output"], "Be brief.  ---  say looking ;; write a ;; say done | recall");
    assert_eq!(
        (&again["usage"]["cost_usd"], &sandbox.json("report r")["subtree"]["cost_usd"]),
        (&0.25.into(), &0.5.into())
    );
}

#[test]
fn after_a_kill_no_process_is_left_and_the_resume_does_nothing_twice() {
    let sandbox = sandbox("on_crash = 'resume'");
    let script = format!(
        "sh echo edit >> file ;; sh echo in > {}; sleep 1000 ;; sh echo last >> file ;; recall",
        sandbox.path("log").display()
    );
    let run = sandbox.start_with("run coder --root r --worktree --approve all", &[&script]);
    eventually("it is in its command", || sandbox.log() == ["in"]);
    drop(run);
    sandbox.expect_no_process();
    let child = sandbox.json("resume r --approve all")["completed"][0].clone();
    assert!(child["output"].as_str().unwrap().contains("recall | Your process was stopped"), "{child}");
    assert_eq!(sandbox.sh(&format!("git show {}:file | xargs", child["workspace"]["branch"])), "one edit last");
    sandbox.run("report r").exits(0, &["over 1000", "1 unpriced"]);
}

#[test]
fn a_deadline_asks_first_keeps_the_text_and_the_cost_and_ends_its_commands() {
    let sandbox = sandbox("");
    let outcome = run(&sandbox, "--root r --approve all --timeout 2s", "sh sleep 1000 & ;; say half ;; hang").json();
    assert_eq!(
        (&outcome["timed_out"][0]["output"], &sandbox.json("report r")["subtree"]["cost_usd"]),
        (&"half".into(), &0.25.into())
    );
    run(&sandbox, "--approve all --timeout 2s", "sh sleep 1000").exits(1, &["timed_out"]);
    run(&sandbox, "--approve all", "sh sleep 1000 & ;; say done").exits(0, &[]);
    sandbox.expect_no_process();
}

#[test]
fn a_grandchilds_request_reaches_a_person_whatever_the_flag_says() {
    let sandbox = sandbox("permissions = { ask = ['Bash'] }");
    add(&sandbox, "lead", "", "subagents = ['coder']\ntools = ['Bash']");
    let script = r#"spawn_agent {"agent": "coder", "task": "sh touch no \u003b; sh touch yes \u003b; say fine"} ;; wait_agent {}"#;
    let run = sandbox.start_with("run lead --root r --approve all --json", &[script]);
    for (file, answer) in [("no", false), ("yes", true)] {
        let ask = first_ask(&sandbox, "r");
        assert_eq!(ask["agent"], sandbox.json("tree r")["children"][0]["children"][0]["id"]);
        assert_eq!(ask["prompt"], format!("Allow \"coder\" to run: touch {file}"));
        sandbox.run(&format!("answer r {} {answer}", ask["id"])).exits(0, &[]);
    }
    run.finish().exits(0, &["fine"]);
    assert_eq!((sandbox.path("no").exists(), sandbox.path("yes").exists()), (false, true));
}

#[test]
fn an_ask_is_put_on_the_terminal_or_else_printed_and_refused_in_time() {
    let sandbox = sandbox("");
    run(&sandbox, "--ask-timeout 2s", "sh touch made")
        .exits(1, &["to run: touch made", "subagents.db answer", "refused"]);

    let mut terminal = Process::of(
        sandbox
            .program("script")
            .args(["-qec", "subagents run coder 'sh touch made ;; say ok'", "/dev/null"])
            .stdin(Stdio::piped()),
    );
    let mut screen = terminal.child().stdout.take().unwrap();
    let mut shown = Vec::new();
    while !shown.ends_with(b"y or n?") {
        screen.read_exact(std::slice::from_mut(shown.push_mut(0))).unwrap();
    }
    terminal.child().stdin.as_mut().unwrap().write_all(b"y\n").unwrap();
    assert!(std::io::read_to_string(screen).unwrap().contains("1 completed") && sandbox.path("made").exists());
}

#[test]
fn each_way_to_go_wrong_fails_that_child_with_its_cause() {
    let sandbox = sandbox("");
    for (script, words) in [
        ("say half ;; die out of memory", &["ended before it had answered", "exit status: 9", "out of memory"][..]),
        ("say no ;; stop refusal", &["refused the task"]),
        ("say half ;; stop max_tokens", &[r#""stop_reason":"max_tokens""#, r#""output":"half""#]),
        ("stop something_new", &["something_new"]),
        ("error", &["the model answered 400", r#""uncounted_calls":1"#]),
    ] {
        run(&sandbox, "", script).exits(1, words);
    }
    add(&sandbox, "out", "logged-out", "");
    sandbox.run("run out x --json").exits(1, &["not logged in", "log in"]);
    add(&sandbox, "picky", "", "model = 'huge'");
    sandbox.run("run picky x --json").exits(1, &["refuses the model", "small, Large"]);

    add(&sandbox, "forgetful", "forgetful", "");
    let id = sandbox.json("run forgetful recall --root r")["completed"][0]["id"].clone();
    sandbox.run(&format!("send {} recall", id.as_str().unwrap())).exits(0, &[]);
    sandbox.run("resume r --json").exits(1, &["cannot be loaded", "`retry` goes on"]);
    sandbox.run(&format!("retry r {} --json", id.as_str().unwrap())).exits(0, &["You replied: recall"]);

    sandbox.write("agents/thinker.md", "---\ndescription: Thinks, wherever it is run\n---\nThink.");
    let missing = Process::of(sandbox.command("run thinker x --via Claude --json").env("PATH", "/nowhere"));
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
    let sandbox = sandbox("");
    let mut run = sandbox.command("run coder --root r --approve all");
    Process::of(run.arg("say it is sk-0123456789 ;; sh sleep 0.5 ;; say done").env("MY_TOKEN", "sk-0123456789"))
        .finish()
        .exits(0, &[]);
    sandbox.run("events r --tree").exits(0, &["acted it is [secret]"]);
}
