//! Which of a command's words are programs, and which are scripts.

use super::{script::Unreadable, word::Word};

/// A program that runs the command which follows its own options.
struct Wrapper {
    program: &'static str,
    options_with_value: &'static [&'static str],
}

const WRAPPERS: [Wrapper; 15] = [
    Wrapper::new("sudo", &["-u", "-g", "-h", "-p", "-C", "-D", "-U", "-r", "-t", "--user", "--group"]),
    Wrapper::new("doas", &["-u"]),
    Wrapper::new("env", &["-u", "-C", "--unset", "--chdir"]),
    Wrapper::new("timeout", &["-s", "-k", "--signal", "--kill-after"]),
    Wrapper::new("xargs", &["-I", "-n", "-P", "-L", "-d", "-a", "-E", "-s"]),
    Wrapper::new("nice", &["-n"]),
    Wrapper::new("ionice", &["-c", "-n"]),
    Wrapper::new("stdbuf", &["-i", "-o", "-e"]),
    Wrapper::new("exec", &["-a"]),
    Wrapper::new("time", &["-f", "-o"]),
    Wrapper::new("nohup", &[]),
    Wrapper::new("setsid", &[]),
    Wrapper::new("command", &[]),
    Wrapper::new("builtin", &[]),
    Wrapper::new("busybox", &[]),
];
/// After one of these words, any word may be a program: `uv run rm`, `find -exec rm`, `strace -f rm`.
const LEAD_TO_A_PROGRAM: &str = "-- run exec x -x -X -m -exec -execdir -ok -okdir --exec foreach npx pnpx bunx uvx yarn \
    strace ltrace valgrind gdb perf flock chroot unshare nsenter taskset chrt caffeinate xvfb-run ssh su watch parallel";
/// The word that follows one of these is surely a program, even if its value is not known.
const PRECEDE_A_PROGRAM: &str = "run exec -exec -execdir -ok -okdir";
const SHELLS: &str = "sh bash zsh dash ksh ash fish";
/// These commands run the script in a file.
const SOURCING: &str = "source .";
/// An argument of these programs may be a whole script.
const TAKE_SCRIPTS: &str = "trap alias watch ssh su script flock parallel";
/// These programs print the files that they are given.
pub const READERS: &str = "cat head tail less more grep egrep rg wc diff cmp cut uniq nl tac od xxd strings base64 jq";
/// These programs neither run nor read what they are given.
pub const INERT: &str = "echo printf ls which type test [ stat file cd pushd pwd basename dirname true false";

impl Wrapper {
    const fn new(program: &'static str, options_with_value: &'static [&'static str]) -> Self {
        Self { program, options_with_value }
    }

    fn named(word: &Word) -> Option<&'static Self> {
        WRAPPERS.iter().find(|wrapper| is_among(word, wrapper.program))
    }

    /// The arguments that follow the wrapper's own options, numbers and variables.
    fn skip_own_arguments<'a>(&self, arguments: &'a [Word]) -> &'a [Word] {
        let mut rest = arguments;
        while let Some(word) = rest.first() {
            let is_number = word.is_literal() && word.text.starts_with(|first: char| first.is_ascii_digit());
            if self.options_with_value.contains(&word.text.as_str()) {
                rest = rest.get(2..).unwrap_or_default();
            } else if word.is_option() || is_number || word.text.contains('=') {
                rest = &rest[1..];
            } else {
                break;
            }
        }
        rest
    }
}

/// Whether the word is one of `programs`, which are names with spaces between them.
pub fn is_among(word: &Word, programs: &str) -> bool {
    word.is_literal() && programs.split_whitespace().any(|program| word.name().eq_ignore_ascii_case(program))
}

