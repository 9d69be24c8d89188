//! The limits that the flags name.

use std::num::NonZeroUsize;

use subagents::Limits;

use crate::shared_flags::{Budget, TurnFlags};

impl TurnFlags {
    /// The timeouts of these flags, and `--max-running` as the cap both for one parent and for the whole tree.
    pub fn limits(&self, max_running: Option<NonZeroUsize>) -> Limits {
        let mut limits = Limits::new();
        if let Some(cap) = max_running {
            limits = limits.max_running(cap.get()).max_tree_running(cap.get());
        }
        if let Some(timeout) = self.ask_timeout {
            limits = limits.ask_timeout(timeout);
        }
        if let Some(timeout) = self.workspace_timeout {
            limits = limits.workspace_timeout(timeout);
        }
        limits
    }
}

impl Budget {
    pub fn add_to(&self, mut limits: Limits) -> Limits {
        if let Some(usd) = self.budget_usd {
            limits = limits.budget_usd(usd);
        }
        if let Some(tokens) = self.budget_tokens {
            limits = limits.budget_tokens(tokens);
        }
        if let Some(agents) = self.max_agents {
            limits = limits.max_agents(agents.get());
        }
        limits
    }
}
