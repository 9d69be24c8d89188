//! The hash that pins a spec and everything in its roster.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::agent::AgentSpec;
use crate::{Text, json};

/// `sha256:` and the hash of a spec's canonical JSON: keys and sets sorted, `\n` line endings, defaults left out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version(Text);

impl AgentSpec {
    /// The hash that pins this spec and its whole roster.
    pub fn version(&self) -> Version {
        let mut value = self.to_json();
        normalise(&mut value);
        let hash = Sha256::digest(json::canonical(value));
        Version(format!("sha256:{hash:x}").into())
    }
}

impl Version {
    /// The text, from `sha256:` on.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Takes out the differences that must not change a Version: line endings, and the order of the roster.
fn normalise(spec: &mut Value) {
    for field in ["description", "instructions"] {
        if let Some(Value::String(prose)) = spec.get_mut(field) {
            *prose = prose.replace("\r\n", "\n").replace('\r', "\n");
        }
    }
    if let Some(Value::Array(roster)) = spec.get_mut("roster") {
        for member in roster.iter_mut() {
            normalise(member);
        }
        roster.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
    }
}

/// A spec with its Version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pinned {
    pub version: Version,
    pub spec: Arc<AgentSpec>,
}

impl Pinned {
    pub fn new(spec: Arc<AgentSpec>) -> Self {
        Self { version: spec.version(), spec }
    }
}

// A spec holds no floating-point number outside its JSON Schema, and JSON has no NaN.
impl Eq for Pinned {}
