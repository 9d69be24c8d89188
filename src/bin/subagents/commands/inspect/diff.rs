//! `diff`: the change that an agent has made in its workspace.

use std::io::{IsTerminal, Write};

use serde_json::json;

use crate::{
    Failure,
    args::Options,
    terminal::{output, text::safe},
};

/// A pipe gets the exact bytes, for `git apply`. A terminal gets text that cannot act on it.
pub async fn show(options: &Options, agent: &str) -> Result<(), Failure> {
    let (observer, id) = options.observe(agent).await?;
    let patch = observer.diff(id).await?;
    if options.json {
        let workspace = observer.tree_status(id).await?.top().workspace.clone();
        output::json(&json!({"id": id, "workspace": workspace, "diff": String::from_utf8_lossy(&patch)}))?;
    } else if std::io::stdout().is_terminal() {
        output::lines(safe(&String::from_utf8_lossy(&patch)).lines())?;
    } else {
        std::io::stdout().write_all(&patch)?;
        std::io::stdout().flush()?;
    }
    Ok(())
}
