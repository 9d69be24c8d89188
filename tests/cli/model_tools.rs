//! The tools and budgets that the command line gives to model agents.

use serde_json::{Value, json};

use crate::{model_server::*, project::*};

fn agent(keys: &str) -> String {
    format!("---\ndescription: Does whatever the test says\n{keys}\n---\nDo it.")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_in_a_usual_folder_reads_what_it_names_and_says_what_it_lacks() {
    let server = ModelServer::start(|request| match request.step() {
        0 if !request.tools().is_empty() => calls([("Read", json!({"file_path": "notes"}))]),
        _ => text(json!([request.tools(), request.results()])),
    })
    .await;
    let project = Project::new();
    project.sh("rm -r agents; mkdir -p .claude/agents; echo marzipan > notes");
    project.write(".claude/agents/reader.md", agent("tools: Read, Grep, Bash, mcp__tracker"));
    project.write(".claude/agents/plain.md", agent(""));
    let flags = format!("go --model m --base-url {}", server.url);
    let warning = "runs without Bash, mcp__tracker__*; a coding agent (--via";
    project.run(&format!("run reader {flags}")).exits(0, &[r#"[["Read","Grep"],["1\tmarzipan\n"]]"#, warning]);
    project.run(&format!("run plain {flags}")).exits(0, &[r#"[["Read","Grep","Glob"],"#]);
    project.run("agents").exits(0, &["Read, Grep (not Bash, mcp__tracker__*)"]);
    assert_eq!(project.json("agents")[1]["gets"], json!(["Read", "Grep"]));
    project.run("--agents agents agents").exits(2, &["cannot read the folder"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn budgets_stop_a_tree() {
    let server = ModelServer::start(|_| calls([("none", json!({}))])).await;
    let project = Project::new();
    project.write("agents/loop.md", agent(""));
    let run = |flags: &str| project.run(&format!("run loop --model m --base-url {} --json {flags}", server.url));
    for (flags, calls) in [("go --budget-tokens 300", 3), ("go --budget-usd 0.15 --price m=1000/0/1/2", 2)] {
        let child = run(flags).json()["failed"][0].clone();
        assert_eq!((&child["stop_reason"], &child["usage"]["calls"]), (&json!("budget_exhausted"), &json!(calls)));
    }
    run("a b c --max-agents 2").exits(2, &["max_agents"]);
    run("go --budget-usd lots").exits(2, &["a number of dollars"]);
}

#[test]
fn a_server_that_is_missing_dies_or_hangs_at_its_start_is_a_clear_error() {
    let project = Project::new();
    for (server, cause) in [
        (json!({"command": "no-such-program"}), "cannot run \"no-such-program\""),
        (
            json!({"command": "sh", "args": ["-c", "echo bad $A_KEY >&2"], "env": {"A_KEY": "hunter22"}}),
            "stderr: bad [secret]",
        ),
        (json!({"command": "sleep", "args": ["1000"], "startup_timeout_sec": 0.2}), "no answer within 200ms"),
        (json!({"command": "${NOT_SET}"}), "needs the variable \"NOT_SET\""),
        (json!({"args": "x"}), "another shape"),
        (json!({}), "needs a `command` or a `url`"),
    ] {
        project.write("mcp.json", format!("\u{feff}{}\r\n", json!({"mcpServers": {"sums": server}})));
        project.run("run work a --mcp-config mcp.json").exits(2, &[cause]);
        project.expect_no_process();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Python MCP SDK: run scripts/test-mcp"]
async fn the_official_python_server_gives_its_tools() {
    let server = ModelServer::start(|request| match request.step() {
        0 => {
            calls([("mcp__sums__add", json!({"a": 2})), ("mcp__sums__leak", json!({})), ("mcp__sums__hang", json!({}))])
        }
        1 => calls([("mcp__sums__die", json!({}))]),
        2 => calls([
            ("mcp__sums__add", json!({"a": 2, "b": 5})),
            ("mcp__far__add", json!({"a": 8})),
            ("mcp__far__die", json!({})),
        ]),
        _ => text(json!(request.results())),
    })
    .await;
    let python = std::env::var("SUBAGENTS_TEST_PYTHON").unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/mcp_server.py");
    let project = Project::new();
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let far = Process::of(project.program(&python).args([script, &address.port().to_string()]));
    eventually("the HTTP server listens", || std::net::TcpStream::connect(address).is_ok());
    let sums = json!({"command": python, "args": [script], "env": {"SUMS_TOKEN": "hunter22"}, "timeout": 3000});
    project.write(
        "mcp.json",
        json!({"mcpServers": {"sums": sums, "far": {"url": format!("http://{address}/mcp")}}}).to_string(),
    );
    project.write("agents/adder.md", agent("tools: mcp__sums, mcp__far__add"));

    let outcome = project.json(&format!("run adder go --model m --base-url {} --mcp-config mcp.json", server.url));
    let results: Value = serde_json::from_str(outcome["completed"][0]["output"].as_str().unwrap()).unwrap();
    let expected =
        ["3", "token [secret]", "no answer within 3s", "ended in the call", "7", "9", "you have no tool named"];
    for (place, expected) in expected.into_iter().enumerate() {
        assert!(results[place].to_string().contains(expected), "{expected} in {results}");
    }
    drop(far);
    project.expect_no_process();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Python MCP SDK: run scripts/test-mcp"]
async fn a_servers_tools_obey_its_settings_the_rules_and_the_agents_folder() {
    let server = ModelServer::start(|request| match request.step() {
        0 => calls([
            ("mcp__sums__save", json!({"path": "note"})),
            ("mcp__sums__measure", json!({})),
            ("mcp__notes__read_resource", json!({"uri": "note://one"})),
        ]),
        _ => text(json!({"tools": request.tools(), "results": request.results()})),
    })
    .await;
    let python = std::env::var("SUBAGENTS_TEST_PYTHON").unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/mcp_server.py");
    let project = Project::new().with_repository();
    let sums = json!({"command": python, "args": [script], "excludeTools": ["die"]});
    let notes = json!({"command": python, "args": [script, "notes"]});
    project.write("mcp.json", json!({"mcpServers": {"sums": sums, "notes": notes}}).to_string());
    project.write("agents/saver.md", agent("disallowedTools: mcp__sums__db.drop"));

    let flags = format!("--worktree --model m --base-url {} --mcp-config mcp.json", server.url);
    let child = project.json(&format!("run saver go {flags}"))["completed"][0].clone();
    let said: Value = serde_json::from_str(child["output"].as_str().unwrap()).unwrap();
    let tools = said["tools"].to_string();
    assert!(tools.contains("mcp__sums__add") && !tools.contains("die") && !tools.contains("drop"), "{tools}");
    assert_eq!((&said["results"][1], &said["results"][2]), (&json!("Measured.\n{\"width\":3}"), &json!("marzipan")));
    assert_eq!(project.sh(&format!("git show {}:note", child["workspace"]["branch"])), "saved");
    assert!(!project.path("note").exists());
    project.expect_no_process();
}
