//! `mcp`: its stdout, and the official Python client.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::project::*;

#[test]
fn stdout_has_only_protocol_and_the_end_of_stdin_is_a_graceful_shutdown() {
    let project = Project::new();
    project.write("agents/bad.toml", "not toml");
    let mut server = Process::of(project.command("mcp --root r").stdin(Stdio::piped()));
    let mut stdin = server.child().stdin.take().unwrap();
    let mut lines = BufReader::new(server.child().stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        writeln!(stdin, "{}", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})).unwrap();
        serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()
    };
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    assert_eq!(ask("initialize", hello)["result"]["serverInfo"]["name"], "subagents");
    // The same request id twice: over MCP only an explicit key makes a repeat.
    for _ in 0..2 {
        let spawned =
            ask("tools/call", json!({"name": "spawn_agent", "arguments": {"agent": "resume", "task": "block"}}));
        assert_eq!(spawned["result"]["structuredContent"]["status"], "running");
    }
    drop(stdin);
    assert!(lines.next().is_none());
    server.finish().exits(0, &["bad.toml:1"]);
    assert_eq!(project.children("r", "status"), ["queued", "queued"]);
    project.expect_no_process();
}

#[test]
#[ignore = "needs Python's `mcp` package: run scripts/test-mcp"]
fn the_official_python_client_drives_it() {
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/mcp_client.py");
    let project = Project::new();
    let python = std::env::var("SUBAGENTS_TEST_PYTHON").unwrap();
    Process::of(project.program(&python).args([client, BINARY])).finish().exits(0, &["all steps passed"]);
}
