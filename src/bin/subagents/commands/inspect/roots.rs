//! `tree` with no root: a row for each root in the store.

use std::collections::HashSet;

use serde_json::{Value, json};
use subagents::{
    AgentId, Labels, Timestamp,
    observe::{Observer, Overview},
};

use crate::{
    Failure,
    args::Options,
    setup::store::Mode,
    terminal::{describe, output, text},
};

pub async fn list(options: &Options, labels: &Labels) -> Result<(), Failure> {
    let observer = Observer::shared(options.open(Mode::ReadOnly).await?);
    let trees = with_labels(&observer, labels).await?;
    if options.json {
        return Ok(output::json(&trees.iter().map(to_json).collect::<Value>())?);
    }
    let rows = trees.iter().map(|tree| row(tree, observer.now()));
    Ok(output::lines(text::table(["ID", "ROOT", "STATUS", "IDLE", "AGENTS", "USED"], rows))?)
}

/// A tree that cannot be read is left out, with a note.
pub async fn with_labels(observer: &Observer, labels: &Labels) -> subagents::Result<Vec<Overview>> {
    let mut labelled: HashSet<AgentId> = HashSet::new();
    if !labels.is_empty() {
        labelled = observer.roots_labelled(labels).await?.iter().map(|root| root.id).collect();
    }
    let mut trees = Vec::new();
    for tree in observer.overviews().await? {
        match tree {
            Ok(tree) if labels.is_empty() || labelled.contains(&tree.root.id) => trees.push(tree),
            Ok(_) => {}
            Err(error) => output::note(format_args!("error: {error}")),
        }
    }
    Ok(trees)
}

pub fn to_json(tree: &Overview) -> Value {
    let root = &tree.root;
    json!({
        "id": root.id, "name": root.name, "status": tree.status, "owner": root.owner, "updated": root.updated,
        "descendants": tree.statuses, "usage": tree.usage, "labels": tree.labels,
    })
}

fn row(tree: &Overview, now: Timestamp) -> [String; 6] {
    let root = &tree.root;
    let mut status = describe::status(tree.status, tree.reason);
    if root.is_abandoned() {
        status += ", no owner";
    }
    [
        root.id.short(),
        describe::root_name(&root.name),
        status,
        describe::time(now.since(root.updated)),
        describe::counts(&tree.statuses),
        describe::usage(tree.usage),
    ]
}
