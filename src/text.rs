//! Shared immutable text, and cutting it safely.

use std::{borrow::Borrow, fmt, ops::Deref};

use serde::{Deserialize, Serialize};

/// A short `LeanString` is inline. Small allocations that outlive their turn would fragment the heap between those of
/// the actors.
#[cfg(feature = "perf")]
type Storage = lean_string::LeanString;
#[cfg(not(feature = "perf"))]
type Storage = std::sync::Arc<str>;

/// The most of somebody else's text that an error message shows.
const MAX_QUOTED_BYTES: usize = 120;
const MAX_LISTED_ITEMS: usize = 50;

/// An immutable string that is cheap to clone. It dereferences to `str`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Text(Storage);

impl Text {
    pub(crate) fn new(text: impl AsRef<str>) -> Self {
        Self(Storage::from(text.as_ref()))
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

/// The end of `text`, in at most `bytes`.
pub(crate) fn last_bytes(text: &str, bytes: usize) -> &str {
    let start = text.ceil_char_boundary(text.len().saturating_sub(bytes));
    &text[start..]
}

/// Someone else's text, bounded and escaped, for use inside an error message.
pub(crate) fn quote(text: &str) -> String {
    let shown = head(text, MAX_QUOTED_BYTES);
    let ellipsis = if shown.len() < text.len() { "…" } else { "" };
    format!("{shown:?}{ellipsis}")
}

/// A list for an error message: at most fifty items, and "none" if it is empty.
pub(crate) fn listing<T: fmt::Display>(items: &[T]) -> String {
    if items.is_empty() {
        return "none".into();
    }
    let mut words: Vec<String> = items.iter().take(MAX_LISTED_ITEMS).map(T::to_string).collect();
    if items.len() > MAX_LISTED_ITEMS {
        words.push(format!("and {} more", items.len() - MAX_LISTED_ITEMS));
    }
    words.join(", ")
}

/// The JSON in a reply, which models like to put in a code block.
#[cfg(any(feature = "model", feature = "acp"))]
pub(crate) fn without_code_block(text: &str) -> &str {
    if let Some(opened) = text.trim().strip_prefix("```")
        && let Some((_language, rest)) = opened.split_once('\n')
        && let Some(inside) = rest.strip_suffix("```")
    {
        return inside.trim();
    }
    text.trim()
}
