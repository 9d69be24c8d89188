//! A child that a model describes in its own words, and the spec that is composed from that description.

use serde::{Deserialize, Serialize};

use super::{
    agent::AgentSpec,
    envelope::Envelope,
    limits::{Limit, check},
    policy::ToolSet,
    tools::{Tools, narrow},
};
use crate::{Error, Result};

/// A description of a child that has no spec of its own. See [`Spawn::composed`](crate::Spawn::composed).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Brief {
    purpose: String,
    pub(crate) task: String,
    deliverable: String,
    model: Option<String>,
    tools: Option<Tools>,
}

impl Brief {
    /// Why the child exists (20 characters or more), what to do (40) and what to hand back (15).
    pub fn new(purpose: impl Into<String>, task: impl Into<String>, deliverable: impl Into<String>) -> Self {
        Self { purpose: purpose.into(), task: task.into(), deliverable: deliverable.into(), model: None, tools: None }
    }

    /// One of the envelope's models. Without it the child uses its parent's, or else the envelope's first.
    #[must_use]
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// The tools to ask for. Without it the child gets all that the envelope allows.
    #[must_use]
    pub fn tools(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.tools = Some(Tools::only(patterns));
        self
    }

    fn validate(&self) -> Result<()> {
        check_length("purpose", &self.purpose, 20, "say why the child exists")?;
        check_length("task", &self.task, 40, "the child sees none of your conversation, so give it all that it needs")?;
        check_length("deliverable", &self.deliverable, 15, "say what it must hand back")?;
        if let Some(tools) = &self.tools {
            tools.validate()?;
        }
        Ok(())
    }
}

fn check_length(field: &str, text: &str, min_characters: usize, remedy: &str) -> Result<()> {
    let length = text.trim().chars().take(min_characters).count();
    if length < min_characters {
        return Err(Error::invalid(format!(
            "the brief's `{field}` has {length} characters and needs at least {min_characters}; {remedy}"
        )));
    }
    Ok(())
}

impl Envelope {
    /// The spec of the child that `parent` asks for in `brief`. `depth` is the depth that the child will have.
    pub(crate) fn compose(
        &self,
        parent: &AgentSpec,
        parents_tools: &Tools,
        parents_model: Option<&str>,
        depth: usize,
        brief: &Brief,
    ) -> Result<AgentSpec> {
        brief.validate()?;
        check(Limit::MaxDepth, self.depth_limit() as u64, depth)?;
        let purpose = brief.purpose.trim();
        let deliverable = brief.deliverable.trim();
        let mut child = AgentSpec::new("composed", purpose)
            .instructions(format!("Your purpose: {purpose}\n\nWhat to hand back, as your final reply: {deliverable}"));
        child.model = self.choose_model(parents_model, brief.model.as_deref())?;
        child.tools = narrow(brief.tools.as_ref().unwrap_or(&Tools::all()), &self.ceiling(), parents_tools);
        child.on_crash = parent.on_crash;
        child.max_steps = parent.max_steps;
        if depth < self.depth_limit() {
            child = child.envelope(self.clone()).toolset(ToolSet::Envelope);
        }
        Ok(child)
    }
}
