//! Naming a new root, and looking up one that the store has.

use std::time::Duration;

use subagents::{
    AgentId, Error, Limits, Root,
    observe::{Observer, Overview},
};

const DEFAULT_ASK_TIMEOUT: Duration = Duration::from_secs(3600);

pub fn new_name(command: &str) -> String {
    format!("{command}-{}", AgentId::generate().short())
}

/// The root of `run` or `mcp`. Its asks get the default timeout, unless the root has one already or is given one.
pub fn with_limits(name: &str, limits: Limits) -> Root {
    Root::new(name).limits(limits).default_limits(Limits::new().ask_timeout(DEFAULT_ASK_TIMEOUT))
}

/// The tree of the root with this name, if anything has been recorded in it.
pub async fn stored_tree(observer: &Observer, name: &str) -> Result<Option<Overview>, Error> {
    let roots = observer.roots().await?;
    let Some(root) = roots.iter().find(|root| root.name == name && root.position > 0) else { return Ok(None) };
    match observer.overview(root.id).await {
        Ok(tree) => Ok(Some(tree)),
        // The tree was pruned just now.
        Err(Error::UnknownAgent { .. }) => Ok(None),
        Err(error) => Err(error),
    }
}
