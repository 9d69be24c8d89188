//! Checking a spec and its roster before any agent runs on it.

use std::collections::BTreeSet;

use unicode_width::UnicodeWidthStr;

use super::{
    access::Access,
    agent::AgentSpec,
    launch::validate_env,
    policy::{Isolation, ToolSet},
};
use crate::{Error, Result, json, text::quote};

const MIN_DESCRIPTION_WIDTH: usize = 20;
const MAX_NAME_BYTES: usize = 100;
const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

impl AgentSpec {
    /// Checks the spec and its roster, as the Runtime does at start.
    ///
    /// # Errors
    /// The first fault, with the name of the spec that has it.
    pub fn validate(&self) -> Result<()> {
        json::check_depth("the spec", &self.to_json())?;
        self.validate_with(&Access::of(self), self.escalates())
    }

    /// `escalates` says whether this agent or one of its ancestors lets those below it ask a person.
    fn validate_with(&self, access: &Access, escalates: bool) -> Result<()> {
        self.validate_fields().map_err(|error| Error::invalid(format!("agent {}: {error}", quote(&self.name))))?;
        for member in self.roster() {
            if let (Some(inner), Some(outer)) = (&member.sandbox, &self.sandbox) {
                inner
                    .check_inside(outer)
                    .map_err(|error| Error::invalid(format!("agent {}: {error}", quote(&member.name))))?;
            }
            let member_access = access.of_child(member);
            let member_escalates = escalates || member.escalates();
            member.validate_with(&member_access, member_escalates)?;
            if !member_escalates {
                member_access.check_never_asks(&member.name)?;
            }
        }
        Ok(())
    }

    /// Checks this spec alone. Of its members, only the names and the descriptions are looked at.
    pub(super) fn validate_fields(&self) -> Result<()> {
        validate_name(self.name())?;
        if let Some(effort) = self.get_effort() {
            validate_effort(effort)?;
        }
        if self.description.trim().is_empty() {
            return Err(Error::invalid("the description is empty; say what the agent does and when to use it"));
        }
        self.validate_roster()?;
        if self.toolsets.contains(&ToolSet::Envelope) && self.envelope.is_none() {
            return Err(Error::invalid("the `envelope` tool set needs an envelope; add one"));
        }
        if self.timeout_ms == Some(0) || self.max_steps == Some(0) {
            return Err(Error::invalid("`timeout` and `max_steps` must be above zero; leave one out for its default"));
        }
        if !self.command.is_empty() && !self.acp.is_empty() {
            return Err(Error::invalid("an agent is a `command` or an `acp` agent, not both; keep one"));
        }
        if self.isolation == Isolation::Worktree && !cfg!(feature = "workspaces") {
            return Err(Error::invalid(
                "this build makes no worktree; turn on the feature `workspaces` of `subagents`",
            ));
        }
        self.validate_setup_and_check()?;
        if let Some(policy) = &self.sandbox {
            policy.validate()?;
            if !cfg!(feature = "workspaces") {
                return Err(Error::invalid(
                    "this build has no sandbox; turn on the feature `workspaces` of `subagents`",
                ));
            }
        }
        validate_env(&self.env)?;
        self.tools.validate()?;
        self.permissions.validate()?;
        self.limits.validate_for_spec()?;
        if let Some(envelope) = &self.envelope {
            envelope.ceiling().validate()?;
        }
        if let Some(schema) = &self.result_schema {
            json::compile(schema)?;
        }
        Ok(())
    }

    fn validate_setup_and_check(&self) -> Result<()> {
        if let Some(setup) = &self.setup {
            setup.validate("setup")?;
        }
        if let Some(check) = &self.check {
            check.validate("check")?;
        }
        if self.check_attempts == Some(0) || self.check_timeout_ms == Some(0) {
            return Err(Error::invalid(
                "`check_attempts` and `check_timeout` must be above zero; leave one out for its default",
            ));
        }
        Ok(())
    }

    fn validate_roster(&self) -> Result<()> {
        if let Some(member) = self.roster().find(|member| !member.is_described_for_a_model()) {
            return Err(Error::invalid(format!(
                "a model chooses {} by its description, which needs at least {MIN_DESCRIPTION_WIDTH} characters; say \
                 what the agent does and when to use it",
                quote(member.name())
            )));
        }
        let mut names = BTreeSet::new();
        for name in self.roster().map(Self::name) {
            if !names.insert(name) {
                return Err(Error::invalid(format!("the roster has {} twice; rename or remove one", quote(name))));
            }
        }
        Ok(())
    }

    fn is_described_for_a_model(&self) -> bool {
        // A wide character, as in Japanese, says as much as two others.
        let description = self.description.trim();
        description.chars().count().max(description.width()) >= MIN_DESCRIPTION_WIDTH
    }
}

fn validate_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.trim() != name || name.contains(char::is_control) {
        return Err(Error::invalid(format!(
            "a name needs 1 to {MAX_NAME_BYTES} bytes, with no control character and no space at either end"
        )));
    }
    Ok(())
}

pub(super) fn validate_effort(effort: &str) -> Result<()> {
    if !EFFORTS.contains(&effort) {
        return Err(Error::invalid(format!("{} is no effort; write one of {}", quote(effort), EFFORTS.join(", "))));
    }
    Ok(())
}
