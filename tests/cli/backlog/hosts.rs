//! The same over MCP.

use super::*;
use crate::hosts::Host;

#[test]
fn a_host_orders_tasks_reads_their_diffs_and_merges_them() {
    let project = project();
    project.sh("git tag start; touch newer; git add newer; git commit -qm newer");
    let mut host = Host::start(&project, "host", "--worktree");
    let mut spawn = |name: &str, script: &str, mut arguments: Value| {
        arguments["agent"] = "fixer".into();
        arguments["name"] = name.into();
        arguments["task"] = format!("{name}\n$ {script}").into();
        host.call("spawn_agent", arguments)["id"].take()
    };
    spawn("first", "[ ! -e newer ]; echo 1 >> file", json!({"base": "start"}));
    spawn("second", "cp file copy", json!({"after": ["first"]}));
    spawn("rival", "echo 2 >> file", json!({}));
    let red = spawn("red", "touch bad", json!({}));

    let outcome = host.call("wait_agent", json!({"timeout_ms": 60_000}));
    assert_eq!(outcome["completed"][0]["check"]["passed"], true, "{outcome}");
    assert_eq!(
        (&outcome["failed"][0]["stop_reason"], &outcome["failed"][0]["check"]["attempts"]),
        (&json!("check_failed"), &json!(3))
    );
    assert!(host.call("read_diff", json!({"id": "second"}))["diff"].as_str().unwrap().ends_with("+one\n+1\n"));

    assert_eq!(host.call("merge_agents", json!({"timeout_ms": 0}))["status"], "incomplete");
    let merged = host.call("merge_agents", json!({"timeout_ms": 60_000}));
    assert_eq!(
        (&merged["counts"], &merged["left_out"][0]["id"]),
        (&json!({"merged": 3, "left_out": 1}), &red),
        "{merged}"
    );
    assert_eq!(titles(&project), ["newer", "first", "second", "rival"]);

    // The rival's last ending is news once.
    host.call("wait_agent", json!({}));
    let outcome = host.call("wait_agent", json!({}));
    assert_eq!((&outcome["counts"]["completed"], &outcome["counts"]["failed"]), (&json!(0), &json!(1)), "{outcome}");
    assert_eq!(host.call("list_agents", json!({}))["agents"].as_array().unwrap().len(), 4);
}
