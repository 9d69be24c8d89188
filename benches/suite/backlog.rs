//! The merge queue and `status`, from the real binary.

use std::{fs, path::Path, process::Command, time::Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Fallible,
    rig::{median, scratch, sh},
};

/// It counts its runs, and fails if both `oil` and `water` are there.
const CHECK: &str = "echo >> $CHECKS; ! ls oil water";

struct Project(TempDir);

impl Project {
    /// Each task adds a file of its name.
    fn with_ready_tasks(names: impl Iterator<Item = String>) -> Fallible<Self> {
        let project = Self(scratch()?.0);
        let top = project.0.path().join("repository");
        fs::create_dir_all(top.join("agents"))?;
        fs::write(top.join("agents/sh.toml"), "description = 'Runs its input'\ncommand = ['sh']")?;
        sh(&top, "git init -q; git config user.name bench; git config user.email bench@example.invalid")?;
        sh(&top, "git add -A; git commit -qm first")?;
        let tasks: Value = names.map(|name| json!({"name": name, "title": format!("echo new > {name}")})).collect();
        fs::write(project.0.path().join("tasks.json"), tasks.to_string())?;
        project.run(&["run", "sh", "--tasks", "../tasks.json", "--root", "r", "--check", CHECK])?;
        Ok(project)
    }

    fn commit(&self, file: &str) -> Fallible<()> {
        sh(&self.0.path().join("repository"), &format!("touch {file}; git add -A; git commit -qm {file}"))
    }

    fn run(&self, words: &[&str]) -> Fallible<Value> {
        let path = |name: &str| Path::join(self.0.path(), name);
        let mut command = Command::new(env!("CARGO_BIN_EXE_subagents"));
        command.args(words).arg("--json").current_dir(path("repository"));
        command.env("CHECKS", path("checks")).env("SUBAGENTS_WORKSPACES", path("workspaces"));
        Ok(serde_json::from_slice(&command.output()?.stdout)?)
    }

    fn checks(&self) -> Fallible<usize> {
        Ok(fs::read(self.0.path().join("checks"))?.len())
    }
}

/// Twenty tasks, of which the one at `bad_place` fails the check on the target. With 20, none does.
pub fn merging(bad_place: usize) -> Fallible<Value> {
    let project =
        Project::with_ready_tasks((0..20).map(|n| if n == bad_place { "oil".into() } else { format!("t{n}") }))?;
    project.commit("water")?;
    let before = project.checks()?;
    let started = Instant::now();
    let outcome = project.run(&["merge", "r"])?;
    let seconds = started.elapsed().as_secs_f64();
    let expected = if bad_place < 20 { 19 } else { 20 };
    if outcome["merged"].as_array().map(Vec::len) != Some(expected) {
        return Err(outcome.to_string().into());
    }
    Ok(json!({"checks": project.checks()? - before, "seconds": seconds}))
}

/// The target has moved, so that each task's merge must really be tried.
pub fn status(tasks: usize) -> Fallible<Value> {
    let project = Project::with_ready_tasks((0..tasks).map(|n| format!("t{n}")))?;
    project.commit("later")?;
    let mut seconds = Vec::new();
    for _ in 0..5 {
        let started = Instant::now();
        let status = project.run(&["status", "r"])?;
        seconds.push(started.elapsed().as_secs_f64());
        if status["tasks"][tasks - 1]["merges_cleanly"] != true {
            return Err(status.to_string().into());
        }
    }
    Ok(json!({"seconds": median(seconds)}))
}
