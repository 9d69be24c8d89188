//! Small string pairs by which people find roots and agents.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Text, text::quote};

const MOST: usize = 16;
const KEY_BYTES: usize = 64;
const VALUE_BYTES: usize = 256;
/// Of the keys under which the command line keeps what it needs to know of a root.
const OWN_PREFIX: &str = "subagents.";
const MOST_OWN: usize = 4;
const OWN_VALUE_BYTES: usize = 16 << 10;

/// The labels of a root or a child: at most 16, each with a key of 1 to 64 bytes without `=`, and a value of up to 256.
/// Keys that start with `subagents.` are the command line's, and come on top of those.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels(BTreeMap<Text, Text>);

impl Labels {
    /// No labels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one.
    #[must_use]
    pub fn with(mut self, key: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.0.insert(Text::new(key), Text::new(value));
        self
    }

    /// The value of one.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(Text::as_str)
    }

    /// Each key with its value, sorted by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Whether there are none.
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
        let own = self.iter().filter(|(key, _)| key.starts_with(OWN_PREFIX)).count();
        if self.0.len() > MOST + own.min(MOST_OWN) {
            return Err(Error::invalid(format!("{} labels are too many; keep at most {MOST}", self.0.len())));
        }
        for (key, value) in self.iter() {
            let most_bytes = if key.starts_with(OWN_PREFIX) { OWN_VALUE_BYTES } else { VALUE_BYTES };
            if key.is_empty() || key.len() > KEY_BYTES || key.contains('=') || value.len() > most_bytes {
                return Err(Error::invalid(format!(
                    "the label {} needs a key of 1 to {KEY_BYTES} bytes with no `=`, and a value of at most \
                     {VALUE_BYTES}; put longer text in the input",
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
