//! The bounds within which a model may write a child of its own.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    limits::{Limit, check},
    tools::Tools,
};
use crate::{
    Error, Result,
    json::is_default,
    text::{listing, quote},
};

const DEFAULT_DEPTH: usize = 2;
const DEFAULT_ALIVE: usize = 3;

/// What an agent may give to the children that it composes from a [`Brief`](crate::Brief).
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

    /// The model of a composed child: the one that its brief asks for, else its parent's, else the envelope's first.
    pub(super) fn choose_model(&self, parents: Option<&str>, asked: Option<&str>) -> Result<Option<String>> {
        let mut allowed: Vec<&str> = self.models.iter().map(String::as_str).collect();
        if allowed.is_empty()
            && let Some(parents) = parents
        {
            allowed.push(parents);
        }
        let chosen = match (asked, parents) {
            (Some(asked), _) if allowed.contains(&asked) => Some(asked),
            (Some(asked), _) => {
                return Err(Error::not_allowed(format!(
                    "the model {} is outside the envelope; leave `model` out, or use one of: {}",
                    quote(asked),
                    listing(&allowed)
                )));
            }
            (None, Some(parents)) if allowed.contains(&parents) => Some(parents),
            (None, _) => allowed.first().copied(),
        };
        Ok(chosen.map(String::from))
    }
}
