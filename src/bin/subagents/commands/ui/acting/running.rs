//! Giving a tree a process: to resume it, to retry in it, or to run what a person has just given it.

use subagents::{AgentId, observe::Overview, store::RootEntry};

use crate::{
    Failure,
    commands::ui::{
        app::App,
        background::{Purpose, Underway},
    },
    process::detach,
};

pub async fn resume(app: &App, id: AgentId) -> Result<String, Failure> {
    let root = app.observer.root_of(id).await?;
    if !root.is_abandoned() {
        return Ok("It needs no resuming any more.".into());
    }
    resume_in_background(&app.commands.begin(root.id, Purpose::Run), &root).await?;
    Ok("It runs again, in the background.".into())
}

/// With the root's id, this retries all that did not complete.
pub async fn retry(app: &App, id: AgentId) -> Result<String, Failure> {
    let root = app.observer.root_of(id).await?;
    app.commands.begin(root.id, Purpose::Run).run(["retry", "--detach", &id.to_string()]).await?;
    Ok("It is being retried.".into())
}

/// Awaits `give_work`, and then starts a process if the agent's tree needs one. `done` is the sentence for `give_work`.
pub async fn see_that_it_runs(
    app: &App,
    id: AgentId,
    done: &str,
    give_work: impl Future<Output = Result<(), Failure>>,
) -> Result<String, Failure> {
    let before = app.observer.overview(id).await?;
    let was_starting = app.commands.of(&before.root).under_way.contains(&Purpose::Run);
    // Noted first, so that no page shows the tree as abandoned in between.
    let starting = may_start_a_process(app, &before).then(|| app.commands.begin(before.root.id, Purpose::Run));
    give_work.await?;

    let Ok(root) = app.observer.root_of(before.root.id).await else { return Ok(done.into()) };
    if !root.is_abandoned() || was_starting {
        return Ok(done.into());
    }
    if let Some(starting) = starting
        && resume_in_background(&starting, &root).await.is_ok()
    {
        return Ok(done.into());
    }
    let until =
        if app.options.is_postgres() { "a worker takes the tree, or you resume it" } else { "the tree is resumed" };
    Ok(format!("{done} Nothing runs until {until}."))
}

fn may_start_a_process(app: &App, tree: &Overview) -> bool {
    if tree.root.owner.is_some() {
        return false;
    }
    if detach::is_marked(tree) {
        return true;
    }
    // On PostgreSQL, work is the workers'. And in a tree that was stopped in mid-work, a process would run all that work too,
    // which somebody may have stopped on purpose.
    !app.options.is_postgres() && tree.root.at_rest
}

async fn resume_in_background(command: &Underway, root: &RootEntry) -> Result<(), Failure> {
    command.run(["resume", "--detach", &root.id.to_string()]).await?;
    Ok(())
}
