//! The forms in which git prints and reads text, lists, paths and the names of objects.

use crate::text::head;

const SHORT_ID_DIGITS: usize = 12;
const SHA1_DIGITS: usize = 40;
pub const SHA256_DIGITS: usize = 64;

pub fn as_text(printed: &[u8]) -> String {
    String::from_utf8_lossy(printed).trim_end_matches('\n').into()
}

/// The items of a list that git printed with `-z`.
pub fn split_list(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == 0).filter(|item| !item.is_empty())
}

/// A list for git to read with `-z`.
pub fn join_list<'a>(items: impl IntoIterator<Item = &'a Vec<u8>>) -> Vec<u8> {
    let mut list = Vec::new();
    for item in items {
        list.extend(item);
        list.push(0);
    }
    list
}

/// Whether the text is an object's full name. Text from an agent's files must pass this before git gets it.
pub fn is_object_id(text: &str) -> bool {
    matches!(text.len(), SHA1_DIGITS | SHA256_DIGITS) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A commit's name for a person.
pub fn short(commit: &str) -> &str {
    head(commit, SHORT_ID_DIGITS)
}

/// The folders that a path of git's lies in, from the top down.
pub fn folders_above(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    (0..path.len()).filter(|&end| path[end] == b'/').map(|end| &path[..end])
}
