//! One word of a shell command, and what can be known of its value before the command runs.

use brush_parser::{
    ParserOptions,
    word::{self, TildeExpr, WordPiece, WordPieceWithSource},
};

use super::{
    tokens::{MAX_BRACKETS, count_brackets},
    wildcard,
};

/// Later variants can stand for more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Value {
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
pub(super) struct Word {
    pub written: String,
    /// Without its quotes. Unless it is literal, `*` stands for what is not known.
    pub text: String,
    pub value: Value,
}

/// A word, with the scripts that are run to get its value.
pub(super) struct Parsed {
    pub word: Word,
    pub scripts: Vec<String>,
    /// The shell puts something in its place, even if we know what.
    pub substitutes: bool,
}

impl Word {
    /// Any number of words, of which nothing is known.
    pub fn unknown() -> Self {
        Self { written: String::new(), text: "*".into(), value: Value::Split }
    }

    /// `None` if it cannot be told what it runs. `line` is the whole command line.
    pub fn parse(written: &str, line: &str, options: &ParserOptions) -> Option<Parsed> {
        let mut reader = Reader { line, ..Reader::default() };
        if let Some(text) = quoted_here_document(written) {
            reader.word.text = text.into();
            reader.substitutes = true;
        } else {
            if written.contains(['$', '`']) && brackets_outside_single_quotes(written) > MAX_BRACKETS {
                return None;
            }
            if has_huge_number_after_tilde(written) {
                return None;
            }
            reader.read(written, &word::parse(written, options).ok()?, false)?;
        }
        Some(reader.finish(written))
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

    /// As a program: without its folder.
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

#[derive(Default)]
struct Reader<'a> {
    line: &'a str,
    substitutes: bool,
    word: Word,
    scripts: Vec<String>,
    /// An expansion outside quotes can give several words.
    may_split: bool,
    /// Where the first `[` or `{` outside quotes is in the text.
    opened: Option<usize>,
}

impl Reader<'_> {
    fn read(&mut self, written: &str, pieces: &[WordPieceWithSource], is_quoted: bool) -> Option<()> {
        for piece in pieces {
            match &piece.piece {
                WordPiece::Text(text) if !is_quoted => self.add_unquoted(text),
                WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => self.word.text.push_str(text),
                WordPiece::AnsiCQuotedText(text) if text.contains('\\') => self.add_unknown(Value::Substituted),
                WordPiece::AnsiCQuotedText(text) => self.word.text.push_str(text),
                WordPiece::EscapeSequence(text) if text == "\\\n" => {}
                WordPiece::EscapeSequence(text) => self.word.text.push_str(text.strip_prefix('\\').unwrap_or(text)),
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.read(written, inner, true)?;
                }
                WordPiece::TildeExpansion(TildeExpr::Home) => self.word.text.push('~'),
                WordPiece::TildeExpansion(_) => self.add_unknown(Value::Substituted),
                WordPiece::CommandSubstitution(script) | WordPiece::BackquotedCommandSubstitution(script) => {
                    self.scripts.push(script.clone());
                    self.may_split |= !is_quoted;
                    self.add_unknown(Value::Substituted);
                }
                WordPiece::ParameterExpansion(_) | WordPiece::ArithmeticExpression(_) => {
                    let source = written.get(piece.start_index + 1..piece.end_index)?;
                    if may_run_a_script(source) {
                        return None;
                    }
                    if let Some(folder) = self.folder_in(source) {
                        self.substitutes = true;
                        self.word.text.push_str(folder);
                        continue;
                    }
                    self.may_split |= !is_quoted || source.contains('@');
                    self.add_unknown(Value::Substituted);
                }
            }
        }
        Some(())
    }

    /// What `$HOME` and `$PWD` stand for at the start of a word, unless the line may set them.
    fn folder_in(&self, expansion: &str) -> Option<&'static str> {
        let name = expansion.trim_matches(['{', '}']);
        let folder = match name {
            "HOME" => "~",
            "PWD" => ".",
            _ => return None,
        };
        let reads = self.line.matches(&format!("${name}")).count() + self.line.matches(&format!("${{{name}}}")).count();
        (self.word.text.is_empty() && self.line.matches(name).count() == reads).then_some(folder)
    }

    fn add_unquoted(&mut self, text: &str) {
        for character in text.chars() {
            match (character, self.opened) {
                ('*' | '?', _) => self.add_unknown(Value::Glob),
                ('[' | '{', None) => {
                    self.opened = Some(self.word.text.len());
                    self.word.text.push(character);
                }
                (']', Some(start)) => self.replace_from(start, Value::Glob),
                ('}', Some(start)) if self.word.value == Value::Braces || is_list(&self.word.text[start..]) => {
                    self.replace_from(start, Value::Braces);
                }
                _ => self.word.text.push(character),
            }
        }
    }

    fn replace_from(&mut self, start: usize, value: Value) {
        self.word.text.truncate(start);
        self.add_unknown(value);
    }

    fn add_unknown(&mut self, value: Value) {
        self.word.text.push('*');
        self.word.value = self.word.value.max(value);
    }

    fn finish(self, written: &str) -> Parsed {
        let word = if self.may_split { Word::unknown() } else { self.word };
        let substitutes = self.substitutes || word.is_substituted();
        Parsed { word: Word { written: written.into(), ..word }, scripts: self.scripts, substitutes }
    }
}

fn is_list(inside_braces: &str) -> bool {
    inside_braces.contains(',') || inside_braces.contains("..")
}

pub(super) fn may_run_a_script(source: &str) -> bool {
    ["$(", "`", "<(", ">(", "${ ", "${|"].iter().any(|sign| source.contains(sign))
}

/// The parser panics on a number after `~` that does not fit its type.
fn has_huge_number_after_tilde(written: &str) -> bool {
    written.split('~').skip(1).any(|after| {
        let digits = after.trim_start_matches(['+', '-']).bytes().take_while(u8::is_ascii_digit);
        digits.count() > 9
    })
}

fn brackets_outside_single_quotes(written: &str) -> usize {
    let inside = written.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    if inside.is_some_and(|inside| !inside.contains('\'')) {
        return 0;
    }
    count_brackets(written)
}

/// The text of `"$(cat <<'EOF' … EOF )"`, which is how coding agents write a commit's message. Knowing it keeps a
/// rule from refusing the commit for what the message could be.
fn quoted_here_document(written: &str) -> Option<&str> {
    let rest = written.strip_prefix("\"$(cat <<'EOF'\n")?.strip_suffix(")\"")?;
    let text = rest.trim_end().strip_suffix("\nEOF")?;
    let ends_early = text.lines().any(|line| line.starts_with("EOF"));
    (!ends_early).then_some(text)
}
