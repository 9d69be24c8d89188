//! The rule that a person's "always" adds for a call and its like.
//!
//! A request is like an earlier one if its own rules are within those that were granted. So only a rule that surely covers
//! its call is given here, and a call that could do anything gets a rule that spells it out.

use super::{
    part::{Part, Subject},
    scoped::Scoped,
    shell::{Invocation, Word, programs},
};

/// What these do is all in their arguments.
const NEVER_BY_NAME: &str = "rm rmdir mv cp ln dd tee chmod chown kill pkill killall curl wget scp rsync nc eval node deno ruby perl \
    php sed awk gawk find export nodejs tsx ts-node lua";
/// The second word of these says what they do.
const HAVE_SUBCOMMANDS: &str = "git gh npm pnpm yarn bun npx uv uvx pip pip3 poetry cargo go make just docker kubectl";
/// These subcommands run, or set up, whatever their arguments say.
const OPEN_SUBCOMMANDS: &str =
    "config submodule bisect rebase filter-branch alias api extension tool dlx node create init";
/// The modules of `python -m` that do one job.
const PYTHON_MODULES: &str = "pytest unittest mypy ruff black flake8 pylint coverage build";
/// The word after one of these names a script, a module or a program.
const LEAD_TO_A_NAME: [&str; 4] = ["run", "exec", "x", "-m"];

/// The rule for this part and its like, or `None` if only the very same call is like it.
pub(in crate::spec) fn rule_for_like(part: &Part<'_>) -> Option<String> {
    match &part.subject {
        Subject::Command { command, is_plain: true, .. } => Some(format!("Bash({}:*)", stem_of(command)?)),
        Subject::Name(host) if part.tools.contains(&"WebFetch") => {
            Some(format!("WebFetch(domain:{})", host.to_lowercase()))
        }
        _ => None,
    }
}

/// The first words, which say what kind of command this is.
fn stem_of(command: &Invocation) -> Option<String> {
    let words = &command.words;
    let program = words.first()?;
    let is_wrapped = programs::unwrapped(words).len() != words.len();
    if !command.assignments.is_empty() || is_wrapped {
        return None;
    }
    let second = words.get(1).map_or("", |word| &word.text);
    let is_subcommand = second.starts_with(|first: char| first.is_ascii_lowercase()) && !second.contains(['/', '.']);
    let takes_files = programs::is_among(program, programs::READERS) || programs::is_among(program, programs::INERT);
    let has_subcommands = programs::is_among(program, HAVE_SUBCOMMANDS);
    let runs_a_module = program.name().starts_with("python") && second == "-m";

    let length = if runs_a_module || (has_subcommands && LEAD_TO_A_NAME.contains(&second)) {
        3
    } else if has_subcommands || (is_subcommand && !takes_files) {
        2
    } else {
        1
    };
    let stem = words.get(..length)?;
    let last = stem.last()?;
    let is_open_ended = |word: &Word| {
        let runs_anything = programs::runs_its_arguments(word) && !programs::is_among(word, HAVE_SUBCOMMANDS);
        runs_anything || programs::is_among(word, NEVER_BY_NAME) || word.name().starts_with("python")
    };
    let is_open = if runs_a_module {
        !programs::is_among(last, PYTHON_MODULES)
    } else if length == 3 || program.name().ends_with('x') {
        // The last word is a script or another program.
        is_open_ended(last) || programs::is_among(last, HAVE_SUBCOMMANDS) || is_open_ended(program)
    } else {
        is_open_ended(program) || (has_subcommands && programs::is_among(last, OPEN_SUBCOMMANDS))
    };
    if is_open || last.is_option() {
        return None;
    }
    if !stem.iter().all(is_plain) {
        return None;
    }
    Some(Vec::from_iter(stem.iter().map(|word| word.text.as_str())).join(" "))
}

fn is_plain(word: &Word) -> bool {
    let is_plain_letter = |letter: char| letter.is_alphanumeric() || "-_./:@+".contains(letter);
    word.is_literal() && !word.text.is_empty() && word.text.chars().all(is_plain_letter)
}

/// Whether a person who has granted `granted` has granted `rule` too.
pub(crate) fn is_within(rule: &str, granted: &str) -> bool {
    let is_for_like = rule.ends_with(":*)");
    rule == granted || (is_for_like && Scoped::read(rule).is_some_and(|scoped| scoped.is_inside(granted)))
}
