//! What runs a spec, and how the flags change the spec of an agent file.

use subagents::{AgentSpec, Isolation, files::AgentFile};

use crate::shared_flags::TurnFlags;

#[derive(Clone, Copy, PartialEq)]
pub enum RunsOn {
    CodingAgent,
    Command,
    Model,
}

impl RunsOn {
    pub fn of(spec: &AgentSpec) -> Self {
        if !spec.get_acp().is_empty() {
            Self::CodingAgent
        } else if !spec.get_command().is_empty() {
            Self::Command
        } else {
            Self::Model
        }
    }
}

impl TurnFlags {
    /// The file's spec with `--via` and `--worktree` in it, so that they are pinned with each child.
    pub fn spec_of(&self, file: &AgentFile) -> AgentSpec {
        file.spec().clone().map_all(|spec| self.apply_to(spec))
    }

    fn apply_to(&self, mut spec: AgentSpec) -> AgentSpec {
        if let Some(coding_agent) = &self.via
            && RunsOn::of(&spec) == RunsOn::Model
        {
            if let Some(model) = self.model_for(&spec) {
                spec = spec.model(model);
            }
            spec = spec.acp([coding_agent.to_lowercase()]);
        }
        if self.worktree {
            spec = spec.isolation(Isolation::Worktree);
        }
        spec
    }

    /// What `--alias` makes of the spec's model. A spec without a model of its own gets that of `--model`.
    fn model_for(&self, spec: &AgentSpec) -> Option<&String> {
        match spec.get_model() {
            Some(named) if !named.eq_ignore_ascii_case("inherit") => {
                let (_, model) = self.alias.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(named))?;
                Some(model)
            }
            _ => self.model.as_ref().filter(|model| !model.is_empty()),
        }
    }
}
