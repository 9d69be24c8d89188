//! An agent file as a list of keys with their values, whichever format it was written in.

use serde_json::Value;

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
    pub written: Written,
}

pub(super) enum Written {
    Parsed(Value),
    /// All that follows the key's colon. It is parsed alone, so that a key which we ignore cannot refuse the file.
    Yaml(String),
}

impl Field {
    pub fn value(&self) -> Result<Value, String> {
        match &self.written {
            Written::Parsed(value) => Ok(value.clone()),
            Written::Yaml(text) => parse_yaml(text),
        }
    }

    /// The value as a sentence. Unquoted, a sentence may hold the `: ` and ` #` that YAML would refuse or cut at.
    pub fn prose(&self) -> Result<Value, String> {
        let Written::Yaml(text) = &self.written else { return self.value() };
        let is_quoted_or_block = text.trim_start().starts_with(['"', '\'', '>', '|']);
        if is_quoted_or_block && let Ok(value) = parse_yaml(text) {
            return Ok(value);
        }
        let lines: Vec<&str> = text.trim().lines().map(str::trim).collect();
        Ok(lines.join(" ").into())
    }
}

fn parse_yaml(text: &str) -> Result<Value, String> {
    // YAML takes a bare star for an alias.
    if text.trim() == "*" {
        return Ok("*".into());
    }
    if text.len() > MAX_YAML_BYTES {
        return Err("it is longer than 16 KiB".into());
    }
    match serde_norway::from_str::<Value>(&format!("key: {text}")) {
        Ok(mut pair) => Ok(pair.get_mut("key").map(Value::take).unwrap_or_default()),
        Err(_) => Err(format!("{} is not valid YAML", quote(text.trim()))),
    }
}
