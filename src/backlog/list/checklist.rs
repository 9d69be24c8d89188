//! Reading the unchecked items of a Markdown file.

use std::collections::HashMap;

use super::{names::Namer, source::check_count, task::Task};
use crate::text::quote;

const TAB_WIDTH: usize = 4;
const FENCES: [&str; 2] = ["```", "~~~"];

/// An item with a box, and the lines under it.
struct Item<'a> {
    line_number: usize,
    indent: usize,
    is_checked: bool,
    first_line: &'a str,
    more_lines: Vec<&'a str>,
}

pub(super) fn read(text: &str) -> Result<Vec<Task>, String> {
    let items = items_of(text)?;
    if items.is_empty() {
        return Err("there is no `- [ ]` item; give a checklist, JSON, or a folder with a file for each task".into());
    }
    let mut namer = Namer::default();
    let mut lines_by_text = HashMap::new();
    let mut tasks = Vec::new();
    for item in items {
        let text = item.text();
        // A checked item takes its name too, so that to check an item renames no other.
        let name = namer.name(&text);
        if item.is_checked || text.is_empty() {
            continue;
        }
        if let Some(first) = lines_by_text.insert(text.clone(), item.line_number) {
            return Err(format!(
                "lines {first} and {} are the same task, {}; keep one",
                item.line_number,
                quote(&name)
            ));
        }
        tasks.push(Task::new(name, text));
        check_count(tasks.len())?;
    }
    Ok(tasks)
}

fn items_of(text: &str) -> Result<Vec<Item<'_>>, String> {
    let mut items: Vec<Item<'_>> = Vec::new();
    let mut is_in_task = false;
    // What ends the code block or the comment that a line is in, with the number of its first line.
    let mut hidden_until: Option<(&str, usize)> = None;
    for (line, line_number) in text.lines().zip(1..) {
        let content = line.trim();
        if is_in_task && let Some(task) = items.last_mut() {
            if content.is_empty() || indent_of(line) > task.indent {
                task.more_lines.push(line.trim_end());
                continue;
            }
            is_in_task = false;
        }
        if let Some((end, _)) = hidden_until {
            if content.contains(end) {
                hidden_until = None;
            }
        } else if let Some(end) = end_of_what_opens(content) {
            hidden_until = Some((end, line_number));
        } else if let Some(item) = Item::read(line, line_number) {
            is_in_task = !item.is_checked;
            items.push(item);
        }
    }
    match hidden_until {
        Some((end, line_number)) => {
            Err(format!("what line {line_number} opens has no closing {end}, which hides the rest"))
        }
        None => Ok(items),
    }
}

/// What closes the code block or the comment that this line leaves open.
fn end_of_what_opens(line: &str) -> Option<&'static str> {
    if line.starts_with("<!--") && !line.contains("-->") {
        return Some("-->");
    }
    let fence = FENCES.into_iter().find(|fence| line.starts_with(fence))?;
    let is_closed = line.trim_start_matches(['`', '~']).contains(fence);
    if is_closed { None } else { Some(fence) }
}

fn indent_of(line: &str) -> usize {
    let blanks = line.chars().take_while(|letter| letter.is_whitespace());
    blanks.map(|blank| if blank == '\t' { TAB_WIDTH } else { 1 }).sum()
}

impl<'a> Item<'a> {
    fn read(line: &'a str, line_number: usize) -> Option<Self> {
        let content = line.trim();
        let after_number = content.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let after_bullet = if after_number.len() < content.len() {
            after_number.strip_prefix(['.', ')'])?
        } else {
            content.strip_prefix(['-', '*', '+'])?
        };
        let (mark, rest) = after_bullet.trim_start().strip_prefix('[')?.split_once(']')?;
        let is_link = rest.starts_with('(') && mark != " ";
        let is_checked = match mark.trim() {
            _ if is_link => return None,
            "" => false,
            "x" | "X" | "-" => true,
            _ => return None,
        };
        Some(Self { line_number, indent: indent_of(line), is_checked, first_line: rest.trim(), more_lines: Vec::new() })
    }

    /// The lines under the item lose the indent that they all have.
    fn text(&self) -> String {
        let written = self.more_lines.iter().filter(|line| !line.is_empty());
        let shared_indent = written.map(|line| indent_of(line)).min().unwrap_or(0);
        let mut text = self.first_line.to_owned();
        for line in &self.more_lines {
            text.push('\n');
            text.push_str(&" ".repeat(indent_of(line).saturating_sub(shared_indent)));
            text.push_str(line.trim_start());
        }
        text.trim().into()
    }
}
