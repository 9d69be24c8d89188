//! A run that cannot be confined does not run.

use super::*;

#[test]
fn a_missing_sandbox_refuses_the_run_and_says_what_to_install() {
    let night = Night::new();
    night.project.sh("mkdir bin; for name in git sh; do ln -s $(command -v $name) bin; done");
    let run = |words: &str| Process::of(night.project.command(words).env("PATH", night.project.path("bin"))).finish();
    run("run work a --sandbox").exits(2, &["npm install -g @anthropic-ai/sandbox-runtime"]);
    night.project.shell_agent("shell", "sandbox = true");
    run("run lead a").exits(2, &["`srt`, which is not installed"]);
    assert!(night.project.log().is_empty() && !night.project.path("subagents.db").exists());
}

#[test]
fn a_bad_policy_is_named() {
    let night = Night::new();
    night
        .run("run work a --sandbox --allow-host https://pypi.org/simple", &[])
        .exits(2, &["\"https://pypi.org/simple\" is an address"]);
    night.run("run work a --allow-host pypi.org", &[]).exits(2, &["add --sandbox"]);
    for (policy, cause) in [
        ("{ hosts = ['localhost'] }", "\"localhost\" would open every server"),
        ("{ write = ['cache'] }", "\"cache\" must start with"),
        ("{ host = ['a.org'] }", "\"host\" is not one of hosts, read and write"),
        ("'strict'", "expected true, false, or a table"),
    ] {
        night.project.shell_agent("shell", &format!("sandbox = {policy}"));
        night.run("run shell true", &[]).exits(2, &["shell.toml", cause]);
    }
}

#[test]
fn a_key_that_was_meant_to_confine_and_would_not_refuses_its_file() {
    let night = Night::new();
    for keys in ["sanbox = true", "sandboxed = true", "[env]\nA = 'b'\nsandbox = true"] {
        night.project.shell_agent("shell", keys);
        night.run("run shell true", &[]).exits(2, &["would run unconfined"]);
    }
    night.project.write("agents/folded.md", "---\ndescription: Fixes bugs\n sandbox: true\n---\nFix it.");
    night.run("run folded x", &[]).exits(2, &["would run unconfined"]);

    night.project.shell_agent("shell", "");
    night.run("run shell false --root r", &[]).exits(1, &[]);
    night.project.shell_agent("shell", "Sandbox = 'True'");
    night.run("retry r", &[]).exits(1, &["its earlier agents go on without"]);
    night.run("agents", &[]).exits(1, &["(confined)"]);
}

#[test]
fn agents_that_were_spawned_unconfined_are_not_run_under_the_flag() {
    let night = Night::new();
    night.run("run work fail --root r", &[]).exits(1, &[]);
    for words in ["retry r", "run work b --root r", "merge r", "mcp --root r"] {
        night.run(&format!("{words} --sandbox"), &[]).exits(2, &["was started without --sandbox"]);
    }
    assert_eq!(night.project.log(), ["fail"]);
}

#[test]
#[ignore = "needs the sandbox: run scripts/test-sandbox"]
fn a_sandbox_that_cannot_start_says_what_to_change_and_starts_nothing() {
    let night = Night::new();
    night.project.shell_agent("shell", "sandbox = { write = ['/no/such/folder'] }");
    night.run("run shell true", &[]).exits(2, &["\"/no/such/folder\" does not exist"]);

    night
        .project
        .sh("mkdir bin; for name in git sh which node srt bash socat rg; do ln -s $(command -v $name) bin; done");
    let run =
        || Process::of(night.project.command("run work a --sandbox").env("PATH", night.project.path("bin"))).finish();
    run().exits(2, &["available: bubblewrap (bwrap) not installed", "the system's packages bubblewrap"]);
    night.project.write("bin/bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
    night.project.sh("chmod +x bin/bwrap");
    run().exits(2, &["AppArmor"]);
    assert!(night.project.log().is_empty());
}
