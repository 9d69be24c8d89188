//! Printing how tasks stand, and what a merge has come to.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    time::Duration,
};

use console::{Color, style};
use serde_json::json;
use subagents::{
    AgentId, Child, Outcome, Status,
    backlog::{self, LeftOut, MergeOutcome, TaskState, TaskStatus},
    observe::Observer,
};

use super::{
    describe, hints,
    outcome::{Outputs, Printout},
    output,
    text::{self, brief, safe},
};
use crate::{Exit, Failure, args::Options};

const NAME_WIDTH: usize = 48;
const TITLE_WIDTH: usize = 72;
const REASON_WIDTH: usize = 400;
/// A reason shows this many of its last lines. A check's summary is at the end of its output.
const REASON_LINES: usize = 3;

/// The end of a command that has run a root's tasks.
pub struct TasksPrintout<'a> {
    pub observer: &'a Observer,
    pub root: AgentId,
    pub root_name: &'a str,
    /// It has the children whose tasks are to be shown.
    pub outcome: &'a Outcome,
    /// What the merge queue has left out, if the queue has run to its end.
    pub left_out: Option<Vec<LeftOut>>,
    pub was_stopped: bool,
}

impl TasksPrintout<'_> {
    /// The exit says whether each task has an attempt that is ready or merged, and none was left out.
    pub async fn print(self, options: &Options) -> Result<Exit, Failure> {
        let Self { observer, root, root_name, outcome, left_out, was_stopped } = self;
        let ids: HashSet<AgentId> = outcome.children().iter().map(Child::id).collect();
        let mut tasks = backlog::status(observer, root).await?;
        // The merge queue takes the tasks of earlier runs too.
        tasks.retain(|task| ids.contains(&task.id) || (left_out.is_some() && !is_set_aside(task)));
        let is_done = |task: &&TaskStatus| matches!(task.state, TaskState::Ready | TaskState::Merged);
        let done: HashSet<&str> = tasks.iter().filter(is_done).map(|task| task.task.as_str()).collect();
        let is_all_done = tasks.iter().all(|task| done.contains(task.task.as_str()) || !ids.contains(&task.id));
        let exit = Exit::success_if(is_all_done && !was_stopped && left_out.as_ref().is_none_or(Vec::is_empty));

        if options.json {
            let mut fields = vec![("tasks", json!(tasks))];
            fields.extend(left_out.map(|left_out| ("left_out", json!(left_out))));
            let outputs = Outputs::InJournal { observer, root };
            Printout { outcome, outputs, root_name, advice: None }.print_with(options, &fields).await?;
            return Ok(exit);
        }
        let mut lines = table(&tasks);
        let has_no_reason_yet = |left: &&LeftOut| tasks.iter().any(|task| task.id == left.id && task.error.is_none());
        lines.extend(left_out_lines(left_out.iter().flatten().filter(has_no_reason_yet)));
        lines.push(format!("\n{}. Root: {}", tally(&tasks), safe(root_name)));
        lines.extend(advice(&tasks, root_name, was_stopped));
        match output::lines(lines) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(exit),
        }
    }
}

pub fn no_tasks(root_name: &str) -> Failure {
    format!("the root {root_name:?} has no child with a workspace, and so no task; `tree` shows its children").into()
}

/// The rows, and under them why each task that is red or has failed is so.
pub fn table(tasks: &[TaskStatus]) -> Vec<String> {
    let heading = ["TASK", "STATE", "CHECK", "LINES", "MERGES", "REFUSED", "TIME", "COST"];
    let mut lines = text::table(heading, tasks.iter().map(row));
    let errors = tasks.iter().filter_map(|task| Some((brief(&task.name, NAME_WIDTH), task.error.as_deref()?)));
    let reasons = reasons_once_each(errors);
    if !reasons.is_empty() {
        lines.push(String::new());
    }
    lines.extend(reasons);
    lines
}

fn row(task: &TaskStatus) -> [String; 8] {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".into());
    let check = task.check.as_ref().map(|check| {
        let word = if check.passed { "passed" } else { "failed" };
        if check.attempts == 1 { word.into() } else { format!("{word} (try {})", check.attempts) }
    });
    [
        brief(&task.name, NAME_WIDTH),
        state_cell(task),
        or_dash(check),
        or_dash((task.files_changed > 0).then(|| format!("+{} -{}", task.lines_added, task.lines_removed))),
        or_dash(merges_cell(task)),
        or_dash((task.refused > 0).then(|| task.refused.to_string())),
        or_dash((task.time_ms > 0).then(|| describe::time(Duration::from_millis(task.time_ms)))),
        or_dash((task.usage.calls() > 0).then(|| describe::cost(task.usage))),
    ]
}

fn merges_cell(task: &TaskStatus) -> Option<String> {
    if task.state == TaskState::Merged {
        return Some(format!("in {}", brief(task.target.as_deref()?, NAME_WIDTH)));
    }
    Some(if task.merges_cleanly? { "cleanly" } else { "conflict" }.into())
}

