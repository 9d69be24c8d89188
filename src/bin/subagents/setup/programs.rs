//! Refusing a run whose programs are not installed, before an agent has spent anything on it.

use std::process::{Command, Stdio};

use subagents::{AcpRunner, AgentSpec, Shell};

use crate::{Failure, shared_flags::TurnFlags};

/// Checks the program of a command or a coding agent.
pub fn check_runner_of(spec: &AgentSpec, turn_flags: &TurnFlags) -> Result<(), Failure> {
    let program = spec.get_command().first().map(String::as_str).or(AcpRunner::program(spec));
    let Some(program) = program.filter(|program| is_missing(program, spec, turn_flags)) else { return Ok(()) };
    let remedy = AcpRunner::how_to_install(spec).unwrap_or_else(|| "install it, or mend the agent's file".into());
    Err(format!("the agent {:?} needs the program {program:?}, which is not installed; {remedy}", spec.name()).into())
}

/// Checks the first program of the set-up, and that of the check.
pub fn check_commands_of(spec: &AgentSpec, turn_flags: &TurnFlags) -> Result<(), Failure> {
    for (what, command) in [("set-up", spec.get_setup()), ("check", spec.get_check())] {
        let Some(command) = command else { continue };
        if let Shell::Line(line) = command
            && let Some(why) = why_not_shell(line)
        {
            return Err(format!("the {what} {line:?} is no line of shell: {why}").into());
        }
        if let Some(program) = first_program(command)
            && is_missing(&program, spec, turn_flags)
        {
            return Err(format!(
                "the {what} needs the program {program:?}, which is not installed; install it, or if the set-up brings \
                 it, name it by its path in the workspace"
            )
            .into());
        }
    }
    Ok(())
}

fn why_not_shell(line: &str) -> Option<String> {
    let parsed = Command::new("sh").args(["-n", "-c", "--", line]).stdin(Stdio::null()).output().ok()?;
    if parsed.status.success() { None } else { Some(String::from_utf8_lossy(&parsed.stderr).trim().into()) }
}

/// Gives `None` if the line starts with anything but a plain word, such as a variable or a subshell.
fn first_program(command: &Shell) -> Option<String> {
    match command {
        Shell::Words(words) => words.first().cloned(),
        Shell::Line(line) => {
            let is_plain =
                |word: &&str| word.chars().all(|letter| letter.is_alphanumeric() || "/._-+".contains(letter));
            // The line may define a function, or have a fallback for a program that is not there.
            let may_do_without = line.contains("||") || line.contains("()");
            if may_do_without { None } else { line.split_whitespace().next().filter(is_plain).map(String::from) }
        }
    }
}

/// A relative path is in the workspace, which is not there yet. Nor can we tell for another PATH or another machine.
fn is_missing(program: &str, spec: &AgentSpec, turn_flags: &TurnFlags) -> bool {
    let is_relative_path = program.contains('/') && !program.starts_with('/');
    let has_own_path = spec.get_env().any(|(name, _)| name == "PATH");
    if is_relative_path || has_own_path || turn_flags.capacity == Some(0) {
        return false;
    }
    // The shell also knows its own commands and keywords.
    let mut lookup = Command::new("sh");
    lookup.args(["-c", r#"command -v -- "$1""#, "sh", program]).stdin(Stdio::null());
    lookup.output().is_ok_and(|found| !found.status.success())
}
