//! The scope of a rule for `Bash`.

use super::{programs, shell::Invocation, wildcard, word::Word};

pub(super) struct CommandPattern {
    /// Without an ending ` *` or `:*`, and with one space between words.
    stem: String,
    ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// Nothing follows the stem.
    None,
    /// ` *`: more words may follow.
    Words,
    /// `:*`: as may a colon, as in `npm run test:unit`.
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
        self.matches(&as_written) || self.matches(&join(words().map(Word::without_needless_quotes)))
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
        let (Some(wanted_program), Some((program, arguments))) = (wanted.next(), words.split_first()) else {
            return false;
        };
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

    /// Options may come between them, each with a value: `git -C dir push` is a `git push`.
    fn has_operands(&self, arguments: &[Word], mut wanted: &[&str]) -> bool {
        let is_open = self.ending != Ending::None || self.stem.ends_with('*');
        let mut may_be_value = false;
        let mut is_value = false;
        for word in arguments {
            match wanted.split_first() {
                _ if is_value && !word.may_be_several() => {}
                Some((next, _)) if word.could_be(next) && (!word.is_literal() || *next == "*") => return true,
                Some((next, rest)) if word.could_be(next) => wanted = rest,
                _ if word.is_option() => {}
                Some(_) if may_be_value => {}
                None if is_open || !word.is_literal() => return true,
                _ => return false,
            }
            may_be_value = word.is_option();
            is_value = self.stem.starts_with("git ") && ["-C", "-c"].contains(&&*word.text);
        }
        wanted.is_empty()
    }
}

/// `-rf` is also written `-fr` and `-r -f`.
fn has_option(program: &str, arguments: &[Word], option: &str) -> bool {
    let is_given = |word: &Word| word.could_be(option) || word.text.starts_with(&format!("{option}="));
    let is_cluster = |text: &str| text.starts_with('-') && !text.starts_with("--");
    let mut letters: String = arguments.iter().map(|word| &*word.text).filter(|text| is_cluster(text)).collect();
    if program == "rm" {
        let long = arguments.iter().filter_map(|word| word.text.strip_prefix("--")?.chars().next());
        letters = letters.chars().chain(long).collect::<String>().to_lowercase();
    }
    arguments.iter().any(is_given) || (is_cluster(option) && option[1..].chars().all(|letter| letters.contains(letter)))
}

fn join<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words.collect::<Vec<&str>>().join(" ")
}
