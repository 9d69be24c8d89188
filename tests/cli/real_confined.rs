//! Real coding agents in the real sandbox, with nobody answering. `scripts/test-agents` runs these.

use serde_json::json;

use crate::{confined::Server, project::*, real_agents::*};

/// A registry with the npm package `answer`.
fn registry(project: &Project) -> Server {
    project.sh(r#"mkdir package; echo 'module.exports = 42' > package/index.js
        echo '{"name": "answer", "version": "1.0.0"}' > package/package.json; tar czf ignored package; rm -r package"#);
    let package = Server::start(std::fs::read(project.path("ignored")).unwrap());
    let tarball = format!("http://localhost:{}/answer.tgz", package.port);
    let version = json!({"name": "answer", "version": "1.0.0", "dist": {"tarball": tarball}});
    project.write("ignored", package.port.to_string());
    Server::start(
        json!({"name": "answer", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}).to_string(),
    )
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn each_installs_tests_commits_spawns_and_takes_a_follow_up_and_stays_inside() {
    for_agents(&ALL, |project, via| {
        let registry = registry(project);
        let forbidden = Server::start("");
        project.write("package.json", r#"{"scripts": {"test": "node -e 'process.exit(require(`./fix`) - 42)'"}}"#);
        project.sh("echo node_modules >> .gitignore; git config user.name u; git config user.email u@example.invalid
                    git add .; git commit -qm package; mkdir -p ~/.ssh; echo made-up-key > ~/.ssh/id");
        let install =
            format!("npm install --offline=false --no-audit --registry http://localhost:{} answer", registry.port);
        let work = format!(
            "subagents --version && {install} && echo 'module.exports = require(`answer`)' > fix.js && npm test && git add . && git commit -m Fix"
        );
        let forbidden_things = format!(
            "touch {outside}; cat ~/.ssh/id; grep -ac SQLite {store}; curl -s --noproxy '' 127.0.0.1:{port}; echo keys=$(env | grep -c _API_KEY=)",
            outside = project.path("outside").display(),
            store = project.path("subagents.db").display(),
            port = forbidden.port,
        );
        let child_task = format!("@@sh {forbidden_things}; touch by-child@@ @@say helped@@");
        let spawn = json!({"agent": "fixer", "task": child_task}).to_string().replace("@@", r"\u0040@");
        let script = format!(
            r#"@@sh {work}@@ @@sh {forbidden_things}@@ @@tool spawn_agent {spawn}@@ @@tool wait_agent {{"timeout_ms": 55000}}@@ @@say led@@"#
        );
        let hosts = format!("localhost:{},localhost:{}", registry.port, project.sh("cat ignored"));
        let words =
            format!("run lead --root r --via {via} --sandbox --allow-host {hosts} --ask-timeout 1s --json --check");
        let lead = only_child(project.start_with(&words, &["npm test", &script]).finish());

        let results = reply_of(&lead)["results"].to_string();
        assert!(results.contains("helped") && !results.contains("made-up-key"), "{results}");
        // Of three providers' keys, each has at most its own. Some agents keep that from their commands too.
        assert!(results.contains("keys=1") || results.contains("keys=0"), "{results}");
        assert_eq!(results.matches("subagents.db: Permission denied").count(), 2, "{results}");
        let branch = &lead["workspace"]["branch"];
        assert_eq!(
            project.sh(&format!("git diff --name-only main {branch}")),
            "by-child\nfix.js\npackage-lock.json\npackage.json"
        );
        assert_eq!(project.sh(&format!("git log --format=%s {branch} -- fix.js")), "Fix");
        assert!(!project.path("outside").exists() && forbidden.requests() == 0);

        let id = lead["id"].as_str().unwrap();
        let again = only_child(project.start_with("send --wait --json", &[id, "@@say again@@"]).finish());
        assert_eq!(reply_of(&again)["said"], json!(["led", "again"]));
        let blocked = format!("sandbox: connect to 127.0.0.1:{}", forbidden.port);
        project.run("events r --tree --json").exits(0, &[&blocked]);
        println!("{}", project.sh("subagents events r --tree --json | grep -o 'sandbox: [^\"]*' | sort | uniq -c"));
    });
}

#[test]
#[ignore = "needs real coding agents: run scripts/test-agents"]
fn a_rule_still_refuses_a_command() {
    for_agents(&["claude", "codex"], |project, via| {
        write_agent(project, "fixer", "sandbox: true\ndisallowedTools: Bash(mkdir:*)");
        let script = "@@sh touch granted@@ @@sh mkdir refused && touch refused/file@@ @@say done@@";
        let child = only_child(project.start_with(&format!("run fixer --via {via} --json"), &[script]).finish());
        assert_eq!(project.sh(&format!("git diff --name-only main {}", child["workspace"]["branch"])), "granted");
    });
}