pub fn is_set_aside(task: &TaskStatus) -> bool {
    task.status == Status::Closed && task.state != TaskState::Merged
}

fn state_cell(task: &TaskStatus) -> String {
    let colour = match task.state {
        TaskState::Merged => Color::Magenta,
        TaskState::Ready => Color::Green,
        TaskState::Red | TaskState::Failed => Color::Red,
        TaskState::Asking | TaskState::Empty => Color::Yellow,
        _ => Color::Cyan,
    };
    let words = match task.reason {
        Some(reason) if task.state == TaskState::Waiting => format!("{} ({reason})", task.state),
        _ if is_set_aside(task) => format!("{} (closed)", task.state),
        _ => task.state.to_string(),
    };
    style(words).fg(colour).to_string()
}

/// The start of the reason, which says what happened, and its last lines.
fn reason_lines(subject: &str, reason: &str) -> Vec<String> {
    let mut written: Vec<&str> = reason.lines().filter(|line| !line.trim().is_empty()).collect();
    let mut first = written.first().copied().unwrap_or_default();
    if written.len() > REASON_LINES + 1 {
        // The rest of that line is from the middle of some output.
        first = first.split_once(": ").map_or(first, |(what_happened, _)| what_happened);
        written.drain(1..written.len() - REASON_LINES);
    }
    let mut lines = vec![format!("{subject}: {}", brief(first, REASON_WIDTH))];
    lines.extend(written.iter().skip(1).map(|line| format!("    {}", brief(line, REASON_WIDTH))));
    lines
}

fn left_out_lines<'a>(tasks: impl Iterator<Item = &'a LeftOut>) -> Vec<String> {
    reasons_once_each(tasks.map(|task| (format!("{} is left out", brief(&task.name, NAME_WIDTH)), task.why.as_str())))
}

/// A long reason that several subjects in a row share is given for the first alone.
fn reasons_once_each<'a>(reasons: impl Iterator<Item = (String, &'a str)>) -> Vec<String> {
    let mut lines = Vec::new();
    let mut last_reason = "";
    for (subject, reason) in reasons {
        let is_repeat = reason == last_reason && reason.len() > TITLE_WIDTH;
        lines.extend(reason_lines(&subject, if is_repeat { "the same" } else { reason }));
        last_reason = reason;
    }
    lines
}

pub fn tally(tasks: &[TaskStatus]) -> String {
    let mut counts: BTreeMap<TaskState, usize> = BTreeMap::new();
    for task in tasks.iter().filter(|task| !is_set_aside(task)) {
        *counts.entry(task.state).or_default() += 1;
    }
    let mut parts: Vec<String> = counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
    match tasks.iter().filter(|task| is_set_aside(task)).count() {
        0 => {}
        closed => parts.push(format!("{closed} closed")),
    }
    if parts.is_empty() { "No task".into() } else { parts.join(", ") }
}

/// The commands that help. `is_abandoned` says that work is owed, and no process runs it.
pub fn advice(tasks: &[TaskStatus], root_name: &str, is_abandoned: bool) -> Vec<String> {
    let has = |states: &[TaskState]| tasks.iter().any(|task| states.contains(&task.state) && !is_set_aside(task));
    let program = hints::program();
    let root = text::shell_word(root_name);
    let mut lines = Vec::new();
    if is_abandoned {
        lines.push(format!("No process runs this root. To carry on: {program} resume {root}"));
    } else if has(&[TaskState::Asking]) {
        lines.push(format!("To see what is asked: {program} asks {root}"));
    }
    if has(&[TaskState::Red, TaskState::Failed]) {
        lines.push(format!("To carry on what did not complete: {program} retry {root}"));
    }
    if has(&[TaskState::Ready]) {
        lines.push(format!("To read a change: {program} diff {root}/TASK"));
        lines.push(format!("To merge what is ready: {program} merge {root}"));
    }
    lines
}

pub fn print_merge(options: &Options, outcome: &MergeOutcome) -> io::Result<()> {
    if options.json {
        return output::json(outcome);
    }
    let mut lines = Vec::new();
    if !outcome.merged.is_empty() {
        let row = |task: &TaskStatus| {
            let commit = format!("{:.8}", task.commit.as_deref().unwrap_or_default());
            [brief(&task.name, NAME_WIDTH), safe(&commit), brief(&task.title, TITLE_WIDTH)]
        };
        lines = text::table(["TASK", "COMMIT", "TITLE"], outcome.merged.iter().map(row));
        lines.push(String::new());
    }
    lines.extend(left_out_lines(outcome.left_out.iter()));
    match outcome.left_out.len() {
        0 => lines.push(format!("{} merged.", outcome.merged.len())),
        left_out => lines.push(format!("\n{} merged, {left_out} left out.", outcome.merged.len())),
    }
    output::lines(lines)
}
