//! What the user has set for an `AcpRunner`, and the names that follow from that.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{AgentSpec, Error, Prices, text::head};

const MAX_SERVICE_NAME_BYTES: usize = 100;

/// What becomes of a coding agent's request that no rule decides.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::Display, strum::EnumString, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[strum(parse_err_ty = Error, parse_err_fn = unknown_approval)]
#[non_exhaustive]
pub enum Approve {
    /// A person is asked, unless the agent is [confined](crate::AgentSpec::sandbox). Then the request is granted.
    #[default]
    Ask,
    /// The request is granted.
    All,
    /// The request is refused.
    None,
}

fn unknown_approval(word: &str) -> Error {
    Error::setup(format!("{word:?} is none of ask, all and none"))
}

#[derive(Clone, Debug)]
pub(super) struct AcpSettings {
    pub approve: Approve,
    pub start_timeout: Duration,
    pub subagents_program: PathBuf,
    pub prices: Prices,
}

impl Default for AcpSettings {
    fn default() -> Self {
        Self {
            approve: Approve::Ask,
            start_timeout: Duration::from_secs(60),
            subagents_program: "subagents".into(),
            prices: Prices::new(),
        }
    }
}

impl AcpSettings {
    /// The name under which the agent's price is looked up: its model's, if that has a price, and otherwise its own.
    pub fn priced_as(&self, spec: &AgentSpec) -> String {
        match spec.get_model() {
            Some(model) if self.prices.has(model) => model.into(),
            _ => service_name(spec),
        }
    }
}

/// The name of a coding agent's gate: a preset's name, or the words of a command without their folders.
pub(super) fn service_name(spec: &AgentSpec) -> String {
    let words: Vec<&str> = spec.get_acp().iter().filter_map(|word| word.rsplit('/').next()).collect();
    let name = words.join(" ").replace(char::is_control, " ");
    if name.trim().is_empty() { "acp".into() } else { head(name.trim(), MAX_SERVICE_NAME_BYTES).into() }
}
