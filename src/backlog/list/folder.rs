//! Reading a folder that has a file for each task.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::{
    json::Fields,
    source::{Allowance, check_count},
    task::{Task, title_of},
};
use crate::text::quote;

const EXTENSIONS: [&str; 4] = ["md", "markdown", "txt", "text"];
/// The line before and after the front matter.
const DELIMITER: &str = "---";
/// The YAML parser's time grows with the square of the nesting.
const MAX_FRONT_MATTER_BYTES: usize = 16 << 10;

pub(super) fn read(folder: &Path) -> Result<Vec<Task>, String> {
    let mut allowance = Allowance::new();
    let mut tasks = Vec::new();
    for file in task_files(folder)? {
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        let task = allowance.read_file(&file).and_then(|text| task_of(without_extension(&file_name), &text));
        tasks.push(task.map_err(|why| format!("{}: {why}", quote(&file_name)))?);
    }
    if tasks.is_empty() {
        return Err("the folder has no Markdown or text file".into());
    }
    Ok(tasks)
}

/// Subfolders, hidden files and editors' backups are left out.
fn task_files(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(|error| error.to_string())? {
        let entry = entry.map_err(|error| error.to_string())?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && without_extension(&name) != name && !entry.path().is_dir() {
            files.push(entry.path());
            check_count(files.len())?;
        }
    }
    files.sort();
    Ok(files)
}

fn without_extension(name: &str) -> &str {
    match name.rsplit_once('.') {
        Some((stem, extension)) if EXTENSIONS.contains(&extension.to_lowercase().as_str()) => stem,
        _ => name,
    }
}

fn task_of(name: &str, text: &str) -> Result<Task, String> {
    let mut lines = text.trim_start().lines();
    if lines.next().map(str::trim_end) != Some(DELIMITER) {
        return Ok(Task::new(name, text));
    }
    let lines: Vec<&str> = lines.collect();
    let end = lines.iter().position(|line| line.trim_end() == DELIMITER);
    let end = end.ok_or("the front matter has no closing `---`")?;
    let fields = read_front_matter(&lines[..end])?;

    let mut text = lines[end + 1..].join("\n");
    if let Some(title) = fields.text("title")?
        && title != title_of(&text)
    {
        text = format!("{title}\n\n{}", text.trim());
    }
    let mut task = fields.add_order_and_agent(Task::new(name, text))?;
    for earlier in &mut task.after {
        *earlier = without_extension(earlier).into();
    }
    Ok(task)
}

/// Only our own keys are read, so that another tool's cannot refuse the file.
fn read_front_matter(lines: &[&str]) -> Result<Fields, String> {
    let mut fields = Map::new();
    for (place, line) in lines.iter().enumerate() {
        let Some((key, start)) = line.split_once(':') else { continue };
        let key = key.trim_end().to_lowercase();
        if !["after", "agent", "title"].contains(&key.as_str()) {
            continue;
        }
        let rest =
            lines[place + 1..].iter().take_while(|line| line.is_empty() || line.starts_with([' ', '\t', '-', ']']));
        let written: Vec<&str> = [start].into_iter().chain(rest.copied()).collect();
        let value = value_of(&key, &written.join("\n"))?;
        if fields.insert(key.clone(), value).is_some() {
            return Err(format!("the front matter has `{key}` twice; keep one"));
        }
    }
    Fields::new(fields)
}

/// A name such as `01` or `1.10` stays as it is written, and so does a title with a colon in it.
fn value_of(key: &str, written: &str) -> Result<Value, String> {
    if written.len() > MAX_FRONT_MATTER_BYTES {
        return Err(format!("`{key}` is longer than {} KiB", MAX_FRONT_MATTER_BYTES >> 10));
    }
    let written = written.replace('\t', "  ");
    let is_plain = !written.trim_start().starts_with(['"', '\'', '>', '|']);
    if key == "title" && is_plain {
        return Ok(written.split_whitespace().collect::<Vec<&str>>().join(" ").into());
    }
    // In YAML this would be a comment, and the task would silently come after nothing.
    if written.trim_start().strip_prefix('#').is_some_and(|rest| !rest.starts_with(' ')) {
        return Err(format!("`{key}` starts with `#`; write the name alone"));
    }
    if let Ok(text) = serde_norway::from_str::<Option<String>>(&written) {
        return Ok(text.into());
    }
    match serde_norway::from_str::<Vec<String>>(&written) {
        Ok(names) => Ok(names.into()),
        Err(_) => Err(format!("`{key}` must be a name or a list of names, not {}", quote(written.trim()))),
    }
}
