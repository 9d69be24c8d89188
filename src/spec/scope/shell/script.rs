//! What is known of a command line once it has been read.

use super::word::Word;

/// It cannot be told what a line, or a part of a line, runs.
pub struct Unreadable;

pub struct Script {
    pub invocations: Vec<Invocation>,
    pub redirects: Vec<Redirect>,
    /// A plain line substitutes nothing, defines nothing, and redirects to no file.
    pub is_plain: bool,
    pub(super) loops: Vec<Loop>,
}

/// One program with its arguments.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// The variables that are set for the program.
    pub assignments: Vec<Word>,
    pub words: Vec<Word>,
    /// Whether the invocation is inside an argument of another, as in `sh -c '…'`.
    pub is_nested: bool,
}

pub struct Redirect {
    pub file: Word,
    pub direction: Direction,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Read,
    Write,
}

/// A `for` whose variable nothing else sets.
pub(super) struct Loop {
    pub variable: String,
    pub values: Vec<Word>,
}

impl Script {
    /// What the word can be: a loop's values if the word is that loop's variable, and otherwise the word itself.
    pub fn values_of<'a>(&'a self, word: &'a Word) -> Vec<&'a Word> {
        let Some(variable) = word.written.trim_matches('"').strip_prefix('$') else { return vec![word] };
        let variable = variable.trim_matches(['{', '}']);
        let mut values = Vec::new();
        for for_loop in &self.loops {
            if for_loop.variable == variable {
                values.extend(&for_loop.values);
            }
        }
        if values.is_empty() { vec![word] } else { values }
    }
}
