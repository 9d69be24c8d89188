//! Several MCP hosts on one root, children that outlive them, and what a host is shown.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{ChildStdin, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::{coding_agents, project::*};

/// Waits for the file `go`, and names the host whose process runs it.
const SLOW: &str = "echo in >> log; until [ -e go ]; do sleep 0.05; done; printf $WHO";

pub struct Host {
    server: Process,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    greeting: Value,
    calls: u64,
}

impl Host {
    /// Its server has the variable `WHO`, and the root `r`.
    pub fn start(project: &Project, who: &str, flags: &str) -> Self {
        Self::able_to(project, who, flags, json!({}))
    }

    fn able_to(project: &Project, who: &str, flags: &str, capabilities: Value) -> Self {
        let mut command = project.command(format!("mcp --root r --lease 3s {flags}").trim());
        let mut server = Process::of(command.env("WHO", who).stdin(Stdio::piped()));
        let input = server.child().stdin.take().unwrap();
        let output = BufReader::new(server.child().stdout.take().unwrap()).lines();
        let mut host = Self { server, input, output, greeting: Value::Null, calls: 0 };
        let client = json!({"name": who, "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": client});
        host.greeting = host.request("initialize", hello)["result"].take();
        writeln!(host.input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
        host
    }

    fn post(&mut self, method: &str, params: Value) {
        self.calls += 1;
        writeln!(self.input, "{}", json!({"jsonrpc": "2.0", "id": self.calls, "method": method, "params": params}))
            .unwrap();
    }

    fn next(&mut self) -> Value {
        serde_json::from_str(&self.output.next().expect("the server has gone").unwrap()).unwrap()
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.post(method, params);
        self.next()
    }

    #[track_caller]
    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        let mut reply = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        assert_eq!(reply["result"]["isError"], false, "{reply}");
        reply["result"]["structuredContent"].take()
    }

    #[track_caller]
    fn spawn(&mut self, script: &str) -> Value {
        self.call("spawn_agent", json!({"agent": "sh", "task": script}))["id"].take()
    }

    #[track_caller]
    fn output_of(&mut self, id: &Value) -> Value {
        self.call("wait_agent", json!({"ids": [id], "timeout_ms": 60_000}))["completed"][0]["output"].take()
    }

    fn exit(self) -> Ran {
        drop(self.input);
        self.server.finish()
    }
}

pub fn with_shell(project: Project) -> Project {
    project.shell_agent("sh", "on_crash = 'resume'");
    project
}

fn until_started(project: &Project, count: usize) {
    eventually("the children have started", || project.log().len() == count);
}

pub fn check_that_hosts_share_a_root(project: &Project) {
    let mut first = Host::start(project, "first", "");
    let mut second = Host::start(project, "second", "");
    let quick = [first.spawn("printf $WHO"), second.spawn("printf $WHO")];
    eventually("both have ended", || project.children("r", "status") == ["completed"; 2]);
    for (host, who) in [(&mut second, "second"), (&mut first, "first")] {
        let result = host.call("wait_agent", json!({"mode": "any"}));
        assert_eq!((&result["counts"]["completed"], &result["completed"][0]["output"]), (&json!(1), &json!(who)));
    }
    second.call("send_input", json!({"id": quick[0], "input": "printf $WHO"}));
    assert_eq!(first.output_of(&quick[0]), "second");

    // Whichever of them owns the tree, one exit and one kill cost the last host's child nothing.
    let mut last = Host::start(project, "last", "");
    let slow = [first.spawn(SLOW), second.spawn(SLOW), last.spawn(SLOW)];
    until_started(project, 3);
    first.exit().exits(0, &[]);
    until_started(project, 4);
    drop(second);
    eventually("the last host runs all", || project.log().len() >= 5);
    project.write("go", "");
    assert_eq!(slow.each_ref().map(|id| last.output_of(id)), ["last"; 3]);
    let events = project.run(&format!("events {} --json", slow[2].as_str().unwrap())).out;
    assert_eq!(events.matches("\"started\"").count(), 1, "{events}");
    last.exit().exits(0, &[]);
    project.expect_no_process();
}

pub fn check_that_children_outlive_their_host(project: &Project) {
    for (round, is_killed) in [false, true].into_iter().enumerate() {
        let mut host = Host::start(project, "gone", "--detach");
        assert!(host.greeting["instructions"].as_str().unwrap().contains("work on"));
        host.spawn(SLOW);
        until_started(project, round + 1);
        if is_killed { drop(host) } else { host.exit().exits(0, &[]) }
    }
    project.write("go", "");
    project.expect_no_process();

    let mut later = Host::start(project, "later", "");
    assert!(later.greeting["instructions"].as_str().unwrap().contains("cut off"));
    let result = later.call("wait_agent", json!({"mode": "any"}));
    assert_eq!(result["completed"][0]["output"], "gone", "{result}");
    assert_eq!((project.children("r", "status"), project.log().len()), (vec!["completed".to_owned(); 2], 2));
}

