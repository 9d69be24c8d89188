//! Keeping keys and passwords out of stored errors and activity.

const MASK: &str = "[secret]";
/// A shorter value is more likely a setting, and masking it would spoil ordinary words.
const SHORTEST: usize = 6;

/// Whether a variable is named like a key, a token, a secret or a password.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let is_secret_word = |word: &str| {
        ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIALS"].iter().any(|end| word.ends_with(end))
    };
    name.to_ascii_uppercase().split(|c: char| !c.is_ascii_alphabetic()).any(is_secret_word)
}

/// Longest first, so that one inside another does not leave a part of that one showing.
#[derive(Debug, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    /// `known`, with the values of variables that are named like secrets, and the passwords of URLs in any.
    pub fn gather(mut known: Vec<String>, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        for (name, value) in variables {
            let secret = if is_secret_name(&name) { Some(value.trim()) } else { password_in(&value) };
            known.extend(secret.filter(|secret| secret.len() >= SHORTEST).map(String::from));
        }
        known.retain(|secret| !secret.is_empty());
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(known)
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text: String, secret| text.replace(secret, MASK))
    }

    /// How many bytes at the end of the text could be the start of a secret.
    pub fn unfinished(&self, text: &str) -> usize {
        let starts = self.0.iter().flat_map(|secret| secret.char_indices().map(|(end, _)| &secret[..end]));
        starts.filter(|start| text.ends_with(start)).map(str::len).max().unwrap_or(0)
    }
}

pub(crate) fn password_in(url: &str) -> Option<&str> {
    let authority = url.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}
