//! The files that a command line names, as read or as written.

use std::path::PathBuf;

use super::{
    files::{Extent, Files, Folders},
    shell::{
        Direction, Script, Word,
        programs::{self, INERT, READERS, is_among},
    },
};

/// Each `cd` of a line adds to the folders that the line may work in. Past this many, it may work anywhere.
const MAX_WORKING_FOLDERS: usize = 8;
/// These programs change the files that they are given.
const WRITERS: &str = "tee touch ln truncate dd chmod chown mkdir rmdir unlink shred patch";
/// These programs change all that is in a folder too.
const REMOVERS: &str = "rm mv";
/// These programs change only the last file that they are given.
const COPIERS: &str = "cp install rsync";
/// These programs change files if they are given `-i`.
const EDIT_IN_PLACE: &str = "sed perl";
/// The first operand of these programs is a pattern.
const SEARCHERS: &str = "grep egrep rg";

#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// The word may be no file at all.
    MayRead,
    Read,
    Write,
    Remove,
}

pub(super) struct Touched<'a> {
    pub read: Files<'a>,
    pub written: Files<'a>,
    /// Where the line starts, and each folder that it may have changed to.
    working: Vec<PathBuf>,
    may_work_elsewhere: bool,
}

impl<'a> Touched<'a> {
    pub fn by(script: &Script, folders: &'a Folders) -> Self {
        let mut touched = Self {
            read: Files::new(folders),
            written: Files::new(folders),
            working: vec![folders.command.clone()],
            may_work_elsewhere: false,
        };
        for command in &script.invocations {
            if let [program, .., target] = &command.words[..]
                && is_among(program, "cd pushd")
            {
                touched.change_folder(target, folders);
            }
        }
        for redirect in &script.redirects {
            let how = match redirect.direction {
                Direction::Read => Use::Read,
                Direction::Write => Use::Write,
            };
            touched.add(&redirect.file, how, script);
        }
        for command in &script.invocations {
            let program = programs::unwrapped(&command.words);
            for (word, how) in uses_of_arguments(program) {
                touched.add(word, how, script);
            }
            // Through `xargs`, a program is given what the line's other commands print. That is often what they name.
            if programs::is_fed_by_xargs(&command.words)
                && let Some(how) = use_of_any_file(program)
            {
                let others = script.invocations.iter().flat_map(|other| other.words.iter().skip(1));
                for word in others.filter(|word| word.text != ".") {
                    touched.add(word, how, script);
                }
            }
        }
        touched
    }

    fn change_folder(&mut self, target: &Word, folders: &Folders) {
        if !target.is_literal() || self.working.len() >= MAX_WORKING_FOLDERS {
            self.may_work_elsewhere = true;
            return;
        }
        let reached = self.working.iter().filter_map(|from| folders.locate(from, &target.text));
        let reached: Vec<PathBuf> = reached.map(|folder| folder.real).collect();
        self.working.extend(reached);
    }

    fn add(&mut self, word: &Word, how: Use, script: &Script) {
        let files = if matches!(how, Use::Write | Use::Remove) { &mut self.written } else { &mut self.read };
        let is_surely_a_file = how != Use::MayRead;
        let extent = if how == Use::Remove { Extent::WithContents } else { Extent::Itself };
        for word in script.values_of(word) {
            if word.is_substituted() {
                if is_surely_a_file {
                    files.add_unplaced(word.name());
                }
                continue;
            }
            if self.may_work_elsewhere && is_surely_a_file && !word.is_option() && !word.text.starts_with(['/', '~']) {
                files.add_unplaced(word.name());
            }
            for from in &self.working {
                let is_known = files.add_word(from, word, extent);
                if !is_known && is_surely_a_file {
                    files.has_unknown = true;
                }
            }
        }
    }
}

/// What a program that takes only files does with them.
fn use_of_any_file(program: &[Word]) -> Option<Use> {
    let (first, arguments) = program.split_first()?;
    let is_in_place = |word: &Word| word.is_option() && word.text.contains('i');
    if is_among(first, REMOVERS) {
        Some(Use::Remove)
    } else if is_among(first, WRITERS) || (is_among(first, EDIT_IN_PLACE) && arguments.iter().any(is_in_place)) {
        Some(Use::Write)
    } else if is_among(first, READERS) {
        Some(Use::Read)
    } else {
        None
    }
}

/// Each argument that may name a file, with what the program does to that file.
fn uses_of_arguments(program: &[Word]) -> Vec<(&Word, Use)> {
    let Some((first, arguments)) = program.split_first() else { return Vec::new() };
    let has = |words: &str| arguments.iter().any(|word| is_among(word, words));
    let mut named: Vec<&Word> = arguments.iter().filter(|word| !word.text.starts_with("--exclude")).collect();
    let mut how = use_of_any_file(program).unwrap_or(Use::MayRead);
    // A move or a copy writes to its target, whatever it does to its other files.
    let mut target = None;

    if is_among(first, INERT) {
        named.clear();
    } else if is_among(first, SEARCHERS) && !has("-e -f") {
        if let Some(pattern) = named.iter().position(|word| !word.is_option()) {
            named.remove(pattern);
        }
    } else if is_among(first, COPIERS) && !has("-t") {
        target = named.pop();
        how = Use::Read;
    } else if is_among(first, COPIERS) {
        how = Use::Write;
    } else if is_among(first, "mv") {
        target = named.pop();
    } else if is_among(first, "find") {
        named.truncate(named.iter().take_while(|word| !word.is_option()).count());
        if has("-delete") || has(REMOVERS) || has(WRITERS) || has(EDIT_IN_PLACE) {
            how = Use::Write;
        }
    } else if is_among(first, "git") {
        if has("check-ignore status ls-files") {
            named.clear();
        } else if has(REMOVERS) || has("restore clean") || (has("checkout") && has("--")) {
            named.retain(|word| !word.is_substituted());
            how = Use::Write;
        }
    }
    let mut uses: Vec<(&Word, Use)> = named.into_iter().map(|word| (word, how)).collect();
    if let Some(target) = target {
        uses.push((target, Use::Write));
    }
    uses
}
