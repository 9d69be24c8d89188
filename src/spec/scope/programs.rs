//! What well-known programs do with their arguments.

use super::word::Word;

/// They run the command that follows their own options.
const WRAPPERS: &str = "sudo doas env nohup time timeout nice ionice stdbuf setsid command builtin exec xargs busybox";
const SHELLS: &str = "sh bash zsh dash ksh ash fish";
/// They run the script in a file, or in stdin.
const SOURCING: &str = "source .";
/// An argument of theirs may be a whole script.
const TAKE_SCRIPTS: &str = "eval trap alias watch ssh su script flock parallel";
/// They print the files that they are given.
const READERS: &str = "cat head tail less more grep egrep rg wc diff cmp cut uniq nl tac od xxd strings base64 jq";
/// They neither run nor read what they are given.
const INERT: &str = "echo printf ls which type test [ stat file cd pwd basename dirname true false";
/// They change the files that they are given.
const WRITERS: &str = "rm mv cp tee touch ln truncate dd install chmod chown mkdir rmdir unlink shred patch rsync";
/// They change files if they are given `-i`.
const EDIT_IN_PLACE: &str = "sed perl";

fn is_among(word: &Word, programs: &str) -> bool {
    word.is_literal() && programs.split(' ').any(|program| word.name().eq_ignore_ascii_case(program))
}

/// The words from the program that does the work, as `rm x` in `sudo nice -n 5 rm x`.
pub(super) fn unwrapped(words: &[Word]) -> &[Word] {
    if !words.first().is_some_and(|first| is_among(first, WRAPPERS)) {
        return words;
    }
    let is_of_wrapper = |word: &&Word| {
        let is_number = word.text.starts_with(|first: char| first.is_ascii_digit());
        is_among(word, WRAPPERS) || word.is_option() || is_number || word.text.contains('=') || word.text == "{}"
    };
    &words[words.iter().take_while(is_of_wrapper).count()..]
}

/// Whether any later word could be a program that this one starts. Of most programs that cannot be ruled out.
pub(super) fn may_run_arguments(words: &[Word]) -> bool {
    !words.first().is_some_and(|program| is_among(program, READERS) || is_among(program, INERT))
}

pub(super) fn gets_arguments_from_stdin(words: &[Word]) -> bool {
    words.iter().any(|word| is_among(word, "xargs"))
}

pub(super) fn reads_files(words: &[Word]) -> bool {
    words.first().is_some_and(|program| is_among(program, READERS))
}

pub(super) fn ignores_files(words: &[Word]) -> bool {
    words.first().is_some_and(|program| is_among(program, INERT))
}

pub(super) fn writes_files(words: &[Word]) -> bool {
    let Some((program, arguments)) = words.split_first() else { return false };
    let is_in_place = |word: &Word| word.is_option() && word.text.contains('i');
    is_among(program, WRITERS) || (is_among(program, EDIT_IN_PLACE) && arguments.iter().any(is_in_place))
}

/// The scripts that a command hands to a shell. `None` if one of them is not known before it runs.
pub(super) fn scripts_in(words: &[Word]) -> Option<Vec<String>> {
    let program = unwrapped(words);
    if !may_run_arguments(program) {
        return Some(Vec::new());
    }
    if let Some((first, arguments)) = program.split_first()
        && (is_among(first, SHELLS) || is_among(first, SOURCING))
        && reads_its_script_from_a_pipe(arguments)
    {
        return None;
    }

    let mut scripts = Vec::new();
    for (place, word) in words.iter().enumerate() {
        let arguments = &words[place + 1..];
        let is_program = words.len() - place == program.len();
        if is_among(word, SHELLS) || is_among(word, "env") {
            if let Some(script) = script_after_option(arguments, if is_among(word, "env") { 'S' } else { 'c' }) {
                scripts.push(literal(script)?);
            }
        } else if is_program && is_among(word, "eval") {
            scripts.push(arguments.iter().map(literal).collect::<Option<Vec<String>>>()?.join(" "));
        } else if is_program && is_among(word, TAKE_SCRIPTS) {
            for argument in arguments {
                let text = literal(argument)?;
                let is_alias = is_among(word, "alias");
                scripts.push(text.split_once('=').filter(|_| is_alias).map_or(&*text, |(_, script)| script).into());
            }
        }
    }
    Some(scripts)
}

fn literal(word: &Word) -> Option<String> {
    word.is_literal().then(|| word.text.clone())
}

/// The script of `sh -c SCRIPT` or `env -S SCRIPT`.
fn script_after_option(arguments: &[Word], letter: char) -> Option<&Word> {
    let takes_script = |word: &Word| word.is_option() && !word.text.starts_with("--") && word.text.contains(letter);
    let option = arguments.iter().position(takes_script)?;
    arguments[option + 1..].iter().find(|word| !word.is_option())
}

fn reads_its_script_from_a_pipe(arguments: &[Word]) -> bool {
    let is_pipe = |word: &Word| word.text == "-" || word.text.starts_with("/dev/") || word.text.starts_with("/proc/");
    let is_from_stdin = |word: &Word| word.text == "-s";
    let script = arguments.iter().find(|word| !word.is_option());
    script.is_none_or(|script| is_pipe(script) || !script.is_literal()) || arguments.first().is_some_and(is_from_stdin)
}
