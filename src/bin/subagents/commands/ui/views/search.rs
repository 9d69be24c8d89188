//! Finding roots by what a person types. A root must fit every word.

use subagents::{
    Labels, Result, Status,
    observe::{Observer, Overview},
};

use crate::html::words::INTERRUPTED;

/// Fewer digits than this would be the start or the end of many ids by chance.
const MIN_ID_DIGITS: usize = 6;

pub const ASKING: &str = "asking";

pub async fn keep_matches(observer: &Observer, trees: &mut Vec<Overview>, search: &str) -> Result<()> {
    // A whole name may have spaces, or look like a label.
    let is_named = |tree: &Overview| tree.root.name == search.trim();
    for word in search.split_whitespace() {
        if let Some(label) = word.split_once('=') {
            let labelled = observer.roots_labelled(&Labels::from_iter([label])).await?;
            trees.retain(|tree| is_named(tree) || labelled.iter().any(|root| root.id == tree.root.id));
        } else {
            trees.retain(|tree| fits(tree, &word.to_lowercase()));
        }
    }
    Ok(())
}

/// `word` is in lower case.
pub fn fits(tree: &Overview, word: &str) -> bool {
    let id = tree.root.id.to_string();
    let is_id = word.len() >= MIN_ID_DIGITS && (id.starts_with(word) || id.ends_with(word));
    let is_label = tree.labels.iter().any(|(key, value)| key.to_lowercase() == word || value.to_lowercase() == word);
    is_id || is_label || stands_so(tree, word) || tree.root.name.to_lowercase().contains(word)
}

fn stands_so(tree: &Overview, word: &str) -> bool {
    match word.parse() {
        Ok(Status::Running) if tree.root.is_abandoned() => false,
        // A tree in which only some have completed has not.
        Ok(Status::Completed) => tree.status == Status::Completed,
        Ok(status) => tree.status == status || tree.statuses.contains_key(&status),
        Err(_) => (word == ASKING && tree.open_asks > 0) || (word == INTERRUPTED && tree.root.is_abandoned()),
    }
}
