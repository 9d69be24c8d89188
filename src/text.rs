//! Shared immutable text, and cutting it safely.

use std::{borrow::Borrow, fmt, ops::Deref};

use lean_string::LeanString;
use serde::{Deserialize, Serialize};

/// An immutable string that is cheap to clone. It dereferences to `str`.
// A short one is inline. Small allocations that outlive their turn would fragment the heap between the actors'.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Text(LeanString);

impl Text {
    pub(crate) fn new(text: impl AsRef<str>) -> Self {
        Self(LeanString::from(text.as_ref()))
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        self
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        self
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

/// The longest start of `text` that fits in `bytes` and ends on a character boundary.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Someone else's text, bounded and escaped, for use inside an error message.
pub(crate) fn quote(text: &str) -> String {
    let shown = head(text, 120);
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}

/// A list for an error message: at most fifty items, and "none" if it is empty.
pub(crate) fn listing<T: fmt::Display>(items: &[T]) -> String {
    const SHOWN: usize = 50;
    let mut words: Vec<String> = items.iter().take(SHOWN).map(T::to_string).collect();
    match items.len() {
        0 => words.push("none".into()),
        n if n > SHOWN => words.push(format!("and {} more", n - SHOWN)),
        _ => {}
    }
    words.join(", ")
}

/// The JSON in a reply, which models like to put in a code block.
#[cfg(any(feature = "model", feature = "acp"))]
pub(crate) fn without_code_block(text: &str) -> &str {
    let block = text.trim().strip_prefix("```").and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
    block.unwrap_or(text).trim()
}
