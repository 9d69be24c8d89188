//! `Grep` and `Glob`.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    io,
    ops::ControlFlow::{self, Break, Continue},
};

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use super::{folder::AgentFolder, read::clipped, walk::FileWalk};
use crate::{TurnResult, text::head};

/// One match cannot be interrupted, and its time is at most the pattern's size times the text's. So both are bounded.
const PATTERN_BYTES: usize = 1 << 20;
const TEXT_BYTES: usize = 256 << 10;

/// The lines of a result, from `skip` on, as far as there is room.
struct ResultPage {
    text: String,
    seen: usize,
    skip: usize,
    max_lines: Option<usize>,
    room: usize,
    is_full: bool,
}

impl ResultPage {
    fn new(room: usize) -> Self {
        Self { text: String::new(), seen: 0, skip: 0, max_lines: None, room, is_full: false }
    }

    fn add(&mut self, line: &str) -> ControlFlow<()> {
        if self.seen >= self.skip {
            let is_at_limit = self.max_lines.is_some_and(|max_lines| self.seen - self.skip >= max_lines);
            let lacks_room = !self.text.is_empty() && self.text.len() + line.len() >= self.room;
            if is_at_limit || lacks_room {
                self.is_full = true;
                return Break(());
            }
            self.text.push_str(line);
            self.text.push('\n');
        }
        self.seen += 1;
        Continue(())
    }

    /// The result's text. `more` tells the model how to get what did not fit.
    fn finish(mut self, walk: &FileWalk<'_>, more: &str) -> String {
        if self.is_full {
            self.text += &format!("[there is more; {more}]");
        } else if walk.must_stop() {
            self.text += "[the search was stopped after 10 seconds; give a narrower path or a simpler pattern]";
        } else if self.text.is_empty() {
            self.text += "Nothing was found.";
        }
        self.text
    }
}

#[derive(Deserialize)]
pub(super) struct GlobArguments {
    pattern: String,
    path: Option<String>,
}

pub(super) fn glob(folder: &AgentFolder, GlobArguments { pattern, path }: GlobArguments, room: usize) -> TurnResult {
    let walk = FileWalk::new(folder, path.as_deref(), Some(&pattern))?;
    let mut found = Vec::new();
    walk.visit_files(|path, entry| {
        let modified = entry.metadata().ok().and_then(|file| file.modified().ok());
        found.push((Reverse(modified), path.to_owned()));
        Continue(())
    });
    found.sort();
    let mut page = ResultPage::new(room);
    for (_, path) in &found {
        if page.add(&path.to_string_lossy()).is_break() {
            break;
        }
    }
    Ok(page.finish(&walk, &format!("{} files fit, so give a narrower pattern", found.len())))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct GrepArguments {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(rename = "type")]
    file_type: Option<String>,
    output_mode: String,
    #[serde(rename = "-i")]
    ignores_case: bool,
    #[serde(rename = "-n")]
    numbers: Option<bool>,
    #[serde(rename = "-A")]
    after: Option<usize>,
    #[serde(rename = "-B")]
    before: Option<usize>,
    #[serde(rename = "-C", alias = "context")]
    lines_around: usize,
    multiline: bool,
    head_limit: Option<usize>,
    offset: usize,
}

pub(super) fn grep(folder: &AgentFolder, grep: GrepArguments, room: usize) -> TurnResult {
    let mut regex = RegexBuilder::new(&grep.pattern);
    regex.case_insensitive(grep.ignores_case).multi_line(true).crlf(true).dot_matches_new_line(grep.multiline);
    let regex = regex.size_limit(PATTERN_BYTES).build()?;
    let mut walk = FileWalk::new(folder, grep.path.as_deref(), grep.glob.as_deref())?;
    if let Some(name) = &grep.file_type {
        walk.keep_only_type(name)?;
    }
    // If the model names one file that cannot be read, it is told why.
    if let Some(path) = &grep.path
        && !walk.start.is_dir()
    {
        folder.text_of_named_file(path)?;
    }

    // A limit of zero means none.
    let max_lines = grep.head_limit.filter(|&lines| lines > 0);
    let mut page = ResultPage { skip: grep.offset, max_lines, ..ResultPage::new(room) };
    let mut not_searched = 0;
    walk.visit_files(|path, _| {
        let text = match folder.text(path) {
            Ok(text) => text,
            Err(error) => {
                let is_binary = error.kind() == io::ErrorKind::InvalidData;
                if !is_binary {
                    not_searched += 1;
                }
                return Continue(());
            }
        };
        let is_whole =
            if grep.multiline { text.len() <= TEXT_BYTES } else { text.lines().all(|line| line.len() <= TEXT_BYTES) };
        if !is_whole {
            not_searched += 1;
        }
        let matches = grep.matching_lines(&regex, &text, &walk);
        if matches.is_empty() {
            return Continue(());
        }
        let path = path.to_string_lossy();
        match &*grep.output_mode {
            "content" => grep.show(&path, &text, &matches, &mut page),
            "count" => page.add(&format!("{path}:{}", matches.len())),
            _ => page.add(&path),
        }
    });
    let more = format!("go on with offset {}", page.seen);
    let note = if not_searched > 0 {
        format!("\n[{not_searched} files were too large or unreadable, and not searched in full]")
    } else {
        String::new()
    };
    Ok(page.finish(&walk, &more) + &note)
}

impl GrepArguments {
    /// The numbers of the lines that match, counted from 0.
    fn matching_lines(&self, regex: &Regex, text: &str, walk: &FileWalk<'_>) -> BTreeSet<usize> {
        let mut numbers = BTreeSet::new();
        if !self.multiline {
            for (number, line) in text.lines().enumerate() {
                if walk.must_stop() {
                    break;
                }
                if regex.is_match(head(line, TEXT_BYTES)) {
                    numbers.insert(number);
                }
            }
            return numbers;
        }
        let text = head(text, TEXT_BYTES);
        let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let line_at = |offset: usize| line_ends.partition_point(|&end| end < offset);
        for found in regex.find_iter(text) {
            if walk.must_stop() {
                break;
            }
            let last_byte = found.end().saturating_sub(1).max(found.start());
            numbers.extend(line_at(found.start())..=line_at(last_byte));
        }
        numbers
    }

    /// Adds the lines as grep shows them, with `:` beside a match and `-` beside a line near one.
    fn show(&self, path: &str, text: &str, matches: &BTreeSet<usize>, page: &mut ResultPage) -> ControlFlow<()> {
        let before = self.before.unwrap_or(self.lines_around);
        let after = self.after.unwrap_or(self.lines_around);
        let is_near = |number: usize| {
            matches.range(number.saturating_sub(after)..=number.saturating_add(before)).next().is_some()
        };
        for (number, line) in text.lines().enumerate().filter(|&(number, _)| is_near(number)) {
            let mark = if matches.contains(&number) { ':' } else { '-' };
            let place = if self.numbers == Some(false) { String::new() } else { format!("{}{mark}", number + 1) };
            page.add(&format!("{path}{mark}{place}{}", clipped(line)))?;
        }
        Continue(())
    }
}
