//! Giving a tree a process: to resume it, to retry in it, or to run what a person has just given it.

use subagents::{AgentId, store::RootEntry};

use crate::{
    Failure,
    commands::ui::{
        app::App,
        background::{Purpose, Underway},
        parts::badges::is_abandoned,
    },
    process::detach,
};

pub async fn resume(app: &App, id: AgentId) -> Result<String, Failure> {
    let root = app.observer.root_of(id).await?;
    if !is_abandoned(&root) {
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
///
/// A tree that was stopped in mid-work is left alone, unless it is a detached one. Its process would run all that work too,
/// which somebody may have stopped on purpose. On PostgreSQL, work is the workers'.
pub async fn see_that_it_runs(
    app: &App,
    id: AgentId,
    done: &str,
    give_work: impl Future<Output = Result<(), Failure>>,
) -> Result<String, Failure> {
    let before = app.observer.overview(id).await?;
    let is_left_to_workers = app.options.is_postgres();
    let may_start = detach::is_marked(&before) || (before.root.at_rest && !is_left_to_workers);
    let has_no_owner = before.root.owner.is_none();
    let was_starting = app.commands.of(&before.root).under_way.contains(&Purpose::Run);
    // Noted first, so that no page shows the tree as abandoned in between.
    let starting = (may_start && has_no_owner).then(|| app.commands.begin(before.root.id, Purpose::Run));
    give_work.await?;

    let Ok(root) = app.observer.root_of(before.root.id).await else { return Ok(done.into()) };
    if !is_abandoned(&root) || was_starting {
        return Ok(done.into());
    }
    if let Some(starting) = starting
        && resume_in_background(&starting, &root).await.is_ok()
    {
        return Ok(done.into());
    }
    let until = if is_left_to_workers { "a worker takes the tree, or you resume it" } else { "the tree is resumed" };
    Ok(format!("{done} Nothing runs until {until}."))
}

async fn resume_in_background(command: &Underway, root: &RootEntry) -> Result<(), Failure> {
    command.run(["resume", "--detach", &root.id.to_string()]).await?;
    Ok(())
}
