//! Finding the agent that a person means.

use super::{AgentStatus, Observer};
use crate::{AgentId, Error, Result, store::RootEntry, text::head};

const CANDIDATES: usize = 20;
const SHOWN_BYTES: usize = 200;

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
        for (slash, _) in head(text, SHOWN_BYTES + 1).rmatch_indices('/') {
            if let Some(top) = self.by_name_or_id(&roots, &text[..slash]).await? {
                return by_path(self.tree_status(top).await?.agents(), text[slash + 1..].trim(), text);
            }
        }
        let newest = roots.iter().rev().take(CANDIDATES);
        let candidates = newest.map(|root| format!("{} ({})", root.name, root.id)).collect();
        Err(Error::UnknownAgent { id: shown(text), candidates })
    }

    async fn by_name_or_id(&self, roots: &[RootEntry], text: &str) -> Result<Option<AgentId>> {
        if let Some(root) = roots.iter().find(|root| root.name == text) {
            return Ok(Some(root.id));
        }
        match self.ids_like(&text.trim().replace('-', "")).await?[..] {
            [] => Ok(None),
            [id] => Ok(Some(id)),
            ref several => Err(Error::AmbiguousAgent {
                id: shown(text),
                candidates: several.iter().map(AgentId::to_string).collect(),
            }),
        }
    }

    /// A branch's name ends as its agent's id does.
    async fn by_branch(&self, text: &str) -> Result<Option<AgentId>> {
        let branch = text.strip_prefix("refs/heads/").unwrap_or(text);
        let Some((_, digits)) = branch.rsplit_once(['-', '/']) else { return Ok(None) };
        for id in self.ids_like(digits).await? {
            if self.agent_status(id).await?.workspace.is_some_and(|workspace| workspace.branch == branch) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    async fn ids_like(&self, digits: &str) -> Result<Vec<AgentId>> {
        if !(1..=32).contains(&digits.len()) || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Ok(Vec::new());
        }
        let found = self.store.search(&digits.to_ascii_lowercase(), CANDIDATES).await?;
        Ok(found.into_iter().map(|(_, agent)| agent).collect())
    }
}

/// `agents` has an agent and then its descendants. `typed` is for the error.
fn by_path(agents: &[AgentStatus], path: &str, typed: &str) -> Result<AgentId> {
    let found = named(agents, path);
    if found.is_empty() {
        for (slash, _) in head(path, SHOWN_BYTES + 1).match_indices('/') {
            if let [parent] = named(agents, &path[..slash])[..] {
                return by_path(&agents[parent..=parent + agents[parent].descendants], &path[slash + 1..], typed);
            }
        }
    }

    let describe = |agent: &AgentStatus| format!("{} ({})", agent.name.as_deref().unwrap_or("no name"), agent.id);
    match found[..] {
        [place] => Ok(agents[place].id),
        [] => {
            let candidates = agents.iter().skip(1).take(CANDIDATES).map(describe).collect();
            Err(Error::UnknownAgent { id: shown(typed), candidates })
        }
        _ => {
            let candidates = found.iter().take(CANDIDATES).map(|&place| agents[place].id.to_string()).collect();
            Err(Error::AmbiguousAgent { id: shown(typed), candidates })
        }
    }
}

/// The places of the descendants that fit the name best.
fn named(agents: &[AgentStatus], name: &str) -> Vec<usize> {
    let lower_name = name.to_lowercase();
    let rank = |agent: &AgentStatus| {
        let own = agent.name.as_deref()?;
        (own.to_lowercase() == lower_name).then_some((own != name, agent.replaced, agent.depth))
    };
    let Some(best) = agents.iter().skip(1).filter_map(rank).min() else { return Vec::new() };
    (1..agents.len()).filter(|&place| rank(&agents[place]) == Some(best)).collect()
}

fn shown(text: &str) -> String {
    head(text, SHOWN_BYTES).into()
}
