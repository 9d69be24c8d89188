//! Finding the agent that a person means.

use super::{observer::Observer, status::AgentStatus};
use crate::{AgentId, Error, Result, store::RootEntry, text::head};

const MOST_CANDIDATES: usize = 20;
/// An error quotes this much of what was typed, and a slash is looked for only this far into it.
const MOST_NAME_BYTES: usize = 200;

impl Observer {
    /// The agent that a person means: a root's name, an id, the start or end of just one id, the branch of a
    /// [workspace](crate::Workspace), or `ROOT/NAME`.
    ///
    /// `NAME` is the [name](crate::Spawn::name) of an agent anywhere below `ROOT`. If several have it, the one nearest to the
    /// root is meant, and `ROOT/PARENT/NAME` picks another.
    ///
    /// # Errors
    /// [`Error::UnknownAgent`] or [`Error::AmbiguousAgent`], with the candidates.
    pub async fn resolve(&self, text: &str) -> Result<AgentId> {
        let roots = self.roots().await?;
        if let Some(id) = self.by_name_or_id(&roots, text).await? {
            return Ok(id);
        }
        if let Some(id) = self.by_branch(text.trim()).await? {
            return Ok(id);
        }
        // A root's name may have slashes too, so the longest is tried first.
        for (slash, _) in head(text, MOST_NAME_BYTES + 1).rmatch_indices('/') {
            if let Some(top) = self.by_name_or_id(&roots, &text[..slash]).await? {
                let tree = self.tree_status(top).await?;
                let path = text[slash + 1..].trim();
                return by_path(tree.agents(), path, text);
            }
        }
        let newest = roots.iter().rev().take(MOST_CANDIDATES);
        let candidates = newest.map(|root| format!("{} ({})", root.name, root.id)).collect();
        Err(Error::UnknownAgent { id: shortened(text), candidates })
    }

    async fn by_name_or_id(&self, roots: &[RootEntry], text: &str) -> Result<Option<AgentId>> {
        if let Some(root) = roots.iter().find(|root| root.name == text) {
            return Ok(Some(root.id));
        }
        let digits = text.trim().replace('-', "");
        let ids = self.ids_like(&digits).await?;
        match ids[..] {
            [] => Ok(None),
            [id] => Ok(Some(id)),
            _ => Err(Error::AmbiguousAgent {
                id: shortened(text),
                candidates: ids.iter().map(AgentId::to_string).collect(),
            }),
        }
    }

    /// Finds the agent whose workspace has this git branch. A branch's name ends with the last digits of its agent's id.
    async fn by_branch(&self, text: &str) -> Result<Option<AgentId>> {
        let branch = text.strip_prefix("refs/heads/").unwrap_or(text);
        let Some((_, digits)) = branch.rsplit_once(['-', '/']) else { return Ok(None) };
        for id in self.ids_like(digits).await? {
            let agent = self.agent_status(id).await?;
            if agent.workspace.is_some_and(|workspace| workspace.branch == branch) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// The ids that start or end with these digits.
    async fn ids_like(&self, digits: &str) -> Result<Vec<AgentId>> {
        let fits_in_an_id = (1..=uuid::fmt::Simple::LENGTH).contains(&digits.len());
        let is_hex = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        if !fits_in_an_id || !is_hex {
            return Ok(Vec::new());
        }
        let found = self.store.search(&digits.to_ascii_lowercase(), MOST_CANDIDATES).await?;
        Ok(found.into_iter().map(|(_, agent)| agent).collect())
    }
}

/// Finds the agent that `path` names below the first of `agents`, which are that agent and its descendants. `typed` is all
/// that the person typed, for the error.
fn by_path(agents: &[AgentStatus], path: &str, typed: &str) -> Result<AgentId> {
    let found = best_fits(agents, path);
    if found.is_empty() {
        // No agent has the whole path for its name, so the start of the path may name a parent.
        for (slash, _) in head(path, MOST_NAME_BYTES + 1).match_indices('/') {
            if let [parent] = best_fits(agents, &path[..slash])[..] {
                let parent_and_descendants = &agents[parent..=parent + agents[parent].descendants];
                return by_path(parent_and_descendants, &path[slash + 1..], typed);
            }
        }
    }

    let describe = |agent: &AgentStatus| format!("{} ({})", agent.name.as_deref().unwrap_or("no name"), agent.id);
    match found[..] {
        [position] => Ok(agents[position].id),
        [] => {
            let candidates = agents.iter().skip(1).take(MOST_CANDIDATES).map(describe).collect();
            Err(Error::UnknownAgent { id: shortened(typed), candidates })
        }
        _ => {
            let candidates =
                found.iter().take(MOST_CANDIDATES).map(|&position| agents[position].id.to_string()).collect();
            Err(Error::AmbiguousAgent { id: shortened(typed), candidates })
        }
    }
}

/// How well an agent fits a name. The lowest is the best, and the fields count in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NameFit {
    differs_in_case: bool,
    is_replaced: bool,
    depth: usize,
}

/// The positions in `agents` of the descendants that fit the name best. The first agent itself is not looked at.
fn best_fits(agents: &[AgentStatus], name: &str) -> Vec<usize> {
    let lower_name = name.to_lowercase();
    let fit_of = |agent: &AgentStatus| {
        let own_name = agent.name.as_deref()?;
        if own_name.to_lowercase() != lower_name {
            return None;
        }
        Some(NameFit { differs_in_case: own_name != name, is_replaced: agent.replaced, depth: agent.depth })
    };
    let Some(best) = agents.iter().skip(1).filter_map(fit_of).min() else { return Vec::new() };
    (1..agents.len()).filter(|&position| fit_of(&agents[position]).as_ref() == Some(&best)).collect()
}

fn shortened(text: &str) -> String {
    head(text, MOST_NAME_BYTES).into()
}
