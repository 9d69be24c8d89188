//! What follows from an agent's spec and its place in the tree. Siblings of one type share it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Access, AgentSpec, Limit, Limits, Replies, Text, lifecycle::values::Origin, spec::Pinned};

/// A coding agent's default deadline.
const CODING_TURN_MS: u64 = 3_600_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Profile {
    /// `None` for a root that host code drives.
    pub pinned: Option<Pinned>,
    /// The name under which its runner is registered.
    pub runner: Text,
    pub depth: usize,
    pub access: Access,
    /// The limits that the agent's own spec and its ancestors' specs set. The tree's limits bound these in turn.
    pub limits: Limits,
    /// Its own model, or the nearest ancestor's.
    pub model: Option<String>,
    pub origin: Origin,
    /// Whether its own spec or an ancestor's lets it ask a person.
    pub escalates: bool,
}

impl Profile {
    pub fn root(pinned: Option<Pinned>) -> Self {
        let host = Self {
            pinned: None,
            runner: Text::default(),
            depth: 0,
            access: Access::full(),
            limits: Limits::new(),
            model: None,
            origin: Origin::Spawned,
            escalates: false,
        };
        match pinned {
            Some(pinned) => Self { depth: 0, ..host.child(pinned, Origin::Spawned) },
            None => host,
        }
    }

    pub fn child(&self, pinned: Pinned, origin: Origin) -> Self {
        let spec = &pinned.spec;
        // A composed child shares its parent's runner.
        let runner = if origin == Origin::Composed { &self.runner } else { &spec.name };
        let model = match &spec.model {
            Some(own) if !own.eq_ignore_ascii_case("inherit") => Some(own.clone()),
            _ => self.model.clone(),
        };
        Self {
            runner: runner.clone(),
            depth: self.depth + 1,
            access: self.access.for_child(&spec.tools, &spec.permissions),
            limits: self.limits.tightened(&spec.limits),
            model,
            origin,
            escalates: self.escalates || spec.escalates(),
            pinned: Some(pinned),
        }
    }

    pub fn spec(&self) -> Option<&Arc<AgentSpec>> {
        self.pinned.as_ref().map(|pinned| &pinned.spec)
    }

    pub fn type_name(&self) -> Text {
        self.spec().map_or_else(|| "host".into(), |spec| spec.name.clone())
    }

    /// A limit for this agent, in a tree with these limits.
    pub fn limit(&self, tree: &Limits, limit: Limit) -> u64 {
        let is_coding_agent = || self.spec().is_some_and(|spec| !spec.acp.is_empty());
        let of_tree = match tree.named(limit) {
            None if limit == Limit::TurnTimeoutMs && is_coding_agent() => CODING_TURN_MS,
            _ => tree.get(limit),
        };
        match self.limits.named(limit) {
            Some(own) => own.min(of_tree),
            None => of_tree,
        }
    }

    pub fn may_ask(&self) -> bool {
        self.depth == 0 || self.escalates
    }

    pub fn forwards_replies(&self) -> bool {
        self.origin == Origin::Conversation || self.spec().is_some_and(|spec| spec.replies == Replies::Forward)
    }
}
