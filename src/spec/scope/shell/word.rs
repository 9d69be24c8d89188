//! One word of a shell command, and what can be known of its value before the command runs.

use crate::spec::scope::wildcard;

/// What the shell may put in a word's place. Later variants can stand for more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    #[default]
    Literal,
    /// Names of files.
    Glob,
    /// A list such as `{a,b}`.
    Braces,
    /// One word, of what a variable or another command gives.
    Substituted,
    /// Any number of such words.
    Split,
}

#[derive(Clone, Debug, Default)]
pub struct Word {
    pub written: String,
    /// The word without its quotes. Unless the word is literal, `*` stands for what is not known.
    pub text: String,
    pub value: Value,
}

impl Word {
    /// Any number of words, of which nothing is known.
    pub fn unknown() -> Self {
        Self { written: String::new(), text: "*".into(), value: Value::Split }
    }

    pub fn is_literal(&self) -> bool {
        self.value == Value::Literal
    }

    pub fn may_be_several(&self) -> bool {
        matches!(self.value, Value::Glob | Value::Braces | Value::Split)
    }

    pub fn is_substituted(&self) -> bool {
        self.value >= Value::Substituted
    }

    pub fn without_needless_quotes(&self) -> &str {
        if self.is_literal() && !self.text.contains(char::is_whitespace) { &self.text } else { &self.written }
    }

    pub fn is_option(&self) -> bool {
        self.text.len() > 1 && self.text.starts_with('-')
    }

    /// The word as the name of a program or a file, without its folder.
    pub fn name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    pub fn could_be(&self, pattern: &str) -> bool {
        self.fits(&self.text, pattern)
    }

    /// Some file systems find a program in any letter case.
    pub fn could_run(&self, program: &str) -> bool {
        let name = program.rsplit('/').next().filter(|name| !name.contains('*')).unwrap_or(program);
        self.could_be(program) || self.fits(&self.name().to_lowercase(), &name.to_lowercase())
    }

    fn fits(&self, text: &str, pattern: &str) -> bool {
        if self.is_literal() { wildcard::matches(pattern, text) } else { wildcard::overlap(pattern, text) }
    }
}