/// The words from the program that does the work, as `rm x` in `sudo -u me nice -n 5 rm x`.
pub fn unwrapped(words: &[Word]) -> &[Word] {
    let mut rest = words;
    while let Some((first, arguments)) = rest.split_first()
        && let Some(wrapper) = Wrapper::named(first)
    {
        let only_looks_it_up = is_among(first, "command") && arguments.first().is_some_and(|word| is_among(word, "-v"));
        if only_looks_it_up {
            return &[];
        }
        rest = wrapper.skip_own_arguments(arguments);
    }
    rest
}

pub fn is_fed_by_xargs(words: &[Word]) -> bool {
    words.iter().any(|word| is_among(word, "xargs"))
}

/// Whether this is a program whose job is to run a command or a script that it is given.
pub fn runs_its_arguments(program: &Word) -> bool {
    let kinds = [LEAD_TO_A_PROGRAM, SHELLS, SOURCING, TAKE_SCRIPTS];
    Wrapper::named(program).is_some() || kinds.iter().any(|programs| is_among(program, programs))
}

pub fn may_run_arguments(program: &[Word]) -> bool {
    program.first().is_some_and(|first| !is_among(first, READERS) && !is_among(first, INERT))
}

/// Each command that these words may start, from its program on.
pub fn commands_in(words: &[Word]) -> Vec<&[Word]> {
    let program = unwrapped(words);
    let mut commands = Vec::new();
    for start in 0..words.len() - program.len() {
        if Wrapper::named(&words[start]).is_some() {
            commands.push(&words[start..]);
        }
    }
    if !program.is_empty() {
        commands.push(program);
    }
    if may_run_arguments(program)
        && let Some(lead) = program.iter().position(|word| is_among(word, LEAD_TO_A_PROGRAM))
    {
        for start in lead + 1..program.len() {
            if program[start].is_literal() || is_among(&program[start - 1], PRECEDE_A_PROGRAM) {
                commands.push(&program[start..]);
            }
        }
    }
    commands
}

/// The scripts that a command hands to a shell. It fails if one of them is not known before it runs.
pub(super) fn scripts_in(words: &[Word]) -> Result<Vec<String>, Unreadable> {
    let mut scripts = Vec::new();
    let program = unwrapped(words);
    for command in commands_in(words) {
        let (first, arguments) = command.split_first().ok_or(Unreadable)?;
        let is_the_program = command.len() == program.len();
        if is_among(first, SHELLS) {
            match script_of_shell(arguments) {
                ShellScript::Given(script) => scripts.push(literal(script)?.into()),
                ShellScript::Unseen if is_the_program => return Err(Unreadable),
                ShellScript::Unseen | ShellScript::InAFile => {}
            }
        } else if is_among(first, "env") {
            if let Some(option) = arguments.iter().position(|word| word.text == "-S")
                && let Some(script) = arguments.get(option + 1)
            {
                scripts.push(script.text.clone());
            }
        } else if !is_the_program {
            continue;
        } else if is_among(first, SOURCING) && arguments.first().is_some_and(may_be_a_pipe) {
            return Err(Unreadable);
        } else if is_among(first, "eval") {
            let texts = arguments.iter().map(literal).collect::<Result<Vec<&str>, Unreadable>>()?;
            scripts.push(texts.join(" "));
        } else if is_among(first, TAKE_SCRIPTS) {
            for argument in arguments {
                let text = literal(argument)?;
                match text.split_once('=') {
                    Some((_name, script)) if is_among(first, "alias") => scripts.push(script.into()),
                    _ => scripts.push(text.into()),
                }
            }
        }
    }
    Ok(scripts)
}

fn literal(word: &Word) -> Result<&str, Unreadable> {
    if word.is_literal() { Ok(&word.text) } else { Err(Unreadable) }
}

/// Where a shell gets its script.
enum ShellScript<'a> {
    /// The script is the word after `-c`.
    Given(&'a Word),
    /// The script is in a file, or the shell runs none.
    InAFile,
    /// The script comes through a pipe.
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
            // The option `-o` takes a value, as in `-euo pipefail`.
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
