//! A night's work on a real project, with the real Claude Code and Codex on a scripted model.
//!
//! `scripts/test-agents real_backlog::` fetches the project, and runs these with loopback alone.

use serde_json::{Value, json};

use crate::{
    project::*,
    real_agents::{as_host, write_agent},
};

const SETUP: &str = "uv venv -q && uv pip install -q --no-index pytest freezegun pytest-benchmark pytest-codspeed";
const CHECK: &str = "uv run --no-project --env-file .env pytest -q --ignore tests/test_benchmarks.py";
const KEEP_BOTH_SIDES: &str =
    r"git merge main; sed -i '/^[<=>]\{7\}/d' src/humanize/lists.py && git commit -qam 'Merge main'";

struct RealTask {
    name: &'static str,
    after: Option<&'static str>,
    script: String,
}

/// The project imports only with the `.env` and a generated file, neither of which git tracks.
fn humanize() -> Project {
    assert!(std::fs::read_to_string("/proc/net/route").unwrap().lines().count() <= 1, "there is a route out");
    let mut project = Project::new();
    project.inherits_variables = true;
    project.store = String::new();
    project.sh("rm agents/*; cp -r $SUBAGENTS_TEST_PROJECT/. .; mkdir backlog");
    project.write(".env", "PYTHONPATH=src\n");
    project.write(".worktreeinclude", ".env\n_version.py\n");
    write_agent(&project, "fixer", "permissions: {allow: [Bash]}");
    project.sh("git init -q -b main; git config user.name user; git config user.email user@example.invalid");
    project.sh("printf 'backlog\\nlimit\\n.mcp.json\\n' >> .git/info/exclude; git add -A; git commit -qm first");
    project
}

fn tasks(project: &Project) -> Vec<RealTask> {
    let add = |module: &str, function: &str, value: &str| {
        format!(
            "@@sh printf '\\n\\ndef {function}():\\n    return {value}\\n' >> src/humanize/{module}.py; \
             printf 'from humanize.{module} import {function}\\n\\n\\ndef test_it():\\n    assert {function}()\\n' \
             > tests/test_{function}.py@@"
        )
    };
    let in_lists = |function: &str, value: &str| {
        format!("{} @@when conflicts with what is now on :: {KEEP_BOTH_SIDES}@@", add("lists", function, value))
    };
    let breaks_tests = "@@sh sed -i 's/ and {item_list/ \\& {item_list/' src/humanize/lists.py; echo Lists > docs/joining.md@@ \
        @@when failed its check :: git checkout main -- src@@";
    let limited = format!("@@limit {}@@ {}", project.path("limit").display(), add("i18n", "has_locales", "6"));
    let task =
        |name, after, script: String| RealTask { name, after, script: format!("Do {name}\n\n{script} @@say done@@") };
    vec![
        task("01-dozen", None, add("number", "dozen", "12")),
        task("02-comma", None, in_lists("comma", "1")),
        task("03-semicolon", None, in_lists("semicolon", "2")),
        task("04-joining", None, breaks_tests.into()),
        task("05-block", None, add("filesize", "block", "512")),
        task("06-locales", None, limited),
        task("07-dash", None, in_lists("dash", "3")),
        task("08-gross", Some("01-dozen"), add("number", "gross", "dozen() * dozen()")),
        task("09-page", Some("05-block"), add("filesize", "page", "block() * 8")),
        task("10-fortnight", None, add("time", "fortnight", "14")),
    ]
}

/// The usage limit lasts until an agent has met it.
fn with_a_limit<T>(project: &Project, work: impl FnOnce() -> T + Send) -> T
where
    T: Send,
{
    project.write("limit", "");
    std::thread::scope(|scope| {
        let working = scope.spawn(work);
        while std::fs::read(project.path("limit")).unwrap().is_empty() {
            assert!(!working.is_finished(), "no agent met the limit");
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        std::fs::remove_file(project.path("limit")).unwrap();
        working.join().unwrap()
    })
}

fn assert_all_ten_are_in(project: &Project) {
    let expected: Vec<String> = tasks(project).iter().map(|task| format!("Do {}", task.name)).collect();
    assert_eq!(project.sh("git log --format=%s main | grep Do | sort"), expected.join("\n"));
    let tests = project.sh(&format!("{SETUP} && {CHECK} && {CHECK} -k 'test_it and not intword' | tail -1"));
    assert!(tests.lines().last().unwrap().starts_with("9 passed"), "{tests}");
    let rows = project.json("status night")["tasks"].clone();
    assert!(rows.as_array().unwrap().iter().all(|row| row["state"] == "merged"), "{rows}");
    assert_eq!(rows[3]["check"]["attempts"], 2, "{rows}");
    assert!(project.run("events night --tree").out.contains("for the limit of"));
    project.expect_no_process();
    assert_eq!(
        project.sh("git status --porcelain; git branch --list 'subagents*'; ls -A -I .trees $SUBAGENTS_WORKSPACES"),
        ""
    );
}

#[test]
#[ignore = "needs real coding agents and a project: run scripts/test-agents real_backlog::"]
fn three_commands_bring_ten_tasks_to_main() {
    let project = humanize();
    for RealTask { name, after, script } in tasks(&project) {
        let front_matter = after.map(|after| format!("---\nafter: {after}\n---\n")).unwrap_or_default();
        project.write(&format!("backlog/{name}.md"), front_matter + &script);
    }
    let words = "run fixer --tasks backlog --via claude,codex --root night --sandbox";
    let ran = with_a_limit(&project, || project.start_with(words, &["--setup", SETUP, "--check", CHECK]).finish());
    ran.exits(0, &["10 ready"]);
    let vendors: Vec<Value> =
        project.json("status night")["tasks"].as_array().unwrap().iter().map(|row| row["via"].clone()).collect();
    assert_eq!(vendors, ["claude", "codex"].repeat(5));
    println!("{}", project.run("status night").out);
    let merged = project.run("merge night");
    println!("{}", merged.out);
    merged.exits(0, &["10 merged."]);
    assert_all_ten_are_in(&project);
}

#[test]
#[ignore = "needs real coding agents and a project: run scripts/test-agents real_backlog::"]
fn claude_code_as_the_host_brings_them_there_too() {
    let project = humanize();
    write_agent(&project, "other", "permissions: {allow: [Bash]}\nacp: codex");
    project.sh("git add -A; git commit -qm agent");
    let words = "mcp --root night --print-config claude --via claude --worktree";
    project.write(".mcp.json", project.start_with(words, &["--setup", SETUP, "--check", CHECK]).finish().out);

    let mut script = String::new();
    for (number, RealTask { name, after, script: task }) in tasks(&project).into_iter().enumerate() {
        let agent = ["fixer", "other"][number % 2];
        let arguments = json!({"agent": agent, "name": name, "task": task, "after": Vec::from_iter(after)});
        script += &format!("@@tool spawn_agent {}@@", arguments.to_string().replace("@@", r"\u0040@"));
    }
    script += r#"@@tool wait_agent {"timeout_ms": 600000}@@ @@tool read_diff {"id": "08-gross"}@@"#;
    script += r#"@@tool merge_agents {"timeout_ms": 600000}@@"#;
    let results = with_a_limit(&project, || as_host(&project, "claude", &script));
    assert!(results[11].contains("+def gross") && !results[11].contains("+def dozen"), "{results:?}");
    assert!(results[12].contains(r#""counts":{"merged":10,"left_out":0}"#), "{results:?}");
    assert_all_ten_are_in(&project);
}
