//! The bounds within which a model may write a child of its own.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{AgentSpec, ToolSet, Tools, limits::check, narrow};
use crate::{
    Error, Limit, Result,
    json::is_default,
    text::{listing, quote},
};

const DEFAULT_DEPTH: usize = 2;
const DEFAULT_ALIVE: usize = 3;

/// What an agent may give to the children that it composes from a [`Brief`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Envelope {
    #[serde(skip_serializing_if = "is_default")]
    tools: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) models: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_unset_or::<DEFAULT_DEPTH>")]
    max_depth: Option<usize>,
    #[serde(skip_serializing_if = "is_unset_or::<DEFAULT_ALIVE>")]
    max_alive: Option<usize>,
    #[serde(skip_serializing_if = "is_not_false")]
    may_message: Option<bool>,
}

fn is_unset_or<const DEFAULT: usize>(value: &Option<usize>) -> bool {
    value.is_none_or(|value| value == DEFAULT)
}

fn is_not_false(value: &Option<bool>) -> bool {
    *value != Some(false)
}

impl Envelope {
    /// The defaults: the parent's tools and model, depth 2, three children at work, messages allowed.
    pub fn new() -> Self {
        Self::default()
    }

    /// A ceiling on a composed child's tools. Empty means all that the parent holds.
    #[must_use]
    pub fn tools(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.tools = patterns.into_iter().map(Into::into).collect();
        self
    }

    /// The models that a composed child may use. Empty means the parent's own only.
    #[must_use]
    pub fn models(mut self, models: impl IntoIterator<Item: Into<String>>) -> Self {
        self.models = models.into_iter().map(Into::into).collect();
        self
    }

    /// The greatest absolute depth of a composed child.
    #[must_use]
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.max_depth = Some(depth);
        self
    }

    /// How many of one parent's composed children may be queued or running. The next is refused.
    #[must_use]
    pub fn max_alive(mut self, children: usize) -> Self {
        self.max_alive = Some(children);
        self
    }

    /// Whether the parent may send a composed child more input.
    #[must_use]
    pub fn may_message(mut self, allowed: bool) -> Self {
        self.may_message = Some(allowed);
        self
    }

    pub(crate) fn depth_limit(&self) -> usize {
        self.max_depth.unwrap_or(DEFAULT_DEPTH)
    }

    pub(crate) fn allows_messages(&self) -> bool {
        is_not_false(&self.may_message)
    }

    pub(crate) fn check_alive(&self, needed: usize) -> Result<()> {
        check(Limit::MaxAlive, self.max_alive.unwrap_or(DEFAULT_ALIVE) as u64, needed)
    }

    pub(crate) fn ceiling(&self) -> Tools {
        if self.tools.is_empty() { Tools::all() } else { Tools::only(&self.tools) }
    }

    /// The spec of the child at `depth` that `parent`, which holds `held` and uses `model`, asks for in `brief`.
    pub(crate) fn compose(
        &self,
        parent: &AgentSpec,
        held: &Tools,
        model: Option<&str>,
        depth: usize,
        brief: &Brief,
    ) -> Result<AgentSpec> {
        brief.validate()?;
        check(Limit::MaxDepth, self.depth_limit() as u64, depth)?;
        let mut child = AgentSpec::new("composed", brief.purpose.trim()).instructions(format!(
            "Your purpose: {}\n\nWhat to hand back, as your final reply: {}",
            brief.purpose.trim(),
            brief.deliverable.trim()
        ));
        child.model = self.choose_model(model, brief.model.as_deref())?;
        child.tools = narrow(brief.tools.as_ref().unwrap_or(&Tools::all()), &self.ceiling(), held);
        child.on_crash = parent.on_crash;
        child.max_steps = parent.max_steps;
        if depth < self.depth_limit() {
            child = child.envelope(self.clone()).toolset(ToolSet::Envelope);
        }
        Ok(child)
    }

    fn choose_model(&self, own: Option<&str>, asked: Option<&str>) -> Result<Option<String>> {
        let allowed: Vec<&str> =
            if self.models.is_empty() { own.into_iter().collect() } else { self.models.iter().map(|m| &**m).collect() };
        match asked {
            Some(model) if allowed.contains(&model) => Ok(Some(model.into())),
            Some(model) => Err(Error::not_allowed(format!(
                "the model {} is outside the envelope; leave `model` out, or use one of: {}",
                quote(model),
                listing(&allowed)
            ))),
            None => Ok(own.filter(|own| allowed.contains(own)).or(allowed.first().copied()).map(Into::into)),
        }
    }
}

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
        let floors = [
            ("purpose", &self.purpose, 20, "say why the child exists"),
            ("task", &self.task, 40, "the child sees none of your conversation, so give it all that it needs"),
            ("deliverable", &self.deliverable, 15, "say what it must hand back"),
        ];
        for (field, text, floor, remedy) in floors {
            let length = text.trim().chars().take(floor).count();
            if length < floor {
                return Err(Error::invalid(format!(
                    "the brief's `{field}` has {length} characters and needs at least {floor}; {remedy}"
                )));
            }
        }
        self.tools.iter().try_for_each(Tools::validate)
    }
}
