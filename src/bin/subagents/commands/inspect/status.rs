//! `status`: one row for each task of a root.

use serde_json::json;
use subagents::backlog;

use crate::{
    Failure,
    args::Options,
    terminal::{output, tasks},
};

pub async fn show(options: &Options, root: &str) -> Result<(), Failure> {
    let (observer, id) = options.observe(root).await?;
    let root = observer.root_of(id).await?;
    let mut rows = backlog::status(&observer, root.id).await?;
    if id != root.id {
        rows.retain(|task| task.id == id);
    }
    let is_abandoned = root.owner.is_none() && rows.iter().any(|task| task.state.is_at_work());
    if options.json {
        return Ok(output::json(&json!({"root": root.name, "id": root.id, "owner": root.owner, "tasks": rows}))?);
    }
    if rows.is_empty() {
        return Err(tasks::no_tasks(&root.name));
    }
    let mut lines = tasks::table(&rows);
    lines.push(format!("\n{}.", tasks::tally(&rows)));
    lines.extend(tasks::advice(&rows, &root.name, is_abandoned));
    Ok(output::lines(lines)?)
}
