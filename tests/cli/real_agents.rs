//! Real coding agents on a scripted model. `scripts/test-agents` installs them, and runs these with loopback alone.
//!
//! A task is the model's script: it plays one `@@verb words@@` for each request. `SUBAGENTS_TEST_VIA` names the agents.

use serde_json::{Value, json};

use crate::{coding_agents::first_ask, project::*};

pub const ALL: [&str; 4] = ["claude", "codex", "gemini", "opencode"];

/// Each gets a repository with the agent files `fixer` and `lead`.
pub fn for_agents(agents: &[&str], test: impl Fn(&Project, &str)) {
    let wanted = std::env::var("SUBAGENTS_TEST_VIA").expect("run scripts/test-agents");
    let interfaces = std::fs::read_to_string("/proc/net/route").unwrap();
    assert!(interfaces.lines().count() <= 1, "real agents may be run only where there is no route out");
    for agent in agents.iter().filter(|agent| wanted.contains(**agent)) {
        println!("{agent}");
        let mut project = Project::new().with_repository();
        project.inherits_variables = true;
        write_agent(&project, "fixer", "");
        write_agent(&project, "lead", "subagents: fixer");
        test(&project, agent);
        project.expect_no_process();
    }
}

pub fn write_agent(project: &Project, name: &str, keys: &str) {
    let file = format!("---\ndescription: Fixes one bug, with a test\non_crash: resume\n{keys}\n---\nBe brief.");
    project.write(&format!("agents/{name}.md"), file);
}

#[track_caller]
pub fn only_child(ran: Ran) -> Value {
    ran.exits(0, &[]);
    ran.json()["completed"][0].clone()
}

