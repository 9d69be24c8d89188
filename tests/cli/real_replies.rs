//! What real coding agents report: cut and blocked replies, tokens, cost and limits. Each is a row of the docs' table.

use std::fs;

use serde_json::{Value, json};

use crate::{project::*, real_agents::*};

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn a_cut_or_blocked_reply_fails_and_tokens_are_as_used() {
    for_agents(&ALL, |project, via| {
        project.write("tasks", format!("@@think it@@\n@@flaky whole {via}@@\n@@cut half a@@\n@@blocked -@@"));
        let outcome = project.json(&format!("run fixer --each tasks --via {via} --price {via}=1/1"));
        let completed = outcome["completed"].as_array().unwrap();
        let usage = &completed[0]["usage"];
        let tokens = [&usage["input_tokens"], &usage["cached_tokens"], &usage["output_tokens"]];
        assert_eq!(tokens, [1000, 900, 5050], "{outcome}");
        let reports_cost = ["claude", "opencode"].contains(&via);
        assert_eq!(usage["cost_usd"] != 0.00605, reports_cost, "{outcome}");
        assert_eq!(completed[1]["output"], format!("whole {via}"));

        let reasons: Vec<&Value> =
            outcome["failed"].as_array().unwrap().iter().map(|child| &child["stop_reason"]).collect();
        if ["claude", "codex"].contains(&via) {
            assert_eq!(reasons, ["max_tokens", "error"], "{outcome}");
        } else {
            // These two give no sign of a cut reply. If that changes, so must the docs.
            assert_eq!((reasons, &completed[2]["output"]), (vec![&json!("error")], &json!("half a")), "{outcome}");
        }
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn a_limit_in_mid_fleet_is_waited_out_across_a_kill_and_each_task_is_done_once() {
    for_agents(&ALL, |project, via| {
        let limit = project.path("limit").display().to_string();
        project.write("limit", "");
        // The first meets the limit after its edit, and the second before it. The third has not begun by then.
        let tasks = [
            format!("@@sh echo 0 >> log@@ @@limit {limit}@@ @@say done@@"),
            format!("@@limit {limit}@@ @@sh echo 1 >> log@@ @@say done@@"),
            format!("@@limit {limit}@@ @@sh echo 2 >> log@@ @@say done@@"),
        ];
        project.write("tasks", tasks.join("\n"));
        let run = project.start(&format!("run fixer --each tasks --root r --via {via} --approve all --max-running 2"));
        eventually("all wait", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            project.run("tree r --json").out.matches(r#""reason":"limit""#).count() == 3
        });
        drop(run);
        project.expect_no_process();
        fs::remove_file(&limit).unwrap();

        let ran = project.run("resume r --approve all --json");
        ran.exits(0, &["3 completed"]);
        for child in ran.json()["completed"].as_array().unwrap() {
            assert_eq!(reply_of(child)["said"], json!(["done"]), "{child}");
        }
        assert_eq!(project.sh("sort log | xargs"), "0 1 2");
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn equal_turns_cost_the_same() {
    for_agents(&["claude", "opencode"], |project, via| {
        let first = only_child(
            project.start_with(&format!("run fixer --via {via} --root r --json"), &["@@think a@@"]).finish(),
        );
        let cost = |child: &Value| child["usage"]["cost_usd"].as_f64().unwrap();
        for _ in 0..2 {
            let next = only_child(
                project.start_with("send --wait --json", &[first["id"].as_str().unwrap(), "@@think a@@"]).finish(),
            );
            // Claude may also pay for a call that names its session.
            assert!((cost(&next) / cost(&first) - 1.0).abs() < 0.1, "{first} {next}");
        }
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn a_command_in_the_background_does_not_die_unseen() {
    for_agents(&["claude", "codex"], |project, via| {
        let command = "sleep 3; echo tested >> log";
        let script = if via == "claude" {
            let call = json!({"command": command, "run_in_background": true});
            format!("@@tool Bash {call}@@ @@say waiting@@")
        } else {
            let call = json!({"cmd": command, "yield_time_ms": 250, "sandbox_permissions": "require_escalated", "justification": "x"});
            format!("@@tool exec_command {call}@@ @@say waiting@@")
        };
        let child =
            only_child(project.start_with(&format!("run fixer --via {via} --approve all --json"), &[&script]).finish());
        if via == "claude" {
            let was_refused = reply_of(&child)["results"][0].as_str().unwrap().contains("run_in_background");
            assert!(project.log() == ["tested"] || was_refused, "{child}");
        } else {
            assert_eq!(child["usage"]["calls"], 2, "it was told of the command: {child}");
        }
    });
}
