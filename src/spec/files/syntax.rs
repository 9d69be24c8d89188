//! The two formats, each read into the same list of keys.

use std::path::Path;

use serde_json::Value;

use super::{Remark, keys::is_known};
use crate::text::quote;

/// The YAML parser's time grows with the square of the nesting, so one value is bounded.
const MAX_YAML_BYTES: usize = 16 << 10;

pub(super) struct Document {
    pub fields: Vec<Field>,
    /// The Markdown after the front matter.
    pub body: String,
}

pub(super) struct Field {
    pub key: String,
    pub line: usize,
    value: Written,
}

enum Written {
    Parsed(Value),
    /// All that follows the key's colon. It is parsed alone, so that a key which we ignore cannot refuse the file.
    Yaml(String),
}

/// `None` in the result means a document that is not an agent file.
type Syntax = fn(&str) -> Result<Option<Document>, Remark>;

pub(super) fn of(path: &Path) -> Option<Syntax> {
    let stem = path.file_stem()?.to_string_lossy().to_lowercase();
    let is_other =
        stem.split('.').next()? == "readme" || [".prompt", ".instructions"].iter().any(|end| stem.ends_with(end));
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "toml" => Some(toml),
        "md" | "markdown" if !is_other => Some(markdown),
        _ => None,
    }
}

impl Field {
    pub fn value(&self) -> Result<Value, String> {
        match &self.value {
            Written::Parsed(value) => Ok(value.clone()),
            // YAML takes a bare star for an alias.
            Written::Yaml(text) if text.trim() == "*" => Ok("*".into()),
            Written::Yaml(text) if text.len() > MAX_YAML_BYTES => Err("it is longer than 16 KiB".into()),
            Written::Yaml(text) => match serde_norway::from_str::<Value>(&format!("key: {text}")) {
                Ok(mut pair) => Ok(pair.get_mut("key").map(Value::take).unwrap_or_default()),
                Err(_) => Err(format!("{} is not valid YAML", quote(text.trim()))),
            },
        }
    }

    /// Whether a line that looks like a key is more of this unquoted description, as `user: "…"` in an example is.
    fn runs_on(&self, key: &str, rest: &str) -> bool {
        let Written::Yaml(text) = &self.value else { return false };
        if !self.key.eq_ignore_ascii_case("description") || text.trim_start().starts_with(['"', '\'']) || is_known(key)
        {
            return false;
        }
        let is_speaker = ["user", "assistant", "human", "context", "example", "examples", "commentary"]
            .contains(&&*key.to_lowercase());
        // A mistyped key has a word or a list, and must get its warning.
        let is_sentence = rest.trim().is_empty() || rest.split(',').any(|part| part.trim().contains(' '));
        is_speaker || key.starts_with(char::is_uppercase) && is_sentence
    }

    /// A sentence. Unquoted, it may hold the `: ` and ` #` that YAML would refuse or cut at.
    pub fn prose(&self) -> Result<Value, String> {
        let Written::Yaml(text) = &self.value else { return self.value() };
        let parsed = text.trim_start().starts_with(['"', '\'', '>', '|']).then(|| self.value().ok()).flatten();
        Ok(parsed.unwrap_or_else(|| text.trim().lines().map(str::trim).collect::<Vec<&str>>().join(" ").into()))
    }
}

fn toml(text: &str) -> Result<Option<Document>, Remark> {
    let breaks: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let line_at = |offset: usize| breaks.partition_point(|&end| end < offset) + 1;
    let table: std::collections::BTreeMap<toml::Spanned<String>, Value> = toml::from_str(text).map_err(|error| {
        (error.span().map_or(1, |span| line_at(span.start)), format!("not valid TOML: {}", error.message()))
    })?;
    let field = |(key, value): (toml::Spanned<String>, Value)| Field {
        line: line_at(key.span().start),
        key: key.into_inner(),
        value: Written::Parsed(value),
    };
    let mut fields: Vec<Field> = table.into_iter().map(field).collect();
    fields.sort_by_key(|field| field.line);
    Ok(Some(Document { fields, body: String::new() }))
}

fn markdown(text: &str) -> Result<Option<Document>, Remark> {
    let mut lines = text.lines().zip(1..).skip_while(|(line, _)| line.trim().is_empty());
    let Some((_, opened)) = lines.next().filter(|(line, _)| line.trim() == "---") else { return Ok(None) };
    let mut fields: Vec<Field> = Vec::new();
    let mut margin = None;
    while let Some((line, number)) = lines.next() {
        let content = line.trim_start_matches([' ', '\t']);
        let indent = line.len() - content.len();
        let is_outermost = margin.is_none_or(|margin| indent <= margin);
        if is_outermost && content.trim_end() == "---" {
            let body = lines.map(|(line, _)| line).collect::<Vec<&str>>().join("\n");
            return Ok(Some(Document { fields, body }));
        }
        if is_outermost && content.starts_with('#') || fields.is_empty() && content.is_empty() {
            continue;
        }
        let is_key = |key: &&str| {
            key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c))
        };
        let pair = content.split_once(':').filter(|_| is_outermost);
        let pair =
            pair.and_then(|(key, rest)| Some((Some(key.trim().trim_matches(['"', '\''])).filter(is_key)?, rest)));
        let pair = pair.filter(|(key, rest)| !fields.last().is_some_and(|above| above.runs_on(key, rest)));
        match (pair, fields.last_mut()) {
            (Some((key, rest)), _) => {
                margin.get_or_insert(indent);
                fields.push(Field { key: key.into(), line: number, value: Written::Yaml(rest.into()) });
            }
            (None, Some(Field { key, value: Written::Yaml(value), .. }))
                if continues(key, value, content, is_outermost) =>
            {
                value.extend(["\n", line]);
            }
            _ => return Err((number, format!("expected `key: value`, not {}", quote(content)))),
        }
    }
    Err((opened, "the front matter has no closing `---`".into()))
}

/// Whether a line belongs to the value above it. A mistyped `tools` line must not vanish into another key's value.
fn continues(key: &str, value: &str, line: &str, is_outermost: bool) -> bool {
    let is_block = value.trim_start_matches(' ').starts_with(['>', '|', '\n']) || value.is_empty();
    let word = line.split([' ', ':', '=']).next().unwrap_or_default();
    let is_tools = word.eq_ignore_ascii_case("tools") && (is_outermost || line[word.len()..].starts_with(':'));
    if is_tools && (is_outermost || !is_block) {
        return false;
    }
    !is_outermost || line.is_empty() || line.starts_with(['-', ']', '}']) || key.eq_ignore_ascii_case("description")
}
