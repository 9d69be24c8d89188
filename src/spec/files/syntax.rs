//! Reading the two formats, TOML and Markdown with front matter, into a [`Document`].

use std::{collections::BTreeMap, path::Path};

use serde_json::Value;

use super::{
    document::{Document, Field, Written},
    folder::{FIRST_LINE, Remark},
    key_names::is_known,
};
use crate::text::quote;

/// The line before and after the front matter.
const DELIMITER: &str = "---";
/// The words before a colon in the examples that descriptions have, as in `user: "…"`.
const SPEAKERS: [&str; 7] = ["user", "assistant", "human", "context", "example", "examples", "commentary"];

#[derive(Clone, Copy)]
pub(super) enum Format {
    Toml,
    Markdown,
}

impl Format {
    /// Gives `None` if the file's name shows that it is no agent file.
    pub fn of(path: &Path) -> Option<Self> {
        let stem = path.file_stem()?.to_string_lossy().to_lowercase();
        let is_readme = stem.split('.').next() == Some("readme");
        let is_prompt = stem.ends_with(".prompt") || stem.ends_with(".instructions");
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "toml" => Some(Self::Toml),
            "md" | "markdown" if !is_readme && !is_prompt => Some(Self::Markdown),
            _ => None,
        }
    }

    /// Gives `None` for Markdown that has no front matter.
    pub fn parse(self, text: &str) -> Result<Option<Document>, Remark> {
        match self {
            Self::Toml => parse_toml(text).map(Some),
            Self::Markdown => parse_markdown(text),
        }
    }
}

fn parse_toml(text: &str) -> Result<Document, Remark> {
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let line_at = |offset: usize| line_ends.partition_point(|&end| end < offset) + 1;
    let table: BTreeMap<toml::Spanned<String>, Value> = toml::from_str(text).map_err(|error| {
        let line = error.span().map_or(FIRST_LINE, |span| line_at(span.start));
        Remark::new(line, format!("not valid TOML: {}", error.message()))
    })?;
    let mut fields = Vec::new();
    for (key, value) in table {
        let line = line_at(key.span().start);
        fields.push(Field { key: key.into_inner(), line, written: Written::Parsed(value) });
    }
    fields.sort_by_key(|field| field.line);
    Ok(Document { fields, body: String::new() })
}

fn parse_markdown(text: &str) -> Result<Option<Document>, Remark> {
    let mut lines = text.lines().zip(FIRST_LINE..).skip_while(|(line, _)| line.trim().is_empty());
    let Some((opening, opening_number)) = lines.next() else { return Ok(None) };
    if opening.trim() != DELIMITER {
        return Ok(None);
    }
    let mut fields: Vec<Field> = Vec::new();
    // The first key's indent is that of all keys. A line that is indented more is inside a value.
    let mut key_indent = None;
    while let Some((text, number)) = lines.next() {
        let content = text.trim_start_matches([' ', '\t']);
        let indent = text.len() - content.len();
        let line = Line { content, is_outermost: key_indent.is_none_or(|key_indent| indent <= key_indent) };
        if line.is_outermost && content.trim_end() == DELIMITER {
            let body: Vec<&str> = lines.map(|(text, _)| text).collect();
            return Ok(Some(Document { fields, body: body.join("\n") }));
        }
        let is_comment = line.is_outermost && content.starts_with('#');
        let is_leading_blank = fields.is_empty() && content.is_empty();
        if is_comment || is_leading_blank {
            continue;
        }
        if let Some((key, rest)) = line.as_key_and_value()
            && !fields.last().is_some_and(|above| is_more_description(above, key, rest))
        {
            key_indent.get_or_insert(indent);
            fields.push(Field { key: key.into(), line: number, written: Written::Yaml(rest.into()) });
        } else if let Some(Field { key, written: Written::Yaml(value), .. }) = fields.last_mut()
            && line.continues(key, value)
        {
            value.push('\n');
            value.push_str(text);
        } else {
            return Err(Remark::new(number, format!("expected `key: value`, not {}", quote(content))));
        }
    }
    Err(Remark::new(opening_number, "the front matter has no closing `---`"))
}

/// One line of front matter.
struct Line<'a> {
    /// The line without its indent.
    content: &'a str,
    /// Whether the line is indented no more than the keys are.
    is_outermost: bool,
}

impl Line<'_> {
    fn as_key_and_value(&self) -> Option<(&str, &str)> {
        if !self.is_outermost {
            return None;
        }
        let (key, value) = self.content.split_once(':')?;
        let key = key.trim().trim_matches(['"', '\'']);
        let is_allowed = |letter: char| letter.is_alphanumeric() || "_- ".contains(letter);
        let is_key = key.starts_with(char::is_alphabetic) && key.chars().all(is_allowed);
        is_key.then_some((key, value))
    }

    /// Whether the line belongs to the value above it. A mistyped `tools` line must not vanish into another key's value.
    fn continues(&self, key_above: &str, value_above: &str) -> bool {
        let first_word = self.content.split([' ', ':', '=']).next().unwrap_or_default();
        let starts_with_tools = first_word.eq_ignore_ascii_case("tools");
        if self.is_outermost {
            let is_list_or_blank = self.content.is_empty() || self.content.starts_with(['-', ']', '}']);
            return !starts_with_tools && (is_list_or_blank || key_above.eq_ignore_ascii_case("description"));
        }
        let is_in_block = value_above.is_empty() || value_above.trim_start_matches(' ').starts_with(['>', '|', '\n']);
        let is_tools_key = starts_with_tools && self.content[first_word.len()..].starts_with(':');
        is_in_block || !is_tools_key
    }
}

/// Whether a line that looks like a key is more of an unquoted description above it, as `user: "…"` in an example is.
fn is_more_description(above: &Field, key: &str, rest: &str) -> bool {
    let Written::Yaml(text) = &above.written else { return false };
    let is_quoted = text.trim_start().starts_with(['"', '\'']);
    if !above.key.eq_ignore_ascii_case("description") || is_quoted || is_known(key) {
        return false;
    }
    let is_speaker = SPEAKERS.contains(&key.to_lowercase().as_str());
    // A mistyped key has a word or a list, and must get its warning.
    let is_sentence = rest.trim().is_empty() || rest.split(',').any(|part| part.trim().contains(' '));
    is_speaker || (key.starts_with(char::is_uppercase) && is_sentence)
}
