//! Reading tasks from JSON or JSON Lines, and the keys that front matter shares with them.

use serde_json::{Map, Value};

use super::{
    names::Namer,
    source::{check_count, with_plain_line_ends},
    task::Task,
};
use crate::text::quote;

pub(super) fn read(text: &str) -> Result<Vec<Task>, String> {
    let mut namer = Namer::default();
    let mut tasks = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter() {
        let items = match value.map_err(|error| format!("it is not valid JSON: {error}"))? {
            Value::Array(items) => items,
            item => vec![item],
        };
        for item in items {
            let number = tasks.len() + 1;
            check_count(number)?;
            tasks.push(task_of(item, &mut namer).map_err(|why| format!("task {number}: {why}"))?);
        }
    }
    Ok(tasks)
}

fn task_of(item: Value, namer: &mut Namer) -> Result<Task, String> {
    let fields = match item {
        Value::Object(fields) => Fields::new(fields)?,
        Value::String(text) => return Ok(Task::new(namer.name(&text), with_plain_line_ends(&text))),
        other => return Err(format!("expected an object with a `title`, not {}", quote(&other.to_string()))),
    };
    let title = fields.text("title")?.unwrap_or_default();
    let body = fields.text("body")?.unwrap_or_default();
    if title.is_empty() && body.is_empty() {
        return Err("it has no `title` and no `body`".into());
    }
    let text = with_plain_line_ends(&format!("{title}\n\n{body}"));
    let name = match fields.text("name")? {
        Some(name) => name,
        None => fields.text("number")?.unwrap_or_else(|| namer.name(&text)),
    };
    fields.add_order_and_agent(Task::new(name, text))
}

/// An object's fields, with their keys in lower case.
#[derive(Default)]
pub(super) struct Fields(Map<String, Value>);

impl Fields {
    pub fn new(written: Map<String, Value>) -> Result<Self, String> {
        let mut fields = Map::new();
        for (key, value) in written {
            if fields.insert(key.trim().to_lowercase(), value).is_some() {
                return Err(format!("it has the key {} twice; keep one", quote(&key)));
            }
        }
        Ok(Self(fields))
    }

    /// Gives `None` for a field that is missing, null or blank.
    pub fn text(&self, key: &str) -> Result<Option<String>, String> {
        text_of(key, self.0.get(key).unwrap_or(&Value::Null))
    }

    pub fn add_order_and_agent(&self, mut task: Task) -> Result<Task, String> {
        task.agent = self.text("agent")?;
        if let Some(Value::Array(names)) = self.0.get("after") {
            for name in names {
                task.after.extend(text_of("after", name)?);
            }
        } else if let Some(names) = self.text("after")? {
            task.after = names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
        }
        Ok(task)
    }
}

fn text_of(key: &str, value: &Value) -> Result<Option<String>, String> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) if text.trim().is_empty() => Ok(None),
        Value::String(text) => Ok(Some(text.trim().into())),
        Value::Number(number) => Ok(Some(number.to_string())),
        other => Err(format!("`{key}` must be a text or a number, not {}", quote(&other.to_string()))),
    }
}
