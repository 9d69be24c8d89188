//! A person's comments on lines, and their own words, as one message to the agent.

use serde::Deserialize;

use super::fields::Fields;
use crate::Failure;

#[derive(Deserialize)]
struct Comment {
    file: String,
    line: u64,
    /// Whether the change removes the line. Its number is then the one from before the change.
    is_removed: bool,
    /// The line's own text, since its number may have changed by the time that the agent reads this.
    code: String,
    text: String,
}

pub fn text_of(fields: &Fields) -> Result<String, Failure> {
    let mut comments: Vec<Comment> = serde_json::from_str(fields.comments.as_deref().unwrap_or("[]"))?;
    comments.retain(|comment| !comment.text.trim().is_empty());
    comments.sort_by(|one, other| one.file.cmp(&other.file).then(one.line.cmp(&other.line)));

    let mut paragraphs = Vec::new();
    if !comments.is_empty() {
        paragraphs.push("These are comments on your change. Act on each of them.".to_owned());
    }
    for Comment { file, line, is_removed, code, text } in &comments {
        let place = if *is_removed { format!("{file}, removed line {line}") } else { format!("{file}, line {line}") };
        paragraphs.push(format!("{place}:\n> {code}\n{}", text.trim()));
    }
    if !fields.text.trim().is_empty() {
        paragraphs.push(fields.typed_text());
    }
    if paragraphs.is_empty() {
        return Err("the message is empty".into());
    }
    Ok(paragraphs.join("\n\n"))
}
