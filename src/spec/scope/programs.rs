//! Which of a command's words are programs, and which are scripts.

use super::word::Word;

/// They run the command that follows their own options. With each are its options that take a value.
const WRAPPERS: [(&str, &str); 15] = [
    ("sudo", "-u -g -h -p -C -D -U -r -t --user --group"),
    ("doas", "-u"),
    ("env", "-u -C --unset --chdir"),
    ("timeout", "-s -k --signal --kill-after"),
    ("xargs", "-I -n -P -L -d -a -E -s"),
    ("nice", "-n"),
    ("ionice", "-c -n"),
    ("stdbuf", "-i -o -e"),
    ("exec", "-a"),
    ("time", "-f -o"),
    ("nohup", ""),
    ("setsid", ""),
    ("command", ""),
    ("builtin", ""),
    ("busybox", ""),
];
/// After one of these, any word may be a program: `uv run rm`, `find -exec rm`, `strace -f rm`.
const LEAD_TO_A_PROGRAM: &str = "-- run exec x -x -X -m -exec -execdir -ok -okdir --exec foreach npx pnpx bunx uvx yarn \
    strace ltrace valgrind gdb perf flock chroot unshare nsenter taskset chrt caffeinate xvfb-run ssh su watch parallel";
const SHELLS: &str = "sh bash zsh dash ksh ash fish";
/// They run the script in a file.
const SOURCING: &str = "source .";
/// An argument of theirs may be a whole script.
const TAKE_SCRIPTS: &str = "trap alias watch ssh su script flock parallel";
/// They print the files that they are given.
pub(super) const READERS: &str =
    "cat head tail less more grep egrep rg wc diff cmp cut uniq nl tac od xxd strings base64 jq";
/// They neither run nor read what they are given.
pub(super) const INERT: &str = "echo printf ls which type test [ stat file cd pushd pwd basename dirname true false";

pub(super) fn is_among(word: &Word, programs: &str) -> bool {
    word.is_literal() && programs.split_whitespace().any(|program| word.name().eq_ignore_ascii_case(program))
}

/// The words from the program that does the work, as `rm x` in `sudo -u me nice -n 5 rm x`.
pub(super) fn unwrapped(words: &[Word]) -> &[Word] {
    let mut rest = words;
    while let Some((first, arguments)) = rest.split_first()
        && let Some((_, with_value)) = WRAPPERS.iter().find(|(name, _)| is_among(first, name))
    {
        let only_looks_it_up = is_among(first, "command") && arguments.first().is_some_and(|word| is_among(word, "-v"));
        if only_looks_it_up {
            return &[];
        }
        rest = arguments;
        while let Some(word) = rest.first() {
            let is_number = word.is_literal() && word.text.starts_with(|first: char| first.is_ascii_digit());
            if with_value.split(' ').any(|option| !option.is_empty() && option == word.text) {
                rest = rest.get(2..).unwrap_or_default();
            } else if word.is_option() || is_number || word.text.contains('=') {
                rest = &rest[1..];
            } else {
                break;
            }
        }
    }
    rest
}

pub(super) fn is_fed_by_xargs(words: &[Word]) -> bool {
    words.iter().any(|word| is_among(word, "xargs"))
}

pub(super) fn may_run_arguments(program: &[Word]) -> bool {
    program.first().is_some_and(|first| !is_among(first, READERS) && !is_among(first, INERT))
}

/// Each command that these words may start, from its program on.
pub(super) fn commands_in(words: &[Word]) -> Vec<&[Word]> {
    let program = unwrapped(words);
    let is_wrapper = |word: &Word| WRAPPERS.iter().any(|(name, _)| is_among(word, name));
    let wrappers = (0..words.len() - program.len()).filter(|&start| is_wrapper(&words[start]));
    let mut commands: Vec<&[Word]> = wrappers.map(|start| &words[start..]).chain([program]).collect();
    if may_run_arguments(program)
        && let Some(lead) = program.iter().position(|word| is_among(word, LEAD_TO_A_PROGRAM))
    {
        let is_surely_a_program = |start: usize| is_among(&program[start - 1], "run exec -exec -execdir -ok -okdir");
        let later =
            (lead + 1..program.len()).filter(|&start| program[start].is_literal() || is_surely_a_program(start));
        commands.extend(later.map(|start| &program[start..]));
    }
    commands.retain(|command| !command.is_empty());
    commands
}

/// The scripts that a command hands to a shell. `None` if one of them is not known before it runs.
pub(super) fn scripts_in(words: &[Word]) -> Option<Vec<String>> {
    let mut scripts = Vec::new();
    let program = unwrapped(words);
    for command in commands_in(words) {
        let (first, arguments) = command.split_first()?;
        let is_the_program = command.len() == program.len();
        if is_among(first, SHELLS) {
            match script_of_shell(arguments) {
                ShellScript::Given(script) => scripts.push(literal(script)?),
                ShellScript::Unseen if is_the_program => return None,
                ShellScript::Unseen | ShellScript::InAFile => {}
            }
        } else if is_among(first, "env") {
            let option = arguments.iter().position(|word| word.text == "-S");
            scripts.extend(option.and_then(|at| arguments.get(at + 1)).map(|script| script.text.clone()));
        } else if !is_the_program {
            continue;
        } else if is_among(first, SOURCING) && arguments.first().is_some_and(may_be_a_pipe) {
            return None;
        } else if is_among(first, "eval") {
            scripts.push(arguments.iter().map(literal).collect::<Option<Vec<String>>>()?.join(" "));
        } else if is_among(first, TAKE_SCRIPTS) {
            for argument in arguments {
                let text = literal(argument)?;
                let is_alias = is_among(first, "alias");
                scripts.push(text.split_once('=').filter(|_| is_alias).map_or(&*text, |(_, script)| script).into());
            }
        }
    }
    Some(scripts)
}

fn literal(word: &Word) -> Option<String> {
    word.is_literal().then(|| word.text.clone())
}

enum ShellScript<'a> {
    /// After `-c`.
    Given(&'a Word),
    /// Or it runs none.
    InAFile,
    /// It comes through a pipe.
    Unseen,
}

fn script_of_shell(arguments: &[Word]) -> ShellScript<'_> {
    let mut letters = String::new();
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if ["--version", "--help"].contains(&&*word.text) {
            return ShellScript::InAFile;
        } else if ["--rcfile", "--init-file"].contains(&&*word.text) {
            words.next();
        } else if word.text.starts_with("--") {
            continue;
        } else if word.is_option() || word.text.starts_with('+') {
            letters.push_str(&word.text);
            // As in `-euo pipefail`.
            if word.text.contains(['o', 'O']) {
                words.next();
            }
        } else if letters.contains('c') {
            return ShellScript::Given(word);
        } else if letters.contains('s') || may_be_a_pipe(word) {
            return ShellScript::Unseen;
        } else {
            return ShellScript::InAFile;
        }
    }
    ShellScript::Unseen
}

fn may_be_a_pipe(file: &Word) -> bool {
    let has_unknown_name = !file.is_literal() && file.name().ends_with('*');
    has_unknown_name || file.text == "-" || file.text.starts_with("/dev/") || file.text.starts_with("/proc/")
}
