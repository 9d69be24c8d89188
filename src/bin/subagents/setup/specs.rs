//! What runs a spec, and how the flags change the spec of an agent file.

use subagents::{AgentSpec, Isolation, Sandbox, files::AgentFile};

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
    /// The file's spec with the flags in it, so that they are pinned with each child.
    pub fn spec_of(&self, file: &AgentFile) -> AgentSpec {
        self.spec_via(file, self.via.first())
    }

    /// The file's spec for each coding agent that `--via` names, or its one spec without that flag.
    pub fn specs_of(&self, file: &AgentFile) -> Vec<AgentSpec> {
        if self.via.is_empty() {
            return vec![self.spec_of(file)];
        }
        self.via.iter().map(|via| self.spec_via(file, Some(via))).collect()
    }

    /// Whether any flag changes the specs of agent files.
    pub fn changes_specs(&self) -> bool {
        let changes_check = self.check.is_some() || self.check_attempts.is_some() || self.check_timeout.is_some();
        !self.via.is_empty() || self.worktree || self.sandbox || self.setup.is_some() || changes_check
    }

    /// Whether any flag says what the tree's agents may do, or who is told of it.
    pub fn sets_policy(&self) -> bool {
        self.sandbox || !self.allow_host.is_empty() || self.approve.is_some() || self.notify.is_some()
    }

    /// The check is for the agent's whole work, so the members of its roster do not get it.
    fn spec_via(&self, file: &AgentFile, via: Option<&String>) -> AgentSpec {
        let mut spec = file.spec().clone().map_all(|spec| self.apply_to(spec, via));
        if let Some(check) = &self.check {
            spec = spec.check(check.as_str());
        }
        if let Some(attempts) = self.check_attempts {
            spec = spec.check_attempts(attempts.get());
        }
        if let Some(timeout) = self.check_timeout {
            spec = spec.check_timeout(timeout);
        }
        self.confine(spec)
    }

    /// The members of the roster inherit the sandbox.
    fn confine(&self, mut spec: AgentSpec) -> AgentSpec {
        if self.sandbox && spec.get_sandbox().is_none() {
            spec = spec.sandbox(Sandbox::new());
        }
        // A confined agent that cannot write to the user's checkout could change no file without a workspace.
        let Ok(here) = std::env::current_dir() else { return spec };
        let outermost = outermost_confined(&spec);
        spec.map_all(|spec| {
            let writes_here = spec.get_sandbox().is_some_and(|policy| policy.writes_to(&here));
            if outermost.iter().any(|name| name == spec.name()) && !writes_here && is_in_a_repository() {
                spec.isolation(Isolation::Worktree)
            } else {
                spec
            }
        })
    }

    fn apply_to(&self, mut spec: AgentSpec, via: Option<&String>) -> AgentSpec {
        if let Some(setup) = &self.setup {
            spec = spec.setup(setup.as_str());
        }
        if let Some(coding_agent) = via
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

/// The names of the confined agents that have no confined agent above them.
fn outermost_confined(spec: &AgentSpec) -> Vec<String> {
    if spec.get_sandbox().is_some() {
        return vec![spec.name().into()];
    }
    spec.roster().flat_map(outermost_confined).collect()
}

pub fn is_in_a_repository() -> bool {
    std::env::current_dir().is_ok_and(|here| here.ancestors().any(|folder| folder.join(".git").exists()))
}
