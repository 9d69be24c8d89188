//! What follows from an agent's spec and its place in the tree. Siblings of one type share it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Access, AgentSpec, Limit, Limits, Replies, Sandbox, Text, lifecycle::values::Origin, spec::Pinned};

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
    /// What its own policy and all its ancestors' allow, if any of them is confined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Arc<Sandbox>>,
    /// Whether a confined ancestor writes outside its workspace, where it could make a repository with any settings.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_below_a_writer: bool,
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
            sandbox: None,
            is_below_a_writer: false,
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
        let sandbox = match (&spec.sandbox, &self.sandbox) {
            (Some(own), Some(outer)) => Some(Arc::new(own.within(outer))),
            (Some(own), None) => Some(Arc::new(own.clone())),
            (None, outer) => outer.clone(),
        };
        Self {
            sandbox,
            is_below_a_writer: self.may_have_made_a_repository(),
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

    /// Whether this agent or an ancestor is confined, and writes outside its workspace.
    pub fn may_have_made_a_repository(&self) -> bool {
        self.is_below_a_writer || self.sandbox.as_ref().is_some_and(|policy| !policy.write.is_empty())
    }

    pub fn may_ask(&self) -> bool {
        self.depth == 0 || self.escalates
    }

    pub fn forwards_replies(&self) -> bool {
        self.origin == Origin::Conversation || self.spec().is_some_and(|spec| spec.replies == Replies::Forward)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn child_of(parent: &Profile, change: impl FnOnce(&mut AgentSpec)) -> Profile {
        let mut spec = AgentSpec::new("worker", "Works");
        change(&mut spec);
        parent.child(Pinned::new(Arc::new(spec)), Origin::Spawned)
    }

    #[test]
    fn a_child_has_its_own_model_or_the_nearest_ancestors() {
        let lead = child_of(&Profile::root(None), |spec| spec.model = Some("large".into()));
        let model = |own: Option<&str>| child_of(&lead, |spec| spec.model = own.map(Into::into)).model.unwrap();
        assert_eq!([None, Some("Inherit"), Some("small")].map(model), ["large", "large", "small"]);
    }

    #[test]
    fn a_root_with_a_runner_is_at_depth_zero_and_may_ask() {
        let root = Profile::root(Some(Pinned::new(Arc::new(AgentSpec::new("lead", "Leads")))));
        let child = child_of(&root, |_| {});
        assert_eq!([(root.depth, root.may_ask()), (child.depth, child.may_ask())], [(0, true), (1, false)]);
        assert!(child_of(&Profile { escalates: true, ..child }, |_| {}).may_ask());
    }

    #[test]
    fn a_composed_child_shares_its_parents_runner_and_a_conversation_forwards_replies() {
        let lead = child_of(&Profile::root(None), |_| {});
        let child = |origin| lead.child(Pinned::new(Arc::new(AgentSpec::new("other", "Helps"))), origin);
        assert_eq!([&*child(Origin::Composed).runner, &*child(Origin::Spawned).runner], ["worker", "other"]);
        assert!(child(Origin::Conversation).forwards_replies());
        assert!(!child(Origin::Spawned).forwards_replies());
        assert!(child_of(&lead, |spec| spec.replies = Replies::Forward).forwards_replies());
    }

    #[test]
    fn a_coding_agents_turn_has_an_hour_unless_the_tree_says_otherwise() {
        let plain = child_of(&Profile::root(None), |_| {});
        let coding = child_of(&plain, |spec| spec.acp = vec!["agent".into()]);
        let defaults = Limits::new();
        assert_eq!(coding.limit(&defaults, Limit::TurnTimeoutMs), 60 * 60 * 1000);
        assert_eq!(coding.limit(&defaults, Limit::MaxRunning), defaults.get(Limit::MaxRunning));
        assert_eq!(plain.limit(&defaults, Limit::TurnTimeoutMs), defaults.get(Limit::TurnTimeoutMs));
        let named = Limits::new().turn_timeout(std::time::Duration::from_secs(1));
        assert_eq!(coding.limit(&named, Limit::TurnTimeoutMs), 1000);
    }
}