/// What the model has said, which is JSON.
#[track_caller]
pub fn reply_of(child: &Value) -> Value {
    serde_json::from_str(child["output"].as_str().unwrap()).unwrap_or_else(|_| panic!("{child}"))
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn two_edit_side_by_side_and_a_follow_up_that_starts_with_a_slash_remembers() {
    for_agents(&ALL, |project, via| {
        project
            .write("bugs", (0..2).map(|n| format!("@@sh echo fixed > bug{n}@@ @@say word{n}@@\n")).collect::<String>());
        let ran = project.run(&format!("run fixer --each bugs --root r --via {via} --worktree --approve all --json"));
        ran.exits(0, &["2 completed"]);
        let children = ran.json()["completed"].clone();
        for (n, child) in children.as_array().unwrap().iter().enumerate() {
            assert_eq!(
                project.sh(&format!("git diff --name-only main {}", child["workspace"]["branch"])),
                format!("bug{n}")
            );
            assert!(child["usage"]["input_tokens"].as_u64() >= Some(1000), "{child}");
            assert!(
                child["usage"]["cost_usd"].as_f64() > Some(0.0) || child["usage"]["unpriced_calls"] == 1,
                "{child}"
            );
        }
        project
            .start_with("send", &[children[1]["id"].as_str().unwrap(), "/login returns 500 @@say again@@"])
            .finish()
            .exits(0, &[]);
        let output = project.json("resume r")["completed"][1]["output"].clone();
        assert_eq!(serde_json::from_str::<Value>(output.as_str().unwrap()).unwrap()["said"], json!(["word1", "again"]));
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn a_grandchilds_request_reaches_asks() {
    for_agents(&ALL, |project, via| {
        let spawn = r#"{"agent": "fixer", "task": "\u0040@sh touch made\u0040@ \u0040@say fine\u0040@"}"#;
        let script = format!(r#"@@tool spawn_agent {spawn}@@ @@tool wait_agent {{"timeout_ms": 55000}}@@ @@say led@@"#);
        let run = project.start_with(&format!("run lead --root r --via {via} --json"), &[&script]);
        let ask = first_ask(project, "r");
        assert!(ask["prompt"].as_str().unwrap().ends_with("to run: touch made"), "{ask}");
        assert_eq!(ask["agent"], project.json("tree r")["children"][0]["children"][0]["id"]);
        project.run(&format!("answer r {} true", ask["id"])).exits(0, &[]);
        run.finish().exits(0, &["led"]);
        assert!(project.path("made").exists());
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn its_model_reads_the_reason_for_a_no_and_always_spares_the_next_ask() {
    for_agents(&ALL, |project, via| {
        let run = project
            .start_with(&format!("run fixer --root r --via {via} --json"), &["@@sh touch refused.1@@ @@say deaf@@"]);
        let reason = "@@sh touch made.1@@ @@sh touch made.2@@ @@say heard@@";
        project.start_with(&format!("answer r {} no", first_ask(project, "r")["id"]), &[reason]).finish().exits(0, &[]);
        project.run(&format!("answer r {} always", first_ask(project, "r")["id"])).exits(0, &[]);
        assert_eq!(reply_of(&only_child(run.finish()))["said"].as_array().unwrap().last().unwrap(), "heard");
        assert_eq!(project.sh("ls *.[12]"), "made.1\nmade.2");
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn a_refused_command_does_not_run_and_a_failed_model_is_no_success() {
    for_agents(&ALL, |project, via| {
        let words = format!("run fixer --via {via} --approve none --json");
        let outcome = project.start_with(&words, &["@@sh touch made@@ @@say went on@@"]).finish().json();
        let said = outcome["completed"][0]["output"].to_string();
        let error = outcome["failed"][0]["error"].to_string();
        assert!(!project.path("made").exists() && (said.contains("went on") || error.contains("refused")), "{outcome}");
        project
            .start_with(&words, &["@@http 400@@"])
            .finish()
            .exits(1, &["the coding agent failed", "the script refuses"]);
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn after_a_kill_nothing_is_left_and_the_resume_goes_on() {
    for_agents(&ALL, |project, via| {
        let log = project.path("log");
        let go = project.path("go");
        let wait = format!("echo in >> {}; until [ -e {} ]; do sleep 0.1; done", log.display(), go.display());
        let script = format!("@@sh echo edit >> file@@ @@sh {wait}@@ @@say done@@");
        let run = project.start_with(&format!("run fixer --root r --via {via} --worktree --approve all"), &[&script]);
        eventually("it is in its second command", || !project.log().is_empty());
        drop(run);
        project.expect_no_process();
        project.write("go", "");
        let child = only_child(project.run("resume r --approve all --json"));
        assert!(child["output"].as_str().unwrap().contains("done"), "{child}");
        assert_eq!(project.sh(&format!("git show {}:file | xargs", child["workspace"]["branch"])), "one edit");
    });
}

/// Runs the agent itself as a host, with the printed settings, and gives the results of its tool calls.
pub fn as_host(project: &Project, host: &str, script: &str) -> Vec<String> {
    let mut command = project.program(host);
    if host == "claude" {
        command.args(["-p", script, "--allowedTools", "mcp__subagents"]);
    } else {
        command.env("CODEX_HOME", project.path("codex")).args(["exec", script]);
    }
    let ran = Process::of(command.env_remove("SUBAGENTS_STORE")).finish();
    serde_json::from_value(ran.json()["results"].take()).unwrap()
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn two_real_hosts_share_a_root_and_a_later_one_collects() {
    assert!(std::fs::read_to_string("/proc/net/route").unwrap().lines().count() <= 1, "there is a route out");
    let mut project = Project::new().with_repository();
    project.inherits_variables = true;
    project.shell_agent("sh", "");
    project.sh("subagents mcp --root r --print-config claude > .mcp.json && mkdir codex");
    project.sh("{ cat ~/.codex/config.toml; subagents mcp --root r --print-config codex; } > codex/config.toml");
    let spawn = |task: String| format!("@@tool spawn_agent {}@@", json!({"agent": "sh", "task": task}));
    let wait = |mode: &str| format!(r#"@@tool wait_agent {{"mode": "{mode}", "timeout_ms": 55000}}@@"#);

    // No child ends until all six run, and each needs a key from its host's environment.
    let meet = "echo in >> log; until [ $(wc -l < log) = 6 ]; do sleep 0.1; done; echo ${OPENAI_API_KEY:+keyed}";
    std::thread::scope(|scope| {
        for host in ["claude", "codex"] {
            let script: String = (0..3).map(|n| spawn(format!("{meet}-{host}-{n}"))).chain([wait("all")]).collect();
            let project = &project;
            scope.spawn(move || {
                let results = as_host(project, host, &script);
                assert!((0..3).all(|n| results[3].contains(&format!("keyed-{host}-{n}"))), "{results:?}");
            });
        }
    });

    for (early, later) in [("claude", "codex"), ("codex", "claude")] {
        as_host(&project, early, &spawn(format!("until [ -e go-{early} ]; do sleep 0.1; done; echo left-by-{early}")));
        assert_eq!(project.children("r", "status").last().unwrap(), "running");
        project.write(&format!("go-{early}"), "");
        let results = as_host(&project, later, &wait("any"));
        assert!(results[0].contains(&format!("left-by-{early}")), "{results:?}");
    }
    project.expect_no_process();
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn a_python_lead_has_a_coding_agent_as_its_child() {
    const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/python-tests/bin/python");
    const LEAD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python/tests/programs/coding_lead.py");
    for_agents(&["claude"], |project, via| {
        let task = "@@sh echo fixed > bug@@ @@say done@@";
        let report = Process::of(project.program(PYTHON).args([LEAD, via, task])).finish().json();
        assert_eq!(report["asks"], 1, "{report}");
        assert!(report["reply"].as_str().unwrap().contains("done"), "{report}");
        assert_eq!(project.sh(&format!("git show {}:bug", report["branch"])), "fixed");
    });
}
