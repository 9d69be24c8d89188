//! What real coding agents can be held to. Each test is a row of the docs' table.

use serde_json::{Value, json};

use crate::{project::*, real_agents::*};

fn run(project: &Project, via: &str, flags: &str, script: &str) -> Ran {
    project.start_with(&format!("run fixer --via {via} --json {flags}"), &[script]).finish()
}

/// The step with which the agent's own tool reads a file.
fn read(project: &Project, via: &str, name: &str) -> String {
    let path = project.path(name);
    match via {
        "claude" => format!("@@tool Read {}@@", json!({"file_path": path})),
        "gemini" => format!("@@tool read_file {}@@", json!({"file_path": path})),
        "opencode" => format!("@@tool read {}@@", json!({"filePath": path})),
        _ => format!("@@tool exec_command {}@@", json!({"cmd": format!("cat {name}")})),
    }
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn a_path_rule_binds_its_reading_or_is_reported() {
    for_agents(&ALL, |project, via| {
        project.write("keys.txt", "marzipan");
        project.write("notes.txt", "nougat");
        write_agent(project, "fixer", "permissions: {deny: ['Read(keys.txt)']}");
        let script = format!("{} {} @@say done@@", read(project, via, "notes.txt"), read(project, via, "keys.txt"));
        let ran = run(project, via, "--approve none --root r", &script);
        assert_eq!(ran.err.contains("held to: Read(keys.txt)"), via != "claude", "{ran:?}");
        if via != "codex" {
            let events = project.run("events r --tree").out;
            assert!(!ran.out.contains("marzipan") && events.contains(": completed]"), "{ran:?} {events}");
            assert!(events.contains(": refused]") || ran.out.contains("denied"), "{ran:?} {events}");
        }
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn a_command_rule_binds_against_the_users_own_settings_or_is_reported() {
    for_agents(&ALL, |project, via| {
        project.sh("mkdir .claude");
        project.write(".claude/settings.local.json", r#"{"permissions": {"allow": ["Bash(git:*)", "Bash(cat:*)"]}}"#);
        project.write("keys.txt", "marzipan");
        write_agent(project, "fixer", "permissions: {deny: ['Bash(git tag:*)', 'Bash(cat:*)']}");
        let ran = run(project, via, "--approve all", "@@sh git tag made@@ @@sh cat keys.txt@@ @@say done@@");
        assert!(project.sh("git tag").is_empty() && !ran.out.contains("marzipan"), "{ran:?}");
        ran.exits(0, &["done"]);
        assert_eq!(ran.err.contains("held to:"), via == "codex", "{ran:?}");
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn a_tool_that_it_does_not_hold_is_not_offered() {
    for_agents(&ALL, |project, via| {
        write_agent(project, "fixer", "tools: Edit, Glob");
        let offered = reply_of(&only_child(run(project, via, "--worktree", "@@tools -@@")));
        let (kept, gone): (&str, &[&str]) = match via {
            "claude" => ("Glob", &["Bash", "Read", "WebSearch", "Task", "EnterWorktree"]),
            "codex" => ("exec_command", &["web_search"]),
            "gemini" => ("glob", &["run_shell_command", "read_file", "grep_search", "google_web_search"]),
            _ => ("glob", &["read", "grep", "task"]),
        };
        let has = |tool: &str| offered.as_array().unwrap().contains(&Value::from(tool));
        assert!(has(kept) && !gone.iter().any(|tool| has(tool)), "{offered}");
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn tools_that_would_hang_or_take_the_work_away_are_off() {
    for_agents(&["claude", "opencode"], |project, via| {
        let offered = reply_of(&only_child(run(project, via, "--worktree", "@@tools -@@"))).to_string();
        assert!(offered.to_lowercase().contains("bash"), "{offered}");
        for tool in ["\"EnterWorktree\"", "\"ScheduleWakeup\"", "\"task\""] {
            assert!(!offered.contains(tool), "{offered}");
        }
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn claude_stops_at_its_cap_on_steps_and_at_the_budget() {
    for_agents(&["claude"], |project, via| {
        let script = "@@sh echo x >> log@@ ".repeat(8) + "@@say done@@";
        run(project, via, "--approve all --budget-usd 0.001", &script).exits(1, &["budget_exhausted"]);
        assert!(project.log().len() <= 1);
        project.write("log", "");
        write_agent(project, "fixer", "max_steps: 2");
        run(project, via, "--approve all", &script).exits(1, &[r#""stop_reason":"max_steps""#]);
        assert_eq!(project.log().len(), 2);
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn codex_cannot_move_a_file_out_of_its_workspace_by_a_large_patch() {
    for_agents(&["codex"], |project, via| {
        let target = project.path("moved");
        let patch = format!(
            "*** Begin Patch\n*** Update File: file\n*** Move to: {}\n-one\nMEGABYTE*** End Patch",
            target.display()
        );
        let call = json!({"cmd": format!("apply_patch <<'EOF'\n{patch}\nEOF")});
        project.write("task", format!("@@tool exec_command {call}@@ @@say done@@"));
        project.run(&format!("run fixer --each task --via {via} --worktree --approve none --root r"));
        project.run("events r --tree").exits(0, &[": refused]"]);
        assert!(!target.exists());
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn codex_as_a_child_does_not_get_its_hosts_server() {
    for_agents(&["codex"], |project, via| {
        project.sh("mkdir codex; { cat ~/.codex/config.toml; subagents mcp --root r --print-config codex; } > codex/config.toml");
        let run = |agent: &str, script: &str| {
            let mut command = project.command(&format!("run {agent} --via {via} --root r --approve none --json"));
            only_child(Process::of(command.arg(script).env("CODEX_HOME", project.path("codex"))).finish())
        };
        assert!(!run("fixer", "@@tools -@@")["output"].as_str().unwrap().contains("read_output"));
        let lead = run("lead", r#"@@tool spawn_agent {"agent": "work", "task": "a"}@@ @@say done@@"#);
        assert!(lead["output"].as_str().unwrap().contains("fixer"), "its own roster is named: {lead}");
        assert!(project.log().is_empty());
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn the_exceptions_of_an_opencode_file_hold_on_other_agents() {
    for_agents(&["claude", "gemini"], |project, via| {
        write_agent(project, "fixer", "permission: {bash: {'*': deny, 'git *': allow}}");
        run(project, via, "--approve all", "@@sh touch made@@ @@sh git tag made@@ @@say done@@").exits(0, &[]);
        assert!(project.sh("git tag") == "made" && !project.path("made").exists());
    });
}
