//! From a list of tasks to merged commits, with real git.

mod checks;
mod hosts;
mod in_rust;
mod lists;
mod merging;
mod random;
mod second_thoughts;
mod tasks;

use serde_json::{Value, json};

use crate::sandbox::*;

/// Runs the lines of its task that start with `$ `. When it is sent back, it merges `main`, keeps both sides of each conflict,
/// and runs the lines that started with `! `.
const FIXER: &str = r#"input=$(cat)
case $input in
    *"conflicts with what is now on"* | *"fails the check once"* | *"pre-commit hook refuses"*)
        echo "back $(cat .git/title)" >> $LOG
        git merge -q --no-edit $(echo "$input" | sed -n 's/.*Run .git merge \([a-z0-9]*\).*/\1/p') || { sed -i '/^[<=>]\{7\}/d' $(git diff --name-only --diff-filter=U); git commit -qanm resolved; }
        sh .git/mend ;;
    *"failed its check"*) sh .git/mend ;;
    *)
        [ -e .git/title ] || echo "$input" | head -1 > .git/title
        echo "$input" | sed -n 's/^ *! //p' > .git/mend
        echo "$input" | sed -n 's/^ *\$ //p' | sh -e ;;
esac"#;

/// Fails if any file is named `bad…`, or if both `oil` and `water` are there.
const CHECK: &str =
    r#"echo check $(git rev-parse HEAD) >> $LOG.checks; ! ls bad* 2>/dev/null && ! ls oil water >/dev/null 2>&1"#;

/// A repository with the agent `fixer`, which has the check and three attempts.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new().with_repository();
    sandbox.sh("git config user.name user; git config user.email user@example.invalid");
    sandbox.sh("printf 'log*\\ntasks*\\n' >> .git/info/exclude");
    write_fixer(&sandbox, "check_attempts = 3");
    sandbox
}

fn write_fixer(sandbox: &Sandbox, keys: &str) {
    let log = json!(sandbox.path("log"));
    let keys = format!("on_crash = 'resume'\nenv = {{ LOG = {log} }}\ncheck = '''{CHECK}'''\n{keys}");
    sandbox.write(
        "agents/fixer.toml",
        format!("description = 'Does a task'\ncommand = ['sh', '-c', '''{FIXER}''']\n{keys}"),
    );
}

/// A task whose name is its title.
fn task(name: &str, script: &str) -> Value {
    json!({"name": name, "title": name, "body": format!("$ {script}")})
}

fn after(mut task: Value, names: &[&str]) -> Value {
    task["after"] = json!(names);
    task
}

fn mending(mut task: Value, script: &str) -> Value {
    task["body"] = format!("{}\n! {script}", task["body"].as_str().unwrap()).into();
    task
}

fn start(sandbox: &Sandbox, tasks: &[Value], flags: &str) -> Process {
    sandbox.write("tasks.json", json!(tasks).to_string());
    sandbox.start(format!("run fixer --tasks tasks.json --root r {flags}").trim())
}

fn run(sandbox: &Sandbox, tasks: &[Value], flags: &str) -> Ran {
    start(sandbox, tasks, flags).finish()
}

fn rows(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.json("status r")["tasks"].as_array().unwrap().clone()
}

#[track_caller]
fn row(sandbox: &Sandbox, name: &str) -> Value {
    rows(sandbox).into_iter().find(|row| row["name"] == name).unwrap_or_else(|| panic!("there is no task {name}"))
}

/// Each task's name and state, as in `a:ready b:red`.
fn states(sandbox: &Sandbox) -> String {
    let state = |row: &Value| format!("{}:{}", row["name"].as_str().unwrap(), row["state"].as_str().unwrap());
    rows(sandbox).iter().map(state).collect::<Vec<_>>().join(" ")
}

/// The titles of the commits on `main` after its first, oldest first.
fn titles(sandbox: &Sandbox) -> Vec<String> {
    sandbox.sh("git log --reverse --format=%s main").lines().skip(1).map(String::from).collect()
}

fn checks_run(sandbox: &Sandbox) -> usize {
    std::fs::read_to_string(sandbox.path("log.checks")).unwrap_or_default().lines().count()
}

/// A line of shell that tells the test that it has been reached, and goes on once the file `go` exists.
fn wait_for_go(sandbox: &Sandbox) -> String {
    format!("echo in >> $LOG; until [ -e {} ]; do sleep 0.05; done", sandbox.path("go").display())
}

#[track_caller]
fn assert_nothing_is_left(sandbox: &Sandbox) {
    assert_eq!(sandbox.sh("git for-each-ref --format='%(refname)' | grep subagents || true"), "");
    assert_eq!(sandbox.sh("ls -A $SUBAGENTS_WORKSPACES; git status --porcelain"), "");
}
