//! Which agent a turn belongs to, and which of its turns this is.

use super::definition::Turn;
use crate::{AgentId, AgentSpec, Limit, TurnId, session::verbs::Session};

/// # Who the agent is
///
/// These methods describe the agent and this turn. Each gives the same value for the whole run.
impl Turn {
    /// The agent whose turn this is.
    pub fn agent_id(&self) -> AgentId {
        self.live.request.run.agent
    }

    /// The agent's display name, if it was given one.
    pub fn name(&self) -> Option<&str> {
        self.live.request.name.as_deref()
    }

    /// Which of the agent's turns this is. Every run and every attempt of one turn has the same id.
    pub fn id(&self) -> TurnId {
        self.live.request.turn
    }

    /// Which attempt at this turn this is. The first is 1, and each retry and each crash adds one. Waking from suspension
    /// is not a new attempt.
    pub fn attempt(&self) -> u32 {
        self.live.request.attempt
    }

    /// How often a [`retry`](Session::retry) has carried this turn on after it had ended.
    pub fn times_retried(&self) -> u32 {
        self.live.request.earlier_runs.as_ref().map_or(0, |earlier| earlier.times_retried)
    }

    /// How many ancestors the agent has. The root has 0.
    pub fn depth(&self) -> usize {
        self.live.request.profile.depth
    }

    /// The agent's spec, as it was when the agent was spawned. A later change of the agent type does not reach it.
    pub fn spec(&self) -> &AgentSpec {
        &self.spec
    }

    /// The model that the agent's spec names, or else that of the nearest ancestor that has one.
    pub fn model(&self) -> Option<&str> {
        self.live.request.profile.model.as_deref()
    }

    /// The value of a limit, as it applies to this agent.
    pub fn limit(&self, limit: Limit) -> u64 {
        self.live.limit(limit)
    }

    /// The handle through which the agent acts on its children and writes to its parent. Read
    /// [Runners that spawn](crate::Runner#runners-that-spawn) first.
    pub fn session(&self) -> &Session {
        &self.session
    }
}
