//! `Grep` and `Glob`.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    io,
    ops::ControlFlow::{self, Break, Continue},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder, types::TypesBuilder};
use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use super::{clipped, folder::Folder};
use crate::{TurnError, TurnResult, text::head};

const LONGEST_SEARCH: Duration = Duration::from_secs(10);
/// One match cannot be interrupted, and takes at most the pattern's size times the text's. These bound both.
const PATTERN_BYTES: usize = 1 << 20;
const TEXT_BYTES: usize = 256 << 10;

/// The files at or below a path.
struct Walk<'a> {
    folder: &'a Folder,
    start: PathBuf,
    builder: WalkBuilder,
    only: Option<GlobMatcher>,
    until: Instant,
}

impl<'a> Walk<'a> {
    fn new(folder: &'a Folder, path: Option<&str>, glob: Option<&str>) -> Result<Self, TurnError> {
        let start: PathBuf = folder.root.join(folder.resolve(path.unwrap_or("."))?).components().collect();
        let mut builder = WalkBuilder::new(&start);
        builder.hidden(false).sort_by_file_name(Ord::cmp).filter_entry(|entry| entry.file_name() != ".git");
        let only = glob.map(|glob| matcher(folder, glob)).transpose()?;
        Ok(Self { folder, start, builder, only, until: Instant::now() + LONGEST_SEARCH })
    }

    fn is_overdue(&self) -> bool {
        Instant::now() > self.until || self.folder.is_cancelled()
    }

    /// Gives `visit` each file, with its path from the folder. Links are not followed.
    fn each(&self, mut visit: impl FnMut(&Path, &DirEntry) -> ControlFlow<()>) {
        for entry in self.builder.build().take_while(|_| !self.is_overdue()).flatten() {
            let paths =
                [&self.folder.root, &self.start].map(|top| entry.path().strip_prefix(top).unwrap_or(entry.path()));
            let fits = self.only.as_ref().is_none_or(|only| paths.iter().any(|path| only.is_match(path)));
            let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
            if is_file && fits && !self.folder.is_store(paths[0]) && visit(paths[0], &entry).is_break() {
                break;
            }
        }
    }
}

/// A pattern with no `/` fits a name at any depth.
fn matcher(folder: &Folder, glob: &str) -> Result<GlobMatcher, TurnError> {
    let inside =
        folder.relative(glob.as_ref()).and_then(Path::to_str).filter(|glob| !glob.split('/').any(|part| part == ".."));
    let inside = inside
        .ok_or_else(|| TurnError::new(format!("the pattern leads outside your folder, {}", folder.root.display())))?;
    if inside.len() > 1000 {
        return Err(TurnError::new("the pattern is longer than 1,000 bytes"));
    }
    let glob = if glob.contains('/') { inside.trim_start_matches("./").into() } else { format!("**/{inside}") };
    Ok(GlobBuilder::new(&glob).literal_separator(true).build()?.compile_matcher())
}

/// The lines of a result, from `skip` on, as far as there is room.
struct Page {
    text: String,
    seen: usize,
    skip: usize,
    most: usize,
    room: usize,
    is_full: bool,
}

impl Page {
    fn new(room: usize, skip: usize, most: Option<usize>) -> Self {
        Self {
            text: String::new(),
            seen: 0,
            skip,
            most: most.filter(|&most| most > 0).unwrap_or(usize::MAX),
            room,
            is_full: false,
        }
    }

    fn add(&mut self, line: &str) -> ControlFlow<()> {
        if self.seen >= self.skip {
            self.is_full = self.seen - self.skip >= self.most
                || (!self.text.is_empty() && self.text.len() + line.len() >= self.room);
            if self.is_full {
                return Break(());
            }
            self.text.extend([line, "\n"]);
        }
        self.seen += 1;
        Continue(())
    }

    fn finish(mut self, walk: &Walk<'_>, more: &str) -> String {
        if self.is_full {
            self.text += &format!("[there is more; {more}]");
        } else if walk.is_overdue() {
            self.text += "[the search was stopped after 10 seconds; give a narrower path or a simpler pattern]";
        } else if self.text.is_empty() {
            self.text += "Nothing was found.";
        }
        self.text
    }
}

