//! Reading one word with the shell parser, past the inputs on which that parser panics or hangs.

use brush_parser::{
    ParserOptions,
    word::{self, TildeExpr, WordPiece, WordPieceWithSource},
};

use super::{
    script::Unreadable,
    tokens::{MAX_BRACKETS, count_brackets},
    word::{Value, Word},
};

/// A word, with the scripts that are run to get its value.
pub(super) struct ParsedWord {
    pub word: Word,
    pub scripts: Vec<String>,
    /// Whether the shell puts something in the word's place, even if we know what.
    pub substitutes: bool,
}

/// `line` is the whole command line that has the word.
pub(super) fn parse_word(written: &str, line: &str, options: &ParserOptions) -> Result<ParsedWord, Unreadable> {
    let mut reader = WordReader { line, ..WordReader::default() };
    if let Some(text) = quoted_here_document(written) {
        reader.word.text = text.into();
        reader.substitutes = true;
        return Ok(reader.finish(written));
    }
    if written.contains(['$', '`']) && brackets_outside_single_quotes(written) > MAX_BRACKETS {
        return Err(Unreadable);
    }
    if has_huge_number_after_tilde(written) {
        return Err(Unreadable);
    }
    let pieces = word::parse(written, options).map_err(|_| Unreadable)?;
    reader.read(written, &pieces, Quoting::Unquoted)?;
    Ok(reader.finish(written))
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Unquoted,
    DoubleQuoted,
}

#[derive(Default)]
struct WordReader<'a> {
    line: &'a str,
    substitutes: bool,
    word: Word,
    scripts: Vec<String>,
    /// An expansion outside quotes can give several words.
    may_split: bool,
    /// Where the first `[` or `{` outside quotes is in the text.
    opened: Option<usize>,
}

impl WordReader<'_> {
    fn read(&mut self, written: &str, pieces: &[WordPieceWithSource], quoting: Quoting) -> Result<(), Unreadable> {
        let is_quoted = quoting == Quoting::DoubleQuoted;
        for piece in pieces {
            match &piece.piece {
                WordPiece::Text(text) if !is_quoted => self.add_unquoted(text),
                WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => self.word.text.push_str(text),
                WordPiece::AnsiCQuotedText(text) if text.contains('\\') => self.add_unknown(Value::Substituted),
                WordPiece::AnsiCQuotedText(text) => self.word.text.push_str(text),
                WordPiece::EscapeSequence(text) if text == "\\\n" => {}
                WordPiece::EscapeSequence(text) => self.word.text.push_str(text.strip_prefix('\\').unwrap_or(text)),
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.read(written, inner, Quoting::DoubleQuoted)?;
                }
                WordPiece::TildeExpansion(TildeExpr::Home) => self.word.text.push('~'),
                WordPiece::TildeExpansion(_) => self.add_unknown(Value::Substituted),
                WordPiece::CommandSubstitution(script) | WordPiece::BackquotedCommandSubstitution(script) => {
                    self.scripts.push(script.clone());
                    self.may_split |= !is_quoted;
                    self.add_unknown(Value::Substituted);
                }
                WordPiece::ParameterExpansion(_) | WordPiece::ArithmeticExpression(_) => {
                    let source = written.get(piece.start_index + 1..piece.end_index).ok_or(Unreadable)?;
                    if may_run_a_script(source) {
                        return Err(Unreadable);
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
        Ok(())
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
        let is_only_read = self.line.matches(name).count() == reads;
        let starts_the_word = self.word.text.is_empty();
        (starts_the_word && is_only_read).then_some(folder)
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

    fn finish(self, written: &str) -> ParsedWord {
        let word = if self.may_split { Word::unknown() } else { self.word };
        let substitutes = self.substitutes || word.is_substituted();
        ParsedWord { word: Word { written: written.into(), ..word }, scripts: self.scripts, substitutes }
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
