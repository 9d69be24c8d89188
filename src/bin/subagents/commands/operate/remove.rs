//! `delete` and `prune`: removing whole trees.

use std::time::Duration;

use serde_json::{Value, json};
use subagents::{Operator, observe::Observer, store::RootEntry};

use crate::{
    Failure,
    args::Options,
    setup::store::Mode,
    terminal::{describe, output},
};

pub async fn delete(options: &Options, root: &str) -> Result<(), Failure> {
    let operator = options.operator().await?;
    let id = operator.observer().resolve(root).await?;
    let root = operator.delete(id).await?;
    if options.json {
        return Ok(output::json(&to_json(&root))?);
    }
    Ok(output::line(format!("removed {}", name_and_id(&root)))?)
}

pub async fn prune(options: &Options, age: Duration, dry_run: bool) -> Result<(), Failure> {
    let operator =
        if dry_run { Operator::shared(options.open(Mode::ReadOnly).await?) } else { options.operator().await? };
    let roots = if dry_run { operator.observer().prunable(age).await? } else { operator.prune(age).await? };
    if options.json {
        let roots: Value = roots.iter().map(to_json).collect();
        return Ok(output::json(&json!({"dry_run": dry_run, "roots": roots}))?);
    }
    let verb = if dry_run { "would remove" } else { "removed" };
    let mut lines: Vec<String> = roots.iter().map(|root| format!("{verb} {}", name_and_id(root))).collect();
    if roots.is_empty() {
        lines.push("No tree at rest is that old.".into());
    }
    lines.extend(abandoned_trees(&operator.observer(), age).await?);
    Ok(output::lines(lines)?)
}

/// A line for each tree that is old enough and has no owner, and that `prune` keeps for the work that it is owed.
async fn abandoned_trees(observer: &Observer, age: Duration) -> Result<Vec<String>, Failure> {
    let mut lines = Vec::new();
    for root in observer.roots().await? {
        if root.is_abandoned() && observer.now().since(root.updated) >= age {
            lines.push(format!(
                "kept {}: it has work owed. To give that up, `cancel` it and `delete` it; on a full disk or with a \
                 damaged history, just `delete` it.",
                name_and_id(&root)
            ));
        }
    }
    Ok(lines)
}

fn to_json(root: &RootEntry) -> Value {
    json!({"id": root.id, "name": root.name})
}

fn name_and_id(root: &RootEntry) -> String {
    format!("{} ({})", describe::root_name(&root.name), root.id)
}
