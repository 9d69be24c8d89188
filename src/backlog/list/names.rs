//! Naming a task by its first words.

use std::collections::{HashMap, HashSet};

use super::task::title_of;
use crate::text::head;

const USUAL_WORDS: usize = 5;
const MAX_BYTES: usize = 80;

/// The form in which names are compared.
pub(in crate::backlog) fn normal(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Names the texts of one list in turn. A later text never changes the name of an earlier one.
#[derive(Default)]
pub(super) struct Namer {
    taken: HashSet<String>,
    /// How many texts have had all of these words.
    counts: HashMap<String, usize>,
}

impl Namer {
    /// Takes more words if an earlier text began in the same way, and a number if no word tells the two apart.
    pub fn name(&mut self, text: &str) -> String {
        let title = title_of(text).to_lowercase().replace(['\'', '’'], "");
        let mut words: Vec<&str> = title.split(|letter: char| !letter.is_alphanumeric()).collect();
        words.retain(|word| !word.is_empty());
        if words.is_empty() {
            words.push("task");
        }
        let join = |count: usize| head(&words[..count].join("-"), MAX_BYTES).trim_end_matches('-').to_owned();
        for count in USUAL_WORDS.min(words.len())..=words.len() {
            if self.taken.insert(join(count)) {
                return join(count);
            }
        }
        let all_words = join(words.len());
        let count = self.counts.entry(all_words.clone()).or_insert(1);
        loop {
            *count += 1;
            let name = format!("{all_words}-{count}");
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}