#[test]
fn hosts_share_a_root() {
    check_that_hosts_share_a_root(&with_shell(Project::new()));
}

#[test]
fn detached_children_outlive_their_host() {
    check_that_children_outlive_their_host(&with_shell(Project::new()));
}

#[test]
fn the_newest_answer_is_whole_after_seventy() {
    let project = with_shell(Project::new());
    let mut host = Host::start(&project, "host", "");
    for n in 0..70 {
        let id = host.spawn(&format!("printf %02000d {n}"));
        let result = host.call("wait_agent", json!({}));
        let newest = result["completed"].as_array().unwrap().iter().find(|child| child["id"] == id).unwrap();
        assert_eq!((&newest["output"], &result["counts"]["completed"]), (&json!(format!("{n:02000}")), &json!(n + 1)));
    }
}

#[test]
fn finished_children_never_block_a_spawn() {
    let project = with_shell(Project::new());
    let mut host = Host::start(&project, "host", "--max-agents 2");
    for _ in 0..4 {
        let id = host.spawn("printf done");
        assert_eq!(host.output_of(&id), "done");
    }
    assert_eq!(project.children("r", "status"), ["closed", "closed", "completed", "completed"]);
}

#[test]
fn a_wait_that_was_abandoned_in_silence_loses_nothing() {
    let project = with_shell(Project::new());
    let mut host = Host::start(&project, "host", "");
    host.spawn(SLOW);
    host.post("tools/call", json!({"name": "wait_agent", "arguments": {"mode": "any", "timeout_ms": 60_000}}));
    project.write("go", "");
    let _unread = host.next();
    let again = host.call("wait_agent", json!({"mode": "any"}));
    assert_eq!((&again["counts"]["completed"], &again["last_delivered"][0]["output"]), (&json!(0), &json!("host")));
}

#[test]
fn what_cannot_be_read_or_called_gets_an_error() {
    let project = with_shell(Project::new());
    let mut host = Host::start(&project, "host", "");
    let params = r#"{"name": "spawn_agent", "arguments": {"agent": "sh", "task": "half \ud83d"}}"#;
    writeln!(host.input, r#"{{"jsonrpc": "2.0", "id": "lone", "method": "tools/call", "params": {params}}}"#).unwrap();
    let reply = host.next();
    assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!("lone"), &json!(-32602)));
    assert_eq!(host.request("tools/call", json!({"name": "spawn"}))["error"]["code"], -32602);
    let id = host.spawn("printf fine");
    assert_eq!(host.output_of(&id), "fine");
}

#[test]
fn the_tool_list_is_annotated_and_stays_small() {
    let project = with_shell(Project::new());
    for n in 0..400 {
        let description = format!("Knows topic{n}x. {}", "It has much to say of itself. ".repeat(20));
        project.write(&format!("agents/kind{n}.toml"), format!("description = '{description}'\ncommand = ['cat']"));
    }
    let mut host = Host::start(&project, "host", "");
    let tools = host.request("tools/list", json!({}))["result"]["tools"].take();
    assert!(tools.to_string().len() < 10_000, "{tools}");
    for tool in tools.as_array().unwrap() {
        let acts = ["spawn_agent", "send_input", "close_agent"].contains(&tool["name"].as_str().unwrap());
        assert_eq!(tool["annotations"]["readOnlyHint"], !acts, "{tool}");
    }
    assert_eq!(host.call("find_agent_types", json!({"words": "Topic399x"}))["types"][0]["name"], "kind399");
    let id = host.call("spawn_agent", json!({"agent": "kind399", "task": "found"}))["id"].take();
    assert_eq!(host.output_of(&id), "found");
}

#[test]
fn an_ask_ends_a_wait_and_goes_to_the_person() {
    for has_forms in [false, true] {
        let project = Project::new();
        project.sh("mkdir sessions");
        coding_agents::add(&project, "coder", "", "");
        let mut host =
            Host::able_to(&project, "host", "", if has_forms { json!({"elicitation": {}}) } else { json!({}) });
        let id = host.call("spawn_agent", json!({"agent": "coder", "task": "sh touch made ;; say done"}))["id"].take();
        let reply = host.request("tools/call", json!({"name": "wait_agent", "arguments": {"timeout_ms": 600_000}}));
        if has_forms {
            assert!(reply["params"]["message"].as_str().unwrap().ends_with("touch made"), "{reply}");
            let accepted = json!({"action": "accept", "content": {"answer": true}});
            writeln!(host.input, "{}", json!({"jsonrpc": "2.0", "id": reply["id"], "result": accepted})).unwrap();
            assert_eq!(host.next()["result"]["structuredContent"].get("asks"), None);
        } else {
            let ask = &reply["result"]["structuredContent"]["asks"][0];
            let advice = reply["result"]["structuredContent"]["to_answer"].as_str().unwrap();
            let command = advice.split_once("run: ").unwrap().1.replace("ASK ANSWER", &format!("{} yes", ask["id"]));
            project.sh(&format!("SUBAGENTS_STORE=other.db {command}"));
        }
        assert_eq!(host.output_of(&id), "done");
        assert!(project.path("made").exists());
    }
}

