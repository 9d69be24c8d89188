//! Every flag, tool and JSON field of release 0.1.0 is still there.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::{Value, json};
use subagents::{tools::Toolbox, *};

use crate::{commands::left_behind, project::*};

/// What `surface` gave for that release. It is never written again.
const RELEASED: &str = include_str!("../fixtures/surface-0.1.0.txt");

#[test]
fn nothing_that_was_released_is_gone() {
    let today = surface();
    let gone: Vec<&str> = RELEASED.lines().filter(|line| !today.contains(*line)).collect();
    assert!(RELEASED.lines().count() > 300 && gone.is_empty(), "{gone:#?}");
}

#[test]
#[ignore = "run once for each release"]
fn write_the_surface_of_this_release() {
    let path = format!("{}/tests/fixtures/surface-{}.txt", env!("CARGO_MANIFEST_DIR"), env!("CARGO_PKG_VERSION"));
    let mut file = std::fs::File::create_new(path).unwrap();
    for line in surface() {
        writeln!(file, "{line}").unwrap();
    }
}

fn surface() -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    flags(&mut found);
    json_fields(&mut found);
    tool_sets(&mut found);
    mcp_tools(&mut found);
    found
}

/// Each flag of each command, with its default and its variable.
fn flags(found: &mut BTreeSet<String>) {
    let project = Project::new();
    let help = project.run("--help").out;
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    for command in commands.map(|line| line.split_whitespace().next().unwrap()).filter(|&name| name != "help") {
        for line in project.run(&format!("{command} -h")).out.lines().filter(|line| line.trim().starts_with('-')) {
            let names = line.split_whitespace().take_while(|word| word.starts_with('-'));
            let notes = line.split('[').skip(1).map(|note| note.split([']', '=']).next().unwrap());
            for name in names.map(|name| name.trim_end_matches(',')) {
                found.insert(format!("{command} {name}"));
                found.extend(notes.clone().map(|note| format!("{command} {name} {note}")));
            }
        }
    }
}

fn json_fields(found: &mut BTreeSet<String>) {
    let project = left_behind();
    let lead = &project.children("release", "id")[0];
    let commands = [
        "tree",
        "tree release",
        "events release",
        "events LEAD",
        "events chat",
        "report release",
        "diagnostics release",
        "asks chat",
        "answer chat 4 next",
        "send LEAD more",
        "cancel LEAD",
        "close LEAD",
        "run work a fail --root r",
        "agents",
        "prune --older-than 0s",
    ];
    for command in commands {
        for line in project.run(&format!("{} --json", command.replace("LEAD", lead))).out.lines() {
            shape(&format!("{command}: "), &serde_json::from_str(line).unwrap(), found);
        }
    }
}

fn tool_sets(found: &mut BTreeSet<String>) {
    let spec = |name: &str| AgentSpec::new(name, "Does whatever the test says");
    let sets = [ToolSet::Actor, ToolSet::Conversation, ToolSet::Envelope, ToolSet::Manager, ToolSet::Roster];
    let list = move |turn: Turn| async move { Ok(json!(Toolbox::new(turn.session(), sets).list()).to_string()) };
    let lead = spec("lead").member(spec("member")).envelope(Envelope::new());
    let listed = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let runtime = Runtime::builder().store(MemoryStore::new()).agent(lead, list).start().await.unwrap();
        runtime.session("r").await.unwrap().delegate(Spawn::new("lead", "list")).await.unwrap()
    });
    for tool in serde_json::from_str::<Vec<Value>>(listed.output().unwrap()).unwrap() {
        arguments(&format!("tool {}", tool["name"]), &tool["parameters"], found);
    }
}

fn mcp_tools(found: &mut BTreeSet<String>) {
    let project = Project::new();
    let mut server = Process::of(project.command("mcp").stdin(Stdio::piped()));
    let mut input = server.child().stdin.take().unwrap();
    let mut replies = BufReader::new(server.child().stdout.take().unwrap()).lines();
    let mut call = |method: &str, params: Value| -> Value {
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).unwrap();
        if method == "initialize" {
            writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
        }
        serde_json::from_str::<Value>(&replies.next().unwrap().unwrap()).unwrap()["result"].take()
    };
    let client = json!({"name": "test", "version": "1"});
    call("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
    for tool in call("tools/list", json!({}))["tools"].as_array().unwrap() {
        arguments(&format!("mcp {}", tool["name"]), &tool["inputSchema"], found);
    }
    for (tool, arguments) in [
        ("spawn_agent", json!({"agent": "work", "task": "a", "name": "first"})),
        ("wait_agent", json!({})),
        ("list_agents", json!({})),
        ("read_output", json!({"id": "first"})),
        ("send_input", json!({"id": "first", "input": "b"})),
        ("close_agent", json!({"id": "first"})),
    ] {
        let result = call("tools/call", json!({"name": tool, "arguments": arguments}));
        shape(&format!("mcp {tool}: "), &result["structuredContent"], found);
    }
}

/// A newly required argument would break a caller too, so the whole list of those is one line.
fn arguments(tool: &str, schema: &Value, found: &mut BTreeSet<String>) {
    found.insert(format!("{tool} requires {}", schema["required"]));
    let names = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name);
    found.extend(names.map(|name| format!("{tool} takes {name}")));
}

/// The path and the type of each value.
fn shape(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            for item in items {
                shape(&format!("{path}[]"), item, found);
            }
            "array"
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                shape(&format!("{path}.{name}"), field, found);
            }
            "object"
        }
    };
    found.insert(format!("{path} {kind}"));
}
