//! What becomes of a coding agent's requests, with the scripted agent.

use serde_json::json;

use crate::{
    coding_agents::{add, project, run},
    project::*,
};

#[test]
fn the_first_rule_that_fits_decides() {
    let rules =
        "permissions = { allow = ['Bash(touch allowed:*)', 'Bash(touch denied)'], deny = ['Bash(touch denied:*)'] }";
    let cases = [
        ("tools = ['Read']", "all", "sh touch made", false),
        ("tools = ['Bash(touch:*)']", "all", "sh touch made", true),
        ("tools = ['Bash(ls:*)']", "all", "sh ls; touch made", false),
        ("disallowedTools = ['Edit']", "all", "write made", false),
        (rules, "all", "sh true && touch denied made", false),
        (rules, "none", "sh touch allowed made", true),
        (rules, "none", "sh touch allowed; touch made", false),
        (rules, "none", "sh touch allowed $(touch made)", false),
        (rules, "none", "sh touch allowedx made", false),
        (rules, "all", "sh touch made", true),
        ("", "none", "write made", true),
        ("", "none", "write ../made", false),
        ("", "none", "write .claude/../.git", false),
        ("permissions = { allow = ['Bash'] }", "none", "sh mkdir .Claude ;; write .Claude/made", false),
        ("permissions = { allow = ['Bash'] }", "none", "sh ln -s .. up ;; write up/made", false),
        ("permissions = { allow = ['Bash'] }", "none", "sh ln -s ../made link ;; write link", false),
    ];
    for (keys, flag, script, is_allowed) in cases {
        let project = project(keys);
        let ran = run(&project, &format!("--worktree --approve {flag}"), script);
        assert_eq!(
            !project.sh("find . $SUBAGENTS_WORKSPACES -name made").is_empty(),
            is_allowed,
            "{keys} {flag} {script}"
        );
        ran.exits(i32::from(!is_allowed), if is_allowed { &[] } else { &["stopped when it was refused"] });
    }
    // Without a worktree, the folder is the user's.
    run(&project(""), "--approve none", "write made").exits(1, &["refused"]);
}

#[test]
fn a_denied_pattern_is_refused_and_a_pipeline_of_allowed_commands_is_granted() {
    let project = project(
        "permissions = { allow = ['Bash(cargo test:*)', 'Bash(tail:*)'], deny = ['Edit(**/migrations/**)', 'Bash(*--force*)'] }",
    );
    let command = |line: &str| json!({"kind": "execute", "rawInput": {"command": line}});
    let edit = |path: &str| json!({"kind": "edit", "name": "Write", "rawInput": {"file_path": path}});
    for (flag, call, is_granted) in [
        ("none", command("cargo test 2>&1 | tail -20"), true),
        ("none", command("cargo test | tail > out"), false),
        ("all", command("git push --force origin"), false),
        ("all", command("git push origin"), true),
        ("all", command("rm -r db/migrations/1.sql"), false),
        ("all", edit("db/migrations/1.sql"), false),
        ("all", edit("db/schema.sql"), true),
        ("all", json!({"kind": "edit", "title": "Edit something"}), false),
    ] {
        let ran = run(&project, &format!("--approve {flag}"), &format!("call {call}"));
        assert_eq!(ran.out.contains(r#""output":"granted""#), is_granted, "{call}: {ran:?}");
    }
}

#[test]
fn a_refused_call_is_shown_as_refused() {
    let project = project("");
    run(&project, "--root r --approve none", "sh touch made ;; say went on").exits(0, &[]);
    let events = project.run("events r --tree");
    events.exits(0, &["[touch made: refused]"]);
    assert!(!events.out.contains("failed"), "{events:?}");
}

#[test]
fn an_edit_whose_paths_are_unknown_is_granted_by_no_rule() {
    let project = project("");
    add(&project, "coder", "codex", "permissions = { allow = ['Edit'] }");
    let mut call = json!({"kind": "edit", "title": "Edit files", "locations": [{"path": "file"}]});
    run(&project, "--worktree --approve none", &format!("call {call} ;; say went on"))
        .exits(0, &[r#""output":"went on""#]);
    call["content"] = json!([{"type": "diff", "path": "moved", "newText": ""}]);
    run(&project, "--worktree --approve none", &format!("call {call}")).exits(0, &["granted"]);
}

#[test]
fn what_cannot_be_enforced_or_offered_is_said_before_the_run() {
    let project = Project::new();
    let keys = "max_steps: 3\ntools: Read, Bash, Grep, todos\npermissions: {deny: ['Read(.env)']}";
    project.write("agents/fixer.md", format!("---\ndescription: Fixes\n{keys}\n---\n"));
    project.write("mcp.json", r#"{"mcpServers": {}}"#);
    let warnings = |via: &str| {
        let mut command = project.command(&format!("run fixer x --via {via} --mcp-config mcp.json --budget-usd 1"));
        Process::of(command.env("PATH", "/nowhere").env("SUBAGENTS_PRICES", "codex=1/1,gemini=1/1")).finish().err
    };
    for via in ["claude", "codex", "gemini", "opencode"] {
        let said = warnings(via);
        assert!(said.contains("--mcp-config is for model agents") && said.contains("runs without todos"), "{said}");
        for gap in ["Read(.env)", "`max_steps` does not bind", "runs to its end"] {
            assert_eq!(said.contains(gap), via != "claude", "{gap} in {said}");
        }
    }
    project.run("run fixer x --via codex --budget-usd 1").exits(2, &["--price codex="]);
}

#[test]
fn a_rule_that_cannot_be_understood_refuses_its_file() {
    let project = Project::new();
    for rule in
        ["Bash()", "Edit(src/[a)", "Read(!x)", "Edit(../x)", "WebFetch(a.org)", "mcp__a__b(c)", "Bash(a:*, b:*)"]
    {
        project.write("agents/a.toml", format!("description = 'Fixes'\npermissions = {{ deny = ['{rule}'] }}"));
        project.run("agents").exits(1, &["a.toml:2", "cannot be understood"]);
    }
}
