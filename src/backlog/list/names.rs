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
pub(in crate::backlog) struct Namer {
    taken: HashSet<String>,
    /// How many texts have had all of these words.
    counts: HashMap<String, usize>,
}

/// Whether a [`Namer`] may have given the text this name.
pub(in crate::backlog) fn is_made_from(name: &str, text: &str) -> bool {
    let words = words_of(text);
    let all_words = join(&words);
    let has_a_number = name.strip_prefix(&format!("{all_words}-")).is_some_and(|rest| rest.parse::<usize>().is_ok());
    has_a_number || (USUAL_WORDS.min(words.len())..=words.len()).any(|count| join(&words[..count]) == name)
}

fn words_of(text: &str) -> Vec<String> {
    let title = title_of(text).to_lowercase().replace(['\'', '’'], "");
    let words = title.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    let words: Vec<String> = words.map(String::from).collect();
    if words.is_empty() { vec!["task".into()] } else { words }
}

fn join(words: &[String]) -> String {
    head(&words.join("-"), MAX_BYTES).trim_end_matches('-').into()
}

impl Namer {
    pub fn avoiding(taken: HashSet<String>) -> Self {
        Self { taken, counts: HashMap::new() }
    }

    /// Takes more words if an earlier text began in the same way, and a number if no word tells the two apart.
    pub fn name(&mut self, text: &str) -> String {
        let words = words_of(text);
        for count in USUAL_WORDS.min(words.len())..=words.len() {
            let name = join(&words[..count]);
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
        let all_words = join(&words);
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