#[test]
fn a_form_can_grant_always_or_refuse_with_a_reason() {
    let project = Project::new();
    project.sh("mkdir sessions");
    coding_agents::add(&project, "coder", "", "");
    let mut host = Host::able_to(&project, "host", "", json!({"elicitation": {}}));
    let task = "sh touch a.1 ;; sh touch a.2 ;; sh mkdir refused ;; say done";
    host.call("spawn_agent", json!({"agent": "coder", "task": task}));
    for content in [json!({"answer": true, "always": true}), json!({"answer": false, "why": "Not there"})] {
        let form = host.request("tools/call", json!({"name": "wait_agent", "arguments": {"timeout_ms": 600_000}}));
        let always = &form["params"]["requestedSchema"]["properties"]["always"]["description"];
        assert!(always.as_str().unwrap().contains("from now on: Bash("), "{form}");
        let accepted = json!({"action": "accept", "content": content});
        writeln!(host.input, "{}", json!({"jsonrpc": "2.0", "id": form["id"], "result": accepted})).unwrap();
        host.next();
    }
    eventually("it is told why", || project.sh("cat sessions/*.prompts").contains("and said: Not there"));
    assert!(project.path("a.2").exists() && !project.path("refused").exists());
}

#[test]
fn printed_settings_have_the_flags_and_no_secret() {
    let project = with_shell(Project::new());
    let print = |host: &str| {
        let mut command = project.command(&format!("mcp --print-config {host} --max-running 3 --root r"));
        let ran = Process::of(command.env("ACME_API_KEY", "very-secret")).finish();
        assert!(ran.code == Some(0) && !ran.out.contains("very-secret"), "{ran:?}");
        ran
    };
    let codex: Value = toml::from_str(&print("codex").out).unwrap();
    assert!(codex["mcp_servers"]["subagents"]["env_vars"].as_array().unwrap().contains(&"ACME_API_KEY".into()));
    assert_eq!(print("cursor").json()["mcpServers"]["subagents"]["env"]["ACME_API_KEY"], "${env:ACME_API_KEY}");

    let server = print("Claude").json()["mcpServers"]["subagents"].take();
    let arguments: Vec<String> = serde_json::from_value(server["args"].clone()).unwrap();
    assert!(arguments.contains(&"--max-running=3".into()), "{arguments:?}");
}

#[test]
fn one_printed_entry_serves_whichever_project_the_host_is_started_in() {
    let projects = [Project::new().with_repository(), Project::new().with_repository()];
    let print = "unset SUBAGENTS_STORE; CODEX_HOME=$PWD subagents mcp --print-config codex";
    let printed = projects.each_ref().map(|project| project.sh(print));
    assert_eq!(printed[0], printed[1]);
    let settings: Value = toml::from_str(&printed[0]).unwrap();
    let arguments: Vec<String> = serde_json::from_value(settings["mcp_servers"]["subagents"]["args"].clone()).unwrap();
    for project in &projects {
        project.sh(&format!("unset SUBAGENTS_STORE; mkdir below; cd below; subagents {}", arguments.join(" ")));
        let roots = project.sh("unset SUBAGENTS_STORE; subagents tree");
        assert!(roots.contains(project.path("").file_name().unwrap().to_str().unwrap()), "{roots}");
    }

    let twice = projects[0].sh(&format!("{print} >> config.toml; {print} 2>&1 >> config.toml; true"));
    assert!(twice.contains("has this server already"), "{twice}");
    assert_eq!(projects[0].sh("cat config.toml"), printed[0]);
}

#[test]
fn a_child_never_reaches_its_hosts_server_or_root() {
    let project = with_shell(Project::new());
    project.shell_agent("lead", "subagents = ['work']");
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "child", "version": "1"}});
    let requests = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
    ];
    project.write("requests", requests.map(|request| format!("{request}\n")).concat());
    // As Codex does, it starts the server with none of its own variables.
    let server = format!("env -i {BINARY} mcp --root r --store subagents.db --detach > $answers");
    let script = format!(
        "answers=$$; {{ cat requests; until grep -qs '\"id\":2' $answers; do sleep 0.05; done; }} | {server}; tail -1 $answers"
    );
    let tools_of = |agent: &str| {
        let outcome = project.start_with(&format!("run {agent} --root r --json"), &[&script]).finish().json();
        let answer: Value = serde_json::from_str(outcome["completed"][0]["output"].as_str().unwrap()).unwrap();
        answer["result"]["tools"].to_string()
    };
    assert_eq!(tools_of("sh"), "[]");
    let tools = tools_of("lead");
    assert!(tools.contains("spawn_agent") && tools.contains("\"work\"") && !tools.contains("\"sh\""), "{tools}");
    let spawning = project.start_with("run sh --root r --json", &["subagents run work a --root r"]).finish();
    spawning.exits(1, &["may not open its own root"]);
}
