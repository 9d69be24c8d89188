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

use crate::project::*;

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
fn project() -> Project {
    let project = Project::new().with_repository();
    project.sh("git config user.name user; git config user.email user@example.invalid");
    project.sh("printf 'log*\\ntasks*\\n' >> .git/info/exclude");
    write_fixer(&project, "check_attempts = 3");
    project
}

fn write_fixer(project: &Project, keys: &str) {
    let log = json!(project.path("log"));
    let keys = format!("on_crash = 'resume'\nenv = {{ LOG = {log} }}\ncheck = '''{CHECK}'''\n{keys}");
    project.write(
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

fn start(project: &Project, tasks: &[Value], flags: &str) -> Process {
    project.write("tasks.json", json!(tasks).to_string());
    project.start(format!("run fixer --tasks tasks.json --root r {flags}").trim())
}

fn run(project: &Project, tasks: &[Value], flags: &str) -> Ran {
    start(project, tasks, flags).finish()
}

fn rows(project: &Project) -> Vec<Value> {
    project.json("status r")["tasks"].as_array().unwrap().clone()
}

#[track_caller]
fn row(project: &Project, name: &str) -> Value {
    rows(project).into_iter().find(|row| row["name"] == name).unwrap_or_else(|| panic!("there is no task {name}"))
}

/// Each task's name and state, as in `a:ready b:red`.
fn states(project: &Project) -> String {
    let state = |row: &Value| format!("{}:{}", row["name"].as_str().unwrap(), row["state"].as_str().unwrap());
    rows(project).iter().map(state).collect::<Vec<_>>().join(" ")
}

/// The titles of the commits on `main` after its first, oldest first.
fn titles(project: &Project) -> Vec<String> {
    project.sh("git log --reverse --format=%s main").lines().skip(1).map(String::from).collect()
}

fn checks_run(project: &Project) -> usize {
    std::fs::read_to_string(project.path("log.checks")).unwrap_or_default().lines().count()
}

/// A line of shell that tells the test that it has been reached, and goes on once the file `go` exists.
fn wait_for_go(project: &Project) -> String {
    format!("echo in >> $LOG; until [ -e {} ]; do sleep 0.05; done", project.path("go").display())
}

#[track_caller]
fn assert_nothing_is_left(project: &Project) {
    assert_eq!(project.sh("git for-each-ref --format='%(refname)' | grep subagents || true"), "");
    assert_eq!(project.sh("ls -A -I .trees $SUBAGENTS_WORKSPACES; git status --porcelain"), "");
}
