//! The scope of a rule for `Bash`.

use super::{
    shell::{Invocation, Word, programs},
    wildcard,
};

pub(super) struct CommandPattern {
    /// The scope without an ending ` *` or `:*`, and with one space between words.
    stem: String,
    ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// Nothing follows the stem.
    None,
    /// The scope ends in ` *`, so more words may follow.
    Words,
    /// The scope ends in `:*`, so more words or a colon may follow, as in `npm run test:unit`.
    WordsOrColon,
}

impl CommandPattern {
    pub fn new(scope: &str) -> Result<Self, String> {
        let scope = scope.split_whitespace().collect::<Vec<&str>>().join(" ");
        let (stem, ending) = if let Some(stem) = scope.strip_suffix(":*") {
            (stem.trim_end(), Ending::WordsOrColon)
        } else if let Some(stem) = scope.strip_suffix(" *") {
            (stem, Ending::Words)
        } else {
            (&*scope, Ending::None)
        };
        if stem.is_empty() {
            return Err("it has no command before `:*`".into());
        }
        if stem.contains(":* ") || stem.contains(":*,") {
            return Err("`:*` can only end a rule; write one rule for each command, and a plain `*` inside one".into());
        }
        Ok(Self { stem: stem.into(), ending })
    }

    /// A rule with no `*` grants the very line that it spells out, whatever is in it.
    pub fn is_exactly(&self, line: &str) -> bool {
        self.ending == Ending::None && !self.stem.contains('*') && self.stem == line.trim()
    }

    pub fn surely_covers(&self, command: &Invocation) -> bool {
        let words = || command.assignments.iter().chain(&command.words);
        let as_written = join(words().map(|word| &*word.written));
        if self.matches(&as_written) {
            return true;
        }
        let unquoted = join(words().map(Word::without_needless_quotes));
        self.matches(&unquoted)
    }

    pub fn may_cover(&self, command: &Invocation, line: &str) -> bool {
        // A rule may spell out a whole pipeline.
        let has_operator = self.stem.contains(['|', ';', '&', '<', '>']);
        if self.surely_covers(command) || (has_operator && self.matches(&join(line.split_whitespace()))) {
            return true;
        }
        let mut words = command.words.clone();
        if programs::is_fed_by_xargs(&words) {
            words.push(Word::unknown());
        }
        if self.stem.starts_with('*') {
            let runs_arguments = programs::may_run_arguments(programs::unwrapped(&words));
            let is_hidden = runs_arguments && words.iter().any(|word| self.could_hide_in(word));
            return is_hidden || self.matches(&join(words.iter().map(|word| &*word.text)));
        }
        programs::commands_in(&words).into_iter().any(|command| self.may_start(command))
    }

    fn matches(&self, text: &str) -> bool {
        let stem = &self.stem;
        wildcard::matches(stem, text)
            || (self.ending != Ending::None && wildcard::matches(&format!("{stem} *"), text))
            || (self.ending == Ending::WordsOrColon && wildcard::matches(&format!("{stem}:*"), text))
    }

    fn could_hide_in(&self, word: &Word) -> bool {
        word.is_substituted() || (!word.is_literal() && word.could_be(self.stem.trim_matches(['*', ' '])))
    }

    /// Whether these words could be the rule's command, by another path or with its options in another order.
    fn may_start(&self, words: &[Word]) -> bool {
        let mut wanted = self.stem.split(' ').map(|word| word.trim_matches(['"', '\'']));
        let Some(wanted_program) = wanted.next() else { return false };
        let Some((program, arguments)) = words.split_first() else { return false };
        if !program.could_run(wanted_program) {
            return false;
        }
        let as_text = join([wanted_program].into_iter().chain(arguments.iter().map(|word| &*word.text)));
        if program.may_be_several() || self.matches(&as_text) {
            return true;
        }
        let (options, operands): (Vec<&str>, Vec<&str>) = wanted.partition(|word| word.starts_with('-'));
        self.has_operands(arguments, &operands)
            && options.iter().all(|option| has_option(wanted_program, arguments, option))
    }

    /// Whether the arguments could have the `wanted` operands, in their order. Options may come between the operands,
    /// each with a value: `git -C dir push` is a `git push`.
    fn has_operands(&self, arguments: &[Word], mut wanted: &[&str]) -> bool {
        let allows_more = self.ending != Ending::None || self.stem.ends_with('*');
        // These two say whether the word before was an option, and whether it was one that surely takes a value.
        let mut may_be_value = false;
        let mut is_value = false;
        for word in arguments {
            if is_value && !word.may_be_several() {
                // The word is an option's value, and so no operand.
            } else if let Some((next, rest)) = wanted.split_first() {
                if word.could_be(next) {
                    if !word.is_literal() || *next == "*" {
                        return true;
                    }
                    wanted = rest;
                } else if !word.is_option() && !may_be_value {
                    return false;
                }
            } else if !word.is_option() {
                return allows_more || !word.is_literal();
            }
            may_be_value = word.is_option();
            is_value = self.stem.starts_with("git ") && ["-C", "-c"].contains(&&*word.text);
        }
        wanted.is_empty()
    }
}

/// Whether the arguments could have the option. `-rf` is also written `-fr` and `-r -f`.
fn has_option(program: &str, arguments: &[Word], option: &str) -> bool {
    let is_given = |word: &Word| word.could_be(option) || word.text.starts_with(&format!("{option}="));
    if arguments.iter().any(is_given) {
        return true;
    }
    if !is_short_option(option) {
        return false;
    }
    let mut letters: String = arguments.iter().map(|word| &*word.text).filter(|text| is_short_option(text)).collect();
    if program == "rm" {
        // For `rm`, `--recursive` and `-R` both mean `-r`.
        let initials = arguments.iter().filter_map(|word| word.text.strip_prefix("--")?.chars().next());
        letters.extend(initials);
        letters = letters.to_lowercase();
    }
    option[1..].chars().all(|letter| letters.contains(letter))
}

fn is_short_option(text: &str) -> bool {
    text.starts_with('-') && !text.starts_with("--")
}

fn join<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words.collect::<Vec<&str>>().join(" ")
}