#[derive(Deserialize)]
pub(super) struct Glob {
    pattern: String,
    path: Option<String>,
}

pub(super) fn glob(folder: &Folder, Glob { pattern, path }: Glob, room: usize) -> TurnResult {
    let walk = Walk::new(folder, path.as_deref(), Some(&pattern))?;
    let mut found = Vec::new();
    walk.each(|path, entry| {
        found.push((Reverse(entry.metadata().ok().and_then(|file| file.modified().ok())), path.to_owned()));
        Continue(())
    });
    found.sort();
    let mut page = Page::new(room, 0, None);
    let _ = found.iter().try_for_each(|(_, path)| page.add(&path.to_string_lossy()));
    Ok(page.finish(&walk, &format!("{} files fit, so give a narrower pattern", found.len())))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Grep {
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
    around: usize,
    multiline: bool,
    head_limit: Option<usize>,
    offset: usize,
}

pub(super) fn grep(folder: &Folder, grep: Grep, room: usize) -> TurnResult {
    let mut regex = RegexBuilder::new(&grep.pattern);
    regex.case_insensitive(grep.ignores_case).multi_line(true).crlf(true).dot_matches_new_line(grep.multiline);
    let regex = regex.size_limit(PATTERN_BYTES).build()?;
    let mut walk = Walk::new(folder, grep.path.as_deref(), grep.glob.as_deref())?;
    if let Some(name) = &grep.file_type {
        walk.builder.types(TypesBuilder::new().add_defaults().select(name).build()?);
    }
    if let Some(path) = grep.path.as_ref().filter(|_| !walk.start.is_dir()) {
        folder.text(&folder.resolve(path)?).map_err(|why| TurnError::new(format!("{path}: {why}")))?;
    }

    let mut page = Page::new(room, grep.offset, grep.head_limit);
    let mut passed_over = 0;
    walk.each(|path, _| {
        let text = match folder.text(path) {
            Ok(text) => text,
            Err(error) => {
                passed_over += usize::from(error.kind() != io::ErrorKind::InvalidData);
                return Continue(());
            }
        };
        let is_whole =
            if grep.multiline { text.len() <= TEXT_BYTES } else { text.lines().all(|line| line.len() <= TEXT_BYTES) };
        passed_over += usize::from(!is_whole);
        let matches = grep.matching_lines(&regex, &text, &walk);
        let path = path.to_string_lossy();
        match &*grep.output_mode {
            _ if matches.is_empty() => Continue(()),
            "content" => grep.show(&path, &text, &matches, &mut page),
            "count" => page.add(&format!("{path}:{}", matches.len())),
            _ => page.add(&path),
        }
    });
    let more = format!("go on with offset {}", page.seen);
    let note = if passed_over > 0 {
        format!("\n[{passed_over} files were too large or unreadable, and not searched in full]")
    } else {
        String::new()
    };
    Ok(page.finish(&walk, &more) + &note)
}

impl Grep {
    /// Counted from 0.
    fn matching_lines(&self, regex: &Regex, text: &str, walk: &Walk<'_>) -> BTreeSet<usize> {
        if !self.multiline {
            let lines = text.lines().enumerate().take_while(|_| !walk.is_overdue());
            return lines
                .filter(|(_, line)| regex.is_match(head(line, TEXT_BYTES)))
                .map(|(number, _)| number)
                .collect();
        }
        let text = head(text, TEXT_BYTES);
        let ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let line_at = |offset: usize| ends.partition_point(|&end| end < offset);
        let matches = regex.find_iter(text).take_while(|_| !walk.is_overdue());
        matches
            .flat_map(|found| line_at(found.start())..=line_at(found.end().saturating_sub(1).max(found.start())))
            .collect()
    }

    /// As grep does, with `:` beside a match and `-` beside a line near one.
    fn show(&self, path: &str, text: &str, matches: &BTreeSet<usize>, page: &mut Page) -> ControlFlow<()> {
        let before = self.before.unwrap_or(self.around);
        let after = self.after.unwrap_or(self.around);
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
