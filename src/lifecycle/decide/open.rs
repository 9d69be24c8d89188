//! Creating a root, or bringing a stored one in line with its opener.

use super::decider::Decider;
use crate::{
    Error, Labels, Result,
    lifecycle::{
        calls::{Open, Reply},
        events::Event,
        questions::SeenEndings,
        state::Index,
    },
    spec::Pinned,
};

impl Decider<'_> {
    pub(super) fn open(&mut self, open: Open) -> Result<Reply> {
        let Open { root, name, pinned, limits, default_limits, detach_queued, labels, upgrade, opener } = open;
        let stored_labels = self.stored_labels();
        let labels = stored_labels.updated(&labels);
        let limits = default_limits.updated(&self.state.limits).updated(&limits);
        limits.validate()?;
        labels.validate()?;

        if self.state.agents.is_empty() {
            let version = pinned.as_ref().map(|pinned| pinned.version.clone());
            let spec = pinned.map(|pinned| pinned.spec);
            self.emit_first(root, None, Event::Opened { name, version, spec })?;
        } else if let Some(asked) = pinned
            && self.is_new_version(&name, &asked)?
            && upgrade
        {
            self.emit(Index::ROOT, Event::Upgraded { version: asked.version, spec: asked.spec })?;
        }

        if limits != *self.state.limits {
            let was_spent = self.state.budget_is_spent();
            self.emit(Index::ROOT, Event::Configured { limits })?;
            if was_spent && !self.state.budget_is_spent() && !detach_queued {
                self.retry_what_the_budget_stopped()?;
            }
        }
        if labels != stored_labels {
            self.emit(Index::ROOT, Event::Labelled { labels })?;
        }
        if detach_queued {
            for agent in self.state.indexes() {
                self.detach_if_queued(agent)?;
            }
        }
        if let Some(opener) = opener {
            self.try_other_code(&opener)?;
        }
        let seen = self.state.root_has_runner().then(|| SeenEndings::like_the_runners(self.state));
        Ok(Reply::Opened { limits: self.state.limits.clone(), seen })
    }

    fn stored_labels(&self) -> Labels {
        let root = self.state.agents.if_loaded(Index::ROOT);
        root.and_then(|root| root.labels()).cloned().unwrap_or_default()
    }

    /// Whether the opener asks for another Version of the root's type. To ask for another type is an error.
    fn is_new_version(&self, name: &str, asked: &Pinned) -> Result<bool> {
        let profile = self.state.profile(Index::ROOT);
        match &profile.pinned {
            Some(stored) if stored.spec.name == asked.spec.name => Ok(stored.version != asked.version),
            _ => Err(Error::invalid(format!(
                "the root `{name}` was created as a `{}`, not a `{}`; use another root name",
                profile.type_name(),
                asked.spec.name
            ))),
        }
    }
}
