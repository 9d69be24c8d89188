//! Merging the tasks that a person has seen.

use serde::Deserialize;
use subagents::{
    AgentId,
    backlog::{self, TaskState},
};

use crate::{
    Failure,
    commands::ui::{
        app::App,
        background::{Purpose, Underway},
        parts::buttons::as_shown,
    },
};

/// The part of what `merge --json` prints that the rows may not tell.
#[derive(Deserialize)]
struct Outcome {
    left_out: Vec<LeftOut>,
}

#[derive(Deserialize)]
struct LeftOut {
    name: String,
    why: String,
}

/// Returns once the merge is under way, since its checks can take long. `shown` names the tasks as the page had them.
pub async fn start(app: &App, root: AgentId, shown: &str) -> Result<String, Failure> {
    let tasks = backlog::status(&app.observer, root).await?;
    let commands = app.commands.of(&app.observer.root_of(root).await?);
    let mut ids = Vec::new();
    for wanted in shown.split(' ') {
        let task = tasks.iter().find(|task| task.state == TaskState::Ready && as_shown(task) == wanted);
        let task =
            task.ok_or("a task has changed since it was shown to you, so nothing is merged; look at it again")?;
        if commands.is_merging(task.id) {
            return Err(format!("{} is being merged already", task.name).into());
        }
        ids.push(task.id);
    }
    tokio::spawn(merge(app.commands.begin(root, Purpose::Merge(ids.clone())), root, ids));
    Ok("The merge has begun.".into())
}

async fn merge(command: Underway, root: AgentId, tasks: Vec<AgentId>) {
    let mut words = vec!["merge".to_owned(), root.to_string()];
    words.extend(tasks.iter().map(AgentId::to_string));
    let Ok(printed) = command.run(words).await else { return };
    let Ok(Outcome { left_out }) = serde_json::from_slice(&printed) else {
        command.keep_problem("the merge was stopped before its end".into()).await;
        return;
    };
    if !left_out.is_empty() {
        let reasons: Vec<String> =
            left_out.iter().map(|task| format!("{} is left out: {}", task.name, task.why)).collect();
        command.keep_problem(reasons.join("\n")).await;
    }
}
