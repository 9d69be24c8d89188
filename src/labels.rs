//! Small string pairs by which people find roots and agents.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Text, text::quote};

const MAX_LABELS: usize = 16;
const MAX_KEY_BYTES: usize = 64;
const MAX_VALUE_BYTES: usize = 256;
/// The command line keeps what it needs to know of a root under keys that start with this prefix.
const RESERVED_PREFIX: &str = "subagents.";
const MAX_RESERVED_LABELS: usize = 4;
const MAX_RESERVED_VALUE_BYTES: usize = 16 << 10;

/// The labels of a root or a child: at most 16, each with a key of 1 to 64 bytes without `=`, and a value of up to 256.
/// Keys that start with `subagents.` are the command line's, and come on top of those.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels(BTreeMap<Text, Text>);

impl Labels {
    /// No labels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one label.
    #[must_use]
    pub fn with(mut self, key: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.0.insert(Text::new(key), Text::new(value));
        self
    }

    /// The value of the label with this key.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(Text::as_str)
    }

    /// Each key with its value, sorted by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Whether there are no labels.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether each of `wanted` is among these.
    pub fn includes(&self, wanted: &Self) -> bool {
        wanted.iter().all(|(key, value)| self.get(key) == Some(value))
    }

    pub(crate) fn updated(&self, newer: &Self) -> Self {
        let mut merged = self.clone();
        merged.0.extend(newer.0.clone());
        merged
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let reserved = self.0.keys().filter(|key| key.starts_with(RESERVED_PREFIX)).count();
        if self.0.len() > MAX_LABELS + reserved.min(MAX_RESERVED_LABELS) {
            return Err(Error::invalid(format!("{} labels are too many; keep at most {MAX_LABELS}", self.0.len())));
        }
        for (key, value) in self.iter() {
            let max_bytes = if key.starts_with(RESERVED_PREFIX) { MAX_RESERVED_VALUE_BYTES } else { MAX_VALUE_BYTES };
            let is_valid_key = !key.is_empty() && key.len() <= MAX_KEY_BYTES && !key.contains('=');
            if !is_valid_key || value.len() > max_bytes {
                return Err(Error::invalid(format!(
                    "the label {} needs a key of 1 to {MAX_KEY_BYTES} bytes with no `=`, and a value of at most \
                     {MAX_VALUE_BYTES}; put longer text in the input",
                    quote(key)
                )));
            }
        }
        Ok(())
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (Text::new(key), Text::new(value))).collect())
    }
}
