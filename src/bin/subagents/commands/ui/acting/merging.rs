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
        background::{LeftOut, Purpose, Underway},
        parts::buttons::as_shown,
    },
};

/// The part of what `merge --json` prints that the rows may not tell.
#[derive(Deserialize)]
struct Outcome {
    left_out: Vec<LeftOut>,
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
    let mut words = vec!["merge".to_owned(), root.to_string()];
    // With the commits, the queue also leaves out a task that changes while it waits for its turn.
    words.extend(shown.split(' ').map(String::from));
    let command = app.commands.begin(root, Purpose::Merge(ids));
    let followed_tasks = app.tasks.clone();
    tokio::spawn(async move {
        merge(&command, words).await;
        // Until the rows say `merged`, they must go on saying `merging`.
        followed_tasks.read_now(root).await;
        drop(command);
    });
    Ok("The merge has begun.".into())
}

async fn merge(command: &Underway, words: Vec<String>) {
    let Ok(printed) = command.run(words).await else { return };
    match serde_json::from_slice(&printed) {
        Ok(Outcome { left_out }) => command.keep_left_out(left_out),
        Err(_) => command.keep_failure("the merge was stopped before its end".into()).await,
    }
}
